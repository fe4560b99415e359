"""The first stage: from input records to columns, in the partition of their user."""

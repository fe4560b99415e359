"""The third stage: from training batches to estimates and scores."""

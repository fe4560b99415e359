"""What every stage works on: columns, keyed tables and training batches, and how they are saved."""

"""What the benchmarks that time whole processes share."""

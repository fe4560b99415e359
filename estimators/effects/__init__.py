"""The effects that are measured and never applied."""

"""A running service as seen from outside, for `unskew status` and the dashboard."""

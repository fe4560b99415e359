"""Learns what each version of the caller's ranker knows, and what it misses."""

"""Reads event files."""

"""The findings, for a terminal and as a page."""

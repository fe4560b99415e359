"""A reader's copy of the score records."""

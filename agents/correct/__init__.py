"""The second stage: from events to labels."""

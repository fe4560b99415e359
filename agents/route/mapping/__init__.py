"""Adapts a team's own records, as the settings describe them, to the events that the stages take."""

"""Tells lists that nobody clicked from lists whose plays never reached us."""

import polars as pl

from unskew.agents.correct.join.outages.sources import SourceGaps
from unskew.agents.correct.join.outages.surfaces import unclicked_stretches
from unskew.columns.arrays import Flags
from unskew.columns.notes import Notes
from unskew.columns.training_batch import Lists


def plays_missing(closed: pl.DataFrame, clicks: pl.DataFrame, unplayed: float, notes: Notes) -> Flags:
    """`unplayed` counts the open lists that no play has followed yet, so that an outage is known from its start."""
    missing = unclicked_stretches(lists := Lists(closed), unplayed, notes)
    missing[~missing] = SourceGaps(notes).silences(lists, clicks, ~missing)
    return missing

"""Tells lists that nobody clicked from lists whose plays never reached us."""

import math
from typing import TypedDict

import numpy as np

from unskew.columns.arrays import Flags
from unskew.columns.notes import Note, Notes
from unskew.columns.training_batch import Lists

SURPRISE = 25  # a stretch without clicks is no accident if its chance is under exp(-SURPRISE)
LONGEST_UNKNOWN = 2000  # or, while the click rate is hardly known, if it has this many lists
MEMORY = 1000  # clicked lists
MOST_SURFACES = 64


class ClickRate(TypedDict):
    lists: float  # up to the latest clicked one, outages left out
    clicked: float
    stretch: float  # lists since


CLICK_RATES = Note[dict[str, ClickRate]]("click_rates", {})  # by surface, and under "" for all further ones


def plays_missing(lists: Lists, before_next_play: float, notes: Notes) -> Flags:
    """Flags the lists in any stretch without clicks that is too long for its surface's click rate.

    `before_next_play` counts the open lists that no play has followed yet, so that an outage is known from its start.
    """
    known = notes[CLICK_RATES]
    surfaces, surface_of = lists.surfaces
    for name in surfaces[: max(0, MOST_SURFACES - len(known))]:
        known.setdefault(name, {"lists": 0, "clicked": 0, "stretch": 0})
    pooled = known.setdefault("", {"lists": 0, "clicked": 0, "stretch": 0})
    names, group_of = np.unique([name if name in known else "" for name in surfaces], return_inverse=True)
    clicked = lists.frame["clicked"].is_not_null().to_numpy()
    missing = np.zeros(len(lists), bool)
    for group, name in enumerate(names):
        its = group_of[surface_of] == group
        missing[its] = _long_stretches(clicked[its], before_next_play * its.mean(), known.get(name, pooled))
    return missing


def _long_stretches(clicked: Flags, ahead: float, rate: ClickRate) -> Flags:
    stretch_of = np.cumsum(clicked)
    lengths = np.bincount(stretch_of, ~clicked)
    lengths[0] += rate["stretch"]
    ended, kept = lengths[:-1], min(1, MEMORY / max(rate["clicked"], 1))
    longest = _longest(rate["lists"] + np.sort(ended)[:-1].sum() + len(ended), rate["clicked"] + len(ended))
    rate["lists"] = kept * rate["lists"] + float(np.minimum(ended + 1, longest).sum())
    rate["clicked"] = kept * rate["clicked"] + len(ended)
    rate["stretch"] = float(lengths[-1])
    lengths[-1] += ahead
    missing: Flags = (lengths > longest)[stretch_of] & ~clicked
    return missing


def _longest(lists: float, clicked: float) -> float:
    """After these counts, n lists pass without a click with a chance of (lists / (lists + n)) ** clicked."""
    if not clicked:
        return LONGEST_UNKNOWN
    return min(lists * math.expm1(SURPRISE / clicked), max(LONGEST_UNKNOWN, 2 * SURPRISE * lists / clicked))

"""People who leave a list once they have clicked: how much less a slot is examined below one click, and below more.

Shuffled lists' clicks are fitted as expected clicks × a factor for the slot × a factor for the clicks above it. Keen
users click above and below alike, which hides some of a cascade and never feigns one.
"""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.training_batch import Lists
from unskew.estimators.position.evidence.click_model import CLICKS, CLICKS_ABOVE, EXPECTED
from unskew.estimators.position.sources import DETAIL
from unskew.estimators.position.surface import Surface

STEPS = 30
CLEAR, STANDARD_ERRORS = 0.85, 4  # a factor must be surely under the first


def cascade_factors(surface: Surface) -> Floats | None:
    """By clicks above and cell, the curve's factor. Each cell's mean stays 1. None if no cascade can be seen."""
    if surface.lacks_unclicked:
        return None
    detail = surface.sums(DETAIL)[0]
    clicks, expected = detail[1, ..., CLICKS], detail[1, ..., EXPECTED] + 1e-9
    by_above = np.ones(CLICKS_ABOVE)
    for _ in range(STEPS):
        by_cell = clicks.sum(axis=0) / (by_above @ expected)
        without_cascade = expected @ by_cell
        by_above = np.minimum.accumulate((clicks.sum(axis=1) + 1) / (without_cascade + 1))
        by_above /= by_above[0]
    if by_above[1] > CLEAR - STANDARD_ERRORS / np.sqrt(without_cascade[1] + 1):
        return None
    return np.asarray(by_above[:, None] * expected.sum(axis=0) / (by_above @ expected))


def clicks_above(lists: Lists) -> Ints:
    """For each slot: none, one, or more."""
    before = np.cumsum(lists.raw, dtype=np.intp) - lists.raw.astype(np.intp)
    return np.asarray(np.minimum(before - np.repeat(before[lists.starts[:-1]], lists.lengths), CLICKS_ABOVE - 1))

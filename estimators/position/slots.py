"""Slots as the cells in which evidence is kept: one each near the top, and ever wider bands further down."""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.training_batch import Lists
from unskew.schemas.events import MAX_LIST_LENGTH, MAX_SLOT

EXACT = 50
_DEEPEST = MAX_SLOT + MAX_LIST_LENGTH
_FIRSTS = np.concatenate([np.arange(1, EXACT + 1), np.geomspace(EXACT + 1, _DEEPEST + 1, 17).round()])

CELL_OF: Ints = np.maximum(np.searchsorted(_FIRSTS, np.arange(_DEEPEST), "right") - 1, 0).astype(np.int8)
LOG_SLOT: Floats = np.log(_FIRSTS[:-1] * (_FIRSTS[1:] - 1)) / 2  # of each cell's middle


def by_slot(by_cell: Floats, slots: int) -> Floats:
    """Values for slots 1 to `slots`: interpolated within bands, and level after the last cell."""
    return np.interp(np.log(np.arange(1, slots + 1)), LOG_SLOT[: len(by_cell)], by_cell)


def entries(lists: Lists, which: Ints) -> tuple[Ints, Ints]:
    """The entries of these lists, and the list of each."""
    lengths = lists.lengths[which]
    owner = np.repeat(which, lengths)
    return np.arange(len(owner)) + np.repeat(lists.starts[which] - np.cumsum(lengths) + lengths, lengths), owner

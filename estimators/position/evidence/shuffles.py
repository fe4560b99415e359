"""Comparisons between slots whose items were put in random order."""

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Lists
from unskew.estimators.position.slots import CELL_OF
from unskew.estimators.statistics.evidence import group_of
from unskew.estimators.statistics.shuffled_slots import ShuffledSlots


class Shuffles:
    """The shuffled groups of a batch. `lists` says which lists have one of two slots or more."""

    def __init__(self, lists: Lists) -> None:
        self._batch, self.slots = lists, ShuffledSlots.of(lists)
        self.lists: Flags = np.zeros(len(lists), bool)
        self.lists[self.slots.owner[self.slots.size > 1]] = True

    def add_wins(self, wins: Floats, weights: Floats) -> None:
        """A click is a win for its slot over each slot that the item might have had. `weights` is by list."""
        lists, slots = self._batch, self.slots
        # Two over the group's size makes a click worth what it is in a pair.
        worth = weights[slots.owner] * lists.raw[slots.entry] * (slots.size > 1) * 2 / slots.size
        cell = CELL_OF[lists.slot[slots.entry]]
        _add_wins(wins, worth, group_of(lists.user[slots.owner]), cell, slots.first, slots.size)


@compiled
def _add_wins(wins: Floats, worth: Floats, group: Ints, cell: Ints, first: Ints, size: Ints) -> None:
    for at in np.flatnonzero(worth):
        for rival in cell[first[at] : first[at] + size[at]]:
            wins[group[at], cell[at], rival] += worth[at]

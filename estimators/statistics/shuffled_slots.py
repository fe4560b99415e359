"""The slots of a batch whose items were drawn at random, and what each was expected to hold."""

from dataclasses import dataclass

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.training_batch import Lists


@dataclass(frozen=True)
class ShuffledSlots:
    """Entries of the by-slot arrays, one shuffled group after another, each from the top down."""

    entry: Ints
    owner: Ints  # the list of each
    first: Ints  # where the group of each begins among them
    size: Ints

    @classmethod
    def of(cls, lists: Lists) -> ShuffledSlots:
        designs, design_of = lists.shuffles
        shuffled = np.flatnonzero(design_of >= 0)
        # For each design, a row for each slot: the slot, and its rank in its group.
        rows = [[(slot, n) for group in design for n, slot in enumerate(sorted(group))] for design in designs]
        table = np.array([row for design in rows for row in design], np.intp).reshape(-1, 2)
        widths = np.array([len(design) for design in rows], np.intp)
        width, end = widths[design_of[shuffled]], np.cumsum(widths)[design_of[shuffled]]
        place = np.arange(width.sum())
        slot, rank = table[place + np.repeat(end - np.cumsum(width), width)].T
        owner = np.repeat(shuffled, width)
        entry = lists.entries_at(owner, slot)
        drawn = ~lists.pinned[entry] if lists.has("pinned") else slice(None)  # a pinned item took no part in the draw
        _, first, group, size = np.unique_all((place - rank)[drawn])
        return cls(entry[drawn], owner[drawn], first[group], size[group])

    def sums(self, values: Floats) -> tuple[Floats, Floats]:
        """The sum of the values over each one's group: from the top to it, and from it to the bottom."""
        running = np.concatenate([[0], np.cumsum(values, dtype=float)])
        return running[1:] - running[self.first], running[self.first + self.size] - running[:-1]

    def find(self, entries: Ints) -> Ints:
        """The place of each entry among these, or -1."""
        order = np.argsort(self.entry, kind="stable")
        place = order[np.minimum(np.searchsorted(self.entry[order], entries), len(order) - 1)]
        return np.where(self.entry[place] == entries, place, -1)

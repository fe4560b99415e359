"""Sums that test what a ranker logs against the order that was shown."""

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.keys import pair_keys
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Lists
from unskew.estimators.position.slots import entries

STUCK = 20  # showings in a row in one slot
KEPT, FLIPPED = range(2)


def misplaced(lists: Lists, which: Ints) -> Flags:
    """By entry: the fewest items without which these lists stand in the order of their scores."""
    found = np.zeros(len(lists.slot), bool)
    _misplaced(found, lists.starts, which, np.where(lists.pinned, np.nan, lists.ranker_scores))
    return found


@compiled
def _misplaced(found: Flags, starts: Ints, which: Ints, scores: Floats) -> None:
    """All but a longest falling subsequence, by patience sorting from the bottom up.

    So of two items that are out of order, it is the upper that counts as raised.
    """
    for number in which:
        start, length = starts[number], starts[number + 1] - starts[number]
        # For each length of subsequence: the least score that can top one, and where that stands.
        tops, top_at, next_down = np.empty(length), np.full(length + 1, -1), np.full(length, -1)
        longest, first = 0, -1
        for place in range(length - 1, -1, -1):
            score = np.float64(scores[start + place])
            if not np.isnan(score):
                below = np.searchsorted(tops[:longest], score, side="right")
                tops[below], top_at[below + 1], next_down[place] = score, place, top_at[below]
                found[start + place] = True
                if below == longest:
                    longest, first = longest + 1, place
        while first >= 0:
            found[start + first] = False
            first = next_down[first]


@compiled
def stuck(runs: Ints, item_row: Ints, cell: Ints) -> Flags:
    """Whether each item has long stood in this slot alone, as adverts do. `runs` has its last cell, and how often."""
    found = np.zeros(len(cell), np.bool_)
    for at, row in enumerate(item_row):
        runs[row, 1] = min(runs[row, 1] + 1, STUCK) if runs[row, 0] == cell[at] else 1
        runs[row, 0], found[at] = cell[at], runs[row, 1] == STUCK
    return found


def flips(table: KeyedTable, lists: Lists, which: Ints, audience: Keys) -> Floats:
    """How often two neighbours kept their order, and how often they turned round, for the same audience of a list."""
    entry, owner = entries(lists, which)
    pairs = entry + 1 < lists.starts[owner + 1]
    entry, owner = entry[pairs], owner[pairs]
    upper, lower = lists.item[entry], lists.item[entry + 1]
    rows = table.touch(pair_keys(audience[owner], pair_keys(np.minimum(upper, lower), np.maximum(upper, lower))))
    table.column("user", np.uint64)[rows] = lists.user[owner]
    return _flips(table.column("order", np.int8), rows, np.where(upper < lower, 1, -1))


@compiled
def _flips(before: Ints, rows: Ints, orders: Ints) -> Floats:
    counts = np.zeros(2)
    for at, row in enumerate(rows):
        if before[row]:
            counts[KEPT if before[row] == orders[at] else FLIPPED] += 1
        before[row] = orders[at]
    return counts

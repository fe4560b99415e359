"""Finds the rows of 64-bit keys, by open addressing with linear probing.

The index has a power of two of cells, and is at most five eighths full. The low bits of a cell hold a row number plus
one, and the others are the same bits of the row's key, which spares most probes a look at the keys.
"""

import numpy as np

from unskew.columns.arrays import Ints, Keys
from unskew.columns.loops import Unsigned, compiled, inlined, prefetch, tight_loop

AHEAD = 12  # keys
ONE = np.uint32(1)


def new(rows: int) -> Unsigned:
    return np.zeros(1 << (rows * 8 // 5 - 1).bit_length(), np.uint32)


@compiled
def find(index: Unsigned, keys: Keys, wanted: Keys) -> Ints:
    """The row of each, or -1."""
    rows, mask = np.empty(len(wanted), np.int32), np.uint32(len(index) - 1)
    for at in range(len(wanted)):
        _look_ahead(index, keys, wanted, at, mask)
        rows[at] = np.int32(index[_cell(index, keys, wanted[at], mask)] & mask) - 1
    return rows


@compiled
def insert(
    index: Unsigned, keys: Keys, free: Ints, end: int, wanted: Keys, rows: Ints, done: int
) -> tuple[int, int, int]:
    """Fills in `rows` from `done` on. A new key takes the last of the `free` rows, or else the one at `end`.

    It stops when there is no room, and returns how far it got, how many rows are still free, and the new end.
    """
    spare, mask = len(free), np.uint32(len(index) - 1)
    for at in range(done, len(wanted)):
        _look_ahead(index, keys, wanted, at, mask)
        cell = _cell(index, keys, wanted[at], mask)
        if not index[cell]:
            if spare:
                row, spare = free[spare - 1], spare - 1
            elif end < len(keys):
                row, end = end, end + 1
            else:
                return at, spare, end
            keys[row], index[cell] = wanted[at], _entry(wanted[at], row, mask)
        rows[at] = np.int32(index[cell] & mask) - 1
    return len(wanted), spare, end


@compiled
def rebuild(index: Unsigned, keys: Keys) -> None:
    """The keys are distinct, or 0 in a free row."""
    index[:], mask = 0, np.uint32(len(index) - 1)
    for row in range(len(keys)):
        prefetch(index, int(np.uint32(keys[min(row + 2 * AHEAD, len(keys) - 1)]) & mask))
        if keys[row]:
            cell = np.uint32(keys[row]) & mask
            while index[cell]:
                cell = (cell + ONE) & mask
            index[cell] = _entry(keys[row], row, mask)


@inlined
def _entry(key: np.uint64, row: int, mask: np.uint32) -> np.uint32:
    return np.uint32(key) & ~mask | np.uint32(row + 1)


@tight_loop
def _cell(index: Unsigned, keys: Keys, key: np.uint64, mask: np.uint32) -> np.uint32:
    """The one that holds the key, or the empty one that would."""
    cell = np.uint32(key) & mask
    while index[cell] and (index[cell] ^ np.uint32(key) > mask or keys[(index[cell] & mask) - ONE] != key):
        cell = (cell + ONE) & mask
    return cell


@tight_loop
def _look_ahead(index: Unsigned, keys: Keys, wanted: Keys, at: int, mask: np.uint32) -> None:
    """Fetches the cell of a key far ahead, and the key in a cell that was fetched before."""
    if at + 2 * AHEAD < len(wanted):
        prefetch(index, int(np.uint32(wanted[at + 2 * AHEAD]) & mask))
        entry = index[np.uint32(wanted[at + AHEAD]) & mask]
        prefetch(keys, (np.int32(entry & mask) - 1) * (entry ^ np.uint32(wanted[at + AHEAD]) <= mask))

"""Ids as 64-bit keys.

Keys are stored and choose partitions, so the hash is a fixed one: FNV-1a over the UTF-8 bytes, then the SplitMix64
finaliser. The key 0 means no id.
"""

import numpy as np
import polars as pl

from unskew.columns.arrays import Keys
from unskew.columns.loops import compiled

SEPARATOR = "\0"


def keys_of(ids: pl.Series) -> Keys:
    """One key for each id. An entry that holds several ids, with SEPARATOR between them, gives several keys."""
    if ids.is_empty():
        return np.zeros(0, np.uint64)
    text = (ids.fill_null("") if ids.has_nulls() else ids).str.join(SEPARATOR).cast(pl.Binary).item()
    return _hash_each(np.frombuffer(text, np.uint8))


@compiled
def scramble(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@compiled
def _hash_each(text: np.ndarray) -> Keys:
    keys = np.zeros(len(text) - np.count_nonzero(text) + 1, np.uint64)
    start = np.uint64(0xCBF29CE484222325)
    value, row = start, 0
    for byte in text:
        if byte:
            value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        else:
            keys[row] = scramble(value) if value != start else np.uint64(0)
            value, row = start, row + 1
    keys[row] = scramble(value) if value != start else np.uint64(0)
    return keys


def pair_keys(left: Keys, right: Keys) -> Keys:
    """The key of each ordered pair, such as a user and an item."""
    value = left * np.uint64(0x9E3779B97F4A7C15) + right + np.uint64(1)
    value ^= value >> np.uint64(32)
    value *= np.uint64(0xD6E8FEB86659FD93)
    return value ^ (value >> np.uint64(32))


def share_of(keys: Keys, shares: int) -> np.ndarray:
    """Deals keys into equal shares by their high bits, which the tables' indexes don't use."""
    return ((keys >> np.uint64(40)) % np.uint64(shares)).astype(np.intp)

"""Strata: sets of showings in which the chance of a click should differ only by slot."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.keys import keys_of, pair_keys
from unskew.columns.training_batch import Lists
from unskew.estimators.position.slots import entries
from unskew.estimators.statistics.evidence import group_of

BANDS, LEVELS = 32, 16  # of scores and of their means, to the range of a list


@dataclass(frozen=True)
class Showings:
    """Seen slots of some lists, each with the key of its stratum and its group for the interval."""

    entry: Ints
    list: Ints
    key: Keys
    group: Ints


def _seen(lists: Lists, which: Ints) -> tuple[Ints, Ints]:
    entry, owner = entries(lists, which)
    seen = lists.observed[entry] & ~lists.pinned[entry]
    return entry[seen], owner[seen]


def text_keys(lists: Lists, column: str, which: Ints) -> Keys:
    """By list, for these lists only. The key 0 is no value."""
    keys = np.zeros(len(lists), np.uint64)
    if lists.has(column):
        keys[which] = keys_of(lists.frame[column].gather(which).cast(pl.String))
    return keys


def by_user(lists: Lists, which: Ints) -> Showings:
    entry, owner = _seen(lists, which)
    user = lists.user[owner]
    return Showings(entry, owner, pair_keys(user, lists.item[entry]), group_of(user))


def by_context(lists: Lists, which: Ints, context: Keys) -> Showings:
    entry, owner = _seen(lists, which)
    key = pair_keys(context[owner], lists.item[entry])
    return Showings(entry, owner, key, group_of(key))


def by_score(lists: Lists, which: Ints, ranker: Keys, misplaced: Flags) -> Showings:
    """Strata of like scores in lists of a like mean score, since the same score means more for a keener user.

    Scores may be on any scale, so a band is narrow both beside its list's range and beside the score itself.
    Items that are pinned or misplaced are left out.
    """
    entry, owner = entries(lists, which)
    ranked = ~(misplaced | lists.pinned)[entry] & np.isfinite(lists.ranker_scores[entry])
    entry, owner = entry[ranked], owner[ranked]
    which, firsts, lengths = np.unique(owner, return_index=True, return_counts=True)
    scores = lists.ranker_scores[entry]
    spread = np.maximum.reduceat(scores, firsts) - np.minimum.reduceat(scores, firsts)
    unit = np.ldexp(1.0, np.frexp(spread)[1])
    level = pair_keys(_band(np.add.reduceat(scores, firsts, dtype=float) / lengths / unit, LEVELS), unit.view("u8"))
    key = np.repeat(pair_keys(ranker[which], level), lengths)
    key = pair_keys(pair_keys(key, _band(scores / np.repeat(unit, lengths), BANDS)), scores.view("u4") >> 20)
    useful = lists.observed[entry] & np.repeat(spread > 0, lengths)
    return Showings(entry[useful], owner[useful], key[useful], group_of(key[useful]))


def _band(values: Floats, bands: int) -> Keys:
    return np.asarray(np.floor(np.nan_to_num(values).clip(-1e15, 1e15) * bands), np.int64).view(np.uint64)

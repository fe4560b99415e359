"""Recognises the lists that our own scores put in order, whatever `ranker` they log.

Agreement cannot tell: the model learns a good ranker's order as closely as it predicts its own. So each user's
published factors carry a faint dither, fixed by their id, which the tables never hold. Only an order that came from
the published scores can follow it. The echo of a list is how far its order does, and by chance it is 0 on average.
"""

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.keys import pair_keys, share_of
from unskew.columns.loops import f32, inlined
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.model.appeal import layout as at
from unskew.model.appeal.layout import Clicks, Rankings, Tables
from unskew.model.factors import COUNT, LEVEL
from unskew.schemas.api import RANKER

DITHER, EARLY_DITHER = 0.15, 0.22  # of the size of a user's factors or of their standard deviation, whichever is less
KEY_BITS = 40  # the others choose the group
GROUPS = 32  # of users, whose echoes are independent
TO_BECOME_OWN, TO_STAY_OWN = 3.7, 2  # the mean echo, in standard errors
MEMORY = 40_000  # lists
MOST_SOURCES = 1000


@inlined
def echo(lists: Rankings, clicks: Clicks, n: int, tables: Tables, rows: Ints, candidates: Floats, signs: Floats) -> f32:
    """The covariance of rank with the dither's part of each score, once the rest of the score is allowed for."""
    if not tables.user_terms[lists.users[n], COUNT]:
        return f32(0)
    for k in range(len(signs)):
        signs[k] = 1 if clicks.user_keys[n] >> np.uint64(k % KEY_BITS) & np.uint64(1) else -1
    length = lists.starts[n + 1] - lists.starts[n]
    rank = score = part = rank_score = rank_part = score_part = score_score = f32(0)
    for place in range(length):
        item, its_rank, its_part = rows[place], candidates[place, at.RANK], f32(0)
        its_score = candidates[place, at.TASTE] + tables.terms[item, LEVEL] + tables.terms[item, at.LIFT]
        for k in range(len(signs)):
            its_part += signs[k] * tables.factors[item, k]
        rank, score, part = rank + its_rank, score + its_score, part + its_part
        rank_score, rank_part = rank_score + its_rank * its_score, rank_part + its_rank * its_part
        score_part, score_score = score_part + its_score * its_part, score_score + its_score * its_score
    share = f32(1) / f32(length)
    slope = (rank_score - rank * score * share) / (score_score - score * score * share + f32(0.01))
    return f32(rank_part - rank * part * share - slope * (score_part - score * part * share))


class OwnOrder:
    """Judges each source of lists, which is a surface and a `ranker`."""

    def __init__(self, state: State) -> None:
        self._sources: KeyedTable = state.table("model.sources", MOST_SOURCES, np.inf)

    def sources_of(self, lists: Lists) -> tuple[Ints, Flags]:
        """The row of each list's source, and whether its `ranker` says that the order is ours."""
        rankers, ranker_of = lists.names("ranker")
        marked = np.array([*(name.startswith(RANKER) for name in rankers), False])[ranker_of]
        return self._sources.touch(pair_keys(lists.keys("surface"), lists.keys("ranker"))), marked

    def recognises(self, sources: Ints) -> Flags:
        return np.asarray(self._sources.column("own", bool)[sources])

    def listen(self, sources: Ints, users: Keys, echoes: Floats) -> None:
        np.add.at(self._echoes.reshape(-1), sources * GROUPS + share_of(users, GROUPS), echoes)
        np.add.at(self._sources.column("lists"), sources, f32(1))

    def judge(self) -> bool:
        """Returns whether a source has just been recognised."""
        lists, own = self._sources.column("lists"), self._sources.column("own", bool)
        rows = np.flatnonzero(lists)
        echoes = self._echoes[rows]
        standard_error = echoes.std(axis=1, ddof=1) / np.sqrt(GROUPS)
        before = own[rows]
        own[rows] = echoes.mean(axis=1) > standard_error * np.where(before, TO_STAY_OWN, TO_BECOME_OWN)
        self._echoes[rows] *= np.exp(-lists[rows, None] / MEMORY)
        lists[rows], self._sources.changed[rows] = 0, True
        return bool((own[rows] & ~before).any())

    def dither(self, users: Keys, factors: Floats, recent: float) -> Floats:
        """`factors` has each user's means and then their variances.

        It is larger while a source is in question and `recent` lists, as a share, are most of what has been learnt.
        """
        in_question = (self._echoes.any(axis=1) & ~self._sources.column("own", bool)).any()
        means, variances = np.hsplit(factors, 2)
        size = np.sqrt(np.minimum(np.square(means).mean(axis=1), variances.mean(axis=1)))[:, None]
        size *= DITHER + EARLY_DITHER * recent * in_question
        bits = users[:, None] >> np.arange(means.shape[1], dtype=np.uint64) % np.uint64(KEY_BITS) & np.uint64(1)
        return np.asarray(np.where(bits, size, -size))

    @property
    def _echoes(self) -> Floats:
        return self._sources.column("echoes", width=GROUPS)

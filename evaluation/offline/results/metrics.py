"""Each metric is a total over a total, and is given here as each group's part of both. NaN is no answer.

Dividing each group by its own ideal would cancel the propensity and the satisfaction of a group's only click.
"""

from functools import cached_property

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.evaluation.offline.query_groups import QueryGroups

NDCG, CLICK_NDCG, ERR, COVERAGE = "nDCG", "nDCG, clicks alone", "ERR", "coverage"
LOG_LOSS, SQUARED_ERROR = "log loss", "squared error"
LOSSES = (LOG_LOSS, SQUARED_ERROR)
DEPTH = 10
DISCOUNTS = 1 / np.log2(2 + np.arange(DEPTH))
Ratio = tuple[Floats, Floats]


class Metrics:
    def __init__(self, groups: QueryGroups) -> None:
        self._groups, self._entries = groups, groups.entries
        self._discount = np.append(DISCOUNTS, 0)[np.minimum(groups.rank, DEPTH)]
        self._clicks = self._entries.hit * self._entries.boost
        self._ranked = (groups.sizes > 1) * 1.0

    @cached_property
    def _gains(self) -> dict[str, tuple[Floats, Floats]]:
        """Each entry's gain, and each group's ideal DCG."""
        gains = {NDCG: self._clicks * self._entries.gain, CLICK_NDCG: self._clicks}
        return {name: (gain, self._dcg(gain[self._groups.order(gain)])) for name, gain in gains.items()}

    def ranking(self, scores: Floats, order: Ints) -> dict[str, Ratio]:
        answered = np.where(np.isfinite(self._groups.sums(scores)), 1, np.nan)
        parts = {name: (self._dcg(gain[order]) * answered, ideal) for name, (gain, ideal) in self._gains.items()}
        return parts | {ERR: (self._err(order) * answered, self._ranked)}

    def log_loss(self, chances: Floats) -> Ratio:
        """Of which item in its group was played. It needs no slot, and takes chances on any scale."""
        groups, chances = self._groups, np.where(chances > 0, chances, np.nan)
        surprise = np.log(groups.sums(chances))[groups.group] - np.log(chances)
        return groups.sums(self._clicks * surprise), groups.sums(self._clicks)

    def squared_error(self, expected: Floats) -> Ratio:
        entries = self._entries
        return self._groups.sums(entries.weight * (expected - entries.label) ** 2), self._groups.sums(entries.weight)

    def _dcg(self, gains: Floats) -> Floats:
        return self._groups.sums(gains * self._discount) * self._ranked

    def _err(self, order: Ints) -> Floats:
        """The best grade ends a search half of the time (Chapelle et al., 2009, with grades from 0 to 1)."""
        groups, stops = self._groups, (self._entries.hit * self._entries.gain)[order] / 2
        passes = np.log1p(-stops, dtype=float)
        before = np.cumsum(passes) - passes
        reaches = np.exp(before - before[groups.starts][groups.group]) * (groups.rank < DEPTH)
        return groups.sums(self._entries.boost[order] * stops * reaches / (1 + groups.rank)) * self._ranked

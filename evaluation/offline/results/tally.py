"""The running totals of one kind of evidence, in memory that does not grow with the events."""

from collections import defaultdict

import numpy as np

from unskew.columns.arrays import Floats, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.evaluation.intervals import CLUSTERS, Difference, cluster_of, difference
from unskew.evaluation.offline.ablations import DEBIASED
from unskew.evaluation.offline.query_groups import QueryGroups
from unskew.evaluation.offline.results.metrics import COVERAGE, Ratio

STRETCHES = 32
WARM_UP = 0.25  # the share of the groups that is left out of the results, while every trainer starts from nothing
POINTS = 8
FEWEST_GROUPS = 30  # for a metric to be given at all


class Tally:
    """For each metric and rival: our total, theirs, the divisor and the count of the groups that both answered.

    The totals are kept by cluster and by stretch of the stream. When the stretches run out, they merge in pairs.
    """

    def __init__(self, most_items: int) -> None:
        self.logged = self.groups = 0  # the events of this kind, scored or not; and the groups that were
        self._width = 1
        self._sums: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros((4, STRETCHES, CLUSTERS)))
        self._events = np.zeros((1, STRETCHES))
        self._items, self._most_items = KeyedTable("candidates"), most_items

    def add(self, groups: QueryGroups, marks: dict[str, dict[str, Ratio]], firsts: dict[str, Ints]) -> None:
        """`marks` are by method and then metric. `firsts` has the entry that each method put first in each group."""
        while self.groups + len(groups) > self._width * STRETCHES:
            self._merge()
        stretch = (self.groups + np.arange(len(groups))) // self._width
        cell = stretch * CLUSTERS + cluster_of(groups.entries.user[groups.starts])
        trust = groups.entries.trust[groups.starts]
        self.groups += len(groups)
        self._events += np.bincount(stretch, np.where(trust > 0, groups.events, 0), STRETCHES)
        for rival in marks.keys() - {DEBIASED}:
            for metric in marks[rival].keys() & marks[DEBIASED].keys():
                (ours, size), (theirs, _) = marks[DEBIASED][metric], marks[rival][metric]
                both = np.isfinite(ours + theirs)
                for sums, values in zip(self._sums[metric, rival], (ours, theirs, size, np.sign(size)), strict=True):
                    sums += np.bincount(cell, np.where(both, values * trust, 0), sums.size).reshape(sums.shape)
        self._note_firsts(groups.entries.item, firsts)

    @property
    def scored(self) -> int:
        """The events behind the results."""
        return int(self._events[:, self._warm_up :].sum())

    def result(self, metric: str, rival: str) -> Difference | None:
        if metric == COVERAGE:
            return self._coverage(rival)
        return self._over(metric, rival, self._warm_up, STRETCHES)

    def course(self, metric: str, rival: str) -> list[tuple[float, Difference]]:
        """The difference in successive parts of the stream, with the share of it that lies before each one's middle."""
        used = -(-self.groups // self._width)
        parts = [part for part in np.array_split(np.arange(used), POINTS) if len(part)]
        points = [(float(part.mean() + 0.5) / used, self._over(metric, rival, part[0], part[-1] + 1)) for part in parts]
        return [(share, found) for share, found in points if found]

    @property
    def _warm_up(self) -> int:
        return round(WARM_UP * self.groups / self._width)

    def _over(self, metric: str, rival: str, first: int, end: int) -> Difference | None:
        ours, theirs, size, groups = self._sums[metric, rival][:, first:end].sum(axis=1)
        return difference(ours, size, theirs, size) if groups.sum() >= FEWEST_GROUPS else None

    def _merge(self) -> None:
        self._width *= 2
        for sums in (self._events, *self._sums.values()):
            sums[:, : STRETCHES // 2] = sums[:, ::2] + sums[:, 1::2]
            sums[:, STRETCHES // 2 :] = 0

    def _note_firsts(self, items: Keys, firsts: dict[str, Ints]) -> None:
        rows = self._items.touch(items) if len(self._items) < self._most_items else self._items.find(items)
        for method, entries in firsts.items():
            self._items.column(method, bool)[rows[entries][rows[entries] >= 0]] = True

    def _coverage(self, rival: str) -> Difference | None:
        """Here the items are the units, and are clustered in place of users."""
        if rival not in self._items.columns:
            return None
        rows = self._items.live()
        cluster = cluster_of(self._items.keys[rows])
        flags = (self._items.columns[DEBIASED][rows], self._items.columns[rival][rows], np.ones(len(rows)))
        ours, theirs, size = (np.bincount(cluster, values, CLUSTERS).astype(float) for values in flags)
        return difference(ours, size, theirs, size)

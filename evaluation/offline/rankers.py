"""Compares the logged versions of the production ranker with each other."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
import polars as pl

from unskew.columns.arrays import Floats, Ints
from unskew.columns.training_batch import Lists
from unskew.estimators.estimator import Parameters
from unskew.estimators.position.slots import by_slot, entries
from unskew.evaluation.intervals import CLUSTERS, Difference, cluster_of, difference
from unskew.evaluation.offline.results.metrics import DEPTH, DISCOUNTS
from unskew.evaluation.offline.results.tally import FEWEST_GROUPS

MOST = 64  # pairs of a surface and a version; the smallest give way
OVERLAP = 0.8


class Match(msgspec.Struct, frozen=True):
    """`version` against the surface's most used one. Unless they ran `together`, the times differ as well."""

    surface: str
    version: str
    reference: str
    lists: int
    together: bool
    corrected: bool
    dcg: Difference
    clicks: Difference


@dataclass
class _Version:
    lists: int = 0
    first: float = np.inf
    last: float = -np.inf
    sizes: Floats = field(default_factory=lambda: np.zeros(CLUSTERS))
    clicks: Floats = field(default_factory=lambda: np.zeros((CLUSTERS, DEPTH)))


class Rankers:
    """Clicks are kept by slot, and corrected once, at the end: else a later version would get a better curve."""

    def __init__(self) -> None:
        self._versions: dict[tuple[str, str], _Version] = {}

    def add(self, lists: Lists) -> None:
        if not lists.has("ranker"):
            return
        usable = (lists.shuffles[1] < 0) & (lists.first_slot == 1) & ~lists.frame["plays_missing"].to_numpy()
        logged = lists.frame.select("surface", "ranker").with_row_index("list").filter(usable).drop_nulls()
        groups = logged.group_by("surface", "ranker", maintain_order=True).agg("list")
        largest = groups.sort(pl.col("list").list.len(), descending=True, maintain_order=True).head(MOST)
        for (surface, ranker), which in zip(largest.drop("list").rows(), largest["list"], strict=True):
            _count(self._versions.setdefault((surface, ranker), _Version()), lists, which.to_numpy().astype(np.intp))
        self._versions = dict(sorted(self._versions.items(), key=lambda pair: (-pair[1].lists, pair[0]))[:MOST])

    def matches(self, parameters: dict[str, Parameters]) -> list[Match]:
        curves = parameters.get("position", {}).get("curves", {})
        references: dict[str, tuple[str, _Version]] = {}
        found = []
        for (surface, name), version in self._versions.items():
            reference, other = references.setdefault(surface, (name, version))
            gains = DISCOUNTS / by_slot(np.atleast_2d(curves.get(surface, [1.0]))[0], DEPTH)
            dcg, clicks = (
                difference(version.clicks @ weights, version.sizes, other.clicks @ weights, other.sizes)
                for weights in (gains, np.ones(DEPTH))
            )
            if other is not version and dcg and clicks and version.lists >= FEWEST_GROUPS:
                facts = (version.lists, _together(version, other), surface in curves)
                found.append(Match(surface, name, reference, *facts, dcg, clicks))
        return sorted(found, key=lambda match: (match.surface, match.version))


def _count(version: _Version, lists: Lists, which: Ints) -> None:
    version.lists += len(which)
    version.first, version.last = min(version.first, lists.time[which[0]]), max(version.last, lists.time[which[-1]])
    cluster = cluster_of(lists.user)
    version.sizes += np.bincount(cluster[which], lists.trust[which], CLUSTERS)
    at = entries(lists, which)[0]
    at = at[(lists.raw[at] > 0) & (lists.slot[at] <= DEPTH)]
    np.add.at(version.clicks, (cluster[lists.list_of[at]], lists.slot[at] - 1), lists.trust[lists.list_of[at]])


def _together(one: _Version, other: _Version) -> bool:
    shared = min(one.last, other.last) - max(one.first, other.first)
    return bool(shared >= OVERLAP * (max(one.last, other.last) - min(one.first, other.first)))

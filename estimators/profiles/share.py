"""A fading share for each user, such as that of flagged items among those that they were shown."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import compiled


@dataclass(frozen=True)
class Share:
    """It remembers about `memory` items, and is taken over at least `least`, so that one list cannot make it high."""

    users: KeyedTable
    column: str
    memory: float
    least: float

    def observe(self, users: Ints, hits: np.ndarray, counts: np.ndarray) -> None:
        if len(users):
            sums = self.users.column(self.column, width=2)
            _fade_and_add(sums, users, hits.astype(float), counts.astype(float), 1 - 1 / self.memory)

    def fields(self, name: str, rows: Ints) -> list[pl.Series]:
        if self.column not in self.users.columns:
            return []
        hits, counts = self.users.columns[self.column][rows].T
        return [rounded(name, hits / np.where(counts > 0, np.maximum(counts, self.least), np.nan))]


def rounded(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values.round(3), pl.Float32, nan_to_null=True)


@compiled
def _fade_and_add(sums: Floats, users: Ints, hits: Floats, counts: Floats, keep: float) -> None:
    for at, user in enumerate(users):
        kept = keep ** counts[at]
        sums[user, 0] = kept * sums[user, 0] + hits[at]
        sums[user, 1] = kept * sums[user, 1] + counts[at]

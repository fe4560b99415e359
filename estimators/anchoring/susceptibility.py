"""Each user's own pull, shrunk to the population's."""

from typing import TypedDict

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable

COLUMN = "anchoring.sums"  # the user's PAIRS, EFFECT and LEVERAGE
SAMPLE = 5000
FEW = 10  # pairs of a user, and users who have them


class Population(TypedDict):
    mean: float
    unit: float
    variance: float
    noise: float


def add(users: KeyedTable, rows: Ints, terms: list[Floats]) -> None:
    sums = users.column(COLUMN, width=3)
    for column in range(3):
        np.add.at(sums[:, column], rows, terms[column].astype(np.float32))


def population(users: KeyedTable) -> Population | None:
    """The variance of users' pulls, and the noise in one pair's evidence of it, by the method of moments."""
    sums = users.column(COLUMN, width=3)[: users.end : 1 + users.end // SAMPLE]
    pairs, effect, leverage = sums[sums[:, 0] >= FEW].T.astype(np.float64)
    if len(pairs) < FEW or leverage.sum() <= 0:
        return None
    mean, unit = effect.sum() / leverage.sum(), leverage.sum() / pairs.sum()
    squares = ((effect - mean * leverage) / unit) ** 2 / pairs  # expected: noise + variance × pairs
    variance = max(np.cov(pairs, squares)[0, 1] / (pairs.var(ddof=1) + pairs.mean()), 0)
    noise = max(squares.mean() - variance * pairs.mean(), 0.1 * squares.mean(), 1e-12)
    return {"mean": float(mean), "unit": float(unit), "variance": float(variance), "noise": float(noise)}


def departures(users: KeyedTable, rows: Ints, mean: float, unit: float, variance: float, noise: float) -> Floats:
    """How far each user's pull is likely to be above the population's."""
    pairs, effect, leverage = users.column(COLUMN, width=3)[rows].T.astype(np.float64)
    shrunk: Floats = variance * (effect - mean * leverage) / unit / (noise + variance * pairs)
    return shrunk

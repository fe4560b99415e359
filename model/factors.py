"""The tables of one signal: for each user and item a level and some factors, each with a variance.

Learning is a Kalman filter with a diagonal covariance: a weight moves in proportion to its variance, which falls
with the evidence, and which a little drift keeps from reaching zero. There is no learning rate.
"""

from dataclasses import dataclass

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.keys import pair_keys
from unskew.columns.loops import compiled, f32, inlined

# Every row of terms starts with these. A signal adds its own after them.
LEVEL, VARIANCE, COUNT = range(3)


@dataclass(frozen=True)
class Side:
    """The users' or the items' columns. A row of `factors` holds their means and then their variances."""

    table: KeyedTable
    name: str
    width: int  # of the terms
    size: int  # the number of factors
    level_variance: float | f32
    factor_variance: float | f32

    def __post_init__(self) -> None:
        if self.exists:  # a state with another number of factors is refused at start-up
            self.make()

    @property
    def exists(self) -> bool:
        return f"{self.name}.factors" in self.table.columns

    @property
    def terms(self) -> Floats:
        return self.table.column(f"{self.name}.terms", width=self.width)

    @property
    def factors(self) -> Floats:
        return self.table.column(f"{self.name}.factors", width=2 * self.size)

    @property
    def prior_variances(self) -> Floats:
        """Of the level, and then of each factor."""
        return np.array([self.level_variance, *[self.factor_variance] * self.size], np.float32)

    def make(self) -> None:
        self.table.column(f"{self.name}.factors", width=2 * self.size)

    def has(self, rows: Ints) -> Flags:
        """Whether each row, which may be -1, has learnt anything."""
        return np.asarray((self.terms[rows, VARIANCE] > 0) & (rows >= 0))

    def start(self, rows: Ints) -> Ints:
        """Gives their prior variances to the rows that have none, and returns those."""
        return _start(self.terms, self.factors, rows, f32(self.level_variance), f32(self.factor_variance))

    def doubt_factors(self, share: float) -> None:
        """Gives back this share of the variance that the factors have lost."""
        rows = np.flatnonzero(self.terms[: self.table.end, VARIANCE])
        self.factors[rows, self.size :] += share * (self.factor_variance - self.factors[rows, self.size :])
        self.table.changed[rows] = True

    def usual(self, term: int) -> float:
        """The mean of a count, over the rows that have any."""
        counts = self.terms[: self.table.end, term]
        return float(counts.sum(dtype=float) / max(np.count_nonzero(counts), 1))

    def factors_of(self, rows: Ints) -> Floats:
        """Their means."""
        return self.factors.take(rows, axis=0)[:, : self.size]

    def means(self, rows: Ints) -> Floats:
        """The level, and then the factors."""
        return np.column_stack([self.terms[rows, LEVEL], self.factors_of(rows)])

    def doubts(self, rows: Ints) -> Floats:
        """The share of each prior variance that is left."""
        variances = np.column_stack([self.terms[rows, VARIANCE], self.factors[rows, self.size :]])
        return np.asarray(np.minimum(variances / self.prior_variances, 1))


@compiled
def _start(terms: Floats, factors: Floats, rows: Ints, level_variance: f32, factor_variance: f32) -> Ints:
    new, count = np.empty(min(len(rows), len(terms)), np.int32), 0
    for row in rows:
        if not terms[row, VARIANCE]:
            terms[row, VARIANCE], factors[row, factors.shape[1] // 2 :] = level_variance, factor_variance
            new[count], count = row, count + 1
    return new[:count]


def scatter(keys: Keys, size: int) -> Floats:
    """Numbers with a variance of 1 that depend on the key alone. Factors that all began at zero would stay there."""
    bits = pair_keys(keys[:, None], np.arange(size, dtype=np.uint64)) >> np.uint64(40)
    return np.asarray((bits.astype(np.float32) / 2**24 - 0.5) * 12**0.5)


@inlined
def taste(user_factors: Floats, user: int, item_factors: Floats, item: int) -> tuple[f32, f32]:
    """The mean and the variance of the product of their factors."""
    size, mean, variance = item_factors.shape[1] // 2, f32(0), f32(0)
    for k in range(size):
        p, q, user_variance = user_factors[user, k], item_factors[item, k], user_factors[user, size + k]
        mean += p * q
        variance += user_variance * q * q + item_factors[item, size + k] * (p * p + user_variance)
    return mean, variance


@inlined
def move(factors: Floats, row: int, others: Floats, slope: f32, curvature: f32, drift: f32, most: f32) -> None:
    """One Kalman step for a row's factors, given the slope and the curvature of the log likelihood in `taste`."""
    size = factors.shape[1] // 2
    for k in range(size):
        variance = factors[row, size + k]
        gain = variance * others[k]
        factors[row, k] += gain * slope
        learnt = min(curvature * gain * gain, f32(0.5) * variance)
        factors[row, size + k] = min(variance - learnt + curvature * drift, most)

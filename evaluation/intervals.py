"""The difference between two ratios, with an interval that lets the events of one user be correlated."""

import math
from typing import Literal

import msgspec
import numpy as np
from scipy.special import stdtrit

from unskew.columns.arrays import Floats, Ints, Keys

CLUSTERS = 256  # users are dealt into these, so that memory does not grow with them
FEWEST = 15  # clusters in which the two sides differ; with fewer, the spread is too uncertain for an interval
POWER = (2.80 / 1.96) ** 2  # an interval excludes 0 four times in five once the gap is 2.8 standard errors
Outcome = Literal["better", "worse", "not enough evidence"]


class Difference(msgspec.Struct, frozen=True):
    """`margin` is half the width of the 95% interval of ours − theirs, or None when there is too little to go on."""

    ours: float
    theirs: float
    margin: float | None

    @property
    def gap(self) -> float:
        return self.ours - self.theirs

    def outcome(self, lower_is_better: bool = False) -> Outcome:
        if self.margin is None or abs(self.gap) <= self.margin:
            return "not enough evidence"
        return "better" if (self.gap > 0) != lower_is_better else "worse"


def cluster_of(keys: Keys) -> Ints:
    return (keys >> np.uint64(24)).astype(np.intp) % CLUSTERS


def difference(ours: Floats, our_size: Floats, theirs: Floats, their_size: Floats) -> Difference | None:
    """From each cluster's part of the four totals, by the delta method. Paired where the sides share users."""
    if not (our_size.sum() > 0 and their_size.sum() > 0):
        return None
    our_mean, their_mean = float(ours.sum() / our_size.sum()), float(theirs.sum() / their_size.sum())
    sway = (ours - our_mean * our_size) / our_size.sum() - (theirs - their_mean * their_size) / their_size.sum()
    differing = int(np.count_nonzero(~np.isclose(ours, theirs, 1e-9)))
    clusters = min(_effective(our_size), _effective(their_size), differing)
    if clusters < FEWEST:
        return Difference(our_mean, their_mean, None)
    error = np.sqrt((sway**2).sum() * clusters / (clusters - 1))
    return Difference(our_mean, their_mean, float(stdtrit(clusters - 1, 0.975) * error))


def rounded_up(count: float) -> int:
    """To two digits, and at least to hundreds."""
    step: int = 10 ** max(int(math.log10(max(count, 1))) - 1, 2)
    return math.ceil(count / step) * step


def _effective(sizes: Floats) -> float:
    """How many equal clusters would say as much."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())

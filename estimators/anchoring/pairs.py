"""Borenstein's view of anchoring: how often each rating follows each other one. It is reported, never applied."""

from typing import Any

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.state import State
from unskew.estimators.statistics.rating_scale import Scale

LEVELS = 32
STEPS = 12  # at most this many across the scale


class PairTable:
    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def _counts(self) -> Floats:
        return self._state.array("anchoring.pairs", (LEVELS, LEVELS))

    @property
    def _levels(self) -> Floats:
        return self._state.array("anchoring.levels", (LEVELS,))

    def add(self, previous: Floats, rating: Floats, weight: Floats, scale: Scale, kept: float) -> None:
        """Levels are a power of two apart, which meets whole and half stars. A new scale starts a new table."""
        levels = self._levels
        if scale.low < levels[0] or scale.high > levels[-1] or 8 * scale.span < levels[-1] - levels[0]:
            step = 2 ** np.ceil(np.log2(scale.span / STEPS))
            levels[:] = step * (np.round((scale.low + scale.high) / 2 / step) + np.arange(LEVELS) - LEVELS // 2)
            kept = 0
        places = np.rint((np.array([previous, rating]) - levels[0]) / (levels[1] - levels[0])).clip(0, LEVELS - 1)
        added = np.bincount((places[0] * LEVELS + places[1]).astype(np.intp), weight, LEVELS**2)
        self._counts[...] = kept * self._counts + added.reshape(LEVELS, LEVELS)

    def details(self, pull: float) -> dict[str, Any]:
        """W is how far the next rating lies above the mean, by previous rating. k × W is the part that is anchoring."""
        used = np.minimum(self._counts.sum(axis=0), self._counts.sum(axis=1)) >= 1
        counts, levels = self._counts[np.ix_(used, used)], self._levels[used]
        before, after = counts.sum(axis=1), counts.sum(axis=0)
        if len(levels) < 2 or not (before.all() and after.all()):
            return {}
        table = counts @ levels / before - np.average(levels, weights=after)
        deviation = levels - np.average(levels, weights=before)
        covariance = before @ (table * deviation)
        expected = np.outer(before, after) / counts.sum()
        chi_square, degrees = float(((counts - expected) ** 2 / expected).sum()), (len(levels) - 1) ** 2
        return {
            "levels": levels.tolist(),
            "W": table.round(4).tolist(),
            "k": round(float(pull * covariance / np.maximum(before @ table**2, 1e-30)), 4),
            "naive": round(float(covariance / (before @ deviation**2)), 4),
            "pair_test": {
                "chi_square": round(chi_square, 1),
                "degrees_of_freedom": degrees,
                "p_value": _chance_above(chi_square, degrees),
                "same_rating_over_chance": round(float(np.trace(counts) / np.trace(expected)), 3),
            },
        }


def _chance_above(chi_square: float, degrees: int) -> float:
    from scipy.special import chdtrc  # a seventh of a small replay's time, so only a service with ratings loads it

    return float(chdtrc(degrees, chi_square))

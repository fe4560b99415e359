"""Selection by taste: people rate what they expect to like. Only ratings of randomly assigned items can measure it.

The chance that a rating is given is taken to grow exponentially with the rating. So one number, the tilt, takes the
mean of the chosen ratings to that of the assigned ones, and a few hundred of those are enough to set it.
"""

from typing import Any

import numpy as np

from unskew.columns.arrays import Flags, Floats
from unskew.columns.state import State
from unskew.columns.training_batch import Ratings
from unskew.estimators.estimator import Parameters
from unskew.estimators.statistics.evidence import Evidence, group_of, jackknife
from unskew.estimators.statistics.rating_scale import Scale

FEW_ASSIGNED = 50
LEVELS = 16  # bins across the scale
LEAST = 100_000
STEPS = 20


class Taste:
    def __init__(self, state: State, half_life_days: float) -> None:
        # Chosen ratings and assigned ones, by level: their count and their sum.
        self._sums = Evidence(state, "self_selection.taste", (2, LEVELS, 2), half_life_days, LEAST)

    def observe(self, ratings: Ratings, weight: Floats, scale: Scale) -> None:
        level = np.clip((ratings.raw - scale.low) / scale.span * LEVELS, 0, LEVELS - 1).astype(np.intp)
        terms, cell = [np.ones(len(ratings)), ratings.raw], is_assigned(ratings) * LEVELS + level
        self._sums.add(ratings.time, group_of(ratings.user), weight, terms, cell)

    def fit(self, most: float) -> tuple[dict[str, Any], Parameters | None] | None:
        """The fields of the record, and the weights if any are to be applied. None without enough assigned ratings."""
        if not self._sums.started or self._sums.sums[..., 0].sum(axis=(0, 2)).min() < FEW_ASSIGNED:
            return None
        shift, margin, total = jackknife(self._sums.sums, _shift)
        if not np.isfinite(shift + margin):
            return None
        # Assigned ratings are few, so this is a shrinkage, from none at 2.5 standard errors, and not `support`.
        applied = float(shift * max(1 - (1.25 * margin / shift) ** 4, 0)) if shift else 0.0
        details = {"weighted_by": ["taste"] if applied else [], "assigned_ratings": round(total[1, :, 0].sum())}
        bounds = {"estimate": float(shift), "low": float(shift - margin), "high": float(shift + margin)}
        record = {"status": "randomized", "applied": bool(applied), **bounds, "details": details}
        counts, sums = total[0, total[0, :, 0] > 1e-9].T
        return record, _tilt(sums / counts, counts, applied) | {"most": most} if applied else None


def is_assigned(ratings: Ratings) -> Flags:
    return ratings.numbers("assigned", 0) > 0


def weights_by_taste(ratings: Ratings, parameters: Parameters) -> Floats:
    """An assigned rating was not chosen, so its weight is 1."""
    tilted = np.exp(np.clip(parameters["tilt"] * (parameters["centre"] - ratings.raw), -20, 20))
    return np.where(is_assigned(ratings), 1, tilted / parameters["mean"])


def _shift(sums: Floats) -> Floats:
    counts, totals = sums.sum(axis=2).T
    return np.asarray(totals[0] / counts[0] - totals[1] / counts[1])


def _tilt(values: Floats, counts: Floats, shift: float) -> Parameters:
    """Solves for the weights that lower the mean by `shift`, by Newton's method."""
    centre, tilt, longest = np.average(values, weights=counts), 0.0, 1 / (np.ptp(values) + 1e-9)
    for _ in range(STEPS):
        weights = counts * np.exp(tilt * (centre - values))
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2, weights=weights)
        tilt += float(np.clip((mean - centre + shift) / (variance + 1e-12), -longest, longest))
    return {
        "tilt": tilt,
        "centre": float(centre),
        "mean": float(np.average(np.exp(tilt * (centre - values)), weights=counts)),
    }

"""Learns levels from the clicks of one list, twice: as they are, and allowing for the slots' propensities."""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.loops import ONE, f32, inlined
from unskew.model.appeal import layout as at
from unskew.model.appeal.layout import Rankings, Tables, Tuning
from unskew.model.factors import LEVEL, VARIANCE


@inlined
def learn_clicks(lists: Rankings, n: int, tables: Tables, rows: Ints, candidates: Floats, tuning: Tuning) -> None:
    """Leaves in `candidates` what the clicks say of taste.

    Raw clicks say it best, since they keep what the ranker knew. On our own lists that would be an echo.
    """
    terms, user_terms, service = tables.terms, tables.user_terms, tables.service[0]
    user, start, trust, drift = lists.users[n], lists.starts[n], f32(lists.trust[n]), tuning.level_drift
    raw_mean, mean, own = f32(service["raw_mean"]), f32(service["mean"]), lists.own[n]
    slopes = curvatures = fair_slopes = fair_curvatures = f32(0)
    for place in range(lists.starts[n + 1] - start):
        if not lists.observed[start + place]:
            continue
        item, clicked = rows[place], lists.clicked[start + place]
        logit = user_terms[user, LEVEL] + terms[item, LEVEL] + candidates[place, at.TASTE]
        doubt = user_terms[user, VARIANCE] + candidates[place, at.DOUBT]
        variance, fair_variance = terms[item, VARIANCE], terms[item, at.LIFT_VARIANCE]
        slope, curvature = _click(raw_mean + logit, clicked, ONE, doubt + variance)
        fair_slope, fair_curvature = _click(
            mean + logit + terms[item, at.LIFT], clicked, lists.propensity[start + place], doubt + fair_variance
        )
        terms[item, LEVEL] += trust * variance * slope
        terms[item, at.LIFT] += trust * (fair_variance * fair_slope - variance * slope)
        terms[item, VARIANCE] += trust * curvature * (drift - variance * variance)
        terms[item, at.LIFT_VARIANCE] += trust * fair_curvature * (drift - fair_variance * fair_variance)
        candidates[place, at.SLOPE], candidates[place, at.CURVATURE] = (
            (fair_slope, fair_curvature) if own else (slope, curvature)
        )
        slopes, curvatures = slopes + slope, curvatures + curvature
        fair_slopes, fair_curvatures = fair_slopes + fair_slope, fair_curvatures + fair_curvature
    user_terms[user, LEVEL], user_terms[user, VARIANCE] = _step(
        user_terms[user, LEVEL], user_terms[user, VARIANCE], slopes, curvatures, drift
    )
    service["raw_mean"], service["raw_mean_variance"] = _step(
        service["raw_mean"], service["raw_mean_variance"], trust * slopes, trust * curvatures, tuning.mean_drift
    )
    service["mean"], service["mean_variance"] = _step(
        service["mean"], service["mean_variance"], trust * fair_slopes, trust * fair_curvatures, tuning.mean_drift
    )


@inlined
def _click(logit: f32, clicked: f32, propensity: f32, variance: f32) -> tuple[f32, f32]:
    """The slope and the curvature of a click's log likelihood, damped by how uncertain its logit is."""
    appeal = ONE / (ONE + np.exp(max(min(-logit, f32(15)), f32(-8))))
    chance = min(propensity * appeal, f32(0.99))
    information = chance * (ONE - appeal)
    scale = (ONE - appeal) / (ONE - chance + information * (ONE - appeal) * variance)
    return (clicked - chance) * scale, information * scale


@inlined
def _step(mean: f32, variance: f32, slope: f32, curvature: f32, drift: f32) -> tuple[f32, f32]:
    variance /= 1 + variance * curvature
    return mean + variance * slope, variance + drift * curvature

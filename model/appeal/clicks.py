"""Learns levels from the clicks of one list, twice: from the raw clicks, and from the corrected labels."""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.loops import ONE, f32, inlined
from unskew.model.appeal import layout as at
from unskew.model.appeal.layout import Clicks, Rankings, Tables, Tuning
from unskew.model.factors import LEVEL, VARIANCE


@inlined
def start_surface(surface: Floats, tables: Tables, tuning: Tuning) -> None:
    """A new surface starts from the service's mean, which the first lists of all know little of."""
    if not surface[at.MEAN_VARIANCE]:
        service = tables.service[0]
        surface[at.RAW_MEAN], surface[at.MEAN] = service["raw_mean"], service["mean"]
        surface[at.RAW_MEAN_VARIANCE] = surface[at.MEAN_VARIANCE] = tuning.surface * (1 + 3 / service["lists"])


@inlined
def learn_clicks(
    lists: Rankings, clicks: Clicks, n: int, tables: Tables, rows: Ints, candidates: Floats, tuning: Tuning
) -> None:
    """Leaves in `candidates` what the clicks say of taste.

    Raw clicks say it best, since they keep what the ranker knew. On our own lists that would be an echo.
    """
    terms, user_terms, surface = tables.terms, tables.user_terms, tables.surfaces[clicks.surfaces[n]]
    user, start, trust, drift = lists.users[n], lists.starts[n], f32(lists.trust[n]), tuning.level_drift
    raw_mean, mean = f32(surface[at.RAW_MEAN]), f32(surface[at.MEAN])
    slopes = curvatures = fair_slopes = fair_curvatures = f32(0)
    for place in range(lists.starts[n + 1] - start):
        entry, item = start + place, rows[place]
        if not clicks.observed[entry]:
            continue
        logit = user_terms[user, LEVEL] + terms[item, LEVEL] + candidates[place, at.TASTE]
        doubt = user_terms[user, VARIANCE] + candidates[place, at.DOUBT]
        variance, fair_variance = terms[item, VARIANCE], terms[item, at.LIFT_VARIANCE]
        raw_logit = logit + raw_mean + clicks.raw_ageing[entry]
        fair_logit = logit + mean + clicks.ageing[entry] + terms[item, at.LIFT]
        slope, curvature = click(raw_logit, clicks.raw[entry], ONE, ONE, doubt + variance)
        fair_slope, fair_curvature = click(
            fair_logit, clicks.label[entry], clicks.weight[entry], clicks.propensity[entry], doubt + fair_variance
        )
        terms[item, LEVEL] += trust * variance * slope
        terms[item, at.LIFT] += trust * (fair_variance * fair_slope - variance * slope)
        terms[item, VARIANCE] += trust * curvature * (drift - variance * variance)
        terms[item, at.LIFT_VARIANCE] += trust * fair_curvature * (drift - fair_variance * fair_variance)
        candidates[place, at.SLOPE], candidates[place, at.CURVATURE] = (
            (fair_slope, fair_curvature) if clicks.taste_from_labels[n] else (slope, curvature)
        )
        slopes, curvatures = slopes + slope, curvatures + curvature
        fair_slopes, fair_curvatures = fair_slopes + fair_slope, fair_curvatures + fair_curvature
    user_terms[user, LEVEL], user_terms[user, VARIANCE] = _step(
        user_terms[user, LEVEL], user_terms[user, VARIANCE], slopes, curvatures, drift
    )
    surface[at.RAW_MEAN], surface[at.RAW_MEAN_VARIANCE] = _step(
        surface[at.RAW_MEAN], surface[at.RAW_MEAN_VARIANCE], trust * slopes, trust * curvatures, tuning.mean_drift
    )
    surface[at.MEAN], surface[at.MEAN_VARIANCE] = _step(
        surface[at.MEAN], surface[at.MEAN_VARIANCE], trust * fair_slopes, trust * fair_curvatures, tuning.mean_drift
    )
    service = tables.service[0]
    share = trust * 10 / (service["lists"] + 9)
    service["raw_mean"] += share * (surface[at.RAW_MEAN] - service["raw_mean"])
    service["mean"] += share * (surface[at.MEAN] - service["mean"])


@inlined
def click(logit: f32, label: f32, weight: f32, propensity: f32, variance: f32) -> tuple[f32, f32]:
    """The slope and the curvature of a label's log likelihood, damped by how uncertain its logit is."""
    appeal = ONE / (ONE + np.exp(max(min(-logit, f32(15)), f32(-8))))
    information = weight * appeal * (ONE - appeal)
    scale = (ONE - appeal) / (ONE - min(propensity * appeal, f32(0.99)) + information * (ONE - appeal) * variance)
    return weight * (label - appeal) * scale, information * scale


@inlined
def _step(mean: f32, variance: f32, slope: f32, curvature: f32, drift: f32) -> tuple[f32, f32]:
    variance /= 1 + variance * curvature
    return mean + variance * slope, variance + drift * curvature

"""Scores every method's predictions for some query groups."""

import numpy as np

from unskew.columns.arrays import Ints
from unskew.evaluation.offline.ablations import DEBIASED, Prediction
from unskew.evaluation.offline.baselines import POPULARITY
from unskew.evaluation.offline.query_groups import QueryGroups
from unskew.evaluation.offline.results.metrics import LOG_LOSS, SQUARED_ERROR, Metrics, Ratio

PRODUCTION = "production"


def score_methods(
    groups: QueryGroups, predictions: dict[str, Prediction], field: str
) -> tuple[dict[str, dict[str, Ratio]], dict[str, Ints]]:
    """By method: its metrics, and the entries that it put first. The debiased predictions come first."""
    metrics = Metrics(groups)
    marks: dict[str, dict[str, Ratio]] = {}
    firsts: dict[str, Ints] = {}
    for method, prediction in predictions.items():
        if method != DEBIASED and prediction is predictions[DEBIASED]:
            marks[method], firsts[method] = marks[DEBIASED], firsts[DEBIASED]
        elif field in prediction:
            scores = prediction[field]
            order = groups.order(scores)
            marks[method] = metrics.ranking(scores, order) | _loss(metrics, method, prediction, field)
            first = order[groups.starts[groups.sizes > 1]]
            firsts[method] = first[np.isfinite(scores[first])]
    return marks, firsts


def _loss(metrics: Metrics, method: str, prediction: Prediction, field: str) -> dict[str, Ratio]:
    """A ranker's score is no chance of a play, and a count is no grade."""
    if field == "score":
        # Without lists there is no `appeal`, and the chance of a play is the score before satisfaction weighs on it.
        chances = next(prediction[name] for name in ("appeal", "raw_score", "score") if name in prediction)
        return {} if method == PRODUCTION else {LOG_LOSS: metrics.log_loss(chances)}
    return {} if method == POPULARITY else {SQUARED_ERROR: metrics.squared_error(prediction[field])}

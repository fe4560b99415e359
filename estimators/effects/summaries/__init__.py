"""Rating summaries: how the count, mean, variance, skewness and origin shown beside items sway the choice."""

from unskew.estimators.effects.summaries.estimator import Summaries, utilities_of
from unskew.estimators.effects.summaries.sensitivity import sensitivities_of

__all__ = ["Summaries", "sensitivities_of", "utilities_of"]

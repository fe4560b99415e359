"""Learns with River how much each of some terms is worth."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from unskew.columns.arrays import Floats
from unskew.columns.state import State

if TYPE_CHECKING:
    from unskew.model.regression import FadingRegression

Priors = Mapping[str, tuple[float, float]]  # the mean and the standard deviation of each feature's weight
CHANCE = 4  # how far the χ² of some weights may pass their number by chance, in its standard deviations
NEGLIGIBLE = 0.09  # as a root mean square


@dataclass(frozen=True)
class Examples:
    """With `propensity`, a label is a click over it, and has the mean logistic(sum). Without, the loss is squared."""

    features: Floats
    offset: Floats
    label: Floats
    weight: Floats
    propensity: Floats | None = None


def side_by_side(*columns: Floats) -> Floats:
    """Like `np.column_stack`, but each column stays in one piece, which makes arithmetic on a few long ones quick."""
    return np.vstack([column.T for column in columns]).T


class Combiner:
    """One River regression, for as long as the model lives. Its updates add up, so there is no learning rate.

    Clicks are learnt by one step of iteratively reweighted least squares for each block of examples. Features are
    scaled so that River's standard normal prior is ours. The state has its evidence, and then its weights.
    """

    def __init__(self, state: State, name: str, priors: Priors) -> None:
        self._state, self._name, self.features = state, name, list(priors)
        self._mean, self._spread = np.array(list(priors.values())).T

    @property
    def weights(self) -> Floats:
        return np.asarray(self._mean + self._spread * self._saved[-1])

    @property
    def covariance(self) -> Floats:
        """Of the weights."""
        precision = self._saved[:-2] + np.eye(len(self.features))
        return np.asarray(np.linalg.inv(precision) * np.outer(self._spread, self._spread))

    def support(self, features: Collection[str]) -> float:
        """The share of these features' weights that chance does not explain.

        It is 0 until they are clear, and while they move a prediction by less than NEGLIGIBLE. The first feature must
        be the intercept.
        """
        some = np.isin(self.features, list(features))
        weights = self.weights[some]
        found = weights @ np.linalg.solve(self.covariance[np.ix_(some, some)], weights)
        by_chance = len(weights) + CHANCE * np.sqrt(2 * len(weights))
        least = by_chance + NEGLIGIBLE**2 * self._saved[0, 0] / self._spread[0] ** 2
        return float(1 - least / max(found, least))

    def weights_with(self, features: Collection[str], share: float) -> Floats:
        """The best weights, given that these features have only this share of theirs."""
        some, covariance = np.isin(self.features, list(features)), self.covariance
        withheld = np.linalg.solve(covariance[np.ix_(some, some)], (1 - share) * self.weights[some])
        return np.where(some, share * self.weights, self.weights - covariance[:, some] @ withheld)

    def total(self, examples: Examples) -> Floats:
        return examples.offset + examples.features @ self.weights

    def learn(self, examples: Examples, kept: float) -> None:
        """Learns from a block, after fading the earlier evidence to the share that is `kept`."""
        error, precision = _linearised(examples, self.total(examples))
        root, learner = np.sqrt(precision), self.learner
        features = examples.features * self._spread * root[:, None]
        target = features @ self._saved[-1] + error / root
        learner.evidence *= kept
        learner.learn_many(pl.DataFrame(dict(zip(self.features, features.T, strict=True))), pl.Series(target))
        weights = [learner.predict_one({name: 1.0}) for name in self.features]
        self._state.arrays[self._name] = np.vstack([learner.evidence, weights])

    @cached_property
    def learner(self) -> FadingRegression:
        from unskew.model.regression import FadingRegression  # takes a second, which the smallest jobs never pay

        learner = FadingRegression(self.features)
        learner.evidence = self._saved[:-1]
        return learner

    @property
    def _saved(self) -> Floats:
        return self._state.arrays.get(self._name, np.zeros((len(self.features) + 2, len(self.features))))


def _linearised(examples: Examples, total: Floats) -> tuple[Floats, Floats]:
    """The slope and the curvature of each example's log likelihood."""
    slope, curvature = examples.label - total, np.ones(len(total))
    if examples.propensity is not None:
        appeal = 1 / (1 + np.exp(-np.clip(total, -20, 20)))
        odds = (1 - appeal) / (1 - np.minimum(examples.propensity * appeal, 0.99))
        slope, curvature = (examples.label - appeal) * odds, appeal * (1 - appeal) * odds
    return slope * examples.weight, np.maximum(curvature * examples.weight, 1e-12)

"""A River model that learns how to combine a signal's terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from unskew.columns.arrays import Floats
from unskew.columns.state import State

Priors = Mapping[str, tuple[float, float]]  # the mean and the standard deviation of each feature's weight


@dataclass(frozen=True)
class Examples:
    """With `propensity`, labels are clicks and P(click) = propensity × logistic(sum). Without, the loss is squared."""

    features: Floats
    offset: Floats
    label: Floats
    weight: Floats
    propensity: Floats | None = None


def side_by_side(*columns: Floats) -> Floats:
    """Like `np.column_stack`, but each column stays in one piece, which makes arithmetic on a few long ones quick."""
    return np.vstack([column.T for column in columns]).T


class Combiner:
    """River's Bayesian linear regression. Its updates add up, so there is no learning rate and no lucky batch size.

    Clicks are learnt by one step of iteratively reweighted least squares for each block of examples.
    """

    def __init__(self, state: State, name: str, priors: Priors) -> None:
        self._state, self._name, self.features = state, name, list(priors)
        self._mean, self._spread = np.array(list(priors.values())).T

    @property
    def weights(self) -> Floats:
        if self._name not in self._state.arrays:
            return np.asarray(self._mean)
        weights: Floats = self._mean + self._spread * self._state.arrays[self._name][-1]
        return weights

    def total(self, examples: Examples) -> Floats:
        return examples.offset + examples.features @ self.weights

    def learn(self, examples: Examples, kept: float) -> None:
        """Learns from a block, after fading the earlier evidence to the share that is `kept`."""
        from river.linear_model import BayesianLinearRegression  # takes a second, which the smallest jobs never pay

        count = len(self.features)
        saved = self._state.array(self._name, (count + 2, count))  # the precision, the natural mean, the mean
        error, precision = _linearised(examples, self.total(examples))
        root = np.sqrt(precision)
        # Features are scaled so that River's standard normal prior is ours.
        features = examples.features * self._spread * root[:, None]
        target = features @ saved[-1] + error / root

        # River can save a model only by pickling it, so each block trains a new one, with the evidence so far on top.
        earlier, its_target = _as_examples(kept * saved[:count], kept * saved[count])
        features, target = np.hstack([earlier.T, features.T]), np.append(its_target, target)
        model = BayesianLinearRegression()
        model.learn_many(pl.DataFrame(dict(zip(self.features, features, strict=True))), pl.Series(target))
        saved[:count], saved[count] = features @ features.T, features @ target
        saved[-1] = [model.predict_one({name: 1.0}) for name in self.features]


def _as_examples(precision: Floats, natural_mean: Floats) -> tuple[Floats, Floats]:
    """The features X and the targets y of a few examples whose sums, XᵀX and Xᵀy, are these."""
    sizes, directions = np.linalg.eigh(precision)
    roots = np.sqrt(np.maximum(sizes, 1e-9))
    return (directions * roots).T, natural_mean @ directions / roots


def _linearised(examples: Examples, total: Floats) -> tuple[Floats, Floats]:
    """The slope and the curvature of each example's log likelihood."""
    slope, curvature = examples.label - total, np.ones(len(total))
    if examples.propensity is not None:
        appeal = 1 / (1 + np.exp(-np.clip(total, -20, 20)))
        chance = np.minimum(examples.propensity * appeal, 0.99)
        odds = (1 - appeal) / (1 - chance)
        slope, curvature = (examples.label - chance) * odds, chance * (1 - appeal) * odds
    return slope * examples.weight, np.maximum(curvature * examples.weight, 1e-12)

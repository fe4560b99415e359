"""The River learner behind every combiner."""

from collections.abc import Sequence

import numpy as np
from river.linear_model import BayesianLinearRegression

from unskew.columns.arrays import Floats


class FadingRegression(BayesianLinearRegression):
    """River's Bayesian linear regression, with evidence that can be faded, saved and put back.

    River's own `smoothing` fades the prior too, and it saves a model only by pickling it. The evidence is XᵀX, with
    Xᵀy as one more row, in the order of `features`.
    """

    def __init__(self, features: Sequence[str]) -> None:
        super().__init__()
        self.features = features
        self._ensure_features(features)

    @property
    def evidence(self) -> Floats:
        count = len(self.features)
        return np.vstack([self._ss_arr[:count, :count] - np.eye(count), self._eta_arr[:count]])

    @evidence.setter
    def evidence(self, evidence: Floats) -> None:
        count = len(self.features)
        self._ss_arr[:count, :count], self._eta_arr[:count] = evidence[:count] + np.eye(count), evidence[count]
        self._ss_inv_arr[...], self._m_dirty = np.linalg.inv(self._ss_arr), True

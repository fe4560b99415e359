"""Popularity: logit − strength × log P(v)."""

import numpy as np

from unskew.schemas.formula import Array
from unskew.schemas.policies import Popularity


def lift(shares: Array, mean_share: float, policy: Popularity) -> Array:
    """What is added to each logit: 0 for an item of mean popularity, and finite for one that nobody has seen."""
    if mean_share < 1e-12:
        return np.zeros(len(shares))
    relative = shares.astype(float) / mean_share
    return np.asarray(-policy.strength * np.log((relative + policy.smoothing) / (1 + policy.smoothing)))

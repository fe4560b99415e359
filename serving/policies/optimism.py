"""Optimism: an item is ranked by an upper confidence bound, so that new ones are shown until they are known."""

from collections.abc import Callable

import numpy as np

from unskew.schemas.formula import Array
from unskew.schemas.policies import Optimism

STEP = 0.01  # of a standard deviation, so small that a score stays on its scale
UNKNOWN = 0.7  # the spread of an item with no record, which is about that of one with no evidence


def bonus(logits: Callable[[Array], Array], score: Array, uncertainty: Array, policy: Optimism) -> Array:
    """What `strength` times its uncertainty adds to each item's odds, as a logit."""
    spread, known = np.full(len(score), UNKNOWN), uncertainty > 0
    spread[known] = (logits(score[known]) - logits(score[known] - STEP * uncertainty[known])) / STEP
    return np.asarray(np.log1p(policy.strength * spread))

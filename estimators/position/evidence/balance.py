"""Sums that test a shuffle: whether its slots really are independent of the items, and whether clicks are.

Both go by each item's promise, which is known before the draw: the ranker's score, or else the model's forecast.
Promise and depth are measured from their group's means.
"""

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.training_batch import Lists
from unskew.estimators.statistics.evidence import GROUPS, group_of
from unskew.estimators.statistics.shuffled_slots import ShuffledSlots

# The terms, over all shuffled slots and again over the clicked ones.
TERMS = 5
COUNT, PROMISE, DEPTH, PRODUCT, DEPTH_SQUARED = range(TERMS)


def add_balance(sums: Floats, lists: Lists, slots: ShuffledSlots, weights: Floats, scores: Floats) -> None:
    """`sums` is by group of users, all slots or clicked ones, and term. `weights` is by list, and `scores` by slot."""
    scores = scores[slots.entry]
    promise = _standard(np.where(_means(np.isfinite(scores), slots) == 1, scores, lists.forecast[slots.entry]), slots)
    depth = np.log(lists.slot[slots.entry])
    depth -= _means(depth, slots)
    group, weight = group_of(lists.user[slots.owner]), weights[slots.owner] * (promise != 0)
    for layer, its_weight in enumerate([weight, weight * lists.raw[slots.entry]]):
        for term, values in enumerate([1, promise, depth, promise * depth, depth**2]):
            sums[:, layer, term] += np.bincount(group, its_weight * values, GROUPS)


def _means(values: np.ndarray, slots: ShuffledSlots) -> Floats:
    return np.asarray(np.bincount(slots.first, values)[slots.first] / slots.size)


def _standard(values: Floats, slots: ShuffledSlots) -> Floats:
    """Within each group. It is 0 where the values are all alike."""
    centred = values.astype(float) - values[slots.first]
    centred -= _means(centred, slots)
    return np.asarray(centred / np.maximum(np.sqrt(_means(centred**2, slots)), 1e-300))

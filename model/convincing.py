"""Utility-constrained factorisation (Coba, Zanker and others), which is off unless `summary_pull` is set."""

import numpy as np

from unskew.columns.arrays import Ints
from unskew.estimators.effects.summaries import sensitivities_of, utilities_of
from unskew.model.signal import SignalModel


def draw_toward_convincing(signal: SignalModel, users: Ints, items: Ints, pull: float) -> None:
    """Draws each user's factors toward those of items that they chose or rated, as far as its summary convinces them.

    This is an implicit step on pull × convincing × |user − item|² / 2, so it cannot overshoot.
    """
    utility = sensitivities_of(signal.users.table, users) * utilities_of(signal.items.table, items)
    weight = pull * np.tanh(utility / 2)
    drawn = (weight > 0) & signal.users.has(users) & signal.items.has(items)
    rows, row_of = np.unique(users[drawn], return_inverse=True)
    size, factors = signal.users.size, signal.users.factors
    total = factors[rows, :size]
    np.add.at(total, row_of, weight[drawn, None] * signal.items.factors[items[drawn], :size])
    factors[rows, :size] = total / (1 + np.bincount(row_of, weight[drawn]))[:, None]

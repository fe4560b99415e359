"""Each user's sensitivity: the factor by which they multiply the population's weights, shrunk toward 1.

It is one Newton step from 1 under a normal prior, 1 + gradient / (information + 1 / variance). The prior's variance
is measured by how well a user's earlier choices foretell their later ones, so it is 0 where users are all alike.
"""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.state import State

SUMS, EXCESS = "summaries.sums", "summaries.excess"
MOST_INFORMATION = 200  # past this a user's sums are scaled down, so that they follow change
CAUTION = 100  # holds the variance near 0 until many users have chosen more than once


def sensitivities_of(users: KeyedTable, rows: Ints) -> Floats:
    return 1 + users.columns[EXCESS][rows] if EXCESS in users.columns else np.ones(len(rows), np.float32)


def variance_of(state: State) -> float:
    agreement, expected = state.array("summaries.agreement", (2,))
    return float(np.clip(agreement / (expected + CAUTION), 0, 4))


def update(state: State, users: KeyedTable, rows: Ints, derivatives: Floats, trust: Floats) -> None:
    """`derivatives` has the gradient and the information of each choice set, made by the user in `rows`."""
    distinct, first, user = np.unique(rows, return_index=True, return_inverse=True)
    added = np.column_stack([np.bincount(user, column) for column in derivatives.T])
    squares = np.column_stack([np.bincount(user, column**2) for column in derivatives.T])
    sums = users.column(SUMS, width=2)
    before = sums[distinct].astype(float)
    # The sum of products over every new pair of one user's choices. Dividing keeps heavy users from deciding alone.
    products = before * added + (added**2 - squares) / 2
    after = before + added
    state.array("summaries.agreement", (2,))[...] += (trust[first] / (1 + after[:, 1] / 10)) @ products
    after /= np.maximum(after[:, 1:] / MOST_INFORMATION, 1)
    variance = variance_of(state)
    sums[distinct], users.column(EXCESS)[distinct] = after, variance * after[:, 0] / (1 + variance * after[:, 1])

"""How often each item is clicked against the average item: the "quality" that contrast and halo go by."""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.state import State
from unskew.columns.training_batch import Lists

PRIOR_CLICKS = 8  # as if items' click rates differed by about a third
MOST_CLICKS = 4096  # past this an item's counts are halved, so that they follow change


class ClickRates:
    def __init__(self, state: State, items: KeyedTable, owner: str) -> None:
        self._totals = state.array(f"{owner}.totals", (2,))
        self._clicks, self._exposure = items.column(f"{owner}.clicks"), items.column(f"{owner}.exposure")

    def log_lift(self, rows: Ints) -> Floats:
        """The log of clicks over the clicks that an average item would have had in the same slots."""
        clicks, exposure = self._totals
        expected = self._exposure[rows] * (clicks / exposure if exposure else 0)
        return np.asarray(np.log((self._clicks[rows] + PRIOR_CLICKS) / (expected + PRIOR_CLICKS)), float)

    def count(self, lists: Lists) -> None:
        """Call after measuring, so that no click helps to explain itself."""
        exposure = lists.propensity * lists.observed
        clicks = lists.clicks
        if not lists.trust.all():
            exposure = exposure * (lists.trust[lists.list_of] > 0)
            clicks = clicks[exposure[clicks] > 0]
        clicked = lists.item_row[clicks]
        np.add.at(self._exposure, lists.item_row, exposure.astype(np.float32, copy=False))
        np.add.at(self._clicks, clicked, np.float32(1))
        self._totals += len(clicks), exposure.sum(dtype=float)
        full = clicked[self._clicks[clicked] > MOST_CLICKS]
        self._clicks[full] /= 2
        self._exposure[full] /= 2

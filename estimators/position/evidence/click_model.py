"""The item × slot click model, fitted by online EM, and how it compares with a cascade model.

Under a personalised ranker its curve is too steep, so it is never applied. It sees all the traffic, though, and so
suggests a shape for scarcer and better evidence to confirm.
"""

from typing import Any

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Lists
from unskew.estimators.position.slots import CELL_OF

SHOWN, SEEN, CLICKS, EXPECTED = range(4)  # EXPECTED sums the relevance of the items seen
CLICKS_ABOVE = 3  # none, one, more
PRIOR_CLICKS = 3.0
MOST_CLICKS = 2000.0  # an item's sums halve here, so that they forget what was expected under early curves
ENOUGH_SHUFFLED_CLICKS = 500


def tally(
    sums: Floats, detail: Floats, rates: Floats, items: KeyedTable, lists: Lists,
    which: Ints, group: Ints, weight: Floats, shuffled: Flags,
) -> None:  # fmt: skip
    """Adds these lists to `sums` (group, cell, clicks or expected) and `detail` (shuffled, clicks above, cell, sum).

    `rates` is the click rate that each cell gives an average item, or 0 while that is not known.
    """
    slots = lists.starts, lists.slot, CELL_OF, lists.item_row, lists.raw, lists.observed
    _tally(sums, detail, rates, items.column("position.clicks", width=2), *slots, which, group, weight, shuffled)


@compiled
def _tally(
    sums: Floats, detail: Floats, rates: Floats, items: Floats,
    starts: Ints, slot: Ints, cell_of: Ints, item_row: Ints, click: Floats, seen: Flags,
    which: Ints, group: Ints, weight: Floats, shuffled: Flags,
) -> None:  # fmt: skip
    for at in range(len(which)):
        number, amount, above = which[at], weight[at], 0
        layer = int(shuffled[number])
        for entry in range(starts[number], starts[number + 1]):
            cell, item = cell_of[slot[entry]], item_row[entry]
            detail[layer, above, cell, SHOWN] += amount
            if not seen[entry]:
                continue
            expected = amount * (items[item, 0] + PRIOR_CLICKS) / (items[item, 1] + PRIOR_CLICKS)
            sums[group[at], cell, 1] += expected
            detail[layer, above, cell, SEEN] += amount
            detail[layer, above, cell, EXPECTED] += expected
            items[item, 1] += amount * rates[cell]
            if click[entry]:
                sums[group[at], cell, 0] += amount
                detail[layer, above, cell, CLICKS] += amount
                items[item, 0] += amount * (rates[cell] > 0)
                above = min(above + 1, CLICKS_ABOVE - 1)
                if items[item, 0] > MOST_CLICKS:
                    items[item, 0], items[item, 1] = items[item, 0] / 2, items[item, 1] / 2


def click_rates(sums: Floats) -> Floats:
    """Clicks over expected clicks by cell. A cell with few clicks leans on its neighbours, so none is zero."""
    cells = np.arange(sums.shape[-2])
    nearby = (0.5 ** np.abs(cells[:, None] - cells)) @ sums
    prior = (nearby[..., 0] + 1e-30) / (nearby[..., 1] + 1e-27) + 1e-6
    rates: Floats = (sums[..., 0] + 1) / (sums[..., 1] + 1 / prior)
    return rates


def log_curve(sums: Floats) -> Floats:
    rates = np.log(click_rates(sums))
    curve: Floats = rates - rates[..., :1]
    return curve


def model_fit(detail: Floats) -> dict[str, Any] | None:
    """What the slot, and instead the clicks above it (a cascade), add to the log-likelihood, in nats per click."""
    on_shuffled = detail[1, ..., CLICKS].sum() >= ENOUGH_SHUFFLED_CLICKS
    table = (detail[1] if on_shuffled else detail.sum(axis=0))[..., [CLICKS, EXPECTED]]
    clicks = float(table[..., 0].sum())
    if clicks < 1:
        return None
    neither = _log_likelihood(table.sum(axis=(0, 1)))
    position = (_log_likelihood(table.sum(axis=0)) - neither) / clicks
    cascade = (_log_likelihood(_never_rising(table.sum(axis=1))) - neither) / clicks
    return {
        "position": round(position, 5),
        "cascade": round(cascade, 5),
        "better": "position" if position >= cascade else "cascade",
        "lists": "shuffled" if on_shuffled else "all",
    }


def _never_rising(sums: Floats) -> Floats:
    """Pools rows until their rates fall. In a cascade a click can only end the visit; a rise is just keen users."""
    for row in range(len(sums) - 1):
        if sums[row + 1, 0] * sums[row, 1] > sums[row, 0] * sums[row + 1, 1]:
            return _never_rising(np.add.reduceat(sums, np.delete(np.arange(len(sums)), row + 1)))
    return sums


def _log_likelihood(sums: Floats) -> float:
    clicks, expected = sums.reshape(-1, 2).T
    some = clicks > 0
    return float(clicks[some] @ np.log(clicks[some] / expected[some]))

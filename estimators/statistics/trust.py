"""Keeps one very busy user, such as a bot, from swaying what is estimated for everyone."""

import numpy as np

from unskew.columns.arrays import Floats, Keys
from unskew.columns.state import State
from unskew.columns.training_batch import Lists, TrainingBatch

MEMORY = 10_000  # events of one kind; activity halves over this many
MOST_SHARE = 0.01
MOST_OVER_TYPICAL = 3  # where users are few, each has a large share
FEW_EVENTS, FEW_USERS = 20, 10
CELLS = 2048


def trust_in(batch: TrainingBatch, state: State) -> None:
    """Sets `trust`, which falls from 1 to 0 as a user's share of the recent events of a kind goes from 1% to 2%.

    A list counts with its clicks. The batch is counted first, so a flood is distrusted in the batch that brings it.
    """
    for events in batch.all_events():
        sketch = state.array(f"trust.{type(events).__name__.lower()}", (2, CELLS))
        clicks = events.click_counts if isinstance(events, Lists) else 0
        events.trust = _trust(sketch, events.user, np.ones(len(events)) + clicks)


def _trust(sketch: Floats, users: Keys, events: Floats) -> Floats:
    """Activity is kept in a count-min sketch: it costs nothing per user, and only the busiest stand out in it."""
    cells = [(users.view(np.int64) >> shift) & (CELLS - 1) for shift in (12, 44)]
    sketch *= 0.5 ** (events.sum() / MEMORY)
    for counts, cell in zip(sketch, cells, strict=True):
        counts += np.bincount(cell, events, CELLS)
    most = max(FEW_EVENTS, MOST_SHARE * sketch[0].sum())
    if sketch[0].max() <= most:
        return np.ones(len(users))
    activity = np.minimum(sketch[0][cells[0]], sketch[1][cells[1]])
    trust: Floats = np.clip(2 - activity / max(most, MOST_OVER_TYPICAL * _typical(sketch[0])), 0, 1)
    return trust


def _typical(counts: Floats) -> float:
    """The activity of the user behind the median event, leaving out the busiest."""
    others = np.sort(counts)[:-1]
    if np.count_nonzero(others) < FEW_USERS:
        return np.inf
    events = np.cumsum(others)
    return float(others[np.searchsorted(events, events[-1] / 2)])

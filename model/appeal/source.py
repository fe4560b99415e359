"""Feeds the loop over lists from one source: lists that were shown, or organic plays."""

from typing import Any

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.training_batch import Lists
from unskew.estimators.statistics.interactions import given
from unskew.model.appeal import layout
from unskew.model.appeal.layout import POOL, Clicks, Rankings, Tables, Tuning
from unskew.model.appeal.rankings import learn_rankings
from unskew.model.rounds import Rounds
from unskew.model.signal import SignalModel

LIST_NEGATIVES, PLAY_NEGATIVES = 3, 3
PLAY_WEIGHT = 0.12
MOST_SURFACES = 10_000
BY_LIST = {
    "users",
    "first_slot",
    "trust",
    "strength",
    "user_keys",
    "surfaces",
    "is_ranked",
    "taste_from_labels",
    "echoes",
}


class Source:
    """Both sources move the same factors. Each has its own rounds, its own negatives and its own fit to taste."""

    def __init__(self, signal: SignalModel, rounds: Rounds, tuning: Tuning) -> None:
        self.rounds, self._signal, self._tuning = rounds, signal, tuning
        self.surfaces = signal.state.table("model.surfaces", MOST_SURFACES, np.inf)

    @property
    def service(self) -> np.ndarray:
        arrays, name = self._signal.state.arrays, f"{self.rounds.name}.service"
        return arrays.setdefault(name, np.array(list(layout.SERVICE.values()))).view(layout.SERVICE_RECORD)

    def of_lists(self, lists: Lists, weight: float) -> Rankings:
        """The order says nothing of taste if it is a context's, which is not personal."""
        return Rankings(
            starts=lists.starts,
            users=lists.user_row.astype(np.uint32),
            first_slot=lists.first_slot,
            trust=lists.trust,
            strength=(~given(lists, "context")).astype(float),
            is_ranked=~given(lists, "context"),
            items=lists.item_row,
            pool=self._pool(lists.item_row, lists.trust, lists.lengths),
            negatives=LIST_NEGATIVES,
            weight=float(weight),
            least_gain=0.0,
            shown=True,
        )

    def of_plays(self, users: Ints, items: Ints, trust: Floats, strength: Floats, alone: bool) -> Rankings:
        """Beside lists, plays count as far as they agree with the taste that those teach. Alone, they define it."""
        return Rankings(
            starts=np.arange(len(users) + 1),
            users=users.astype(np.uint32),
            first_slot=np.ones(len(users), np.intp),
            trust=trust,
            strength=strength,
            is_ranked=np.zeros(len(users), bool),
            items=items,
            pool=self._pool(items, trust, 1),
            negatives=PLAY_NEGATIVES,
            weight=PLAY_WEIGHT,
            least_gain=float(alone),
            shown=False,
        )

    def learn(self, lists: Rankings, clicks: Clicks, span: slice) -> Floats:
        """Learns a span of a batch's lists, and returns its examples."""
        users, items = self._signal.users, self._signal.items
        lists = lists._replace(starts=lists.starts[span.start : span.stop + 1], **_within(lists, span))
        new = self._signal.start(lists.users, lists.items[lists.starts[0] : lists.starts[-1]])
        items.terms[new, layout.LIFT_VARIANCE] = items.level_variance
        columns = users.terms, users.factors, items.terms, items.factors, items.table.changed
        tables = Tables(*columns, self.service, self.surfaces.column("means", np.float64, 4))
        clicks = clicks._replace(**_within(clicks, span))
        return learn_rankings(lists, clicks, tables, self._tuning, self.rounds.seen, self.rounds.sampled)

    def _pool(self, items: Ints, trust: Floats, lengths: Ints | int) -> Ints:
        """Between batches the pool is kept as keys, since rows may be removed."""
        keys, table = self._signal.state.array(f"{self.rounds.name}.pool", (POOL,), np.uint64), self._signal.items.table
        pool = np.concatenate([table.find(keys), items])
        if (distrusted := trust <= 0.5).any():
            pool[POOL:][np.repeat(distrusted, lengths)] = -1
        keys[:] = np.where(pool[-POOL:] < 0, 0, table.keys[pool[-POOL:]])
        return pool


def _within(arrays: Rankings | Clicks, span: slice) -> dict[str, Any]:
    return {name: getattr(arrays, name)[span] for name in BY_LIST.intersection(arrays._fields)}

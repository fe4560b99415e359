"""Feeds the loop over lists from one source: lists that were shown, or organic plays."""

from collections.abc import Callable, Iterator

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.training_batch import Lists
from unskew.estimators.statistics.interactions import given
from unskew.model.appeal import layout
from unskew.model.appeal.layout import POOL, Rankings, Tables, Tuning
from unskew.model.appeal.rankings import learn_rankings
from unskew.model.rounds import Rounds
from unskew.model.signal import SignalModel
from unskew.schemas.api import RANKER

LIST_NEGATIVES, PLAY_NEGATIVES = 2, 3
PLAY_WEIGHT = 0.12
BY_LIST = ("users", "first_slot", "trust", "strength", "own")


class Source:
    """Both sources move the same factors. Each has its own rounds, its own negatives and its own fit to taste."""

    def __init__(self, signal: SignalModel, rounds: Rounds, tuning: Tuning) -> None:
        self.rounds, self._signal, self._tuning = rounds, signal, tuning

    @property
    def service(self) -> np.ndarray:
        arrays, name = self._signal.state.arrays, f"{self.rounds.name}.service"
        return arrays.setdefault(name, np.array(list(layout.SERVICE.values()))).view(layout.SERVICE_RECORD)

    def of_lists(self, lists: Lists, weight: float) -> Rankings:
        """The order says nothing new of taste if it is a context's, which is not personal, or if it is our own."""
        rankers, ranker_of = lists.names("ranker")
        own = np.array([*(name.startswith(RANKER) for name in rankers), False])[ranker_of]
        return Rankings(
            starts=lists.starts,
            users=lists.user_row.astype(np.uint32),
            first_slot=lists.first_slot,
            trust=lists.trust,
            strength=(~own & ~given(lists, "context")).astype(float),
            own=own,
            items=lists.item_row,
            pool=self._pool(lists.item_row, lists.trust, lists.lengths),
            clicked=lists.raw,
            propensity=lists.propensity,
            observed=lists.observed,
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
            own=np.zeros(len(users), bool),
            items=items,
            pool=self._pool(items, trust, 1),
            clicked=np.zeros(0, np.float32),
            propensity=np.zeros(0, np.float32),
            observed=np.zeros(0, bool),
            negatives=PLAY_NEGATIVES,
            weight=PLAY_WEIGHT,
            least_gain=float(alone),
            shown=False,
        )

    def learn(self, batch: Rankings, close: Callable[[], None]) -> Iterator[tuple[slice, Floats]]:
        """Yields each span of the batch, once learnt, with its examples."""
        users, items = self._signal.users, self._signal.items
        for span in self.rounds.spans(batch.starts, close):
            by_list = {name: getattr(batch, name)[span] for name in BY_LIST}
            lists = batch._replace(starts=batch.starts[span.start : span.stop + 1], **by_list)
            new = self._signal.start(lists.users, lists.items[lists.starts[0] : lists.starts[-1]])
            items.terms[new, layout.LIFT_VARIANCE] = items.level_variance
            tables = Tables(users.terms, users.factors, items.terms, items.factors, items.table.changed, self.service)
            yield span, learn_rankings(lists, tables, self._tuning, self.rounds.seen, self.rounds.sampled)

    def _pool(self, items: Ints, trust: Floats, lengths: Ints | int) -> Ints:
        """Between batches the pool is kept as keys, since rows may be removed."""
        keys, table = self._signal.state.array(f"{self.rounds.name}.pool", (POOL,), np.uint64), self._signal.items.table
        pool = np.concatenate([table.find(keys), items])
        if (distrusted := trust <= 0.5).any():
            pool[POOL:][np.repeat(distrusted, lengths)] = -1
        keys[:] = np.where(pool[-POOL:] < 0, 0, table.keys[pool[-POOL:]])
        return pool

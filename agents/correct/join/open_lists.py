"""The lists that wait for their plays, each queued by the rule that may close it."""

import math

import polars as pl

from unskew.agents.correct.watermarks import ALWAYS, NEVER, Watermarks
from unskew.agents.route.progress import IN_ORDER, ORDER
from unskew.agents.route.slot_rows import SLOT_ROW
from unskew.columns.arrays import Flags, Floats
from unskew.columns.blocks import rows_where, stack
from unskew.columns.notes import Notes
from unskew.columns.storage.buffer import EventTimeBuffer
from unskew.columns.storage.store import Store
from unskew.schemas.settings import Settings

STEPS = 256  # closing reads every waiting play, so it happens only this often in a window


def with_arrivals(lists: pl.DataFrame) -> pl.DataFrame:
    """Format 1 stored none for a list that was dated about when it came."""
    if "arrived" in lists.columns and not lists["arrived"].has_nulls():
        return lists
    return lists.with_columns(arrived=pl.coalesce(pl.col("^arrived$"), "timestamp"))


class OpenLists:
    """History that came in order is queued by event time, and all else by arrival.

    A list that reaches the front of its queue and may not close yet moves on to the next, and waits there by arrival.
    Events of another `kind` may wait in the same way.
    """

    def __init__(self, store: Store, notes: Notes, settings: Settings, kind: str = "lists") -> None:
        self._settings, self._wait, self._step = settings, settings.wait_ms + 1, settings.join_window_s * 1000 / STEPS
        self.history = EventTimeBuffer(f"open_{kind}", store, notes)
        self._live = EventTimeBuffer(f"fresh_{kind}", store, notes, by="arrived")
        self._past_the_end = EventTimeBuffer(f"later_{kind}", store, notes, by="arrived")
        self.queues = self.history, self._live, self._past_the_end

    def __len__(self) -> int:
        return sum(map(len, self.queues))

    @property
    def first_arrival(self) -> float:
        return min(self._first_of_history, self._live.first, self._past_the_end.first)

    def add(self, lists: pl.DataFrame) -> None:
        times, arrivals, order = (lists[name].to_numpy() for name in ("timestamp", "arrived", ORDER))
        history = (times < arrivals - self._settings.grace_s * 1000) & (order == IN_ORDER)
        self.history.push(rows_where(lists, history))
        self._live.push(rows_where(lists, ~history))

    def have_closed(self, times: Floats, arrivals: Floats) -> Flags:
        """Whether lists with these times, which arrived at those, are sure to be in no queue."""
        not_history = (times < self.history.first) | (arrivals < self._first_of_history)
        return not_history & (arrivals < min(self._live.first, self._past_the_end.first))

    def due(self, watermarks: Watermarks) -> tuple[EventTimeBuffer, float] | None:
        """A queue whose front is due, and how far."""
        by_arrival = watermarks.plays_read - self._wait
        overdue = max((run.last for run in self.history.runs if run.arrived <= by_arrival), default=NEVER)
        for queue, by_rule, at_once in (
            (self.history, watermarks.join - self._wait, max(overdue, watermarks.end)),
            (self._live, by_arrival, NEVER if watermarks.end == NEVER else ALWAYS),
            (self._past_the_end, by_arrival, ALWAYS if watermarks.end == ALWAYS else NEVER),
        ):
            if queue.runs and queue.first <= max(by_rule - self._step, at_once):
                return queue, max(by_rule, at_once)
        return None

    def close(self, queue: EventTimeBuffer, until: float, most: int, watermarks: Watermarks) -> pl.DataFrame:
        """Takes a batch from the front of a queue that is due, and returns the lists in it that may close."""
        lists = queue.pop(until, queue.fit(most, self._settings.limits.batch_bytes))
        assert lists is not None
        if SLOT_ROW in lists.columns and (tied := queue.pop(lists[queue.by][-1], 1 << 30)) is not None:
            lists = stack([lists, tied])  # the rows of one list close together
        lists = with_arrivals(lists)
        times, arrivals = lists["timestamp"].to_numpy(), lists["arrived"].to_numpy()
        closes = (arrivals <= watermarks.plays_read - self._wait) | (times <= watermarks.end)
        if queue is self.history:
            after, before = watermarks.unseen
            closes |= (times + self._wait <= watermarks.join) & ~(
                (after < times + self._wait) & (times + self._wait < before)
            )
        (self._live if queue is self.history else self._past_the_end).push(rows_where(lists, ~closes))
        return rows_where(lists, closes)

    @property
    def _first_of_history(self) -> float:
        return min((run.arrived for run in self.history.runs), default=math.inf)

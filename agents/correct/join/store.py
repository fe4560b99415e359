"""The windowed join: lists wait for their plays, and plays for their lists."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from unskew.agents.correct.join.clicks import WaitingClicks
from unskew.agents.correct.join.matching import join
from unskew.agents.correct.join.open_lists import OpenLists
from unskew.agents.correct.join.outages import Outages
from unskew.agents.correct.join.slot_rows import timed_by_list, whole_lists
from unskew.agents.correct.watermarks import ALWAYS, NEVER, Watermarks
from unskew.columns.ordering import sorted_by
from unskew.columns.state import State
from unskew.columns.storage.store import Store
from unskew.schemas.settings import Settings


class JoinStore:
    def __init__(self, store: Store, state: State, settings: Settings, counts: Counter[str]) -> None:
        self._state, self._settings = state, settings
        self.lists = OpenLists(store, state.notes, settings)
        self.clicks = WaitingClicks(store, state.notes, settings, counts)
        self.outages = Outages(state.notes)
        self.buffers = (*self.lists.queues, self.clicks.buffer)

    def add_lists(self, lists: pl.DataFrame) -> None:
        self.clicks.note_arrival(lists)
        self.lists.add(timed_by_list(lists, self._state, self._settings))

    def add_plays(self, plays: pl.DataFrame, sources: list[str]) -> None:
        """Their column `source` has places in `sources`."""
        self.clicks.add(plays.with_columns(source=self.outages.numbers_of(sources)[plays["source"].to_numpy()]))

    def close(
        self, watermarks: Watermarks, most: int, wanted: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame | None:
        """A batch of the lists whose time is up, as far as they are `wanted`, joined with their plays."""
        joined = None
        if (due := self.lists.due(watermarks)) and (closing := wanted(self.lists.close(*due, most, watermarks))).height:
            joined = self._joined(
                whole_lists(sorted_by(closing, "timestamp")), by_event_time=due[0] is self.lists.history
            )
        if watermarks.end > NEVER and not len(self.lists):
            self.clicks.settle()
        self.clicks.expire(watermarks.lists_read, self.lists.first_arrival)
        return joined

    def _joined(self, closing: pl.DataFrame, by_event_time: bool) -> pl.DataFrame:
        """In a backlog, the plays that were read far ahead of their lists are left unread."""
        reach_ms = (self._settings.join_window_s + self._settings.max_ahead_s) * 1000
        dated_through = closing["timestamp"][-1] + reach_ms if by_event_time else ALWAYS
        lists, claimed, next_play = join(closing, self.clicks.buffer, dated_through, self.lists.queues, self._settings)
        self.clicks.claim(claimed)
        unplayed = sum(queue.about(next_play) for queue in self.lists.queues)
        missing = self.outages.plays_missing(lists, claimed, unplayed)
        return lists.with_columns(plays_missing=np.asarray(missing))

"""The windowed join: lists wait for their plays, and plays for their lists."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from unskew.agents.correct.join.clicks import WaitingClicks
from unskew.agents.correct.join.matching import join
from unskew.agents.correct.join.open_lists import OpenLists
from unskew.agents.correct.join.outages import plays_missing
from unskew.agents.correct.join.outages.sources import SourceGaps
from unskew.agents.correct.join.slot_rows import timed_by_list, whole_lists
from unskew.agents.correct.join.timing import Timing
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
        self.sources = SourceGaps(state.notes)
        self.buffers = (*self.lists.queues, self.clicks.buffer)

    def add_lists(self, lists: pl.DataFrame) -> None:
        self.clicks.note_arrival(lists)
        self.lists.add(timed_by_list(lists, self._state, self._settings))

    def add_plays(self, plays: pl.DataFrame, sources: list[str]) -> None:
        """Their column `source` has places in `sources`."""
        self.clicks.add(plays.with_columns(source=self.sources.numbers_of(sources)[plays["source"].to_numpy()]))

    def close(
        self, watermarks: Watermarks, most: int, wanted: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame | None:
        """A batch of the lists whose time is up, as far as they are `wanted`, joined with their plays."""
        joined = None
        if (due := self.lists.due(watermarks)) and (closing := wanted(self.lists.close(*due, most, watermarks))).height:
            lists = whole_lists(sorted_by(closing, "timestamp"))
            is_history = due[0] is self.lists.history and lists["timestamp"][-1] <= max(watermarks.join, watermarks.end)
            joined = self._joined(lists, self._dates_near(lists) if is_history else [(NEVER, ALWAYS)])
        if watermarks.end > NEVER and not len(self.lists):
            self.clicks.settle()
        self.clicks.expire(watermarks.lists_read, self.lists.first_arrival)
        return joined

    def _dates_near(self, lists: pl.DataFrame) -> list[tuple[float, float]]:
        """Where the plays of orderly history may be dated, so that the rest of a backlog can be left unread."""
        reach_ms = (self._settings.join_window_s + self._settings.max_ahead_s) * 1000
        times, sent, _ = Timing.of(lists)
        if np.isnan(sent).all():
            return [(times[0] - reach_ms, times[-1] + reach_ms)]
        first_sent, last_sent = float(np.nanmin(sent)), float(np.nanmax(sent))
        return [(NEVER, times[-1] + reach_ms), (first_sent - reach_ms, last_sent + reach_ms)]

    def _joined(self, closing: pl.DataFrame, dates: list[tuple[float, float]]) -> pl.DataFrame:
        lists, claimed, next_play = join(closing, self.clicks.buffer, dates, self.lists.queues, self._settings)
        self.clicks.claim(claimed)
        unplayed = sum(queue.about(next_play) for queue in self.lists.queues)
        return lists.with_columns(plays_missing=plays_missing(lists, claimed, unplayed, self._state.notes))

"""The lists that wait for plays, and the plays that wait for lists."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from unskew.agents.correct.join.matching import clicks_of, join
from unskew.agents.correct.join.outages import plays_missing
from unskew.agents.correct.join.slot_rows import timed_by_list, whole_lists
from unskew.agents.correct.watermarks import Watermarks
from unskew.agents.route.slot_rows import SLOT_ROW
from unskew.columns.arrays import Flags, Floats
from unskew.columns.blocks import stack
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.storage.buffer import EventTimeBuffer
from unskew.columns.storage.store import Store
from unskew.columns.training_batch import Lists
from unskew.schemas.settings import Settings

MANY = 20_000  # more lists than a producer that is always late keeps waiting
STEPS = 256  # closing reads every waiting play, so it happens only this often in a window
FRESH_TIMES = Note[list[Sequence[int]]]("fresh_times", [])  # each arrival, with its earliest list's time


class JoinStore:
    """A list is `open` until its time. One from the past is `fresh` first, until the plays sent with it must be in."""

    def __init__(self, store: Store, state: State, settings: Settings) -> None:
        self._state, self._settings = state, settings
        self._window = settings.join_window_s * 1000
        self._wait = self._window + settings.grace_s * 1000
        self._fresh = EventTimeBuffer("fresh_lists", store, state.notes, by="arrived")
        self._open = EventTimeBuffer("open_lists", store, state.notes)
        self._clicks = EventTimeBuffer("clicks", store, state.notes)
        self._fresh_times = state.notes[FRESH_TIMES]
        self.buffers = {"fresh_lists": self._fresh, "open_lists": self._open, "clicks": self._clicks}

    def add_lists(self, lists: pl.DataFrame) -> None:
        """Each keeps its own time in `arrived`: with a later one, its plays could be dropped while it waits."""
        lists = timed_by_list(lists, self._state, self._settings)
        history = lists["timestamp"] < lists["arrived"] - (self._settings.grace_s + self._settings.quiet_s) * 1000
        self._open.push(lists.filter(~history).drop("arrived"))
        if history.any():
            self._fresh.push(fresh := lists.filter(history))
            self._fresh_times += fresh.group_by("arrived", maintain_order=True).agg(pl.min("timestamp")).rows()

    def add_plays(self, plays: pl.DataFrame, arrived: float) -> None:
        self._clicks.push(clicks_of(plays), arrived)

    def have_closed(self, times: Floats, received: Floats) -> Flags:
        """Whether lists with these times, received at those, have been labelled."""
        return (times < self._open.first) & (received + 1 < self._fresh.first / 1000)

    @property
    def is_catching_up(self) -> bool:
        """Whether many lists from the past will close within seconds."""
        return len(self._fresh) > MANY

    def due(self, watermarks: Watermarks) -> bool:
        admits = len(self._fresh) > 0 and self._fresh.first <= watermarks.lists_arrived * 1000
        return admits or self._closes(watermarks)

    def close(
        self,
        watermarks: Watermarks,
        most: int,
        room: float,
        counts: Counter[str],
        wanted: Callable[[pl.DataFrame], pl.DataFrame],
    ) -> pl.DataFrame | None:
        """The earliest lists whose time is up, as far as they are `wanted`, joined with their plays."""
        if (
            admitted := self._fresh.pop(watermarks.lists_arrived * 1000, 2 * self._fresh.fit(50_000, room))
        ) is not None:
            self._open.push(admitted.drop("arrived"))
        if not self._closes(watermarks):
            return None
        if (closing := self._open.pop(watermarks.join - self._wait - 1, self._open.fit(most, room))) is None:
            return None
        if SLOT_ROW in closing.columns and (tied := self._open.pop(closing["timestamp"][-1], 1 << 30)) is not None:
            closing = stack([closing, tied])  # the rows of one list close together
        if not (closing := wanted(closing)).height:
            return None
        joined = join(whole_lists(closing), self._clicks, (self._open, self._fresh), self._settings)
        self._clicks.push(joined.spent, self._state.now)
        counts.update(joined=joined.named + joined.unnamed, unmatched=-joined.named, organic=-joined.unnamed)
        missing = plays_missing(Lists(joined.lists), self._open.about(joined.next_play), self._state.notes)
        return joined.lists.with_columns(plays_missing=np.asarray(missing))

    def _closes(self, watermarks: Watermarks) -> bool:
        step = 0 if watermarks.final else self._window / STEPS
        return len(self._open) > 0 and self._open.first + step <= watermarks.join - self._wait - 1

    def forget(self, watermarks: Watermarks) -> None:
        """Drops the plays that no list can still want. Stragglers that keep coming hold them for a window at most."""
        arrived = self._fresh.first
        self._fresh_times[:] = [times for times in self._fresh_times if times[0] >= arrived]
        earliest = min(watermarks.join - self._wait, self._open.first)
        with_fresh = min([earliest, *(time for _, time in self._fresh_times)])
        self._clicks.drop(with_fresh - self._window, watermarks.plays_arrived)
        self._clicks.drop(earliest - self._window, min(watermarks.plays_arrived, (arrived - self._wait) / 1000))

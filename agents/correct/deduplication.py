"""Knows an event that has come before, and an id that is used again for something else."""

import numpy as np
import polars as pl

from unskew.agents.route.identity import id_keys
from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.keys import keys_of
from unskew.columns.loops import compiled
from unskew.columns.state import State
from unskew.schemas.settings import Settings

NEW, OTHER_HALF, REPEAT, REUSED = range(4)


class Deduplicator:
    """Remembers this partition's recent events, and the ids that other partitions have claimed."""

    def __init__(self, state: State, settings: Settings) -> None:
        limit, window_s = settings.memory.recent_events // settings.partitions + 1, settings.memory.repeat_window_s
        self._seen = state.table("recent_events", limit, window_s)
        # Every partition hears of every id, so these are forgotten the cheap way: the older of two tables at a time.
        self._turns: list[str] = state.notes.setdefault("claims", ["claimed_ids", "more_claimed_ids"])
        self._claimed = {name: state.table(name, 1 << 31, window_s) for name in self._turns}
        self._most_claims = limit // 4 + 1

    def claim(self, ids: Keys) -> None:
        newer, older = map(self._claimed.__getitem__, self._turns)
        if len(newer) >= self._most_claims:
            older.remove(older.live())
            self._turns.reverse()
        self._claimed[self._turns[0]].touch(ids)

    def claimed(self, ids: Keys) -> Flags:
        return np.asarray(np.any([claimed.find(ids) >= 0 for claimed in self._claimed.values()], axis=0))

    def judge(self, events: pl.DataFrame) -> Ints:
        """A verdict on each event, earliest first. A play with `played_ms` and one without are halves of one event.

        The column `claimed` says whether another partition had the id first, unless this one has it too.
        """
        ids, times, ours = events["id"].to_numpy(), events["timestamp"].to_numpy(), ~events["claimed"].to_numpy()
        if not ours.all():
            ours[~ours] = (self._seen.find(ids[~ours]) >= 0) | np.isin(ids[~ours], ids[ours])
        order = np.argsort(times, kind="stable")
        order = order[ours[order]]
        halves = np.ones(events.height, np.uint8)
        if "played_ms" in events.columns:
            halves[events["played_ms"].is_not_null().to_numpy()] = 2
        seen, rows = self._seen, self._seen.touch(ids[order])
        known = seen.column("halves", np.uint8), seen.column("content", np.uint32), seen.column("time", np.int64)
        verdicts = np.full(events.height, REUSED)
        verdicts[order] = _judge(rows, halves[order], events["content"].to_numpy()[order], times[order], *known)
        return verdicts

    def lists(self, impression_ids: pl.Series) -> tuple[Floats, Floats]:
        """The time of each list and when it was last received, or NaN if it is not known."""
        rows = self._seen.find(id_keys("impressions", keys_of(impression_ids)))
        time, used_at = self._seen.column("time", np.int64)[rows], self._seen.columns["used_at"][rows]
        return np.where(rows < 0, np.nan, time), np.where(rows < 0, np.nan, used_at)

    def window_s(self) -> float:
        """How far back repeats are caught: less than the setting once the table is full."""
        seen = self._seen
        if seen.end < seen.limit:
            return seen.idle_s
        sample = slice(0, seen.end, 1 + seen.end // 1000)
        return float(seen.now - seen.columns["used_at"][sample][seen.keys[sample] > 0].min(initial=seen.now))


@compiled
def _judge(
    rows: Ints, halves: Ints, contents: Ints, times: Ints, seen_halves: Ints, seen_contents: Ints, seen_times: Ints
) -> Ints:
    verdicts = np.empty(len(rows), np.int64)
    for at, row in enumerate(rows):
        if not seen_halves[row]:
            verdicts[at], seen_contents[row], seen_times[row] = NEW, contents[at], times[at]
        elif seen_contents[row] != contents[at]:
            verdicts[at] = REUSED
            continue
        else:
            verdicts[at] = REPEAT if seen_halves[row] & halves[at] else OTHER_HALF
        seen_halves[row] |= halves[at]
    return verdicts

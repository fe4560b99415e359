"""Deduplication: knows an event that has come before, and an id that is used again for something else."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unskew.agents.correct.dead_letters import DeadLetters
from unskew.agents.correct.offsets import TRANSPORT
from unskew.agents.route.identity import id_keys
from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.keys import keys_of
from unskew.columns.loops import compiled
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.schemas.settings import Settings

NEW, OTHER_HALF, REPEAT, REUSED = range(4)
TURNS = Note("claims", ["claimed_ids", "more_claimed_ids"])  # the newer table, and the older


class Arrival(NamedTuple):
    """A block's unread events, and which of their ids another partition had claimed by then."""

    events: pl.DataFrame
    metadata: Mapping[str, Any]
    claimed: Flags


class Deduplicator:
    """Remembers this partition's recent events, and the ids that other partitions have claimed."""

    def __init__(self, state: State, settings: Settings, counts: Counter[str], dead: DeadLetters) -> None:
        self._counts, self._dead = counts, dead
        limit, window_s = settings.memory.recent_events // settings.partitions + 1, settings.memory.repeat_window_s
        self._seen = state.table("recent_events", limit, window_s)
        # Every partition hears of every id, so these are forgotten the cheap way: the older of two tables at a time.
        self._turns = state.notes[TURNS]
        self._claimed = {name: state.table(name, 1 << 31, window_s) for name in self._turns}
        self._most_claims = limit // 4 + 1

    def claim(self, ids: Keys) -> None:
        newer, older = map(self._claimed.__getitem__, self._turns)
        if len(newer) >= self._most_claims:
            older.remove(older.live())
            self._turns.reverse()
        self._claimed[self._turns[0]].touch(ids)

    def arrival(self, events: pl.DataFrame, metadata: Mapping[str, Any]) -> Arrival:
        """To be made as the block comes, since a later claim has no hold on its ids."""
        ids = events["id"].to_numpy()
        return Arrival(events, metadata, np.any([table.find(ids) >= 0 for table in self._claimed.values()], axis=0))

    def first_times(
        self, kind: str, arrivals: list[Arrival], wanted: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        """The new ones among a tick's events, as far as they are `wanted`.

        They get `arrived`, in milliseconds, and `counts`, which is false for a play's other half.
        """
        frames, metadata, claimed = zip(*arrivals, strict=True)
        block_of = np.repeat(np.arange(len(frames)), list(map(len, frames)))
        arrived = np.array([int(one["arrived"] * 1000) for one in metadata])[block_of]
        events = pl.concat(frames, how="diagonal_relaxed", rechunk=True)  # a backfill has wider numbers for its sources
        events = wanted(events.with_columns(block=block_of, arrived=arrived, claimed=np.concatenate(claimed)))
        verdicts = self._verdicts(events)
        self._counts["repeated"] += int((verdicts == REPEAT).sum())
        if (verdicts == REUSED).any():
            reused = events.filter(verdicts == REUSED)
            sources = [metadata[block]["sources"][source] for block, source in reused["block", "source"].iter_rows()]
            self._dead.add_reused(kind, reused, sources)
        events = events.with_columns(counts=verdicts == NEW).drop(
            *TRANSPORT, "content", "block", "claimed", strict=False
        )
        return events if verdicts.max(initial=0) < REPEAT else events.filter(verdicts < REPEAT)

    def _verdicts(self, events: pl.DataFrame) -> Ints:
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

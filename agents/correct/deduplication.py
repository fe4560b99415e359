"""Deduplication: knows an event that has come before, and an id that is used again for something else."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unskew.agents.correct.dead_letters import DeadLetters
from unskew.agents.correct.id_archive import ENTRY, FIELDS, IdArchive
from unskew.agents.correct.join.timing import Timing
from unskew.agents.route.identity import id_keys
from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.blocks import rows_where, without
from unskew.columns.loops import compiled
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.storage.store import Store
from unskew.schemas.settings import Settings

NEW, OTHER_HALF, REPEAT, REUSED = range(4)
IN_SECONDS = ("sent", "arrived")  # in the archive
COLUMNS = {name: np.dtype(np.int64) if name in IN_SECONDS else ENTRY[name] for name in FIELDS if name != "id"}
TURNS = Note("claims", ["claimed_ids", "more_claimed_ids"])  # the newer table, and the older


class Arrival(NamedTuple):
    """A block's unread events, and which of their ids another partition had claimed by then."""

    events: pl.DataFrame
    metadata: Mapping[str, Any]
    claimed: Flags


class Deduplicator:
    """Remembers this partition's events, the recent ones in memory, and the ids that other partitions have claimed."""

    def __init__(self, store: Store, state: State, settings: Settings, counts: Counter[str], dead: DeadLetters) -> None:
        self._counts, self._dead, self._window_s = counts, dead, settings.memory.repeat_window_s
        self._most = settings.limits.recent_ids // settings.partitions + 1
        self._seen = state.table("recent_events", 1 << 31, np.inf)
        self._expired_before = 0.0
        self.archive = IdArchive(store, state.notes, settings.limits.older_ids // settings.partitions)
        # Every partition hears of every id, so these are forgotten the cheap way: the older of two tables at a time.
        self._turns = state.notes[TURNS]
        self._claimed = {name: state.table(name, 1 << 31, self._window_s) for name in self._turns}

    def claim(self, ids: Keys) -> None:
        newer, older = map(self._claimed.__getitem__, self._turns)
        if len(newer) >= self._most:
            older.remove(older.live())
            self._turns.reverse()
        self._claimed[self._turns[0]].touch(ids)

    def arrival(self, events: pl.DataFrame, metadata: Mapping[str, Any]) -> Arrival:
        """To be made as the block comes, since a later claim has no hold on its ids."""
        ids = events["id"].to_numpy()
        return Arrival(events, metadata, np.any([table.find(ids) >= 0 for table in self._claimed.values()], axis=0))

    def first_times(
        self, kind: str, arrivals: list[Arrival], wanted: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
        """The new ones among a tick's events, as far as they are `wanted`, and what their `source` is a place in.

        They get `arrived`, in milliseconds, and `counts`, which is false for a play's other half. An event from a
        replay arrives at its own time.
        """
        frames, metadata, claimed = zip(*arrivals, strict=True)
        sources, heights = [source for one in metadata for source in one["sources"]], list(map(len, frames))
        firsts = np.cumsum([0, *(len(one["sources"]) for one in metadata[:-1])]).repeat(heights)
        arrived = np.array([int(one["arrived"] * 1000) for one in metadata]).repeat(heights)
        events = pl.concat(frames, how="diagonal_relaxed", rechunk=True)  # a backfill has wider numbers for its sources
        arrived = np.where(arrived, arrived, events["timestamp"].to_numpy())
        verdicts = self._verdicts(events, arrived, np.concatenate(claimed))
        events = events.with_columns(
            source=events["source"].to_numpy() + firsts, arrived=arrived, counts=verdicts == NEW
        )
        self._counts["repeated"] += int((verdicts == REPEAT).sum())
        if (verdicts == REUSED).any():
            reused = wanted(events.filter(verdicts == REUSED))
            self._dead.add_reused(kind, reused, [sources[source] for source in reused["source"]])
        events = without(events, "offset", "key", "content")
        return wanted(rows_where(events, verdicts < REPEAT)), sources

    def lists(self, keys: Keys) -> tuple[Timing, Floats]:
        """Takes the keys of lists' ids, or 0. Gives their times and when they arrived, or NaN for those not known."""
        ids = id_keys("impressions", keys)
        rows = self._seen.find(ids)
        known = {name: self._column(name)[rows] * (rows >= 0) for name in ("time", "sent", "behind", "arrived")}
        if len(entries := self.archive.find(ids[(rows < 0) & (keys > 0)])):
            at = np.flatnonzero(np.isin(ids, entries["id"]))
            for name, values in known.items():
                values[at] = _from_archive(entries, name)[np.searchsorted(entries["id"], ids[at])]
        time, sent, arrived = (np.where(known[name], known[name], np.nan) for name in ("time", "sent", "arrived"))
        return Timing(time, sent, known["behind"]), np.where(np.isnan(arrived), time, arrived)

    def make_room(self, read_through: float) -> None:
        """Moves the least recent ids to disk. An id expires once all that came within its window has been read."""
        seen, before_s = self._seen, min(read_through / 1000, self._seen.now) - self._window_s
        self.archive.expire(before_s)
        if before_s > self._expired_before + self._window_s / 16:
            self._expired_before, live = before_s, seen.live()
            seen.remove(live[seen.columns["used_at"][live] < before_s])
        if len(seen) > self._most:
            entries = np.zeros(len(rows := seen.least_used(seen.live(), len(seen) - self._most // 2)), ENTRY)
            for name in COLUMNS:
                entries[name] = -(-self._column(name)[rows] // 1000) if name in IN_SECONDS else self._column(name)[rows]
            entries["id"], entries["arrived"] = (
                seen.keys[rows],
                np.maximum(entries["arrived"], seen.columns["used_at"][rows]),
            )
            other_times = self._seen.column("other_time", np.int64)[rows]
            other_halves = entries[other_times > 0]
            other_halves["time"] = other_times[other_times > 0]
            self.archive.add(np.concatenate([entries, other_halves]))
            seen.remove(np.sort(rows))

    def _column(self, name: str) -> np.ndarray:
        return self._seen.column(name, COLUMNS[name])

    def _verdicts(self, events: pl.DataFrame, arrived: Ints, claimed: Flags) -> Ints:
        """A verdict on each event, earliest first. A play with `played_ms` and one without are halves of one event.

        `claimed` says whether another partition had the id first, unless this one has it too.
        """
        ids, timing, ours = events["id"].to_numpy(), Timing.of(events), ~claimed
        self._recall(ids, events["timestamp"].to_numpy())
        if not ours.all():
            ours[~ours] = (self._seen.find(ids[~ours]) >= 0) | np.isin(ids[~ours], ids[ours])
        order = np.argsort(timing.time, kind="stable")
        order = order[ours[order]]
        halves = np.ones(events.height, np.uint8)
        if "played_ms" in events.columns:
            halves[events["played_ms"].is_not_null().to_numpy()] = 2
        rows, verdicts = self._seen.touch(ids[order]), np.full(events.height, REUSED)
        contents = events["content"].to_numpy()[order]
        verdicts[order] = _judge(rows, halves[order], contents, self._column("halves"), self._column("content"))
        new = verdicts[order] == NEW
        for name, values in (*timing._asdict().items(), ("arrived", arrived)):
            self._column(name)[rows[new]] = np.nan_to_num(values[order[new]])
        if (other := verdicts[order] == OTHER_HALF).any():
            self._seen.column("other_time", np.int64)[rows[other]] = timing.time[order[other]]
        return verdicts

    def _recall(self, ids: Keys, times: Ints) -> None:
        """Brings those that are on disk back into the table."""
        absent = self._seen.find(ids) < 0 if len(self.archive) else slice(0)
        if len(entries := self.archive.find(ids[absent], times[absent])):
            rows = self._seen.touch(entries["id"])
            for name in COLUMNS:
                self._column(name)[rows] = _from_archive(entries, name)


def _from_archive(entries: np.ndarray, name: str) -> np.ndarray:
    return entries[name].astype(np.int64) * 1000 if name in IN_SECONDS else entries[name]


@compiled
def _judge(rows: Ints, halves: Ints, contents: Ints, seen_halves: Ints, seen_contents: Ints) -> Ints:
    verdicts = np.empty(len(rows), np.int64)
    for at, row in enumerate(rows):
        if not seen_halves[row]:
            verdicts[at], seen_contents[row] = NEW, contents[at]
        elif seen_contents[row] != contents[at]:
            verdicts[at] = REUSED
            continue
        else:
            verdicts[at] = REPEAT if seen_halves[row] & halves[at] else OTHER_HALF
        seen_halves[row] |= halves[at]
    return verdicts

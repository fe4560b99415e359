"""Lets each event in once: not when it is sent again, its id is taken, or its user has been erased."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from unskew.agents.correct.deduplication import NEW, REPEAT, REUSED, Deduplicator
from unskew.agents.route.identity import ID_FIELDS
from unskew.agents.route.rejects import Reject, dead_letter
from unskew.columns.arrays import Flags
from unskew.columns.blocks import Block
from unskew.columns.fields import payload_of
from unskew.columns.records import Records
from unskew.columns.storage.saved_state import SavedState
from unskew.schemas.settings import Settings
from unskew.schemas.settings.memory import DAY_S

SEQUENCE = "sequence"  # the column in which a backfill numbers its rows
TRANSPORT = ("source", "offset", "key", "content", "block", "claimed", SEQUENCE)


class Waiting(NamedTuple):
    events: pl.DataFrame
    note: dict[str, Any]
    claimed: Flags  # by another partition, before these came


class Gate:
    def __init__(self, storage: SavedState, settings: Settings, counts: Counter[str]) -> None:
        self._storage, self._counts = storage, counts
        self._offsets: dict[str, int] = storage.state.notes.setdefault("offsets", {})
        self._cutover: dict[str, int] = storage.state.notes.setdefault("cutover", {})
        # No limit on rows: a forgotten erasure would let the user back in.
        self._erased = storage.state.table("erasures", 1 << 31, settings.memory.erasure_days * DAY_S)
        self.repeats = Deduplicator(storage.state, settings)
        self._dead: list[Records] = []
        self._waiting: dict[str, list[Waiting]] = defaultdict(list)

    def admit(self, block: Block) -> pl.DataFrame | None:
        """The events that have not been read before. Those that can repeat are also kept for `first_times`."""
        if block.kind == "claims":
            self.repeats.claim(block.frame["id"].to_numpy())
            return None
        if block.kind == "cutover":
            self._cutover.update(block.metadata["before"])
            return None
        events = self._not_backfilled(block, self._unread(block))
        if block.kind == "dead":
            self._bury(events)
            return None
        if not (events := self._erase(events) if block.kind == "erasures" else events).height:
            return None
        if block.kind not in ID_FIELDS:
            return events.drop(TRANSPORT, strict=False)
        self._waiting[block.kind].append(Waiting(events, block.metadata, self.repeats.claimed(events["id"].to_numpy())))
        return events

    def first_times(self, kind: str) -> pl.DataFrame | None:
        """Judges the kept events together, and returns the new ones.

        They get `arrived`, in milliseconds, and `counts`, which is false for a play's other half.
        """
        if not (waiting := self._waiting.pop(kind, [])):
            return None
        frames, notes, claims = zip(*waiting, strict=True)
        block_of = np.repeat(np.arange(len(frames)), list(map(len, frames)))
        events = pl.concat(frames, how="diagonal_relaxed", rechunk=True)  # a backfill has wider numbers for its sources
        arrived = np.array([int(note["arrived"] * 1000) for note in notes])[block_of]
        events = events.with_columns(block=block_of, arrived=arrived, claimed=np.concatenate(claims))
        events = self.without_erased(events)
        verdicts = self.repeats.judge(events)
        self._counts["repeated"] += int((verdicts == REPEAT).sum())
        if (verdicts == REUSED).any():
            reused = events.filter(verdicts == REUSED)
            letters = [_reuse_letter(kind, row, notes[row["block"]]) for row in reused.iter_rows(named=True)]
            self._bury(reused.with_columns(cause=pl.lit("reused_id"), letter=pl.Series(letters)))
        events = events.with_columns(counts=verdicts == NEW).drop(TRANSPORT, strict=False)
        events = events if verdicts.max(initial=0) < REPEAT else events.filter(verdicts < REPEAT)
        return events if events.height else None

    def without_erased(self, events: pl.DataFrame) -> pl.DataFrame:
        if not len(self._erased):
            return events
        rows = self._erased.find(events["user"].to_numpy())
        erased = (rows >= 0) & (events["timestamp"].to_numpy() <= self._erased.column("until", np.int64)[rows])
        self._counts["erased"] += int(erased.sum())
        return events.filter(~erased)

    def dead_letters(self) -> list[Records]:
        dead, self._dead = self._dead, []
        return dead

    def _unread(self, block: Block) -> pl.DataFrame:
        """Drops the rows that `route` has sent before. A recreated topic has a new id, and so starts afresh."""
        sources = block.metadata["sources"]
        if SEQUENCE in block.frame.columns:
            wanted_row = self._offsets.get("backfill", 0)
            self._offsets["backfill"] = max(wanted_row, block.frame[SEQUENCE][-1] + 1)
            return block.frame.filter(block.frame[SEQUENCE] >= wanted_row)
        if "id" not in sources[0]:  # files, or a sample of a topic, are read just once
            return block.frame
        names = [f"{block.kind} {source['topic']} {source['id']} {source['partition']}" for source in sources]
        wanted = np.array([self._offsets.get(name, 0) for name in names])
        source_of, offsets = block.frame["source"].to_numpy(), block.frame["offset"].to_numpy()
        unread = offsets >= wanted[source_of]
        np.maximum.at(wanted, source_of, offsets + 1)
        self._offsets.update((name, offset) for name, offset in zip(names, wanted.tolist(), strict=True) if offset)
        return block.frame if unread.all() else block.frame.filter(unread)

    def _not_backfilled(self, block: Block, events: pl.DataFrame) -> pl.DataFrame:
        """A topic's events from before the cutover repeat those that came from files."""
        if block.kind not in self._cutover or SEQUENCE in events.columns:
            return events
        later = events.filter(events["timestamp"] >= self._cutover[block.kind])
        self._counts["repeated"] += events.height - later.height
        return later

    def _bury(self, dead: pl.DataFrame) -> None:
        if dead.height:
            self._counts.update({"dead": dead.height, **Counter(f"dead/{cause}" for cause in dead["cause"])})
            keys = dead["key"] if "key" in dead.columns else [None] * dead.height
            self._dead.append(Records.encoded("dead_letters", keys, dead["letter"]))

    def _erase(self, erasures: pl.DataFrame) -> pl.DataFrame:
        """Returns those that are new. One that comes again must not erase the user that later events have started."""
        known = self._erased.find(erasures["user"].to_numpy())
        erasures = erasures.filter(
            (known < 0) | (erasures["timestamp"].to_numpy() > self._erased.column("until", np.int64)[known])
        )
        if erasures.height:
            rows = self._erased.touch(erasures["user"].to_numpy())
            np.maximum.at(self._erased.column("until", np.int64), rows, erasures["timestamp"].to_numpy())
            self._storage.erase(erasures["user"].to_numpy())
        return erasures


def _reuse_letter(kind: str, row: dict[str, Any], note: dict[str, Any]) -> bytes:
    field = ID_FIELDS[kind]
    reason = f"{field} {row.get(field)!r} was already used for another user or other items"
    source = note["sources"][row["source"]]
    return dead_letter(Reject("reused_id", reason, field), kind, payload_of(kind, row), source, row["offset"])

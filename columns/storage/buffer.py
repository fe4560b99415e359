"""An event-time buffer: rows that wait for their time, in the store, so that memory does not grow with their number."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

import polars as pl

from unskew.columns.blocks import MAX_BYTES, Block, stack
from unskew.columns.notes import Note, Notes
from unskew.columns.ordering import sorted_by
from unskew.columns.storage.sorted_runs import RUNS_IN_MEMORY, Run, take_earliest
from unskew.columns.storage.store import Changes, Store, stored

BATCH_BYTES = 5 << 20


class Cursor(TypedDict):
    number: int  # of the latest run
    taken: dict[str, list[int]]  # for each run that is partly taken: how many rows, and the order of the next


CURSORS = Note[dict[str, Cursor]]("backlogs", {})


@dataclass(eq=False, kw_only=True)
class StoredRun(Run):
    """Once saved it has a key and no frame."""

    arrived: int
    store: Store
    key: bytes | None = None

    def load(self) -> pl.DataFrame:
        return Block.unpack(stored(self.store, self.key or b"")).frame


class EventTimeBuffer:
    """A queue in the order of the column `by`. Ties go by `id`, so that arrival order changes nothing.

    A run's key describes it, and `notes` has how far the partly taken ones have been read.
    """

    def __init__(self, name: str, store: Store, notes: Notes, by: str = "timestamp") -> None:
        self._prefix, self._store, self._by = f"backlog/{name}/", store, by
        self._notes = notes[CURSORS].setdefault(name, {"number": 0, "taken": {}})
        self._deleted: list[bytes] = []
        self._pushed: list[tuple[pl.DataFrame, int]] = []
        self._in_order: list[StoredRun] = []
        for key in store.keys(self._prefix.encode()):
            first, last, height, arrived, size = map(int, key.split()[1:])
            taken, first = self._notes["taken"].get(key.decode(), (0, first))
            self._runs.append(StoredRun(first, last, height, size, taken, arrived=arrived, store=store, key=key))

    @property
    def _runs(self) -> list[StoredRun]:
        """What was pushed becomes one run when it is first needed, so that it is sorted once."""
        if self._pushed:
            frames, arrivals = zip(*self._pushed, strict=True)
            self._pushed = []
            self._in_order.append(self._run(self._sorted(stack(frames)), max(arrivals)))
        return self._in_order

    def __len__(self) -> int:
        return sum(run.left for run in self._runs)

    @property
    def first(self) -> float:
        return min((run.first for run in self._runs), default=math.inf)

    @property
    def holds_unsaved(self) -> bool:
        return any(run.key is None for run in self._runs)

    def push(self, frame: pl.DataFrame, arrived: float = 0) -> None:
        if frame.height:
            self._pushed.append((frame, math.ceil(arrived)))

    def pop(self, until: float, most: int) -> pl.DataFrame | None:
        """The earliest rows, none later than `until`. It stops after `most`, or up to twice that to keep ties whole."""
        if not (taken := take_earliest(self._runs, self._by, until, most, with_ties=2 * most)):
            return None
        for run, _ in taken:
            if not run.left:
                self._delete(run)
        return self._sorted(stack(frame for _, frame in taken))

    def scan(self, start: float, end: float) -> Iterator[pl.DataFrame]:
        """Every run that may have rows dated from `start` to `end`."""
        by_time = self._by == "timestamp"
        return (run.rest() for run in self._runs if not by_time or (run.first <= end and run.last >= start))

    def fit(self, most: int, room: float) -> int:
        """As many rows, or fewer if these are so wide that a batch would take too much memory."""
        earliest = sorted(self._runs, key=lambda run: run.first)[:RUNS_IN_MEMORY]
        width = sum(run.size for run in earliest) / sum(run.height for run in earliest) if earliest else 1
        return max(1, min(most, int(room * BATCH_BYTES / width)))

    def about(self, until: float) -> float:
        """Roughly how many rows come before `until`, without reading any."""
        shares = ((run, (until - run.first) / (run.last + 1 - run.first)) for run in self._runs)
        return sum(run.left * min(max(share, 0), 1) for run, share in shares)

    def drop(self, before: float, arrived_by: float) -> None:
        for run in [run for run in self._runs if run.last < before and run.arrived <= arrived_by]:
            self._delete(run)

    def save(self) -> Changes:
        """Writes the new rows as one run, along with the latest runs if those are no larger, so that runs stay few."""
        changes: Changes = {}
        if merged := [run for run in self._runs if run.key is None]:
            size = sum(run.size * run.left // run.height for run in merged)
            for run in reversed([run for run in self._runs if run.key]):
                if run.size > 2 * size + 4096 or run.size + size > MAX_BYTES / 2:
                    break
                merged, size = [run, *merged], size + run.size
            frame = self._sorted(stack(run.rest() for run in merged))
            arrived = max(run.arrived for run in merged)
            for run in merged:
                self._delete(run)
            for piece, packed in Block("waiting", frame).pieces():
                run = self._run(piece, arrived)
                self._notes["number"] += 1
                described = f"{self._notes['number']:012} {run.first} {run.last} {run.height} {arrived} {len(packed)}"
                run.key, run.frame, run.size = f"{self._prefix}{described}".encode(), None, len(packed)
                changes[run.key] = packed
                self._runs.append(run)
        self._notes["taken"] = {run.key.decode(): [run.taken, run.first] for run in self._runs if run.key and run.taken}
        changes |= dict.fromkeys(self._deleted)
        self._deleted = []
        return changes

    def _sorted(self, frame: pl.DataFrame) -> pl.DataFrame:
        has_ids = self._by == "timestamp" and "id" in frame.columns
        return sorted_by(frame, self._by, "id") if has_ids else sorted_by(frame, self._by)

    def _run(self, frame: pl.DataFrame, arrived: int) -> StoredRun:
        order, size = frame[self._by], int(frame.estimated_size())
        return StoredRun(order[0], order[-1], frame.height, size, frame=frame, arrived=arrived, store=self._store)

    def _delete(self, run: StoredRun) -> None:
        self._runs.remove(run)
        if run.key:
            self._deleted.append(run.key)

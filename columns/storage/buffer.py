"""Rows that wait for their time, in blocks on disk, so that memory does not grow with how many there are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import polars as pl

from unskew.columns.arrays import Ints
from unskew.columns.blocks import MAX_BYTES, Block, stack
from unskew.columns.notes import Note, Notes
from unskew.columns.ordering import order_of
from unskew.columns.storage.store import Changes, Store, stored

BATCH_BYTES = 5 << 20
RUNS_IN_MEMORY = 32  # unsorted history can make every run overlap; the rest are then read twice


class Cursor(TypedDict):
    number: int  # of the latest run
    taken: dict[str, list[int]]  # for each run that is partly taken: how many rows, and the order of the next


CURSORS = Note[dict[str, Cursor]]("backlogs", {})


@dataclass(eq=False)
class Run:
    """Rows in order. Once saved it has a key and no frame, and only `taken` and `first` change."""

    first: int
    last: int
    height: int
    arrived: int
    size: int = 0
    taken: int = 0
    key: bytes | None = None
    frame: pl.DataFrame | None = None


class EventTimeBuffer:
    """A queue in the order of the column `by`. Ties go by `id`, so that arrival order changes nothing.

    A run's key describes it, and `notes` has how far the partly taken ones have been read.
    """

    def __init__(self, name: str, store: Store, notes: Notes, by: str = "timestamp") -> None:
        self._prefix, self._store, self._by = f"backlog/{name}/", store, by
        self._notes = notes[CURSORS].setdefault(name, {"number": 0, "taken": {}})
        self._deleted: list[bytes] = []
        self._pushed: list[tuple[pl.DataFrame, int]] = []
        self._in_order: list[Run] = []
        for key in store.keys(self._prefix.encode()):
            first, last, height, arrived, size = map(int, key.split()[1:])
            taken, first = self._notes["taken"].get(key.decode(), (0, first))
            self._runs.append(Run(first, last, height, arrived, size, taken, key))

    @property
    def _runs(self) -> list[Run]:
        """What was pushed becomes one run when it is first needed, so that it is sorted once."""
        if self._pushed:
            frames, arrivals = zip(*self._pushed, strict=True)
            self._pushed = []
            self._in_order.append(self._run(self._sorted(stack(frames)), max(arrivals)))
        return self._in_order

    def __len__(self) -> int:
        return sum(run.height - run.taken for run in self._runs)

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
        due: list[tuple[Run, Ints, pl.DataFrame | None]] = []
        earliest = np.zeros(0, np.int64)
        for run in sorted(self._runs, key=lambda run: run.first):
            if run.first > until or (len(earliest) == 2 * most and earliest[-1] <= run.first):
                break
            frame = self._rest(run)
            times = frame[self._by].to_numpy()
            times = times[: np.searchsorted(times, until, "right")][: 2 * most].copy()
            due.append((run, times, frame if len(due) < RUNS_IN_MEMORY else None))
            earliest = np.sort(np.concatenate([earliest, times]), kind="stable")[: 2 * most]
            if len(earliest) >= most:
                until = earliest[most - 1]
        ties, taken = 2 * most - int(np.searchsorted(earliest, until)), []
        for run, times, kept in due:
            before, through = int(np.searchsorted(times, until)), int(np.searchsorted(times, until, "right"))
            if count := min(through, before + ties):
                ties -= count - before
                taken.append(self._take(run, kept, count))
        return self._sorted(stack(taken)) if taken else None

    def scan(self, start: float, end: float) -> Iterator[pl.DataFrame]:
        """Every run that may have rows dated from `start` to `end`."""
        by_time = self._by == "timestamp"
        return (self._rest(run) for run in self._runs if not by_time or (run.first <= end and run.last >= start))

    def fit(self, most: int, room: float) -> int:
        """As many rows, or fewer if these are so wide that a batch would take too much memory."""
        earliest = sorted(self._runs, key=lambda run: run.first)[:RUNS_IN_MEMORY]
        width = sum(run.size for run in earliest) / sum(run.height for run in earliest) if earliest else 1
        return max(1, min(most, int(room * BATCH_BYTES / width)))

    def about(self, until: float) -> float:
        """Roughly how many rows come before `until`, without reading any."""
        shares = ((run, (until - run.first) / (run.last + 1 - run.first)) for run in self._runs)
        return sum((run.height - run.taken) * min(max(share, 0), 1) for run, share in shares)

    def drop(self, before: float, arrived_by: float) -> None:
        for run in [run for run in self._runs if run.last < before and run.arrived <= arrived_by]:
            self._delete(run)

    def save(self) -> Changes:
        """Writes the new rows as one run, along with the latest runs if those are no larger, so that runs stay few."""
        changes: Changes = {}
        if merged := [run for run in self._runs if run.key is None]:
            size = sum(run.size * (run.height - run.taken) // run.height for run in merged)
            for run in reversed([run for run in self._runs if run.key]):
                if run.size > 2 * size + 4096 or run.size + size > MAX_BYTES / 2:
                    break
                merged, size = [run, *merged], size + run.size
            frame = self._sorted(stack(map(self._rest, merged)))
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

    def _take(self, run: Run, kept: pl.DataFrame | None, count: int) -> pl.DataFrame:
        frame = self._rest(run) if kept is None else kept
        if count == frame.height:
            self._delete(run)
        else:
            run.taken, run.first = run.taken + count, frame[self._by][count]
        if kept is None:  # a slice would keep its whole run in memory
            return stack(Block.unpack(packed).frame for _, packed in Block("taken", frame.head(count)).pieces())
        return frame.head(count)

    def _sorted(self, frame: pl.DataFrame) -> pl.DataFrame:
        by = [self._by, "id"] if self._by == "timestamp" and "id" in frame.columns else [self._by]
        order = order_of(*(frame[name].to_numpy() for name in by))
        return frame if (order[1:] > order[:-1]).all() else frame[order]

    def _run(self, frame: pl.DataFrame, arrived: int) -> Run:
        return Run(
            frame[self._by][0], frame[self._by][-1], frame.height, arrived, int(frame.estimated_size()), frame=frame
        )

    def _rest(self, run: Run) -> pl.DataFrame:
        frame = run.frame if run.frame is not None else Block.unpack(stored(self._store, run.key or b"")).frame
        return frame.slice(run.taken)

    def _delete(self, run: Run) -> None:
        self._runs.remove(run)
        if run.key:
            self._deleted.append(run.key)

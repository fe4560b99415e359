"""Rows that are kept in sorted runs, and merged as they are read. A stage's buffers and a replay's sort both use it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from unskew.columns.arrays import Ints
from unskew.columns.blocks import Block, pack, stack

RUNS_IN_MEMORY = 32  # unsorted history can make every run overlap; the rest are then read twice


@dataclass(eq=False)
class Run:
    """Rows in the order of one column, in memory or packed. `first` is that column's value in the next row."""

    first: int
    last: int
    height: int
    size: int  # in bytes
    taken: int = 0
    frame: pl.DataFrame | None = None

    @property
    def left(self) -> int:
        return self.height - self.taken

    def load(self) -> pl.DataFrame:
        """Reads a run that has no frame."""
        raise NotImplementedError

    def rest(self) -> pl.DataFrame:
        return (self.load() if self.frame is None else self.frame).slice(self.taken)


def take_earliest[AnyRun: Run](
    runs: Iterable[AnyRun], by: str, until: float, most: int, with_ties: int
) -> list[tuple[AnyRun, pl.DataFrame]]:
    """Takes `most` rows, none later than `until`, or up to `with_ties` so as not to part rows of equal order.

    Returns the runs that gave some, each with its rows. Only runs that may have such rows are read.
    """
    due: list[tuple[AnyRun, Ints, pl.DataFrame | None]] = []
    earliest = np.zeros(0, np.int64)
    for run in sorted(runs, key=lambda run: run.first):
        if run.first > until or (run.first == until and len(earliest) >= with_ties):
            break
        frame = run.rest()
        order = frame[by].to_numpy()
        order = order[: np.searchsorted(order, until, "right")][:with_ties].copy()
        due.append((run, order, frame if run.frame is not None or len(due) < RUNS_IN_MEMORY else None))
        if len(earliest := np.concatenate([earliest, order])) >= most:
            until = np.partition(earliest, most - 1)[most - 1]
            earliest = earliest[earliest <= until]
    ties, taken = with_ties - int(np.count_nonzero(earliest < until)), []
    for run, order, kept in due:
        before, through = int(np.searchsorted(order, until)), int(np.searchsorted(order, until, "right"))
        if count := min(through, before + ties):
            ties -= count - before
            taken.append((run, _take(run, by, kept, count)))
    return taken


def _take(run: Run, by: str, kept: pl.DataFrame | None, count: int) -> pl.DataFrame:
    frame = run.rest() if kept is None else kept
    run.taken += count
    if run.left:
        run.first = frame[by][count]
    if kept is None:  # a slice would keep its whole run in memory
        return stack(Block.unpack(packed).frame for packed in pack([Block("taken", frame.head(count))]))
    return frame.head(count)

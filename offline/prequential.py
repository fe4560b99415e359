"""Orders the joined batches so that every event is predicted before anything from its time on is learnt.

The stream has a list a join window after its own plays, which is too late to predict it. So batches are held back,
and the lists that follow them in the stream are asked about first.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal

import polars as pl

from unskew.columns.blocks import Frames
from unskew.schemas.settings import Settings

Step = tuple[Literal["ask", "teach"], Frames]
TIMED = ("impressions", "plays", "ratings", "playlists")
MOST_HELD = 3_000_000  # events; past this a batch is taught early, and what it would give away is not asked


def schedule(batches: Iterable[Frames], settings: Settings) -> Iterator[Step]:
    """Every batch is taught, unchanged and in order."""
    window, wait = settings.join_window_s * 1000, (settings.join_window_s + settings.grace_s) * 1000
    held = _Held()
    for batch in batches:
        held.add(batch, _known_at(batch, window))
        ends = [_end(batch[kind]) for kind in TIMED if kind in batch]
        if ends:
            yield from held.release(min(ends) - (0 if "impressions" in batch else 2 * wait))
    yield from held.release(math.inf)


class _Held:
    def __init__(self) -> None:
        self._batches: deque[tuple[float, Frames]] = deque()
        self._unasked: dict[str, list[pl.DataFrame]] = {kind: [] for kind in TIMED}
        self._taught_until, self._events = -math.inf, 0

    def add(self, batch: Frames, known_at: float) -> None:
        self._batches.append((known_at, batch))
        self._events += sum(map(len, batch.values()))
        for kind in batch.keys() & TIMED:
            self._unasked[kind].append(batch[kind].filter(pl.col("timestamp") > self._taught_until))

    def release(self, complete_before: float) -> Iterator[Step]:
        """`complete_before` is the time before which the stream has nothing more to bring."""
        while self._batches and (self._batches[0][0] < complete_before or self._events > MOST_HELD):
            known_at, batch = self._batches.popleft()
            self._events -= sum(map(len, batch.values()))
            self._taught_until = max(self._taught_until, known_at)
            for kind, frames in self._unasked.items():
                due = [frame.filter(pl.col("timestamp") <= known_at) for frame in frames]
                frames[:] = filter(len, (frame.filter(pl.col("timestamp") > known_at) for frame in frames))
                yield from (("ask", {kind: frame}) for frame in due if frame.height)
            yield "teach", batch


def _known_at(batch: Frames, window: float) -> float:
    """A list's clicks may come a window after it. A play that names a list may be stamped a window before it."""
    ends = [-math.inf]
    for kind in batch.keys() & TIMED:
        frame = batch[kind]
        joins = "impression_id" in frame.columns and frame["impression_id"].is_not_null().any()
        ends.append(_end(frame) + window * joins)
    return max(ends)


def _end(frame: pl.DataFrame) -> int:
    return int(frame["timestamp"].to_numpy().max())

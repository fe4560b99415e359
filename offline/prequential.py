"""Prequential order: every event is predicted before anything from its time on is learnt.

The stream has a list a join window after its own plays, which is too late to predict it. So batches are held back,
and the lists that follow them in the stream are predicted first.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from unskew.columns.blocks import Frames
from unskew.schemas.events import FEEDBACK
from unskew.schemas.settings import Settings


@dataclass
class Held[Prediction]:
    """A batch that waits to be learnt, with what has been predicted for some rows of each kind."""

    frames: Frames
    reveals_until: float  # learning it would give away events up to this time
    next_row: dict[str, int]  # the first that may still be predicted
    predictions: list[tuple[str, slice, Prediction]] = field(default_factory=list)


def prequential[Prediction](
    batches: Iterable[Frames],
    settings: Settings,
    predict: Callable[[str, pl.DataFrame], Prediction],
    early_plays: bool,
    most_held: float = math.inf,
) -> Iterator[Held[Prediction]]:
    """Yields each batch in turn, for the caller to learn, once all that it would give away has been predicted.

    `early_plays` allows for a play that is stamped up to a window before the list that it names. Past `most_held`
    events a batch is learnt early, and what that gives away is never predicted.
    """
    window_ms, wait_ms = settings.join_window_s * 1000, settings.wait_ms
    queue, revealed, events = deque[Held[Prediction]](), -math.inf, 0

    def release(complete_before: float) -> Iterator[Held[Prediction]]:
        nonlocal revealed, events
        while queue and (queue[0].reveals_until < complete_before or events > most_held):
            revealed = max(revealed, queue[0].reveals_until)
            for kind in FEEDBACK:
                for held in queue:
                    _predict_until(held, kind, queue[0].reveals_until, predict)
            events -= sum(map(len, queue[0].frames.values()))
            yield queue.popleft()

    for frames in batches:
        timed = {kind: frames[kind] for kind in FEEDBACK if kind in frames}
        ends = {kind: frame["timestamp"][-1] for kind, frame in timed.items()}
        reaches = [ends[kind] + window_ms * _reaches_ahead(kind, frame, early_plays) for kind, frame in timed.items()]
        next_row = {kind: _rows_until(frame, revealed) for kind, frame in timed.items()}
        queue.append(Held(frames, max(reaches, default=-math.inf), next_row))
        events += sum(map(len, frames.values()))
        if ends:  # each kind comes in time order, and lists at most two waits behind the others
            yield from release(min(ends.values()) - (0 if "impressions" in ends else 2 * wait_ms))
    yield from release(math.inf)


def _predict_until[Prediction](
    held: Held[Prediction], kind: str, until: float, predict: Callable[[str, pl.DataFrame], Prediction]
) -> None:
    if kind in held.frames and (start := held.next_row[kind]) < (end := _rows_until(held.frames[kind], until)):
        held.predictions.append((kind, slice(start, end), predict(kind, held.frames[kind][start:end])))
        held.next_row[kind] = end


def _reaches_ahead(kind: str, events: pl.DataFrame, early_plays: bool) -> bool:
    """A list's clicks may come a window after it."""
    names_lists = "impression_id" in events.columns and events["impression_id"].is_not_null().any()
    return kind == "impressions" or (early_plays and names_lists)


def _rows_until(events: pl.DataFrame, time: float) -> int:
    return int(np.searchsorted(events["timestamp"].to_numpy(), time, "right"))

"""Writes the labels as Parquet tables to train on, each row with the scores as they stood before its event.

This is a second pass over the events. A list is learnt a join window after its own plays, so scoring it then would
give away its outcome. The join therefore runs ahead, and each event is scored before anything later is learnt.
"""

import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unskew.agents.correct.labels import labels_of
from unskew.agents.learn.trainer import Trainer
from unskew.columns.blocks import Block
from unskew.columns.training_batch import Events, Lists, TrainingBatch
from unskew.estimators.estimator import Parameters
from unskew.estimators.registry import apply_corrections
from unskew.offline.formats.reading import Report
from unskew.offline.pipeline import Pipeline, closing, opening, slice_blocks
from unskew.offline.timeline import Timeline, time_of
from unskew.schemas.formula import FIELDS
from unskew.schemas.settings import Settings

NAMES = {"impression": "labels", "play": "play-labels", "rating": "rating-labels"}
SHARED = {"user_id": pl.String, "timestamp": pl.Int64, "corrections": pl.List(pl.String)}
GRADED = SHARED | {"event_id": pl.String, "item_id": pl.String} | dict.fromkeys(("raw", "label", "weight"), pl.Float64)
SCHEMAS: dict[str, Any] = {
    "impression": SHARED | {"impression_id": pl.String, "surface": pl.String, "item_ids": pl.List(pl.String)},
    "play": GRADED | {"impression_id": pl.String, "action": pl.String, "own_playlist": pl.Boolean},
    "rating": GRADED,
}


class Forecast:
    """The scores of a batch's events of one kind, filled in as their times come."""

    def __init__(self, events: Events) -> None:
        self._events, self._done = events, 0
        self._of = events.list_of if isinstance(events, Lists) else np.arange(len(events))
        self.scores = {name: np.full(len(self._of), np.nan, np.float32) for name in FIELDS}

    def extend(self, trainer: Trainer, until: float) -> None:
        events, start = self._events, self._done
        end = self._done = max(start, int(np.searchsorted(self._of, np.searchsorted(events.time, until, "right"))))
        if start < end:
            for name, values in trainer.predict(events.user[self._of[start:end]], events.item[start:end]).items():
                self.scores[name][start:end] = values


class Batch:
    """Every event up to the time `settled` is in an earlier batch. This one tells of nothing after `reach`."""

    def __init__(self, lesson: TrainingBatch, blocks: list[Block], settled: float, window_ms: float) -> None:
        self.lesson, self.blocks, self.settled = lesson, blocks, settled
        parts = {"impression": lesson.lists, "play": lesson.plays, "rating": lesson.ratings}
        self.forecasts = {kind: Forecast(events) for kind, events in parts.items() if events is not None}
        self.reach = max(
            (part.time[-1] + window_ms * (part is lesson.lists) for part in lesson.all_events()), default=0
        )


def write_parquet(
    timeline: Timeline, folder: Path, settings: Settings, final: dict[str, Parameters] | None, report: Report
) -> None:
    """With `final`, those parameters correct every label. Without, the estimates at each label's time do."""
    shutil.rmtree(parts := folder / "parts", ignore_errors=True)
    parts.mkdir()
    pipeline = Pipeline(settings)
    batches, ahead, number = _batches(pipeline, timeline, report), deque[Batch](), 0
    while batch := ahead[0] if ahead else next(batches, None):
        ahead = ahead or deque([batch])
        while ahead[-1].settled < batch.reach and (later := next(batches, None)):
            ahead.append(later)
        for forecast in (forecast for waiting in ahead for forecast in waiting.forecasts.values()):
            forecast.extend(pipeline.trainer, batch.reach)
        for kind, table in _tables(batch, pipeline.parameters if final is None else final):
            table.write_parquet(parts / f"{kind}-{number:09}.parquet", compression="lz4")
        pipeline.train(ahead.popleft().blocks)
        number += 1
    for kind, name in NAMES.items():
        if paths := sorted(parts.glob(f"{kind}-*")):
            pl.scan_parquet(paths, glob=False, hive_partitioning=False).sink_parquet(folder / f"{name}.parquet")


def _batches(pipeline: Pipeline, timeline: Timeline, report: Report) -> Iterator[Batch]:
    window_ms, settled, events = pipeline.settings.join_window_s * 1000, -np.inf, 0

    def blocks() -> Iterator[Block]:
        nonlocal settled, events
        yield from opening(timeline)
        for end, frames in timeline.slices():
            yield from slice_blocks(timeline, end, frames)
            settled = time_of(end) - 1.01 * window_ms - 2000 * (pipeline.settings.grace_s + 1)
            events += sum(frame.height for frame in frames.values())
            report("Writing Parquet", events / timeline.timed)
        yield from closing()

    for frames in pipeline.batches(blocks()):
        pipeline.label({})  # lets go of the dead letters, which the first pass wrote
        yield Batch(TrainingBatch.of(frames), pipeline.correct.hand_over(), settled, window_ms)


def _tables(batch: Batch, parameters: dict[str, Parameters]) -> Iterator[tuple[str, pl.DataFrame]]:
    apply_corrections(lesson := batch.lesson, parameters)
    alone = {
        "impression": TrainingBatch(lesson.lists),
        "play": TrainingBatch(plays=lesson.plays),
        "rating": TrainingBatch(ratings=lesson.ratings),
    }
    for kind, forecast in batch.forecasts.items():
        (records,) = labels_of(alone[kind])
        labels = pl.read_ndjson(bytes(records.lines), schema=SCHEMAS[kind])
        if lists := alone[kind].lists:
            labels = _by_slot(labels, lists, parameters)
        yield kind, labels.with_columns(**forecast.scores).fill_nan(None)


def _by_slot(labels: pl.DataFrame, lists: Lists, parameters: dict[str, Parameters]) -> pl.DataFrame:
    """A clicked slot's `play_label` is that of its longest play."""
    plays = lists.longest_plays()
    apply_corrections(TrainingBatch(plays=plays), parameters)
    played_ms, play_label = np.full((2, len(lists.slot)), np.nan, np.float32)
    played_ms[lists.clicks], play_label[lists.clicks] = plays.played_ms, plays.label
    slots = labels.drop("item_ids")[lists.list_of]
    return slots.with_columns(
        slot=lists.slot.astype(np.int16),
        item_id=labels["item_ids"].explode(),
        raw=lists.raw.astype(np.int8),
        propensity=lists.propensity.astype(np.float32),
        label=lists.label.astype(np.float32),
        weight=lists.weight.astype(np.float32),
        played_ms=played_ms,
        play_label=play_label,
        ranker_score=np.ascontiguousarray(lists.ranker_scores),
    )

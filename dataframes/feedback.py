"""A frame's feedback as training batches: those that `correct` would hand to `learn`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from unskew.agents.batch_sizes import LARGEST_BATCH, batch_size
from unskew.agents.correct.history import UserHistory
from unskew.columns.arrays import Ints
from unskew.columns.keys import pair_keys
from unskew.columns.state import State
from unskew.columns.training_batch import Events, Plays, Ratings, TrainingBatch
from unskew.dataframes.naming import Kind
from unskew.dataframes.reading import keys
from unskew.dataframes.slots import SlotLists, SlotRows
from unskew.schemas.events import DEFAULTS
from unskew.schemas.settings import Settings


class Batch(NamedTuple):
    events: TrainingBatch
    rows: Ints  # the frame's row for each slot, play or rating


def list_batches(rows: SlotRows, settings: Settings, growing: bool) -> Iterator[Batch]:
    """A click with a watch time is a play too."""
    for start, end in _spans(len(rows), growing):
        lists, its_rows = rows.batch(start, end)
        has_plays = "played_ms" in lists.slots.columns and len(lists.clicks)
        plays = {"plays": _plays(_clicked(lists), settings)} if has_plays else {}
        yield Batch(TrainingBatch(impressions=lists, **plays), its_rows)


def measured_batches(kind: Kind, fields: pl.DataFrame, settings: Settings, growing: bool) -> Iterator[Batch]:
    """Of plays or ratings. Where there are no users, each row is its own."""
    user_ids = Events(fields).column("user_id").cast(pl.String)
    users, items = keys(user_ids), keys(fields["item_id"])
    values = fields["rating" if kind == "ratings" else "played_ms"].to_numpy()
    content = pair_keys(pair_keys(users, items), values.view(np.uint64))
    times = Events(fields).numbers("timestamp", 0).astype(np.int64)
    fields = fields.with_columns(user_id=user_ids.fill_null(""), user=np.where(users, users, content), timestamp=times)
    order, history = np.lexsort([content, times]), UserHistory(State(), settings)
    order = order[~np.isnan(values[order])]
    for start, end in _spans(len(order), growing):
        events = fields[rows := order[start:end]].cast({"item_id": pl.String})
        if kind == "ratings":
            yield Batch(TrainingBatch(ratings=_ratings(history.with_previous(events))), rows)
        else:
            yield Batch(TrainingBatch(plays=_plays(events, settings)), rows)


def _spans(count: int, growing: bool) -> Iterator[tuple[int, int]]:
    start = 0
    while start < count:
        yield start, (end := start + (batch_size(start) if growing else LARGEST_BATCH))
        start = end


def _clicked(lists: SlotLists) -> pl.DataFrame:
    owners = lists.frame["user", "user_id", "timestamp", "impression_id"][lists.list_of[lists.clicks]]
    return owners.with_columns(*lists.longest_plays().frame, item_id=lists.item_ids(lists.clicks))


def _plays(frame: pl.DataFrame, settings: Settings) -> Plays:
    plays = Events(frame)
    action = plays.column("action").cast(pl.String).fill_null(DEFAULTS["action"])
    is_owner = plays.column("playlist_owner_id").cast(pl.String).eq_missing(frame["user_id"])
    frame = frame.with_columns(
        action=action,
        strength=action.replace_strict(settings.action_weights, default=0, return_dtype=pl.Float32),
        own_playlist=is_owner | plays.column("own_playlist").cast(pl.Boolean).fill_null(False),
        counts=True,
        late=False,
    )
    return Plays(frame)


def _ratings(frame: pl.DataFrame) -> Ratings:
    ratings = Ratings(frame)
    if "summary" in frame.columns:
        ratings.summary = frame["summary"].to_numpy(writable=True)
    return ratings

"""Turns labels from a notebook, with the fields that the service publishes, into a training batch."""

from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, datetime
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from unskew.columns.keys import SEPARATOR, keys_of
from unskew.columns.training_batch import Events, Lists, Plays, Ratings, TrainingBatch
from unskew.schemas.events import MAX_LIST_LENGTH, MAX_SLOT
from unskew.schemas.settings import Settings

RIVER_NAMES = {"user": "user_id", "item": "item_id", "y": "label"}
OF_A_SLOT = ("propensity", "slot", "ranker_score")  # a label with any of these is a click
PAIR: dict[str, type] = {"user_id": str, "item_id": str, "ranker_score": float, "ranker": str}
LABEL: dict[str, type] = (
    PAIR
    | dict.fromkeys(("kind", "impression_id", "surface", "context", "action"), str)
    | dict.fromkeys(("label", "raw", "weight", "propensity", "play_label"), float)
    | dict.fromkeys(("timestamp", "slot", "row"), int)
    | dict.fromkeys(("own_playlist", "late"), bool)
)
LARGEST = 1e6  # as for a rating
HEAVIEST = 5  # a weight is the number of times that a slot counts, and the tables take it in one step
DEFAULTS = {"user_id": "", "item_id": "", "label": np.nan, "propensity": 1.0, "weight": 1.0, "slot": 1, "timestamp": 0}
# Each takes one label's fields, or an array for each field.
EXPECTED: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    "a `kind` of impression, play or rating": lambda x: np.isin(x["kind"], ("impression", "play", "rating")),
    "a `user_id` and an `item_id`": lambda x: (x["user_id"] != "") & (x["item_id"] != ""),
    f"a finite `label`, within {LARGEST:g}": lambda x: (abs(x["label"]) <= LARGEST) | (x["kind"] == "play"),
    "a `propensity` above 0": lambda x: (x["propensity"] > 0) & (x["propensity"] <= LARGEST),
    "a click's `label` from 0 to 1 over its `propensity`, or `kind` to say that it is no click": lambda x: (
        (abs(x["label"] * x["propensity"] - 0.5) < 0.51) | (x["kind"] != "impression")
    ),
    f"a click's `weight` up to {HEAVIEST}": lambda x: (x["weight"] <= HEAVIEST) | (x["kind"] != "impression"),
    "a `weight` of 0 or more": lambda x: (x["weight"] >= 0) & (x["weight"] <= LARGEST),
    f"a `slot` from 1 to {MAX_SLOT}": lambda x: (x["slot"] >= 1) & (x["slot"] <= MAX_SLOT),
    "a slot's `timestamp` in milliseconds": lambda x: (x["timestamp"] // 1000 >> 32 == 0) | (x["kind"] != "impression"),
}


def pair_of(user: Hashable, item: Hashable, x: Mapping[Hashable, Any]) -> dict[str, Any]:
    given = {name: x[name] for name in LABEL if x.get(name) is not None} | {"user_id": user, "item_id": item}
    return {name: _value(value, LABEL[name]) for name, value in given.items()}


def row_of(user: Hashable, item: Hashable, y: float, x: Mapping[Hashable, Any]) -> dict[str, Any]:
    """One label, for `labels_of`."""
    row = pair_of(user, item, x) | {"label": float(y)}
    is_click = isinstance(y, bool | np.bool_) or row.keys() & OF_A_SLOT
    row.setdefault("kind", "impression" if is_click else "play" if "action" in row else "rating")
    if row["kind"] == "impression" and isinstance(y, Integral | np.bool_):
        row["label"] /= row.get("propensity") or 1
    for expected, holds in EXPECTED.items():
        if not holds(DEFAULTS | row):
            raise ValueError(f"expected {expected}, got {row}")
    return row


def pairs_of(frame: Any) -> pl.DataFrame:
    return _typed(_named(frame), PAIR)


def labels_of(frame: Any, y: Any = None) -> pl.DataFrame:
    """Every column of LABEL, in order of time. A click that is a boolean or an integer is divided by its propensity."""
    given = _named(frame) if y is None else _named(frame).with_columns(_series("label", y))
    if "label" not in given.columns:
        raise ValueError(f"there is no `y`, and no column `label` among {', '.join(map(str, frame.columns))}")
    is_click = pl.any_horizontal(pl.lit(given["label"].dtype == pl.Boolean), pl.col(OF_A_SLOT).is_not_null())
    kind = pl.when(is_click).then(pl.lit("impression")).when(pl.col("action").is_not_null()).then(pl.lit("play"))
    labels = _typed(given, LABEL).with_columns(kind=pl.coalesce("kind", kind, pl.lit("rating")))
    propensity = pl.col("propensity").fill_null(1)
    if not given["label"].dtype.is_float():
        labels = labels.with_columns(pl.col("label") / propensity.replace(0, 1))
    fields = {name: labels[name].fill_null(DEFAULTS.get(name, "")).to_numpy() for name in ("kind", *DEFAULTS)}
    for expected, holds in EXPECTED.items():
        if len(wrong := np.flatnonzero(~holds(fields))):
            raise ValueError(f"expected {expected}, got {given.row(int(wrong[0]), named=True)} in row {wrong[0]}")
    labels = labels.with_columns(propensity, pl.col("timestamp").fill_null(0), pl.col("weight").fill_null(propensity))
    return labels.sort("timestamp", maintain_order=True)


def batch_of(labels: pl.DataFrame, settings: Settings) -> TrainingBatch:
    by_kind: dict[str, Events] = {}
    labels = labels.with_columns(user=keys_of(labels["user_id"]))
    if len(slots := labels.filter(kind="impression")):
        by_kind["impressions"] = _lists(slots)
    if len(rated := labels.filter(kind="rating")):
        by_kind["ratings"] = _labelled(Ratings(rated.with_columns(rating=pl.coalesce("raw", "label"))))
    if len(played := labels.filter(kind="play")):
        strength = pl.col("action").fill_null("play").replace_strict(settings.action_weights, default=0.0)
        played = played.with_columns(pl.col("own_playlist", "late").fill_null(False), strength=strength, counts=True)
        by_kind["plays"] = _labelled(Plays(played))
    return TrainingBatch(**by_kind)


def _named(frame: Any) -> pl.DataFrame:
    names = {RIVER_NAMES.get(name, name): name for name in frame.columns}
    if missing := [name for name in ("user_id", "item_id") if name not in names]:
        raise ValueError(f"there is no column `{missing[0]}` among {', '.join(map(str, frame.columns))}")
    return pl.DataFrame([_series(name, frame[names[name]]) for name in LABEL if name in names])


def _series(name: str, values: Any) -> pl.Series:
    """pandas leaves whole numbers as floats once one was missing, and Polars would need PyArrow for its text."""
    if hasattr(values, "notna"):
        values = values.astype(object).where(values.notna(), None).to_list()
    series = pl.Series(name, values, strict=False)
    if name == "timestamp" and series.dtype == pl.String:
        series = series.str.to_datetime(time_zone="UTC")
    if LABEL[name] is str and series.dtype.is_float() and (series.fill_nan(None) % 1 == 0).all():
        series = series.fill_nan(None).cast(pl.Int64)
    return series.dt.epoch("ms") if series.dtype.is_temporal() else series


def _value(value: Any, kind: type) -> Any:
    """As `_series` reads it."""
    if isinstance(value, datetime):
        return round(value.replace(tzinfo=value.tzinfo or UTC).timestamp() * 1000)
    return kind(int(value) if isinstance(value, float) and value.is_integer() else value)


def _typed(frame: pl.DataFrame, types: Mapping[str, type]) -> pl.DataFrame:
    absent = {name: None for name in types if name not in frame.columns}
    typed = frame.with_columns(**absent).select(pl.col(name).cast(kind) for name, kind in types.items())
    return typed.with_columns(pl.col(pl.String).str.replace_all(SEPARATOR, "\N{REPLACEMENT CHARACTER}")).fill_nan(None)


def _labelled(events: Plays | Ratings) -> Events:
    events.label, events.weight = events.numbers("label"), events.numbers("weight")
    events.corrections["label"] = isinstance(events, Ratings) and (events.label != events.raw) | (events.weight != 1)
    return events


def _lists(slots: pl.DataFrame) -> Lists:
    """Rows with one user and `impression_id` are one list. Its order teaches only if it has `slot`s."""
    is_alone, first_row = pl.col("impression_id").is_null(), pl.first("list").over("user", "impression_id")
    slots = slots.with_row_index("list").with_columns(list=pl.when(is_alone).then("list").otherwise(first_row))
    slots = slots.sort("list", "slot", maintain_order=True)
    has_order = pl.first("slot").is_not_null() & (pl.len() > 1)
    page = pl.int_range(pl.len()).over("list") // MAX_LIST_LENGTH
    by_list = slots.group_by("list", page.alias("page"), maintain_order=True).agg(
        pl.first("user", "timestamp", "surface", "row", "ranker"),
        length=pl.len(),
        first_slot=pl.first("slot"),
        ranker_scores=pl.max("ranker_score"),
        context=pl.when(has_order).then(pl.first("context")).otherwise(pl.lit("no order")),
    )
    lists, raw = Lists(by_list), pl.col("raw").fill_null(pl.col("label") * pl.col("propensity")).clip(0, 1)
    numbers = slots.select(raw, "label", "weight", "propensity", "ranker_score").cast(pl.Float32)
    lists.raw, lists.label, lists.weight, lists.propensity, lists.ranker_scores = numbers.to_numpy().T.copy()
    lists.item, lists.observed = keys_of(slots["item_id"]), lists.weight > 0
    lists.clicks = np.flatnonzero(lists.raw)
    lists.play_labels = slots["play_label"].gather(lists.clicks).to_numpy()
    if (lists.label != lists.raw).any() or (lists.weight != lists.observed).any():
        lists.corrections["label"] = True
    return lists

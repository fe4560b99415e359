"""Turns labels from a notebook, with the fields that the service publishes, into a training batch."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import polars as pl

from unskew.columns.keys import SEPARATOR, keys_of
from unskew.columns.training_batch import Events, Lists, Plays, Ratings, TrainingBatch
from unskew.schemas.events import MAX_LIST_LENGTH, MAX_SLOT
from unskew.schemas.settings import Settings

RIVER_NAMES = {"user": "user_id", "item": "item_id"}
PAIR: dict[str, type] = {"user_id": str, "item_id": str, "ranker_score": float, "ranker": str}
LABEL: dict[str, type] = (
    PAIR
    | dict.fromkeys(("kind", "impression_id", "surface", "context", "action"), str)
    | dict.fromkeys(("label", "raw", "weight", "propensity"), float)
    | dict.fromkeys(("timestamp", "slot", "row"), int)
    | dict.fromkeys(("own_playlist", "late"), bool)
)
LARGEST = 1e6  # as for a rating
DEFAULTS = {"user_id": "", "item_id": "", "label": np.nan, "propensity": 1.0, "weight": 1.0, "slot": 1, "timestamp": 0}
# Each takes one label's fields, or an array for each field.
EXPECTED: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    "a `kind` of impression, play or rating": lambda x: np.isin(x["kind"], ("impression", "play", "rating")),
    "a `user_id` and an `item_id`": lambda x: (x["user_id"] != "") & (x["item_id"] != ""),
    f"a finite `label`, within {LARGEST:g}": lambda x: (abs(x["label"]) <= LARGEST) | (x["kind"] == "play"),
    "no click's `label` below 0": lambda x: (x["label"] >= 0) | (x["kind"] != "impression"),
    "a `propensity` above 0": lambda x: (x["propensity"] > 0) & (x["propensity"] <= LARGEST),
    "a `weight` of 0 or more": lambda x: (x["weight"] >= 0) & (x["weight"] <= LARGEST),
    f"a `slot` from 1 to {MAX_SLOT}": lambda x: (x["slot"] >= 1) & (x["slot"] <= MAX_SLOT),
    "a slot's `timestamp` in milliseconds": lambda x: (x["timestamp"] // 1000 >> 32 == 0) | (x["kind"] != "impression"),
}


def pair_of(user: Hashable, item: Hashable, x: Mapping[Hashable, Any]) -> dict[str, Any]:
    fields = {name: kind(x[name]) for name, kind in LABEL.items() if x.get(name) is not None}
    return fields | {"user_id": str(user), "item_id": str(item)}


def row_of(user: Hashable, item: Hashable, y: float, x: Mapping[Hashable, Any]) -> dict[str, Any]:
    """One label, for `labels_of`."""
    is_click, row = isinstance(y, bool | np.bool_), pair_of(user, item, x)
    row = {"kind": _kind(is_click, row)} | row | {"label": float(y)}
    for expected, holds in EXPECTED.items():
        if not holds(DEFAULTS | row):
            raise ValueError(f"expected {expected}, got {row}")
    return row | {"label": y / row.get("propensity", 1.0)} if is_click else row


def pairs_of(frame: Any) -> pl.DataFrame:
    return _typed(_named(frame), PAIR)


def labels_of(frame: Any, y: Any = None) -> pl.DataFrame:
    """Every column of LABEL. True and False are clicks, which are divided by their propensity."""
    given = _named(frame) if y is None else _named(frame).with_columns(label=pl.Series(np.asarray(y)))
    if "label" not in given.columns:
        raise ValueError(f"there is no `y`, and no column `label` among {', '.join(map(str, frame.columns))}")
    is_click, propensity = given["label"].dtype == pl.Boolean, pl.col("propensity").fill_null(1)
    labels = _typed(given, LABEL).with_columns(pl.col("kind").fill_null(_kind(is_click, given.schema)))
    fields = {name: labels[name].fill_null(DEFAULTS.get(name, "")).to_numpy() for name in ("kind", *DEFAULTS)}
    for expected, holds in EXPECTED.items():
        if len(wrong := np.flatnonzero(~holds(fields))):
            raise ValueError(f"expected {expected}, got {given.row(int(wrong[0]), named=True)} in row {wrong[0]}")
    return labels.with_columns(
        propensity,
        pl.col("timestamp").fill_null(0),
        pl.col("weight").fill_null(propensity),
        pl.col("label") / (propensity if is_click else 1),
    )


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


def _kind(is_click: bool, fields: Mapping[str, Any]) -> str:
    if is_click or fields.keys() & {"propensity", "slot", "ranker_score"}:
        return "impression"
    return "play" if "action" in fields else "rating"


def _named(frame: Any) -> pl.DataFrame:
    names = {RIVER_NAMES.get(name, name): name for name in frame.columns}
    if missing := [name for name in RIVER_NAMES.values() if name not in names]:
        raise ValueError(f"there is no column `{missing[0]}` among {', '.join(map(str, frame.columns))}")
    return pl.DataFrame([_series(name, frame[names[name]]) for name in LABEL if name in names])


def _series(name: str, values: Any) -> pl.Series:
    """Polars would need PyArrow for pandas' own text type."""
    if not isinstance(values, pl.Series):
        values = pl.Series(values.astype(object).where(values.notna(), None).to_list(), strict=False)
    return pl.Series(name, values.dt.epoch("ms") if values.dtype.is_temporal() else values)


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
    if (lists.label != lists.raw).any() or (lists.weight != lists.observed).any():
        lists.corrections["label"] = True
    return lists

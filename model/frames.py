"""Turns labels from a notebook, with the fields that the service publishes, into a training batch."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import polars as pl

from unskew.columns.keys import keys_of
from unskew.columns.training_batch import Events, Lists, Plays, Ratings, TrainingBatch
from unskew.schemas.events import MAX_LIST_LENGTH, MAX_SLOT
from unskew.schemas.settings import Settings

RIVER_NAMES = {"user": "user_id", "item": "item_id"}
PAIR = {"user_id": pl.String, "item_id": pl.String, "ranker_score": pl.Float64, "ranker": pl.String}
LABEL = (
    PAIR
    | dict.fromkeys(("kind", "impression_id", "surface", "context", "action"), pl.String)
    | dict.fromkeys(("label", "raw", "weight", "propensity"), pl.Float64)
    | dict.fromkeys(("timestamp", "slot", "row"), pl.Int64)
    | dict.fromkeys(("own_playlist", "late"), pl.Boolean)
)
KINDS = ("impression", "play", "rating")
EXPECTED = {
    f"a `kind` of {', '.join(KINDS)}": pl.col("kind").is_in(KINDS),
    "a `user_id` and an `item_id`": (pl.col("user_id") != "") & (pl.col("item_id") != ""),
    "a finite `label`": pl.col("label").is_finite() | (pl.col("kind") == "play"),
    "no click's `label` below 0": (pl.col("label") >= 0) | (pl.col("kind") != "impression"),
    "a `propensity` above 0": pl.col("propensity").is_finite() & (pl.col("propensity") > 0),
    "a `weight` of 0 or more": pl.col("weight").is_finite() & (pl.col("weight") >= 0),
    f"a `slot` from 1 to {MAX_SLOT}": pl.col("slot").fill_null(1).is_between(1, MAX_SLOT),
}


def pair_of(user: Hashable, item: Hashable, x: Mapping[Hashable, Any]) -> dict[str, Any]:
    return {name: x[name] for name in LABEL if name in x} | {"user_id": str(user), "item_id": str(item)}


def row_of(user: Hashable, item: Hashable, y: float, x: Mapping[Hashable, Any]) -> dict[str, Any]:
    """One label, for `labels_of`."""
    is_click, row = isinstance(y, bool | np.bool_), pair_of(user, item, x)
    if not math.isfinite(y):
        raise ValueError(f"the label of {user!r} for {item!r} is {y}, expected a finite number")
    return {"kind": _kind(is_click, row)} | row | {"label": y / row.get("propensity", 1) if is_click else float(y)}


def pairs_of(frame: Any) -> pl.DataFrame:
    return _typed(_named(frame), PAIR)


def labels_of(frame: Any, y: Any = None) -> pl.DataFrame:
    """Every column of LABEL, with its default. True and False are clicks, which are divided by their propensity."""
    given = _named(frame) if y is None else _named(frame).with_columns(label=pl.Series(np.asarray(y)))
    if "label" not in given.columns:
        raise ValueError(f"there is no `y`, and no column `label` among {', '.join(given.columns)}")
    is_click, propensity = given["label"].dtype == pl.Boolean, pl.col("propensity").fill_null(1)
    labels = _typed(given, LABEL).with_columns(
        propensity,
        pl.col("timestamp").fill_null(0),
        pl.col("kind").fill_null(_kind(is_click, given.schema)),
        pl.col("weight").fill_null(propensity),
        pl.col("label") / (propensity if is_click else 1),
    )
    for expected, holds in EXPECTED.items():
        if len(wrong := labels.select(~holds.fill_null(False)).to_series().arg_true()):
            raise ValueError(f"expected {expected}, got {given.row(wrong[0], named=True)} in row {wrong[0]}")
    return labels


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


def _typed(frame: pl.DataFrame, types: Mapping[str, Any]) -> pl.DataFrame:
    absent = {name: None for name in types if name not in frame.columns}
    return frame.with_columns(**absent).select(pl.col(name).cast(dtype) for name, dtype in types.items()).fill_nan(None)


def _labelled(events: Plays | Ratings) -> Events:
    events.label, events.weight = events.numbers("label"), events.numbers("weight")
    events.corrections["label"] = isinstance(events, Ratings) and (events.label != events.raw) | (events.weight != 1)
    return events


def _lists(slots: pl.DataFrame) -> Lists:
    """Rows with one user and `impression_id` are one list. Its order teaches only if it has `slot`s."""
    number = pl.int_range(pl.len())
    slots = slots.with_columns(list=number).with_columns(
        list=pl.when(pl.col("impression_id").is_null())
        .then("list")
        .otherwise(pl.first("list").over("user", "impression_id"))
    )
    slots = slots.sort("list", "slot", maintain_order=True)
    by_list = slots.group_by("list", maintain_order=True).agg(
        pl.first("user", "timestamp", "surface", "row", "ranker"),
        length=pl.len(),
        first_slot=pl.first("slot"),
        ranker_scores=pl.first("ranker_score"),
        context=pl.when(pl.first("slot").is_null() | (pl.len() == 1))
        .then(pl.lit("no order"))
        .otherwise(pl.first("context")),
    )
    if (longest := by_list["length"].to_numpy().max()) > MAX_LIST_LENGTH:
        raise ValueError(f"one `impression_id` has {longest} rows, expected at most {MAX_LIST_LENGTH}")
    lists, raw = Lists(by_list), pl.col("raw").fill_null(pl.col("label") * pl.col("propensity")).clip(0, 1)
    numbers = slots.select(raw, "label", "weight", "propensity", "ranker_score").cast(pl.Float32)
    lists.raw, lists.label, lists.weight, lists.propensity, lists.ranker_scores = numbers.to_numpy().T.copy()
    lists.item, lists.observed = keys_of(slots["item_id"]), lists.weight > 0
    if (lists.label != lists.raw).any() or (lists.weight != lists.observed).any():
        lists.corrections["label"] = True
    return lists

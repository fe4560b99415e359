"""Puts the rows of a list that was logged slot by slot together again."""

import numpy as np
import polars as pl

from unskew.agents.correct.join.matching import MEASURES
from unskew.agents.route.slot_rows import SLOT_ROW, in_full
from unskew.columns.blocks import stack
from unskew.columns.keys import SEPARATOR, keys_of, pair_keys
from unskew.columns.state import State
from unskew.schemas.events import PER_ITEM, SUMMARY_FIELDS
from unskew.schemas.fields import SHAPES, Shape
from unskew.schemas.settings import Settings

LIST = ("timestamp", "user", "impression_id")
WIDTHS = {name: len(SUMMARY_FIELDS) if SHAPES[name] == Shape.SUMMARIES else 1 for name in PER_ITEM}  # numbers an item


def timed_by_list(lists: pl.DataFrame, state: State, settings: Settings) -> pl.DataFrame:
    """Gives each row the time of its list's first row, since each may have been logged as it scrolled into view."""
    if SLOT_ROW not in lists.columns:
        return lists
    memory, is_row = settings.memory, lists[SLOT_ROW].fill_null(False).to_numpy()
    begun = state.table("slot_lists", memory.recent_events // 4 // settings.partitions + 1, memory.repeat_window_s)
    rows = begun.touch(pair_keys(lists["user"].to_numpy(), keys_of(lists["impression_id"]))[is_row])
    times, first = lists["timestamp"].to_numpy().copy(), begun.column("time", np.int64)
    own, new = times[is_row], first[rows] == 0
    first[rows[new]] = np.iinfo(np.int64).max
    np.minimum.at(first, rows[new], own[new])
    times[is_row] = np.where(np.abs(own - first[rows]) <= settings.join_window_s * 1000, first[rows], own)
    return lists.with_columns(timestamp=times)


def whole_lists(closing: pl.DataFrame) -> pl.DataFrame:
    """One row for each list, in time order. One that lacks some of its slots is `gapped`, for `cut_at_gaps`."""
    if SLOT_ROW not in closing.columns:
        return closing
    gapped = pl.col("first_slot").max() - pl.col("first_slot").min() >= pl.len()
    lists = _gathered(_slot_rows(closing), LIST, gapped.alias("gapped"))
    return stack([closing.filter(pl.col(SLOT_ROW).is_null()).drop(SLOT_ROW), lists]).sort(
        "timestamp", maintain_order=True
    )


def cut_at_gaps(lists: pl.DataFrame, closing: pl.DataFrame) -> pl.DataFrame:
    """Makes each unbroken stretch of slots a list of its own, as a second page is, so that no item changes its slot."""
    if "gapped" not in lists.columns or not lists["gapped"].any():
        return lists.drop("gapped", strict=False)
    gapped = lists.filter("gapped")
    clicks = gapped.select(*LIST, "clicked", *MEASURES).drop_nulls("clicked").explode("clicked", *MEASURES)
    rows = _slot_rows(closing).join(gapped, on=LIST, how="semi", maintain_order="left")
    rows = rows.with_columns(place=pl.int_range(pl.len(), dtype=pl.Int16).over(LIST))
    rows = rows.join(clicks.with_columns(place="clicked"), on=[*LIST, "place"], how="left", maintain_order="left")
    played = pl.col("clicked").is_not_null()
    values = (pl.col("place") - pl.col("place").min()).alias("clicked"), *map(pl.col, MEASURES)
    stretches = _gathered(
        rows.with_columns(stretch=pl.col("first_slot") - pl.col("place")),
        (*LIST, "stretch"),
        *(value.filter(played) for value in values),
    )
    stretches = stretches.with_columns(pl.when(pl.col("clicked").list.len() > 0).then(pl.col("clicked", *MEASURES)))
    whole = lists.filter(pl.col("gapped").ne_missing(True)).drop("gapped")
    return stack([whole, stretches.drop("stretch", "place")]).sort("timestamp", maintain_order=True)


def _slot_rows(closing: pl.DataFrame) -> pl.DataFrame:
    return closing.filter(SLOT_ROW).drop(SLOT_ROW).sort(*LIST, "first_slot")


def _gathered(rows: pl.DataFrame, by: tuple[str, ...], *more: pl.Expr) -> pl.DataFrame:
    packed = [name for name in WIDTHS if name in rows.columns]
    own = [pl.col("item_ids").str.join(SEPARATOR), pl.len().cast(pl.Int16).alias("length"), *more]
    own += [pl.col(name).bin.encode("hex").fill_null(_unknown(name)).str.join("") for name in packed]
    others = pl.exclude(*by, *(column.meta.output_name() for column in own))
    lists = rows.group_by(by, maintain_order=True).agg(others.first(ignore_nulls=True), *own)
    return in_full(lists.with_columns(pl.col(name).str.decode("hex") for name in packed), clip=True)


def _unknown(name: str) -> str:
    return np.full(WIDTHS[name], np.nan, np.float32).tobytes().hex()

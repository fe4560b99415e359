"""Puts the rows of a list that was logged slot by slot together again."""

import numpy as np
import polars as pl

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
    """One row for each list, in time order."""
    if SLOT_ROW not in closing.columns:
        return closing
    lists = _gathered(closing.filter(SLOT_ROW).drop(SLOT_ROW).sort(*LIST, "first_slot"))
    whole = closing.filter(pl.col(SLOT_ROW).is_null()).drop(SLOT_ROW)
    return stack([whole, lists]).sort("timestamp", maintain_order=True)


def _gathered(rows: pl.DataFrame) -> pl.DataFrame:
    packed, slot = [name for name in WIDTHS if name in rows.columns], pl.col("first_slot")
    own = [pl.col("item_ids").str.join(SEPARATOR), pl.len().cast(pl.Int16).alias("length"), slot.alias("slots")]
    own += [pl.col(name).bin.encode("hex").fill_null(_unknown(name)).str.join("") for name in packed]
    own += [pl.col("pinned").str.strip_chars("[]").drop_nulls()] if "pinned" in rows.columns else []
    others = pl.exclude(*LIST, *(column.meta.output_name() for column in own))
    lists = rows.group_by(LIST, maintain_order=True).agg(others.first(ignore_nulls=True), *own)
    slots = pl.col("slots")
    arrays = [pl.when(slots.list.last() - slot >= pl.col("length")).then(_as_json(slots)).alias("slots")]
    if "pinned" in rows.columns:
        arrays.append(pl.when(pl.col("pinned").list.len() > 0).then(_as_json(pl.col("pinned"))).alias("pinned"))
    return in_full(lists.with_columns(*arrays, *(pl.col(name).str.decode("hex") for name in packed)), clip=True)


def _as_json(numbers: pl.Expr) -> pl.Expr:
    return "[" + numbers.cast(pl.List(pl.String)).list.join(",") + "]"


def _unknown(name: str) -> str:
    return np.full(WIDTHS[name], np.nan, np.float32).tobytes().hex()

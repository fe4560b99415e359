"""Finds the plays of lists that are closing. The result depends on event times alone, never on arrival order."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from unskew.columns.arrays import Ints, Keys
from unskew.columns.blocks import stack
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.keys import keys_of, pair_keys
from unskew.columns.loops import compiled
from unskew.columns.ordering import order_of
from unskew.columns.storage.buffer import EventTimeBuffer
from unskew.columns.training_batch import Lists
from unskew.schemas.settings import Settings

PLAY = ("timestamp", "target", "item")
MEASURES = ("played_ms", "duration_ms")
# Stacked under the plays that are found, since a run of marks alone lacks some of these columns.
NO_CLICKS = pl.DataFrame(
    schema={"timestamp": pl.Int64, "counts": pl.Boolean}
    | dict.fromkeys(MEASURES, pl.Float32)
    | {"named": pl.Boolean, "target": pl.UInt64, "item": pl.UInt64, "list": pl.Int64}
)


class Joined(NamedTuple):
    lists: pl.DataFrame  # with `clicked`, the places in each list that were played, and MEASURES for each of those
    named: int  # plays that found the list that they name
    unnamed: int  # plays that name none, and found one
    spent: pl.DataFrame  # a mark for each of those, so that a list that arrives late cannot have it too
    next_play: float  # the time of the first play after these lists


def clicks_of(plays: pl.DataFrame) -> pl.DataFrame:
    """What the join needs of the plays that may be clicks. `target` is the key of the list, or else of the user."""
    if "playlist_id" in plays.columns:
        listed = pl.col("impression_id").is_not_null() if "impression_id" in plays.columns else False
        plays = plays.filter(pl.col("playlist_id").is_null() | listed)
    plays = plays.filter(plays["strength"] > 0)
    users = plays["user"].to_numpy()
    lists = keys_of(plays["impression_id"]) if "impression_id" in plays.columns else np.zeros_like(users)
    return plays.select(
        "timestamp",
        "counts",
        *((pl.col(name) if name in plays.columns else pl.lit(None)).cast(pl.Float32).alias(name) for name in MEASURES),
        named=lists > 0,
        target=np.where(lists > 0, pair_keys(users, lists), users),
        item=keys_of(plays["item_id"]),
    )


def join(
    closing: pl.DataFrame, clicks: EventTimeBuffer, still_open: Iterable[EventTimeBuffer], settings: Settings
) -> Joined:
    lists, window = Lists(closing), settings.join_window_s * 1000
    start, end = lists.time[0], lists.time[-1]
    targets = KeyedTable("targets", room=2 * len(lists))
    rows = targets.touch(np.concatenate([pair_keys(lists.user, keys_of(closing["impression_id"])), lists.user]))
    list_at = np.full(targets.end, -1)
    list_at[rows[: len(lists)]] = np.arange(len(lists))

    found, next_play = [], end + window
    for run in clicks.scan(start - window, end + window):
        times, rows = run["timestamp"].to_numpy(), targets.find(run["target"].to_numpy())
        next_play = min(next_play, times[np.searchsorted(times, end, "right") :][:1].min(initial=next_play))
        if len(ours := np.flatnonzero(rows >= 0)):
            found.append(run[ours].with_columns(list=list_at[rows[ours]]))
    plays = stack([*found, NO_CLICKS])
    if not plays["named"].all():
        plays = stack([plays.filter("named"), _latest_lists(plays.filter(~pl.col("named")), lists, still_open, window)])

    list_of = plays["list"].to_numpy(writable=True)
    place = _places(list_of, plays["item"].to_numpy(writable=True), lists.starts, lists.item)
    matched = (place >= 0) & (np.abs(plays["timestamp"].to_numpy() - lists.time[list_of]) <= window)
    plays = plays.with_columns(clicked=place).filter(matched)
    named, spent = plays.filter("counts")["named"], plays.filter(~plays["named"]).select(*PLAY, "named", spent=True)
    return Joined(_with_clicks(lists, plays, settings), int(named.sum()), int((~named).sum()), spent, float(next_play))


def _latest_lists(
    plays: pl.DataFrame, closing: Lists, still_open: Iterable[EventTimeBuffer], window: float
) -> pl.DataFrame:
    """The plays that name no list, and for which the user's latest list with the item is one of those closing."""

    def slots(lists: Lists, numbers: Ints) -> pl.DataFrame:
        pairs = pair_keys(lists.user[lists.list_of], lists.item)
        wanted = np.flatnonzero(played.find(pairs) >= 0)
        of = lists.list_of[wanted]
        return pl.DataFrame({"pair": pairs[wanted], "timestamp": lists.time[of], "list": numbers[of]})

    if "spent" in plays.columns:
        plays = plays.join(plays.filter("spent"), on=PLAY, how="anti")
    played, users = KeyedTable("played"), KeyedTable("users")
    plays = plays.drop("list").with_columns(pair=pair_keys(plays["target"].to_numpy(), plays["item"].to_numpy()))
    played.touch(plays["pair"].to_numpy())
    shown = [slots(closing, np.arange(len(closing)))]
    plays = plays.join(shown[0], on="pair", how="semi").sort("timestamp")
    users.touch(plays["target"].to_numpy())
    for buffer in still_open if plays.height else ():
        for run in buffer.scan(closing.time[0], plays["timestamp"][-1]):
            later = Lists(run.filter(users.find(run["user"].to_numpy()) >= 0))
            shown.append(slots(later, np.full(len(later), -1)))
    in_order = stack(shown).sort("timestamp", maintain_order=True)
    latest = plays.join_asof(in_order, on="timestamp", by="pair", tolerance=int(window), check_sortedness=False)
    return latest.filter(pl.col("list") >= 0).drop("pair")


def _with_clicks(lists: Lists, plays: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Several plays from one slot are one click, measured by the longest. A loose one names no list."""
    if settings.autoplay_ms:
        surfaces, surface_of = lists.surfaces
        least = np.array([settings.autoplay_ms.get(name, 0) for name in surfaces])[surface_of[plays["list"].to_numpy()]]
        plays = plays.filter(plays["played_ms"].fill_null(0).to_numpy() >= least)
    slots = lists.starts[plays["list"].to_numpy()] + plays["clicked"].to_numpy()
    order = order_of(slots, *(-np.nan_to_num(plays[name].to_numpy(), nan=-1) for name in MEASURES))
    longest = plays[order[np.diff(slots[order], prepend=-1) > 0]]
    loose = [] if longest["named"].all() else [(~pl.col("named")).sum().alias("loose_clicks")]
    by_list = longest.set_sorted("list").group_by("list", maintain_order=True).agg("clicked", *MEASURES, *loose)
    row_of = pl.repeat(None, len(lists), dtype=pl.UInt32, eager=True).scatter(
        by_list["list"], np.arange(by_list.height)
    )
    return lists.frame.with_columns(column.gather(row_of) for column in by_list.drop("list"))


@compiled
def _places(list_of: Ints, items: Keys, starts: Ints, shown: Keys) -> np.ndarray:
    """Where in its list each item first stands, or -1."""
    places = np.full(len(items), -1, np.int16)
    for at, number in enumerate(list_of):
        for slot in range(starts[number], starts[number + 1]):
            if shown[slot] == items[at]:
                places[at] = slot - starts[number]
                break
    return places

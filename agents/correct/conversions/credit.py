"""Credits each conversion to a click, and labels it with that click's propensity."""

import polars as pl

from unskew.agents.route.progress import ORDER
from unskew.columns.arrays import Keys
from unskew.columns.keys import keys_of, pair_keys
from unskew.columns.training_batch import Lists
from unskew.schemas.events import DEFAULT_VALUE
from unskew.schemas.settings import Settings
from unskew.schemas.settings.memory import DAY_MS

# `pair` is the key of the user and the item, and `slot_key` that of the pair and the list's id.
NO_PAST_CLICKS = pl.DataFrame(
    schema=dict.fromkeys(("user", "pair", "slot_key"), pl.UInt64)
    | dict.fromkeys(("shown_at", "clicked_at", "arrived"), pl.Int64)
    | {"impression_id": pl.String, "surface": pl.String, "slot": pl.Int16, "propensity": pl.Float32}
)
NO_CONVERSIONS = pl.DataFrame(
    schema=dict.fromkeys(("user", "pair", "slot_key", "id"), pl.UInt64)
    | dict.fromkeys(("timestamp", "sent", "arrived"), pl.Int64)
    | dict.fromkeys(("user_id", "item_id", "event_id", "impression_id", "action"), pl.String)
    | {"value": pl.Float64, ORDER: pl.Int8}
)


def keyed(events: pl.DataFrame, items: Keys) -> pl.DataFrame:
    """Adds `pair` and `slot_key`, given the key of each row's item."""
    pairs = pair_keys(events["user"].to_numpy(), items)
    return events.with_columns(pair=pairs, slot_key=pair_keys(pairs, keys_of(events["impression_id"])))


def click_keys(lists: Lists) -> Keys:
    """The `slot_key` of each clicked slot."""
    owners = lists.frame["user", "impression_id"][lists.list_of[lists.clicks]]
    return keyed(owners, lists.item[lists.clicks])["slot_key"].to_numpy()


def clicks_of(lists: Lists) -> pl.DataFrame:
    """A row for each time that a slot was clicked. The lists have been corrected."""
    if "click_times" not in lists.frame.columns:
        return NO_PAST_CLICKS
    at = lists.clicks
    slots = lists.frame["user", "impression_id", "surface"][lists.list_of[at]].with_columns(
        times=lists.frame["click_times"].explode(empty_as_null=False, keep_nulls=False),
        slot=lists.slot[at],
        propensity=lists.propensity[at],
    )
    clicks = keyed(slots, lists.item[at]).explode("times").unnest("times")
    return clicks.select(NO_PAST_CLICKS.columns).cast(NO_PAST_CLICKS.schema)


def credited(conversions: pl.DataFrame, clicks: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The fields of their labels, and the `slot_key` of each one's click.

    That is the click in the list that it names, or else the user's latest on the item.
    """
    windows = {action: conversion.window_days * DAY_MS for action, conversion in settings.conversions.items()}
    window = pl.col("action").replace_strict(windows, default=0, return_dtype=pl.Float64)
    in_window = pl.min_horizontal("timestamp", "sent") - pl.max_horizontal("shown_at", "clicked_at") <= window
    clicks = clicks.sort("clicked_at", "slot_key").with_row_index("click")

    def click_for(key: str, latest: pl.Expr) -> pl.Series:
        asking = conversions.with_row_index().with_columns(latest=latest).sort("latest")
        found = asking.join_asof(clicks, left_on="latest", right_on="clicked_at", by=key, check_sortedness=False)
        return found.sort("index").select(pl.when(in_window).then("click")).to_series()

    # A named list is proof enough that the click came first, so there the clocks may disagree.
    by_name = click_for("slot_key", pl.max_horizontal("timestamp", "sent") + int(settings.join_window_s * 1000))
    click = clicks[by_name.fill_null(click_for("pair", pl.col("timestamp")))]
    raw, propensity = conversions["value"].fill_null(DEFAULT_VALUE), click["propensity"].fill_null(1)
    return conversions["user_id", "timestamp", "event_id", "item_id", "action"].with_columns(
        *click["slot_key", "impression_id", "surface", "slot"],
        raw=raw,
        propensity=propensity,
        label=raw / propensity,
        corrections=pl.when(propensity != 1).then(["position"]).otherwise([]),
    )

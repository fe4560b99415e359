"""Users look at lists and click, and the service writes it down."""

from collections.abc import Callable

import numpy as np
import polars as pl

from .ranker import Lists
from .service import Regret, Service, ids
from .world import END

FLAT = np.ones(10)
FALLING = np.arange(1, 11) ** -0.7


def logged(
    lists: Lists,
    curve: np.ndarray,
    *,
    identifiable: bool,
    scored: bool = False,
    rows: np.ndarray | None = None,
    trust: np.ndarray | None = None,
    value: Callable | None = None,
) -> Service:
    """Draws the clicks. `value(users, items)` is what a recommendation is worth, where lasting appeal is not it."""
    world = lists.world
    chance = curve[lists.slots - 1] * lists.appeal
    if rows is not None:
        chance *= rows[lists.fields["row"] - 1, None]
    if trust is not None:
        chance += trust[lists.slots - 1]
    shown = impressions(lists, scored)
    clicked = plays(lists, world.rng.random(chance.shape) < chance)
    live = lists.items[world.live(END - 1)[lists.items]]
    surfaces = shown["surface"].unique().sort() if "surface" in shown.columns else ["default"]
    return Service(
        frames={"impressions": shown, "plays": clicked, "items": world.catalogue()},
        regret=Regret.sample(world.rng, lists.users, live, value or world.appeal),
        identifiable={"position"} if identifiable else set(),
        curves={surface: curve.copy() for surface in surfaces},
        rows=rows,
        trust=trust,
        appeal=lists.appeal.ravel(),
    )


def impressions(lists: Lists, scored: bool) -> pl.DataFrame:
    columns = {
        "impression_id": ids("l", np.arange(len(lists))),
        "timestamp": lists.times,
        "user_id": ids("u", lists.users),
        "item_ids": ids("i", lists.items).reshape(lists.items.shape).arr.to_list(),
    }
    if scored:
        columns["ranker_scores"] = pl.Series(lists.scores).arr.to_list()
    if lists.groups.any():
        groups = [None] * len(lists)
        for index in np.flatnonzero(lists.groups.any(axis=1)):
            groups[index] = [lists.slots[index, lists.groups[index]].tolist()]
        columns["shuffled"] = pl.Series(groups, dtype=pl.List(pl.List(pl.Int64)))
    return pl.DataFrame(columns | lists.fields)


def plays(lists: Lists, clicked: np.ndarray) -> pl.DataFrame:
    index, place = np.nonzero(clicked)
    columns = {
        "event_id": ids("p", np.arange(len(index))),
        "timestamp": lists.times[index] + 2000 * place + lists.world.rng.integers(1000, 3000, len(index)),
        "user_id": ids("u", lists.users[index]),
        "item_id": ids("i", lists.items[index, place]),
        "impression_id": ids("l", index),
    }
    return pl.DataFrame(columns).sort("timestamp", maintain_order=True)

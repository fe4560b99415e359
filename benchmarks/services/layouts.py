"""Services whose pages are not one plain list from slot 1."""

from dataclasses import replace

import numpy as np
import polars as pl

from .clicks import FALLING, logged
from .ranker import Lists, personalised, rank
from .service import best_first, service
from .world import EVENTS, World, sigmoid

ROWS = np.array([1, 0.5, 0.25, 0.12])
SURFACES = np.array(["for_you", "popular", "new", "classics"])


def under_an_advert(rng, size, marked):
    world = World(rng)
    adverts = np.arange(8)
    world.exposure[adverts] = 0
    world.quality[adverts] -= 0.7
    lists = personalised(world, size)
    lists.put_first(np.full(len(lists), True), rng.choice(adverts, len(lists)), marked)
    return logged(lists.shuffle(0.1, start=1), FALLING, identifiable=True)


@service
def advert_first(rng, size):
    """Slot 1 always holds an advert, marked `pinned`. The other slots are shuffled in 10% of lists.

    Breaks the assumption that slot 1 can anchor the curve: only the slots from 2 on can be compared.
    """
    return under_an_advert(rng, size, marked=True)


@service
def advert_first_unmarked(rng, size):
    """As `advert_first`, but nothing marks the advert."""
    return under_an_advert(rng, size, marked=False)


def pages_of_rows(rng, size, shuffled_rows, own_items):
    world = World(rng)
    users, times = (np.repeat(values, 4) for values in world.visits(EVENTS * size / 4))
    surface = np.arange(len(users)) % 4
    candidates = world.candidates(times)
    if own_items:
        candidates += surface[:, None] - candidates % 4
    lists = rank(world, users, times, candidates).shuffle(0.1)
    by_chance = np.repeat(rng.random(len(users) // 4) < shuffled_rows, 4)
    row = np.where(by_chance, best_first(rng.random((len(users) // 4, 4))).ravel(), surface) + 1
    lists.fields |= {"surface": SURFACES[surface], "row": row}
    if shuffled_rows:
        lists.fields["row_shuffled"] = by_chance
    return logged(lists, FALLING, identifiable=True, rows=ROWS.copy())


@service
def carousels(rng, size):
    """Four rows, each a surface with its own items. 10% of pages shuffle their rows, and 10% of lists their items.

    Breaks the assumption that every surface's first slot gets the same attention.
    """
    return pages_of_rows(rng, size, shuffled_rows=0.1, own_items=True)


@service
def carousels_fixed(rng, size):
    """As `carousels`, but rows never move. Only the items that turn up in several rows can compare them."""
    return pages_of_rows(rng, size, shuffled_rows=0, own_items=False)


@service
def paged_feed(rng, size):
    """Five pages of ten, each its own impression, and each shuffled within itself in 20% of visits.

    A fifth of readers leave after each page. Among those who stay, attention falls by 2% a slot, across pages too.
    Breaks the assumption that shuffles link every slot to the first: none crosses a page.
    """
    world, reach = World(rng), 0.8 ** np.arange(5)
    users, times = world.visits(EVENTS * size / reach.sum())
    feed = rank(world, users, times, world.candidates(times, 90), length=50)
    visit, page = np.nonzero(rng.random((len(feed), 1)) < reach)
    in_time = np.argsort(times[visit] + 30_000 * page, kind="stable")
    visit, page = visit[in_time], page[in_time]
    by_slot = (feed.items, feed.appeal, feed.scores, feed.slots, feed.groups)
    pages = (values.reshape(-1, 5, 10)[visit, page] for values in by_slot)
    lists = Lists(world, users[visit], times[visit] + 30_000 * page, *pages, {"first_slot": 10 * page + 1})
    return logged(lists.shuffle(feed.some(0.2)[visit]), 0.98 ** np.arange(50), identifiable=True)


@service
def gaps(rng, size):
    """Adverts fill slots 1, 5 and 9 and are left out of the log. 20% of lists are shuffled.

    Breaks the assumption that a list's slots are consecutive and start at 1.
    """
    slots = np.array([2, 3, 4, 6, 7, 8, 10, 11, 12, 13])
    curve = np.full(13, np.nan)
    curve[slots - 1] = slots**-0.7
    lists = personalised(World(rng), size)
    lists.slots[:] = slots
    lists.fields["slots"] = pl.Series(lists.slots).arr.to_list()
    return logged(lists.shuffle(0.2), curve, identifiable=True)


@service
def varied_lengths(rng, size):
    """Lists hold 4, 7 or 10 items, 10% are shuffled, and the last slot of each gets 1.3 times the attention."""
    lists = personalised(World(rng), size)
    length = rng.choice([4, 7, 10], (len(lists), 1))
    shown, shuffled = lists.slots <= length, lists.some(0.1)
    lists.groups[shuffled] = shown[shuffled]
    lists.sort(np.where(shown, rng.random(shown.shape), -1), shuffled)
    weight = shown * np.where(lists.slots == length, 1.3, 1)
    clicks = logged(replace(lists, appeal=lists.appeal * weight), FALLING, identifiable=True)
    impressions = clicks.frames["impressions"].with_columns(pl.col("item_ids").list.head(pl.lit(length.ravel())))
    return replace(
        clicks,
        frames=clicks.frames | {"impressions": impressions},
        curves={"default": FALLING * weight.mean(axis=0, where=shown)},  # the mean over the lists that have the slot
        appeal=lists.appeal[shown],
    )


@service
def keen_scrollers(rng, size):
    """Users who click more at everything also scroll further, as `seen_slots` shows, and 10% of lists are shuffled."""
    world = World(rng)
    world.keenness *= 2
    lists = personalised(world, size).shuffle(0.1)
    stopping = sigmoid(-2 - 1.5 * world.keenness[lists.users])
    seen = np.minimum(1 + rng.geometric(stopping), 10)  # two items are in view from the start
    lists.fields["seen_slots"] = seen
    lists.appeal *= lists.slots <= seen[:, None]  # so the curve is the attention given that a slot was seen
    return logged(lists, FALLING, identifiable=True)

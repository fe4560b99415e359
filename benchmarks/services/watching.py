"""Services that log how long people watch or listen."""

from dataclasses import replace

import numpy as np
import polars as pl

from .clicks import FALLING, logged
from .ranker import personalised
from .service import Regret, Service, best_first, ids, service
from .world import EVENTS, World, sigmoid


def videos(rng, size, merit_of_length):
    world = World(rng)
    length, craft = rng.normal(0, 1, world.items), rng.normal(0, 0.6, world.items)
    duration = (240_000 * np.exp(0.9 * length)).astype(np.int64)

    def enjoyment(users, items):
        return craft[items] + 0.5 * world.match(users, items)

    def satisfaction(users, items):
        return sigmoid(enjoyment(users, items) + merit_of_length * length[items] - 0.3)

    lists = personalised(world, size)
    clicks = logged(lists, FALLING, identifiable=False, value=lambda u, i: world.appeal(u, i) * satisfaction(u, i))
    plays = clicks.frames["plays"]
    users, items = (plays[name].str.slice(1).cast(pl.Int64).to_numpy() for name in ("user_id", "item_id"))
    completion = sigmoid(enjoyment(users, items) - 0.5 * length[items] + rng.normal(0, 0.8, len(plays)))
    played = (completion * duration[items]).astype(np.int64)
    plays = plays.with_columns(action=pl.lit("play"), played_ms=played, duration_ms=duration[items])
    likes = plays.filter(rng.random(len(plays)) < 0.4 * satisfaction(users, items)).select(
        "user_id",
        "item_id",
        "impression_id",
        event_id=pl.col("event_id") + "-like",
        timestamp=pl.col("timestamp") + pl.col("played_ms").clip(1, 60_000),
        action=pl.lit("like"),
    )
    plays = pl.concat([plays, likes], how="diagonal").sort("timestamp", maintain_order=True)
    return replace(clicks, frames=clicks.frames | {"plays": plays, "items": world.catalogue(duration_ms=duration)})


@service
def long_is_better(rng, size):
    """Long videos really satisfy more, and get more likes. Breaks the assumption that length says nothing of merit."""
    return videos(rng, size, merit_of_length=0.8)


@service
def long_is_not_better(rng, size):
    """A control with the very watch times of `long_is_better`. Only the likes show that length has no merit here."""
    return videos(rng, size, merit_of_length=0.0)


def listening(rng, size, rise, mixing, finished=0.0):
    """Each user's playlist holds the favourite 6 of their 18 tracks. `mixing` is how often those are met elsewhere."""
    world = World(rng, users=1000, base=0.0)
    duration = rng.integers(150_000, 330_000, world.items)
    everyone = np.arange(world.users)[:, None]
    library = best_first(rng.random((world.users, world.items)))[:, :18]
    fondness = world.liking(everyone, library) + rng.normal(0, 0.5, library.shape)
    users, times = world.visits(EVENTS * size)
    place = rng.integers(0, 18, len(users))
    track = best_first(fondness)[users, place]
    items, own = library[users, track], (place < 6) & (rng.random(len(users)) >= mixing)
    log_share = -1.7 + 0.25 * fondness[users, track] + rise * own + rng.normal(0, 0.35, len(users))
    if finished:  # this share of the tracks is nearly always played to the end
        log_share[(items < finished * world.items) & (rng.random(len(users)) < 0.97)] = 0
    plays = {
        "event_id": ids("p", np.arange(len(users))),
        "timestamp": times,
        "user_id": ids("u", users),
        "item_id": ids("i", items),
        "impression_id": pl.Series([None] * len(users), dtype=pl.String),
        "played_ms": (duration[items] * np.exp(np.minimum(log_share, 0))).astype(np.int64),
        "duration_ms": duration[items],
        "playlist_id": ids("playlist ", np.where(own, users, world.users)),
        "playlist_owner_id": ids("u", np.where(own, users, world.users)),  # the last is an editor, who never listens
    }
    return Service(
        frames={"plays": pl.DataFrame(plays), "items": world.catalogue(duration_ms=duration)},
        regret=Regret.sample(rng, users, items, world.appeal),
        identifiable={"own_playlist"} if rise else set(),
        own_playlist=rise,
    )


@service
def own_playlists(rng, size):
    """A control: plays from one's own playlist really run longer, and the same tracks are also met elsewhere."""
    return listening(rng, size, rise=0.3, mixing=0.4)


@service
def playlists_of_favourites(rng, size):
    """Playlists add nothing, but hold favourites, which are played from nowhere else.

    Breaks the assumption that a user's level and an item's level explain how long a play would have run.
    """
    return listening(rng, size, rise=0.0, mixing=0.0)


@service
def playlists_finished_anyway(rng, size):
    """As `own_playlists`, but half of the tracks are nearly always played to their end, and have no room to rise."""
    return listening(rng, size, rise=0.3, mixing=0.4, finished=0.5)

"""Ratings, given in sessions: self-selected, coloured by mood, and pulled by the crowd and by the previous one."""

import numpy as np
import polars as pl
from scipy.linalg import solve_banded

from unskew.evaluation.simulator.world import MEAN_RATING, Array, World, numbered

SESSION_LENGTH = 8
RATING_NOISE = 0.4
CHOICES = 12


def rate(world: World) -> pl.DataFrame:
    """Rating events, with two columns that a service never sees: `honest` (with no pull) and `expected`."""
    scenario, random = world.scenario, world.scenario.random("ratings")
    user, timestamp, mood = _sessions(world, random)
    item = choose(world, user, scenario.self_selection, random)
    expected = world.rating(user, item)
    honest = expected + mood + RATING_NOISE * random.standard_normal(len(user))
    shown = (world.mean_rating(item) + scenario.shown_mean_spread * random.standard_normal(len(user))).round(2)
    rating = _anchor(world, user, timestamp, honest + scenario.conformity * (shown - honest))
    frame = pl.DataFrame(
        {
            "event_id": numbered("rating", len(user)),
            "timestamp": timestamp,
            "user_id": world.user_ids.gather(user),
            "item_id": world.item_ids.gather(item),
            "rating": _on_scale(world, rating),
            "honest": _on_scale(world, honest),
            "expected": expected,
        }
    )
    if scenario.conformity or scenario.shown_mean:
        summary = pl.struct(count=pl.lit(50, pl.Int64), mean=pl.Series(shown), origin=pl.lit("all"))
        frame = frame.with_columns(summary=summary)
    return frame


def choose(world: World, user: Array, strength: float, random: np.random.Generator) -> Array:
    """One item for each user, leaning to the famous and the liked. At strength 0 it is uniformly random."""
    candidates = random.integers(world.scenario.items, size=(len(user), CHOICES))
    leaning = strength * (world.items.fame[candidates] + 0.5 * world.affinity(user[:, None], candidates))
    chosen = np.argmax(leaning + random.gumbel(size=candidates.shape), axis=1)
    return np.asarray(candidates[np.arange(len(user)), chosen])


def _sessions(world: World, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """The user, time and mood of each rating, ordered by user and then time."""
    count = world.scenario.ratings
    session = np.cumsum(random.random(count) < 1 / SESSION_LENGTH)
    sessions = int(session.max(initial=0)) + 1
    elapsed = np.cumsum(1000 + random.exponential(40_000, count)).astype(np.int64)
    elapsed -= elapsed[np.searchsorted(session, session)]
    user = world.draw_users(sessions, random)[session]
    timestamp = np.minimum(world.draw_times(sessions, random)[session] + elapsed, world.scenario.end_ms)
    mood = world.scenario.mood * random.standard_normal(sessions)[session]
    order = np.lexsort((timestamp, user))
    return user[order], timestamp[order], mood[order]


def _anchor(world: World, user: Array, timestamp: Array, rating: Array) -> Array:
    """Add a share of how far the user's previous rating, itself anchored, lay from their usual level."""
    scenario = world.scenario
    if not scenario.anchoring or len(user) < 2:
        return rating
    same_user = user[1:] == user[:-1]
    pull = np.clip(scenario.anchoring * world.users.susceptibility[user[1:]], -0.95, 0.95) * same_user
    if scenario.anchoring_half_life_s:
        pull *= 0.5 ** (np.diff(timestamp) * same_user / 1000 / scenario.anchoring_half_life_s)
    usual = MEAN_RATING + world.users.generosity[user]
    # deviation[n] − pull[n] · deviation[n − 1] is known for every n: a bidiagonal system.
    bands = np.stack([np.ones(len(user)), np.append(-pull, 0)])
    return np.asarray(usual + solve_banded((1, 0), bands, rating - usual))


def _on_scale(world: World, rating: Array) -> Array:
    return rating.round().clip(1, 5) if world.scenario.stars else rating.round(3)

"""What the closed loop adds to the simulated world: a flagged corner of taste, drift, and playlists."""

from dataclasses import replace

import numpy as np
import polars as pl

from unskew.evaluation.scenario import Scenario
from unskew.evaluation.simulator.world import Array, World

LEANING_SHARE = 0.2
ADD_CHANCE = 0.2  # that a play which fully satisfies ends in a playlist


def create_world(scenario: Scenario, flagged_share: float) -> World:
    """The flagged items are those furthest along the first axis of taste, so they are alike, and no better."""
    world = World.create(scenario)
    flagged = np.argsort(np.argsort(-world.items.traits[:, 0])) < round(flagged_share * scenario.items)
    return replace(world, items=replace(world.items, flagged=flagged))


def leaning(world: World) -> Array:
    """Whether each user is in the fifth whose taste most favours flagged items."""
    taste = world.users.taste[:, 0]
    return np.asarray(taste >= np.quantile(taste, 1 - LEANING_SHARE))


def drifted(world: World, user: Array, items: Array, drift: float) -> World:
    """Tastes turn toward the mean of what was shown, less that of the catalogue, and keep their strength."""
    taste, traits = world.users.taste, world.items.traits - world.items.traits.mean(axis=0)
    pull = np.zeros_like(taste)
    np.add.at(pull, user, traits[items].mean(axis=1))
    pull /= np.maximum(np.bincount(user, minlength=len(taste)), 1)[:, None]
    strength = np.linalg.norm(taste, axis=1, keepdims=True)
    turned = taste + drift * strength * pull
    turned *= strength / np.linalg.norm(turned, axis=1, keepdims=True)
    return replace(world, users=replace(world.users, taste=turned))


def additions(world: World, plays: pl.DataFrame, user: Array, item: Array, random: np.random.Generator) -> pl.DataFrame:
    """Playlist edits, for plays by these users of these items."""
    added = plays.filter(random.random(len(user)) < ADD_CHANCE * world.satisfaction(user, item))
    return added.select("timestamp", "user_id", "item_id", playlist_id="user_id", action=pl.lit("add"))


def release_rounds(scenario: Scenario, new_share: float, rounds: int) -> Array:
    """The first round in which each item may be shown. The new ones are chosen by chance."""
    first, new = np.ones(scenario.items), round(new_share * scenario.items)
    first[scenario.random("new items").permutation(scenario.items)[:new]] = np.linspace(2, max(0.75 * rounds, 2), new)
    return first.round()

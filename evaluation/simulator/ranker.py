"""The production ranker: it has a noisy view of the truth, and never reacts to clicks."""

from dataclasses import replace

import numpy as np
import polars as pl

from unskew.evaluation.scenario import Scenario
from unskew.evaluation.simulator.lists import Lists
from unskew.evaluation.simulator.summaries import decorate
from unskew.evaluation.simulator.world import FACTORS, Array, World, as_lists, numbered

JITTER = 0.3  # noise in each request, which shows the same item to the same user in several slots
CANDIDATES_AT_ONCE = 200_000


def ranker_view(world: World, version: int) -> World:
    """The world as that version believes it to be. Its errors last, as a trained model's do."""
    random, noise = world.scenario.random(f"ranker {version}"), world.scenario.ranker_noise[version]

    def blur(truth: Array, scale: float) -> Array:
        return np.asarray(truth + noise * scale * random.standard_normal(truth.shape, np.float32))

    users = replace(world.users, taste=blur(world.users.taste, 1))
    items = replace(world.items, traits=blur(world.items.traits, FACTORS**-0.5), allure=blur(world.items.allure, 1))
    return replace(world, users=users, items=items)


def rank(world: World) -> Lists:
    scenario, random = world.scenario, world.scenario.random("lists")
    count, versions = scenario.lists, len(scenario.ranker_noise)
    user, timestamp = world.draw_users(count, random), world.draw_times(count, random)
    surface = random.integers(len(scenario.first_curves), size=count)
    context = np.where(
        random.random(count) < scenario.context_share, random.integers(scenario.contexts, size=count), -1
    )
    items, scores = _best_items(world, user, timestamp, context, random)
    order, shuffled = randomise(scenario, count, scenario.random("shuffles"))
    items, scores = np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
    logged = {"shuffled": shuffled, "ranker": pl.Series([f"v{n + 1}" for n in range(versions)]).gather(user % versions)}
    if scenario.ranker_scores:
        logged["ranker_scores"] = as_lists(pl.Series(scores.ravel().round(4)), scenario.slots)
    if scenario.context_share:
        logged["context"] = numbered("chart", scenario.contexts).extend_constant(None, 1).gather(context)
    return decorate(world, Lists(user, items, timestamp, surface, logged=logged))


def draw_candidates(scenario: Scenario, timestamp: Array, each: int, random: np.random.Generator) -> Array:
    """Distinct items for a list at each time: one from each residue class, which needs no pass over the catalogue."""
    each = min(each, scenario.items)
    residue = np.arange(each)
    members = (scenario.items - residue + each - 1) // each
    draws = random.random((len(timestamp), each))
    if not scenario.zipf:
        return np.asarray(residue + each * (draws * members).astype(np.int64))
    elapsed = (timestamp[:, None] - scenario.start_ms) / (scenario.end_ms - scenario.start_ms)
    newest, age = scenario.turnover * elapsed * members + residue / each, (members + 1) ** draws - 1
    return np.asarray(residue + each * ((newest.astype(np.int64) - age.astype(np.int64)) % members))


def randomise(scenario: Scenario, count: int, random: np.random.Generator) -> tuple[Array, pl.Series]:
    """For each list, the rank shown in each slot, and the `shuffled` value to log."""
    designs = _designs(scenario)
    order = np.tile(np.arange(scenario.slots), (count, 1))
    design = np.full(count, -1)
    if designs:
        chosen = random.random(count) < scenario.shuffled_share
        design[chosen] = random.integers(len(designs), size=chosen.sum())
    for number, groups in enumerate(designs):
        rows = np.flatnonzero(design == number)
        for group in groups:
            cells = np.ix_(rows, np.array(group) - 1)
            order[cells] = random.permuted(order[cells], axis=1)
    return order, pl.Series([*designs, None], dtype=pl.List(pl.List(pl.Int64))).gather(design)


def _designs(scenario: Scenario) -> list[list[list[int]]]:
    depth = min(scenario.shuffle_depth or scenario.slots, scenario.slots)
    if scenario.shuffle == "randpair":
        return [[[1, slot]] for slot in range(2, depth + 1)]
    if scenario.shuffle == "fairpairs":
        return [[[slot, slot + 1] for slot in range(first, depth, 2)] for first in (1, 2) if first < depth]
    return [[list(range(1, depth + 1))]] if depth > 1 else []


def _best_items(
    world: World, user: Array, timestamp: Array, context: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    scenario = world.scenario
    slots, each = scenario.slots, max(scenario.candidates, scenario.slots)
    charts = draw_candidates(scenario, np.full(scenario.contexts, scenario.start_ms), each, random)
    items, scores = np.empty((len(user), slots), np.int64), np.empty((len(user), slots))
    for version in range(len(scenario.ranker_noise)):
        view, served = ranker_view(world, version), np.flatnonzero(user % len(scenario.ranker_noise) == version)
        for rows in np.array_split(served, 1 + len(served) * each // CANDIDATES_AT_ONCE):
            candidates = draw_candidates(scenario, timestamp[rows], each, random)
            believed = view.appeal_logit(user[rows, None], candidates)
            chart = context[rows] >= 0
            candidates[chart] = charts[context[rows][chart]]
            believed[chart] = view.items.allure[candidates[chart]]
            believed += JITTER * random.standard_normal(believed.shape, np.float32)
            best = np.argsort(-believed, axis=1)[:, :slots]
            items[rows], scores[rows] = np.take_along_axis(candidates, best, 1), np.take_along_axis(believed, best, 1)
    return items, scores

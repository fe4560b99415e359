"""Runs one arm of the loop, a round at a time."""

from collections.abc import Iterator

import msgspec
import numpy as np
import polars as pl

from unskew.evaluation.loop import measures, people
from unskew.evaluation.loop.design import Arm, Loop
from unskew.evaluation.loop.drivers import BiasedMF, Driver, Product
from unskew.evaluation.scenario import Scenario
from unskew.evaluation.simulator import behaviour
from unskew.evaluation.simulator.lists import Lists
from unskew.evaluation.simulator.truth import Signal, Truth
from unskew.evaluation.simulator.world import Array, World
from unskew.schemas.settings import Settings
from unskew.serving.shuffle import shuffle

DRAWS_AT_ONCE = 2_000_000


def run(
    scenario: Scenario, loop: Loop, arm: Arm, settings: Settings, driver: Driver | None = None
) -> Iterator[dict[str, float]]:
    """The measures of each round. The first round's lists are random, since nothing has been learnt."""
    world = people.create_world(scenario, loop.flagged_share)
    settings = msgspec.structs.replace(settings, serving=msgspec.structs.replace(settings.serving, flags=("flagged",)))
    driver = driver or (BiasedMF(world) if arm.scores == "biased-mf" else Product(world, arm, settings))
    is_leaning, ranks = people.leaning(world), np.ones((scenario.users, scenario.items), np.float32)
    released = people.release_rounds(scenario, loop.new_share, loop.rounds)
    ranks[:, released > 1] = np.inf
    times = np.array_split(world.draw_times(scenario.lists, scenario.random("loop times")), loop.rounds)
    for number, timestamps in enumerate(times, 1):
        random = scenario.random(f"round {number}")  # the same in every arm, so that their differences are not luck
        user = world.draw_users(len(timestamps), random)
        items = _draw(ranks, user, scenario.slots, loop.sharpness, random)
        lists = _as_shown(world, Lists(user, items, timestamps, id_prefix=f"r{number}-"), arm, random)
        clicks = behaviour.click(world, lists, random)
        driver.learn(lists, clicks, _events(world, lists, clicks, arm, random))
        ranks = _ranks(driver, scenario, released <= number + 1)
        found = {"new_found": _found(world, ranks, released > 1)} if loop.new_share else {}
        yield {"round": number, "regret": _regret(world, ranks)} | measures.of_lists(world, lists, is_leaning) | found
        world = people.drifted(world, user, lists.items, loop.drift)


def _ranks(driver: Driver, scenario: Scenario, is_out: Array) -> Array:
    """Each item's rank for each user, from 1, and infinite for one that must not be shown."""
    ranks = np.full((scenario.users, scenario.items), np.inf, np.float32)
    for user in range(scenario.users):
        order = driver.order(user)
        order = order[is_out[order]]
        ranks[user, order] = np.arange(1, len(order) + 1)
    return ranks


def _draw(ranks: Array, user: Array, slots: int, sharpness: float, random: np.random.Generator) -> Array:
    """Plackett–Luce on ranks, not scores, so that one sharpness means the same for scores on any scale."""
    costs = np.where(np.isinf(ranks), np.inf, sharpness * np.log(np.minimum(ranks, ranks.shape[1])))
    lists = []
    for part in np.array_split(user, 1 + len(user) * ranks.shape[1] // DRAWS_AT_ONCE):
        noisy = costs[part] + np.log(random.standard_exponential((len(part), ranks.shape[1]), np.float32) + 1e-30)
        best = np.argpartition(noisy, slots - 1, axis=1)[:, :slots]
        lists.append(np.take_along_axis(best, np.take_along_axis(noisy, best, 1).argsort(axis=1), 1))
    return np.concatenate(lists)


def _as_shown(world: World, lists: Lists, arm: Arm, random: np.random.Generator) -> Lists:
    scenario = world.scenario
    share, depth = max(arm.shuffled_share, scenario.shuffled_share), max(scenario.shuffle_depth or scenario.slots, 2)
    shuffled = [
        shuffle(items, f"{scenario.seed}/{lists.id_prefix}{n}", share=share, method=scenario.shuffle, depth=depth)
        for n, items in enumerate(lists.items.tolist())
    ]
    groups = pl.Series([groups or None for _, groups in shuffled], dtype=pl.List(pl.List(pl.Int64)))
    surface = random.integers(len(scenario.first_curves), size=len(shuffled))
    shown = np.array([items for items, _ in shuffled])
    logged = {"shuffled": groups, "ranker": pl.repeat(arm.ranker, len(shown), eager=True)}
    return Lists(lists.user, shown, lists.timestamp, surface, logged=logged, id_prefix=lists.id_prefix)


def _events(
    world: World, lists: Lists, clicks: Array, arm: Arm, random: np.random.Generator
) -> dict[str, pl.DataFrame]:
    events = {"impressions": lists.frame(world), "plays": behaviour.play(world, lists, clicks, random)}
    if "anchors" in arm.policies:
        row, slot = np.nonzero(clicks)
        events["playlists"] = people.additions(world, events["plays"], lists.user[row], lists.items[row, slot], random)
    return events


def _regret(world: World, ranks: Array) -> float:
    return Truth(world, pl.DataFrame(), None).regret(-ranks, signal=_signal(world), top=_top(world))


def _found(world: World, ranks: Array, is_new: Array) -> float:
    """Of the new items in users' true top tens, the share that is in the top tens that they are given."""
    users, items = np.ogrid[: len(ranks), : len(is_new)]
    true = Truth(world, pl.DataFrame(), None).of(_signal(world), users, items)
    deserving = is_new & (true >= np.sort(true)[:, [-_top(world)]])
    return float((deserving & (ranks <= _top(world))).sum() / np.maximum(deserving.sum(), 1))


def _signal(world: World) -> Signal:
    """The truth is what the service logs: appeal × satisfaction if it has watch time, and else appeal."""
    return "value" if world.scenario.watch_time else "appeal"


def _top(world: World) -> int:
    return min(10, world.scenario.items - 1)

"""A production ranker with lasting errors, the log that it leaves, and fresh visits on which to judge a re-ranker."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from .clicks import FALLING, impressions, plays
from .ranker import Lists
from .service import best_first, ids, listed_in, take
from .world import DAY, END, START, World, sigmoid

REQUESTS, CANDIDATES = 2000, 40
NOW = END + 60_000  # after the last play
LOGGED, FRESH = slice(-REQUESTS), slice(-REQUESTS, None)


@dataclass(frozen=True)
class Requests:
    """Visits just after the log's end. Candidates are in random order, so that tied scores choose at random."""

    user_ids: pl.Series
    item_ids: pl.Series  # visits × candidates, flattened
    scores: np.ndarray  # visits × candidates, on the scale that production logs
    rankers: list[str | None]
    appeal: np.ndarray  # visits × candidates: the chance of a click in slot 1, at full attention
    timestamp: int = NOW

    def regret(self, scores: np.ndarray) -> float:
        """What the scores' top tens miss of the best ones' gain over chance: 0 is perfect, and 1 is random."""
        order = best_first(np.asarray(scores, dtype=float).reshape(self.appeal.shape))
        chosen, best = take(self.appeal, order[:, :10]).mean(), np.sort(self.appeal)[:, -10:].mean()
        return float((best - chosen) / (best - self.appeal.mean()))


@dataclass(frozen=True)
class Reranked:
    frames: dict[str, pl.DataFrame]
    requests: Requests
    item_appeal: pl.DataFrame  # live items that were shown, with their appeal at the end over all users and intents


@dataclass
class Visits:
    """The logged visits in order of time, and then the requests."""

    world: World
    users: np.ndarray
    times: np.ndarray
    items: np.ndarray  # visits × candidates, like `liking`
    liking: np.ndarray

    @classmethod
    def of(cls, world: World, users: np.ndarray, times: np.ndarray, items: np.ndarray) -> Visits:
        items = world.rng.permuted(items, axis=1)
        return cls(world, users, times, items, world.liking(users[:, None], items))

    def belief(self, on_items: float = 0.9, on_taste: float = 0.22, noise: float = 0.3) -> np.ndarray:
        """Liking as one version of the ranker sees it. Each call draws other lasting errors."""
        world, rng = self.world, self.world.rng
        belief = self.liking + rng.normal(0, on_items, world.items)[self.items] + rng.normal(0, noise, self.items.shape)
        for errors, trait in zip(rng.normal(0, on_taste, world.tastes.shape).T, world.traits.T, strict=True):
            belief += errors[self.users, None] * trait[self.items]
        return belief

    def last(self, share: float) -> np.ndarray:
        """Marks the last share of the logged visits, and the requests."""
        return np.arange(len(self.users)) >= (1 - share) * (len(self.users) - REQUESTS)


def arrivals(world: World, count: float, lists_each: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The users and times of `count` logged lists, and then of the requests."""
    users, times = (np.repeat(values, lists_each) for values in world.visits(count / lists_each))
    return np.append(users, world.visits(REQUESTS)[0]), np.append(times, np.full(REQUESTS, NOW))


def distinct(world: World, times: np.ndarray, allowed: np.ndarray | bool = True) -> np.ndarray:
    """Live items for each visit, drawn by exposure and without repeats."""
    drawn, days = np.zeros((len(times), CANDIDATES), dtype=np.int64), (times - START) // DAY
    for day in np.unique(days):
        weight = world.exposure * world.live(START + day * DAY) * allowed
        rows = np.flatnonzero(days == day)
        again = np.ones((len(rows), CANDIDATES), dtype=bool)
        while len(rows):
            items = drawn[rows]
            items[again] = world.rng.choice(world.items, again.sum(), p=weight / weight.sum())
            items.sort()
            drawn[rows], again = items, np.diff(items, prepend=-1) == 0
            rows, again = rows[again.any(axis=1)], again[again.any(axis=1)]
    return drawn


def visited(world: World, count: float) -> Visits:
    users, times = arrivals(world, count)
    return Visits.of(world, users, times, distinct(world, times))


def mean_appeal(world: World, shift: np.ndarray | float = 0.0, intent: float = 0.0) -> np.ndarray:
    """Each item's appeal over all users, by quadrature, since an item's liking is normal among them."""
    users = np.column_stack([world.keenness, world.tastes])
    loadings = np.column_stack([np.ones(world.items), world.traits])
    mean = world.base + world.quality + world.overlooked + shift + loadings @ users.mean(axis=0)
    spread = np.sqrt((loadings @ np.cov(users.T, bias=True) * loadings).sum(axis=1) + intent**2)
    points, weights = np.polynomial.hermite_e.hermegauss(21)
    return sigmoid(mean[:, None] + spread[:, None] * points) @ weights / weights.sum()


def served(
    visits: Visits,
    scores: np.ndarray,
    ranker: np.ndarray | str | None = "v1",
    *,
    shuffled: float = 0.05,
    surface: np.ndarray | None = None,
    attention: np.ndarray | float = 1.0,
    item_appeal: np.ndarray | None = None,
) -> Reranked:
    """Shows the best ten by `scores` and draws the clicks. `surface` and `attention` are for the logged lists alone."""
    world, rankers = visits.world, np.broadcast_to(ranker, len(scores))
    order = best_first(scores[LOGGED])[:, :10]
    items, liking, shown = (take(values[LOGGED], order) for values in (visits.items, visits.liking, scores))
    slots = np.tile(np.arange(1, 11), (len(order), 1))
    lists = Lists(world, visits.users[LOGGED], visits.times[LOGGED], items, sigmoid(liking), shown, slots, slots < 0)
    if ranker is not None:
        lists.fields["ranker"] = pl.Series(rankers[LOGGED].tolist())
    if surface is not None:
        lists.fields["surface"] = surface
    lists.shuffle(shuffled)
    clicked = world.rng.random(slots.shape) < FALLING * lists.appeal * np.reshape(attention, (-1, 1))
    judged = np.intersect1d(items, np.flatnonzero(world.live(NOW)))
    item_appeal = mean_appeal(world) if item_appeal is None else item_appeal
    return Reranked(
        frames={"impressions": impressions(lists, True), "plays": plays(lists, clicked), "items": world.catalogue()},
        requests=Requests(
            user_ids=ids("u", visits.users[FRESH]),
            item_ids=ids("i", visits.items[FRESH]),
            scores=scores[FRESH].copy(),
            rankers=rankers[FRESH].tolist(),
            appeal=sigmoid(visits.liking[FRESH]),
        ),
        item_appeal=pl.DataFrame({"item_id": ids("i", judged), "appeal": item_appeal[judged]}),
    )


RERANKED: dict[str, Callable[..., Reranked]] = {}
reranked = listed_in(RERANKED)

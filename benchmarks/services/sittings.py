"""Users sit down three times and rate ten items each time, in whole points from 1 to 10."""

import numpy as np
import polars as pl

from .service import Regret, Service, best_first, ids, take
from .world import DAYS, END, EVENTS, START, World

FILMS, SERIES, LENGTH, SITTINGS = 600, 40, 10, 3


class Sittings:
    """Who rates what and when. The catalogue holds films and then series, each of ten episodes."""

    def __init__(
        self,
        rng: np.random.Generator,
        size: float,
        choosiness: float = 0.0,
        assigned: float = 0.0,
        on_offer: int = FILMS,
    ) -> None:
        users = round(EVENTS * size / (LENGTH * SITTINGS))
        self.rng, self.world = rng, World(rng, users, FILMS + SERIES * LENGTH, base=5.6)
        self.fame = self.world.quality + self.world.overlooked + rng.normal(0, 0.3, self.world.items)
        self.world.traits[FILMS:] = np.repeat(self.world.traits[FILMS::LENGTH], LENGTH, axis=0)
        self.world.quality[FILMS:] = np.repeat(self.world.quality[FILMS::LENGTH], LENGTH)
        everyone, films = np.arange(users)[:, None], np.arange(on_offer)
        wish = 0.5 * self.fame[films] + choosiness * self.world.liking(everyone, films)
        by_lot = rng.random(wish.shape) < assigned * LENGTH * SITTINGS / on_offer
        chosen = best_first(np.where(by_lot, np.inf, wish + rng.gumbel(size=wish.shape)))[:, : LENGTH * SITTINGS]
        chosen = rng.permuted(chosen, axis=1)
        self.items, self.assigned = chosen.reshape(-1, LENGTH), take(by_lot, chosen).reshape(-1, LENGTH)
        self.users = np.repeat(everyone, SITTINGS, axis=0)
        pauses = rng.integers(5000, 60_000, self.items.shape)
        self.times = rng.integers(START, END - 600_000, self.users.shape) + pauses.cumsum(axis=1)
        self.whim = rng.normal(0, 0.7, self.items.shape)  # what no model of users and items could predict

    def honest(self) -> np.ndarray:
        return self.world.liking(self.users, self.items) + self.whim

    def sort(self, keys: np.ndarray) -> Sittings:
        order = best_first(keys)
        self.items, self.whim = take(self.items, order), take(self.whim, order)
        return self

    def with_moods(self) -> Sittings:
        self.whim += self.rng.normal(0, 0.4, self.users.shape)
        return self

    def with_series(self, share: float) -> Sittings:
        """Gives some sittings to one series in order. A viewer's feeling for it drifts from episode to episode."""
        series = best_first(self.rng.random((self.world.users, SERIES)))[:, :SITTINGS].reshape(-1, 1)
        which = self.rng.random(len(series)) < share
        self.items[which] = (FILMS + series * LENGTH + np.arange(LENGTH))[which]
        self.whim[which] += self.rng.normal(0, 0.25, self.items.shape).cumsum(axis=1)[which]
        return self


def points(opinion: np.ndarray) -> np.ndarray:
    return np.clip(np.round(opinion), 1, 10)


def anchored_points(sittings: Sittings, anchoring: float) -> np.ndarray:
    """Each rating takes up a share of the one before it in the same sitting."""
    world, honest = sittings.world, sittings.honest()
    usual = honest.mean() + world.keenness[sittings.users[:, 0]]
    ratings = points(honest)
    for k in range(1, LENGTH):
        ratings[:, k] = points(honest[:, k] + anchoring * (ratings[:, k - 1] - usual))
    return ratings


def beside_running_mean(sittings: Sittings, conformity: float, memory: float = 1.0) -> tuple[np.ndarray, pl.Series]:
    """Ratings and the summaries beside them, which are refreshed daily. `memory` is the weight that a day leaves."""
    world, honest, powers = sittings.world, sittings.honest(), np.arange(4)
    quality = world.base + world.quality + world.overlooked
    earlier = points(quality[:, None] + sittings.rng.normal(0, 1.1, (world.items, 2)))
    sums = (earlier[..., None] ** powers).sum(axis=1)
    ratings, shown = np.empty(honest.shape), np.empty((*honest.shape, 4))
    days = (sittings.times - START) * DAYS // (END - START)
    for day in range(DAYS):
        today = days == day
        items = sittings.items[today]
        shown[today] = sums[items]
        ratings[today] = points(honest[today] + conformity * (sums[items, 1] / sums[items, 0] - honest[today]))
        sums *= memory
        np.add.at(sums, items, ratings[today][:, None] ** powers)
    return ratings, summaries(shown.reshape(-1, 4), "all")


def beside_sample_mean(sittings: Sittings, conformity: float, sample: int = 5) -> tuple[np.ndarray, pl.Series]:
    """Ratings and the summaries beside them, each of a fresh sample of the item's ratings from earlier days."""
    world, honest, rng = sittings.world, sittings.honest(), sittings.rng
    quality = world.base + world.quality + world.overlooked
    earlier = points(quality[:, None] + rng.normal(0, 1.1, (world.items, 2 * sample))).tolist()
    ratings, shown = np.empty(honest.shape), np.empty((*honest.shape, sample))
    days = (sittings.times - START) * DAYS // (END - START)
    for day in range(DAYS):
        today = days == day
        items = sittings.items[today]
        counts = np.array([len(given) for given in earlier])
        size, start = counts[items, None], (counts.cumsum() - counts)[items, None]
        keys = np.where(np.arange(counts.max()) < size, rng.random((len(items), counts.max())), np.inf)
        shown[today] = np.concatenate(earlier)[start + np.argpartition(keys, sample)[:, :sample]]
        ratings[today] = points(honest[today] + conformity * (shown[today].mean(axis=1) - honest[today]))
        for item, rating in zip(items, ratings[today], strict=True):
            earlier[item].append(rating)
    return ratings, summaries((shown.reshape(-1, sample, 1) ** np.arange(4)).sum(axis=1), "all")


def summaries(sums: np.ndarray, origin: str) -> pl.Series:
    """From the sums of the ratings' powers 0 to 3."""
    mean, square, cube = (sums[:, 1:] / sums[:, :1]).T
    variance = np.maximum(square - mean**2, 0)
    skewness = (cube - 3 * mean * variance - mean**3) / np.maximum(variance, 0.01) ** 1.5
    columns = {"count": np.ceil(sums[:, 0]).astype(np.int64), "mean": mean, "variance": variance, "skewness": skewness}
    return pl.DataFrame(columns).with_columns(pl.col(pl.Float64).round(3), origin=pl.lit(origin)).to_struct()


def rated(
    sittings: Sittings,
    ratings: np.ndarray,
    anchoring: float = 0.0,
    conformity: float = 0.0,
    **fields: pl.Series | np.ndarray,
) -> Service:
    columns = {
        "event_id": ids("r", np.arange(ratings.size)),
        "timestamp": sittings.times.ravel(),
        "user_id": ids("u", np.repeat(sittings.users, LENGTH)),
        "item_id": ids("i", sittings.items),
        "rating": ratings.ravel(),
    }
    frame = pl.DataFrame(columns | fields).sort("timestamp", maintain_order=True)
    return Service(
        frames={"ratings": frame, "items": sittings.world.catalogue()},
        regret=Regret.sample(sittings.rng, sittings.users, sittings.items, sittings.world.liking),
        identifiable={name for name, planted in (("anchoring", anchoring), ("conformity", conformity)) if planted},
        anchoring=anchoring,
        conformity=conformity,
    )

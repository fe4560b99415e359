"""What a simulated service hands over: its logs, and the truth that was planted in them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

Score = Callable[[pl.Series, pl.Series], np.ndarray]
JUDGED_USERS = 300
JUDGED_PAIRS = 300_000


@dataclass(frozen=True)
class Regret:
    """Called with a score, gives the share of the best top ten's true value that the score's top ten misses."""

    users: np.ndarray
    items: np.ndarray
    value: np.ndarray  # users × items

    @classmethod
    def sample(cls, rng: np.random.Generator, users: np.ndarray, items: np.ndarray, value: Callable) -> Regret:
        items = rng.permutation(np.unique(items))  # so that tied scores choose at random
        users = rng.permutation(np.unique(users))[: min(JUDGED_USERS, JUDGED_PAIRS // len(items))]
        return cls(users, items, value(users[:, None], items[None, :]))

    def __call__(self, score: Score) -> float:
        users, items = np.repeat(self.users, len(self.items)), np.tile(self.items, len(self.users))
        scores = np.asarray(score(ids("u", users), ids("i", items)), dtype=float).reshape(self.value.shape)
        chosen = take(self.value, best_first(scores)[:, :10]).sum(axis=1)
        best = np.sort(self.value)[:, -10:].sum(axis=1)
        return float(np.mean(1 - chosen / best))


@dataclass(frozen=True)
class Service:
    """A logged slot is clicked with chance `curves[surface][slot - 1] * rows[row - 1] * appeal + trust[slot - 1]`.

    Where attention depends on a list's length, the curve is its mean over the lists that have the slot.
    A planted value is None where the service has no events that could show it.
    """

    frames: dict[str, pl.DataFrame]
    regret: Regret
    identifiable: set[str] = field(default_factory=set)  # the biases that these logs allow one to correct
    curves: dict[str, np.ndarray] = field(default_factory=dict)  # NaN where a slot never holds a logged item
    rows: np.ndarray | None = None
    trust: np.ndarray | None = None
    appeal: np.ndarray | None = None  # one for each logged slot, in the order of the impressions; 0 if never in view
    anchoring: float | None = None
    conformity: float | None = None
    own_playlist: float | None = None


def listed_in(services: dict[str, Callable]) -> Callable:
    """A decorator that lists a service there under its function's name, as a function of `size` and `seed`."""

    def listed(build: Callable[[np.random.Generator, float], object]) -> Callable:
        def seeded(size: float = 1, seed: int = 0) -> object:
            return build(np.random.default_rng(seed), size)

        seeded.__name__, seeded.__doc__ = build.__name__, build.__doc__
        services[build.__name__] = seeded
        return seeded

    return listed


SERVICES: dict[str, Callable[..., Service]] = {}
service = listed_in(SERVICES)


def ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(np.ravel(numbers)).cast(pl.String)


def best_first(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, axis=1, kind="stable")


def take(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, order, axis=1)

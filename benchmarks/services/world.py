"""Users, items and how much each likes each, over four weeks."""

import numpy as np
import polars as pl

from .service import ids

START = 1_772_409_600_000  # 2 March 2026
HOUR = 3_600_000
DAY = 24 * HOUR
DAYS = 28
END = START + DAYS * DAY
EVENTS = 60_000


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def moments(rng: np.random.Generator, count: float) -> np.ndarray:
    return np.sort(rng.integers(START, END, round(count)))


class World:
    """Liking is on the scale of log odds. The service's ranker knows most of it, and is blind to the rest."""

    def __init__(self, rng: np.random.Generator, users: int = 2000, items: int = 400, base: float = -2.4) -> None:
        self.rng, self.users, self.items, self.base = rng, users, items, base
        self.activity = rng.lognormal(0, 0.7, users)
        self.keenness = rng.normal(0, 0.3, users)
        self.tastes = rng.normal(0, 0.35, (users, 4))
        self.traits = rng.normal(0, 1, (items, 4))
        self.quality = rng.normal(0, 0.55, items)
        self.overlooked = rng.normal(0, 0.3, items)  # quality that the ranker does not know of
        self.exposure = rng.lognormal(0, 0.5, items)  # how readily an item becomes a candidate
        self.born, self.gone = np.full(items, START), np.full(items, END + DAY)

    def match(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return sum(self.tastes[users, k] * self.traits[items, k] for k in range(self.traits.shape[1]))

    def known(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.base + self.keenness[users] + self.quality[items] + self.match(users, items)

    def liking(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.known(users, items) + self.overlooked[items]

    def appeal(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return sigmoid(self.liking(users, items))

    def live(self, time: int) -> np.ndarray:
        return (self.born <= time) & (time < self.gone) & (self.exposure > 0)

    def visits(self, count: float) -> tuple[np.ndarray, np.ndarray]:
        """Who came and when, in order of time."""
        times = moments(self.rng, count)
        return self.rng.choice(self.users, len(times), p=self.activity / self.activity.sum()), times

    def candidates(self, times: np.ndarray, count: int = 30) -> np.ndarray:
        """Live items for each visit, drawn by exposure. A row may hold an item twice."""
        drawn, days = np.empty((len(times), count), dtype=np.int64), (times - START) // DAY
        for day in np.unique(days):
            today, weight = days == day, self.exposure * self.live(START + day * DAY)
            drawn[today] = self.rng.choice(self.items, (today.sum(), count), p=weight / weight.sum())
        return drawn

    def catalogue(self, **columns: np.ndarray) -> pl.DataFrame:
        entries = {"item_id": ids("i", np.arange(self.items)), "timestamp": self.born, **columns}
        return pl.DataFrame(entries).filter(pl.col("timestamp") < END).sort("timestamp", maintain_order=True)

"""What the model adds to a production ranker, and how well it knows its own errors, on the services in `services`.

python benchmarks/reranking.py [SERVICE ...] [--seeds 3] [--size 1]
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from accuracy_parts.measures import trained
from estimates import Row
from robustness import main
from services import RERANKED

from unskew.agents.learn.trainer import Trainer
from unskew.columns.keys import keys_of
from unskew.columns.state import State
from unskew.schemas.settings import Settings

RATIOS = {"sparse": 0.75, "changing_intent": 0.55, "dense": 0.4}  # the most regret, over production's. Else 1
COVERED = 0.85, 0.99


@dataclass
class Outcome:
    """One run. `course` has the re-ranked regret over production's before each batch, and then at the end."""

    service: object
    trainer: Trainer
    course: list[float]

    @classmethod
    def of(cls, name, size=1, seed=0):
        outcome = cls(RERANKED[name](size, seed), Trainer(State(), Settings()), [])
        for _ in trained(outcome.trainer, outcome.service.frames):
            outcome.course.append(outcome.reranked / outcome.production)
        outcome.course.append(outcome.reranked / outcome.production)
        return outcome

    @property
    def pairs(self):
        asked = self.service.requests
        visit = np.repeat(np.arange(len(asked.user_ids)), asked.scores.shape[1])
        ranked = {"ranker_score": asked.scores.ravel(), "ranker": pl.Series(asked.rankers, dtype=str).gather(visit)}
        return pl.DataFrame({"user_id": asked.user_ids.gather(visit), "item_id": asked.item_ids} | ranked)

    @property
    def production(self):
        return self.service.requests.regret(self.service.requests.scores)

    @property
    def reranked(self):
        return self.service.requests.regret(self.trainer.model.predict_many(self.pairs))

    @property
    def alone(self):
        """The regret of `score` without the caller's."""
        users, items = map(keys_of, self.pairs["user_id", "item_id"])
        return self.service.requests.regret(self.trainer.predict(users, items)["score"])

    @property
    def coverage(self):
        """How often an item's mean appeal over all users is within two `uncertainty` of its `score`."""
        items = self.trainer.item_records(self.trainer.items.live()).drop("appeal")
        items = items.join(self.service.item_appeal, on="item_id")
        return ((items["score"] - items["appeal"]).abs() <= 2 * items["uncertainty"]).mean()


def rows(seeds, names=RERANKED, size=1):
    for name in names:
        runs = [Outcome.of(name, size, seed) for seed in range(seeds)]
        production, alone, reranked = np.mean([(one.production, one.alone, one.reranked) for one in runs], axis=0)
        ratio, worst, most = reranked / production, max(max(one.course) for one in runs), RATIOS.get(name, 1)
        measured = f"{production:.3f}, alone {alone:.3f}, re-ranked {reranked:.3f}: {ratio:.2f}, at worst {worst:.3f}"
        yield Row(f"{name}, production's regret", measured, f"{most}, at worst 1", bool(ratio <= most and worst <= 1))
        if name in ("sparse", "dense", "changing_intent", "never_shuffled"):
            covered = np.mean([one.coverage for one in runs])
            met = bool(COVERED[0] <= covered <= COVERED[1])
            yield Row(f"{name}, within two `uncertainty`", f"{covered:.0%}", "85 to 99%", met)


if __name__ == "__main__":
    main(rows, RERANKED, __doc__)

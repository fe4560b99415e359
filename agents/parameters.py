"""What `learn` announces to every worker: the parameters of the corrections, how far it has got, and the status."""

from collections.abc import Iterable

import orjson

from unskew.agents.batch_sizes import LearnedCounts
from unskew.agents.health import Health
from unskew.estimators.estimator import Parameters
from unskew.schemas.settings import Settings
from unskew.streams.follower import Follower, Pair

LATEST = 20  # each announcement repeats both keys, so the last few records are all that matter
CHECK_S = 10  # a record is taken as soon as it comes, so this only sets what an idle worker spends


class Announced:
    def __init__(self, health: Health) -> None:
        self.parameters: dict[str, Parameters] = {}
        self.learned: LearnedCounts = {}
        self._health = health

    def apply(self, records: Iterable[Pair]) -> None:
        latest = dict(records)
        if value := latest.get("parameters"):
            announced = orjson.loads(value)
            self.parameters, self.learned = announced["estimators"], announced["learned"]
        if value := latest.get("status"):
            self._health.status = orjson.loads(value)


def follow_announcements(settings: Settings, health: Health) -> Follower[Announced]:
    return Follower(settings, "parameters", lambda: Announced(health), CHECK_S, LATEST)

"""What `learn` announces to every worker: the parameters of the corrections, how far it has got, and the status."""

from collections.abc import Iterable

import orjson

from unskew.agents.batch_sizes import LearnedCounts
from unskew.agents.health import Health
from unskew.columns.blocks import FORMAT, require_format
from unskew.columns.records import encode
from unskew.estimators.estimator import Parameters
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings
from unskew.streams.follower import Follower, Pair

LATEST = 20  # each announcement repeats both keys, so the last few records are all that matter
CHECK_S = 10  # a record is taken as soon as it comes, so this only sets what an idle worker spends


class Announced:
    def __init__(self, health: Health) -> None:
        self.parameters: dict[str, Parameters] = {}
        self.learned: LearnedCounts = {}
        self.shape: dict[str, int] = {}
        self._health = health

    def apply(self, records: Iterable[Pair]) -> None:
        latest = dict(records)
        if value := latest.get("parameters"):
            announced = orjson.loads(value)
            self.parameters, self.learned = announced["estimators"], announced["learned"]
            self.shape = announced.get("shape", {})
        if value := latest.get("status"):
            self._health.status = orjson.loads(value)

    def require_fit(self, settings: Settings) -> None:
        """A worker that could not take over the model must say so now, and not when it is needed."""
        require_format(self.shape.get("format", FORMAT))
        if (stored := self.shape.get("factors", settings.model.factors)) != settings.model.factors:
            raise UnskewError(
                f"the stored model has {stored} factors, and model.factors is {settings.model.factors}: "
                "put the setting back, or rebuild the state"
            )


def announcement(parameters: dict[str, Parameters], learned: LearnedCounts, settings: Settings) -> bytes:
    shape = {"format": FORMAT, "factors": settings.model.factors}
    return encode({"estimators": parameters, "learned": learned, "shape": shape})


def follow_announcements(settings: Settings, health: Health) -> Follower[Announced]:
    return Follower(settings, "parameters", lambda: Announced(health), CHECK_S, LATEST)

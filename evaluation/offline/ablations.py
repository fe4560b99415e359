"""The learners that are compared: with every correction, with none, and with each switched off in turn."""

import copy
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from unskew.agents.learn.trainer import Learner
from unskew.columns.arrays import Floats, Keys
from unskew.columns.blocks import Frames
from unskew.columns.state import State
from unskew.columns.training_batch import Lesson
from unskew.schemas.settings import Settings
from unskew.schemas.settings.corrections import Corrections

DEBIASED, RAW = "debiased", "raw"
CORRECTIONS = Corrections.__struct_fields__
PAIRS_AT_ONCE = 32_768
Prediction = dict[str, Floats]


def without(correction: str) -> str:
    return f"without {correction}"


class Contenders:
    """A learner that lacks one correction is the debiased one until that correction starts, and is copied then."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.debiased = _learner(State(), settings, ())
        self._learners = {DEBIASED: self.debiased, RAW: _learner(State(), settings, CORRECTIONS)}

    @property
    def active(self) -> list[str]:
        return [name for name in CORRECTIONS if without(name) in self._learners]

    def teach(self, batch: Frames) -> None:
        lesson = Lesson.of(batch)
        for learner in self._learners.values():
            if "items" in batch:
                learner.catalogue(batch["items"])
            if lesson.parts():
                learner.state.advance(learner.state.now + 1)
                learner.learn(Lesson.of(batch))  # its own, since corrections are made in place
                learner.refresh()
                for table in learner.state.tables.values():
                    table.removed.clear()  # nothing is ever saved, which is what empties it
        for name in CORRECTIONS:
            if name in self.debiased.parameters and name not in self.active:
                self._learners[without(name)] = _learner(_copy(self.debiased.state), self._settings, [name])

    def predict(self, users: Keys, items: Keys) -> dict[str, Prediction]:
        """By method. A correction that has not started has the debiased learner's own arrays."""
        found = {name: _predict(learner, users, items) for name, learner in self._learners.items()}
        return found | {without(name): found.get(without(name), found[DEBIASED]) for name in CORRECTIONS}


def _learner(state: State, settings: Settings, off: Iterable[str]) -> Learner:
    """Without the estimators that change no label, since they cannot change a score."""
    sections = {name: replace(getattr(settings.corrections, name), mode="off") for name in off}
    learner = Learner(state, replace(settings, corrections=replace(settings.corrections, **sections)))
    learner.estimators = [each for each in learner.estimators if each.name in CORRECTIONS or each is learner.model]
    learner.refresh()
    return learner


def _copy(state: State) -> State:
    """The tables' callbacks belong to the old learner; the new one adds its own."""
    return copy.deepcopy(state, {id(table.before_removal): [] for table in state.tables.values()})


def _predict(learner: Learner, users: Keys, items: Keys) -> Prediction:
    spans = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(users), PAIRS_AT_ONCE))
    parts = [learner.predict(users[span], items[span]) for span in spans]
    return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}

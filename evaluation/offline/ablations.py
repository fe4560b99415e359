"""The trainers that are compared: with every correction, with none, and with each switched off in turn."""

import copy
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from unskew.agents.learn.trainer import Trainer
from unskew.columns.arrays import Floats, Keys
from unskew.columns.blocks import Frames
from unskew.columns.state import State
from unskew.columns.training_batch import Lists, TrainingBatch
from unskew.evaluation.offline.query_groups import Entries
from unskew.schemas.formula import RankerScores
from unskew.schemas.settings import Settings
from unskew.schemas.settings.corrections import Corrections

DEBIASED, RAW = "debiased", "raw"
CORRECTIONS = Corrections.__struct_fields__
PAIRS_AT_ONCE = 32_768
Prediction = dict[str, Floats]


def without(correction: str) -> str:
    return f"without {correction}"


class Ablations:
    """A trainer that lacks one correction is the debiased one until that correction starts, and is copied then."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.debiased = _trainer(State(), settings, ())
        self._trainers = {DEBIASED: self.debiased, RAW: _trainer(State(), settings, CORRECTIONS)}

    @property
    def active(self) -> list[str]:
        return [name for name in CORRECTIONS if without(name) in self._trainers]

    def learn(self, frames: Frames) -> None:
        batch = TrainingBatch.of(frames)
        for trainer in self._trainers.values():
            if "items" in frames:
                trainer.catalogue(frames["items"])
            if batch.all_events():
                trainer.learn_apart(TrainingBatch.of(frames))  # its own, since corrections are made in place
        for name in CORRECTIONS:
            if name in self.debiased.parameters and name not in self.active:
                self._trainers[without(name)] = _trainer(_copy(self.debiased.state), self._settings, [name])

    def predict(self, users: Keys, items: Keys) -> dict[str, Prediction]:
        """By method. A correction that has not started has the debiased trainer's own arrays."""
        found = {name: _predict(trainer, users, items) for name, trainer in self._trainers.items()}
        return found | {without(name): found.get(without(name), found[DEBIASED]) for name in CORRECTIONS}

    def score(self, users: Keys, items: Keys) -> Floats | float:
        """The debiased one alone, which is 0 until something has been learnt."""
        return _predict(self.debiased, users, items).get("score", 0)

    def rerank(self, entries: Entries, lists: Lists, methods: Iterable[str] = (DEBIASED, RAW)) -> dict[str, Prediction]:
        """The scores of some slots of these lists, given the logged ranker's."""
        found: dict[str, Prediction] = {name: {"score": np.zeros(len(entries.item))} for name in methods}
        rankers = [*lists.names("ranker")[0], None]
        for version in np.unique(entries.ranker):
            at = np.flatnonzero(entries.ranker == version)
            given = RankerScores(entries.ranker_score[at].astype(float), rankers[version])
            for name, prediction in found.items():
                model = self._trainers[name].model
                prediction["score"][at] = model.predict(entries.user[at], entries.item[at], given)["score"]
        return found


def _trainer(state: State, settings: Settings, off: Iterable[str]) -> Trainer:
    """Without the estimators that change no label, since they cannot change a score."""
    sections = {name: replace(getattr(settings.corrections, name), mode="off") for name in off}
    trainer = Trainer(state, replace(settings, corrections=replace(settings.corrections, **sections)))
    trainer.estimators = [each for each in trainer.estimators if each.name in CORRECTIONS]
    trainer.refresh()
    return trainer


def _copy(state: State) -> State:
    """The tables' callbacks belong to the old trainer; the new one adds its own."""
    return copy.deepcopy(state, {id(table.before_removal): [] for table in state.tables.values()})


def _predict(trainer: Trainer, users: Keys, items: Keys) -> Prediction:
    spans = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(users), PAIRS_AT_ONCE))
    parts = [trainer.predict(users[span], items[span]) for span in spans]
    return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}

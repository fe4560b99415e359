"""What the model adds to the records of the scores topic."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from unskew.columns.arrays import Flags, Floats, Ints
from unskew.estimators.estimator import Estimator
from unskew.model.recommender import Recommender
from unskew.model.signal import SignalModel
from unskew.schemas import formula
from unskew.schemas.formula import Vectors
from unskew.schemas.scores import ModelRecord
from unskew.schemas.settings import Settings

BAIT_APPEAL = 1.25  # times an ordinary item's
REACH = 1.75  # standard deviations


class ModelFields(Estimator):
    name = "model"

    def __init__(self, model: Recommender, settings: Settings) -> None:
        super().__init__(model.state, settings)
        self._model = model

    def model_fields(self) -> dict[str, Any]:
        record = msgspec.to_builtins(self._model.record())
        signals = {one.name: record["signals"][one.name] | one.named_priors() for one in self._model.signals}
        return {"signals": signals, "rerankers": record["rerankers"]}

    def item_fields(self, rows: Ints) -> list[pl.Series]:
        record, vectors = self._model.record(), self._model.item_vectors(rows)
        if not record.signals:
            return [pl.Series(name, [None] * len(rows), pl.Float32) for name in ("score", "raw_score", "uncertainty")]
        scores = formula.scores(record, {}, vectors)
        errors = [_uncertainty(record, vectors, scores["score"], signal, rows) for signal in self._model.signals]
        scores["uncertainty"] = np.sqrt(np.square(errors).sum(axis=0))
        fields = [pl.Series(name, values, pl.Float32) for name, values in scores.items()]
        if "satisfaction" in vectors:
            fields.append(pl.Series("clickbait", self._clickbait(record, vectors, rows)))
        return [*fields, _struct(vectors)]

    def user_fields(self, rows: Ints) -> list[pl.Series]:
        return [_struct(vectors)] if (vectors := self._model.user_vectors(rows)) else []

    def _clickbait(self, record: ModelRecord, vectors: Vectors, rows: Ints) -> Flags:
        """Items that draw more plays than an ordinary one, and surely satisfy less."""
        appeal, satisfaction = record.signals["appeal"], record.signals["satisfaction"]
        ordinary = self._model.appeal.ordinary(appeal)
        draws = formula.value(appeal, appeal.head, None, vectors["appeal"]) > BAIT_APPEAL * ordinary
        at_best = _raised(vectors["satisfaction"], 2 * self._model.satisfaction.level_spread(rows))
        return np.asarray(draws & (formula.value(satisfaction, satisfaction.head, None, at_best) < satisfaction.cutoff))


def _uncertainty(record: ModelRecord, vectors: Vectors, score: Floats, signal: SignalModel, rows: Ints) -> Floats:
    """From one signal. A score's error is skewed, so this is half the way to the further end of its interval."""
    mean, spread = signal.level_errors(rows)
    ends = ({**vectors, signal.name: _raised(vectors[signal.name], mean + side * spread)} for side in (-REACH, REACH))
    return np.asarray(np.max([np.abs(formula.score(record, {}, end) - score) for end in ends], axis=0) / 2)


def _raised(vectors: Floats, by: Floats) -> Floats:
    return np.column_stack([vectors[:, 0] + by, vectors[:, 1:]])


def _struct(vectors: Vectors) -> pl.Series:
    return pl.DataFrame([pl.Series(name, values) for name, values in vectors.items()]).to_struct("vectors")

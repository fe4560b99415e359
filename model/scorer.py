"""Trains each signal on its share of a batch, and turns the signals into records and predictions."""

from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np
import polars as pl

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.state import State
from unskew.columns.training_batch import Events, TrainingBatch
from unskew.estimators.estimator import Estimator
from unskew.estimators.statistics.interactions import additions, strength_of
from unskew.model.appeal.organic import organic
from unskew.model.appeal.signal import Appeal
from unskew.model.convincing import draw_toward_convincing
from unskew.model.explicit.graded import Shifts
from unskew.model.explicit.rating import Rating
from unskew.model.explicit.satisfaction import Satisfaction
from unskew.model.signal import SignalModel
from unskew.model.tags import note_tags
from unskew.schemas import formula
from unskew.schemas.scores import ModelRecord
from unskew.schemas.settings import Settings

OWN_PLAY = 0.25  # a play out of an own playlist mostly repeats what adding the item has said
BAIT_APPEAL = 1.25  # times an ordinary item's
BAIT_SATISFACTION = 0.85


class Model(Estimator):
    name = "model"

    def __init__(self, state: State, settings: Settings) -> None:
        super().__init__(state, settings)
        self.appeal = Appeal(state, self.users, self.items, settings)
        self.satisfaction = Satisfaction(state, self.users, self.items, settings)
        self.rating = Rating(state, self.users, self.items, settings)

    def catalogued(self, rows: Ints) -> None:
        note_tags(self.state, self.items, rows)
        for signal in self._signals():
            signal.prior.swap(np.unique(rows))

    def learn(self, batch: TrainingBatch, play_shifts: Shifts, rating_shifts: Shifts) -> None:
        if batch.lists is not None:
            self.appeal.learn_lists(batch.lists)
        if (edits := batch.edits) is not None:
            self._learn_choices(edits, additions(edits) * self.settings.action_weights["add"])
        if (plays := batch.plays) is not None:
            strength = strength_of(plays) * np.where(plays.frame["own_playlist"].to_numpy(), OWN_PLAY, 1)
            unlisted = organic(plays, self.appeal.lists.seen > 0, self.state, self.settings)
            self._learn_choices(plays, strength * unlisted)
            self.satisfaction.learn(plays, play_shifts)
        if batch.ratings is not None:
            self.rating.learn(batch.ratings, rating_shifts)

    def observe(self, batch: TrainingBatch) -> None:
        """Comes after `learn`, and after the summaries have been weighed."""
        if not (pull := self.settings.model.summary_pull):
            return
        if (lists := batch.lists) is not None:
            users = lists.user_row[lists.list_of[lists.clicks]]
            draw_toward_convincing(self.appeal, users, lists.item_row[lists.clicks], pull)
        if (ratings := batch.ratings) is not None and self.rating.exists:
            draw_toward_convincing(self.rating, ratings.user_row, ratings.item_row, pull)

    def keep_corrections(self, names: Collection[str]) -> None:
        """A correction that is withdrawn leaves the scores too, since it may have been wrong all along."""
        self.appeal.keep_corrections(names)

    def predict(self, users: Keys, items: Keys) -> dict[str, Floats]:
        """The fields of `formula.scores` for pairs of keys, as the model stands. Nothing is learnt or stored."""
        user_rows, user_of = np.unique(self.users.find(users), return_inverse=True)
        item_rows, item_of = np.unique(self.items.find(items), return_inverse=True)
        user_vectors = {signal.name: signal.user_vectors(user_rows).take(user_of, 0) for signal in self._signals()}
        item_vectors = {signal.name: signal.item_vectors(item_rows).take(item_of, 0) for signal in self._signals()}
        return formula.scores(self.record(), user_vectors, item_vectors)

    def record(self) -> ModelRecord:
        """The model record, without its categories and tags."""
        signals, settings = {signal.name: signal.record() for signal in self._signals()}, self.settings
        if "rating" in signals and len(signals) > 1:
            signals["rating"].power = signals["rating"].raw_power = settings.model.rating_power
            # A few plays must not outweigh a wealth of ratings.
            ratio = (self.appeal.lists.seen + self.appeal.plays.seen) / self.rating.rounds.seen
            signals["appeal"].power = signals["appeal"].raw_power = min(round(ratio, 2), 1)
        if "satisfaction" in signals:
            # Weighing clicks by watch time that is not corrected for duration would favour short items.
            weighs = settings.corrections.duration.mode == "auto"
            signals["satisfaction"].power = settings.model.satisfaction_power * weighs
            signals["satisfaction"].raw_power = 0
            signals["satisfaction"].cutoff = BAIT_SATISFACTION * self.satisfaction.ordinary(signals["satisfaction"])
        return ModelRecord(signals=signals)

    def model_fields(self) -> dict[str, Any]:
        records = self.record().signals
        signals = {each.name: msgspec.to_builtins(records[each.name]) | each.named_priors() for each in self._signals()}
        return {"signals": signals}

    def item_fields(self, rows: Ints) -> list[pl.Series]:
        model, vectors = self.record(), {signal.name: signal.item_vectors(rows) for signal in self._signals()}
        if not vectors:
            return [pl.Series(name, [None] * len(rows), pl.Float32) for name in ("score", "raw_score", "uncertainty")]
        scores = formula.scores(model, {}, vectors)
        variance, hoped = np.zeros(len(rows)), {}
        for signal in self._signals():
            raised = vectors[signal.name].copy()
            raised[:, 0] += signal.level_spread(rows)
            hoped[signal.name] = formula.scores(model, {}, vectors | {signal.name: raised})
            variance += (hoped[signal.name]["score"] - scores["score"]) ** 2
        scores["uncertainty"] = np.sqrt(variance)
        fields = [pl.Series(name, values, pl.Float32) for name, values in scores.items()]
        if "satisfaction" in vectors:
            at_best = 2 * hoped["satisfaction"]["satisfaction"] - scores["satisfaction"]
            fields.append(pl.Series("clickbait", self._clickbait(model, vectors["appeal"], at_best)))
        return [*fields, _struct(vectors)]

    def user_fields(self, rows: Ints) -> list[pl.Series]:
        vectors = {signal.name: signal.user_vectors(rows) for signal in self._signals()}
        return [_struct(vectors)] if vectors else []

    def _signals(self) -> list[SignalModel]:
        return [signal for signal in (self.appeal, self.satisfaction, self.rating) if signal.exists]

    def _learn_choices(self, events: Events, strength: Floats) -> None:
        at = np.flatnonzero(strength > 0)
        self.appeal.learn_choices(events.user_row[at], events.item_row[at], events.trust[at], strength[at])

    def _clickbait(self, model: ModelRecord, appeal_vectors: Floats, satisfaction_at_best: Floats) -> Flags:
        """Items that draw more plays than an ordinary one, and surely satisfy less."""
        appeal = model.signals["appeal"]
        draws = formula.value(appeal, appeal.head, None, appeal_vectors) > BAIT_APPEAL * self.appeal.ordinary(appeal)
        return np.asarray(draws & (satisfaction_at_best < model.signals["satisfaction"].cutoff))


def _struct(vectors: dict[str, Floats]) -> pl.Series:
    return pl.DataFrame([pl.Series(name, values) for name, values in vectors.items()]).to_struct("vectors")

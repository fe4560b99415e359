"""Runs the trainer over events, and measures what it predicts."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl
from public_data import Frames

from unskew.agents.learn.trainer import Trainer
from unskew.columns.keys import keys_of
from unskew.columns.state import State
from unskew.columns.training_batch import TrainingBatch
from unskew.evaluation.simulator.truth import Truth
from unskew.offline.replay import training_batches
from unskew.schemas.settings import Settings


def settings_with(**sections: Any) -> Settings:
    return msgspec.convert(sections, Settings)


def trained(trainer: Trainer, frames: Frames) -> Iterator[TrainingBatch]:
    """Yields each batch just before it is learnt."""
    for joined in training_batches(frames, trainer.settings):
        if "items" in joined:
            trainer.catalogue(joined["items"])
        if (batch := TrainingBatch.of(joined)).all_events():
            yield batch
            trainer.learn(batch)
            trainer.refresh()


def rating_errors(frames: Frames, settings: Settings) -> tuple[Trainer, np.ndarray]:
    """The error of the forecast made just before each rating."""
    trainer, ratings, forecasts = Trainer(State(), settings), [], []
    for batch in trained(trainer, frames):
        ratings.append(batch.ratings.raw)
        forecasts.append(trainer.model.rating.forecasts)
    return trainer, np.concatenate([*forecasts, trainer.model.rating.forecasts]) - np.concatenate(ratings)


def predicted(trainer: Trainer, pairs: pl.DataFrame) -> pl.DataFrame:
    scores = trainer.predict(keys_of(pairs["user_id"]), keys_of(pairs["item_id"]))
    return pairs.with_columns(**{"predicted" if name == "rating" else name: values for name, values in scores.items()})


def everything(trainer: Trainer, truth: Truth) -> dict[str, np.ndarray]:
    """Each score as a matrix of the simulated users by the simulated items."""
    users, items = keys_of(truth.world.user_ids), keys_of(truth.world.item_ids)
    scores = trainer.predict(np.repeat(users, len(items)), np.tile(items, len(users)))
    return {name: values.reshape(len(users), -1) for name, values in scores.items()}


def ndcg(frame: pl.DataFrame, by: str, score: str, gain: pl.Expr, top: int) -> float:
    """The mean over groups, with ties in random order. A group with no gain counts as 1."""
    place = pl.int_range(pl.len())
    discount = (place < top) / (place + 2).log(2)
    reached, best = gain.sort_by(score, descending=True, maintain_order=True), gain.sort(descending=True)
    groups = frame.sample(fraction=1, shuffle=True, seed=0).group_by(by)
    return groups.agg(ndcg=(reached * discount).sum() / (best * discount).sum())["ndcg"].fill_nan(1).mean()


def calibration_error(frames: Frames, settings: Settings) -> float:
    """Of each slot's chance of a click, predicted before its batch is learnt, in ten bins of equal width."""
    trainer, chances, clicks = Trainer(State(), settings), [], []
    for batch in trained(trainer, frames):
        lists = batch.lists
        if lists is not None and "appeal" in (scores := trainer.predict(lists.user[lists.list_of], lists.item)):
            chances.append(scores["appeal"])
            clicks.append(lists)
    chance = np.concatenate(chances) * np.concatenate([lists.propensity for lists in clicks])
    gaps = np.bincount((chance * 10).astype(int), chance - np.concatenate([lists.raw for lists in clicks]))
    return float(np.abs(gaps).sum() / len(chance))

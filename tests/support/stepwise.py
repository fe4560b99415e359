"""Trains batch by batch, and keeps the batches as it corrected them."""

import msgspec
import numpy as np

from unskew.agents.learn.trainer import Trainer
from unskew.columns.state import State
from unskew.columns.training_batch import TrainingBatch
from unskew.offline.replay import training_batches
from unskew.schemas.settings import Settings


def trained(frames, at_once=None, **settings):
    """`at_once` cuts the batches down to that many events of a kind, as live traffic would."""
    trainer, seen = Trainer(State(), msgspec.convert(settings, Settings)), []
    for joined in training_batches(frames, trainer.settings):
        joined.pop("items", None)
        parts = [{kind: part} for kind, frame in joined.items() for part in frame.iter_slices(at_once or frame.height)]
        for part in parts if at_once else [joined] * bool(joined):
            seen.append(TrainingBatch.of(part))
            trainer.learn(seen[-1])
            trainer.refresh()
    return trainer, seen


def gathered(seen, kind, array):
    """One array of one kind of event, such as the ratings' `label`, over all the batches."""
    return np.concatenate([getattr(events, array) for batch in seen if (events := getattr(batch, kind)) is not None])

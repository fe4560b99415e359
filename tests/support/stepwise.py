"""Teaches a learner batch by batch, and keeps the lessons as it corrected them."""

import msgspec
import numpy as np

from unskew.agents.learn.trainer import Learner
from unskew.columns.state import State
from unskew.columns.training_batch import Lesson
from unskew.offline.replay import lessons
from unskew.schemas.settings import Settings


def taught(frames, at_once=None, **settings):
    """`at_once` cuts the batches down to that many events of a kind, as live traffic would."""
    learner, seen = Learner(State(), msgspec.convert(settings, Settings)), []
    for batch in lessons(frames, learner.settings):
        batch.pop("items", None)
        parts = [{kind: part} for kind, frame in batch.items() for part in frame.iter_slices(at_once or frame.height)]
        for part in parts if at_once else [batch] * bool(batch):
            seen.append(Lesson.of(part))
            learner.learn(seen[-1])
            learner.refresh()
    return learner, seen


def gathered(seen, kind, array):
    """One array of one kind of event, such as the ratings' `label`, over all the lessons."""
    return np.concatenate([getattr(events, array) for lesson in seen if (events := getattr(lesson, kind)) is not None])

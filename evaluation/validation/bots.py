"""The users who are so busy that the estimates and the shared parts of the model ignore them."""

from collections import Counter

from unskew.columns.blocks import Frames
from unskew.columns.state import State
from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.statistics.trust import trust_in

MOST_NAMED = 5
NOTABLE = 0.01  # of all events


class Bots:
    def __init__(self) -> None:
        self._activity, self._ignored, self._events = State(), Counter[str](), 0

    def count(self, frames: Frames) -> None:
        trust_in(batch := TrainingBatch.of(frames), self._activity)
        for events in batch.all_events():
            self._events += len(events)
            self._ignored.update(dict(events.frame["user_id"].filter(events.trust < 0.5).value_counts().iter_rows()))

    def most_ignored(self) -> dict[str, int]:
        return {user: count for user, count in self._ignored.most_common(MOST_NAMED) if count > NOTABLE * self._events}

"""Has every method predict events, and tallies each prediction against what the user did."""

import numpy as np

from unskew.columns.blocks import Frames
from unskew.columns.state import State
from unskew.columns.training_batch import Lesson, Lists, Plays
from unskew.estimators.effects.effect import counted
from unskew.estimators.registry import correct
from unskew.estimators.statistics.trust import trust_in
from unskew.evaluation.offline import queries
from unskew.evaluation.offline.ablations import DEBIASED, Contenders
from unskew.evaluation.offline.baselines import Baselines
from unskew.evaluation.offline.gain import Worth
from unskew.evaluation.offline.protocols import TRACKS
from unskew.evaluation.offline.query_groups import Entries, Trial
from unskew.evaluation.offline.rankers import Rankers
from unskew.evaluation.offline.results.scoring import PRODUCTION, answers
from unskew.evaluation.offline.results.tally import Tally
from unskew.schemas.settings import Settings

RIVALS = 19  # of each play, where there are no lists
MOST_PLAYS = 4000  # of one batch, since each costs a prediction for every rival


class Judge:
    def __init__(self, settings: Settings) -> None:
        self.contenders, self.rankers = Contenders(settings), Rankers()
        self.tallies = {track: Tally(settings.memory.items) for track in TRACKS}
        self.first_list, self.last_list = np.inf, -np.inf
        self._baselines, self._worth = Baselines(settings), Worth()
        self._activity, self._random = State(), np.random.default_rng(0)

    def teach(self, frames: Frames) -> None:
        self.contenders.teach(frames)
        self._baselines.teach(lesson := Lesson.of(frames))
        if lesson.plays is not None:
            self._worth.teach(lesson.plays, self.contenders.debiased.parameters)

    def ask(self, frames: Frames) -> None:
        """The labels are corrected with the estimates from before these events."""
        lesson, learner = Lesson.of(frames), self.contenders.debiased
        trust_in(lesson, self._activity)
        correct(lesson, learner.parameters)
        signals = learner.model.record().signals
        weighs = "satisfaction" in signals and signals["satisfaction"].power > 0
        if lesson.lists is not None:
            self._ask_lists(lesson.lists, weighs)
        if lesson.plays is not None and not self.tallies["shuffled"].events + self.tallies["lists"].events:
            self._ask_plays(lesson.plays, weighs)
        for track, events in (("satisfaction", lesson.plays), ("rating", lesson.ratings)):
            if events is not None:
                self.tallies[track].events += int(np.isfinite(events.label).sum())
                if track in signals:
                    self._try(track, queries.graded_by_user(events, signals[track].low, signals[track].high))

    def _ask_lists(self, lists: Lists, weighs: bool) -> None:
        self.first_list, self.last_list = min(self.first_list, lists.time[0]), max(self.last_list, lists.time[-1])
        self.rankers.add(lists)
        shuffled = int((lists.shuffles[1] >= 0).sum())
        self.tallies["shuffled"].events += shuffled
        self.tallies["lists"].events += len(lists) - shuffled
        worth = self._worth.of_slots(lists) if weighs else np.ones(len(lists.raw))
        if shuffled:
            self._try("shuffled", queries.shuffled_groups(lists, worth))
        self._try("lists", queries.ranked_lists(lists, worth))

    def _ask_plays(self, plays: Plays, weighs: bool) -> None:
        """A play of a new item is left out, since its rivals, being known, would differ from it in that alone."""
        self.tallies["plays"].events += int(counted(plays).sum())
        at = np.flatnonzero(counted(plays) & self._baselines.known(plays.item))
        if len(at := at[:: 1 + len(at) // MOST_PLAYS]):
            worth = self._worth.of_plays(plays) if weighs else np.ones(len(plays))
            rivals = self._baselines.draw((len(at), RIVALS), self._random)
            self._try("plays", queries.played_among(plays, at, rivals, worth))

    def _try(self, track: str, entries: Entries) -> None:
        if not len(entries.group):
            return
        trial, field = Trial(entries, self._random), TRACKS[track].field
        predictions = self.contenders.predict(trial.entries.user, trial.entries.item)
        if field not in predictions[DEBIASED]:
            return
        predictions |= self._baselines.predict(trial.entries.item, field)
        if np.isfinite(trial.entries.production).any():
            predictions[PRODUCTION] = {field: trial.entries.production}
        self.tallies[track].add(trial, *answers(trial, predictions, field))

"""Satisfaction: the play label to expect, once the item is played."""

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.training_batch import Plays
from unskew.model.explicit.graded import NO_MOODS, Graded
from unskew.schemas.scores import Signal

CENTRE, SPREAD = 0.5, 12**-0.5  # those of a quantile


class Satisfaction(Graded):
    """It is learnt from corrected labels alone, since weighing clicks by it is itself the correction for clickbait."""

    name = "satisfaction"
    shifted = ("duration", "own_playlist")
    item_terms = ("level", *shifted, "fame")

    def learn(self, plays: Plays) -> None:
        usable = np.flatnonzero(np.isfinite(plays.label) & (plays.weight > 0))
        if len(usable):
            self._note_corrections(plays)
        for span in self.rounds.spans(np.arange(len(usable) + 1), self._close):
            at = usable[span]
            grade = (np.clip(plays.label[at], 0, 1, dtype=float) - CENTRE) / SPREAD
            grades = self._grades(plays, at, grade, SPREAD)
            known = self._learn(grades._replace(trust=grades.trust * grades.weight, weight=np.ones(len(at))), NO_MOODS)
            self._collect(known, grade, plays.weight[at] * plays.trust[at])

    def record(self) -> Signal:
        head, raw_head = (self._scaled_head(self._fair, CENTRE, SPREAD, shifted) for shifted in (True, False))
        corrections = ["clickbait", *self.corrections]
        return self._signal("identity", 0, 1, head, raw_head, corrections=corrections)

    def _terms(self, terms: Floats) -> list[Floats]:
        level, *shifts, fame = super()._terms(terms)
        return [level - sum(shifts), *shifts, fame]

    def _combine(self, examples: Floats) -> None:
        self._fair.learn(self._examples(examples[:, :-2], *examples[:, -2:].T), self.rounds.kept)

"""Appeal: the chance of a play in slot 1. Without lists, an item's share of what a user would play."""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import f32
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.model.appeal import layout
from unskew.model.appeal.calibrated import ClickCombiners
from unskew.model.appeal.rankings import CLICK_SAMPLING, PLAYS_HALF_LIFE, SAMPLED_TERMS
from unskew.model.appeal.source import Source
from unskew.model.factors import Side
from unskew.model.head import Combiner, Examples, side_by_side
from unskew.model.rounds import Rounds
from unskew.model.signal import SignalModel
from unskew.schemas.scores import Head, Signal
from unskew.schemas.settings import Settings

NAME = "model.appeal"
TUNING = layout.Tuning()
UNIT_OF_PLAYS = Note(f"{NAME}.unit_of_plays", 1.0)
CAUTION = 1.5
# A play against negatives that are as popular as it is: the weight of `plays` is what it needs on top of 1.
CHOICE_WEIGHTS = {"intercept": (-1.0, 1.0), "plays": (0.0, 0.1), "taste": (0.7, 0.3)}


class Appeal(SignalModel):
    """Factors learn from raw clicks, which keep what the ranker knew. Levels and combiners come raw and corrected.

    `position` is what correcting adds to an item's level. `hunch` is its mean rank, for as long as its level is in
    doubt: an item is shrunk toward what its slots imply. `plays` grows with the log of its organic plays.
    """

    name = "appeal"
    item_terms = ("level", "position", "hunch", "plays")

    def __init__(self, state: State, users: KeyedTable, items: KeyedTable, settings: Settings) -> None:
        size = settings.model.factors
        super().__init__(
            state,
            Side(users, NAME, layout.USER_TERMS, size, TUNING.user_level, TUNING.user_factor),
            Side(items, NAME, layout.ITEM_TERMS, size, TUNING.item_level, TUNING.item_factor),
        )
        self.lists = Rounds(state, f"{NAME}.lists", shortest=512, fewest=16_000, longest=262_144)
        self.plays = Rounds(state, f"{NAME}.plays", shortest=256, fewest=2_000, longest=65_536)
        self._shown = Source(self, self.lists, TUNING)
        self._organic = Source(self, self.plays, TUNING._replace(negative_gap=f32(5)))
        self._clicks = ClickCombiners(state, NAME, settings.corrections.position.method == "feature")
        self._choices = Combiner(state, f"{NAME}.choices", CHOICE_WEIGHTS)
        self._ranker_weight = settings.model.ranker_weight

    def learn_lists(self, lists: Lists) -> None:
        self._note_corrections(lists)
        for span, examples in self._shown.learn(self._shown.of_lists(lists, self._ranker_weight), self._close_lists):
            at = examples[:, 0].astype(np.intp) + lists.starts[span.start]
            clicked, sampled = lists.raw[at], self.lists.sampled
            weight = np.where(clicked, sampled / min(sampled * CLICK_SAMPLING, 1), 1)
            weight = weight * lists.trust[np.searchsorted(lists.starts, at, "right") - 1]
            self.lists.collect(np.column_stack([examples[:, 1:], clicked, weight, lists.propensity[at]]))

    def learn_choices(self, users: Ints, items: Ints, trust: Floats, strength: Floats) -> None:
        """Learns from plays and playlist additions that no list brought about."""
        self.items.make()  # a service with plays has this signal, even while they all wait for their lists
        if not len(users):
            return
        plays = self._organic.of_plays(users, items, trust, strength, alone=not self.lists.seen)
        for span, examples in self._organic.learn(plays, self._close_plays):
            at = examples[:, 0].astype(np.intp)
            self.plays.collect(np.column_stack([examples[:, 4:], at >= 0, trust[span][np.where(at < 0, ~at, at)]]))

    def record(self) -> Signal:
        if not self.lists.seen:
            _, plays, taste = self._choices.weights
            everything = 2 + min(self.plays.seen, PLAYS_HALF_LIFE) / self._unit_of_plays
            head = self._head(-np.log(everything), [0, 0, 0, 1 + plays], 0, taste)
            return self._signal("logistic", 0, 1, head, head, measured=False)
        service, corrections = self._shown.service[0], self.corrections
        head = raw_head = self._head_of(self._clicks.raw_weights(service["raw_mean"]))
        if corrections:
            head = self._head_of(self._clicks.weights(service["mean"], self.conviction))
        return self._signal("logistic", 0, 1, head, raw_head, corrections=corrections)

    @property
    def conviction(self) -> float:
        """How much of the correction reaches the order of items, from 0 to 1.

        A personal ranker shows a poor item only to those who like it. Until their taste is known, correcting for
        its low slots makes it look good to everyone. Under a ranker that is not personal there is no such risk.
        """
        service = self._shown.service[0]
        personal = np.clip(service["agreement"] / (service["spread"] + 10), 0, 1)
        return float(max(1 - CAUTION * personal * service["unknown"] / service["lists"], 0))

    @property
    def _unit_of_plays(self) -> float:
        """It grows with the counts, so that the term keeps its meaning."""
        return float(self.state.notes[UNIT_OF_PLAYS])

    def _head_of(self, weights: Floats) -> Head:
        intercept, user, taste, *item = weights
        return self._head(intercept, item, user, taste)

    def _terms(self, terms: Floats) -> list[Floats]:
        return self._published(*terms[:, SAMPLED_TERMS].T)

    def _published(self, *sampled_terms: Floats) -> list[Floats]:
        level, variance, lift, placement, plays, plays_at = sampled_terms
        plays = plays * np.exp2(plays_at - f32(self.plays.seen / PLAYS_HALF_LIFE))
        return [level, lift, placement * variance / TUNING.item_level, np.log1p(plays / self._unit_of_plays)]

    def _close_lists(self) -> None:
        if (examples := self.lists.take()) is not None:
            raw_mean, mean, user, taste, *terms, clicked, weight, propensity = examples.T
            features = side_by_side(np.ones(len(user)), user, taste, *self._published(*terms))
            fair = Examples(features, mean, clicked, weight, propensity)
            self._clicks.learn(fair, raw_mean, self.conviction, self.lists.kept)
        self._review(self.lists)

    def _close_plays(self) -> None:
        if (examples := self.plays.take()) is not None and not self.lists.seen:
            taste, *terms, chosen, weight = examples.T
            ones = np.ones(len(taste))
            features = side_by_side(ones, self._published(*terms)[-1], taste)
            self._choices.learn(Examples(features, 0 * ones, chosen, weight, ones), self.plays.kept)
        self.state.notes[UNIT_OF_PLAYS] = 1 + 0.1 * self.items.usual(layout.PLAYS)
        if not self.lists.seen:
            self._review(self.plays)

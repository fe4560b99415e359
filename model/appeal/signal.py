"""Appeal: the chance of a play in slot 1. Without lists, an item's share of what a user would play."""

from collections.abc import Collection

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import f32
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.model.appeal import layout
from unskew.model.appeal.layout import Clicks
from unskew.model.appeal.rankings import PLAYS_HALF_LIFE, SAMPLED_TERMS
from unskew.model.appeal.shown import NAME, RELABELLED, ShownLists
from unskew.model.appeal.source import Source
from unskew.model.combiner import Combiner, Examples, side_by_side
from unskew.model.factors import COUNT, Side
from unskew.model.rounds import Rounds
from unskew.model.signal import SignalModel, rounded
from unskew.schemas.scores import Head, Reranker, Signal
from unskew.schemas.settings import Settings

TUNING = layout.Tuning()
UNIT_OF_PLAYS = Note(f"{NAME}.unit_of_plays", 1.0)
CURVE_ERROR, SELECTION, DIVISION = 0.12, 0.8, 0.09  # log-odds
UNCORRECTED = 0.8, 0.4  # what a position curve would add to a level, and its standard deviation
# A play against negatives that are as popular as it is: the weight of `plays` is what it needs on top of 1.
CHOICE_WEIGHTS = {"intercept": (-1.0, 1.0), "plays": (0.0, 0.1), "taste": (0.7, 0.3)}


class Appeal(SignalModel):
    """Factors learn from raw clicks, which keep what the ranker knew. Levels and combiners come raw and corrected.

    `level` is an item's at its present age, and `position` what correcting adds to it. `hunch` is its mean rank, for
    as long as its level is in doubt: an item is shrunk toward what its slots imply. `plays` grows with the log of its
    organic plays.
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
        self.shown = ShownLists(self, TUNING, settings)
        self.lists = self.shown.rounds
        self.plays = Rounds(state, f"{NAME}.plays", shortest=256, fewest=2_000, longest=65_536)
        self._organic = Source(self, self.plays, TUNING._replace(negative_gap=f32(5)))
        self._choices = Combiner(state, f"{NAME}.choices", CHOICE_WEIGHTS)

    def learn_lists(self, lists: Lists) -> None:
        self._note_corrections(lists)
        self.shown.learn(lists)

    def learn_choices(self, users: Ints, items: Ints, trust: Floats, strength: Floats) -> None:
        """Learns from plays and playlist additions that no list brought about."""
        self.items.make()  # a service with plays has this signal, even while they all wait for their lists
        if not len(users):
            return
        plays = self._organic.of_plays(users, items, trust, strength, alone=not self.lists.seen)
        for span in self.plays.spans(plays.starts, self._close_plays):
            examples = self._organic.learn(plays, Clicks(), span)
            at = examples[:, 0].astype(np.intp)
            self.plays.collect(np.column_stack([examples[:, 4:], at >= 0, trust[span][np.where(at < 0, ~at, at)]]))

    def keep_corrections(self, names: Collection[str]) -> None:
        if not set(self.corrections) <= set(names):
            self.state.notes[RELABELLED] = False
        super().keep_corrections(names)

    def item_vectors(self, rows: Ints) -> Floats:
        vectors = super().item_vectors(rows)
        vectors[:, :2] += np.column_stack(self.shown.ageing(self.shown.ages.of_items(rows))) * (rows >= 0)[:, None]
        return rounded(vectors)

    def user_vectors(self, rows: Ints) -> Floats:
        vectors, shown = super().user_vectors(rows), np.flatnonzero(self.users.terms[rows, COUNT] * (rows >= 0))
        vectors[shown, 1:] += self.shown.dither(rows[shown])
        return rounded(vectors)

    def record(self) -> Signal:
        if not self.lists.seen:
            _, plays, taste = self._choices.weights
            everything = 2 + min(self.plays.seen, PLAYS_HALF_LIFE) / self._unit_of_plays
            head = self._head(-np.log(everything), [0, 0, 0, 1 + plays], 0, taste)
            return self._signal("logistic", 0, 1, head, head, measured=False)
        service, corrections = self.shown.source.service[0], self.corrections
        head = raw_head = self._head_of(self.shown.combiners.raw_weights(service["raw_mean"]))
        if corrections:
            head = self._head_of(self.shown.combiners.weights(service["mean"], self.shown.conviction))
        return self._signal("logistic", 0, 1, head, raw_head, corrections=corrections)

    def rerankers(self) -> dict[str, Reranker]:
        service = self.shown.source.service[0]
        means = float(service["raw_mean"]), float(service["mean"])
        return self.shown.versions.records(means, self.items.size, bool(self.corrections))

    def residuals(self, rows: Ints) -> dict[str, Floats]:
        """The items' vectors for re-ranking."""
        by_name = self.shown.versions.item_vectors(rows, self.shown.ages.of_items(rows))
        return {name: rounded(vectors) for name, vectors in by_name.items()}

    def level_errors(self, rows: Ints) -> tuple[Floats, Floats]:
        """More clicks do not mend these: the position curve's error, and two that have a direction.

        A level is too high for everyone while it rests on those whom the ranker chose. And an item that divides
        people has a mean appeal above its appeal to the average taste.
        """
        division = DIVISION * np.square(self.items.factors_of(rows)).sum(axis=1)
        selection = SELECTION * self.shown.selection
        position, curve_error = (0, CURVE_ERROR) if self.corrections or not self.lists.seen else UNCORRECTED
        variance = self.level_spread(rows) ** 2 + curve_error**2 + (division / 2) ** 2 + selection**2
        return position + division - selection, np.sqrt(variance)

    @property
    def _unit_of_plays(self) -> float:
        """It grows with the counts, so that the term keeps its meaning."""
        return float(self.state.notes[UNIT_OF_PLAYS])

    def _head_of(self, weights: Floats) -> Head:
        intercept, user, taste, *item = weights
        return self._head(intercept, item, user, taste)

    def _terms(self, terms: Floats) -> list[Floats]:
        return self.terms_from(*terms[:, SAMPLED_TERMS].T)

    def terms_from(self, *sampled_terms: Floats) -> list[Floats]:
        """The published terms but for age, from SAMPLED_TERMS."""
        level, variance, lift, placement, plays, plays_at = sampled_terms
        plays = plays * np.exp2(plays_at - f32(self.plays.seen / PLAYS_HALF_LIFE))
        return [level, lift, placement * variance / TUNING.item_level, np.log1p(plays / self._unit_of_plays)]

    def _close_plays(self) -> None:
        if (examples := self.plays.take()) is not None and not self.lists.seen:
            taste, *terms, chosen, weight = examples.T
            ones = np.ones(len(taste))
            features = side_by_side(ones, self.terms_from(*terms)[-1], taste)
            self._choices.learn(Examples(features, 0 * ones, chosen, weight, ones), self.plays.kept)
        self.state.notes[UNIT_OF_PLAYS] = 1 + 0.1 * self.items.usual(layout.PLAYS)
        if not self.lists.seen:
            self.review(self.plays)

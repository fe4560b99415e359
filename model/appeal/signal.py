"""Appeal: the chance of a play in slot 1. Without lists, an item's share of what a user would play."""

from collections.abc import Collection

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.keys import pair_keys
from unskew.columns.loops import f32
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.model.appeal import layout
from unskew.model.appeal.age import AgeCurve, Ages
from unskew.model.appeal.calibrated import ClickCombiners
from unskew.model.appeal.layout import Clicks
from unskew.model.appeal.own_order import OwnOrder, dither
from unskew.model.appeal.rankings import PLAYS_HALF_LIFE, SAMPLED_TERMS
from unskew.model.appeal.slots import Slots
from unskew.model.appeal.source import Source
from unskew.model.combiner import Combiner, Examples, side_by_side
from unskew.model.factors import COUNT, Side
from unskew.model.reranking.versions import Versions
from unskew.model.rounds import Rounds
from unskew.model.signal import SignalModel, rounded
from unskew.schemas.scores import Head, Reranker, Signal
from unskew.schemas.settings import Settings

NAME = "model.appeal"
TUNING = layout.Tuning()
UNIT_OF_PLAYS = Note(f"{NAME}.unit_of_plays", 1.0)
RELABELLED = Note(f"{NAME}.relabelled", False)  # whether a correction has done more than divide by propensities
CAUTION = 1.7
ECHO_SLOTS, DOUBT = 400_000, 0.5  # about how long our own order goes unrecognised, and how much of that is unlearnt
CURVE_ERROR, SELECTION, DIVISION = 0.12, 0.8, 0.09  # log-odds
UNCORRECTED = 0.6, 0.35  # what a position curve would add to a level, and its standard deviation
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
        self.lists = Rounds(state, f"{NAME}.lists", shortest=512, fewest=16_000, longest=262_144)
        self.plays = Rounds(state, f"{NAME}.plays", shortest=256, fewest=2_000, longest=65_536)
        self.ages, self.own_order = Ages(state, items), OwnOrder(state)
        self._raw_ageing, self._ageing = AgeCurve(state, f"{NAME}.raw"), AgeCurve(state, f"{NAME}.fair")
        self.versions = Versions(state, items)
        self._shown = Source(self, self.lists, TUNING)
        self._organic = Source(self, self.plays, TUNING._replace(negative_gap=f32(5)))
        self._clicks = ClickCombiners(state, NAME, settings.corrections.position.method == "feature")
        self._choices = Combiner(state, f"{NAME}.choices", CHOICE_WEIGHTS)
        self._ranker_weight = settings.model.ranker_weight

    def learn_lists(self, lists: Lists) -> None:
        self._note_corrections(lists)
        if lists.corrections and _relabelled(lists):
            self.state.notes[RELABELLED] = True
        rankings, clicks = self._shown.of_lists(lists, self._ranker_weight), self._clicks_of(lists)
        (sources, marked), ages = self.own_order.sources_of(lists), self.ages.of_slots(lists)
        is_scored = lists.has("ranker_scores")
        for span in self.lists.spans(lists.starts, self._close_lists):
            entries = slice(lists.starts[span.start], lists.starts[span.stop])
            own = marked[span] | self.own_order.recognises(sources[span])
            rankings.strength[span] *= ~own
            clicks.corrected[span] = own | self.state.notes[RELABELLED]
            clicks.raw_ageing[entries], clicks.ageing[entries] = (
                self._raw_ageing(ages[entries]),
                self._ageing(ages[entries]),
            )
            drawn = self.lists.draw(lists.raw[entries] + lists.label[entries])
            clicks.wanted[entries] = lists.observed[entries] & (is_scored | (drawn > 0))
            known = self._shown.learn(rankings, clicks, span)
            self.own_order.listen(sources[span], lists.user[span], clicks.echoes[span] * lists.trust[span].astype(f32))
            at = known[:, 0].astype(np.intp) + entries.start
            slots = self._slots(lists, at, known, ages[at])
            share = drawn[at - entries.start] * self.lists.sampled
            self.lists.collect(np.column_stack(slots._replace(share=slots.share * share).take(share > 0)))
            if is_scored:
                self.versions.learn(lists, at, self._aged(slots))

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
        vectors, ages = super().item_vectors(rows), self.ages.of_items(rows)
        raw_ageing = self._raw_ageing(ages) * (rows >= 0)
        vectors[:, 0] += raw_ageing
        vectors[:, 1] += self._ageing(ages) * (rows >= 0) - raw_ageing
        return rounded(vectors)

    def user_vectors(self, rows: Ints) -> Floats:
        vectors, shown = super().user_vectors(rows), np.flatnonzero(self.users.terms[rows, COUNT] * (rows >= 0))
        vectors[shown, 1:] += dither(self.users.table.keys[rows[shown]], self.users.factors[rows[shown]])
        return rounded(vectors)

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

    def rerankers(self) -> dict[str, Reranker]:
        service = self._shown.service[0]
        means = float(service["raw_mean"]), float(service["mean"])
        return self.versions.records(means, self.items.size, bool(self.corrections))

    def residuals(self, rows: Ints) -> dict[str, Floats]:
        """The items' vectors for re-ranking."""
        by_name = self.versions.item_vectors(rows, self.ages.of_items(rows))
        return {name: rounded(vectors) for name, vectors in by_name.items()}

    @property
    def conviction(self) -> float:
        """How much of the correction reaches the order of items, from 0 to 1.

        A personal ranker shows a poor item only to those who like it. Until their taste is known, correcting for
        its low slots makes it look good to everyone. Under a ranker that is not personal there is no such risk.
        """
        if self.state.notes[RELABELLED]:  # the raw weights would undo that correction too
            return 1
        return max(1 - CAUTION * self._selection, 0)

    def level_errors(self, rows: Ints) -> tuple[Floats, Floats]:
        """More clicks do not mend these: the position curve's error, and two that have a direction.

        A level is too high for everyone while it rests on those whom the ranker chose. And an item that divides
        people has a mean appeal above its appeal to the average taste.
        """
        division = DIVISION * np.square(self.items.factors_of(rows)).sum(axis=1)
        selection = SELECTION * self._selection
        position, curve_error = (0, CURVE_ERROR) if self.corrections or not self.lists.seen else UNCORRECTED
        variance = self.level_spread(rows) ** 2 + curve_error**2 + (division / 2) ** 2 + selection**2
        return position + division - selection, np.sqrt(variance)

    @property
    def _selection(self) -> float:
        """How personal the ranker is, times the share of taste that is unknown."""
        service = self._shown.service[0]
        personal = np.clip(service["agreement"] / (service["spread"] + 10), 0, 1)
        return float(personal * service["unknown"] / service["lists"])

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

    def _clicks_of(self, lists: Lists) -> Clicks:
        """Each row of a surface is a surface of its own here. What is zero is filled in a span at a time."""
        places = pair_keys(lists.keys("surface"), lists.numbers("row", 0).astype(np.uint64))
        return Clicks(
            user_keys=np.array(lists.user),
            surfaces=self._shown.surfaces.touch(places),
            corrected=np.zeros(len(lists), bool),
            echoes=np.zeros(len(lists), f32),
            raw=lists.raw,
            label=lists.label,
            weight=lists.weight,
            propensity=lists.propensity,
            observed=lists.observed,
            raw_ageing=np.zeros(len(lists.raw), f32),
            ageing=np.zeros(len(lists.raw), f32),
            wanted=np.zeros(len(lists.raw), bool),
        )

    def _slots(self, lists: Lists, at: Ints, known: Floats, ages: Floats) -> Slots:
        labels = (values[at] for values in (lists.raw, lists.label, lists.weight, lists.propensity))
        terms = self._published(*known[:, 5:].T)
        return Slots._make([*known[:, 1:5].T, *terms, ages, *labels, lists.trust[lists.list_of[at]]])

    def _aged(self, slots: Slots) -> Slots:
        raw_ageing = self._raw_ageing(slots.age)
        return slots._replace(level=slots.level + raw_ageing, lift=slots.lift + self._ageing(slots.age) - raw_ageing)

    def _close_lists(self) -> None:
        if self.own_order.judge():  # what the latest lists taught of taste was an echo
            for side in self.users, self.items:
                side.doubt_factors(min(ECHO_SLOTS / self.lists.seen, 1) ** 2 * DOUBT)
        if (examples := self.lists.take()) is not None:
            slots, kept = Slots._make(examples.T), self.lists.kept
            self._clicks.learn(*_examples(self._aged(slots)), self.conviction, kept)
            ageless = self._clicks.explained(*_examples(slots))
            for curve, known in zip((self._raw_ageing, self._ageing), ageless, strict=True):
                curve.learn(slots.age, known, kept)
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


def _examples(slots: Slots) -> tuple[Examples, Examples]:
    """Raw, and corrected."""
    raw, fair = (
        slots.examples(
            corrected, slots.user, slots.taste, slots.level, corrected * slots.lift, slots.hunch, slots.plays
        )
        for corrected in (False, True)
    )
    return raw, fair


def _relabelled(lists: Lists) -> bool:
    """Whether a label or a weight is other than its click and its propensity make it."""
    labels, weights = lists.label * lists.propensity - lists.raw, lists.weight - lists.propensity * lists.observed
    return bool(max(np.abs(labels).max(), np.abs(weights).max()) > 0.01)

"""Learns appeal from lists that were shown, a span at a time, and trains the combiners as each round ends."""

from typing import TYPE_CHECKING

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keys import pair_keys
from unskew.columns.loops import f32
from unskew.columns.notes import Note
from unskew.columns.training_batch import Lists
from unskew.estimators.statistics.interactions import given
from unskew.model.appeal.age import AgeCurve, Ages
from unskew.model.appeal.calibrated import ClickCombiners
from unskew.model.appeal.layout import Clicks, Tuning
from unskew.model.appeal.own_order import OwnOrder
from unskew.model.appeal.slots import Slots
from unskew.model.appeal.source import Source
from unskew.model.combiner import Examples
from unskew.model.reranking.versions import Versions
from unskew.model.rounds import Rounds
from unskew.schemas.settings import Settings

if TYPE_CHECKING:
    from unskew.model.appeal.signal import Appeal

NAME = "model.appeal"
RELABELLED = Note(f"{NAME}.relabelled", False)  # whether a correction has done more than divide by propensities
CAUTION = 1.7
UNRECOGNISED_SLOTS = 400_000  # about how long our own order teaches before it is recognised


class ShownLists:
    def __init__(self, appeal: Appeal, tuning: Tuning, settings: Settings) -> None:
        state, self._appeal, self._notes = appeal.state, appeal, appeal.state.notes
        self.rounds = Rounds(state, f"{NAME}.lists", shortest=512, fewest=16_000, longest=262_144)
        self.source, self._ranker_weight = Source(appeal, self.rounds, tuning), settings.model.ranker_weight
        self.combiners = ClickCombiners(state, NAME, settings.corrections.position.method == "feature")
        self.ages, self._own_order = Ages(state, appeal.items.table), OwnOrder(state)
        self._raw_ageing, self._ageing = AgeCurve(state, f"{NAME}.raw"), AgeCurve(state, f"{NAME}.fair")
        self.versions = Versions(state, appeal.items.table, settings.model.satisfaction_power)

    def learn(self, lists: Lists) -> None:
        if lists.corrections and _is_relabelled(lists):
            self._notes[RELABELLED] = True
        rankings, clicks = self.source.of_lists(lists, self._ranker_weight), self._clicks_of(lists)
        (sources, marked), ages = self._own_order.sources_of(lists), self.ages.of_slots(lists)
        is_scored, trust = given(lists, "ranker_scores"), lists.trust.astype(f32)
        for span in self.rounds.spans(lists.starts, self._close):
            entries = slice(lists.starts[span.start], lists.starts[span.stop])
            own = marked[span] | self._own_order.recognises(sources[span])
            rankings.strength[span] *= ~own
            rankings.is_ranked[span] &= ~own | is_scored[span]
            clicks.taste_from_labels[span] = own | self._notes[RELABELLED]
            clicks.raw_ageing[entries] = self._raw_ageing(ages[entries])
            clicks.ageing[entries] = self._ageing(ages[entries])
            drawn = self.rounds.draw(lists.raw[entries] + lists.label[entries]) * self.rounds.sampled
            clicks.wanted[entries] = lists.observed[entries] & (is_scored.any() | (drawn > 0))

            known = self.source.learn(rankings, clicks, span)

            self._own_order.listen(sources[span], lists.user[span], clicks.echoes[span] * trust[span] * ~marked[span])
            at = known[:, 0].astype(np.intp) + entries.start
            slots, drawn = self._slots(lists, at, known, ages[at]), drawn[at - entries.start]
            self.rounds.collect(np.column_stack(slots.times(drawn).take(np.flatnonzero(drawn))))
            if is_scored.any():
                self.versions.learn(lists, at, self._aged(slots))

    def ageing(self, ages: Floats) -> tuple[Floats, Floats]:
        """What these ages add to a level, and to what correcting adds to that."""
        raw = self._raw_ageing(ages)
        return raw, self._ageing(ages) - raw

    @property
    def conviction(self) -> float:
        """How much of the correction reaches the order of items, from 0 to 1.

        A personal ranker shows a poor item only to those who like it. Until their taste is known, correcting for
        its low slots makes it look good to everyone. Under a ranker that is not personal there is no such risk.
        """
        if self._notes[RELABELLED]:  # the raw weights would undo that correction too
            return 1
        return max(1 - CAUTION * self.selection, 0)

    @property
    def selection(self) -> float:
        """How personal the ranker is, times the share of taste that is unknown."""
        service = self.source.service[0]
        personal = np.clip(service["agreement"] / (service["spread"] + 10), 0, 1)
        return float(personal * service["unknown"] / service["lists"])

    def dither(self, rows: Ints) -> Floats:
        """Of these users' published factors."""
        users = self._appeal.users
        return self._own_order.dither(users.table.keys[rows], users.factors[rows], self._recent)

    @property
    def _recent(self) -> float:
        """About how much of what is known came from so few lists that their order may yet prove to be ours."""
        return min(UNRECOGNISED_SLOTS / max(self.rounds.seen, 1), 1) ** 2

    def _clicks_of(self, lists: Lists) -> Clicks:
        """Each row of a surface is a surface of its own here. What is zero is filled in a span at a time."""
        places = pair_keys(lists.keys("surface"), lists.numbers("row", 0).astype(np.uint64))
        return Clicks(
            user_keys=np.array(lists.user),
            surfaces=self.source.surfaces.touch(places),
            taste_from_labels=np.zeros(len(lists), bool),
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
        terms = self._appeal.terms_from(*known[:, 5:].T)
        return Slots._make([*known[:, 1:5].T, *terms, ages, *labels, lists.trust[lists.list_of[at]]])

    def _aged(self, slots: Slots) -> Slots:
        level, lift = self.ageing(slots.age)
        return slots._replace(level=slots.level + level, lift=slots.lift + lift)

    def _close(self) -> None:
        if self._own_order.judge() and self._recent > 0.02:
            for side in self._appeal.users, self._appeal.items:  # much of their confidence came from an echo
                side.doubt_factors(self._recent / 2)
        if (examples := self.rounds.take()) is not None:
            slots, kept = Slots._make(examples.T), self.rounds.kept
            aged = self._aged(slots)
            self.combiners.learn(_examples(aged, False), _examples(aged, True), self.conviction, kept)
            raw, fair = self.combiners.explained(_examples(slots, False), _examples(slots, True))
            self._raw_ageing.learn(slots.age, raw, kept)
            self._ageing.learn(slots.age, fair, kept)
        self._appeal.review(self.rounds)


def _examples(slots: Slots, corrected: bool) -> Examples:
    item_terms = slots.level, corrected * slots.lift, slots.hunch, slots.plays
    return slots.examples(corrected, slots.user, slots.taste, *item_terms)


def _is_relabelled(lists: Lists) -> bool:
    """Whether a label or a weight is other than its click and its propensity make it."""
    labels, weights = lists.label * lists.propensity - lists.raw, lists.weight - lists.propensity * lists.observed
    return bool(max(np.abs(labels).max(), np.abs(weights).max()) > 0.01)

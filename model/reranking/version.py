"""One version of the caller's ranker.

    label ≈ logistic(surface + a + b × its score + the item's residual + the plain model's terms)

Its scores are first put on a normal scale by their quantiles, so any rising function of them is as good as another.
"""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import compiled, f32
from unskew.columns.state import State
from unskew.model.appeal.age import AgeCurve
from unskew.model.appeal.clicks import click
from unskew.model.appeal.slots import Slots
from unskew.model.combiner import Combiner, Examples
from unskew.model.rounds import Rounds
from unskew.schemas.formula import normal_scores
from unskew.schemas.scores import Head, Reranker

# Some rankers' scores mean nothing between lists, so the weight of `score` is learnt within them.
RANKER = {"intercept": (0.0, 1.0), "score": (0.5, 1.0), "list": (0.0, 1.0), "user": (1.0, 0.3)}
ADDED = {"residual": (0.0, 1.0), "taste": (0.0, 0.5), "level": (0.0, 0.5), "hunch": (0.0, 0.3), "plays": (0.0, 0.3)}
RESIDUAL, KNOWN = range(2)  # an item's columns. Its variance is VARIANCE − KNOWN
VARIANCE, DRIFT, NOISE = f32(0.2), f32(0.0005), f32(0.2)
QUANTILES = np.array([NormalDist().cdf(z) for z in np.arange(-2.5, 2.6, 0.5)])
RECENT = 4096  # scores, whose quantiles are the scale
OFF_THE_SCALE = 2.5  # a list with this mean size of normal score teaches nothing, since the scale may have changed


class Fit:
    """The weights and the residuals, from the raw clicks or from the corrected labels."""

    def __init__(self, state: State, items: KeyedTable, name: str, corrected: bool) -> None:
        self._items, self._name, self._corrected = items, name, corrected
        self._combiner, self._ageing = Combiner(state, name, RANKER | ADDED), AgeCurve(state, name)

    @property
    def table(self) -> Floats:
        return self._items.column(self._name, width=2)

    def residuals(self, rows: Ints, ages: Floats) -> Floats:
        return np.asarray((self.table[rows, RESIDUAL] + self._ageing(ages)) * (rows >= 0))

    def learn_residuals(self, rows: Ints, slots: Slots, score: Floats, of_list: Floats) -> Floats:
        """Returns each item's residual from just before its slot."""
        examples = self._examples(slots, score, of_list, 0 * score)
        logits, before = self._combiner.total(examples) + self._ageing(slots.age), np.empty(len(rows), f32)
        columns = logits, examples.label, examples.weight, examples.propensity
        _learn_residuals(self.table, rows, np.array(columns, f32), before)
        return before

    def learn_weights(self, slots: Slots, score: Floats, of_list: Floats, residual: Floats, kept: float) -> None:
        self._combiner.learn(self._examples(slots, score, of_list, residual + self._ageing(slots.age)), kept)
        examples = self._examples(slots, score, of_list, 0 * residual)
        self._ageing.learn(slots.age, replace(examples, offset=self._combiner.total(examples) + residual), kept)

    @property
    def is_learnt(self) -> bool:
        return bool(self._combiner.support(["score"]) or self._combiner.support(ADDED))

    def head(self, mean: float, factors: int) -> Head:
        """What is added to the caller's score counts only as far as it is clear."""
        weights = self._combiner.weights_with(ADDED, self._combiner.support(ADDED))
        intercept, score, _, user, residual, taste, level, hunch, plays = weights.tolist()
        residuals, lift = ([0, residual], level) if self._corrected else ([residual, 0], 0)
        return Head(intercept + mean, [score, *residuals, level, lift, hunch, plays], [user], [taste] * factors)

    def _examples(self, slots: Slots, score: Floats, of_list: Floats, residual: Floats) -> Examples:
        level = slots.level + slots.lift if self._corrected else slots.level
        added = residual, slots.taste, level, slots.hunch, slots.plays
        return slots.examples(self._corrected, score, of_list, slots.user, *added)


class Version:
    def __init__(self, state: State, items: KeyedTable, name: str) -> None:
        self._state, self._name = state, name
        self._rounds = Rounds(state, name, shortest=512, fewest=4000, longest=65_536)
        self.fits = Fit(state, items, f"{name}.raw", False), Fit(state, items, f"{name}.fair", True)

    def learn(self, starts: Ints, rows: Ints, scores: Floats, slots: Slots) -> None:
        """`starts` has where each list begins, and at the end the number of slots."""
        for span in self._rounds.spans(starts, self._close):
            bounds = starts[span.start : span.stop + 1]
            entries = slice(bounds[0], bounds[-1])
            recent = self._state.arrays.get(f"{self._name}.recent", scores[:0])
            trusted = scores[entries][slots.frequency[entries] > 0.5]
            self._state.arrays[f"{self._name}.recent"] = np.append(recent, trusted[-RECENT:])[-RECENT:]
            if f"{self._name}.scale" in self._state.arrays:
                self._learn_span(bounds - bounds[0], rows[entries], scores[entries], slots.take(entries))

    def record(self, vector: str, means: tuple[float, float], factors: int, corrected: bool) -> Reranker | None:
        raw, fair = self.fits
        if not (fair if corrected else raw).is_learnt:
            return None
        raw_head = raw.head(means[0], factors)
        scores, normal = self._state.arrays[f"{self._name}.scale"].tolist()
        return Reranker(vector, scores, normal, fair.head(means[1], factors) if corrected else raw_head, raw_head)

    def _learn_span(self, starts: Ints, rows: Ints, scores: Floats, slots: Slots) -> None:
        knots, normal = self._state.arrays[f"{self._name}.scale"]
        score, lengths = normal_scores(knots, normal, scores), np.diff(starts)
        of_list = np.repeat(np.add.reduceat(score, starts[:-1]) / lengths, lengths)
        slots = slots.times(np.repeat(np.add.reduceat(np.abs(score), starts[:-1]) < OFF_THE_SCALE * lengths, lengths))
        residuals = [fit.learn_residuals(rows, slots, score, of_list) for fit in self.fits]
        share = self._rounds.draw(slots.raw + slots.label) * self._rounds.clicks_sampled
        columns = *slots.times(share), score, of_list, *residuals
        drawn = np.flatnonzero(share)
        self._rounds.collect(np.column_stack([column[drawn] for column in columns]))

    def _close(self) -> None:
        if (examples := self._rounds.take()) is not None:
            *slots, score, of_list, raw, fair = examples.T
            for fit, residual in zip(self.fits, (raw, fair), strict=True):
                fit.learn_weights(Slots._make(slots), score, of_list, residual, self._rounds.kept)
        if len(recent := self._state.arrays[f"{self._name}.recent"]):
            self._state.arrays[f"{self._name}.scale"] = _scale_of(np.sort(recent))


def _scale_of(scores: Floats) -> Floats:
    """Some distinct quantiles of sorted scores, and the normal score of each."""
    knots = np.unique(scores[(QUANTILES * len(scores)).astype(int)])
    below = (np.searchsorted(scores, knots) + np.searchsorted(scores, knots, "right")) / (2 * len(scores))
    return np.array([knots, [NormalDist().inv_cdf(share) for share in below]])


@compiled
def _learn_residuals(table: Floats, rows: Ints, examples: Floats, before: Floats) -> None:
    logits, labels, weights, propensities = examples
    for n, row in enumerate(rows):
        before[n], variance = table[row, RESIDUAL], VARIANCE - table[row, KNOWN]
        slope, curvature = click(logits[n] + before[n], labels[n], weights[n], propensities[n], variance + NOISE)
        table[row, RESIDUAL] += variance * slope
        table[row, KNOWN] += curvature * (variance * variance - DRIFT)

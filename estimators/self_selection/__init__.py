"""Self-selection: people choose what to rate, and how much. See docs/corrections/self-selection.md."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Ratings, TrainingBatch
from unskew.estimators.estimator import Estimate, Estimator, Parameters
from unskew.estimators.self_selection.taste import Taste, weights_by_taste
from unskew.estimators.statistics.evidence import GROUPS, Evidence, group_of, jackknife, support
from unskew.estimators.statistics.rating_scale import scale_in
from unskew.schemas.biases import Bias
from unskew.schemas.settings import Settings

LEAST, FEW = 100_000, 200
REFIT_GROWTH = 0.02
NAMED_ITEMS = 3000  # the most rated; the others share one weight
ACTIVITY_BANDS = 16  # by the user's earlier ratings: 0, 1–2, 3–6 and so on
ITEMS = "self_selection.ratings"  # their count, their sum, and the halvings up to which both have faded

ADVICE = "There are too few ratings, or they come from too few users or are of too few items."
UNIDENTIFIED = {"status": "unidentified", "advice": ADVICE}


class Fit(TypedDict):
    options: str
    count: int  # of ratings
    record: dict[str, Any]
    parameters: Parameters | None


LAST_FIT = Note[Fit | None]("self_selection", None)


@dataclass(frozen=True)
class Factor:
    """Inverse propensities for one cause of selection, and how far the mean rating falls under them."""

    weights: Floats
    shift: float
    margin: float
    clipped_share: float
    efficiency: float  # the effective sample size over the real one

    @property
    def applied(self) -> Floats:
        return 1 + support(self.shift, self.margin) * (self.weights - 1)


class SelfSelection(Estimator):
    """The chance that a rating is given is taken as the item's popularity times the user's activity.

    The estimate is how far the mean of the ratings given lies above their reweighted mean. Each of the two factors is
    applied only if ratings differ with it, since weights that remove no bias would only add noise. Where some ratings
    are of assigned items, those measure all of the shift, and take the place of both factors.
    """

    name = "self_selection"
    concerns = ("ratings",)

    def __init__(self, state: State, settings: Settings) -> None:
        super().__init__(state, settings)
        self._options = settings.corrections.self_selection
        shape = (ACTIVITY_BANDS, 2)
        self._activity = Evidence(state, "self_selection.activity", shape, self._options.half_life_days, LEAST)
        self._drift = Evidence(state, "self_selection.drift", shape, self._options.half_life_days, LEAST)
        self._taste = Taste(state, self._options.half_life_days)

    def observe(self, batch: TrainingBatch) -> None:
        if (ratings := batch.ratings) is None or (scale := scale_in(self.state)) is None:
            return
        weight = ratings.trust * scale.holds(ratings.raw)
        self._taste.observe(ratings, weight, scale)
        terms = [np.ones(len(ratings)), ratings.raw]
        observed, band = (ratings.time, group_of(ratings.user), weight), _activity_band(ratings)
        self._activity.add(*observed, terms, band)
        self._drift.add(*observed, [terms[0], ratings.raw - self._first_ratings(ratings, weight > 0)], band)
        rows, stored = ratings.item_row, self.items.column(ITEMS, np.float64, 3)
        stored[rows, 0], stored[rows, 1], stored[rows, 2] = *self._item_sums(rows).T, self._activity.halvings
        for column, term in enumerate(terms):
            np.add.at(stored[:, column], rows, weight * term)

    def _first_ratings(self, ratings: Ratings, sound: Flags) -> Floats:
        known, first = self.users.column("self_selection.first", width=2).T
        new = np.flatnonzero(sound & (known[ratings.user_row] == 0))[::-1]
        known[ratings.user_row[new]], first[ratings.user_row[new]] = 1, ratings.raw[new]
        return np.asarray(first[ratings.user_row])

    def _item_sums(self, rows: Ints) -> Floats:
        count, total, halvings = self.items.column(ITEMS, np.float64, 3).take(rows, axis=0).T
        return np.asarray(np.array([count, total]) * np.exp2(halvings - self._activity.halvings)).T

    def estimate(self) -> Estimate:
        """A fit passes over every item, so it waits for as many new ratings, unless fewer would be news."""
        count, options = self._activity.observations, repr(self._options)
        last, few = self.state.notes[LAST_FIT], min(REFIT_GROWTH * count, len(self.items))
        if not last or last["options"] != options or count - last["count"] > few:
            record, parameters = self._fit() if count >= FEW else (UNIDENTIFIED, None)
            last = {"options": options, "count": count, "record": record, "parameters": parameters}
            self.state.notes[LAST_FIT] = last
        return Estimate([Bias(self.name, "all", observations=count, **last["record"])], last["parameters"])

    def _fit(self) -> tuple[dict[str, Any], Parameters | None]:
        """The fields of the record, and the weights if any are to be applied."""
        if by_taste := self._taste.fit(self._options.max_weight):
            return by_taste
        if not len(rows := np.flatnonzero(self.items.column(ITEMS, np.float64, 3)[: self.items.end, 0])):
            return UNIDENTIFIED, None
        keys, sums = self.items.keys[rows], self._item_sums(rows)
        factors = {"popularity": self._popularity(keys, sums), "activity": self._by_activity()}
        shift = sum(factor.shift for factor in factors.values())
        margin = float(np.linalg.norm([factor.margin for factor in factors.values()]))
        if not np.isfinite(shift + margin):
            return UNIDENTIFIED, None
        applied = {name: factor for name, factor in factors.items() if support(factor.shift, factor.margin)}
        details = {
            **{name: round(factor.shift, 4) for name, factor in factors.items()},
            "weighted_by": list(applied),
            "clipped_share": round(max((factor.clipped_share for factor in applied.values()), default=0.0), 4),
            "effective_sample_size": round(sums[:, 0].sum() * np.prod([f.efficiency for f in applied.values()])),
        }
        bounds = {"estimate": shift, "low": shift - margin, "high": shift + margin}
        record = {"status": "observational", "applied": bool(applied), **bounds, "details": details}
        if not applied:
            return record, None
        users = {"activity": factors["activity"].applied.round(3).tolist(), "most": self._options.max_weight}
        return record, _item_weights(keys, sums[:, 0], factors["popularity"].applied) | users

    def _popularity(self, keys: Keys, sums: Floats) -> Factor:
        """Counts are shrunk to their mean by as much as chance explains of their spread. Items are the sample here."""
        counts = sums[:, 0]
        real = max(1 - counts.mean() / np.maximum(counts.var(), 1e-9), 0)
        weights, clipped, efficiency = self._inverse(real * counts + (1 - real) * counts.mean(), counts)
        columns, group = np.c_[sums, sums * weights[:, None]].T, group_of(keys)
        by_group = np.array([np.bincount(group, column, GROUPS) for column in columns], float).T
        return Factor(weights, *_shift(by_group), clipped, efficiency)

    def _by_activity(self) -> Factor:
        """A count so far says little of a new user, so each is taken to have a typical user's count on top.

        Where each user's own ratings drift from their first, as down a sorted screen, that part is no selection.
        """
        sums, rated = self._activity.sums, 1.5 * 2.0 ** np.arange(ACTIVITY_BANDS)
        counts = sums[..., 0].sum(axis=0)
        weights, clipped, efficiency = self._inverse(rated + np.average(rated, weights=counts), counts)
        drifts = self._drift.sums
        (shift, margin), (drift, doubt) = (_shift(np.c_[one.sum(axis=1), weights @ one]) for one in (sums, drifts))
        if support(drift, doubt):
            # The weights would undo the drift too, so its size counts against them.
            shift, margin = shift - drift, margin + doubt + abs(drift)
        return Factor(weights, shift, margin, clipped, efficiency)

    def _inverse(self, rates: Floats, counts: Floats) -> tuple[Floats, float, float]:
        """Weights with a mean of 1 over the ratings, the share of ratings that was clipped, and the efficiency."""
        wanted = 1 / rates / np.average(1 / rates, weights=counts)
        weights = np.minimum(wanted, self._options.max_weight)
        clipped = float(np.average(weights < wanted, weights=counts))
        weights /= np.average(weights, weights=counts)
        return weights, clipped, float(1 / np.average(weights**2, weights=counts))

    @staticmethod
    def correct(batch: TrainingBatch, parameters: Parameters) -> None:
        if (ratings := batch.ratings) is None:
            return
        weight = (weights_by_taste if "tilt" in parameters else _weights_by_counts)(ratings, parameters)
        ratings.weight *= np.clip(weight, 1 / parameters["most"], parameters["most"])
        ratings.corrections[SelfSelection.name] = True


def _weights_by_counts(ratings: Ratings, parameters: Parameters) -> Floats:
    named, wanted = np.array(parameters["items"]), _short(ratings.item)
    place = np.minimum(np.searchsorted(named, wanted), len(named) - 1)
    weight = np.where(named[place] == wanted, np.array(parameters["weights"])[place], parameters["others"])
    return np.asarray(weight * np.array(parameters["activity"])[_activity_band(ratings)])


def _shift(by_group: Floats) -> tuple[float, float]:
    shift, margin, _ = jackknife(by_group, lambda sums: sums[:, 1] / sums[:, 0] - sums[:, 3] / sums[:, 2])
    return float(shift), float(margin) + 1e-9


def _activity_band(ratings: Ratings) -> Ints:
    return np.log2(ratings.numbers("rated", 0) + 1).astype(np.intp).clip(0, ACTIVITY_BANDS - 1)


def _short(keys: Keys) -> Ints:
    return (keys >> np.uint64(28)).astype(np.int64)


def _item_weights(keys: Keys, counts: Floats, weights: Floats) -> Parameters:
    order = np.argpartition(-counts, min(NAMED_ITEMS, len(counts) - 1))
    named, rest = order[:NAMED_ITEMS], order[NAMED_ITEMS:]
    named = named[np.argsort(keys[named])]
    others = np.average(weights[rest], weights=counts[rest]) if counts[rest].any() else weights.max()
    return {"items": _short(keys[named]).tolist(), "weights": weights[named].round(3).tolist(), "others": float(others)}

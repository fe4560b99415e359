"""The lift of one order over another.

A click in slot j, on an item that an order puts in slot k, is worth θ(k) / θ(j) clicks under that order.
The interval adds the spread between users to the curve's own error, by the delta method.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import asdict, replace

from unskew.columns.arrays import Floats, Ints
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Plays, TrainingBatch
from unskew.estimators.position.refutation import shows_trust_bias
from unskew.estimators.position.slots import by_slot
from unskew.estimators.registry import apply_corrections
from unskew.estimators.statistics.evidence import T_95
from unskew.evaluation.intervals import CLUSTERS, FEWEST, difference
from unskew.evaluation.lift.clicks import LOGGED, PRODUCTION, ClickLog, order_named
from unskew.evaluation.lift.layouts import Layout, Layouts
from unskew.evaluation.lift.planning import first_experiment, plan, shuffling
from unskew.evaluation.lift.results import CannotTell, Change, Lift, Shuffling

FEWEST_CLICKS = 30  # as an effective sample size
NEARLY_ALL = 0.9
NO_CURVE = "It has no position curve: the fit never saw it, or had more than `max_surfaces`."
TOO_DEEP = "Its lists are deeper than those that the curve was fitted to."
TRUST_BIAS = (
    "In shuffled lists, items with low scores get a larger share of the clicks at the top than further down. That is "
    "trust bias, under which any better order would seem to gain too much. Only an A/B test can tell."
)
OBSERVATIONAL = (
    "The position curve rests on an assumption and not on shuffled lists, so the interval covers sampling error only."
)
ONLY_SHUFFLED = (
    "Only shuffled lists were scored, and production's order of them is not known, so this beats chance at most. Score "
    "the other lists too, or log the ranker's scores."
)
TOO_FEW = "The scored lists have too few clicks, or too few users, to give an interval."


def lift_of(name: str, log: ClickLog, layouts: Layouts, warm_up: float = 0) -> Lift:
    """Of the order with this name over the logged one, but for a first share of the lists.

    Its scores give one more test for trust bias, which is often the sharpest since they are the best at hand.
    """
    new, clicks, lists = order_named(name), log.clicks, log.lists
    if new not in lists.columns or not lists[new].sum():
        raise CannotTell("No list has a score for two or more of its items.")
    judged = _with_curves(clicks.drop_nulls(new).filter(pl.col("list") >= warm_up * log.size), lists, layouts)
    if shows_trust_bias(log.balances[new]):
        raise CannotTell(TRUST_BIAS)
    plays = Plays(judged["played_ms", "duration_ms"].fill_nan(None).with_columns(own_playlist=False))
    apply_corrections(TrainingBatch(plays=plays), layouts.parameters)
    if 2 * (labels := pl.Series(plays.label, nan_to_null=True)).count() > len(labels):
        judged = judged.with_columns(satisfaction=labels.fill_null(strategy="mean"))

    def over(base: str) -> Lift | None:
        known = judged.drop_nulls(base)
        count = round(lists[new].sum() * known.height / max(clicks[new].count(), 1))
        return _lift(_Pair.of(known, new, base, layouts.by_name), count) if known.height else None

    if not (lift := over(LOGGED)):
        raise CannotTell(TOO_FEW)
    costs = shuffling(clicks, lists)
    costs = costs if lift.randomized else Shuffling(costs.share)  # the shuffles may have been refuted
    lift = replace(lift, shuffling=costs, over_production=over(PRODUCTION))
    lacks_base = not lift.over_production and lift.shuffling.share < NEARLY_ALL
    doubt = OBSERVATIONAL if not lift.randomized else ONLY_SHUFFLED if lacks_base else None
    return replace(lift, ignored_lists=log.ignored, doubt=doubt)


def _with_curves(clicks: pl.DataFrame, lists: pl.DataFrame, layouts: Layouts) -> pl.DataFrame:
    """Adds each click's `layout`, and leaves out the few that have none to rely on."""
    by_name, clicks = layouts.by_name, clicks.with_columns(layout=layouts.name)
    depths = {name: layout.slots for name, layout in by_name.items() if not layout.doubt}
    covered = clicks["deepest"] <= clicks["layout"].replace_strict(depths, default=0, return_dtype=pl.Int64)
    if covered.sum() >= NEARLY_ALL * clicks.height:
        return clicks.filter(covered)
    name, surface, _ = clicks.filter(~covered).group_by("layout", "surface").len().sort("len", "layout").row(-1)
    why = (by_name[name].doubt or TOO_DEEP) if name in by_name else NO_CURVE
    where = f" on the surface {surface!r}" * (len(by_name) > 1 or name not in by_name)
    is_unmeasured = name not in by_name or not by_name[name].shuffled_lists
    raise CannotTell(
        f"The worth of a slot is not known{where}. {why} {first_experiment(clicks, lists) * is_unmeasured}".strip()
    )


@dataclass(frozen=True)
class _Pair:
    """The clicks that a new order and a base order both have a slot for, and what each is worth under either."""

    clicks: pl.DataFrame
    slots: tuple[Ints, Ints, Ints]  # new, base and logged
    new: Floats
    base: Floats
    layouts: list[tuple[Layout, Ints]]  # each with its clicks

    @classmethod
    def of(cls, clicks: pl.DataFrame, new: str, base: str, by_name: dict[str, Layout]) -> _Pair:
        new_slot, base_slot, logged = (clicks[name].to_numpy().astype(np.intp) for name in (new, base, LOGGED))
        rows = clicks.with_row_index().group_by("layout", maintain_order=True).agg("index")
        layouts = [(by_name[name], at.to_numpy()) for name, at in zip(*rows, strict=True)]
        owners, above, worth = clicks["list"].to_numpy(), clicks["above"].to_numpy(), np.zeros((2, clicks.height))
        for layout, at in layouts:
            chances = np.exp([by_slot(np.log(curve), layout.slots) for curve in layout.chances])
            appeal = 1 / chances[above[at], logged[at] - 1]
            for expected, slots in zip(worth, (new_slot[at], base_slot[at]), strict=True):
                order = np.argsort(owners[at] << 16 | slots, kind="stable")
                expected[at[order]] = _expected(owners[at[order]], appeal[order], chances.T[slots[order] - 1])
        return cls(clicks, (new_slot, base_slot, logged), worth[0], worth[1], layouts)

    def change(self, gain: Floats, lists: int) -> Change | None:
        new, base = (self.clicks["trust"].to_numpy() * gain * worth for worth in (self.new, self.base))
        if not (base.sum() > 0 and new.any()) or (size := new.sum() ** 2 / (new @ new)) < FEWEST_CLICKS:
            return None
        ours, theirs = (np.bincount(self.clicks["cluster"].to_numpy(), its, CLUSTERS) for its in (new, base))
        if not (found := difference(ours, theirs, theirs, theirs)) or np.count_nonzero(theirs) < FEWEST:
            return None
        # Where few users' clicks move, all that they could have added or lost is the margin.
        from_users = found.margin or 2 * float(np.abs(new - base).sum() / base.sum())
        variances = sum(self._variances(new / base.sum(), found.ours * base / base.sum()), np.zeros(2))
        from_curve, unsmoothed = (T_95 * np.sqrt(variances.clip(0))).tolist()
        lift, margin = found.gap, math.hypot(from_users, from_curve)
        shuffled = sum(layout.shuffled_lists for layout, _ in self.layouts)
        needed = plan(lift, from_users, max(from_curve, unsmoothed), lists, shuffled)
        return Change(lift, lift - margin, lift + margin, round(size), needed)

    def _variances(self, new: Floats, base: Floats) -> Iterator[Floats]:
        """Of the ratio, from each layout's curve as fitted and unsmoothed. `new` and `base` both sum to that ratio."""
        for layout, at in self.layouts:
            by_its_slot = zip(self.slots, (new, -base, base - new), strict=True)
            slope = sum(np.bincount(slots[at] - 1, pull[at], layout.slots) for slots, pull in by_its_slot)
            by_cell = np.array([by_slot(cell, layout.slots) for cell in np.eye(len(layout.curve.estimate))]) @ slope
            yield np.array([layout.curve.covariance, layout.unsmoothed]) @ by_cell @ by_cell


def _lift(pair: _Pair, lists: int) -> Lift | None:
    if not (clicks := pair.change(np.ones(pair.clicks.height), lists)):
        return None
    satisfaction, value = (
        pair.change(pair.clicks[name].fill_null(0).to_numpy(), lists) if name in pair.clicks.columns else None
        for name in ("satisfaction", "value")
    )
    randomized = all(layout.shuffled_lists for layout, _ in pair.layouts)
    return Lift(**asdict(clicks), lists=lists, randomized=randomized, satisfaction=satisfaction, value=value)


@compiled
def _expected(owners: Ints, appeal: Floats, chances: Floats) -> Floats:
    """Takes each list's clicked items from the top down, with their slots' chances by the clicks above.

    It carries the chances of having clicked none, one or more so far. Each term is a product of the estimates of
    different items' appeal, and so is unbiased. Without a cascade this is just the appeal times the chance.
    """
    expected, none, one, more = np.empty(len(owners)), 1.0, 0.0, 0.0
    for at in range(len(owners)):
        if at and owners[at] != owners[at - 1]:
            none, one, more = 1.0, 0.0, 0.0
        first, second = none * appeal[at] * chances[at, 0], one * appeal[at] * chances[at, 1]
        expected[at] = first + second + more * appeal[at] * chances[at, 2]
        none, one, more = none - first, one + first - second, more + second
    return expected

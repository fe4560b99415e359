"""The lift of one order over another.

A click that was logged in slot j, on an item that an order puts in slot k, is worth θ(k) / θ(j) clicks under that order.
The interval adds the spread between users to the curve's own error, by the delta method.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import astuple, replace

from unskew.columns.arrays import Floats, Ints
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Plays, TrainingBatch
from unskew.estimators.position.slots import by_slot
from unskew.estimators.registry import apply_corrections
from unskew.estimators.statistics.evidence import T_95
from unskew.evaluation.intervals import CLUSTERS, difference
from unskew.evaluation.lift.clicks import LOGGED, PRODUCTION, order_named
from unskew.evaluation.lift.layouts import Layout, Layouts
from unskew.evaluation.lift.planning import first_experiment, plan, shuffling
from unskew.evaluation.lift.results import CannotTell, Change, Lift

FEWEST_CLICKS = 30  # as an effective sample size
COVERED = 0.9  # the share of the clicks that must have a curve
NO_CURVE = "The fit has no position curve for it."
TOO_DEEP = "Its lists are deeper than those that the curve was fitted to."
TOO_FEW = "The two orders differ for too few clicks, or too few users, to give an interval. Use more lists."


def lift_of(name: str, clicks: pl.DataFrame, lists: pl.DataFrame, layouts: Layouts) -> Lift:
    """Of the order with this name over the logged one. Takes the two tables of a `ClickLog`."""
    new = order_named(name)
    if new not in lists.columns or not lists[new].sum():
        raise CannotTell("No list has a score for two or more of its items.")
    judged = _with_curves(clicks.drop_nulls(new), lists, layouts)
    plays = Plays(judged["played_ms", "duration_ms"].fill_nan(None).with_columns(own_playlist=False))
    apply_corrections(TrainingBatch(plays=plays), layouts.parameters)
    judged = judged.with_columns(satisfaction=pl.Series(plays.label, nan_to_null=True).fill_null(strategy="mean"))

    def over(base: str) -> Lift | None:
        known = judged.drop_nulls(base)
        count = round(lists[new].sum() * known.height / clicks[new].count())
        return _lift(_Pair.of(known, new, base, layouts.by_name), count) if known.height else None

    if not (lift := over(LOGGED)):
        raise CannotTell(TOO_FEW)
    return replace(lift, shuffling=shuffling(clicks, lists), over_production=over(PRODUCTION))


def _with_curves(clicks: pl.DataFrame, lists: pl.DataFrame, layouts: Layouts) -> pl.DataFrame:
    """Adds each click's `layout`, and leaves out the few that have none to rely on."""
    by_name, clicks = layouts.by_name, clicks.with_columns(layout=layouts.name)
    depths = {name: layout.slots for name, layout in by_name.items() if not layout.doubt}
    covered = clicks["deepest"] <= clicks["layout"].replace_strict(depths, default=0, return_dtype=pl.Int64)
    if covered.sum() >= COVERED * clicks.height:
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
        found, is_same = difference(ours, theirs, theirs, theirs), np.array_equal(*self.slots[:2])
        if not found or (found.margin is None and not is_same):
            return None
        margins = (
            found.margin or 0,
            T_95 * np.sqrt(sum(self._variances(new / base.sum(), found.ours * base / base.sum()))),
        )
        margin, shuffled = float(np.hypot(*margins)), sum(layout.shuffled_lists for layout, _ in self.layouts)
        lift = found.gap
        return Change(lift, lift - margin, lift + margin, round(size), plan(lift, *margins, lists, shuffled))

    def _variances(self, new: Floats, base: Floats) -> Iterator[float]:
        """Of the ratio, from each layout's curve. `new` and `base` both sum to that ratio."""
        for layout, at in self.layouts:
            by_its_slot = zip(self.slots, (new, -base, base - new), strict=True)
            slope = sum(np.bincount(slots[at] - 1, pull[at], layout.slots) for slots, pull in by_its_slot)
            by_cell = np.array([by_slot(cell, layout.slots) for cell in np.eye(len(layout.curve.estimate))]) @ slope
            yield max(float(by_cell @ layout.curve.covariance @ by_cell), 0)


def _lift(pair: _Pair, lists: int) -> Lift | None:
    if not (clicks := pair.change(np.ones(pair.clicks.height), lists)):
        return None
    satisfaction, value = (
        pair.change(pair.clicks[name].fill_null(0).to_numpy(), lists) if name in pair.clicks.columns else None
        for name in ("satisfaction", "value")
    )
    randomized = all(layout.shuffled_lists for layout, _ in pair.layouts)
    return Lift(*astuple(clicks), lists, randomized, satisfaction, value)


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

"""Position bias: how much each slot of a surface is examined. See docs/corrections/position.md."""

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keys import keys_of
from unskew.columns.state import State
from unskew.columns.training_batch import Lists, TrainingBatch
from unskew.estimators.estimator import Estimate, Estimator, Parameters
from unskew.estimators.position import click_model, ends
from unskew.estimators.position.curve import CLICK_MODEL, SHUFFLES
from unskew.estimators.position.harvest import Harvest
from unskew.estimators.position.report import report
from unskew.estimators.position.shuffles import Shuffles
from unskew.estimators.position.slots import by_slot
from unskew.estimators.position.surface import DETAIL, SURFACES, Surface
from unskew.estimators.statistics.evidence import group_of
from unskew.schemas.biases import Bias
from unskew.schemas.settings import Settings

NO_LISTS = "Log impressions: each list as it was shown, with `shuffled` for the few that are put in random order."
FIRST_PART = 500
ESTABLISHED = 200  # lists; a surface with fewer gives way to a new one when there is no room


class Position(Estimator):
    name = "position"

    def __init__(self, state: State, settings: Settings) -> None:
        super().__init__(state, settings)
        self._options = settings.corrections.position
        self._harvest = Harvest(state, settings.memory)
        self._surfaces = state.notes[SURFACES]

    def observe(self, batch: TrainingBatch) -> None:
        if (lists := batch.lists) is None:
            return
        names, surface_of = lists.surfaces
        usable = (lists.trust > 0) & ~lists.frame["plays_missing"].to_numpy()
        deepest = lists.first_slot + lists.lengths - 1
        shuffles = Shuffles(lists)
        sizes = np.bincount(surface_of[usable], minlength=len(names))
        known = np.array([name in self._surfaces for name in names])
        for number in np.lexsort((-sizes, ~known))[: known.sum() + self._options.max_surfaces]:
            if sizes[number] and (surface := self._open(names[number], int(lists.time.max()))):
                which = np.flatnonzero(usable & (surface_of == number))
                surface.notes["lists"] += int(np.count_nonzero(surface_of == number))
                surface.notes["slots"] = max(surface.notes["slots"], int(deepest[which].max()))
                # The click model learns from its own curve, so a surface's first lists are taken in growing parts.
                cuts = np.cumsum(max(int(surface.recent_lists), FIRST_PART) << np.arange(16))
                for part in np.split(which, cuts[cuts < len(which) / 2]):
                    self._gather(surface, lists, part, shuffles)

    def _gather(self, surface: Surface, lists: Lists, which: Ints, shuffles: Shuffles) -> None:
        weight = surface.fade(CLICK_MODEL, lists.time[which]) * lists.trust[which]
        sums, detail = surface.sums(CLICK_MODEL), surface.sums(DETAIL)
        total = sums[0].sum(axis=0)
        rates = click_model.click_rates(total) * (total[:, 0].sum() >= click_model.PRIOR_CLICKS * surface.cells)
        new = np.zeros(sums.shape[1:]), np.zeros(detail.shape[1:])
        click_model.tally(*new, rates, self.items, lists, which, group_of(lists.user[which]), weight, shuffles.lists)
        sums += new[0]
        detail += new[1]
        if len(shuffled := which[shuffles.lists[which]]):
            weight = surface.fade(SHUFFLES, lists.time[shuffled]) * lists.trust[shuffled]
            wins = np.zeros(surface.sums(SHUFFLES).shape[1:])
            shuffles.add_wins(wins, shuffled, weight)
            surface.sums(SHUFFLES)[...] += wins
        self._harvest.observe(surface, lists, which)

    def _surface(self, name: str) -> Surface:
        return Surface(self.state, name, self._surfaces[name], self._options.half_life_days)

    def _open(self, name: str, now: int) -> Surface | None:
        if name not in self._surfaces:
            if len(self._surfaces) >= self._options.max_surfaces and not self._make_room(now):
                return None
            key = int(keys_of(pl.Series([name]))[0] >> np.uint64(12))
            self._surfaces[name] = {"key": key, "lists": 0, "slots": 1, "sources": {}}
        return self._surface(name)

    def _make_room(self, now: int) -> bool:
        def size(surface: Surface) -> float:
            idle_ms = max(now - surface.notes["sources"][CLICK_MODEL]["time"], 0)
            return float(surface.notes["lists"] * 0.5 ** (idle_ms / surface.half_life_ms))

        smallest = min(map(self._surface, self._surfaces), key=size)
        if size(smallest) >= ESTABLISHED:
            return False
        smallest.drop()
        del self._surfaces[smallest.name]
        return True

    def estimate(self) -> Estimate:
        if not self._surfaces:
            return Estimate(
                [Bias(bias, "default", "unidentified", advice=NO_LISTS) for bias in (self.name, *ends.NAMES)]
            )
        biases, curves, options = [], {}, repr(self._options)
        for name, notes in sorted(self._surfaces.items()):
            surface = self._surface(name)
            if surface.stale or notes.get("options") != options:
                curve = surface.fit()
                record, notes["propensity"] = report(surface, curve, self._options)
                notes["records"] = {self.name: record} | ends.ends(curve, record["status"] != "unidentified")
                notes["settled"], notes["options"] = curve.settled, options
            biases += [Bias(bias, name, observations=notes["lists"], **rest) for bias, rest in notes["records"].items()]
            if notes["propensity"]:
                curves[name] = notes["propensity"]
        return Estimate(biases, {"curves": curves} if curves else None)

    @staticmethod
    def correct(batch: TrainingBatch, parameters: Parameters) -> None:
        if (lists := batch.lists) is None:
            return
        names, surface_of = lists.surfaces
        corrected = np.array([name in parameters["curves"] for name in names])
        if not corrected.any():
            return
        slots = int((lists.first_slot + lists.lengths).max()) - 1
        curves = [by_slot(np.array(parameters["curves"][names[at]]), slots) for at in np.flatnonzero(corrected)]
        table = np.concatenate([np.ones(slots), *curves], dtype=np.float32)
        first = (np.cumsum(corrected) * corrected * slots)[surface_of] + lists.first_slot - 1
        lists.propensity = _runs(table, first, lists)
        lists.label[lists.clicks] /= lists.propensity[lists.clicks]
        lists.weight *= lists.propensity
        lists.corrections[Position.name] = corrected[surface_of]


def _runs(table: Floats, first: Ints, lists: Lists) -> Floats:
    """For each list, as many of the table's values as it has slots. Lists of one length are copied as whole rows."""
    if (lists.lengths == lists.lengths[0]).all():
        return np.asarray(sliding_window_view(table, lists.lengths[0])[first].ravel())
    return table.take(np.arange(lists.starts[-1]) + np.repeat(first - lists.starts[:-1], lists.lengths))

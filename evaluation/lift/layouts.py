"""The position curve under which each list was shown, with its error."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from unskew.agents.learn.trainer import Trainer
from unskew.columns.arrays import Floats
from unskew.estimators.estimator import Parameters
from unskew.estimators.position import Position
from unskew.estimators.position.advice import FLAT
from unskew.estimators.position.cascade import cascade_factors
from unskew.estimators.position.comparisons import slopes
from unskew.estimators.position.curve import Curve
from unskew.estimators.position.evidence.click_model import CLICKS_ABOVE
from unskew.estimators.position.sources import SHUFFLES
from unskew.estimators.position.surface import Surface

FEW_GO_ON = 0.15  # after a click
STOPPING = (
    "Nearly all users stop at their first click, so the items below it are never judged. Only an A/B test can tell, "
    "unless that is because lists with no click were thinned out."
)


@dataclass(frozen=True)
class Layout:
    """One surface, for as long as its curve did not change. Arrays are by cell."""

    surface: str
    curve: Curve
    chances: Floats  # by the clicks above: that a slot comes into view and is examined, on any scale
    unsmoothed: Floats  # the covariance of the curve from its comparisons alone, which falls as they grow
    slots: int
    shuffled_lists: float  # behind the curve
    applied: list[list[float]] | None
    doubt: str | None  # why the curve cannot be relied on

    @classmethod
    def of(cls, surface: Surface, curve: Curve) -> Layout:
        notes, record = surface.notes, surface.notes["records"][Position.name]
        randomized = curve.source == SHUFFLES
        cascade = cascade_factors(surface) if randomized and notes["propensity"] else None
        wins = surface.wins(SHUFFLES).sum(axis=0) if randomized else np.zeros(curve.covariance.shape)
        chances = np.exp(curve.estimate.clip(-20, 20)) * surface.reach(curve.source)
        doubt = None if notes["propensity"] or record["advice"] == FLAT else record["advice"]
        return cls(
            surface.name,
            curve,
            chances * (np.ones((CLICKS_ABOVE, 1)) if cascade is None else cascade),
            np.linalg.pinv(slopes(wins, curve.estimate)[1], 1e-6),
            notes["slots"],
            notes["sources"][SHUFFLES]["lists"] if randomized else 0,
            notes["propensity"],
            STOPPING if cascade is not None and cascade[1, 0] < FEW_GO_ON * cascade[0, 0] else doubt,
        )


@dataclass
class _History:
    latest: Layout
    spell_from: int | None = None
    before_spell: Layout | None = None
    past: list[tuple[int, Layout]] = field(default_factory=list)  # each with the time at which it ended


class Layouts:
    """The estimator forgets a curve when it finds that it has changed. The lists from before then still need it."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._histories: dict[str, _History] = {}

    def follow(self) -> None:
        """To be called whenever the trainer has been refreshed."""
        fits = (fit for each in self._trainer.estimators if isinstance(each, Position) for fit in each.fitted)
        for surface, curve in fits:
            if (history := self._histories.get(surface.name)) and history.latest.curve is curve:
                continue
            layout, spell_from = Layout.of(surface, curve), surface.notes.get("spell_from")
            history = self._histories.setdefault(surface.name, _History(layout))
            if spell_from != history.spell_from:
                if spell_from == surface.notes.get("changed_at") and history.spell_from and history.before_spell:
                    history.past.append((history.spell_from, history.before_spell))
                history.spell_from, history.before_spell = spell_from, layout
            history.latest = layout

    @property
    def by_name(self) -> dict[str, Layout]:
        """The latest of each surface has the surface's name."""
        past = {
            _past_name(name, until): layout
            for name, history in self._histories.items()
            for until, layout in history.past
        }
        return {name: history.latest for name, history in self._histories.items()} | past

    @property
    def name(self) -> pl.Expr:
        """That of a row's layout, from its `surface` and `timestamp`."""
        found = pl.col("surface")
        for name, history in self._histories.items():
            for until, _ in reversed(history.past):
                is_past = (pl.col("surface") == name) & (pl.col("timestamp") < until)
                found = pl.when(is_past).then(pl.lit(_past_name(name, until))).otherwise(found)
        return found

    @property
    def parameters(self) -> dict[str, Parameters]:
        """The trainer's, for lists that have their layout's name as their `surface`."""
        parameters, layouts = self._trainer.parameters, self.by_name
        if self._trainer.settings.corrections.position.mode != "auto":
            return parameters
        rows = parameters.get(Position.name, {}).get("rows", {})
        position = {
            "curves": {name: layout.applied for name, layout in layouts.items() if layout.applied},
            "rows": {name: rows[layout.surface] for name, layout in layouts.items() if layout.surface in rows},
        }
        return parameters | {Position.name: position}


def _past_name(surface: str, until: int) -> str:
    return f"{surface}\0{until}"

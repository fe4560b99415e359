"""The standard units in which the model learns ratings."""

from dataclasses import astuple, dataclass

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.estimators.statistics.rating_scale import typical_ratings

UNITS = Note[list[float]]("model.rating.scale", [])
SAMPLE = "model.rating.sample"
SETTLED = 500  # ratings


@dataclass(frozen=True)
class Units:
    centre: float
    spread: float
    low: float
    high: float

    def standard(self, ratings: Floats) -> Floats:
        """A rating far off the scale counts as one just past its end."""
        margin = (self.high - self.low) / 4
        return (np.clip(ratings, self.low - margin, self.high + margin) - self.centre) / self.spread


def units_in(state: State) -> Units:
    return Units(*state.notes[UNITS])


def review_units(state: State) -> None:
    """They stay put once settled, unless the ratings move far, since all that is learnt is in them."""
    if not len(ratings := typical_ratings(state, SAMPLE)):
        return
    found = _units_of(ratings)
    if len(ratings) > SETTLED:
        held = units_in(state)
        if abs(found.centre - held.centre) < held.spread and 0.7 < found.spread / held.spread < 1.4:
            found = Units(held.centre, held.spread, min(found.low, held.centre), max(found.high, held.centre))
    state.notes[UNITS] = list(astuple(found))


def _units_of(ratings: Floats) -> Units:
    centre, low, high = float(ratings.mean()), float(ratings.min()), float(ratings.max())
    if high - low < 1e-9:
        margin = abs(centre) / 4 or 1.0
        return Units(centre, margin, centre - margin, centre + margin)
    return Units(centre, float(ratings.std()), low, high)

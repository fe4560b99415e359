"""The combiners of appeal: a raw one and a corrected one, each followed by online Platt scaling."""

from dataclasses import replace

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.state import State
from unskew.model.combiner import Combiner, Examples, side_by_side

WEIGHTS = {
    "intercept": (0.0, 1.0),
    "user": (1.0, 0.3),
    "taste": (0.7, 0.3),
    "level": (1.0, 0.3),
    "position": (1.0, 0.3),
    "hunch": (0.9, 0.3),
    "plays": (0.1, 0.3),
}
PLATT = {"shift": (0.0, 1.0), "slope": (0.0, 0.2)}  # added to a shift of 0 and a slope of 1
UNCORRECTED = np.array([name != "position" for name in WEIGHTS])


class ClickCombiners:
    """`conviction` is how far the corrected weights are trusted; the rest of the way they are the raw ones."""

    def __init__(self, state: State, name: str, slot_as_feature: bool) -> None:
        self._slot_as_feature = slot_as_feature
        self._raw = Combiner(state, f"{name}.raw", WEIGHTS)
        self._fair = Combiner(state, f"{name}.fair", WEIGHTS | {"slot": (1.0, 0.3)})
        self._raw_platt = Combiner(state, f"{name}.raw_platt", PLATT)
        self._platt = Combiner(state, f"{name}.platt", PLATT)

    def raw_weights(self, mean: float) -> Floats:
        """In the order of WEIGHTS, with the service's mean and the calibration folded in."""
        return _scaled(self._raw.weights * UNCORRECTED, mean, self._raw_platt)

    def weights(self, mean: float, conviction: float) -> Floats:
        return _scaled(self._blended(conviction), mean, self._platt)

    def learn(self, raw: Examples, fair: Examples, conviction: float, kept: float) -> None:
        ones = np.ones(len(raw.label))
        # Platt scaling goes first, so that it learns from predictions that have not seen these labels.
        blended = fair.offset + fair.features @ self._blended(conviction)
        for platt, logit, examples in ((self._raw_platt, self._raw.total(raw), raw), (self._platt, blended, fair)):
            platt.learn(replace(examples, features=side_by_side(ones, logit), offset=logit), kept**2)
        self._raw.learn(raw, kept)
        slot = np.zeros(len(ones))
        if self._slot_as_feature and (propensity := fair.propensity) is not None:
            slot = np.log(propensity)
            fair = replace(fair, label=fair.label * propensity, weight=fair.weight / propensity, propensity=ones)
        self._fair.learn(replace(fair, features=side_by_side(fair.features, slot)), kept)

    def explained(self, raw: Examples, fair: Examples) -> tuple[Examples, Examples]:
        """The examples, each with all that its features predict as its offset."""
        total = fair.offset + fair.features @ self._fair.weights[:-1]
        return replace(raw, offset=self._raw.total(raw)), replace(fair, offset=total)

    def _blended(self, conviction: float) -> Floats:
        """The slot's weight is left out: its feature is 0 in slot 1."""
        raw = self._raw.weights * UNCORRECTED
        return np.asarray(raw + conviction * (self._fair.weights[:-1] - raw))


def _scaled(weights: Floats, mean: float, platt: Combiner) -> Floats:
    shift, slope = platt.weights
    scaled: Floats = weights * (1 + slope)
    scaled[0] += mean * (1 + slope) + shift
    return scaled

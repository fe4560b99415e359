"""The scale that ratings are on, learnt so that an absurd rating has no part in it."""

from dataclasses import dataclass

import numpy as np

from unskew.columns.arrays import Flags, Floats
from unskew.columns.keys import pair_keys
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Ratings

ARRAY, SEEN = "ratings.sample", Note("ratings.sampled", 0)
SAMPLE = 2048
HORIZON = 1_000_000  # ratings, about as far as the sample reaches back
FENCE = 12  # times the usual distance from the median
COMMON = 0.02  # a value with this share of the ratings is on the scale, however far it is from the rest
FEW = 20
FINEST = 1e-30  # ratings that differ by less are alike: the model works in 32-bit floats
USER_PRIOR = 2  # ratings' worth by which a user's level is drawn to everyone's


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    centre: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def holds(self, values: Floats) -> Flags:
        """False for NaN, and for values further outside the scale than it is wide."""
        return (values >= self.low - self.span) & (values <= self.high + self.span)

    def levels(self, ratings: Ratings) -> Floats:
        """What each user usually gave before their previous rating."""
        usual, count = ratings.numbers("usual_rating"), np.maximum(ratings.numbers("rated", 0) - 1, 0)
        sound = (usual >= self.low) & (usual <= self.high)
        return self.centre + np.where(sound, (usual - self.centre) * count / (count + USER_PRIOR), 0)

    def confine(self, labels: Floats, raw: Floats) -> Floats:
        """No correction takes a rating off the scale."""
        return np.clip(labels, np.minimum(self.low, raw), np.maximum(self.high, raw))


def observe_scale(ratings: Ratings, state: State) -> None:
    add_to_sample(state, ARRAY, np.where(ratings.trust > 0.5, ratings.raw, np.nan), state.notes[SEEN])
    state.notes[SEEN] += len(ratings)


def add_to_sample(state: State, name: str, ratings: Floats, seen: int) -> None:
    """Keeps a random sample under this name. `seen` ratings came before these, and NaN is left out."""
    sample = state.arrays.setdefault(name, np.full(SAMPLE, np.nan))
    numbers = np.arange(seen, seen + len(ratings), dtype=np.uint64)
    drawn = pair_keys(numbers, numbers) % np.minimum(numbers + np.uint64(1), np.uint64(HORIZON))
    places = np.where(numbers < SAMPLE, numbers, drawn)
    sample[places[places < SAMPLE]] = ratings[places < SAMPLE]


def typical_ratings(state: State, name: str) -> Floats:
    """The sample in order, without the values that are both rare and far from the rest."""
    sample = state.arrays.get(name, np.zeros(0))
    if not len(values := np.sort(sample[np.isfinite(sample)])) or values[0] == values[-1]:
        return values
    distance = np.abs(values - (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2)
    apart = np.sort(distance[distance > 0])
    far = np.flatnonzero(distance > FENCE * apart[(len(apart) - 1) // 2])
    alike = np.searchsorted(values, values[far], "right") - np.searchsorted(values, values[far])
    return np.delete(values, far[alike <= max(2, COMMON * len(values))])


def scale_in(state: State) -> Scale | None:
    """None until ratings are known to vary."""
    values = typical_ratings(state, ARRAY)
    if len(values) < FEW or values[-2] - values[1] < FINEST:
        return None
    return Scale(float(values[0]), float(values[-1]), float(values.mean()))

"""Lists with summaries as the choices of a multinomial logit: P(item) ∝ propensity × exp(weights · attributes)."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Lists
from unskew.estimators.statistics.evidence import GROUPS
from unskew.schemas.events import SUMMARY_FIELDS

WIDTH = len(SUMMARY_FIELDS) + 1  # the last attribute is the log of the slot, lest position pass for a summary's pull


@dataclass(frozen=True)
class Choices:
    """The slots that were seen and had a summary, in lists where one of them was clicked. Each click is a choice."""

    shown: Ints  # the list of each choice set
    starts: Ints
    attributes: Floats
    propensity: Floats
    clicked: Floats

    @classmethod
    def of(cls, lists: Lists) -> Choices:
        offered = lists.observed & summarised(lists)
        chosen = np.zeros(len(lists), bool)
        chosen[lists.list_of[lists.clicks[offered[lists.clicks]]]] = True
        sizes = np.add.reduceat(offered, lists.starts[:-1], dtype=np.intp)
        chosen &= sizes > 1
        entry = np.flatnonzero(offered & chosen[lists.list_of])
        attributes = np.empty((len(entry), WIDTH))
        attributes[:, :-1], attributes[:, -1] = on_scale(lists.summaries.take(entry, 0)), np.log(lists.slot[entry])
        starts = np.concatenate([[0], np.cumsum(sizes[chosen])])
        _centre(attributes, starts)
        return cls(np.flatnonzero(chosen), starts, attributes, lists.propensity[entry].astype(float), lists.raw[entry])

    def derivatives(self, weights: Floats, worth: Floats, group: Ints) -> tuple[Floats, Floats]:
        """The log-likelihood's derivatives at these weights.

        By group: the information matrix, with the gradient as a further row. By choice set: the gradient and
        information of a factor that multiplies the summaries' weights.
        """
        odds = self.propensity * np.exp(np.clip(self.attributes @ weights, -30, 30))
        return _derivatives(self.attributes, self.starts, odds, self.clicked, weights, worth, group)


def summarised(lists: Lists) -> Flags:
    """The slots whose summary has any attribute."""
    return np.asarray(reduce(np.logical_or, np.isfinite(lists.summaries).T))


def on_scale(summaries: Floats) -> Floats:
    """A count acts by its logarithm: 20 ratings against 70 matter more than 1,020 against 1,070."""
    scaled = summaries.copy()
    scaled[:, 0] = np.log1p(summaries[:, 0])
    return scaled


@compiled
def _centre(attributes: Floats, starts: Ints) -> None:
    """An attribute that some item of a set lacks cannot be compared there, and becomes 0 throughout it."""
    for choice in range(len(starts) - 1):
        first, end = starts[choice], starts[choice + 1]
        for field in range(WIDTH):
            origin, mean = attributes[first, field], 0.0
            for row in range(first, end):  # from the first item, so that equal values give exactly 0
                mean += (attributes[row, field] - origin) / (end - first)
            for row in range(first, end):
                attributes[row, field] = 0 if np.isnan(mean) else attributes[row, field] - origin - mean


@compiled
def _derivatives(
    attributes: Floats, starts: Ints, odds: Floats, clicked: Floats, weights: Floats, worth: Floats, group: Ints
) -> tuple[Floats, Floats]:
    by_group, by_choice = np.zeros((GROUPS, WIDTH + 1, WIDTH)), np.zeros((len(worth), 2))
    mean, offset = np.zeros(WIDTH), np.zeros(WIDTH)
    for choice in range(len(worth)):
        rows, sums = range(starts[choice], starts[choice + 1]), by_group[group[choice]]
        total = clicks = 0.0
        mean[:] = 0
        for row in rows:
            total, clicks = total + odds[row], clicks + clicked[row]
            for field in range(WIDTH):
                mean[field] += odds[row] * attributes[row, field]
        for row in rows:
            expected, utility = clicks * odds[row] / total, 0.0
            for field in range(WIDTH):
                offset[field] = attributes[row, field] - mean[field] / total
                utility += weights[field] * offset[field] * (field < WIDTH - 1)
            by_choice[choice, 0] += clicked[row] * utility
            by_choice[choice, 1] += expected * utility**2
            for field in range(WIDTH):
                sums[WIDTH, field] += worth[choice] * clicked[row] * offset[field]
                for other in range(WIDTH):
                    sums[field, other] += worth[choice] * expected * offset[field] * offset[other]
    return by_group, by_choice

"""What a click is worth: the share of an average item's plays that it outlasted, with duration allowed for.

A play's label compares it with all of the service's plays. Where those are mostly of clickbait, clickbait gets a
middling label. Here every item counts alike, so the yardstick does not depend on what the ranker promotes.
"""

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.training_batch import Lists, Plays, TrainingBatch
from unskew.estimators.estimator import Parameters
from unskew.estimators.registry import apply_corrections

BINS, MOST_ITEMS = 50, 50_000
PRIOR_PLAYS = 3  # an item with so many has half a say
UNKNOWN = 0.5  # the label of a play with no watch time


class Gain:
    def __init__(self) -> None:
        self._items = KeyedTable("labels", MOST_ITEMS)
        self._outlasted: Floats = np.linspace(0, 1, BINS + 1)  # at the edges of the labels' bins
        self._duration: dict[str, Parameters] = {}

    def learn(self, plays: Plays, parameters: dict[str, Parameters]) -> None:
        if "duration" not in parameters:
            return
        self._duration = {"duration": parameters["duration"]}
        labels = self._labels(plays)
        at = np.flatnonzero(np.isfinite(labels))
        self._items.now += 1
        self._items.expire()
        self._items.removed.clear()
        rows = self._items.touch(plays.item[at])
        counts = self._items.column("counts", np.float32, BINS)
        np.add.at(counts, (rows, np.clip(labels[at] * BINS, 0, BINS - 1).astype(np.intp)), np.float32(1))
        shares = 1 / BINS + (1 / (counts.sum(axis=1) + PRIOR_PLAYS)) @ counts
        self._outlasted = np.append(0, np.cumsum(shares) / shares.sum())

    def of_plays(self, plays: Plays) -> Floats:
        labels = np.nan_to_num(self._labels(plays), nan=UNKNOWN)
        return np.interp(labels, np.linspace(0, 1, BINS + 1), self._outlasted)

    def of_slots(self, lists: Lists) -> Floats:
        gain = np.ones(len(lists.raw))
        gain[lists.clicks] = self.of_plays(lists.longest_plays())
        return gain

    def _labels(self, plays: Plays) -> Floats:
        uncorrected = Plays(plays.frame)
        apply_corrections(TrainingBatch(plays=uncorrected), self._duration)
        return uncorrected.label

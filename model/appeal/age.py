"""How old items are, and what age does to their appeal."""

from dataclasses import replace

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import f32
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.model.combiner import Combiner, Examples, side_by_side

BORN = "model.born"
FIRST_LIST, LATEST_LIST = Note("model.first_list", 0), Note("model.latest_list", 0)  # their seconds
# An age is log2(1 + hours). The curve may bend at each of these, and goes straight on past the oldest that is shown.
BENDS = np.array([0, 1.5, 3, 4, 5, 6.5, 8, 10])
SLOPES = {f"past {2**bend - 1:.0f} h": (0.0, 0.2) for bend in BENDS}
WEIGHTS = {"intercept": (0.0, 1.0)} | SLOPES
STEPS = 16  # in each doubling of age
GRID = np.arange(21 * STEPS) / STEPS
LARGEST = 8  # log-odds


class Ages:
    """An item is born with its first catalogue entry, if that is dated after the first list. Else, when first shown.

    Entries from before the first list often share the date of an export. Time is that of the latest list so far, so a
    slow clock ages nothing.
    """

    def __init__(self, state: State, items: KeyedTable) -> None:
        self._notes, self._items = state.notes, items

    def enter(self, rows: Ints, timestamps: Ints) -> None:
        """An entry with no timestamp is dated now."""
        new = np.flatnonzero(self._born[rows] == 0)[::-1]
        self._born[rows[new]] = np.where(timestamps[new], timestamps[new] // 1000, self._notes[LATEST_LIST])

    def of_slots(self, lists: Lists) -> Floats:
        first = self._notes.setdefault(FIRST_LIST, int(lists.time[0]) // 1000 or 1)
        by_list = np.maximum.accumulate(np.maximum(lists.time // 1000, max(self._notes[LATEST_LIST], first)))
        self._notes[LATEST_LIST], now = int(by_list[-1]), np.repeat(by_list.astype(np.uint32), lists.lengths)
        born = self._born.take(lists.item_row)
        if len(new := np.flatnonzero((born < first) | (born > now))[::-1]):
            self._born[lists.item_row[new]] = now[new]
            born = self._born.take(lists.item_row)
        return _age((now - born).astype(f32))

    def of_items(self, rows: Ints) -> Floats:
        born = np.maximum(self._born[rows].astype(np.int64), self._notes.values.get(FIRST_LIST.name, 0))
        return _age(np.maximum(self._notes[LATEST_LIST] - born, 0).astype(f32))

    @property
    def _born(self) -> Ints:
        return self._items.column(BORN, np.uint32)


class AgeCurve:
    """What age adds to the log-odds of a click: 0 on average over what is shown, and throughout until it is clear."""

    def __init__(self, state: State, name: str) -> None:
        self._state, self._name = state, f"{name}.age_curve"
        self._combiner = Combiner(state, f"{name}.age", WEIGHTS)

    def __call__(self, ages: Floats) -> Floats:
        if (curve := self._state.arrays.get(self._name)) is None:
            return np.zeros(len(ages), f32)
        return curve.take((ages * STEPS + 0.5).astype(np.intp), mode="clip")

    def learn(self, ages: Floats, examples: Examples, kept: float) -> None:
        """The examples' `offset` has all else that is known. Only items that are shown in one round are compared."""
        features = _past_each_bend(ages)
        centre = np.average(features, axis=0, weights=examples.weight + 1e-9)
        self._combiner.learn(replace(examples, features=side_by_side(np.ones(len(ages)), features - centre)), kept)
        self._state.arrays.pop(self._name, None)
        if support := self._combiner.support(SLOPES):
            curve = (_past_each_bend(GRID) - centre) @ self._combiner.weights[1:] * support
            self._state.arrays[self._name] = curve.clip(-LARGEST, LARGEST).astype(f32)


def _age(seconds: Floats) -> Floats:
    return np.asarray(np.log2(1 + seconds / f32(3600)))


def _past_each_bend(ages: Floats) -> Floats:
    return np.asarray(np.maximum(ages - BENDS[:, None], 0).T)

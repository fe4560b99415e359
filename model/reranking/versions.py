"""The versions of the caller's ranker that are being learnt. Each has a place, with its own columns of the items."""

from typing import TypedDict

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.model.appeal.slots import Slots
from unskew.model.reranking.version import Version
from unskew.schemas.api import version_of
from unskew.schemas.scores import Reranker

MOST = 8
IDLE_MS = 3_600_000  # a new version takes the place of one that has had no list for this long


class Place(TypedDict):
    number: int
    time: int  # of its latest list


PLACES = Note[dict[str, Place]]("model.rankers", {})
TIMED = Note("model.rankers_timed", False)  # whether any click has been weighed by its watch time


class Versions:
    def __init__(self, state: State, items: KeyedTable, satisfaction_power: float) -> None:
        self._satisfaction_power = satisfaction_power
        self._state, self._items, self._places = state, items, state.notes[PLACES]
        self._versions = [self._version(number) for number in range(MOST)]

    def learn(self, lists: Lists, entries: Ints, slots: Slots) -> None:
        """`slots` describes these entries. A pinned slot is left out, since its score did not put it there."""
        slots = self._weighed_by_watch_time(lists, entries, slots)
        rankers, ranker_of = lists.names("ranker")
        names, version_at = np.unique([*map(version_of, rankers), ""], return_inverse=True)
        scores, list_of = lists.ranker_scores[entries], lists.list_of[entries]
        version_of_slot = np.where(np.isfinite(scores) & ~lists.pinned[entries], version_at[ranker_of][list_of], -1)
        counts = np.bincount(version_of_slot + 1)[1:]
        for which in np.argsort(-counts, kind="stable")[: min(MOST, np.count_nonzero(counts))]:
            at = np.flatnonzero(version_of_slot == which)
            if version := self._admit(str(names[which]), int(lists.time[list_of[at[-1]]])):
                starts = np.flatnonzero(np.diff(list_of[at], prepend=-1, append=-1))
                version.learn(starts, lists.item_row[entries[at]], scores[at], slots.take(at))

    def records(self, means: tuple[float, float], factors: int, corrected: bool) -> dict[str, Reranker]:
        """Of those that have been learnt. `means` are the service's, raw and corrected."""
        corrected |= self._state.notes[TIMED]
        numbers = {name: place["number"] for name, place in self._places.items()}
        records = {name: self._versions[n].record(_vector(n), means, factors, corrected) for name, n in numbers.items()}
        return {name: record for name, record in records.items() if record}

    def item_vectors(self, rows: Ints, ages: Floats) -> dict[str, Floats]:
        """The raw and the corrected residual, for each version."""
        return {
            _vector(number): np.column_stack([fit.residuals(rows, ages) for fit in self._versions[number].fits])
            for number in sorted(place["number"] for place in self._places.values())
        }

    def _weighed_by_watch_time(self, lists: Lists, entries: Ints, slots: Slots) -> Slots:
        """Multiplying by `satisfaction` afterwards would throw away what the ranker knows of it."""
        if not np.isfinite(lists.play_labels).any():
            return slots
        self._state.notes[TIMED], gain = True, np.ones(len(lists.raw), np.float32)
        power = self._satisfaction_power  # a quantile to this power has the mean 1 / (power + 1)
        gain[lists.clicks] = np.nan_to_num((power + 1) * lists.play_labels.clip(0, 1) ** power, nan=1)
        return slots._replace(label=slots.label * gain[entries])

    def _admit(self, name: str, time: int) -> Version | None:
        if name not in self._places:
            number = len(self._places)
            if number == MOST:
                oldest = min(self._places, key=lambda other: self._places[other]["time"])
                if time - self._places[oldest]["time"] < IDLE_MS:
                    return None
                self._clear(number := self._places.pop(oldest)["number"])
            self._places[name] = {"number": number, "time": time}
        place = self._places[name]
        place["time"] = max(place["time"], time)
        return self._versions[place["number"]]

    def _clear(self, number: int) -> None:
        for fit in self._versions[number].fits:
            used = np.flatnonzero(fit.table[: self._items.end].any(axis=1))
            fit.table[used], self._items.changed[used] = 0, True
        for name in [name for name in self._state.arrays if name.startswith(f"model.{_vector(number)}.")]:
            del self._state.arrays[name]
        self._versions[number] = self._version(number)

    def _version(self, number: int) -> Version:
        return Version(self._state, self._items, f"model.{_vector(number)}")


def _vector(number: int) -> str:
    return f"ranker{number}"

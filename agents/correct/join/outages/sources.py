"""Finds a source of plays that has fallen silent, and that the others don't make up for."""

from typing import TypedDict

import numpy as np
import polars as pl

from unskew.agents.correct.join.outages.surfaces import MEMORY, SURPRISE
from unskew.columns.arrays import Flags, Floats, Ints
from unskew.columns.notes import Note, Notes
from unskew.columns.training_batch import Lists
from unskew.schemas.settings.memory import DAY_MS

LEAST_SHARE = 0.05  # of the clicks. A smaller source's loss does less harm than leaving out every list
SHORTEST_SILENCE = 100  # clicks from the others


class Gaps(TypedDict):
    """Between one source's clicks, counted in the clicks of all. They vary with the producer's partitioner."""

    count: float
    clicks: float
    squares: float
    lists: float
    since: list[float]  # the clicks and the lists since its last click, and that one's time
    silent: bool


SOURCES = Note[list[str]]("play_sources", [])
GAPS = Note[dict[str, Gaps]]("play_gaps", {})


class SourceGaps:
    def __init__(self, notes: Notes) -> None:
        self._sources, self._gaps = notes[SOURCES], notes[GAPS]

    @property
    def silent(self) -> list[str]:
        return [name for name, gaps in self._gaps.items() if gaps["silent"]]

    def numbers_of(self, sources: list[str]) -> Ints:
        self._sources += [name for name in dict.fromkeys(sources) if name not in self._sources]
        return np.array(list(map(self._sources.index, sources)), np.uint16)

    def silences(self, lists: Lists, clicks: pl.DataFrame, usable: Flags) -> Flags:
        """For each of the usable lists, whether it fell in a silence."""
        list_of, source_of = clicks["list"].to_numpy(), clicks["source"].fill_null(len(self._sources)).to_numpy()
        order = np.flatnonzero(usable[list_of] & ~clicks["late"].to_numpy())
        order = order[np.argsort(list_of[order], kind="stable")]
        list_of, source_of, times = (np.cumsum(usable) - 1)[list_of[order]], source_of[order], lists.time[usable]
        missing = np.zeros(len(times), bool)
        for number, name in enumerate(self._sources):
            if name and len(times) and ((its := source_of == number).any() or name in self._gaps):
                missing |= self._silences_of(name, its, list_of, times)
        return missing

    def _silences_of(self, name: str, its: Flags, list_of: Ints, times: Ints) -> Flags:
        """Takes which of the clicks are this source's, and each click's list."""
        missing, at = np.zeros(len(times), bool), np.flatnonzero(its)
        if name not in self._gaps:
            since = [-float(at[0]), -float(list_of[at[0]]), 0]
            self._gaps[name] = Gaps(count=0, clicks=0, squares=0, lists=0, since=since, silent=False)
        gaps = self._gaps[name]
        bounds = np.concatenate([[-gaps["since"][1]], list_of[at], [len(times)]])
        clicks, lists = np.diff(at, prepend=-gaps["since"][0], append=len(its)), np.diff(bounds)
        silent = _is_silence(clicks, lists, gaps)
        for gap in np.flatnonzero(silent):
            missing[int(max(bounds[gap] + 1, 0)) : int(bounds[gap + 1])] = True
        usual, kept = np.flatnonzero(~silent[:-1]), min(1, MEMORY / max(gaps["count"], 1))
        self._gaps[name] = Gaps(
            count=kept * gaps["count"] + len(usual),
            clicks=kept * gaps["clicks"] + float(clicks[usual].sum()),
            squares=kept * gaps["squares"] + float(np.square(clicks[usual]).sum()),
            lists=kept * gaps["lists"] + float(lists[usual].sum()),
            since=[float(clicks[-1]), float(lists[-1]), int(times[-1]) if len(at) else gaps["since"][2]],
            silent=bool(silent[-1]),
        )
        if times[0] - self._gaps[name]["since"][2] > DAY_MS:  # it is taken to have been retired
            del self._gaps[name]
        return missing


def _is_silence(clicks: Floats, lists: Floats, usual: Gaps) -> Flags:
    """Whether each gap is too long for the source, and has too few clicks for its plays to have gone elsewhere."""
    if usual["clicks"] < 2 * SHORTEST_SILENCE or (share := usual["count"] / usual["clicks"]) < LEAST_SHARE:
        return np.zeros(len(clicks), bool)
    expected = lists * usual["clicks"] / max(usual["lists"], 1)
    made_up = clicks > (1 - share) * expected + np.maximum(3 * np.sqrt(expected), share / 2 * expected)
    return np.asarray((clicks > max(SHORTEST_SILENCE, SURPRISE / 2 * usual["squares"] / usual["clicks"])) & ~made_up)

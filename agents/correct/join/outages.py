"""Tells lists that nobody clicked from lists whose plays never reached us.

Two signs count. A surface's click rate falls to under half, which a cumulative-sum test finds and dates. Or one source
of plays falls silent, and the others don't make up for it.
"""

import math
from typing import TypedDict

import numpy as np
import polars as pl

from unskew.columns.arrays import Flags, Floats, Ints
from unskew.columns.loops import compiled
from unskew.columns.notes import Note, Notes
from unskew.columns.training_batch import Lists
from unskew.schemas.settings.memory import DAY_MS

SURPRISE = 25  # a stretch is no accident if its chance is under exp(-SURPRISE)
MEMORY = 1000  # clicks
MOST_SURFACES = 64
LEFT = 0.2  # of the plays, in the outage that the test expects. It then fires on any loss of over half
LONGEST_UNKNOWN = 2000  # lists, on a surface that has never had a click
LEAST_SHARE = 0.05  # of the clicks. A smaller source's loss does less harm than leaving out every list
SHORTEST_SILENCE = 100  # clicks from the others

# A surface's usual lists and clicked lists, those since the rate was last usual, the evidence of an outage, its peak
# while there is one, and the time of the latest list.
LISTS, CLICKED, LISTS_SINCE, CLICKED_SINCE, EVIDENCE, PEAK, TIME = range(7)
SURFACES = Note[dict[str, list[float]]]("surface_rates", {})  # and under "" for all further ones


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


class Outages:
    def __init__(self, notes: Notes) -> None:
        self._surfaces, self._sources, self._gaps = notes[SURFACES], notes[SOURCES], notes[GAPS]

    @property
    def silent_sources(self) -> list[str]:
        return [name for name, gaps in self._gaps.items() if gaps["silent"]]

    def numbers_of(self, sources: list[str]) -> Ints:
        self._sources += [name for name in dict.fromkeys(sources) if name not in self._sources]
        return np.array(list(map(self._sources.index, sources)), np.uint16)

    def plays_missing(self, closed: pl.DataFrame, clicks: pl.DataFrame, unplayed: float) -> Flags:
        """`unplayed` counts the open lists that no play has followed yet, so that an outage is known from its start."""
        missing = self._by_surface(lists := Lists(closed), unplayed)
        list_of, source_of = clicks["list"].to_numpy(), clicks["source"].fill_null(len(self._sources)).to_numpy()
        order, usable = np.flatnonzero(~(missing[list_of] | clicks["late"].to_numpy())), np.flatnonzero(~missing)
        order = order[np.argsort(list_of[order], kind="stable")]
        list_of, source_of = (np.cumsum(~missing) - 1)[list_of[order]], source_of[order]
        for number, name in enumerate(self._sources):
            if name and len(usable) and ((its := source_of == number).any() or name in self._gaps):
                missing[usable] |= self._by_source(name, its, list_of, lists.time[usable])
        return missing

    def _by_surface(self, lists: Lists, unplayed: float) -> Flags:
        surfaces, surface_of = lists.surfaces
        for name in ("", *surfaces[: max(0, MOST_SURFACES - len(self._surfaces))]):
            self._surfaces.setdefault(name, [0.0] * (TIME + 1))
        names, group_of = np.unique([name if name in self._surfaces else "" for name in surfaces], return_inverse=True)
        clicked, missing = lists.frame["clicked"].is_not_null().to_numpy(), np.zeros(len(lists), bool)
        for group, name in enumerate(map(str, names)):
            its, rate = group_of[surface_of] == group, np.array(self._surfaces[name], float)
            missing[its] = _in_outage(clicked[its], lists.time[its], unplayed * its.mean(), rate)
            self._surfaces[name] = rate.tolist()
        return missing

    def _by_source(self, name: str, its: Flags, list_of: Ints, times: Ints) -> Flags:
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


@compiled
def _in_outage(clicked: Flags, times: Ints, unplayed: float, rate: Floats) -> Flags:
    """An outage runs from where the evidence last stood at 0 to where it peaks. The usual rate waits for it to end."""
    missing, start, (for_silence, for_click) = np.zeros(len(clicked), np.bool_), 0, _evidence(rate)
    for at in range(len(clicked)):
        if at == start or rate[PEAK]:
            for_silence, for_click = _evidence(rate)
        rate[EVIDENCE] += for_click if clicked[at] else for_silence
        rate[LISTS_SINCE] += 1
        rate[CLICKED_SINCE] += clicked[at]
        if rate[EVIDENCE] > max(rate[PEAK], SURPRISE):
            missing[start : at + 1], rate[PEAK], start = True, rate[EVIDENCE], at + 1
        if rate[PEAK] and times[at] > rate[TIME]:  # a fall that lasts for days becomes the usual rate
            lasted = 1 - 0.5 ** ((times[at] - rate[TIME]) / DAY_MS)
            lately = max(rate[CLICKED_SINCE], 1) / rate[LISTS_SINCE]
            rate[LISTS] /= 1 - lasted + lasted * lately * rate[LISTS] / rate[CLICKED] if rate[CLICKED] else 1
        rate[TIME] = times[at]
        if rate[EVIDENCE] <= max(rate[PEAK] - SURPRISE / 2, 0) or (clicked[at] and not rate[CLICKED]):
            if not (rate[PEAK] and rate[CLICKED]):
                rate[:LISTS_SINCE] = (
                    rate[:LISTS_SINCE] * min(1, MEMORY / max(rate[CLICKED], 1)) + rate[LISTS_SINCE:EVIDENCE]
                )
            rate[LISTS_SINCE:TIME], start = 0, at + 1
    if rate[PEAK] or (not clicked[-1] and rate[EVIDENCE] + unplayed * for_silence > SURPRISE):
        missing[start:] = True
    return missing


@compiled
def _evidence(rate: Floats) -> tuple[float, float]:
    """The log odds for an outage of a list with no click, and of one with some. A rate from few clicks is held low."""
    if not rate[CLICKED]:
        return SURPRISE / LONGEST_UNKNOWN, 0.0
    usual = min(rate[CLICKED] / rate[LISTS] * rate[CLICKED] / (rate[CLICKED] + SURPRISE), 0.7)
    unclicked = math.log1p(-usual)
    return (LEFT - 1) * unclicked, math.log(-math.expm1(LEFT * unclicked) / usual)

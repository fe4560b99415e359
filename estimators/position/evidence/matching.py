"""Compares each showing with its stratum's earlier showings in other slots.

This is a streaming form of the Mantel–Haenszel estimator. For contexts and rankers it is the intervention harvesting
of Agarwal et al. (2019).
"""

import numpy as np

from unskew.columns.arrays import Floats, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Lists
from unskew.estimators.position.evidence.strata import Showings
from unskew.estimators.position.slots import CELL_OF
from unskew.estimators.position.surface import Surface
from unskew.estimators.statistics.evidence import GROUPS

PLACES = 4  # that a stratum remembers. A place is a cell, plus TAG times a tag for the ranker
TAG = 128


def compare(
    table: KeyedTable, rows: Ints, lists: Lists, shown: Showings, surface: Surface, lag: int, ranker: Keys | None = None
) -> Floats:
    """Wins by group and pair of cells. A stratum remembers about `lag` showings.

    With each list's `ranker`, only showings by different rankers are compared.
    """
    wins, place = np.zeros((GROUPS, surface.cells, surface.cells)), CELL_OF[lists.slot[shown.entry]].astype(np.int16)
    if ranker is not None:
        place += TAG * (ranker[shown.list] >> np.uint64(56)).astype(np.int16)
    places, times = table.column("place", np.int16, PLACES), table.column("time", np.int64)
    counts, clicks = table.column("shown", width=PLACES), table.column("clicked", width=PLACES)
    showings = rows, place, lists.raw[shown.entry], lists.trust[shown.list], shown.group, lists.time[shown.list]
    _compare(
        wins, places, counts, clicks, times, *showings, float(surface.half_life_ms), 1 - 1 / lag, ranker is not None
    )
    return wins


@compiled
def _compare(
    wins: Floats, places: Ints, shown: Floats, clicked: Floats, times: Ints,
    rows: Ints, place: Ints, click: Floats, trust: Floats, group: Ints, time: Ints,
    half_life: float, kept_each: float, across_rankers: bool,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        row, cell = rows[at], place[at] % TAG
        total, own = 0.0, 0  # `own` is the least shown place, unless this one is among them
        for other in range(PLACES):
            total += shown[row, other]
            own = other if shown[row, other] < shown[row, own] else own
        kept = kept_each * np.exp2(min(times[row] - time[at], 0) / half_life) if total else 0.0
        times[row], share = max(time[at], times[row]), trust[at] / (total * kept + 1)
        for other in range(PLACES):
            shown[row, other] *= kept
            clicked[row, other] *= kept
            rival, differs = places[row, other] % TAG, places[row, other] // TAG != place[at] // TAG
            if places[row, other] == place[at]:
                own = other
            elif rival != cell and rival < wins.shape[1] and differs == across_rankers:
                wins[group[at], cell, rival] += share * click[at] * shown[row, other]
                wins[group[at], rival, cell] += share * clicked[row, other]
        if places[row, own] != place[at]:
            places[row, own], shown[row, own], clicked[row, own] = place[at], 0, 0
        shown[row, own] += trust[at]
        clicked[row, own] += trust[at] * click[at]

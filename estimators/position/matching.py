"""Compares each showing with its stratum's earlier showings in other slots.

This is a streaming form of the Mantel–Haenszel estimator. For contexts and rankers it is the intervention harvesting
of Agarwal et al. (2019).
"""

from dataclasses import dataclass

import numpy as np

from unskew.columns.arrays import Floats, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import compiled
from unskew.columns.training_batch import Lists
from unskew.estimators.position.slots import CELL_OF, slots_of
from unskew.estimators.position.strata import Showings
from unskew.estimators.position.surface import Surface
from unskew.estimators.statistics.evidence import GROUPS

PLACES = 4  # that a stratum remembers. A place is a cell, plus TAG times a tag for the ranker
TAG = 128
MOST_SHOWINGS = 2000


@dataclass(frozen=True)
class Compared:
    """Wins by group and pair of cells, and the clicks compared by whether the item had moved down or up."""

    wins: Floats
    between_rankers: Floats
    moves: Floats


def compare(table: KeyedTable, rows: Ints, lists: Lists, shown: Showings, ranker: Keys, surface: Surface) -> Compared:
    wins, moves = np.zeros((2, GROUPS, surface.cells, surface.cells)), np.zeros((GROUPS, 2))
    cell = CELL_OF[slots_of(lists, shown.entry, shown.list)]
    place = cell + TAG * (ranker[shown.list] >> np.uint64(56)).astype(np.int16)
    places, times = table.column("place", np.int16, PLACES), table.column("time", np.int64)
    memory = places, table.column("shown", width=PLACES), table.column("clicked", width=PLACES), times
    click, trust, time = lists.raw[shown.entry], lists.trust[shown.list], lists.time[shown.list]
    _compare(wins, moves, *memory, rows, place, click, trust, shown.group, time, float(surface.half_life_ms))
    return Compared(wins.sum(axis=0), wins[1], moves)


@compiled
def _compare(
    wins: Floats, moves: Floats, places: Ints, shown: Floats, clicked: Floats, times: Ints,
    rows: Ints, place: Ints, click: Floats, trust: Floats, group: Ints, time: Ints, half_life: float,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        row, cell = rows[at], place[at] % TAG
        total, rivals, own = 0.0, 0, 0  # `own` is the least shown place, unless this one is among them
        for other in range(PLACES):
            total += shown[row, other]
            rivals += shown[row, other] > 0 and places[row, other] != place[at]
            own = other if shown[row, other] < shown[row, own] else own
        kept = np.exp2(min(times[row] - time[at], 0) / half_life - (total > MOST_SHOWINGS)) if total else 0.0
        times[row], share = max(time[at], times[row]), trust[at] / (total * kept + 1)
        for other in range(PLACES):
            shown[row, other] *= kept
            clicked[row, other] *= kept
            rival = places[row, other] % TAG
            if places[row, other] == place[at]:
                own = other
            elif rival != cell and rival < wins.shape[2]:
                across = int(places[row, other] // TAG != place[at] // TAG)
                won, lost = share * click[at] * shown[row, other], share * clicked[row, other]
                wins[across, group[at], cell, rival] += won
                wins[across, group[at], rival, cell] += lost
                if rivals < PLACES - 1 and not across:  # a full stratum may have dropped places, and not at random
                    moves[group[at], int(cell < rival)] += won + lost
        if places[row, own] != place[at]:
            places[row, own], shown[row, own], clicked[row, own] = place[at], 0, 0
        shown[row, own] += trust[at]
        clicked[row, own] += trust[at] * click[at]

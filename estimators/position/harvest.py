"""Gathers the observational comparisons, from a sample that keeps their cost flat as traffic grows."""

import numpy as np

from unskew.columns.arrays import Floats, Ints, Keys
from unskew.columns.keys import pair_keys, share_of
from unskew.columns.state import State
from unskew.columns.training_batch import Lists
from unskew.estimators.position import strata
from unskew.estimators.position.matching import Compared, compare
from unskew.estimators.position.surface import MOVES, Surface
from unskew.estimators.statistics.interactions import given
from unskew.schemas.settings.memory import Memory

SAMPLE = 300_000  # slots of a surface in each half-life, roughly
SPARE_SAMPLE = 20_000  # where shuffles alone have settled the curve
MOST_STRATA = 120_000
THINNING = 6  # where nobody meets an item twice, following users fills the table and compares nothing
SHARES = 1 << 16


class Harvest:
    def __init__(self, state: State, memory: Memory) -> None:
        limit = min(memory.pairs // 8 + 1, MOST_STRATA)
        self._repeats = state.table("position.repeats", limit, memory.idle_s, user="user")
        self._shared = state.table("position.strata", limit, memory.idle_s)

    def observe(self, surface: Surface, lists: Lists, which: Ints) -> None:
        if not len(which := _sample(surface, lists, which)):
            return
        ranker, context = strata.text_keys(lists, "ranker", which), strata.text_keys(lists, "context", which)
        charts, personal = which[context[which] != 0], which[context[which] == 0]
        if len(charts):
            compared = self._compare(surface, lists, strata.by_context(lists, charts, context), 0 * ranker)
            _add(surface, "contexts", lists.time[charts], compared.wins)
        opened, showings = surface.notes.get("novelty", (0, 1))
        if len(personal) and len(personal := _sample(surface, lists, personal, THINNING * (opened / showings) ** 2)):
            shown, before = strata.by_user(lists, personal), len(self._repeats)
            compared = self._compare(surface, lists, shown, ranker, personal=True)
            surface.notes["novelty"] = [opened + len(self._repeats) - before, showings + len(shown.key)]
            _add(surface, "repeats", lists.time[personal], compared.wins)
            _add(surface, "rankers", lists.time[personal], compared.between_rankers)
            _add(surface, MOVES, lists.time[personal], compared.moves)
        if lists.has("ranker_scores"):
            compared = self._compare(surface, lists, strata.by_score(lists, which, ranker), 0 * ranker)
            _add(surface, "ranker_scores", lists.time[which], compared.wins)

    def _compare(
        self, surface: Surface, lists: Lists, shown: strata.Showings, ranker: Keys, personal: bool = False
    ) -> Compared:
        table = self._repeats if personal else self._shared
        # A change of curve starts new strata, so that no showing is compared with one under the old curve.
        era = pair_keys(np.array([surface.notes["key"]], "u8"), np.array([surface.notes.get("changed_at", 0)], "u8"))
        rows = table.touch(pair_keys(shown.key, era))
        if personal:
            table.column("user", np.uint64)[rows] = lists.user[shown.list]
        return compare(table, rows, lists, shown, ranker, surface)


def _sample(surface: Surface, lists: Lists, which: Ints, thinning: float = 1) -> Ints:
    """Users are sampled by their keys, so those who stay in the sample are followed throughout."""
    slots = np.full(len(which), max(thinning, 1) * surface.recent_lists * lists.lengths[which].mean())
    if lists.has("context"):  # these may be few, and are the better evidence, so they have a sample of their own
        charts = given(lists, "context")[which]
        surface.notes["charts"] = surface.notes.get("charts", 0) + int(charts.sum())
        slots[charts] *= surface.notes["charts"] / surface.notes["lists"]
    sample = SPARE_SAMPLE if surface.notes.get("settled") else SAMPLE
    return np.asarray(which[share_of(lists.user[which], SHARES) * slots < SHARES * sample])


def _add(surface: Surface, source: str, time: Ints, wins: Floats) -> None:
    if source in surface.notes["sources"] or wins.any():
        weight = surface.fade(source, time).mean()
        surface.sums(source)[...] += weight * wins

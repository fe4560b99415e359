"""Erases users, and keeps out their events from before the erasure."""

from collections import Counter

import numpy as np
import polars as pl

from unskew.columns.arrays import Flags
from unskew.columns.storage.saved_state import SavedState
from unskew.schemas.settings import Settings
from unskew.schemas.settings.memory import DAY_S


class ErasureFilter:
    def __init__(self, saved: SavedState, settings: Settings, counts: Counter[str]) -> None:
        self._saved, self._counts = saved, counts
        # No limit on rows: a forgotten erasure would let the user back in.
        self._erased = saved.state.table("erasures", 1 << 31, settings.memory.erasure_days * DAY_S)

    def erase(self, erasures: pl.DataFrame) -> pl.DataFrame:
        """Returns those that are new. One that comes again must not erase the user that later events have started."""
        if (new := erasures.filter(~self._covered(erasures))).height:
            rows = self._erased.touch(new["user"].to_numpy())
            np.maximum.at(self._erased.column("until", np.int64), rows, new["timestamp"].to_numpy())
            self._saved.erase(new["user"].to_numpy())
        return new

    def without_erased(self, events: pl.DataFrame) -> pl.DataFrame:
        if not len(self._erased):
            return events
        erased = self._covered(events)
        self._counts["erased"] += int(erased.sum())
        return events.filter(~erased)

    def _covered(self, events: pl.DataFrame) -> Flags:
        rows = self._erased.find(events["user"].to_numpy())
        until = self._erased.column("until", np.int64)[rows]
        return np.asarray((rows >= 0) & (events["timestamp"].to_numpy() <= until))

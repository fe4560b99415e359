"""Erases users, and keeps out what they sent before."""

from collections import Counter

import numpy as np
import polars as pl

from unskew.agents.correct.join.timing import Timing
from unskew.columns.arrays import Flags
from unskew.columns.blocks import rows_where
from unskew.columns.keys import pair_keys
from unskew.columns.storage.saved_state import SavedState
from unskew.schemas.settings import Settings
from unskew.schemas.settings.memory import DAY_S


class ErasureFilter:
    """An erasure covers the events that are dated up to it, and those that reached Kafka before it did."""

    def __init__(self, saved: SavedState, settings: Settings, counts: Counter[str]) -> None:
        self._saved, self._counts, self._ahead_ms = saved, counts, settings.max_ahead_s * 1000
        # No limit on rows: a forgotten erasure would let the user back in.
        self._erased, self._ids = (
            saved.state.table(name, 1 << 31, settings.memory.erasure_days * DAY_S)
            for name in ("erasures", "erasure_ids")
        )

    def erase(self, erasures: pl.DataFrame, sent_after: float) -> pl.DataFrame:
        """Returns those that are new. One that comes again must not erase the user that later events have started."""
        erasures = erasures.unique(["user", "timestamp"], keep="first", maintain_order=True)
        users, (times, sent, _) = erasures["user"].to_numpy(), Timing.of(erasures)
        rows, ids = self._erased.touch(users), pair_keys(users, times.astype(np.uint64))
        until, sent_until = self._erased.column("until", np.int64), self._erased.column("sent", np.int64)
        is_latest = times == until[rows]
        is_new = (self._ids.find(ids) < 0) & ~is_latest
        first_sent = is_new | (is_latest & (sent_until[rows] == 0))  # it may have come from a file before
        sent = np.nan_to_num(np.maximum(sent, sent_after)).astype(np.int64)
        self._ids.touch(ids)
        np.maximum.at(until, rows, times)
        np.maximum.at(sent_until, rows[first_sent], sent[first_sent])
        if (new := erasures.filter(is_new)).height:
            self._saved.erase(new["user"].to_numpy())
        return new

    def without_erased(self, events: pl.DataFrame) -> pl.DataFrame:
        if not len(self._erased):
            return events
        erased = self._covered(events)
        self._counts["erased"] += int(erased.sum())
        return rows_where(events, ~erased)

    def _covered(self, events: pl.DataFrame) -> Flags:
        """An event from a file counts as sent at the earliest time that its clock allows."""
        rows, (times, sent, _) = self._erased.find(events["user"].to_numpy()), Timing.of(events)
        until, sent_until = (self._erased.column(name, np.int64)[rows] for name in ("until", "sent"))
        sent = np.where(np.isnan(sent), np.maximum(times - self._ahead_ms, 0), sent)
        return np.asarray((rows >= 0) & ((times <= until) | (sent < sent_until)))

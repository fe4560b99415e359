"""Whether a play is in time for its list, when the clocks that dated the two may be wrong."""

from typing import NamedTuple

import numpy as np
import polars as pl

from unskew.agents.route.progress import BEHIND, ORDER
from unskew.columns.arrays import Flags, Floats, Ints
from unskew.schemas.settings import Settings

IN_TRANSIT_S = 2  # besides the grace


class Timing(NamedTuple):
    """Of some lists or plays, in milliseconds. `sent` is when they reached Kafka, and NaN for those from files."""

    time: Floats
    sent: Floats
    behind: Flags  # dated before those that came ahead of it

    @classmethod
    def of(cls, events: pl.DataFrame) -> Timing:
        absent = np.full(events.height, np.nan)
        sent, order = (events[name].to_numpy() if name in events.columns else absent for name in ("sent", ORDER))
        return cls(events["timestamp"].to_numpy(), sent, order == BEHIND)

    @property
    def happened(self) -> Floats:
        """Its timestamp, unless it was sent before that."""
        return np.asarray(np.fmin(self.time, self.sent))

    def at(self, rows: Ints) -> Timing:
        return Timing(self.time[rows], self.sent[rows], self.behind[rows])

    def is_live(self, settings: Settings) -> Flags:
        """Dated about when it was sent, so that it is no history."""
        return self.time >= self.sent - (settings.grace_s + IN_TRANSIT_S) * 1000


def in_time(plays: Timing, lists: Timing, settings: Settings) -> Flags:
    """For plays that name their lists. Timestamps a window apart are believed only where nothing speaks against them.

    A play cannot precede its list. Nor is it late if it reached Kafka in time, unless both are orderly history.
    """
    delay, window = plays.time - lists.time, settings.join_window_s * 1000
    too_early_to_be_true = (delay < 0) & ~np.isnan(plays.sent)
    sent_in_time = (plays.sent - lists.sent <= window) & (lists.behind | plays.behind | plays.is_live(settings))
    return np.asarray((np.abs(delay) <= window) | too_early_to_be_true | sent_in_time)


def too_late(plays: Timing, lists: Timing, settings: Settings) -> Flags:
    return (plays.time > lists.time) & ~in_time(plays, lists, settings)

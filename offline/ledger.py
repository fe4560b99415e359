"""The clicks and conversions of a pass over files, which are credited at its end."""

import numpy as np
import polars as pl

from unskew.agents.correct.conversions import CONVERSIONS
from unskew.agents.correct.conversions.credit import NO_CONVERSIONS, NO_PAST_CLICKS, clicks_of, credited
from unskew.columns.blocks import Frames, stack
from unskew.columns.training_batch import Lists
from unskew.schemas.settings import Settings

STRAYS = 10  # so many of the latest events, but at most one in a thousand, may be misdated


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._clicks, self._conversions = settings, [NO_PAST_CLICKS], [NO_CONVERSIONS]
        self._latest, self._events = np.zeros(1, np.int64), 0

    def __len__(self) -> int:
        return sum(map(len, self._conversions))

    @property
    def closed_through(self) -> float:
        """The time of the last list whose clicks have had all of their window."""
        end = self._latest[-1 - min(self._events // 1000, STRAYS)]
        return float(end - self._settings.conversion_window_ms - self._settings.join_window_s * 1000)

    def add(self, frames: Frames) -> None:
        """Takes a batch as it has been joined."""
        self._conversions += [frames[CONVERSIONS]] if CONVERSIONS in frames else []
        for frame in frames.values() if self._settings.conversions else ():
            self._latest = np.sort(np.append(self._latest, frame["timestamp"].to_numpy()))[-1 - STRAYS :]
            self._events += frame.height

    def add_clicks(self, corrected: Lists) -> None:
        self._clicks.append(clicks_of(corrected))

    def credited(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The conversions' labels, and the `value` of each `slot_key`."""
        labels = credited(stack(self._conversions), stack(self._clicks), self._settings)
        return labels.drop("slot_key"), labels.group_by("slot_key").agg(value=pl.sum("raw"))

"""Follows one source: how far it has been read, and what time it is there."""

from typing import NamedTuple

import msgspec
import numpy as np

from unskew.agents.epochs import Progress
from unskew.columns.arrays import Ints
from unskew.schemas.settings import Settings

SAMPLE = 31  # events in a row, most of which must agree on the time
BEHIND, UNCONFIRMED, IN_ORDER = -1, 0, 1  # an event's timestamp, beside those of its neighbours
ORDER, JOINED = "in_order", ("impressions", "plays")  # the column that has it, and the kinds that have the column


class Extent(NamedTuple):
    """Where a fetch has left a source. A transaction that is still open lies between `stable` and `end`."""

    position: int
    stable: int
    end: int
    checked: float  # when the broker said so, in milliseconds


class EventTime(msgspec.Struct):
    """A source's time by its events. It is stored with the source's offset."""

    latest: list[int] = []
    start: int | None = None
    furthest: int = 0  # the highest median of any sample
    disordered_until: float = 0  # on the worker's clock
    held_at: int = 0  # where it stood before it leapt to the present, as when a clock is set right
    held_until: float = 0

    def advance(self, times: Ints, now: float, settings: Settings) -> Ints:
        """Takes the timestamps of its next events, and says how each stands."""
        new, times = len(times), np.concatenate([self.latest, np.minimum(times, now)]).astype(np.int64)
        self.latest = times[-SAMPLE:].tolist()
        if len(times) < SAMPLE:
            return np.full(new, UNCONFIRMED)
        ends = np.append(SAMPLE, np.arange(len(times), SAMPLE, -SAMPLE)[::-1])
        samples = np.sort(times[ends[:, None] - np.arange(SAMPLE) - 1])
        medians = samples[:, SAMPLE // 2]
        furthest = np.maximum.accumulate(np.append(self.furthest, medians))
        if (medians < furthest[:-1] - settings.wait_ms).any():
            self.disordered_until = now + settings.wait_ms
        leaps = (medians > furthest[:-1] + settings.grace_s * 1000) & (medians > now - settings.wait_ms)
        if leaps.any():
            self.held_at = self.held_at if now <= self.held_until else int(furthest[leaps.argmax()])
            self.held_until = now + settings.wait_ms
        self.start, self.furthest = self.start or int(samples[0, SAMPLE // 4]), int(furthest[-1])

        times, sample_of = times[-new:], np.searchsorted(ends, np.arange(len(times))[-new:], "right")
        neighbours = medians.take(sample_of + np.array([[-1], [0], [1]]), mode="clip")
        confirmed = (np.abs(times - neighbours) <= settings.wait_ms).any(axis=0) & (self.disordered_until < now)
        behind = times < furthest[sample_of] - settings.grace_s * 1000
        return np.select([behind, confirmed], [BEHIND, IN_ORDER], UNCONFIRMED)

    @property
    def time(self) -> int | None:
        return sorted(self.latest)[SAMPLE // 4] if len(self.latest) == SAMPLE else None

    def ordered_through(self, now: float) -> int | None:
        if self.time is None or now <= self.disordered_until:
            return None
        return min(self.time, self.held_at) if now <= self.held_until else self.time


class Source:
    def __init__(self, event_time: EventTime) -> None:
        self.event_time, self.progress = event_time, Progress()
        self._goal, self._goal_time = 0, 0.0  # an offset below which lies all that had reached Kafka by that time

    def fetched(self, extent: Extent, now: float) -> None:
        """An answer may have been long on its way, so it vouches only for the time of the one before it."""
        progress, event_time = self.progress, self.event_time
        if extent.position >= self._goal:
            progress.read_through = self._goal_time
            if extent.checked > progress.checked:
                self._goal, self._goal_time = extent.end, progress.checked
        if extent.position >= self._goal:
            progress.read_through = self._goal_time
        progress.position, progress.checked = extent.position, extent.checked
        progress.behind_since = (progress.behind_since or extent.checked) if extent.position < extent.stable else None
        progress.start, progress.time = event_time.start, event_time.time
        progress.ordered_through = event_time.ordered_through(now)

"""The prefetch buffer: how a task asks the consumer for records, and gets whole fetches."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from faust.types import TP

from unskew.streams.patches.fetched import Fetched, FetchedBatch, records_in

HEARTBEAT_S = 1.0
OFFER_AGAIN_S = 5.0


class Fetch(NamedTuple):
    """The records of one partition since the last fetch, and where that leaves the reader."""

    batches: list[FetchedBatch]
    start: int | None = None  # the first offset that they may hold
    position: int | None = None  # the next offset to read
    stable: int | None = None  # the end of what may be read
    highwater: int | None = None  # beyond `stable` while a transaction is open
    checked: float = 0  # when the broker said so

    @property
    def lag(self) -> int | None:
        return None if self.position is None or self.stable is None else max(0, self.stable - self.position)

    @property
    def size(self) -> int:
        return sum(len(batch.records) for batch in self.batches)

    def then(self, later: Fetch) -> Fetch:
        """The earliest start is kept, so that a reader that was sent back is seen to have been."""
        start = min((fetch.start for fetch in (self, later) if fetch.start is not None), default=None)
        return later._replace(batches=self.batches + later.batches, start=start)


def take_records(*fetches: Fetch) -> Fetched:
    """Empties the fetches, so that their bytes can go."""
    records = records_in(*((fetch.batches, fetch.start or 0) for fetch in fetches))
    for fetch in fetches:
        fetch.batches.clear()
    return records


@dataclass(eq=False)
class PrefetchBuffer:
    """A task has one poll under way at a time. That backpressure bounds memory, and no task can hold up another.

    Only a rebalance makes Faust drop an event, and then the buffer is replaced. Were one dropped anyway, it is offered
    again.
    """

    partitions: frozenset[TP]
    capacity: int = 0  # bytes to gather while the stage is busy, since large batches are cheaper
    paused: bool = False  # the next poll is to bring no records
    due_at: float = 0  # when the stage wants its next tick even if no record comes
    _is_asking: bool = True
    _gathered: dict[TP, Fetch] = field(default_factory=dict)
    _offered: Poll | None = None
    _offered_at: float = 0

    @property
    def wanted(self) -> frozenset[TP]:
        """The partitions to fetch from. With no capacity it takes one fetch at a time, when the task has asked."""
        has_room = self._size < self.capacity if self.capacity else self._is_asking and not self._size
        return self.partitions if has_room else frozenset()

    @property
    def patience(self) -> float:
        """How long a poll may wait for records."""
        if not self._is_asking:
            return HEARTBEAT_S
        return 0 if self._has_records() else max(0, self.due_at - time.monotonic())

    def offer(self, fetches: dict[TP, Fetch]) -> Poll | None:
        """The poll to deliver, if these fetches or the time call for one."""
        now, gathered, taken = time.monotonic(), self._gathered, frozenset() if self.paused else self.partitions
        for tp in self.partitions & fetches.keys():
            gathered[tp] = gathered[tp].then(fetches[tp]) if tp in gathered else fetches[tp]
        if self._is_asking and (self._has_records() or (now >= self.due_at and taken <= gathered.keys())):
            self._is_asking, self._offered = False, Poll(self, {tp: gathered.pop(tp) for tp in taken & gathered.keys()})
        elif self._offered is None or now - self._offered_at < OFFER_AGAIN_S:
            return None
        self._offered_at = now
        return self._offered

    def accept(self, poll: Poll) -> bool:
        """False for a poll that has been taken before."""
        if poll is not self._offered:
            return False
        self._offered = None
        return True

    def ask(self, within: float) -> None:
        self._is_asking, self.due_at = True, time.monotonic() + within

    @property
    def _size(self) -> int:
        return sum(fetch.size for fetch in self._gathered.values() if fetch.batches)

    def _has_records(self) -> bool:
        """Not while more of them are on their way, and there is room."""
        fetches, full = () if self.paused else self._gathered.values(), self._size >= self.capacity
        return any(fetch.batches and (full or not fetch.lag) for fetch in fetches)


@dataclass(eq=False)
class Poll:
    prefetch: PrefetchBuffer
    fetches: dict[TP, Fetch]

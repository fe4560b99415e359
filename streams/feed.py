"""How a stage asks the consumer for records, and gets whole fetches."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from faust.types import TP

from unskew.streams.fetched import Batch, Fetched, records_in

HEARTBEAT_S = 1.0
OFFER_AGAIN_S = 5.0


class Fetch(NamedTuple):
    """The records of one partition since the last fetch, and where that leaves the reader."""

    batches: list[Batch]
    start: int | None = None  # the first offset that they may hold
    position: int | None = None  # the next offset to read
    stable: int | None = None  # the end of what may be read
    highwater: int | None = None  # beyond `stable` while a transaction is open
    checked: float = 0  # when the broker said so

    @property
    def lag(self) -> int | None:
        return None if self.position is None or self.stable is None else max(0, self.stable - self.position)

    def take_records(self) -> Fetched:
        """Empties the fetch, so that its bytes can go."""
        records = records_in(self.batches, self.start or 0)
        self.batches.clear()
        return records


@dataclass(eq=False)
class Feed:
    """A stage has one poll under way at a time, so memory is bounded and no stage can hold up another.

    Only a rebalance makes Faust drop an event, and then the feed is replaced. Were one dropped anyway, it is offered
    again.
    """

    partitions: frozenset[TP]
    paused: frozenset[TP] = frozenset()
    due_at: float = 0  # when the stage wants its next tick even if no record comes
    _hungry: bool = True
    _offered: "Poll | None" = None
    _offered_at: float = field(default=0, repr=False)

    @property
    def wanted(self) -> frozenset[TP]:
        return self.partitions - self.paused if self._hungry else frozenset()

    @property
    def patience(self) -> float:
        """How long a poll may wait for records."""
        return max(0, self.due_at - time.monotonic()) if self._hungry else HEARTBEAT_S

    def offer(self, fetches: dict[TP, Fetch]) -> "Poll | None":
        """The poll to deliver, if these fetches or the time call for one."""
        now = time.monotonic()
        ours = {tp: fetch for tp, fetch in fetches.items() if tp in self.partitions}
        if self._hungry and (
            any(fetch.batches for fetch in ours.values()) or (now >= self.due_at and ours.keys() == self.wanted)
        ):
            self._hungry, self._offered = False, Poll(self, ours)
        elif self._offered is None or now - self._offered_at < OFFER_AGAIN_S:
            return None
        self._offered_at = now
        return self._offered

    def accept(self, poll: "Poll") -> bool:
        """False for a poll that has been taken before."""
        if poll is not self._offered:
            return False
        self._offered = None
        return True

    def ask(self, within: float, paused: frozenset[TP]) -> None:
        self._hungry, self.paused, self.due_at = True, paused, time.monotonic() + within


@dataclass(eq=False)
class Poll:
    feed: Feed
    fetches: dict[TP, Fetch]

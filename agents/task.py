"""What the three tasks share."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import aiokafka
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.types import TP

from unskew.agents.epochs import epoch_s
from unskew.agents.health import Health
from unskew.agents.parameters import Announced
from unskew.schemas.settings import Settings
from unskew.streams.checkpoint import Superseded
from unskew.streams.follower import Follower
from unskew.streams.patches.app import App
from unskew.streams.prefetch import HEARTBEAT_S, Fetch, Poll, PrefetchBuffer
from unskew.streams.producer import ProducerBatch
from unskew.streams.topics import Topic


@dataclass
class TaskContext:
    settings: Settings
    topics: dict[str, Topic]
    app: App
    producer: aiokafka.AIOKafkaProducer
    follower: Follower[Announced]
    health: Health

    def outgoing(self) -> ProducerBatch:
        """For what needs no transaction."""
        return ProducerBatch(self.producer, self.settings, self.topics)


class Task:
    """Drives one stage for as long as one assignment lasts.

    The stage computes on a thread of its own, so that the other stages' sends and commits go on meanwhile.
    """

    name: ClassVar[str]
    thread: ClassVar[ThreadPoolExecutor]

    def __init__(self, context: TaskContext, partitions: frozenset[TP]) -> None:
        self.context, self.settings = context, context.settings
        self.prefetch = PrefetchBuffer(partitions)
        self.positions: dict[TP, int] = {}
        self._committed: dict[TP, int] = {}
        self._committed_at = 0.0
        self._ticking, self._closed = asyncio.Lock(), False

    def tick_s(self) -> float:
        """The least time from one tick to the next while the stage keeps up: short, so that no epoch waits for one."""
        return epoch_s(self.settings) / 2

    async def take_over(self) -> None:
        """Before the tables are restored."""

    async def open(self) -> dict[TP, int]:
        """After they are. Returns the offset from which to read each partition."""
        raise NotImplementedError

    async def tick(self, fetches: dict[TP, Fetch]) -> float:
        """Returns the seconds after which to be called again even if no record comes."""
        raise NotImplementedError

    async def finish(self) -> None:
        """Stores what a last tick would, before the worker stops."""

    async def release(self) -> None:
        """Lets go of producers and tables."""

    async def run(self, poll: Poll) -> None:
        started = time.monotonic()
        async with self._ticking:
            if self._closed or not self.prefetch.accept(poll):
                return
            fetches, poll.fetches = poll.fetches, {}
            self._note(fetches)
            behind = any(fetch.lag for fetch in fetches.values())
            self._closed = True  # and stays so if the tick fails: nothing may be stored after that
            within = await self.tick(fetches)
            self._closed = False
            if time.monotonic() - self._committed_at > HEARTBEAT_S:
                await self._commit_positions()
        if not (behind or self.prefetch.paused):
            await asyncio.sleep(started + self.tick_s() - time.monotonic())
        self.prefetch.ask(within)
        self.context.app.consumer.wake()

    async def close(self, finish: bool = False) -> None:
        async with self._ticking:
            if self._closed:
                return
            self._closed = True
            if finish:
                await self.finish()
            await self._commit_positions()
            await self.release()

    async def compute[Result](self, work: Callable[[], Result]) -> Result:
        def timed() -> Result:
            started, cpu_s = time.thread_time(), self.context.health.cpu_s
            result = work()
            cpu_s[self.name] = cpu_s.get(self.name, 0) + time.thread_time() - started
            return result

        return await asyncio.get_running_loop().run_in_executor(self.thread, timed)

    def count(self, events: int) -> None:
        self.context.health.events[self.name] = self.context.health.events.get(self.name, 0) + events

    def commit_note(self, tp: TP) -> str:
        """Stored with the group's offset."""
        return ""

    def _note(self, fetches: dict[TP, Fetch]) -> None:
        for tp, fetch in fetches.items():
            if fetch.start is not None and fetch.start < (reached := self.positions[tp]):
                raise Superseded(f"{tp.topic} partition {tp.partition} went back from {reached} to {fetch.start}")
            self.context.health.lag[tp] = fetch.lag or 0

    def advance(self, fetches: dict[TP, Fetch]) -> None:
        self.positions.update((tp, fetch.position) for tp, fetch in fetches.items() if fetch.position is not None)

    async def _commit_positions(self) -> None:
        """`route` resumes from the group's offsets. For the other stages they only show the lag."""
        moved = {tp: offset for tp, offset in self.positions.items() if self._committed.get(tp) != offset}
        self._committed_at = time.monotonic()
        if moved:
            try:
                await self.context.app.consumer.commit_positions(
                    {tp: (at, self.commit_note(tp)) for tp, at in moved.items()}
                )
            except CommitFailedError, IllegalStateError:
                return  # a rebalance: the next owner sends these again
            self._committed |= moved

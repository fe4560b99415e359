"""Drives `correct`: from the events topic to labels, dead letters and lessons, exactly once."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from faust.types import TP

from unskew.agents.correct import Correct
from unskew.streams.checkpoint import Checkpoint
from unskew.streams.feed import BACKLOG_BYTES, HEARTBEAT_S, Fetch
from unskew.streams.outbox import Outbox
from unskew.streams.runner import GATHERED_BYTES, TICK_S, Runner, blocks_in


class Correcting(Runner):
    """Each partition has its own, so that one computes while another commits."""

    stage = "correct"
    thread = ThreadPoolExecutor(1, stage)
    _room = asyncio.Semaphore(2)  # for large ticks, each of which holds its outputs until they are committed

    def gathered_bytes(self) -> int:
        return 4 * GATHERED_BYTES // max(4, self.settings.partitions)

    async def take_over(self) -> None:
        (self._tp,) = self.feed.partitions
        self._checkpoint = Checkpoint(self.stage, "events", self._tp.partition, self.settings, self.context.topics)
        await self._checkpoint.take_over(self.context.producer)

    async def open(self) -> None:
        await self.compute(self._load)
        await self.seek({self._tp: self._checkpoint.offset})

    async def tick(self, fetches: dict[TP, Fetch]) -> float:
        self.advance(fetches)
        fetch = fetches.get(self._tp, Fetch([]))
        async with self._room if self.feed.paused or fetch.size > BACKLOG_BYTES else contextlib.nullcontext():
            unread = bool(fetch.lag) or self.feed.has_backlog
            if outbox := await self.compute(lambda: self._step(fetch, unread)):
                await self._checkpoint.commit(outbox)
        self.feed.paused = self._correct.has_work
        if not self.feed.paused:
            return 10 * HEARTBEAT_S
        return 0 if self._may_take() else TICK_S / 4

    async def release(self) -> None:
        vars(self).pop("_correct", None)
        await self._checkpoint.close()

    def _load(self) -> None:
        table = self._checkpoint.open(self.context.app.db(self.stage, self._tp.partition))
        self._correct = Correct(table, self.settings, self._tp.partition)

    def _may_take(self) -> bool:
        return not self._correct.is_ahead_of(self.context.follower.learned.get(str(self._tp.partition), {}))

    def _step(self, fetch: Fetch, unread: bool) -> Outbox:
        correct, checkpoint, blocks = self._correct, self._checkpoint, blocks_in(fetch)
        correct.state.advance(time.time())
        for block in blocks:
            correct.receive(block)
        frames, outbox = correct.take() if self._may_take() else {}, checkpoint.outbox()
        for records in correct.label(frames, self.context.follower.parameters):
            outbox.add_records(records, self._tp.partition)
        outbox.add_blocks("lessons", 0, correct.hand_over(unread))
        self.count(sum(map(len, frames.values())))
        # A tick that only moved the clock needs no checkpoint: after a crash, its blocks are simply read again.
        news = any(block.kind != "progress" for block in blocks)
        if outbox or news or correct.holds_unsaved or checkpoint.is_old:
            checkpoint.prepare(outbox, correct.save(), self.positions[self._tp])
        return outbox

"""Drives `correct`: from the events topic to labels, dead letters and training batches, exactly once."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from faust.types import TP

from unskew.agents.correct.stage import CorrectStage
from unskew.agents.stateful_task import StatefulTask
from unskew.agents.task import GATHERED_BYTES, TICK_S
from unskew.columns.blocks import pack
from unskew.columns.storage.store import Store
from unskew.streams.prefetch import BACKLOG_BYTES, HEARTBEAT_S, Fetch
from unskew.streams.producer import ProducerBatch

TICKS_PER_S = 25  # of all of a worker's partitions, while they keep up


class CorrectTask(StatefulTask[CorrectStage]):
    """Each partition has its own, so that one computes while another commits."""

    name, source = "correct", "events"
    thread = ThreadPoolExecutor(1, name)
    _turns = asyncio.Semaphore(2)  # for large ticks, each of which holds its outputs until they are committed

    @cached_property
    def _partitions_here(self) -> int:
        return sum(tp.topic == self.tp.topic for tp in self.context.app.assignor.assigned_actives())

    def gathered_bytes(self) -> int:
        """A worker with many partitions gathers less of each."""
        return 8 * GATHERED_BYTES // max(8, self._partitions_here)

    def tick_s(self) -> float:
        if self.prefetch.paused or self.prefetch.has_backlog:
            return TICK_S
        return min(max(TICK_S, self._partitions_here / TICKS_PER_S), HEARTBEAT_S)

    def load(self, store: Store) -> CorrectStage:
        return CorrectStage(store, self.settings, self.tp.partition)

    async def tick(self, fetches: dict[TP, Fetch]) -> float:
        self.advance(fetches)
        fetch = fetches.get(self.tp, Fetch([]))
        async with self._turns if self.prefetch.paused or fetch.size > BACKLOG_BYTES else contextlib.nullcontext():
            unread = bool(fetch.lag) or self.prefetch.has_backlog
            if outgoing := await self.compute(lambda: self._step(fetch, unread)):
                await self.checkpoint.commit(outgoing)
        self.prefetch.paused = self.stage.has_work
        if not self.prefetch.paused:
            return 10 * HEARTBEAT_S
        return 0 if self._may_take() else TICK_S / 4

    def _may_take(self) -> bool:
        self.stage.learned = self.context.follower.copy.learned
        return not self.stage.is_ahead

    def _step(self, fetch: Fetch, unread: bool) -> ProducerBatch:
        correct, checkpoint, blocks = self.stage, self.checkpoint, self.begin_step(fetch)
        correct.receive(*blocks)
        frames, outgoing = correct.take(self.context.health.room) if self._may_take() else {}, checkpoint.outgoing()
        for records in correct.label(frames, self.context.follower.copy.parameters):
            outgoing.add_records(records, self.tp.partition)
        outgoing.add_blocks("lessons", 0, pack(correct.hand_over(unread)))
        self.count(sum(map(len, frames.values())))
        # A tick that only moved the clock and has nothing to report needs no checkpoint: its blocks can be read again.
        news = any(block.kind != "progress" for block in blocks)
        if outgoing or news or correct.holds_unsaved or checkpoint.is_old:
            checkpoint.prepare(outgoing, correct.save(), self.positions[self.tp])
        return outgoing

"""What the tasks of `correct` and `learn` share: one partition, its table, and the stage that is loaded from it."""

import time
from typing import ClassVar, Protocol

from faust.types import TP

from unskew.agents.task import Task
from unskew.columns.blocks import Block
from unskew.columns.state import State
from unskew.columns.storage.store import Store
from unskew.streams.checkpoint import Checkpoint
from unskew.streams.prefetch import Fetch, take_records


class HasState(Protocol):
    state: State


class StatefulTask[Stage: HasState](Task):
    source: ClassVar[str]  # the role of the topic that it reads
    stage: Stage

    def load(self, store: Store) -> Stage:
        raise NotImplementedError

    async def take_over(self) -> None:
        (self.tp,) = self.prefetch.partitions
        self.checkpoint = Checkpoint(self.name, self.source, self.tp.partition, self.settings, self.context.topics)
        await self.checkpoint.take_over(self.context.producer)

    async def open(self) -> dict[TP, int]:
        def load() -> None:
            self.stage = self.load(self.checkpoint.open(self.context.app.db(self.name, self.tp.partition)))

        await self.compute(load)
        return {self.tp: self.checkpoint.offset}

    async def release(self) -> None:
        vars(self).pop("stage", None)
        await self.checkpoint.close()

    def begin_step(self, fetch: Fetch) -> list[Block]:
        """Sets the stage's clock, and returns the blocks that have come."""
        self.stage.state.advance(time.time())
        return [Block.unpack(value or b"") for value in take_records(fetch).values] if fetch.batches else []

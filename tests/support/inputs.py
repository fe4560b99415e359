"""The stages behind input partitions and a clock that the test drives. What `route` makes of them is the real thing."""

from collections import defaultdict
from itertools import groupby

import numpy as np
import orjson
from stages import Stages

from unskew.agents.route.progress import EventTime, Extent, Source
from unskew.agents.route.router import Router
from unskew.agents.route.stage import InputBatch
from unskew.columns.blocks import Block
from unskew.schemas.events import EVENTS

SHAPE = {"impressions": 2, "plays": 3}


class Inputs(Stages):
    """`shape` has the partitions of each kind's topic, where there are several. `workers` share them."""

    def __init__(self, shape=SHAPE, workers=1, **settings):
        super().__init__(**{"partitions": 2} | settings)
        self.shape = dict.fromkeys(EVENTS, 1) | shape
        self.logs, self.positions = defaultdict(list), defaultdict(int)
        self.places = sorted((kind, number) for kind, count in self.shape.items() for number in range(count))
        kinds = {f"{kind} {number}": [kind] for kind, number in self.places}
        shares = [list(kinds)[worker::workers] for worker in range(workers)]
        self.routers = [Router(kinds, {name: Source(EventTime()) for name in its}, self.settings) for its in shares]

    def produce(self, kind, events, partition=None):
        """Dealt out in turn, unless a partition is given."""
        for event in events:
            turn = sum(len(self.logs[kind, number]) for number in range(self.shape[kind]))
            log = self.logs[kind, turn % self.shape[kind] if partition is None else partition]
            log.append((int(self.now * 1000), orjson.dumps(event)))
        return self

    def step(self, seconds=1, most=lambda place: 1 << 30):
        """Lets time pass, and runs one epoch of each worker, with at most so many records of each partition."""
        self.now += seconds
        for router in self.routers:
            self.deliver(self.epoch(router, most))
        return self.work()

    def wait(self, seconds, step_s=5):
        for _ in range(int(np.ceil(seconds / step_s))):
            self.step(step_s)
        return self

    def epoch(self, router, most=lambda place: 1 << 30):
        """The blocks for each partition."""
        ours = [place for place in self.places if "{} {}".format(*place) in router.sources]
        spans = {at: range(self.positions[at], min(len(self.logs[at]), self.positions[at] + most(at))) for at in ours}
        filled = [at for at in ours if spans[at]]
        sources, batches = [{"topic": kind, "partition": number, "id": "first"} for kind, number in filled], []
        for kind, its in groupby(filled, lambda at: at[0]):
            rows = [(filled.index(at), offset, *self.logs[at][offset]) for at in its for offset in spans[at]]
            places, offsets, sent, payloads = zip(*rows, strict=True)
            batches.append(
                InputBatch(kind, sources, np.array(offsets), payloads, source_of=np.array(places), sent=np.array(sent))
            )
        self.positions.update((at, span.stop) for at, span in spans.items())
        ends = {"{} {}".format(*at): (self.positions[at], len(self.logs[at]), len(self.logs[at])) for at in ours}
        extents = {name: Extent(*offsets, self.now * 1000) for name, offsets in ends.items()}
        return [list(map(Block.unpack, packed)) for packed in router.epoch(batches, sources, extents, self.now)]

    def deliver(self, epoch):
        for stage, blocks in zip(self.correct, epoch, strict=True):
            stage.state.advance(self.now)
            stage.receive(*blocks)

    def end(self, through=None):
        """As `send` does."""
        positions = {f"{kind} {n}": len(self.logs[kind, n]) for kind, n in self.places if kind in SHAPE}
        self.deliver([[Block("end", metadata={"positions": positions, "through": through})]] * len(self.correct))
        return self.step()

    def dated(self, event, off_s=0):
        """The event as a device would stamp it now, with its clock so far off."""
        return event | {"timestamp": int((self.now + off_s) * 1000)}

    @property
    def status(self):
        return self.learn.status()

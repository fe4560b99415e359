"""Drives the three stages by hand, to try orders of arrival and restarts that a broker gives only by chance."""

from collections import Counter, defaultdict
from itertools import chain

import msgspec
import numpy as np
import orjson
import polars as pl

from unskew.agents.correct.stage import CorrectStage
from unskew.agents.epochs import Progress, marker
from unskew.agents.learn.stage import LearnStage
from unskew.agents.route.progress import IN_ORDER, ORDER
from unskew.agents.route.stage import InputBatch, read, route
from unskew.columns.blocks import Block, pack
from unskew.columns.storage.store import MemoryStore
from unskew.schemas.events import EVENTS
from unskew.schemas.settings import Settings

NOW = 1_800_000_000


def carried(blocks):
    return list(map(Block.unpack, pack(blocks)))


def read_to(time=None, read_through=0):
    """The blocks which say that orderly history has been read up to a time, or to its end."""
    progress = Progress(0, behind_since=None) if time is None else Progress(start=1, time=time, ordered_through=time)
    progress.read_through = read_through
    end = Block("end", metadata={"positions": {"all": 0}, "through": None})
    return end, marker({"all": list(EVENTS)}, {"all": progress})


class Stages:
    def __init__(self, tables=None, **settings):
        self.settings = msgspec.convert({"partitions": 3} | settings, Settings)
        self.tables = tables or [MemoryStore() for _ in range(self.settings.partitions + 1)]
        self.now, self.offsets, self.out = NOW, Counter(), defaultdict(list)
        self.restart()

    def restart(self):
        """Forgets everything but the tables."""
        self.learn = LearnStage(self.tables[-1], self.settings)
        self.correct = [CorrectStage(table, self.settings, number) for number, table in enumerate(self.tables[:-1])]

    def send(self, kind, events, **source):
        self.receive(self.routed(kind, events, **source))

    def receive(self, *fetches):
        """In one tick."""
        for stage, *blocks in zip(self.correct, *fetches, strict=True):
            stage.state.advance(self.now)
            stage.receive(*carried(chain(*blocks)))

    def routed(self, kind, events, partition=0, offset=None, topic_id="first", keys=None):
        """One fetch's blocks for each partition. With `offset`, it is one that may have been routed before."""
        start = self.offsets[kind, partition] if offset is None else offset
        self.offsets[kind, partition] = start + len(events)
        payloads = [event if event is None or isinstance(event, bytes) else orjson.dumps(event) for event in events]
        source = {"topic": kind, "partition": partition, "id": topic_id}
        frames = read(
            InputBatch(kind, [source], np.arange(start, start + len(events)), payloads, keys), self.settings, self.now
        )
        if "impressions" in frames:
            frames["impressions"] = frames["impressions"].with_columns(pl.lit(IN_ORDER, pl.Int8).alias(ORDER))
        return route([frames], [source], self.settings, self.now)

    def reach(self, time=None, read_through=0):
        """Runs until there is nothing to do, with the sources read up to `time`, or to their end."""
        for stage in self.correct:
            stage.state.advance(self.now)
            stage.receive(*read_to(time, read_through))
        self.now += 0.002
        return self.work()

    def work(self):
        while True:
            self._tick()
            if not any(stage.has_work for stage in self.correct):
                return self

    def _tick(self):
        self.learn.state.advance(self.now)
        for stage, table in zip(self.correct, self.tables, strict=False):
            stage.state.advance(self.now)
            self._collect(stage.label(stage.take(), self.learn.trainer.parameters) + stage.dead_letters())
            self.learn.receive(carried(stage.hand_over()))
            table.write(stage.save())
        self.learn.outdate_items()
        self._collect(self.learn.publish())
        self.tables[-1].write(self.learn.save())

    def _collect(self, outputs):
        for records in outputs:
            values = [None] * len(records.keys) if records.values is None else map(orjson.loads, records.values)
            self.out[records.role] += zip(records.keys, values, strict=True)

    def labels(self, kind=None):
        return [label for _, label in self.out["labels"] if kind in (None, label["kind"])]

    @property
    def clicks(self):
        return {label["impression_id"]: label["raw"] for label in self.labels("impression")}

    @property
    def dead(self):
        return [letter for _, letter in self.out["dead_letters"]]

    @property
    def scores(self):
        return dict(self.out["scores"])

    @property
    def counts(self):
        return self.learn.status()["counts"]


T = 1_750_000_000_000


def shown(name, at=0, user="ann", items="abc", **fields):
    return {"impression_id": name, "timestamp": T + at * 1000, "user_id": user, "item_ids": list(items), **fields}


def played(item, at=1, user="ann", on=None, **fields):
    return {"timestamp": T + at * 1000, "user_id": user, "item_id": item, "impression_id": on, **fields}


def rated(item, rating, at=1, user="ann", **fields):
    return {"timestamp": T + at * 1000, "user_id": user, "item_id": item, "rating": rating, **fields}


def run(settings=None, **events):
    stages = Stages(**settings or {})
    for kind, its in events.items():
        stages.send(kind, its)
    return stages.reach()

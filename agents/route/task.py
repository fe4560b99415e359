"""Drives `route`: from the input topics to the events topic, at least once."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
from faust.types import TP
from msgspec.structs import replace

from unskew.agents.progress import Progress
from unskew.agents.route.stage import InputBatch, read, route
from unskew.agents.task import TICK_S, Task
from unskew.columns.arrays import Ints
from unskew.columns.blocks import Block, Frames, pack
from unskew.schemas.mapping.topics import input_topics, source_of
from unskew.streams.prefetch import HEARTBEAT_S, Fetch, take_records
from unskew.streams.producer import ProducerBatch
from unskew.streams.topics import source_name

TIMES = 31  # of each fetch's latest events, for the median
BURST_BYTES = 256 << 10  # more than live traffic brings in a tick
BLIND_S = 10  # after this long with no word from the broker, a silence must be heard anew

Times = dict[str, Ints]  # of one source's valid events, by kind


class RouteTask(Task):
    name = "route"
    thread = ThreadPoolExecutor(1, name)

    def gathered_bytes(self) -> int:
        """It goes on fetching between ticks, so that each has the latest events. A backlog fills a batch as it is."""
        return 0 if any(source.backlog for source in self._progress.values()) else BURST_BYTES

    def tick_s(self) -> float:
        """Each tick sends blocks to every partition."""
        return TICK_S * min(max(self.settings.partitions / 8, 2), 8)

    async def open(self) -> dict[TP, int]:
        topics = self.context.topics
        self._kinds = {
            source_name(name, partition): kinds
            for name, kinds in input_topics(self.settings).items()
            for partition in range(topics[name].partitions)
        }
        self._progress = {tp: Progress() for tp in self.prefetch.partitions}
        self._ends: dict[TP, tuple[int, float]] = dict.fromkeys(self.prefetch.partitions, (0, 0))
        committed = await self.context.app.consumer.committed(self.prefetch.partitions)
        valid = {tp: at.offset for tp, at in committed.items() if at.metadata == self.commit_note(tp)}
        return {tp: valid.get(tp, 0) for tp in self.prefetch.partitions}

    def commit_note(self, tp: TP) -> str:
        """An offset holds only for these two topics, not for others that have since taken their names."""
        topics = self.context.topics
        return f"{topics[tp.topic].id} {topics[self.settings.topic('events')].id}"

    async def tick(self, fetches: dict[TP, Fetch]) -> float:
        outgoing = await self.compute(lambda: self._routed(fetches))
        await outgoing.send()
        self.advance(fetches)
        return HEARTBEAT_S if all(fetch.lag == 0 for fetch in fetches.values()) else HEARTBEAT_S / 10

    def _routed(self, fetches: dict[TP, Fetch]) -> ProducerBatch:
        now, topics = time.time(), self.context.topics
        rising = [tp for tp, fetch in fetches.items() if _is_large(fetch) and not self._progress[tp].backlog]
        filled = sorted(tp for tp, fetch in fetches.items() if fetch.batches)
        sources = [{"topic": tp.topic, "partition": tp.partition, "id": topics[tp.topic].id} for tp in filled]
        decoded = [read(inputs, self.settings, now) for inputs in self._inputs_of(filled, sources, fetches)]
        times: dict[TP, Times] = defaultdict(dict, zip(filled, _times_by_source(decoded, len(filled)), strict=True))
        seen = [self._first_seen(tp, fetches[tp]) for tp in filled if "impressions" in times[tp]]
        self._progress |= {tp: self._progressed(tp, fetch, times[tp]) for tp, fetch in fetches.items()}
        warning = self._report({tp: self._held_back(tp, times[tp]) for tp in rising}) if rising else []
        report, outgoing = self._report({tp: self._progress[tp] for tp in fetches}), self.context.outgoing()
        for partition, blocks in enumerate(route(decoded, sources, self.settings, now, max(seen, default=None))):
            outgoing.add_blocks("events", partition, [*warning, *pack(blocks), *report])
        return outgoing

    def _inputs_of(
        self, partitions: list[TP], sources: list[dict[str, Any]], fetches: dict[TP, Fetch]
    ) -> Iterator[InputBatch]:
        """One for each topic, since decoding has a fixed cost. `partitions` are in order, and each has its source."""
        for topic, its in groupby(partitions, lambda tp: tp.topic):
            together = list(its)
            fetch_of, offsets, keys, values = take_records(*(fetches[tp] for tp in together))
            self.count(len(offsets))
            places = partitions.index(together[0]) + fetch_of
            yield InputBatch(source_of(topic, self.settings), sources, offsets, values, keys, source_of=places)

    def _progressed(self, tp: TP, fetch: Fetch, times: Times) -> Progress:
        """Only valid events move a source's time or break its silence, as does a transaction that is still open."""
        before = self._progress[tp]
        latest = [stamp for stamps in times.values() for stamp in stamps[-TIMES:].tolist()]
        heard = latest or fetch.stable != fetch.highwater or fetch.checked - before.checked > BLIND_S
        position = self.positions[tp] if fetch.position is None else fetch.position
        return Progress(position, fetch.lag != 0, latest, fetch.checked, fetch.checked if heard else before.quiet_since)

    def _held_back(self, tp: TP, times: Times) -> Progress:
        """A source that has just stopped being caught up, as it stood before its earliest event.

        This goes ahead of the events. `correct` may fetch them before the report that follows, and would label them
        at once, out of order.
        """
        earliest = sorted(int(stamps.min()) for stamps in times.values())[:1]
        return replace(self._progress[tp], position=self.positions[tp], backlog=True, times=earliest)

    def _report(self, progress: dict[TP, Progress]) -> list[bytes]:
        by_name = {source_name(*tp): msgspec.to_builtins(one) for tp, one in progress.items()}
        return pack([Block("progress", metadata={"kinds": self._kinds, "progress": by_name})])

    def _first_seen(self, tp: TP, fetch: Fetch) -> float:
        """A time by which the broker had these records. In a backlog, that is long before they are read."""
        if (fetch.position or 0) > self._ends[tp][0]:
            self._ends[tp] = fetch.stable or 0, fetch.checked
        return self._ends[tp][1]


def _is_large(fetch: Fetch) -> bool:
    return bool(fetch.lag) or fetch.size > BURST_BYTES


def _times_by_source(decoded: list[Frames], sources: int) -> list[Times]:
    """A frame's rows are in the order of their sources."""
    by_source: list[Times] = [{} for _ in range(sources)]
    for kind, frame in (item for frames in decoded for item in frames.items() if item[0] not in ("dead", "items")):
        cuts = np.searchsorted(frame["source"].to_numpy(), np.arange(1, sources))
        for times, its in zip(by_source, np.split(frame["timestamp"].to_numpy(), cuts), strict=True):
            if len(its):
                times[kind] = its
    return by_source

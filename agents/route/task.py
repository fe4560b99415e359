"""Drives `route`: from the input topics to the events topic, at least once."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from faust.types import TP

from unskew.agents.progress import Progress
from unskew.agents.route.stage import InputBatch, read_together, route
from unskew.agents.task import TICK_S, Task
from unskew.columns.arrays import Ints
from unskew.columns.blocks import Block, Frames
from unskew.schemas.mapping.topics import input_topics, source_of
from unskew.streams.prefetch import HEARTBEAT_S, Fetch
from unskew.streams.producer import ProducerBatch
from unskew.streams.topics import source_name

TIMES = 31  # of each fetch's latest events, for the median
BURST_BYTES = 256 << 10  # more than live traffic brings in a tick
BLIND_S = 10  # after this long with no word from the broker, a silence must be heard anew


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
        topics, self._inputs = self.context.topics, input_topics(self.settings)
        self._kinds = {
            source_name(name, partition): kinds
            for name, kinds in self._inputs.items()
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
        now = time.time()
        rising = [tp for tp, fetch in fetches.items() if _is_large(fetch) and not self._progress[tp].backlog]
        frames = self._read({tp: fetch for tp, fetch in fetches.items() if fetch.batches}, now)
        decoded = [(self._source(tp), its) for tp, its in frames.items()]
        seen = [self._first_seen(tp, fetches[tp]) for tp, its in frames.items() if "impressions" in its]
        progress = {tp: self._progressed(tp, fetch, frames.get(tp, {})) for tp, fetch in fetches.items()}
        warning = self._warning({tp: frames.get(tp, {}) for tp in rising})
        report, outgoing = self._note_of(progress), self.context.outgoing()
        for partition, blocks in enumerate(route(decoded, self.settings, now, max(seen, default=None))):
            outgoing.add_blocks("events", partition, [*warning, *blocks, report])
        return outgoing

    def _read(self, fetches: dict[TP, Fetch], now: float) -> dict[TP, Frames]:
        frames: dict[TP, Frames] = {}
        for topic in self._inputs:
            if input_batches := {tp: self._intake(tp, fetch) for tp, fetch in fetches.items() if tp.topic == topic}:
                frames |= zip(
                    input_batches, read_together(list(input_batches.values()), self.settings, now), strict=True
                )
        return frames

    def _warning(self, rising: dict[TP, Frames]) -> list[Block]:
        """Goes ahead of the events when sources stop being caught up, and holds each at its earliest event.

        `correct` may fetch them before the report that follows, and would label them at once, out of order.
        """
        held = {}
        for tp, frames in rising.items():
            checked, earliest = self._progress[tp].checked, sorted(int(times.min()) for times in _times_in(frames))[:1]
            held[tp] = Progress(self.positions[tp], True, earliest, checked, checked)
        return [self._note_of(held)] if held else []

    def _note_of(self, progress: dict[TP, Progress]) -> Block:
        by_name = {source_name(*tp): msgspec.to_builtins(one) for tp, one in progress.items()}
        return Block("progress", metadata={"kinds": self._kinds, "progress": by_name})

    def _first_seen(self, tp: TP, fetch: Fetch) -> float:
        """A time by which the broker had these records. In a backlog, that is long before they are read."""
        if (fetch.position or 0) > self._ends[tp][0]:
            self._ends[tp] = fetch.stable or 0, fetch.checked
        return self._ends[tp][1]

    def _source(self, tp: TP) -> dict[str, Any]:
        return {"topic": tp.topic, "partition": tp.partition, "id": self.context.topics[tp.topic].id}

    def _intake(self, tp: TP, fetch: Fetch) -> InputBatch:
        offsets, keys, values = fetch.take_records()
        self.count(len(offsets))
        return InputBatch(source_of(tp.topic, self.settings), self._source(tp), offsets, values, keys)

    def _progressed(self, tp: TP, fetch: Fetch, frames: Frames) -> Progress:
        """Only valid events move a source's time or break its silence, as does a transaction that is still open."""
        before = self._progress[tp]
        times = [stamp for stamps in _times_in(frames) for stamp in stamps[-TIMES:].tolist()]
        heard = times or fetch.stable != fetch.highwater or fetch.checked - before.checked > BLIND_S
        position = self.positions[tp] if fetch.position is None else fetch.position
        self._progress[tp] = Progress(
            position, fetch.lag != 0, times, fetch.checked, fetch.checked if heard else before.quiet_since
        )
        return self._progress[tp]


def _is_large(fetch: Fetch) -> bool:
    return bool(fetch.lag) or fetch.size > BURST_BYTES


def _times_in(frames: Frames) -> list[Ints]:
    return [frame["timestamp"].to_numpy() for kind, frame in frames.items() if kind not in ("dead", "items")]

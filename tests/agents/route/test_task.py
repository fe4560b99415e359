"""`correct` may fetch the blocks of one tick of `route` in several parts, and take events after each."""

import asyncio
import time
from types import SimpleNamespace

import orjson
import pytest
from faust.types import TP
from stages import Stages, T, played

from unskew.agents.correct.watermarks import WatermarkTracker
from unskew.agents.health import Health
from unskew.agents.route.task import RouteTask
from unskew.columns.binary_array import BinaryArray
from unskew.columns.blocks import Block
from unskew.columns.notes import Notes
from unskew.schemas.mapping.topics import input_topics
from unskew.streams.patches.fetched import FetchedBatch
from unskew.streams.patches.record_batch import RecordBatch
from unskew.streams.prefetch import Fetch
from unskew.streams.topics import Topic, wanted_topics


def fetch_of(events, start, behind=0):
    written = RecordBatch(BinaryArray.of([None] * len(events)), BinaryArray.of(list(map(orjson.dumps, events))), False)
    written._set_producer_state(-1, -1, -1)
    batch, end = FetchedBatch(written._build(), "a partition"), start + len(events)
    batch.base_offset = start
    return Fetch([batch] if events else [], start, end, end + behind, end + behind, time.time())


def opened(settings, sent):
    """A router of every input, whose blocks are added to `sent`."""

    async def none_committed(_):
        return {}

    context = SimpleNamespace(
        settings=settings,
        topics=dict.fromkeys(wanted_topics(settings), Topic("id", 1)),
        health=Health(),
        app=SimpleNamespace(consumer=SimpleNamespace(committed=none_committed)),
        outgoing=lambda: SimpleNamespace(
            add_blocks=lambda _role, _partition, packed: sent.extend(map(Block.unpack, packed))
        ),
    )
    routing = RouteTask(context, frozenset(TP(topic, 0) for topic in input_topics(settings)))
    routing.positions = asyncio.run(routing.open())
    return routing


@pytest.mark.parametrize("edits_unread", [0, 1])
def test_a_play_waits_for_an_earlier_edit_when_a_backlog_begins(edits_unread):
    stages, sent = Stages(partitions=1), []
    routing, (correct,) = opened(stages.settings, sent), stages.correct
    plays, edits = (TP(stages.settings.topic(kind), 0) for kind in ("plays", "playlists"))
    idle = {tp: fetch_of([], 0) for tp in routing.prefetch.partitions}
    play, edit = played("a", 5, playlist_id="mix"), played("a", 1, playlist_id="mix", action="add")
    first = {plays: fetch_of([play], 0), edits: fetch_of([] if edits_unread else [edit], 0, edits_unread)}
    for fetches in idle, first, {edits: fetch_of([edit], 0)}:
        routing._routed(fetches)
    flags = []
    for block in sent:
        correct.receive(block)
        flags += [flag for kind, frame in correct.take().items() if kind == "plays" for flag in frame["own_playlist"]]
    assert flags == [True]


def test_one_wrong_clock_at_the_start_of_a_backlog_moves_nothing():
    settings, sent = Stages(partitions=1).settings, []
    routing, tracker = opened(settings, sent), WatermarkTracker(Notes(), settings)
    plays = TP(settings.topic("plays"), 0)
    routing._routed({tp: fetch_of([], 0) for tp in routing.prefetch.partitions})
    routing._routed({plays: fetch_of([played("a", n) for n in range(9)], 0)})
    wrong = fetch_of([played("a", 50_000)], 9, behind=1)
    routing._routed({tp: fetch_of([], 0) for tp in routing.prefetch.partitions} | {plays: wrong})
    for block in sent:
        if block.kind == "progress":
            tracker.update(**block.metadata)
    assert T <= tracker.watermarks().take + settings.grace_s * 1000 < T + 9000

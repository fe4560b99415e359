import asyncio
import logging
import time
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from unskew.streams.patches import consumer
from unskew.streams.patches.consumer import BUSY_HOLD, FETCH_BYTES, IDLE_HOLD


@pytest.fixture
def clock(monkeypatch):
    """The time by which the consumer is busy or idle. It moves only when a test sets `now`."""
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(consumer, "time", clock)
    return clock


def holds(requests):
    return [(fetch.max_wait_time, fetch.min_bytes) for fetch in requests("Fetch")]


@pytest.mark.covers(
    "Thread._create_worker_consumer sets _fetch_max_bytes",
    "Thread._ready sets _fetch_max_wait_ms",
    "Thread._ready sets _fetch_min_bytes",
)
def test_a_fetch_is_bounded_and_is_held_long_only_while_no_records_come(owner, requests, clock):
    owner.start()
    clock.now += 60
    owner.until(lambda: holds(requests)[-1:] == [IDLE_HOLD])
    owner.send(owner.input, b"a", b"b")
    owner.until(lambda: holds(requests)[-1] == BUSY_HOLD)
    assert {fetch.max_bytes for fetch in requests("Fetch")} == {FETCH_BYTES}


@pytest.mark.covers("Thread.on_partitions_revoked", "Thread.on_partitions_revoked sets _fetch_max_wait_ms")
def test_no_fetch_is_held_long_around_a_restore(owner, requests, clock):
    async def fetched():
        while not requests("Fetch"):
            await asyncio.sleep(0.01)

    owner.while_taking_over = fetched
    owner.start()
    owner.until(lambda: holds(requests)[-1] == BUSY_HOLD)
    assert {wait for wait, _ in holds(requests)} == {BUSY_HOLD[0]}


@pytest.mark.covers("Thread._ready sets _prefetch_backoff")
def test_the_next_fetch_waits_for_records_to_be_taken(owner, requests, clock, monkeypatch):
    monkeypatch.setattr(consumer, "DRAIN_S", 3600)
    owner.start()
    owner.until(lambda: BUSY_HOLD in holds(requests))
    owner.send(owner.changelog, b"which no poll takes")
    owner.until(lambda: owner.changelog in owner.client._fetcher._records)
    before = len(requests("Fetch"))
    owner.run(asyncio.sleep(0.5))
    assert len(requests("Fetch")) == before


@pytest.mark.covers("Thread.on_partitions_assigned")
def test_heartbeats_go_on_while_partitions_are_taken_over(owner, requests):
    during = []

    async def slowly():
        while not requests("Heartbeat"):
            await asyncio.sleep(0.01)
        during.extend(requests("Heartbeat"))

    owner.while_taking_over = slowly
    owner.start()
    assert during[0].generation_id == owner.app.consumer_generation_id


@pytest.mark.covers("Thread._fetch_records")
def test_a_restore_fetch_takes_no_records_of_the_next_assignment(owner):
    async def fetch_across_a_rebalance():
        fetch = asyncio.create_task(owner.app.consumer._thread.getmany({owner.changelog}, timeout=30))
        owner.while_taking_over = lambda: fetch  # until then, the next assignment has the changelog from its start
        await asyncio.sleep(0)
        await owner.rejoin()
        return await fetch

    owner.send(owner.changelog, b"a", b"b")
    owner.start()
    records = owner.run(fetch_across_a_rebalance())
    owner.until(lambda: owner.prefetches)
    assert records == {}


@pytest.mark.covers("Consumer.perform_seek")
def test_a_stage_reads_from_where_it_seeks_and_not_from_the_offset_of_the_group(owner):
    async def seek():
        await owner.app.consumer.commit_positions({owner.input: (2, "note")})
        assert await owner.app.consumer.committed({owner.input}) == {owner.input: (2, "note")}
        await owner.app.consumer.start_at({owner.input: 1})

    owner.while_taking_over = seek
    owner.send(owner.input, b"a", b"b", b"c")
    owner.start()
    owner.until(lambda: b"c" in owner.values)
    assert owner.values == [b"b", b"c"]


@pytest.mark.covers("Consumer.on_buffer_full")
def test_polls_go_on_until_the_queue_of_a_busy_agent_is_full(owner, monkeypatch):
    monkeypatch.setattr("unskew.streams.prefetch.HEARTBEAT_S", 0.01)
    free = asyncio.Event()
    owner.receive = lambda poll: free.wait()
    owner.beat = lambda restoring: [prefetch.ask(0) for prefetch in owner.prefetches]
    owner.start()
    try:
        owner.until(lambda: owner.queue.full())
    finally:
        free.set()


@pytest.mark.covers("Consumer.verify_event_path")
def test_the_check_for_stalled_partitions_complains_of_nothing(owner, caplog):
    owner.start()
    caplog.clear()
    with patch("faust.transport.consumer.monotonic", return_value=time.time() + 86_400):
        owner.run(owner.app.consumer.verify_all_partitions_active())
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


def test_waking_ends_a_poll_that_waits(owner):
    polls = []

    async def ask_for_a_long_wait(poll):
        polls.append(poll)
        poll.prefetch.accept(poll)
        poll.prefetch.ask(3600)

    owner.receive = ask_for_a_long_wait
    owner.start()
    try:
        owner.until(lambda: polls)
        owner.run(asyncio.sleep(1.2))  # a poll that began before the stage asked waits for a second
    finally:
        owner.receive = lambda poll: asyncio.sleep(0, polls.append(poll))
        owner.prefetches[0].ask(0)
        owner.app.consumer.wake()
    owner.until(lambda: len(polls) > 1)

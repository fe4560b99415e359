"""Reads a stretch of a topic, or the latest records of the inputs. It joins no group and creates no topic."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from unskew.agents.mapping import input_topics, source_of
from unskew.agents.route import Intake
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings
from unskew.streams.topics import admin_client, describe

PATIENCE_S = 30


def latest_intakes(settings: Settings, most: int) -> list[Intake]:
    """Up to `most` records of each topic. Lists and plays are cut to one period, or some would seem not to join."""
    kinds = input_topics(settings)
    with admin_client(settings) as admin:
        topics = describe(admin, present) if (present := kinds.keys() & admin.list_topics()) else {}
    partitions = [TopicPartition(name, number) for name in sorted(topics) for number in range(topics[name].partitions)]
    joined = joined_topics(settings)
    with new_consumer(settings) as consumer:
        firsts, sampled, since = consumer.beginning_offsets(partitions), {}, -1
        for partition, end in consumer.end_offsets(partitions).items():
            start = max(firsts[partition], end - max(1, most // topics[partition.topic].partitions))
            records = sampled[partition] = list(records_between(consumer, partition, start, end))
            if records and start > firsts[partition] and partition.topic in joined:
                since = max(since, records[0].timestamp)
    recent = {at: [r for r in sampled[at] if at.topic not in joined or r.timestamp >= since] for at in partitions}
    if not any(recent.values()):
        raise UnskewError(f"found no record in {', '.join(kinds)} at {settings.brokers}")
    return [
        Intake(
            source_of(at.topic, settings),
            {"topic": at.topic, "partition": at.partition},
            np.array([record.offset for record in records]),
            [record.value for record in records],
            [record.key for record in records],
        )
        for at, records in recent.items()
        if records
    ]


def joined_topics(settings: Settings) -> list[str]:
    """The input topics that can carry lists or plays."""
    return [name for name, kinds in input_topics(settings).items() if {"impressions", "plays"} & set(kinds)]


@contextmanager
def new_consumer(settings: Settings) -> Iterator[KafkaConsumer]:
    try:
        options = settings.client_options()
        with KafkaConsumer(**options, isolation_level="read_committed", auto_offset_reset="earliest") as consumer:
            yield consumer
    except KafkaError as error:
        raise UnskewError(f"Kafka at {settings.brokers} failed: {error}") from error


def records_between(consumer: KafkaConsumer, partition: TopicPartition, start: int, end: int) -> Iterator[Any]:
    if start >= end:
        return
    consumer.assign([partition])
    consumer.seek(partition, start)
    moved_at = time.monotonic()
    while (position := consumer.position(partition)) < end:
        if position > start:
            start, moved_at = position, time.monotonic()
        elif time.monotonic() - moved_at > PATIENCE_S:
            raise UnskewError(f"{partition.topic} partition {partition.partition} gave nothing for {PATIENCE_S} s")
        records = consumer.poll(100, max_records=10_000).get(partition, [])
        yield from (record for record in records if record.offset < end)

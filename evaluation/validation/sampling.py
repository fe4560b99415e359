"""Reads the latest records of the input topics, so that a live service can be validated as files are."""

import numpy as np
from kafka import TopicPartition

from unskew.agents.route.stage import InputBatch
from unskew.schemas.errors import UnskewError
from unskew.schemas.mapping.topics import input_topics, joined_topics, source_of
from unskew.schemas.settings import Settings
from unskew.streams.clients import admin_client, blocking_consumer, records_between
from unskew.streams.topics import describe


def latest_batches(settings: Settings, most: int) -> list[InputBatch]:
    """Up to `most` records of each topic. Lists and plays are cut to one period, or some would seem not to join."""
    kinds = input_topics(settings)
    with admin_client(settings) as admin:
        topics = describe(admin, present) if (present := kinds.keys() & admin.list_topics()) else {}
    partitions = [TopicPartition(name, number) for name in sorted(topics) for number in range(topics[name].partitions)]
    joined = joined_topics(settings)
    with blocking_consumer(settings) as consumer:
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
        InputBatch(
            source_of(at.topic, settings),
            [{"topic": at.topic, "partition": at.partition}],
            np.array([record.offset for record in records]),
            [record.value for record in records],
            [record.key for record in records],
        )
        for at, records in recent.items()
        if records
    ]

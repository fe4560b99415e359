"""Streams events to the input topics."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from kafka import TopicPartition
from kafka.errors import KafkaError

from unskew.columns.blocks import Block, pack
from unskew.schemas.errors import UnskewError
from unskew.schemas.events import MAX_EVENT_BYTES
from unskew.schemas.mapping.topics import joined_topics, source_name
from unskew.schemas.settings import Settings
from unskew.streams.clients import blocking_consumer, blocking_producer
from unskew.streams.topics import ensure_topics, wanted_topics

Message = tuple[str, bytes | None, bytes]  # topic, key, value
MOST_UNCONFIRMED = 20_000  # the producer has no bound of its own, and would hold all that a slow broker had not taken


def send(messages: Iterable[Message], settings: Settings) -> Counter[str]:
    """Returns how many went to each topic, once the broker has them all."""
    sent, unsent = Counter[str](), _acceptable(messages, settings)
    try:
        with blocking_producer(settings) as producer:
            while batch := list(islice(unsent, MOST_UNCONFIRMED)):
                sent.update(topic for topic, _, _ in batch)
                futures = [producer.send(topic, value, key) for topic, key, value in batch]
                producer.flush()
                for future in futures:
                    future.get()
    except KafkaError as error:
        problem = f"Kafka refused one of the first {sent.total():,} events: {error}"
        raise UnskewError(f"{problem}. It is safe to send them all again within memory.repeat_window_s") from error
    return sent


def _acceptable(messages: Iterable[Message], settings: Settings) -> Iterator[Message]:
    """The broker would refuse a huge record, or a catalogue entry with no key, and its neighbours along with it."""
    compacted = {
        topic for topic, (_, config) in wanted_topics(settings).items() if config.get("cleanup.policy") == "compact"
    }
    for topic, key, value in messages:
        if key is None and topic in compacted:
            key = b"malformed:%08x" % zlib.crc32(value)
        yield topic, key, value[: 2 * MAX_EVENT_BYTES]


def close_open_lists(settings: Settings, through: int | None = None) -> None:
    """Says that no more plays are coming for the lists up to a time. The mark lapses if any list or play follows it."""
    topics, joined = ensure_topics(settings), joined_topics(settings)
    sources = [TopicPartition(name, number) for name in joined for number in range(topics[name].partitions)]
    with blocking_consumer(settings) as consumer, blocking_producer(settings) as producer:
        ends = {source_name(*source): offset for source, offset in consumer.end_offsets(sources).items()}
        (mark,) = pack([Block("end", metadata={"positions": ends, "through": through})])
        for number in range(settings.partitions):
            producer.send(settings.topic("events"), mark, partition=number).get()

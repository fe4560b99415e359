"""Streams event files to the input topics."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from unskew.offline.merging import records_by_time
from unskew.schemas.mapping.topics import input_topics
from unskew.schemas.settings import Settings
from unskew.streams.sending import Message, close_open_lists, send
from unskew.streams.topics import ensure_topics


def send_folder(
    folder: Path, settings: Settings, close: bool = True, on_sent: Callable[[int], object] = int
) -> Counter[str]:
    """Sends a folder's events in the order in which they happened. Malformed ones go too, and become dead letters."""
    list_topics = [topic for topic, kinds in input_topics(settings).items() if "impressions" in kinds]
    last_list: list[int] = []

    def messages() -> Iterable[Message]:
        for records in records_by_time(folder, settings):
            yield from records.select("topic", pl.col("key").cast(pl.Binary), "payload").iter_rows()
            last_list.extend(records.filter(pl.col("topic").is_in(list_topics))["timestamp"].tail(1))
            on_sent(records.height)

    ensure_topics(settings)
    sent = send(messages(), settings)
    if close and last_list:
        close_open_lists(settings, through=max(last_list))
    return sent

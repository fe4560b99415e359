"""Streams a folder's records to the input topics: as they were written, and in the order in which they happened."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from unskew.agents.route.mapping.adapting import columns_of, payloads_of
from unskew.agents.route.mapping.records import FAULT, TabularRecords, as_json
from unskew.agents.route.stage import InputBatch, read
from unskew.columns.binary_array import BinaryArray
from unskew.offline.formats.finding import event_files
from unskew.offline.formats.reading import Report, input_batches, quiet
from unskew.offline.sorting import ORDER, RunWriter, merged
from unskew.schemas.mapping.rules import rules_of
from unskew.schemas.mapping.topics import input_topics, topic_of
from unskew.schemas.settings import Settings
from unskew.streams.sending import Message, close_open_lists, send
from unskew.streams.topics import ensure_topics

PLACE_BITS = 20  # of a record's place in its file: they keep records with one time in order, and slices small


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
    if close:
        close_open_lists(settings, through=max(last_list, default=0))
    return sent


def records_by_time(
    folder: Path, settings: Settings, size: int = 20_000, report: Report = quiet
) -> Iterator[pl.DataFrame]:
    """Frames of about `size` rows: `topic`, `key` (the user, the catalogue's item, or null), `payload`, `timestamp`.

    The catalogue, the erasures and the malformed records come first, as in a replay. The whole folder is read before
    the first frame is given.
    """
    with tempfile.TemporaryDirectory(prefix="unskew-") as scratch:
        runs = RunWriter(Path(scratch))
        for inputs in input_batches(event_files(folder, settings), settings, report):
            runs.add({"records": _records(inputs, settings)})
        runs.flush()
        for _, frames in merged(Path(scratch), runs.pieces, size):
            yield frames["records"].with_columns(timestamp=pl.col(ORDER) // (1 << PLACE_BITS)).drop(ORDER)


def _records(inputs: InputBatch, settings: Settings) -> pl.DataFrame:
    times = np.zeros(len(inputs.offsets), np.int64)
    keys = pl.repeat(None, len(times), dtype=pl.String, eager=True)
    for kind, events in read(inputs, settings, time.time()).items():
        if kind != "dead":
            rows = np.searchsorted(inputs.offsets, events["offset"].to_numpy())
            keys.scatter(rows, events["item_id" if kind == "items" else "user_id"])
            times[rows] = 0 if kind in ("items", "erasures") else events["timestamp"].to_numpy()
    order = np.where(times, times << PLACE_BITS | inputs.offsets % (1 << PLACE_BITS), inputs.offsets)
    return pl.DataFrame({ORDER: order}).with_columns(
        topic=pl.lit(topic_of(inputs.kind, settings)), key=keys, payload=_payloads(inputs, settings)
    )


def _payloads(inputs: InputBatch, settings: Settings) -> pl.Series:
    """A row goes as a JSON object: of its own columns if a mapping awaits it, and otherwise as the event itself."""
    if inputs.table is None:
        return BinaryArray.of(inputs.payloads).series()
    if inputs.kind in settings.mapping:
        payloads = as_json(inputs.table)
    else:
        columns = columns_of(rules_of(inputs.kind, settings)[0], TabularRecords(inputs.table))
        payloads = payloads_of(columns, np.arange(inputs.table.height))
    if FAULT in inputs.table.columns:  # as an array, so that the worker refuses it too
        for row in inputs.table[FAULT].is_not_null().arg_true():
            payloads[row] = b"[%b]" % payloads[row]
    return pl.Series(payloads, dtype=pl.Binary)

"""Reads event files a batch at a time: JSON Lines, CSV and Parquet, gzipped or not."""

import codecs
import csv
import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase

import polars as pl

from unskew.agents.route.stage import InputBatch
from unskew.offline.formats.delimited import csv_tables
from unskew.offline.formats.finding import EventFile
from unskew.offline.formats.headers import Header
from unskew.offline.formats.lines import json_lines
from unskew.offline.formats.parquet import parquet_tables
from unskew.schemas.errors import UnskewError
from unskew.schemas.mapping.rules import rules_of
from unskew.schemas.settings import Settings
from unskew.schemas.settings.mapping import Source

Report = Callable[[str, float], None]  # is told the name of a step and the share of it that is done
UNREADABLE = (OSError, EOFError, ValueError, zlib.error, csv.Error, pl.exceptions.PolarsError)


def quiet(step: str, done: float) -> None:
    """The `Report` that shows nothing."""


def input_batches(files: Iterable[EventFile], settings: Settings, report: Report = quiet) -> Iterator[InputBatch]:
    sizes = {file: file.path.stat().st_size for file in files}
    before, total = 0, sum(sizes.values()) or 1
    for file, size in sizes.items():
        remedy = f"Other names need a table under mapping.{file.source}: see docs/your-logs.md"
        header, source = Header(rules_of(file.source, settings), remedy), settings.mapping.get(file.source) or Source()
        for inputs, position in batches_of(file, header, source):
            yield inputs
            report("Reading", (before + position) / total)
        before += size


def batches_of(file: EventFile, header: Header, source: Source) -> Iterator[tuple[InputBatch, int]]:
    """Each with how many of the file's bytes have been read."""
    try:
        with file.path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            for inputs in _input_batches(file, stream, header, source):
                yield inputs, raw.tell()
    except UNREADABLE as error:
        raise UnskewError(f"cannot read {file.path}: {error}") from error


def _input_batches(file: EventFile, stream: BufferedIOBase, header: Header, source: Source) -> Iterator[InputBatch]:
    origin = [{"file": file.name}]
    start = stream.read(4096)
    stream.seek(0)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("it is UTF-16 text, expected UTF-8: save it as UTF-8")
    guess = "parquet" if start.startswith(b"PAR1") else "lines" if b"{" in start[:8] or source.decoder else "csv"
    if (form := file.format or guess) == "lines":
        for numbers, lines in json_lines(stream, is_json=not source.decoder):
            yield InputBatch(file.source, origin, numbers, lines)
        return
    tables = csv_tables(stream, header, source) if form == "csv" else parquet_tables(stream, file.path, header)
    for numbers, table in tables:
        yield InputBatch(file.source, origin, numbers, [], table=table)

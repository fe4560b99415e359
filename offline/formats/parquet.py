"""Reads Parquet a batch at a time."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from unskew.columns.arrays import Ints
from unskew.offline.formats.delimited import ROWS
from unskew.offline.formats.headers import Header
from unskew.schemas.fields import ID_FIELDS

READ_ROWS = 25 * ROWS


def parquet_tables(stream: BufferedIOBase, path: Path, header: Header) -> Iterator[tuple[Ints, pl.DataFrame]]:
    """Batches of the columns that are read, with the number of each row."""
    with tempfile.NamedTemporaryFile(prefix="unskew-") as unpacked:
        if isinstance(stream, gzip.GzipFile):  # Parquet is read from its end, which gzip cannot seek to
            shutil.copyfileobj(stream, unpacked)
            unpacked.flush()
            path = Path(unpacked.name)
        file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        titles = file.collect_schema().names()
        names = dict(zip(titles, header.names(titles), strict=True))
        file = file.select(cs.by_name(title).alias(name) for title, name in names.items() if name in header.fields)
        start = 0
        while (rows := file.slice(start, READ_ROWS).collect()).height:
            for table in rows.iter_slices(ROWS):
                yield np.arange(start, start + table.height) + 1, _as_json_types(table, header)
                start += table.height


def _as_json_types(table: pl.DataFrame, header: Header) -> pl.DataFrame:
    """A time with no zone becomes ISO 8601, for `zone` to place. Ids that pandas has made floats become whole again."""
    ids = cs.by_name(header.feeding(*ID_FIELDS), require_all=False) & cs.float()
    table = table.with_columns(
        cs.datetime(time_zone="*").dt.epoch("ms"),
        (cs.datetime(time_zone=None) | cs.date()).dt.to_string("iso:strict"),
        cs.duration().dt.total_milliseconds(),
        (cs.categorical() | cs.enum()).cast(pl.String),
        cs.binary().cast(pl.String),
        cs.decimal().cast(pl.String),
    )
    inexact = table.select(((ids % 1 != 0) | (ids.abs() > 2**53)) & ids.is_not_nan())
    if names := [column.name for column in inexact if column.any()]:
        raise ValueError(f"{names[0]} holds floats that are no exact whole numbers, expected text or integers")
    return table.with_columns(ids.cast(pl.Int64, strict=False))

"""Reads CSV as people save it. Every cell stays text, so an id keeps its leading zeros."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice, zip_longest

import numpy as np
import polars as pl

from unskew.agents.route.mapping.records import FAULT
from unskew.columns.arrays import Ints
from unskew.offline.formats.headers import Header
from unskew.schemas.fields import ID_FIELDS, NUMERIC_FIELDS, Shape, fields_shaped
from unskew.schemas.settings.mapping import Source

ROWS = 20_000
SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # lines
STAND_IN = "\x1f"  # for a separator of several characters, which the csv module cannot take
NO_VALUE = ("", "NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>")
ROUNDED = r"^\d([.,]\d{1,10})?E\+\d\d$"
DAY_NUMBER = r"^([34]\d{4}([.,]\d+)?|20\d\d[01]\d[0-3]\d)$"  # days since 1900, or 20260301
GROUPED = r"^\d{1,3}(\.\d{3})*$"


def csv_tables(stream: io.BufferedIOBase, header: Header, source: Source) -> Iterator[tuple[Ints, pl.DataFrame]]:
    """Batches of rows, with the line on which each begins."""
    text = io.TextIOWrapper(stream, "utf-8-sig", newline="")  # type: ignore[type-var]
    lines: Iterator[str] = text
    separators, line = source.separator or SEPARATORS, 0
    if len(given := source.separator or "") > 1:
        lines, separators = (written.replace(given, STAND_IN) for written in text), STAND_IN
    try:
        start = list(islice(lines, HEADER_WITHIN))
        if not "".join(start).strip():
            return
        line, separator, titles = _header(start, separators, header, source.columns)
        names, skipped = header.names(titles), line
        quoting = csv.QUOTE_NONE if separator == STAND_IN else csv.QUOTE_MINIMAL
        body = chain(start[line:], lines)
        reader = csv.reader(body, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
        rows: list[list[str]] = []
        while rows.extend(islice(reader, ROWS)) or rows:  # type: ignore[func-returns-value]
            numbers = line + 1 + _starts(rows, skipped + reader.line_num - line)
            table, rows, line = _table(rows, names, titles), [], skipped + reader.line_num
            table = _understood(table, header, separator, numbers)
            kept = table.select(~pl.all_horizontal(pl.all().is_null())).to_series()
            if kept.any():
                yield numbers[kept.to_numpy()], table.filter(kept)
    except UnicodeDecodeError as error:
        raise ValueError(f"it has the byte {error.object[error.start]:#x}, expected UTF-8: save it as UTF-8") from error
    except csv.Error as error:
        at = line + 1 + _starts([*rows, []], -1)[-1]
        raise ValueError(f'the row on line {at} has a quote (") out of place, or a huge cell: {error}') from error
    finally:
        text.detach()


def _header(start: list[str], separators: str, header: Header, given: list[str] | None) -> tuple[int, str, list[str]]:
    """The number of lines before the first row, the separator, and the titles. Title lines may come first."""
    if given:
        return 0, max(separators, key=next(filter(str.strip, start)).count), given
    readings = [
        (
            number,
            separator,
            next(csv.reader([line.rstrip("\r\n")[:50_000]], delimiter=separator, skipinitialspace=True)),
        )
        for number, line in enumerate(start, 1)
        for separator in separators
        if line.strip()
    ]
    return max(readings, key=lambda reading: (header.recognises(reading[2]), -reading[0], len(reading[2])))


def _starts(rows: list[list[str]], lines: int) -> Ints:
    if lines == len(rows):
        return np.arange(len(rows))
    heights = [1 + "".join(row).count("\n") for row in rows]
    return np.cumsum([0, *heights[:-1]])


def _table(rows: list[list[str]], names: list[str], titles: list[str]) -> pl.DataFrame:
    """A row that repeats the header, as in files that were joined end to end, comes out blank."""
    width, faults = len(names), {}
    if titles in rows:
        rows = [[] if row == titles else row for row in rows]
    if max(map(len, rows)) > width:
        reason = f"cells, expected {width}: a cell that holds the separator needs quotes"
        faults = {at: f"the row has {len(row)} {reason}" for at, row in enumerate(rows) if "".join(row[width:]).strip()}
        rows = [row[:width] for row in rows]
    columns = zip_longest(names, zip_longest(*rows), fillvalue=[None] * len(rows))
    table = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns])
    return table.with_columns(pl.Series(FAULT, map(faults.get, range(len(rows))), pl.String)) if faults else table


def _understood(table: pl.DataFrame, header: Header, separator: str, numbers: Ints) -> pl.DataFrame:
    """Nulls for what stands for no value. With semicolons between the cells, a comma in a number is a decimal one."""
    countries, numeric = (
        header.feeding("country", "user_country"),
        header.feeding(*NUMERIC_FIELDS, *fields_shaped(Shape.TIMESTAMP, Shape.SUMMARY)),
    )
    columns = []
    for column in table:
        column = column.str.strip_chars()
        column = column.set(column.is_in(NO_VALUE if column.name in countries else (*NO_VALUE, "NA")), None)
        _refuse_doubtful(column, header, numbers)
        if column.name in header.feeding(*ID_FIELDS) and column.str.ends_with(".0").any():
            column = column.str.replace(r"^(\d+)\.0$", "${1}")  # as pandas writes whole numbers beside a gap
        if separator == ";" and column.name in numeric:
            column = column.str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}")
        columns.append(column)
    return pl.DataFrame(columns)


def _refuse_doubtful(column: pl.Series, header: Header, numbers: Ints) -> None:
    """What a spreadsheet writes that would pass for a valid value, and be the wrong one."""

    def refuse(where: pl.Series, why: str) -> None:
        for at in where.arg_true().head(1):
            raise ValueError(f"{column.name} is {column[at]} on line {numbers[at]}: {why}")

    if column.name in header.feeding(*ID_FIELDS, "timestamp"):
        refuse(column.str.contains(ROUNDED), "a spreadsheet has rounded it. Export it again, with that column as text")
    if column.name in header.converted:
        return
    if column.name in header.feeding("timestamp") and (days := column.str.contains(DAY_NUMBER)).all():
        refuse(days, "that looks like a date as a number. Export ISO 8601, or give the mapping a `format` or a `unit`")
    if column.name in header.feeding(*fields_shaped(Shape.MILLISECONDS)) and column.str.contains(GROUPED).all():
        why = 'the point may separate thousands. Export whole numbers, or give the mapping unit = "ms" or "s"'
        refuse(column.str.contains(".", literal=True), why)

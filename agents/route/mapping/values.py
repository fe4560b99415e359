"""Turns columns of a team's values into those of one field. All are JSON text, and nonsense is left as it is."""

import re
from typing import Any

import polars as pl

from unskew.agents.route.mapping.records import SourceRecords, encode
from unskew.schemas.errors import UnskewError
from unskew.schemas.events import PER_ITEM
from unskew.schemas.fields import NUMERIC_FIELDS, SHAPES, Shape
from unskew.schemas.mapping.rules import PLACEHOLDER, paths_of
from unskew.schemas.settings.mapping import MILLISECONDS, Field

WHOLE = (Shape.SLOT, Shape.INTEGER, Shape.TIMESTAMP)
ARRAYS = (Shape.IDS, Shape.NAMES, Shape.NUMBERS, Shape.SLOTS)
OBJECTS = (Shape.NESTED, Shape.SUMMARY, Shape.SUMMARIES)
YES, NO = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
VALUE = pl.first()


def values_of(name: str, field: Field, records: SourceRecords, is_slot: bool = False) -> pl.Series | None:
    if (values := _found(field, records)) is None and field.default is None:
        return None
    values = pl.repeat(None, records.height, dtype=pl.String, eager=True) if values is None else values
    if field.map is not None or field.default is not None:
        values = _apply(values, _mapped(field))
    if field.format or field.zone:
        try:
            values = _apply(values, _dated(field))
        except pl.exceptions.PolarsError as error:
            raise UnskewError(f"the mapping's format {field.format!r} for {name} cannot be used: {error}") from error
    shape = SHAPES.get(name)  # a slot row's `click` is no field of an event
    if is_slot and name in ("item_ids", *PER_ITEM):
        return "[" + (_numbers(values) if shape == Shape.NUMBERS else values) + "]"
    if shape == Shape.FLAG or (is_slot and name == "pinned"):
        counts = counts_of(values)
        is_bit = counts.is_in([0.0, 1.0])
        return pl.select(pl.when(is_bit).then((counts > 0).cast(pl.String)).otherwise(values)).to_series()
    if name in (*NUMERIC_FIELDS, "timestamp") or field.unit or field.add:
        return _numbers(values, shape in WHOLE, MILLISECONDS[field.unit or "ms"], field.add + _shift(field))
    if shape in ARRAYS:
        values = _arrays(values, field.split, shape)
    if shape in OBJECTS:
        values = _unpacked(values)
    return _renumbered(values) if (name == "shuffled" or shape == Shape.SLOTS) and _shift(field) else values


def counts_of(values: pl.Series) -> pl.Series:
    """Yes is 1 and no is 0, however they are written. What is neither those nor a number is null."""
    return _apply(
        values, text(VALUE).str.to_lowercase().replace(YES, "1").replace(NO, "0").cast(pl.Float64, strict=False)
    )


def text(values: pl.Expr) -> pl.Expr:
    """Without quotes. Escapes stay."""
    return values.str.strip_prefix('"').str.strip_suffix('"')


def text_of(value: Any) -> str:
    return encode(value).decode().removeprefix('"').removesuffix('"')


def key(values: pl.Expr) -> pl.Expr:
    """What is compared with a value in the settings: 1, 1.0 and "1" are the same."""
    return text(values).str.replace(r"^(-?\d+)\.0$", "${1}")


def key_of(value: Any) -> str:
    return re.sub(r"^(-?\d+)\.0$", r"\1", text_of(value))


def object_of(members: dict[str, pl.Series | None]) -> pl.Series | None:
    """JSON objects that leave out what is null."""
    parts = [f"{encode(name).decode()}:" + values for name, values in members.items() if values is not None]
    if not parts:
        return None
    return pl.select("{" + pl.concat_str(map(pl.lit, parts), separator=",", ignore_nulls=True) + "}").to_series()


def _apply(values: pl.Series, expression: pl.Expr) -> pl.Series:
    return values.to_frame().select(expression).to_series()


def _found(field: Field, records: SourceRecords) -> pl.Series | None:
    if field.value is not None:
        return pl.repeat(encode(field.value).decode(), records.height, eager=True)
    columns = [records.column(path) for path in paths_of(field)]
    if field.fields:
        objects = object_of({k: None if v is None else _numbers(v) for k, v in zip(field.fields, columns, strict=True)})
        return None if objects is None else objects.set(objects == "{}", None)
    present = [pl.lit(column) for column in columns if column is not None]
    if not field.template:
        return pl.select(pl.coalesce(present)).to_series() if present else None
    if len(present) < len(columns) or not columns:
        return None
    between = [pl.lit(text_of(part)) for part in PLACEHOLDER.split(field.template)[::2]]
    scalars = [pl.when(~value.str.contains(r"^[\[{]")).then(text(value)) for value in present]
    parts = [part for pair in zip(between, scalars, strict=False) for part in pair]
    return pl.select(pl.concat_str(pl.lit('"'), *parts, between[-1], pl.lit('"'))).to_series()


def _mapped(field: Field) -> pl.Expr:
    """`default` stands for no value and, if there is a map, for any value that it lacks."""
    default = VALUE if field.default is None else pl.lit(encode(field.default).decode())
    if not field.map:
        return VALUE.fill_null(default)
    known = {key_of(theirs): encode(ours).decode() for theirs, ours in field.map.items()}
    return key(VALUE).replace_strict(known, default=default, return_dtype=pl.String).replace('""', None)


def _dated(field: Field) -> pl.Expr:
    written = text(VALUE)
    readings = [written.str.replace(" ", "T").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False)]
    if field.format and not re.search(r"%[:#]*z", field.format):
        readings.insert(0, written.str.to_datetime(field.format, time_unit="us", strict=False))
    local = pl.coalesce(readings).dt.replace_time_zone(field.zone or "UTC", ambiguous="earliest", non_existent="null")
    times = [local]
    if field.format and len(readings) == 1:
        times.insert(0, written.str.to_datetime(field.format, strict=False))
    return pl.coalesce(*(time.dt.epoch("ms").cast(pl.String) for time in times), VALUE)


def _shift(field: Field) -> int:
    return int(field.base == 0)


def _numbers(values: pl.Series, whole: bool = False, factor: float = 1, shift: float = 0) -> pl.Series:
    numbers = _apply(values, text(VALUE).cast(pl.Float64, strict=False) * factor + shift)
    if factor != 1:
        numbers = numbers.round(3)  # or 1.001 s would come to 1000.9999 ms
    written = VALUE.cast(pl.String).str.strip_suffix(".0") if whole else VALUE.cast(pl.String)
    return _apply(numbers, pl.when(VALUE.is_finite()).then(written).otherwise(values))


def _arrays(values: pl.Series, split: str | None, shape: Shape) -> pl.Series:
    """Text is an array as JSON or Python writes it, or its entries with a separator between them."""
    if values.str.starts_with('"').any():
        values = values if split else _unpacked(values)
        separator = pl.escape_regex(text_of(split)) if split else "[|;,]"
        entries = "[" + VALUE.str.replace_all(rf"( *{separator} *)+", '","') + "]"
        entries = entries.str.replace(r'^\["",', "[").str.replace(r',""\]$', "]")
        # Ids with only spaces between them, or brackets that could not be read, would pass for one long id.
        doubtful = r'^"[\[{(]|^[^|;,]* [^|;,]*$' if shape == Shape.IDS else r'^"\['
        clear = VALUE.str.starts_with('"') & (True if split else ~VALUE.str.contains(doubtful))
        values = _apply(values, pl.when(clear).then(entries).otherwise(VALUE))
    if shape == Shape.NUMBERS:
        unquoted = VALUE.str.replace_all(r'"(-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)"', "$1")
        return _apply(values, pl.when(~VALUE.str.contains(r"^\[(null,?)+\]$")).then(unquoted))
    if shape == Shape.SLOTS:
        values = values.str.replace_all(r'"?\b(\d+)(?:\.0)?\b"?', "$1")
    return _apply(values, pl.when(VALUE.str.contains(r"^-?\d")).then("[" + VALUE + "]").otherwise(VALUE))


def _unpacked(values: pl.Series) -> pl.Series:
    """The arrays and objects that were written as text, as they are in a CSV cell."""
    packed = values.str.contains(r'^"[\[{]')
    if not packed.any():
        return values
    written = pl.when(packed).then(VALUE).str.json_path_match("$")
    pythonic = written.str.replace_all(r"' '", "','").str.replace_all("'", '"').str.replace_all(r"\bNone\b", "null")
    written = pl.when(written.str.contains('"', literal=True)).then(written).otherwise(pythonic)
    return _apply(values, written.str.json_path_match("$").fill_null(VALUE))


def _renumbered(designs: pl.Series) -> pl.Series:
    distinct = designs.drop_nulls().unique()
    return designs.replace(distinct, [re.sub(r"\b\d{1,6}\b", lambda n: str(int(n[0]) + 1), one) for one in distinct])

"""How each field of an event is held in a column, and how it comes back out.

Arrays become one piece of text or bytes for each event, which is far cheaper to build and to move than a nested column.
"""

import contextlib
import math
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import orjson
import polars as pl
from msgspec.structs import astuple

from unskew.columns.arrays import Floats
from unskew.columns.keys import SEPARATOR
from unskew.schemas.events import DEFAULTS, EVENTS, SUMMARY_FIELDS, Event, Summary
from unskew.schemas.fields import SHAPES, Shape

ORIGINS = ("all", "similar")


class Codec(NamedTuple):
    """A chunk's values, None among them, become one piece. So they are freed while they are still in the cache."""

    piece: Callable[[Sequence[Any]], Any]
    series: Callable[[list[Any]], pl.Series]
    unpack: Callable[[Any], Any] = lambda value: value


def _text(spell: Callable[[Any], str], unpack: Callable[[Any], Any] = lambda text: text) -> Codec:
    """Empty text stands for no value."""

    def piece(values: Sequence[Any]) -> str:
        with contextlib.suppress(TypeError):
            return SEPARATOR.join(values)
        return SEPARATOR.join(["" if value is None else spell(value) for value in values])

    return Codec(piece, _split, unpack)


def _split(pieces: list[str]) -> pl.Series:
    texts = pl.Series([SEPARATOR.join(pieces)]).str.split(SEPARATOR).explode()
    return texts.set(empty, None) if (empty := texts == "").any() else texts


def _lists_of_ids(lists: Sequence[list[Any]]) -> list[str]:
    with contextlib.suppress(TypeError):
        return list(map(SEPARATOR.join, lists))
    if '"' not in (numbers := msgspec.json.encode(lists).decode()):
        return numbers[2:-2].replace(",", SEPARATOR).split(f"]{SEPARATOR}[")
    return [SEPARATOR.join(map(str, ids)) for ids in lists]


def _chained(dtype: type[pl.DataType], pieces: list[list[Any]]) -> pl.Series:
    return pl.Series(list(chain.from_iterable(pieces)), dtype=dtype)


def _numbers(dtype: type[pl.DataType]) -> Codec:
    def series(pieces: list[Floats]) -> pl.Series:
        values = np.concatenate(pieces)
        return pl.Series(np.rint(values) if dtype.is_integer() else values, nan_to_null=True).cast(dtype)

    return Codec(lambda values: np.array(values, np.float64), series)


def _each(dtype: type[pl.DataType], pack: Callable[[Any], Any], unpack: Callable[[Any], Any]) -> Codec:
    return Codec(
        lambda values: [None if value is None else pack(value) for value in values],
        partial(_chained, dtype),
        unpack,
    )


def _names_in(text: str) -> list[str]:
    return text.split(SEPARATOR)


def _pack_summaries(summaries: list[Summary | None]) -> bytes:
    def numbers(summary: Summary) -> tuple[float | None, ...]:
        origin = ORIGINS.index(summary.origin) if summary.origin else None
        return summary.count, summary.mean, summary.variance, summary.skewness, origin

    values = chain.from_iterable(numbers(summary or Summary()) for summary in summaries)
    return array("f", [math.nan if value is None else value for value in values]).tobytes()


def _unpack_summaries(packed: bytes) -> list[dict[str, Any]]:
    return [
        {
            name: ORIGINS[int(value)] if name == "origin" else value
            for name, value in zip(SUMMARY_FIELDS, row, strict=True)
            if not math.isnan(value)
        }
        for row in np.frombuffer(packed, np.float32).reshape(-1, len(SUMMARY_FIELDS))
    ]


BY_SHAPE = {
    Shape.TEXT: _text(str),
    Shape.FLAG: _numbers(pl.Boolean),
    Shape.SLOT: _numbers(pl.Int16),
    Shape.INTEGER: _numbers(pl.Int64),
    Shape.MILLISECONDS: _numbers(pl.Int64),
    Shape.NUMBER: _numbers(pl.Float64),
    Shape.IDS: Codec(_lists_of_ids, partial(_chained, pl.String), _names_in),
    Shape.NAMES: _each(pl.String, lambda names: SEPARATOR.join(map(str, names)), _names_in),
    Shape.NUMBERS: _each(pl.Binary, lambda numbers: array("f", numbers).tobytes(), lambda b: np.frombuffer(b, "f4")),
    Shape.SUMMARY: _each(pl.Binary, lambda one: _pack_summaries([one]), lambda packed: _unpack_summaries(packed)[0]),
    Shape.SUMMARIES: _each(pl.Binary, _pack_summaries, _unpack_summaries),
    **dict.fromkeys(
        (Shape.SLOTS, Shape.NESTED), _text(lambda value: orjson.dumps(value).decode() if value else "", orjson.loads)
    ),
    Shape.TIMESTAMP: _numbers(pl.Int64),
}
CODECS = {name: BY_SHAPE[shape] for name, shape in (SHAPES | {"length": Shape.SLOT}).items()}


class Columns:
    """Gathers events into a column for each field that any of them has. A list also gets its `length`."""

    def __init__(self, kind: str) -> None:
        self._fields = EVENTS[kind].__struct_fields__
        self._pieces: dict[str, list[Any]] = {}
        self._height = 0

    def add(self, events: list[Event]) -> Sequence[Any]:
        """Returns their timestamps, as they were written."""
        if not events:
            return []
        fields: dict[str, Sequence[Any]] = dict(zip(self._fields, zip(*map(astuple, events), strict=True), strict=True))
        stamps = fields.pop("timestamp")
        if "item_ids" in fields:
            fields["length"] = list(map(len, fields["item_ids"]))
        for field, values in fields.items():
            piece = CODECS[field].piece
            if field in self._pieces:
                self._pieces[field].append(piece(values))
            elif values[0] is not None or values.count(None) < len(values):
                self._pieces[field] = [piece(some) for some in ([None] * self._height, values) if some]
        self._height += len(events)
        return stamps

    def series(self) -> dict[str, pl.Series]:
        columns = {}
        for field in ("length", *self._fields):
            if field in self._pieces:
                column = CODECS[field].series(self._pieces[field])
                columns[field] = column.fill_null(DEFAULTS[field]) if field in DEFAULTS else column
            elif field in DEFAULTS:
                columns[field] = pl.repeat(DEFAULTS[field], self._height, eager=True)
        return columns


def payload_of(kind: str, row: dict[str, Any]) -> bytes:
    """The event behind a row, as JSON."""
    fields = (field for field in EVENTS[kind].__struct_fields__ if row.get(field) is not None)
    event = {field: CODECS[field].unpack(row[field]) for field in fields}
    return orjson.dumps(event, option=orjson.OPT_SERIALIZE_NUMPY)

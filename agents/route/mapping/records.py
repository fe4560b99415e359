"""A batch of a team's records, from which a path takes a column.

A column holds each value as JSON text, or null. So every type passes through a mapping as it is, and `decode` is left
to judge it.
"""

import contextlib
import functools
import pkgutil
import re
import runpy
from collections.abc import Callable, Sequence
from typing import Any, cast

import msgspec
import polars as pl

from unskew.agents.route.rejects import Reject
from unskew.schemas.errors import UnskewError
from unskew.schemas.events import MAX_EVENT_BYTES

FAULT = "\0fault"  # a table's column that says why a row could not be read
STEP = re.compile(r"\[[^\]]*\]|[^.\[]+")
NOTHING = ("null", '""')
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

encode, parse = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


class SourceRecords:
    def __init__(self, height: int) -> None:
        self.height = height
        self._columns: dict[str, pl.Series | None] = {}

    def column(self, path: str) -> pl.Series | None:
        """None if no record has a value there."""
        if path not in self._columns:
            values = self._take(path)
            values = None if values is None else values.set(values.is_in(NOTHING), None)
            self._columns[path] = values if values is not None and values.null_count() < len(values) else None
        return self._columns[path]

    def _take(self, path: str) -> pl.Series | None:
        raise NotImplementedError


class JsonRecords(SourceRecords):
    """JSON objects. `unreadable` has the places of the payloads that are anything else."""

    def __init__(self, payloads: Sequence[bytes]) -> None:
        super().__init__(len(payloads))
        documents = _parsed([b"" if len(payload) > MAX_EVENT_BYTES else payload for payload in payloads])
        self.unreadable = [row for row, document in enumerate(documents) if type(document) is not dict]
        for row in self.unreadable:
            documents[row] = {}
        self._documents = documents
        self._keys = set().union(*documents)

    def _take(self, path: str) -> pl.Series | None:
        root, *steps = STEP.findall(path) or [path]
        found = [[document.get(path) for document in self._documents]] if path in self._keys else []
        if steps and root in self._keys:
            found.append(_follow([document.get(root) for document in self._documents], steps))
        if len(found) > 1:  # some have a key with dots in it, and some the nested objects
            found = [[nested if flat is None else flat for flat, nested in zip(*found, strict=True)]]
        return _encoded(found[0]) if found else None


class TabularRecords(SourceRecords):
    """The rows of a CSV or Parquet file. A path may lead on into a nested column, or into a cell that holds JSON."""

    def __init__(self, frame: pl.DataFrame) -> None:
        super().__init__(frame.height)
        self._frame = frame

    def _take(self, path: str) -> pl.Series | None:
        if path in self._frame.columns:
            return self._frame.select(json_of(pl.selectors.by_name(path))).to_series()
        root, *steps = STEP.findall(path) or [path]
        if root not in self._frame.columns or (cells := self.column(root)) is None:
            return None
        cells = self._frame[root] if self._frame[root].dtype == pl.String else cells
        return _encoded(_follow(_parsed(cells.cast(pl.Binary).fill_null(b"null").to_list()), steps))


def json_of(values: pl.Expr) -> pl.Expr:
    return pl.struct(values.alias("v")).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")


def as_json(table: pl.DataFrame) -> list[bytes]:
    """Each row as a JSON object."""
    return table.drop(FAULT, strict=False).write_ndjson().encode().splitlines()


def through(decoder: str, payloads: Sequence[bytes]) -> tuple[list[bytes], dict[int, Reject]]:
    """What a team's own function makes of each payload, as JSON. Where it gives None or fails, `null`."""
    function, decoded, rejects = _function(decoder), [], {}
    for row, payload in enumerate(payloads):
        try:
            decoded.append(encode(function(payload)))
        except OSError:
            raise  # a schema registry that is down is no fault of the event
        except Exception as error:
            decoded.append(b"null")
            rejects[row] = Reject("bad_value", f"{decoder} raised {type(error).__name__}: {error}"[:500])
    return decoded, rejects


@functools.cache
def _function(name: str) -> Callable[[bytes], Any]:
    where, _, attribute = name.rpartition(":")
    try:
        function = runpy.run_path(where)[attribute] if where.endswith(".py") else pkgutil.resolve_name(name)
    except Exception as error:
        raise UnskewError(f"cannot load the decoder {name}: {type(error).__name__}: {error}") from error
    return cast("Callable[[bytes], Any]", function)


def _parsed(payloads: list[bytes]) -> list[Any]:
    documents: list[Any] = []
    waiting = map(parse, payloads)
    while len(documents) < len(payloads):
        with contextlib.suppress(*UNREADABLE):
            documents.extend(waiting)
            break
        documents.append(None)
    return documents


def _follow(values: list[Any], steps: list[str]) -> list[Any]:
    """A step is a key, `[]` for every entry of an array, `[0]` for one, or `[name=x]` for the first that matches."""
    if not steps:
        return values
    step, *rest = steps
    if not step.startswith("["):
        return _follow([value.get(step) if type(value) is dict else None for value in values], rest)
    arrays, (key, matches, wanted) = (
        [value if type(value) is list else [] for value in values],
        step[1:-1].partition("="),
    )
    if matches:
        found = (
            (entry for entry in array if type(entry) is dict and str(entry.get(key)) == wanted) for array in arrays
        )
        return _follow([next(entries, None) for entries in found], rest)
    if key.isdecimal():
        return _follow([array[int(key)] if int(key) < len(array) else None for array in arrays], rest)
    return [_follow(array, rest) if array else None for array in arrays]


def _encoded(values: list[Any]) -> pl.Series:
    return pl.Series(list(map(encode, values)), dtype=pl.Binary).cast(pl.String)

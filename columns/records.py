"""JSON records for the public topics and files."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import orjson
import polars as pl

from unskew.columns.binary_array import BinaryArray, lines_of


@dataclass(frozen=True)
class Records:
    """JSON records for the topic with this role. Without values, they are tombstones."""

    role: str
    keys: pl.Series
    values: BinaryArray | None

    @classmethod
    def encoded(cls, role: str, keys: Iterable[str | bytes | None], values: Iterable[bytes]) -> Records:
        return cls(role, pl.Series(list(keys)), lines_of(BinaryArray.of(list(values))))

    @property
    def lines(self) -> memoryview:
        """As in a JSON Lines file."""
        return memoryview(b"") if self.values is None else self.values.data.data


def objects_of(frame: pl.DataFrame) -> BinaryArray:
    """Each row as a line of JSON. NaN is written as null."""
    lines = io.BytesIO()
    frame.write_ndjson(lines)
    return BinaryArray.of_lines(lines.getvalue())


def encode(value: Any) -> bytes:
    """JSON, with NumPy's numbers and arrays as plain ones, and NaN as null."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    return msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value.tolist()

"""Many short byte strings in one buffer. As Python objects they would cost more than all that is done to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from unskew.columns.arrays import Ints
from unskew.columns.loops import compiled


@dataclass(frozen=True)
class BinaryArray:
    """Keys, values, lines or fields. A size of -1 is null."""

    data: np.ndarray
    starts: Ints
    sizes: Ints

    def __post_init__(self) -> None:
        self.data.flags.writeable = False  # or each loop would be compiled twice

    @classmethod
    def of(cls, values: Binaries) -> BinaryArray:
        if isinstance(values, BinaryArray):
            return values
        sizes = np.array([-1 if value is None else len(value) for value in values], np.int64)
        return cls._end_to_end(b"".join(filter(None, values)), sizes)

    @classmethod
    def of_text(cls, texts: pl.Series) -> BinaryArray:
        sizes = texts.str.len_bytes().cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
        return cls._end_to_end(texts.str.join("").cast(pl.Binary).item(), sizes)

    @classmethod
    def of_lines(cls, lines: bytes) -> BinaryArray:
        """Each line ends with a line feed, which stays in `data`."""
        data = np.frombuffer(lines, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        sizes = np.diff(ends, prepend=-1) - 1
        return cls(data, ends - sizes, sizes)

    @classmethod
    def _end_to_end(cls, data: bytes, sizes: Ints) -> BinaryArray:
        present = np.maximum(sizes, 0)
        return cls(np.frombuffer(data, np.uint8), np.cumsum(present) - present, sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, row: int) -> bytes | None:
        start, size = self.starts[row], self.sizes[row]
        return None if size < 0 else self.data[start : start + size].tobytes()

    def __iter__(self) -> Iterator[bytes | None]:
        data = self.data.data
        for start, size in zip(self.starts.tolist(), self.sizes.tolist(), strict=True):
            yield None if size < 0 else data[start : start + size].tobytes()

    def take(self, rows: slice | Ints) -> BinaryArray:
        return BinaryArray(self.data, self.starts[rows], self.sizes[rows])

    def inner(self, front: int, back: int) -> BinaryArray:
        """Without so many bytes at either end."""
        return BinaryArray(self.data, self.starts + front, self.sizes - front - back)

    def series(self, most_bytes: int = 1 << 31) -> pl.Series:
        heads = lines_of(BinaryArray(self.data, self.starts, np.minimum(self.sizes, most_bytes)))
        cut = pl.lit(heads.data.tobytes()).bin.slice(pl.lit(heads.starts), pl.lit(heads.sizes))
        return pl.select(pl.when(pl.lit(self.sizes >= 0)).then(cut)).to_series()


Binaries = BinaryArray | Sequence[bytes | None]


def lines_of(first: BinaryArray, *others: BinaryArray | bytes) -> BinaryArray:
    """Each row's values end to end, and then a line feed. Bytes go into every row, and null counts as empty."""
    every_row = np.zeros(len(first), np.intp)
    columns = [first, *(BinaryArray.of([one]).take(every_row) if isinstance(one, bytes) else one for one in others)]
    sizes = np.maximum([values.sizes for values in columns], 0).sum(axis=0)
    out, at = np.empty(sizes.sum() + len(sizes), np.uint8), np.cumsum(sizes + 1) - sizes - 1
    for values in columns:
        _append(out, at, values.data, values.starts, values.sizes)
    out[at] = ord("\n")
    return BinaryArray(out, at - sizes, sizes)


def translation(table: list[bytes]) -> Callable[[BinaryArray], BinaryArray]:
    """A function that replaces each byte with the entry of `table` at its value, which has at most eight bytes."""
    words, widths = np.array(table, "S8").view(np.uint64), np.fromiter(map(len, table), np.int64)

    def translated(values: BinaryArray) -> BinaryArray:
        data, sizes = _translate(values.data, values.starts, values.sizes, words, widths)
        return BinaryArray(data, np.cumsum(sizes) - sizes, sizes)

    return translated


@compiled
def copy_bytes(out: np.ndarray, at: int, data: np.ndarray, start: int, size: int) -> int:
    """Returns where the copy ends. Unsigned places spare each byte a test for a negative index."""
    for place in range(max(size, 0)):
        out[np.uint64(at + place)] = data[np.uint64(start + place)]
    return at + max(size, 0)


@compiled
def _append(out: np.ndarray, at: Ints, data: np.ndarray, starts: Ints, sizes: Ints) -> None:
    for row in range(len(at)):
        at[row] = copy_bytes(out, at[row], data, starts[row], sizes[row])


@compiled
def _translate(data: np.ndarray, starts: Ints, sizes: Ints, words: Ints, widths: Ints) -> tuple[np.ndarray, Ints]:
    out, out_sizes, at = np.empty(widths.max() * len(data), np.uint8), np.empty(len(sizes), np.int64), 0
    for row in range(len(sizes)):
        start = at
        for byte in data[starts[row] : starts[row] + sizes[row]]:
            word = words[byte]
            for place in range(widths[byte]):
                out[np.uint64(at + place)] = word >> np.uint64(8 * place)
            at += int(widths[byte])
        out_sizes[row] = at - start
    return out[:at], out_sizes

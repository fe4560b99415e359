"""Sorts more rows than fit in memory: sorted runs go to files in pieces, and a merge holds one piece of each run."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import polars as pl

from unskew.columns.blocks import Block, Frames, stack
from unskew.columns.ordering import sorted_by
from unskew.columns.storage.sorted_runs import Run, take_earliest

RUN_BYTES = 96 << 20
ALL_ROWS = 1 << 62
ORDER = "order"  # the column to sort by


class Piece(NamedTuple):
    first: int
    last: int
    kind: str
    file: str
    start: int
    size: int
    height: int


class RunWriter:
    """Writes sorted runs into a folder. Its index file always describes whole runs, so writing can be taken up again.

    `note` is the caller's own, and is saved with each run.
    """

    def __init__(self, folder: Path, name: str = "0") -> None:
        self._index = folder / f"{name}.index"
        saved = orjson.loads(self._index.read_bytes()) if self._index.exists() else {"pieces": [], "note": {}}
        self.pieces = [Piece(*piece) for piece in saved["pieces"]]
        self.note: dict[str, Any] = saved["note"]
        self._held: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._size = 0

    def add(self, frames: dict[str, pl.DataFrame]) -> None:
        for kind, frame in frames.items():
            self._held[kind].append(frame)
            self._size += int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())
        if self._size >= RUN_BYTES:
            self.flush()

    def flush(self) -> None:
        path = self._index.with_suffix(f".{len(self.pieces)}.run")
        with path.open("wb") as file:
            while self._held:
                kind, frames = self._held.popitem()
                for piece, packed in Block(kind, sorted_by(stack(frames), ORDER)).pieces():
                    first, last = piece[ORDER][0], piece[ORDER][-1]
                    self.pieces.append(Piece(first, last, kind, path.name, file.tell(), len(packed), piece.height))
                    file.write(packed)
            file.flush()
            os.fsync(file.fileno())
        self._size = 0
        draft = self._index.with_suffix(".draft")
        draft.write_bytes(orjson.dumps({"pieces": list(map(tuple, self.pieces)), "note": self.note}))
        draft.replace(self._index)


class PieceRun(Run):
    """A piece as one merge reads it: once, since it stays in memory until it is spent."""

    def __init__(self, folder: Path, piece: Piece) -> None:
        super().__init__(piece.first, piece.last, piece.height, piece.size)
        self.kind, self._path, self._start = piece.kind, folder / piece.file, piece.start

    def load(self) -> pl.DataFrame:
        with self._path.open("rb") as file:
            file.seek(self._start)
            self.frame = Block.unpack(file.read(self.size)).frame
        return self.frame


def merged(folder: Path, pieces: list[Piece], size: int, after: int = -1) -> Iterator[tuple[int, Frames]]:
    """The rows that come `after`, in slices of `size` rows and their ties, each with the order of its last row.

    Where the slices end depends on the rows alone, and not on how they were dealt into runs.
    """
    runs = [PieceRun(folder, piece) for piece in sorted(pieces) if piece.last > after]
    take_earliest(runs, ORDER, after, ALL_ROWS, ALL_ROWS)  # an earlier attempt has had these
    while runs := [run for run in runs if run.left]:
        by_kind = defaultdict(list)
        for run, frame in take_earliest(runs, ORDER, math.inf, size, ALL_ROWS):
            by_kind[run.kind].append(frame)
        frames = {kind: sorted_by(stack(its), ORDER) for kind, its in by_kind.items()}
        yield max(frame[ORDER][-1] for frame in frames.values()), frames

"""Sorts more rows than fit in memory: sorted runs go to disk in pieces, and a merge holds one piece of each run."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from unskew.columns.blocks import Block, stack

RUN_BYTES = 96 << 20
ORDER = "order"  # the column to sort by


class Piece(NamedTuple):
    first: int
    last: int
    kind: str
    file: str
    start: int
    size: int
    height: int


class Runs:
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
                for piece, packed in Block(kind, _sorted(stack(frames))).pieces():
                    first, last = piece[ORDER][0], piece[ORDER][-1]
                    self.pieces.append(Piece(first, last, kind, path.name, file.tell(), len(packed), piece.height))
                    file.write(packed)
            file.flush()
            os.fsync(file.fileno())
        self._size = 0
        draft = self._index.with_suffix(".draft")
        draft.write_bytes(orjson.dumps({"pieces": list(map(tuple, self.pieces)), "note": self.note}))
        draft.replace(self._index)


def merged(
    folder: Path, pieces: list[Piece], size: int, after: int = -1
) -> Iterator[tuple[int, dict[str, pl.DataFrame]]]:
    """The rows that come `after`, in slices of `size` rows and their ties, each with the order of its last row.

    Where the slices end depends on the rows alone, and not on how they were dealt into runs.
    """
    waiting = sorted((piece for piece in pieces if piece.last > after), reverse=True)
    held: list[tuple[str, pl.DataFrame, np.ndarray]] = []
    while waiting or held:
        end = _nth(held, size)
        while waiting and waiting[-1].first <= end:
            rows = 0
            while waiting and waiting[-1].first <= end and rows < size // 4 + 1:
                frame = _load(folder, piece := waiting.pop())
                frame = frame.filter(pl.col(ORDER) > after) if piece.first <= after else frame
                held.append((piece.kind, frame, frame[ORDER].to_numpy()))
                rows += frame.height
            end = _nth(held, size)
        end = min(end, max(int(order[-1]) for _, _, order in held))
        taken, cuts = defaultdict(list), [int(np.searchsorted(order, end, "right")) for _, _, order in held]
        for (kind, frame, _), cut in zip(held, cuts, strict=True):
            if cut:
                taken[kind].append(frame[:cut])
        held = [(k, f[cut:], order[cut:]) for (k, f, order), cut in zip(held, cuts, strict=True) if cut < len(order)]
        yield end, {kind: _sorted(stack(frames)) for kind, frames in taken.items()}


def _nth(held: list[tuple[str, pl.DataFrame, np.ndarray]], place: int) -> int:
    if sum(len(order) for _, _, order in held) < place:
        return np.iinfo(np.int64).max
    return int(np.partition(np.concatenate([order for _, _, order in held]), place - 1)[place - 1])


def _load(folder: Path, piece: Piece) -> pl.DataFrame:
    with (folder / piece.file).open("rb") as file:
        file.seek(piece.start)
        return Block.unpack(file.read(piece.size)).frame


def _sorted(frame: pl.DataFrame) -> pl.DataFrame:
    order = frame[ORDER].to_numpy()
    return frame if (order[1:] >= order[:-1]).all() else frame[np.argsort(order, kind="stable")]

"""Vectors by id, in one matrix, so that a million cost little more than their numbers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from unskew.schemas.formula import Array
from unskew.serving.scores.index import Id, Index, Ints, hashes_of

Vector = Sequence[float]
Selection = Ints | slice


class Vectors:
    """Row 0 stays blank, and stands for any unknown id.

    A row holds each named vector after a 1 that says that it is there. Vectors of one name and different widths are
    kept apart, so that none is ever read in another's layout. `details` has one Python value for each row, or None.
    """

    def __init__(self) -> None:
        self.end = 1  # no row at or past this one is in use
        self.matrix: Array = np.zeros((64, 0), np.float32)
        self.details = np.full(64, None)  # unlike a list, the garbage collector does not stop to walk it
        self._index = Index()
        self._starts: dict[tuple[str, int], int] = {}
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._index)

    def find(self, ids: Sequence[Id]) -> Ints:
        return self._index.find(hashes_of(ids))

    def block(self, rows: Selection) -> Array:
        return self.matrix[rows] if isinstance(rows, slice) else self.matrix.take(rows, axis=0)

    def named(self, block: Array, name: str, width: int) -> tuple[Array, Array]:
        """From rows of the matrix: whether each has this vector, and the vectors, which are zeros where it has not."""
        start = self._starts.get((name, width))
        if start is None:
            block, start = np.zeros((*block.shape[:-1], 1 + width), np.float32), 0
        return block[..., start], block[..., start + 1 : start + 1 + width]

    def put(self, ids: Sequence[str], vectors: Sequence[Mapping[str, Vector]], details: Sequence[Any]) -> None:
        """Replaces all that is held for these distinct ids."""
        layouts: dict[tuple[str, int], dict[int, Vector]] = defaultdict(dict)
        for at, named in enumerate(vectors):
            for name, vector in named.items():
                layouts[name, len(vector)][at] = vector
        rows = self._rows_for(hashes_of(ids))
        self._make_room([layout for layout in layouts if layout not in self._starts])
        self.matrix[rows], self.details[rows] = 0, np.fromiter(details, object)
        for (name, width), held in layouts.items():
            owners, start = rows[list(held)], self._starts[name, width]
            values = np.fromiter(chain.from_iterable(held.values()), np.float32).reshape(len(held), width)
            self.matrix[owners, start], self.matrix[owners, start + 1 : start + 1 + width] = 1, values

    def remove(self, ids: Sequence[str]) -> None:
        hashes = hashes_of(ids)
        rows = self._index.find(hashes)
        self._index.remove(hashes[rows > 0])
        self.matrix[rows], self.details[rows] = 0, None
        self._free += rows[rows > 0].tolist()

    def _rows_for(self, hashes: Ints) -> Ints:
        rows = self._index.find(hashes)
        new = np.flatnonzero(rows == 0)
        reused = [self._free.pop() for _ in range(min(len(new), len(self._free)))]
        start, self.end = self.end, self.end + len(new) - len(reused)
        rows[new] = [*reused, *range(start, self.end)]
        self._index.add(hashes[new], rows[new])
        return rows

    def _make_room(self, layouts: list[tuple[str, int]]) -> None:
        old, width = self.matrix, self.matrix.shape[1]
        for layout in layouts:
            self._starts[layout], width = width, width + 1 + layout[1]
        if layouts or self.end > len(old):
            # Rows that have never been written take no memory, so there is no harm in room to spare.
            height = len(old) if self.end <= len(old) else 2 * self.end
            self.matrix = np.zeros((height, width), np.float32)
            self.matrix[: min(len(old), self.end), : old.shape[1]] = old[: self.end]
            self.details = np.concatenate([self.details, np.full(height - len(old), None)])

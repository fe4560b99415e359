"""Everything that a stage remembers, as plain arrays."""

import numpy as np
from numpy.typing import DTypeLike

from unskew.columns.arrays import Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.notes import Note, Notes

FORGOTTEN = Note[dict[str, int]]("forgotten", {})  # by table, the rows that it has dropped because it was full


class State:
    """Whatever is kept here is saved and restored by the stage. Nothing else survives a restart.

    `tables` grow with users and items, and only their changed rows are saved. `arrays` and `notes` are saved whole,
    so they must stay small, and hold nothing that is one user's.
    """

    def __init__(self) -> None:
        self.tables: dict[str, KeyedTable] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.notes = Notes()
        self.now = 0
        self._by_user: set[str] = set()

    def table(self, name: str, limit: int, idle_s: float, by_user: bool = False) -> KeyedTable:
        """An erasure finds a user's rows by their key if it is `by_user`, and otherwise by a column named `user`."""
        rows = self.tables.setdefault(name, KeyedTable(name))
        rows.limit, rows.idle_s, rows.now = limit, idle_s, self.now
        if by_user:
            self._by_user.add(name)
        return rows

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
        """Starts as zeros. To change its shape, assign to `arrays`."""
        if name not in self.arrays:
            self.arrays[name] = np.zeros(shape, dtype)
        return self.arrays[name]

    def advance(self, now: float) -> None:
        """Sets the time by which rows expire, in seconds, and expires them."""
        self.now = int(now)
        for rows in self.tables.values():
            rows.now = self.now
            if forgotten := rows.expire():
                self.notes[FORGOTTEN][rows.name] = self.notes[FORGOTTEN].get(rows.name, 0) + forgotten

    def erase(self, users: Keys) -> list[KeyedTable]:
        """Removes the users from every table, whether or not anything still uses it. Returns those that hold users."""
        personal = []
        for name, rows in self.tables.items():
            if (owners := rows.keys if name in self._by_user else rows.columns.get("user")) is not None:
                rows.remove(np.flatnonzero(np.isin(owners[: rows.end], users)))
                personal.append(rows)
        return personal

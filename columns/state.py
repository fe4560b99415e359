"""Everything that a stage remembers, as plain arrays."""

import numpy as np
from numpy.typing import DTypeLike

from unskew.columns.arrays import Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.notes import Notes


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
        self.personal: dict[str, str] = {}  # the tables that hold users' rows, and where each has its user

    def table(self, name: str, limit: int, idle_s: float, user: str | None = None) -> KeyedTable:
        """`user` says how an erasure finds a user's rows: "key", or the name of a column of user keys."""
        rows = self.tables.setdefault(name, KeyedTable(name))
        rows.limit, rows.idle_s, rows.now = limit, idle_s, self.now
        if user:
            self.personal[name] = user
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
            rows.expire()

    def erase(self, users: Keys) -> None:
        """Removes the users from every table."""
        for name, column in self.personal.items():
            rows = self.tables[name]
            owners = rows.keys if column == "key" else rows.column(column, np.uint64)
            rows.remove(np.flatnonzero(np.isin(owners[: rows.end], users)))

"""A few tracks of each user's own playlists: the latest that they added, or played from one."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from unskew.columns.arrays import Flags, Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.loops import compiled
from unskew.estimators.catalogue import text_of
from unskew.estimators.profiles.mix import first_of

COLUMN = "profiles.playlist"
TRACKS = 5


@dataclass(frozen=True)
class Playlist:
    users: KeyedTable
    items: KeyedTable

    def observe(self, users: Ints, tracks: Keys, kept: Flags) -> None:
        """A track that is not `kept` was removed from a playlist."""
        _edit(self.users.column(COLUMN, np.uint64, TRACKS), users, tracks, kept)

    def fields(self, rows: Ints) -> list[pl.Series]:
        if COLUMN not in self.users.columns:
            return []
        tracks = self.items.find(self.users.columns[COLUMN].take(rows, axis=0).ravel()).reshape(-1, TRACKS)
        tracks = np.take_along_axis(tracks, np.argsort(tracks < 0, axis=1, kind="stable"), 1)
        distinct, places = np.unique(tracks.ravel(), return_inverse=True)
        ids = text_of(self.items, "id", distinct).gather(places).alias("playlist")
        return [first_of(ids, np.count_nonzero(tracks >= 0, axis=1))]


@compiled
def _edit(held: Keys, users: Ints, tracks: Keys, kept: Flags) -> None:
    """Latest first."""
    for at, user in enumerate(users):
        place = 0
        while place < TRACKS - 1 and held[user, place] != tracks[at]:
            place += 1
        if kept[at]:
            for later in range(place, 0, -1):
                held[user, later] = held[user, later - 1]
            held[user, 0] = tracks[at]
        elif held[user, place] == tracks[at]:
            for later in range(place, TRACKS - 1):
                held[user, later] = held[user, later + 1]
            held[user, TRACKS - 1] = 0

"""Saves a `State` as changes to a key-value table, and loads it again."""

import hashlib
import io
from collections.abc import Iterator
from itertools import groupby
from typing import TypedDict

import numpy as np
import orjson

from unskew.columns.arrays import Keys
from unskew.columns.blocks import FORMAT, MAX_BYTES, require_format
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.notes import Note, Notes
from unskew.columns.state import State
from unskew.columns.storage.journal import Journal
from unskew.columns.storage.store import Changes, Store, stored

PURGE_DELAY_S = 3600


class Purge(TypedDict):
    """A table's blocks up to `through` are being rewritten, and from the time `at` so are those up to `next`."""

    at: int
    through: int
    next: int


PURGES = Note[dict[str, Purge]]("purges", {})


class SavedState:
    """The keys are `format`, `notes/<piece>`, `array/<name>/<piece>` and `rows/<name>/<number>`."""

    def __init__(self, store: Store) -> None:
        require_format(int(store.get(b"format") or FORMAT))
        self.state = State()
        self._digests: dict[bytes, bytes] = {}
        self._journals: dict[str, Journal] = {}
        for _, notes in self._load_whole(store, b"notes/"):
            self.state.notes = Notes(orjson.loads(notes))
        for name, array in self._load_whole(store, b"array/"):
            self.state.arrays[name.removeprefix("array/")] = np.load(io.BytesIO(array), allow_pickle=False)
        for prefix, keys in groupby(store.keys(b"rows/"), lambda key: key.rpartition(b"/")[0]):
            name = prefix.decode().removeprefix("rows/")
            self.state.tables[name] = KeyedTable(name)
            self._journal(self.state.tables[name]).load((key, stored(store, key)) for key in keys)

    def save(self) -> Changes:
        """What has changed since the last call. The caller must store it all, or drop this object."""
        return {key: value for changes in self.save_in_chunks() for key, value in changes.items()}

    def save_in_chunks(self) -> Iterator[Changes]:
        """The same, a slice of a table at a time. No key comes twice, and the state must not change meanwhile."""
        purges = self.state.notes[PURGES]
        for name, rows in self.state.tables.items():
            journal = self._journal(rows)
            purge = purges.get(name, {"at": 0, "through": 0, "next": 0})
            if journal.is_small or self.state.now >= purge["at"]:
                purge["at"], purge["through"] = self.state.now + PURGE_DELAY_S, purge["next"]
            yield from journal.save(purge["through"])
        yield self._save_whole()

    def erase(self, users: Keys) -> None:
        """Removes the users' rows now, and has the saved blocks that may hold copies of them rewritten.

        A large table is rewritten at most once in PURGE_DELAY_S, or a stream of erasures would never let it rest.
        """
        purges = self.state.notes[PURGES]
        for rows in self.state.erase(users):
            purge = purges.setdefault(rows.name, {"at": self.state.now + PURGE_DELAY_S, "through": 0, "next": 0})
            purge["next"] = self._journal(rows).latest

    def _journal(self, rows: KeyedTable) -> Journal:
        if rows.name not in self._journals:
            self._journals[rows.name] = Journal(rows)
        return self._journals[rows.name]

    def _load_whole(self, store: Store, prefix: bytes) -> Iterator[tuple[str, bytes]]:
        pieces: dict[str, list[bytes]] = {}
        for key in store.keys(prefix):
            piece = stored(store, key)
            self._digests[key] = hashlib.sha256(piece).digest()
            pieces.setdefault(key.decode().rpartition("/")[0], []).append(piece)
        return ((name, b"".join(parts)) for name, parts in pieces.items())

    def _save_whole(self) -> Changes:
        wholes = {"notes": orjson.dumps(self.state.notes.values, option=orjson.OPT_SERIALIZE_NUMPY)}
        for name, array in self.state.arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            wholes[f"array/{name}"] = buffer.getvalue()
        pieces = {b"format": b"%d" % FORMAT} | {
            f"{name}/{start // MAX_BYTES:04}".encode(): whole[start : start + MAX_BYTES]
            for name, whole in wholes.items()
            for start in range(0, len(whole), MAX_BYTES)
        }
        before, self._digests = self._digests, {key: hashlib.sha256(piece).digest() for key, piece in pieces.items()}
        changes: Changes = dict.fromkeys(before.keys() - pieces.keys())
        return changes | {key: piece for key, piece in pieces.items() if before.get(key) != self._digests[key]}

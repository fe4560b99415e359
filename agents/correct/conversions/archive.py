"""Past clicks on disk, found by their user: a buffer tree (Arge, 2003) over the bits of the users' keys.

A node stands for a prefix of the key, and holds some chunks. New clicks join the root, and a node that is full hands
its rows down to its children. So a row is written a few times in all, and one user's lie along one path.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from unskew.agents.correct.conversions.credit import NO_PAST_CLICKS
from unskew.columns.arrays import Keys
from unskew.columns.blocks import Block, stack
from unskew.columns.notes import Note, Notes
from unskew.columns.storage.store import Changes, Store, stored

PREFIX = "clicked/"
CHUNKS_MADE = Note("click_chunks", 0)
BITS, DEEPEST = 4, 8  # of the key, for each level; and the level that only one very busy user can fill
NODE_ROWS, CHUNK_ROWS = 8192, 256
Node = tuple[int, int]  # a level, and so many digits of a key
ROOT = (0, 0)


class Chunk(NamedTuple):
    """Its key describes it. Its value is each row's user, which is quick to search, and then the rows as a block."""

    level: int
    digits: int
    number: int
    height: int
    arrived: int  # the latest of its rows

    @property
    def key(self) -> bytes:
        return (PREFIX + "{} {} {:012} {} {}".format(*self)).encode()


class ClickArchive:
    def __init__(self, store: Store, notes: Notes) -> None:
        self._store, self._notes = store, notes
        self._changes: Changes = {}
        self._nodes: dict[Node, list[Chunk]] = defaultdict(list)
        self._full: dict[Node, None] = {}  # in the order in which they filled
        self._rows, self._expired_before = 0, 0.0
        for key in store.keys(PREFIX.encode()):
            self._enter(Chunk(*map(int, key[len(PREFIX) :].split())))

    def __len__(self) -> int:
        return self._rows

    def add(self, clicks: pl.DataFrame) -> None:
        """The nodes of a level fill at about one time, so only as many are emptied as keeps pace."""
        self._append(ROOT, clicks)
        for _ in range(DEEPEST * (1 + clicks.height // NODE_ROWS) if clicks.height else 0):
            if self._full:
                self._hand_down(min(self._full, key=lambda node: node[0]))

    def find(self, users: Keys) -> pl.DataFrame:
        found = (self._load(chunk).filter(theirs) for chunk, theirs in self._holding(users))
        return stack([*found, NO_PAST_CLICKS])

    def erase(self, users: Keys) -> None:
        erased = pl.Series(users).implode()
        for chunk, _ in list(self._holding(users)):
            self._write((chunk.level, chunk.digits), self._take([chunk]).filter(~pl.col("user").is_in(erased)))

    def expire(self, before: float, every_ms: float) -> None:
        """Drops the clicks that arrived before a time. It passes over every chunk, so it does so only now and then."""
        if before >= self._expired_before + every_ms:
            self._expired_before = before
            for chunk in [chunk for chunks in self._nodes.values() for chunk in chunks if chunk.arrived < before]:
                self._delete(chunk)

    def save(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes

    def _holding(self, users: Keys) -> Iterator[tuple[Chunk, np.ndarray]]:
        """The chunks that have rows of these users, and which rows."""
        users = np.unique(users)
        nodes = ((level, digits) for level in range(DEEPEST + 1) for digits in set(_digits(users, level).tolist()))
        for chunk in (chunk for node in nodes for chunk in self._nodes.get(node, ())):
            owners = np.frombuffer(self._value(chunk), np.uint64, chunk.height)
            if (theirs := users.take(np.searchsorted(users, owners), mode="clip") == owners).any():
                yield chunk, theirs

    def _hand_down(self, node: Node) -> None:
        del self._full[node]
        clicks, level = self._take(list(self._nodes[node])), node[0] + 1
        children = clicks.with_columns(digits=_digits(clicks["user"].to_numpy(), level))
        for (digits,), some in children.partition_by("digits", as_dict=True, include_key=False).items():
            self._append((level, digits), some)

    def _append(self, node: Node, clicks: pl.DataFrame) -> None:
        """Small chunks merge with those before them that are no more than twice their size."""
        chunks = self._nodes[node]
        while chunks and chunks[-1].height <= min(2 * clicks.height, CHUNK_ROWS):
            clicks = stack([self._take(chunks[-1:]), clicks])
        self._write(node, clicks)

    def _write(self, node: Node, clicks: pl.DataFrame) -> None:
        for piece, packed in Block("clicked", clicks).pieces() if clicks.height else ():
            self._notes[CHUNKS_MADE] += 1
            chunk = Chunk(*node, self._notes[CHUNKS_MADE], piece.height, int(piece["arrived"].to_numpy().max()))
            self._changes[chunk.key] = piece["user"].to_numpy().tobytes() + packed
            self._enter(chunk)

    def _enter(self, chunk: Chunk) -> None:
        self._nodes[node := (chunk.level, chunk.digits)].append(chunk)
        self._rows += chunk.height
        if chunk.level < DEEPEST and sum(one.height for one in self._nodes[node]) > NODE_ROWS:
            self._full[node] = None

    def _take(self, chunks: list[Chunk]) -> pl.DataFrame:
        clicks = stack([*map(self._load, chunks), NO_PAST_CLICKS])
        for chunk in chunks:
            self._delete(chunk)
        return clicks.filter(pl.col("arrived") >= self._expired_before)

    def _delete(self, chunk: Chunk) -> None:
        self._nodes[chunk.level, chunk.digits].remove(chunk)
        self._rows -= chunk.height
        if self._changes.pop(chunk.key, None) is None:
            self._changes[chunk.key] = None

    def _value(self, chunk: Chunk) -> bytes:
        return self._changes.get(chunk.key) or stored(self._store, chunk.key)

    def _load(self, chunk: Chunk) -> pl.DataFrame:
        return Block.unpack(self._value(chunk)[8 * chunk.height :]).frame


def _digits(users: Keys, level: int) -> Keys:
    """From the low half of the key, since the high bits chose the partition."""
    return (users & np.uint64(0xFFFFFFFF)) >> np.uint64(32 - BITS * level)

"""The key-value store in which a stage keeps its state."""

from collections.abc import Iterable
from typing import Protocol

Changes = dict[bytes, bytes | None]  # None deletes the key


class Store(Protocol):
    """One partition of a stage's table, as of its last checkpoint."""

    def get(self, key: bytes) -> bytes | None: ...

    def keys(self, prefix: bytes) -> Iterable[bytes]:
        """In order."""


def stored(store: Store, key: bytes) -> bytes:
    if (value := store.get(key)) is None:
        raise LookupError(f"the store has lost the key {key!r}")
    return value


class MemoryStore(dict[bytes, bytes]):
    """For a run that nothing will resume."""

    def keys(self, prefix: bytes = b"") -> list[bytes]:  # type: ignore[override]
        return sorted(key for key in self if key.startswith(prefix))

    def write(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value is None:
                self.pop(key, None)
            else:
                self[key] = value

"""A stage's small values, each declared once with its type. They are saved together, as one JSON object."""

import copy
from dataclasses import dataclass
from typing import Any, cast


@dataclass(frozen=True)
class Note[T]:
    """`name` is stored, so it never changes. The type must come back from JSON as it went: no tuples, no structs."""

    name: str
    default: T


class Notes:
    def __init__(self, values: dict[str, Any] | None = None) -> None:
        self.values = values or {}

    def __getitem__[T](self, note: Note[T]) -> T:
        """It starts as a copy of the default, and may be changed in place."""
        if note.name not in self.values and note.default is not None:
            self.values[note.name] = copy.deepcopy(note.default)
        return cast(T, self.values.get(note.name))

    def __setitem__[T](self, note: Note[T], value: T) -> None:
        """None is stored as no note."""
        if value is None:
            self.values.pop(note.name, None)
        else:
            self.values[note.name] = value

    def setdefault[T](self, note: Note[T], value: T) -> T:
        """The value that it was first given."""
        return cast(T, self.values.setdefault(note.name, value))

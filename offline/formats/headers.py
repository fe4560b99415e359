"""Matches the columns of a tabular file with those that its rules read."""

import re

from unskew.agents.route.mapping.records import STEP
from unskew.schemas.mapping.rules import Rule, paths_of


class Header:
    """`User ID`, `userId` and `user_id` are one name."""

    def __init__(self, rules: list[Rule], remedy: str) -> None:
        self._remedy = remedy  # for a column that is missing
        self.fields: dict[str, set[str]] = {}  # each column that may be read, with the fields that it feeds
        self.converted: set[str] = set()  # those for which the rules say how to read a number
        self._needed: list[list[str]] = []  # of each of these, one must be there
        for rule in rules:
            for name, field in rule.fields.items():
                columns = [column for path in paths_of(field) for column in _columns(path)]
                for column in columns:
                    self.fields.setdefault(column, set()).add(name)
                if field.unit or field.add or field.format:
                    self.converted.update(columns)
                if name in rule.needed and field.default is None and columns:
                    self._needed += map(_columns, paths_of(field)) if field.template else [columns]
            for path in (*rule.when, *rule.unless):
                self._needed += [_columns(path)] if rule.needed else []
                self.fields |= {column: self.fields.get(column, set()) for column in _columns(path)}
        self._spellings = {_bare(column): column for column in self.fields}

    def recognises(self, titles: list[str]) -> int:
        return len(self._spellings.keys() & map(_bare, titles))

    def names(self, titles: list[str]) -> list[str]:
        """A distinct name for each column, which for those that are read is the rules' own."""
        names: dict[str, str] = {}
        for number, title in enumerate(titles, 1):
            name = title if title in self.fields else self._spellings.get(_bare(title), title.strip())
            if name in names and name in self.fields:
                raise ValueError(f"it has both the columns {names[name]!r} and {title!r}, expected one {name}")
            names[name if name and name not in names else f"column {number}"] = title
        if missing := [choices[0] for choices in self._needed if not names.keys() & choices]:
            raise ValueError(
                f"it has no column {', '.join(map(repr, dict.fromkeys(missing)))}, only {str(titles)[1:-1][:500]}. "
                + self._remedy
            )
        return list(names)

    def feeding(self, *fields: str) -> list[str]:
        """The columns behind any of these fields."""
        return [column for column, fed in self.fields.items() if fed.intersection(fields)]


def _columns(path: str) -> list[str]:
    return list(dict.fromkeys([path, *STEP.findall(path)[:1]]))


def _bare(title: str) -> str:
    return re.sub(r"[\s_.\ufeff\u200b-]", "", title).casefold()

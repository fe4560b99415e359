"""Finds the event files in a folder, and what each is to be read as."""

from pathlib import Path
from typing import NamedTuple

from unskew.schemas.errors import UnskewError
from unskew.schemas.events import EVENTS
from unskew.schemas.settings import Settings

FORMATS = {".jsonl": "lines", ".ndjson": "lines", ".json": "lines", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}


class EventFile(NamedTuple):
    source: str  # a kind of event, or the name of a mapping
    path: Path
    name: str  # as dead letters give it

    @property
    def format(self) -> str | None:
        return FORMATS.get(Path(self.path.name.lower().removesuffix(".gz")).suffix)


def event_files(location: Path, settings: Settings) -> list[EventFile]:
    """A source's files are those that its `files` match, or else the file or the folder that bears its name.

    `location` may also be one file.
    """
    if not location.exists():
        raise UnskewError(f"{location} does not exist, expected a folder of event files")
    folder = location if location.is_dir() else location.parent
    sources: dict[Path, list[str]] = {}
    for name in dict.fromkeys([*settings.mapping, *EVENTS]):
        pattern = settings.mapping[name].files if name in settings.mapping else None
        paths = _matching(folder, pattern, name) if pattern else _named(folder, name, location)
        if pattern and not paths and location.is_dir():
            raise UnskewError(f"no file in {folder} matches {pattern!r}, which mapping.{name}.files asks for")
        for path in paths:
            if name in settings.mapping or path not in sources:
                sources.setdefault(path, []).append(name)
    if not location.is_dir():
        sources = {location: sources.get(location) or list(settings.mapping)[: len(settings.mapping) == 1]}
    files = [EventFile(name, path, path.relative_to(folder).as_posix()) for path in sources for name in sources[path]]
    if not files:
        raise UnskewError(
            f"found no event file at {location}, expected {', '.join([*settings.mapping, *EVENTS])} with the ending "
            ".jsonl, .csv or .parquet. Files with other names need a mapping: see docs/your-logs.md"
        )
    return files


def _matching(folder: Path, pattern: str, name: str) -> list[Path]:
    if Path(pattern).is_absolute():
        raise UnskewError(f"mapping.{name}.files is {pattern!r}, expected a pattern within the folder of events")
    return sorted(path for path in folder.glob(pattern) if path.is_file() and not path.name.startswith((".", "_")))


def _named(folder: Path, name: str, location: Path) -> list[Path]:
    names = {f"{name}{ending}{packed}".lower() for ending in ("", *FORMATS) for packed in ("", ".gz")}
    found = sorted(
        path for path in (folder.iterdir() if location.is_dir() else [location]) if path.name.lower() in names
    )
    if len(found) > 1:
        raise UnskewError(f"{folder} holds both {found[0].name} and {found[1].name}, expected one: move the other away")
    return _matching(found[0], "**/*", name) if found and found[0].is_dir() else found

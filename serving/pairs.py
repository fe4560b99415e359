"""Scores a CSV file of users and items."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from unskew.schemas.errors import UnskewError
from unskew.schemas.formula import FIELDS
from unskew.serving.reader import Reader

COLUMNS = ("user_id", "item_id")
MOST_TITLE_LINES = 20
PAIRS_AT_ONCE = 50_000
# Real ids begin with -, + and @, so those count only when a call or a reference to another program follows.
FORMULA = r"(?s)^(\s*(=|[-+@].*[(|!]))"
ESCAPED = "ids given a leading ' so that no spreadsheet runs them as formulas (--exact leaves them alone)"


def write_scores(reader: Reader, path: Path, out: TextIO, exact: bool = False) -> Counter[str]:
    """Returns a count of each thing that the user should hear of."""
    notes, pairs = Counter[str](), read_pairs(path)
    batch = list(islice(pairs, PAIRS_AT_ONCE))
    out.write(",".join((*COLUMNS, *FIELDS)) + "\n")
    while batch:
        users, items = (list(ids) for ids in zip(*batch, strict=True))
        for ids, kind in (users, "user"), (items, "item"):
            notes[f"rows with an unknown {kind}"] += _resolve(reader, kind, ids)
        frame = pl.DataFrame({"user_id": users, "item_id": items} | reader.pairs(users, items), nan_to_null=True)
        text = pl.col(COLUMNS)
        if not exact:
            notes[ESCAPED] += sum(frame.select(text.str.contains(FORMULA).sum()).row(0))
            frame = frame.with_columns(text.str.replace(FORMULA, "'$1"))
        if out.isatty():
            frame = frame.with_columns(text.str.replace_all(r"\p{Cc}", "\N{REPLACEMENT CHARACTER}"))
        out.write(frame.with_columns(text.replace("", None)).write_csv(include_header=False))
        batch = list(islice(pairs, PAIRS_AT_ONCE))
    return +notes


def read_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """Ids are text, so leading zeros stay. Empty rows and repeats of the header are skipped."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from _pairs(file)
    except UnicodeDecodeError:
        raise UnskewError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except OSError as error:
        raise UnskewError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise UnskewError(f"{path}: {error}") from None


def _pairs(file: TextIO) -> Iterator[tuple[str, str]]:
    skipped, line, delimiter = _header(file)
    rows = csv.reader(chain([line], file), delimiter=delimiter, strict=True)
    try:
        header = next(rows)
        user, item = (_column(header, name) for name in COLUMNS)
        for row in rows:
            if not "".join(row).strip() or row == header:
                continue
            if len(row) <= max(user, item) or not row[item].strip() or any(row[len(header) :]):
                raise csv.Error(f"got {delimiter.join(row)[:80]!r}, expected {len(header)} fields with an item_id")
            yield row[user], row[item]
    except csv.Error as error:
        raise ValueError(f"line {skipped + rows.line_num}: {error}") from None


def _header(file: TextIO) -> tuple[int, str, str]:
    """How many lines come before the header, the header, and its delimiter."""
    for skipped, line in enumerate(islice(file, MOST_TITLE_LINES)):
        for delimiter in ",;\t|":
            if set(map(_plain, COLUMNS)) <= set(map(_plain, line.split(delimiter))):
                return skipped, line, delimiter
    raise ValueError(f"its first {MOST_TITLE_LINES} lines have no header with the columns user_id and item_id")


def _column(header: list[str], name: str) -> int:
    places = [at for at, title in enumerate(header) if _plain(title) == _plain(name)]
    if len(places) != 1:
        raise csv.Error(f"the header has {len(places)} columns named {name}, expected one")
    return places[0]


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower()


def _resolve(reader: Reader, kind: str, ids: list[str]) -> int:
    """Takes the spaces off each id that is known only without them, and counts the ids that stay unknown."""
    unknown = reader.unknown(kind, ids)
    bare = [ids[at].strip() for at in unknown]
    still = set(reader.unknown(kind, bare))
    for place, at in enumerate(unknown):
        if place not in still:
            ids[at] = bare[place]
    return sum(bool(bare[place]) for place in still)

"""Scores a CSV file of users and items."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from unskew.schemas.errors import UnskewError
from unskew.schemas.formula import FIELDS, Array
from unskew.schemas.pairs import by_ranker
from unskew.serving.reader import Reader

COLUMNS = ("user_id", "item_id")
RANKER_COLUMNS = ("ranker_score", "ranker")  # optional
SCHEMA = {"user_id": pl.String, "item_id": pl.String, "ranker_score": pl.Float64, "ranker": pl.String}
Pair = tuple[str, str, float | None, str | None]
UNLEARNT = "rows whose ranker has not been learnt, and so keeps its own order"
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
        users, items, ranker_scores, rankers = (list(column) for column in zip(*batch, strict=True))
        for ids, kind in (users, "user"), (items, "item"):
            notes[f"rows with an unknown {kind}"] += _resolve(reader, kind, ids)
        frame = pl.DataFrame([users, items, ranker_scores, rankers], SCHEMA, orient="col")
        scores = _reranked(reader, frame, notes) if frame["ranker_score"].count() else reader.pairs(users, items)
        frame = frame.select(COLUMNS).with_columns(**scores).fill_nan(None)
        text = pl.col(COLUMNS)
        if not exact:
            notes[ESCAPED] += sum(frame.select(text.str.contains(FORMULA).sum()).row(0))
            frame = frame.with_columns(text.str.replace(FORMULA, "'$1"))
        if out.isatty():
            frame = frame.with_columns(text.str.replace_all(r"\p{Cc}", "\N{REPLACEMENT CHARACTER}"))
        out.write(frame.with_columns(text.replace("", None)).write_csv(include_header=False))
        batch = list(islice(pairs, PAIRS_AT_ONCE))
    return +notes


def _reranked(reader: Reader, pairs: pl.DataFrame, notes: Counter[str]) -> dict[str, Array]:
    scores: dict[str, Array] = {name: np.empty(len(pairs)) for name in FIELDS}
    for at, given in by_ranker(pairs):
        users, items = (pairs[name].gather(at).to_list() for name in COLUMNS)
        for name, values in reader.pairs(users, items, *given or ()).items():
            scores[name][at] = values
        notes[UNLEARNT] += len(at) if given and not reader.has_learnt(given.ranker) else 0
    return scores


def read_pairs(path: Path) -> Iterator[Pair]:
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


def _pairs(file: TextIO) -> Iterator[Pair]:
    skipped, line, delimiter = _header(file)
    rows = csv.reader(chain([line], file), delimiter=delimiter, strict=True)
    try:
        header = next(rows)
        user, item = (_column(header, name) for name in COLUMNS)
        score, ranker = (
            _column(header, name) if _plain(name) in map(_plain, header) else None for name in RANKER_COLUMNS
        )
        for row in rows:
            if not "".join(row).strip() or row == header:
                continue
            if len(row) <= max(user, item) or not row[item].strip() or any(row[len(header) :]):
                raise csv.Error(f"got {delimiter.join(row)[:80]!r}, expected {len(header)} fields with an item_id")
            if score is None:
                yield row[user], row[item], None, None
            else:
                yield row[user], row[item], _number(_cell(row, score), delimiter), _cell(row, ranker) or None
    except csv.Error as error:
        raise ValueError(f"line {skipped + rows.line_num}: {error}") from None


def _cell(row: list[str], place: int | None) -> str:
    return row[place].strip() if place is not None and place < len(row) else ""


def _number(text: str, delimiter: str) -> float | None:
    """A spreadsheet that separates by semicolons writes a decimal comma."""
    with suppress(ValueError):
        if not text or math.isfinite(number := float(text.replace(",", ".") if delimiter == ";" else text)):
            return number if text else None
    raise csv.Error(f"ranker_score is {text[:80]!r}, expected a finite number or nothing")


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

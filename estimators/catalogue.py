"""What the catalogue says of each item, as columns of the items table."""

import numpy as np
import polars as pl

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import TEXT, KeyedTable
from unskew.columns.keys import SEPARATOR, keys_of

# Lists of names have SEPARATOR between them, and attributes are a JSON object. Empty text is unknown.
TEXT_FIELDS = ("categories", "tags", "flags", "country", "attributes")


def enter(items: KeyedTable, entries: pl.DataFrame, fields: tuple[str, ...] = TEXT_FIELDS) -> Ints:
    """Stores catalogue entries, each replacing the item's earlier one, and returns their rows."""
    rows = items.touch(keys_of(entries["item_id"]))
    absent = pl.repeat(None, entries.height, eager=True)
    items.column("listed", bool)[rows] = ~entries["delisted"].to_numpy()
    items.column("duration_ms")[rows] = entries.get_column("duration_ms", default=absent).cast(pl.Float32).fill_null(0)
    for name in fields:
        if name in entries.columns or name in items.columns:
            items.column(name, TEXT)[rows] = entries.get_column(name, default=absent).cast(str).fill_null("").to_list()
    return rows


def text_of(items: KeyedTable, field: str, rows: Ints) -> pl.Series:
    values = items.columns[field][rows].tolist() if field in items.columns else [""] * len(rows)
    return pl.Series(field, values, pl.String)


def names_of(items: KeyedTable, field: str, rows: Ints) -> pl.Series:
    """A list of names for each item, or null."""
    return text_of(items, field, rows).replace("", None).str.split(SEPARATOR)


def first_names(items: KeyedTable, fields: list[str], rows: Ints, most: int) -> pl.DataFrame:
    """The first distinct names of distinct items, each with its `row`, `field`, `name` and `place` in that row."""
    parts = [pl.DataFrame({"row": rows, "field": field, "name": names_of(items, field, rows)}) for field in fields]
    named = pl.concat(parts).explode("name", empty_as_null=False).filter(pl.col("name") != "")
    placed = named.unique(maintain_order=True).with_columns(place=pl.int_range(pl.len()).over("row"))
    return placed.filter(pl.col("place") < most)


def write_sparse(items: KeyedTable, column: str, rows: Ints, values: np.ndarray) -> None:
    """Writes to a column that is made only once a value is not zero."""
    if column in items.columns or values.any():
        items.column(column, values.dtype)[rows] = values


def durations_of(items: KeyedTable, rows: Ints, logged: Floats) -> Floats:
    """The logged durations, with the catalogue's in place of those that are missing or zero."""
    listed = np.where(rows >= 0, items.column("duration_ms")[rows], 0)
    return np.where(logged > 0, logged, np.where(listed > 0, listed, np.nan))

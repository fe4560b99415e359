"""The countries of users and items, as small numbers with 0 for unknown."""

import numpy as np
import polars as pl

from unskew.columns.arrays import Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Events
from unskew.estimators.catalogue import text_of, write_sparse

COUNTRY = "profiles.country"  # a column of items and of users, which exists once one of them has a country
HOME = "home"  # a column of events: their `user_country`, or else the last one that their user gave
COUNTRIES = Note[list[str]]("countries", [])
MOST = 255  # ISO 3166 has 249; any beyond these count as unknown
UNKNOWN = ("ZZ", "XX", "--", "?", "N/A", "NONE", "NULL", "UNKNOWN")


def canonical(country: str) -> str:
    """Upper case, with GB for UK, and empty for the usual ways of saying unknown."""
    name = country.strip().upper()
    return "GB" if name == "UK" else "" if name in UNKNOWN else name


def countries_in(state: State) -> list[str]:
    """The country with code n is at n − 1."""
    return list(state.notes[COUNTRIES])


def locate_items(state: State, items: KeyedTable, rows: Ints) -> None:
    if "country" in items.columns:
        write_sparse(items, COUNTRY, rows, _codes(state, text_of(items, "country", rows)))


def locate_users(state: State, users: KeyedTable, events: Events) -> None:
    """Gives the events their HOME, unless no user has ever given a country."""
    codes: Ints = np.zeros(len(events), np.uint8)
    if events.has("user_country"):
        codes = _codes(state, events.frame["user_country"])
    elif COUNTRY not in users.columns:
        return
    remembered, known = users.column(COUNTRY, np.uint8), codes > 0
    remembered[events.user_row[known]] = codes[known]
    events.frame = events.frame.hstack([pl.Series(HOME, np.where(known, codes, remembered[events.user_row]))])


def _codes(state: State, countries: pl.Series) -> Ints:
    spellings = countries.drop_nulls().unique(maintain_order=True)
    meant = [canonical(spelling) for spelling in spellings.to_list()]
    names = state.notes[COUNTRIES] = list(dict.fromkeys([*countries_in(state), *filter(None, meant)]))[:MOST]
    code_of = {name: code for code, name in enumerate(names, 1)}
    codes: Ints = np.array([*(code_of.get(name, 0) for name in meant), 0], np.uint8)
    return codes.take(countries.cast(pl.Enum(spellings)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy())

"""Feeds each part of the users' profiles, and adds them and the catalogue's fields to the records."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from unskew.columns.arrays import Flags, Ints
from unskew.columns.state import State
from unskew.columns.training_batch import Events, TrainingBatch
from unskew.estimators.catalogue import names_of, write_sparse
from unskew.estimators.countries import COUNTRY, countries_in
from unskew.estimators.estimator import Estimator
from unskew.estimators.profiles.mix import Mix
from unskew.estimators.profiles.playlist import Playlist
from unskew.estimators.profiles.share import Share
from unskew.estimators.statistics.interactions import additions, given, interactions
from unskew.schemas.settings import Settings

FLAGGED, DELISTED = "profiles.flagged", "profiles.delisted"
Chosen = Sequence[tuple[Events, Flags]]


class Profiles(Estimator):
    """A part is neither stored nor published until the service has logged what it needs."""

    name = "profiles"

    def __init__(self, state: State, settings: Settings) -> None:
        super().__init__(state, settings)
        self._mix, self._playlist = Mix(state, self.users, self.items), Playlist(self.users, self.items)
        self._exposure = Share(self.users, "profiles.exposure", memory=100, least=50)
        self._domestic = Share(self.users, "profiles.domestic", memory=200, least=0)
        self._flag(self.items.live())  # the flags that count may have changed

    def catalogued(self, rows: Ints) -> None:
        self._flag(rows)
        self._mix.catalogued(rows)
        write_sparse(self.items, DELISTED, rows, ~self.items.column("listed", bool)[rows])

    def observe(self, batch: TrainingBatch) -> None:
        if self._mix.is_wanted or COUNTRY in self.items.columns:
            users, items = _in_order(_interactions(batch))
            self._mix.observe(users, items)
            self._observe_countries(users, items)
        if FLAGGED in self.items.columns:
            self._observe_exposure(batch)
        self._observe_playlists(batch)

    def item_fields(self, rows: Ints) -> list[pl.Series]:
        columns = self.items.columns
        fields = [names_of(self.items, name, rows) for name in ("categories", "tags", "flags") if name in columns]
        if COUNTRY in columns:
            fields.append(self._country(columns[COUNTRY][rows]))
        marks = {"flagged": FLAGGED, "delisted": DELISTED}
        return fields + [pl.Series(name, columns[column][rows]) for name, column in marks.items() if column in columns]

    def user_fields(self, rows: Ints) -> list[pl.Series]:
        fields = self._mix.fields(rows)
        if COUNTRY in self.users.columns:
            fields += [self._country(self.users.columns[COUNTRY][rows]), *self._domestic.fields("domestic_share", rows)]
        fields += self._exposure.fields("flagged_exposure", rows) + self._playlist.fields(rows)
        return [pl.DataFrame(fields).to_struct("profile")] if fields else []

    def _flag(self, rows: Ints) -> None:
        if "flags" in self.items.columns:
            counted, featured = self.settings.serving.flags, self.settings.effects.halo.flag
            counts = pl.element().is_in(counted) if counted else pl.element().ne_missing(featured)
            flags = names_of(self.items, "flags", rows)
            write_sparse(self.items, FLAGGED, rows, flags.list.eval(counts).list.any().fill_null(False).to_numpy())

    def _country(self, codes: Ints) -> pl.Series:
        return pl.Series("country", [None, *countries_in(self.state)], pl.String).gather(codes)

    def _observe_countries(self, users: Ints, items: Ints) -> None:
        if COUNTRY in self.users.columns:
            home, origin = self.users.columns[COUNTRY][users], self.items.columns[COUNTRY][items]
            known = (home > 0) & (origin > 0)
            self._domestic.observe(users, known & (home == origin), known)

    def _observe_exposure(self, batch: TrainingBatch) -> None:
        """A user is exposed to the slots that came into view, and to what they played or rated outside any list."""
        flagged = self.items.columns[FLAGGED]
        if (lists := batch.lists) is not None:
            hits, seen = flagged[lists.item_row], np.minimum(lists.numbers("seen_slots", np.inf), lists.lengths)
            if lists.has("seen_slots"):
                hits &= np.arange(len(hits)) < np.repeat(lists.starts[:-1] + seen, lists.lengths)
            self._exposure.observe(lists.user_row, np.add.reduceat(hits, lists.starts[:-1], dtype=np.int32), seen)
        unlisted = [(events, ~given(events, "impression_id") & which) for events, which in _interactions(batch)]
        users, items = _in_order(unlisted)
        self._exposure.observe(users, flagged[items], np.ones(len(users)))

    def _observe_playlists(self, batch: TrainingBatch) -> None:
        parts = []
        if (edits := batch.edits) is not None:
            parts.append((edits.time, edits.user_row, edits.item, additions(edits)))
        if (plays := batch.plays) is not None and (own := plays.frame["own_playlist"].to_numpy()).any():
            own = own & (plays.numbers("strength") > 0)
            parts.append((plays.time[own], plays.user_row[own], plays.item[own], own[own]))
        if parts:
            time, *columns = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(time, kind="stable")
            self._playlist.observe(*(column[order] for column in columns))


def _interactions(batch: TrainingBatch) -> Chosen:
    return [(events, weight > 0) for events, weight in interactions(batch)]


def _in_order(chosen: Chosen) -> tuple[Ints, Ints]:
    """The users' and the items' rows of these events, in time order."""
    if not chosen:
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    parts = [(events.time[which], events.user_row[which], events.item_row[which]) for events, which in chosen]
    time, users, items = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(time, kind="stable")
    return users[order], items[order]

"""Puts a frame with a row for each slot together into lists, in the order in which the service would take them."""

from functools import reduce

import numpy as np
import polars as pl

from unskew.agents.correct.join.clicks import MEASURES
from unskew.agents.correct.join.outages.surfaces import unclicked_stretches
from unskew.agents.route.slot_rows import ALL, groups_within
from unskew.columns.arrays import Ints, Keys
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.keys import pair_keys
from unskew.columns.loops import compiled
from unskew.columns.notes import Notes
from unskew.columns.ordering import order_of
from unskew.columns.training_batch import Events, Lists, Plays
from unskew.dataframes.reading import keys
from unskew.schemas.errors import UnskewError
from unskew.schemas.events import DEFAULTS, MAX_LIST_LENGTH

IDENTITY = ("impression_id", "user_id", "surface", "row")  # one page's carousels may share its id
OF_A_LIST = ("impression_id", "user_id", "surface", "row", "row_shuffled", "ranker", "context", "user_country")


class SlotLists(Lists):
    """Lists that are given a row for each slot, where the service's unpack those from a row for each list."""

    def __init__(self, lists: pl.DataFrame, slots: pl.DataFrame) -> None:
        super().__init__(lists)
        self.slots, self.slot = slots, slots["slot"].to_numpy().astype(np.intp)
        self.item, self.clicks = slots["item_id"].to_numpy(), np.flatnonzero(slots["click"].to_numpy())
        self.click_counts = np.bincount(self.list_of[self.clicks], minlength=len(self))
        self.first_slot = self.slot[self.starts[:-1]]
        logged = {"slots": self.last_slot - self.first_slot >= self.lengths}
        if "pinned" in slots.columns:
            self.pinned = slots["pinned"].to_numpy()
            logged["pinned"] = self._any(self.pinned)
        if "ranker_score" in slots.columns:
            self.ranker_scores = slots["ranker_score"].to_numpy(writable=True)
            logged["ranker_scores"] = self._any(np.isfinite(self.ranker_scores))
        if "summary" in slots.columns:
            self.summaries = slots["summary"].to_numpy(writable=True)
            logged["summaries"] = self._any(np.isfinite(self.summaries).any(axis=1))
        # The estimators ask the frame only which lists have these.
        columns: dict[str, pl.Expr] = {name: pl.when(pl.Series(flags)).then(True) for name, flags in logged.items()}
        if "seen" in slots.columns:
            places = (np.arange(len(self.slot)) - self.starts[self.list_of] + 1) * slots["seen"].to_numpy()
            columns["seen_slots"] = pl.lit(np.maximum.reduceat(places, self.starts[:-1]))
        if "shuffled" in slots.columns:
            columns["shuffled"] = pl.lit(self._designs(slots["shuffled"]))
        self.frame = lists.with_columns(**columns)

    def item_ids(self, at: Ints) -> pl.Series:
        return self.slots["item_id"].gather(at).cast(pl.String)

    def longest_plays(self) -> Plays:
        clicked = Events(self.slots.drop("summary", strict=False)[self.clicks])
        measures = {name: clicked.column(name).cast(pl.Float64) for name in MEASURES}
        return Plays(pl.DataFrame(measures).with_columns(own_playlist=False))

    def _any(self, flags: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(flags, self.starts[:-1])

    def _designs(self, shuffled: pl.Series) -> pl.Series:
        """The rows that are flagged are one group. Each pattern of slots is spelt out once."""
        is_flag = shuffled.dtype == pl.Boolean
        marked = (shuffled if is_flag else shuffled.is_not_null()).to_numpy()
        at, which = np.flatnonzero(marked), np.flatnonzero(self._any(marked))
        starts = np.append(np.searchsorted(at, self.starts[which]), len(at))
        texts = pl.repeat(ALL, len(which), eager=True) if is_flag else shuffled.gather(at[starts[:-1]])
        slot_keys = self.slot[at].astype(np.uint64)
        patterns = pair_keys(keys(texts), np.add.reduceat(pair_keys(slot_keys, slot_keys), starts[:-1]))
        _, examples, pattern_of, _ = np.unique_all(patterns)
        spelt = [groups_within(texts[int(n)], self.slot[at[starts[n] : starts[n + 1]]].tolist()) for n in examples]
        designs = pl.repeat(None, len(self), dtype=pl.String, eager=True)
        return designs.scatter(which, pl.Series(spelt, dtype=pl.String).gather(pattern_of))


class SlotRows:
    """Rows that repeat a slot are one, with the largest click and measures. The order of the rows changes nothing."""

    def __init__(self, fields: pl.DataFrame) -> None:
        # No item's key outlasts the fit, so any hash will do. Rows are gathered quickest as numbers in one chunk.
        self._fields = fields = _spread_over_lists(fields).with_columns(pl.col("item_id").hash() | 1)
        list_of, list_keys, times = _lists_in(fields)
        # A row's place is its list, its slot, and last whether it lacks a click.
        places = list_of << 16 | fields["slot"].to_numpy() << 1 | ~fields["click"].to_numpy()
        order = _by_list_first(places, np.cumsum(np.bincount(list_of)))
        order = order[np.argsort(places[order], kind="stable")]
        slots = places[order] >> 1
        is_first = np.diff(slots, prepend=-1) > 0
        self._rows, repeats = order[is_first], np.flatnonzero(~is_first)
        self.repeats, self.originals = order[repeats], self._rows[repeats - np.arange(len(repeats)) - 1]
        self._starts = np.searchsorted(slots[is_first], np.arange(len(times) + 1) << 15)
        self._check()
        merged = (*MEASURES, "value") if len(repeats) else ()
        measures = (self._largest(fields[name]) for name in merged if name in fields.columns)
        self._slots = fields.drop(*OF_A_LIST, "timestamp", strict=False).with_columns(measures).rechunk()
        self._lists = self._by_list(list_keys, times)

    def __len__(self) -> int:
        return self._lists.height

    def batch(self, start: int, end: int) -> tuple[SlotLists, Ints]:
        """These lists, and the frame's row for each of their slots."""
        rows = self._rows[self._starts[start] : self._starts[min(end, len(self))]]
        return SlotLists(self._lists[start:end], self._slots[rows]), rows

    def _check(self) -> None:
        ids, items = self._fields["impression_id"], self._fields["item_id"]
        for at in (items.gather(self.repeats) != items.gather(self.originals)).arg_true().head(1):
            one, other = sorted((int(self.originals[at]), int(self.repeats[at])))
            raise UnskewError(
                f"rows {one} and {other} put different items in slot {self._fields['slot'][one]} of the list "
                f"{ids[one]!r}. Each showing of a list needs its own impression_id, which a query or a session is not"
            )
        for at in np.flatnonzero(np.diff(self._starts) > MAX_LIST_LENGTH)[:1]:
            name, length = ids[int(self._rows[self._starts[at]])], self._starts[at + 1] - self._starts[at]
            raise UnskewError(f"the list {name!r} has {length} slots, expected at most {MAX_LIST_LENGTH}")

    def _largest(self, measure: pl.Series) -> pl.Series:
        values = measure.to_numpy(writable=True)
        np.fmax.at(values, self.originals, values[self.repeats])
        return pl.Series(measure.name, values, nan_to_null=True)

    def _by_list(self, list_keys: Keys, times: Ints) -> pl.DataFrame:
        """Where there are no users, each list is its own. Plays can be seen to stop only where there are times."""
        first_rows: Ints = self._rows[self._starts[:-1]]
        lists = self._fields.select(name for name in OF_A_LIST if name in self._fields.columns)[first_rows]
        user_ids = Events(lists).column("user_id").cast(pl.String)
        users = keys(user_ids)
        clicked = np.logical_or.reduceat(self._fields["click"].to_numpy()[self._rows], self._starts[:-1])
        lists = lists.with_columns(
            user_id=user_ids.fill_null(""),
            user=np.where(users, users, list_keys),
            timestamp=times,
            length=np.diff(self._starts),
            surface=Events(lists).column("surface").cast(pl.String).fill_null(DEFAULTS["surface"]),
            clicked=pl.when(pl.Series(clicked)).then(True),
        )
        missing = unclicked_stretches(Lists(lists), 0, Notes()) if times.any() else np.zeros(len(times), bool)
        return lists.with_columns(plays_missing=missing)


def _spread_over_lists(fields: pl.DataFrame) -> pl.DataFrame:
    """What only some rows of a list say of it, such as a user that came with the clicks, holds for all."""
    partial = [pl.col(name) for name in OF_A_LIST if name in fields.columns and fields[name].has_nulls()]
    return fields.with_columns(one.fill_null(one.min().over("impression_id")) for one in partial)


def _lists_in(fields: pl.DataFrame) -> tuple[Ints, Keys, Ints]:
    """Each row's list, and each list's key and time. They are numbered by time, and then by key."""
    identities, numbered = fields.select(name for name in IDENTITY if name in fields.columns), KeyedTable("lists")
    list_of = numbered.touch(identities.hash_rows().to_numpy())
    times, any_row = np.zeros((2, numbered.end), np.int64)
    any_row[list_of] = np.arange(fields.height)
    if "timestamp" in fields.columns:
        times[:] = np.iinfo(np.int64).max
        np.minimum.at(times, list_of, fields["timestamp"].to_numpy())
    list_keys = reduce(pair_keys, map(keys, identities[any_row]))
    in_order = order_of(times, list_keys) if times.any() else np.argsort(list_keys)
    return np.argsort(in_order)[list_of], list_keys[in_order], times[in_order]


@compiled
def _by_list_first(places: Ints, ends: Ints) -> Ints:
    """A counting sort, given where each list's rows end. It leaves a merge sort little to do."""
    order = np.empty(len(places), np.int64)
    for row in range(len(places) - 1, -1, -1):
        ends[places[row] >> 16] -= 1
        order[ends[places[row] >> 16]] = row
    return order

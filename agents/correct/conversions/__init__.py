"""Conversions, such as purchases, which may come days after their click. See docs/conversions.md.

A click has no propensity until its list is labelled. So a conversion waits as a list does, and by the same two rules.
"""

from collections import Counter
from collections.abc import Callable

import polars as pl

from unskew.agents.correct.conversions.archive import ClickArchive
from unskew.agents.correct.conversions.credit import NO_CONVERSIONS, clicks_of, credited, keyed
from unskew.agents.correct.join.open_lists import OpenLists, with_arrivals
from unskew.agents.correct.join.store import JoinStore
from unskew.agents.correct.join.timing import Timing
from unskew.agents.correct.watermarks import ALWAYS, NEVER, Watermarks
from unskew.agents.route.progress import BEHIND, ORDER
from unskew.columns.blocks import stack
from unskew.columns.keys import keys_of
from unskew.columns.notes import Note, Notes
from unskew.columns.storage.store import Changes, Store
from unskew.columns.training_batch import Lists
from unskew.schemas.settings import Settings

CONVERSIONS = "conversions"  # among the frames of a batch
LATEST_ARRIVAL = Note("latest_conversion", 0)
HORIZON = Note[list[float]]("conversion_horizon", [0, 0])  # all that were sent by the first time had come by the second
SWEEPS = 32  # for expired clicks, in the longest window


class Conversions:
    """`add` and `take` keep pace with the join, and `credit` with the labels, which may be some batches behind it."""

    def __init__(self, store: Store, notes: Notes, settings: Settings, counts: Counter[str], join: JoinStore) -> None:
        self._notes, self._settings, self._counts = notes, settings, counts
        self._lists, self._unjoined = join.lists, join.clicks.buffer
        self.waiting, self.clicks = OpenLists(store, notes, settings, CONVERSIONS), ClickArchive(store, notes)

    def add(self, plays: pl.DataFrame) -> pl.DataFrame:
        """Keeps the conversions among these plays, and returns the others."""
        converts = plays["action"].is_in(list(self._settings.conversions))
        if (new := plays.filter(converts & plays["counts"])).height:
            new = stack([NO_CONVERSIONS, new]).select(NO_CONVERSIONS.columns)
            self._notes[LATEST_ARRIVAL] = max(self._notes[LATEST_ARRIVAL], int(new["arrived"].to_numpy().max()))
            self.waiting.add(keyed(new, keys_of(new["item_id"])))
        return plays.filter(~converts)

    def are_due(self, watermarks: Watermarks) -> bool:
        return self.waiting.due(self._ending_last(watermarks)) is not None

    def take(self, watermarks: Watermarks, most: int, wanted: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
        """A batch of those whose time is up, and whose click cannot be in a list that is still open."""
        watermarks = self._ending_last(watermarks)
        if not (due := self.waiting.due(watermarks)) or self._lists.due(watermarks):
            return NO_CONVERSIONS
        conversions = wanted(self.waiting.close(*due, most, watermarks))
        # One that has to wait for a list queues again as if it had come with that list, out of order.
        held_until = self._last_open_list(conversions)
        held = conversions.with_columns(pl.max_horizontal("arrived", held_until), pl.lit(BEHIND, pl.Int8).alias(ORDER))
        self.waiting.add(held.filter(held_until.is_not_null()))
        return conversions.filter(held_until.is_null())

    def credit(self, lists: Lists | None, conversions: pl.DataFrame | None) -> pl.DataFrame | None:
        """Remembers the clicks of these corrected lists, and gives the labels of these conversions."""
        if lists is not None and self._settings.conversions:
            self.clicks.add(clicks_of(lists))
        if conversions is None:
            return None
        labels = credited(conversions, self.clicks.find(conversions["user"].to_numpy()), self._settings)
        self._counts.update(conversions=labels.height, uncredited=labels["slot"].null_count())
        return labels

    def save(self, watermarks: Watermarks) -> Changes:
        self._expire(watermarks.plays_read)
        changes = self.clicks.save()
        for queue in self.waiting.queues:
            changes |= queue.save()
        return changes

    def _expire(self, plays_read: float) -> None:
        """A click is kept until the conversions that were sent within its window have been read and labelled."""
        (sent, arrived), wait = self._notes[HORIZON], self._settings.wait_ms
        if sent + wait < plays_read < ALWAYS and arrived + wait < self.waiting.first_arrival:
            kept_ms = self._settings.conversion_window_ms + wait
            self.clicks.expire(sent - kept_ms, kept_ms / SWEEPS)
            self._notes[HORIZON] = [plays_read, self._notes[LATEST_ARRIVAL]]

    def _ending_last(self, watermarks: Watermarks) -> Watermarks:
        """An end mark is dated by its last list, or 0. It holds for any conversion once no click can still join."""
        is_over = watermarks.end > NEVER and not len(self._lists) and (watermarks.end > 0 or not len(self._unjoined))
        return watermarks._replace(end=ALWAYS if is_over else NEVER)

    def _last_open_list(self, conversions: pl.DataFrame) -> pl.Series:
        """For each, the latest arrival of an open list that it names, or that showed the item before it. Or null."""
        users, latest = conversions["user"].implode(), conversions["timestamp"].to_numpy().max(initial=0)
        runs = (run for queue in self._lists.queues for run in queue.scan(NEVER, latest + self._settings.wait_ms))
        if not (theirs := [some for run in runs if (some := run.filter(pl.col("user").is_in(users))).height]):
            return pl.repeat(None, conversions.height, dtype=pl.Int64, eager=True)
        lists = Lists(with_arrivals(stack(theirs)))
        shown = lists.frame["user", "impression_id", "arrived"].with_columns(at=Timing.of(lists.frame).happened)
        shown = keyed(shown[lists.list_of], lists.item)
        by_pair = shown.group_by("pair").agg(first_shown=pl.min("at"), until=pl.max("arrived"))
        found = conversions.join(by_pair, "pair", "left", maintain_order="left")
        waits = (pl.col("first_shown") <= pl.col("timestamp")) | pl.col("slot_key").is_in(shown["slot_key"].implode())
        return found.select(pl.when(waits).then("until")).to_series()

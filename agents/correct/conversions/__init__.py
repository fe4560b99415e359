"""Conversions, such as purchases, which may come days after their click. See docs/conversions.md.

A click has no propensity until its list is labelled. So a conversion waits as a list does, and by the same two rules.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from unskew.agents.correct.conversions.archive import ClickArchive
from unskew.agents.correct.conversions.credit import NO_CONVERSIONS, clicks_of, credited, keyed
from unskew.agents.correct.join.open_lists import OpenLists, with_arrivals
from unskew.agents.correct.join.timing import Timing
from unskew.agents.correct.watermarks import ALWAYS, NEVER, Watermarks
from unskew.agents.route.progress import BEHIND, ORDER
from unskew.columns.blocks import stack
from unskew.columns.keys import keys_of
from unskew.columns.notes import Notes
from unskew.columns.storage.store import Changes, Store
from unskew.columns.training_batch import Lists
from unskew.schemas.settings import Settings

CONVERSIONS = "conversions"  # among the frames of a batch
SWEEPS = 32  # for expired clicks, in the longest window


class Conversions:
    """`add` and `take` keep pace with the join, and `credit` with the labels, which may be some batches behind it."""

    def __init__(self, store: Store, notes: Notes, settings: Settings, counts: Counter[str], lists: OpenLists) -> None:
        self._settings, self._counts, self._lists = settings, counts, lists
        self.waiting, self.clicks = OpenLists(store, notes, settings, CONVERSIONS), ClickArchive(store, notes)

    def add(self, plays: pl.DataFrame) -> pl.DataFrame:
        """Keeps the conversions among these plays, and returns the others."""
        converts = plays["action"].is_in(list(self._settings.conversions))
        if (new := plays.filter(converts & plays["counts"])).height:
            new = stack([NO_CONVERSIONS, new]).select(NO_CONVERSIONS.columns)
            self.waiting.add(keyed(new, keys_of(new["item_id"])))
        return plays.filter(~converts)

    def are_due(self, watermarks: Watermarks) -> bool:
        return self.waiting.due(self._ending_last(watermarks)) is not None

    def take(self, watermarks: Watermarks, most: int, wanted: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
        """A batch of those whose time is up, and whose click cannot be in a list that is still open."""
        watermarks = self._ending_last(watermarks)
        if self._lists.due(watermarks) or not (due := self.waiting.due(watermarks)):
            return pl.DataFrame()
        conversions = wanted(self.waiting.close(*due, most, watermarks))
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
        """A click is kept for its window after it arrived, and until the conversions of that time have been read."""
        kept_ms = self._settings.conversion_window_ms + self._settings.wait_ms
        self.clicks.expire(min(watermarks.plays_read, self.waiting.first_arrival) - kept_ms, kept_ms / SWEEPS)
        changes = self.clicks.save()
        for queue in self.waiting.queues:
            changes |= queue.save()
        return changes

    def _ending_last(self, watermarks: Watermarks) -> Watermarks:
        """An end mark is dated by the last list. Once it has closed them all, it holds for later conversions too."""
        return watermarks._replace(end=ALWAYS if watermarks.end > NEVER and not len(self._lists) else NEVER)

    def _last_open_list(self, conversions: pl.DataFrame) -> pl.Series:
        """For each, the latest arrival of an open list that it names, or that showed the item before it. Or null."""
        users, until = conversions["user"].implode(), conversions["timestamp"].to_numpy().max(initial=0)
        runs = (run for queue in self._lists.queues for run in queue.scan(NEVER, until + self._settings.wait_ms))
        if not (theirs := [some for run in runs if (some := run.filter(pl.col("user").is_in(users))).height]):
            return pl.repeat(None, conversions.height, dtype=pl.Int64, eager=True)
        lists = Lists(with_arrivals(stack(theirs)))
        shown = lists.frame["user", "impression_id", "arrived"].with_columns(at=np.fmin(*Timing.of(lists.frame)[:2]))
        shown = keyed(shown[lists.list_of], lists.item)
        by_pair = shown.group_by("pair").agg(first_shown=pl.min("at"), until=pl.max("arrived"))
        found = conversions.join(by_pair, "pair", "left", maintain_order="left")
        waits = (pl.col("first_shown") <= pl.col("timestamp")) | pl.col("in_list").is_in(shown["in_list"].implode())
        return found.select(pl.when(waits).then("until")).to_series()

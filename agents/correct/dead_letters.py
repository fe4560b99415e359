"""The dead letters that wait to be published with a tick's labels."""

from collections import Counter
from typing import Any

import polars as pl

from unskew.agents.route.rejects import Reject, dead_letter
from unskew.columns.fields import payload_of
from unskew.columns.records import Records
from unskew.schemas.events import FEEDBACK


class DeadLetters:
    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._waiting: list[Records] = []

    def add(self, dead: pl.DataFrame) -> None:
        """Takes rows with a `cause`, a `letter`, and perhaps the `key` of their record."""
        self._counts.update({"dead": dead.height, **Counter(f"dead/{cause}" for cause in dead["cause"])})
        keys = dead["key"] if "key" in dead.columns else [None] * dead.height
        self._waiting.append(Records.encoded("dead_letters", keys, dead["letter"]))

    def add_reused(self, kind: str, events: pl.DataFrame, sources: list[dict[str, Any]]) -> None:
        """Takes events whose ids were taken, and the source of each."""
        field, letters = FEEDBACK[kind].id_field, []
        for row, source in zip(events.iter_rows(named=True), sources, strict=True):
            reject = Reject(
                "reused_id", f"{field} {row.get(field)!r} was already used for another user or other items", field
            )
            letters.append(dead_letter(reject, kind, payload_of(kind, row), source, row["offset"]))
        self.add(events.with_columns(cause=pl.lit("reused_id"), letter=pl.Series(letters)))

    def take(self) -> list[Records]:
        letters, self._waiting = self._waiting, []
        return letters

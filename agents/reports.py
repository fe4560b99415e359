"""What each partition of `correct` tells `learn` after its training batches."""

import msgspec


class PartitionReport(msgspec.Struct):
    partition: int
    counts: dict[str, int]  # of events so far, by kind and by outcome
    tables: dict[str, int]  # rows in each
    behind: bool = False  # it is working through a backlog
    backfilling: bool = False
    held_by: str | None = None  # the source that its events or lists wait for
    due_at: float | None = None  # when its oldest open list should close, in milliseconds
    silent_sources: list[str] = []  # of plays, which are taken for lost
    forgotten: dict[str, int] = {}  # rows so far, by the table that was full
    failures: dict[str, str] = {}  # by the correction that is switched off

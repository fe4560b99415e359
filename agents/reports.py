"""What each partition of `correct` tells `learn` after its training batches."""

from typing import TypedDict


class PartitionReport(TypedDict):
    partition: int
    counts: dict[str, int]  # of events so far, by kind and by outcome
    tables: dict[str, int]  # rows in each
    repeat_window_s: float
    behind: bool  # it is working through a backlog

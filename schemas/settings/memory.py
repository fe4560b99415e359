"""How much the tables keep, and for how long."""

from typing import Annotated, NamedTuple

import msgspec

from unskew.schemas.settings.section import Count, Positive, Section

DAY_S = 86_400
DAY_MS = 1000 * DAY_S
FIXED_MIB = 512  # the libraries, the buffers and the smallest batches
TABLES_MIB, MIB_PER_FACTOR = 1056, 60  # what the tables of `Limits` take when they are full


class Limits(NamedTuple):
    """What the memory holds. Rows are for the whole service, since one worker may be given all of it."""

    users: int = 1_250_000
    items: int = 1_100_000
    pairs: int = 1_000_000
    recent_ids: int = 400_000  # of events; older ones go to disk
    older_ids: int = 10_000_000  # of those on disk, which can still be found without their timestamp
    batch_bytes: int = 4 << 20


class Memory(Section, frozen=True):
    """`mib` is a worker's memory, from which each table's rows follow unless they are given.

    Days are days on the clock, not in event time, so old history expires nobody.
    """

    mib: Annotated[int, msgspec.Meta(ge=FIXED_MIB + 64, le=1 << 20)] | None = None
    users: Count | None = None
    items: Count | None = None
    pairs: Count | None = None
    idle_days: Positive = 180
    repeat_window_s: Positive = DAY_S
    erasure_days: Positive = 400

    @property
    def idle_s(self) -> float:
        return self.idle_days * DAY_S

    def limits(self, factors: int) -> Limits:
        usual = Limits()
        scale = (self.mib - FIXED_MIB) / (TABLES_MIB + MIB_PER_FACTOR * factors) if self.mib else 1
        given = {name: rows for name in ("users", "items", "pairs") if (rows := getattr(self, name))}
        batch_bytes = int(usual.batch_bytes * min(max(scale, 1 / 4), 2))  # beyond which a batch is no cheaper
        return Limits(*(int(limit * scale) for limit in usual))._replace(batch_bytes=batch_bytes, **given)

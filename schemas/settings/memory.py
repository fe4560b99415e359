"""How much the tables keep, and for how long."""

from unskew.schemas.settings.section import Count, Positive, Section

DAY_S = 86_400
DAY_MS = 1000 * DAY_S


class Memory(Section, frozen=True):
    """Each table forgets rows that go unused for too long, and the least recently used ones when it is full.

    Sizes are for the whole service. Days are days on the clock, not in event time, so old history expires nobody.
    """

    users: Count = 1_200_000
    items: Count = 500_000
    pairs: Count = 1_000_000
    recent_events: Count = 2_000_000
    idle_days: Positive = 180
    repeat_window_s: Positive = DAY_S
    erasure_days: Positive = 400

    @property
    def idle_s(self) -> float:
        return self.idle_days * DAY_S

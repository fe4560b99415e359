"""What `route` tells `correct` about each source, from which the watermarks follow."""

import math
import statistics

import msgspec


class Progress(msgspec.Struct):
    """What `route` knows of one source. `checked` and `quiet_since` are seconds on its clock."""

    position: int = -1
    backlog: bool = True
    times: list[int] = []  # of its latest events
    checked: float = 0
    quiet_since: float = 0

    @property
    def time(self) -> float:
        """A median, so that one wrong clock closes no window, and never in the future."""
        return min(statistics.median_low(self.times), self.checked * 1000) if self.times else -math.inf

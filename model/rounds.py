"""Cuts a stream at fixed counts of observations, so that what is learnt does not depend on where batches end."""

from collections.abc import Callable, Iterator

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.loops import f32
from unskew.columns.state import State

GROWTH = 1 / 8
FREE_ITEMS = 10_000
EXAMPLES = 6_000  # about as many of a round's observations are kept for the combiners
CLICK_SAMPLING = 8  # clicks are rare, so they are kept this many times as often


class Rounds:
    """Each round is an eighth as long as the stream so far, up to `longest`. It collects examples for the combiners.

    Those wait until there are `fewest` observations, which are too few to improve on the priors.
    """

    def __init__(self, state: State, name: str, shortest: int, fewest: int, longest: int) -> None:
        self._state, self.name = state, name
        self._shortest, self._fewest, self._longest = shortest, fewest, longest

    @property
    def _counts(self) -> Floats:
        """Observations so far, at the start of this round, when examples were last taken, and at the last milestone."""
        return self._state.array(f"{self.name}.rounds", (4,))

    @property
    def seen(self) -> int:
        return int(self._counts[0]) if f"{self.name}.rounds" in self._state.arrays else 0

    @property
    def length(self) -> int:
        return int(min(max(self._counts[1] * GROWTH, self._shortest), self._longest))

    @property
    def sampled(self) -> float:
        """The share of this round's observations to keep as examples."""
        return min(EXAMPLES / self.length, 1.0)

    @property
    def clicks_sampled(self) -> float:
        return min(self.sampled * CLICK_SAMPLING, 1.0)

    def draw(self, clicks: Floats) -> Floats:
        """For each of the next slots, how many it stands for as an example, or 0 if it is not kept as one."""
        numbers = (np.arange(len(clicks), dtype=np.uint32) + np.uint32(self.seen % 2**32)) * np.uint32(0x9E3779B1)
        chance = np.where(clicks > 0, f32(self.clicks_sampled), f32(self.sampled))
        return np.asarray((numbers < chance * f32(2**32)) / chance)

    @property
    def kept(self) -> float:
        """How much of the combiners' evidence outlasts a round. Terms mature fastest while the stream is young."""
        return float(np.clip(1 - 2 * self.length / self.seen, 0.75, 0.95))

    def reach_milestone(self, items: int) -> bool:
        """Whether enough has been learnt since the last milestone to pay for a pass over so many items."""
        last = self._counts[3]
        price = (items - FREE_ITEMS) * self._longest / 2048
        if self.seen - last < min(last, max(price, min(last / 4, 8 * self._longest))):
            return False
        self._counts[3] = self.seen
        return True

    def spans(self, starts: Ints, close: Callable[[], None]) -> Iterator[slice]:
        """Runs of events, given the observations before each and their total. Calls `close` as each round ends."""
        counts, first, last = self._counts, 0, len(starts) - 1
        while first < last:
            due = counts[1] + self.length
            end = min(int(np.searchsorted(starts, int(starts[first] + due - counts[0]))), last)
            yield slice(first, end)
            counts[0] += starts[end] - starts[first]
            if counts[0] >= due:
                close()
                counts[1] = counts[0]
            first = end

    def collect(self, examples: Floats) -> None:
        name = f"{self.name}.examples"
        earlier = self._state.arrays.get(name, examples[:0])
        self._state.arrays[name] = np.concatenate([earlier, examples], dtype=np.float32)

    def take(self) -> Floats | None:
        if self.seen < self._fewest or self.seen - self._counts[2] < self._fewest // 4:
            return None
        self._counts[2] = self.seen
        examples = self._state.arrays.pop(f"{self.name}.examples", np.zeros(0))
        return examples.astype(np.float64, order="F") if len(examples) else None

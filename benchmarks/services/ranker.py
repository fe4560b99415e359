"""Lists as a ranker orders them, and what may happen to that order before it is shown."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from .service import best_first, take
from .world import EVENTS, World, sigmoid


@dataclass
class Lists:
    world: World
    users: np.ndarray
    times: np.ndarray
    items: np.ndarray  # lists × length, like the next three
    appeal: np.ndarray
    scores: np.ndarray
    slots: np.ndarray
    groups: np.ndarray  # true for the slots that the log calls shuffled
    fields: dict[str, object] = field(default_factory=dict)  # further columns of the log

    def __len__(self) -> int:
        return len(self.users)

    def some(self, share: float | np.ndarray) -> np.ndarray:
        return self.world.rng.random(len(self)) < share

    def sort(self, keys: np.ndarray, which: np.ndarray | slice = slice(None), start: int = 0) -> Lists:
        """Puts the chosen lists in falling order of `keys`, below their first `start` items."""
        order = best_first(keys[which, start:])
        for values in (self.items, self.appeal, self.scores):
            values[which, start:] = take(values[which, start:], order)
        return self

    def shuffle(self, which: float | np.ndarray, start: int = 0) -> Lists:
        """Shuffles a share of the lists, or those in a mask, and says so in the log."""
        which = self.some(which) if np.isscalar(which) else which
        self.groups[which, start:] = True
        return self.sort(self.world.rng.random(self.items.shape), which, start)

    def put_first(self, which: np.ndarray, items: np.ndarray, marked: bool) -> Lists:
        """Puts an item, which must be no candidate, on top of the chosen lists. Their last item drops off."""
        appeal, scores = self.world.appeal(self.users, items), sigmoid(self.world.known(self.users, items))
        for values, first in ((self.items, items), (self.appeal, appeal), (self.scores, scores)):
            values[which] = np.column_stack([first, values[:, :-1]])[which]
        if marked:
            self.fields["pinned"] = pl.Series([[1] if pinned else None for pinned in which], dtype=pl.List(pl.Int64))
        return self


def top(
    world: World,
    users: np.ndarray,
    times: np.ndarray,
    candidates: np.ndarray,
    liking: np.ndarray,
    belief: np.ndarray,
    length: int = 10,
    boost: np.ndarray | float = 0.0,
) -> Lists:
    """The best distinct candidates by `belief + boost`. The scores hold the belief alone."""
    by_item = np.argsort(candidates, axis=1, kind="stable")
    repeated = np.zeros(candidates.shape, dtype=bool)
    np.put_along_axis(repeated, by_item[:, 1:], np.diff(take(candidates, by_item)) == 0, axis=1)
    order = best_first(np.where(repeated, -np.inf, belief + boost))[:, :length]
    slots = np.tile(np.arange(1, length + 1), (len(users), 1))
    appeal, scores = sigmoid(take(liking, order)), sigmoid(take(belief, order))
    return Lists(world, users, times, take(candidates, order), appeal, scores, slots, np.zeros(slots.shape, bool))


def rank(
    world: World,
    users: np.ndarray,
    times: np.ndarray,
    candidates: np.ndarray,
    seen: np.ndarray | float = 0.0,
    unseen: np.ndarray | float = 0.0,
    boost: np.ndarray | float = 0.0,
    length: int = 10,
) -> Lists:
    """A personalised ranker. `seen` and `unseen` change liking for one visit, with and without its knowledge."""
    known = world.known(users[:, None], candidates) + seen
    belief = known + world.rng.normal(0, 0.25, known.shape)
    return top(world, users, times, candidates, known + world.overlooked[candidates] + unseen, belief, length, boost)


def personalised(world: World, size: float) -> Lists:
    users, times = world.visits(EVENTS * size)
    return rank(world, users, times, world.candidates(times))

"""Calibration (Steck, RecSys 2018): a list whose categories, or whose domestic share, match the user's own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unskew.schemas.formula import Array
from unskew.schemas.policies import Calibration
from unskew.schemas.profiles import Profile
from unskew.serving.scores.generation import Traits
from unskew.serving.scores.index import Ints

BLEND = 0.01  # of the user's mix into the list's, which keeps the divergence finite
POOL = 1000  # the best candidates, from which the slots are filled


class Mix(NamedTuple):
    """The user's shares, and a row of shares for each item, whose last column is for all that the user lacks.

    An item of which nothing is known has a row of zeros, and so is left out of the list's mix.
    """

    user: Array
    items: Array

    def divergence(self, sums: Array) -> Array:
        """KL(user ‖ list), for lists whose items' rows have these sums."""
        shares = sums[..., :-1] / np.maximum(sums.sum(axis=-1, keepdims=True), 1e-9)
        return np.asarray(np.log(self.user / ((1 - BLEND) * shares + BLEND * self.user)) @ self.user)

    def of_list(self) -> float:
        return float(self.divergence(self.items.sum(axis=0)))


def mixes(profile: Profile, items: Sequence[Traits], policy: Calibration) -> dict[str, Mix]:
    """Those that the policy asks for and the user has."""
    found = {}
    if policy.by != "domestic" and profile.categories and profile.percents:
        found["categories"] = _mix(
            dict(zip(profile.categories, profile.percents, strict=True)), [item.categories for item in items]
        )
    if policy.by != "categories" and profile.country and profile.domestic_share is not None:
        origins = [("home" if i.country == profile.country else "abroad",) if i.country else () for i in items]
        found["domestic"] = _mix({"home": profile.domestic_share, "abroad": 1 - profile.domestic_share}, origins)
    return found


def calibrate(logits: Array, targets: Sequence[Mix], strength: float, depth: int) -> Ints:
    """A new order for items that come best first.

    Each slot takes the item that maximises (1 − strength) × the list's mean logit − strength × its divergence.
    """
    chosen: list[int] = []
    taken, sums = np.zeros(len(logits), bool), [np.zeros(mix.items.shape[1]) for mix in targets]
    for length in range(1, depth + 1):
        divergence = sum(mix.divergence(held + mix.items) for mix, held in zip(targets, sums, strict=True))
        # The divergence of a short list is mostly that of being short, so it counts in proportion to the length.
        gain = (1 - strength) * logits - strength * length * divergence
        gain[taken] = -np.inf
        best = int(gain.argmax())
        chosen.append(best)
        taken[best] = True
        sums = [held + mix.items[best] for mix, held in zip(targets, sums, strict=True)]
    # The divergence is the same in any order, so the best of the chosen go first.
    return np.concatenate([np.sort(chosen), np.flatnonzero(~taken)])


def _mix(weights: dict[str, float], items: Sequence[tuple[str, ...]]) -> Mix:
    columns = {name: column for column, name in enumerate(name for name, weight in weights.items() if weight > 0)}
    kinds = {names: row for row, names in enumerate(dict.fromkeys(items))}
    shares = [[0.0] * (len(columns) + 1) for _ in kinds]
    for names, row in kinds.items():
        for name in names:
            shares[row][columns.get(name, -1)] += 1 / len(names)
    user = np.array([weights[name] for name in columns], float)
    return Mix(user / user.sum(), np.reshape(shares, (-1, len(columns) + 1))[[kinds[names] for names in items]])

"""How much of the previous rating passes into the next, by the time between them.

Consecutive ratings also share the user's level and mood. The previous item's quality, as others rated it, shares
neither, so it is the instrument. Only its surprise counts: how far it lies from what usually comes before this item.
Episodes that are always rated in one order then tell nothing. People also choose similar items in runs, but that
works equally in both directions of time while an anchor works only forwards, so the backward term is subtracted.
"""

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.loops import compiled

GAPS = 22  # bands, each twice as long as the last: under 2 s, and so on up to over 24 days
GAP_S = 1.4 * 2.0 ** np.arange(GAPS)
HALF_LIVES_S = np.append(np.inf, 2.0 ** np.arange(3, 22))
LASTING = 0.95  # the prior chance that the pull does not fade
QUICKEST = 0.1  # the estimate is the pull within this share of the pairs
TERMS = 5
PAIRS, EFFECT, LEVERAGE, SQUARES, RISES = range(TERMS)  # RISES counts steps up, less steps down
ITEM_PRIOR, ITEM_MEMORY, NEIGHBOUR_MEMORY = 4.0, 2000.0, 50.0  # in ratings


def band_of(gap_ms: Floats) -> Ints:
    return np.log2(np.fmax(gap_ms / 1000, 1)).astype(np.intp).clip(0, GAPS - 1)


@compiled
def recall(
    items: Floats, users: Floats, item: Ints, user: Ints, deviation: Floats, anchor: Floats, trust: Floats
) -> Floats:
    """For each rating: its item's quality as known before it, and the same and the anchor for the user's previous."""
    known = np.zeros((3, len(item)))
    for at in range(len(item)):
        count, quality = items[item[at], 0], items[item[at], 1]
        known[0, at], known[1, at], known[2, at] = quality, users[user[at], 0], users[user[at], 1]
        users[user[at], 0], users[user[at], 1] = quality, anchor[at]
        items[item[at], 0] = min(count + trust[at], ITEM_MEMORY)
        items[item[at], 1] += trust[at] * (deviation[at] - quality) / (count + trust[at] + ITEM_PRIOR)
    return known


@compiled
def surprises(usual: Floats, item: Ints, values: Floats, trust: Floats) -> Floats:
    """How far a neighbour's quality, the rating and its anchor lie from those of the item's earlier pairs.

    Products with the first add up to covariances within items, as in Welford's method.
    """
    found = np.zeros(values.shape)
    for at, row in enumerate(item):
        count = usual[row, 0]
        for kind in range(len(values)):
            found[kind, at] = values[kind, at] - usual[row, 1 + kind]
            usual[row, 1 + kind] += found[kind, at] * trust[at] / (count + trust[at])
        found[0, at] *= count / (count + 1)
        usual[row, 0] = min(count + trust[at], NEIGHBOUR_MEMORY)
    return found


def terms(before: Floats, after: Floats, rise: Floats) -> list[Floats]:
    """`before` holds the surprises to this item, and `after` those to the previous one.

    Neither rating is measured from the user's own mean, which comes from the past alone and so is not symmetric.
    """
    effect, leverage = before[0] * before[1:] - after[0] * after[1:]
    return [np.ones(len(effect)), effect, leverage, effect**2, np.sign(rise)]


class Fading:
    """Fits pull × 2^(−gap / half-life), averaging over the half-lives by how well each fits."""

    def __init__(self, total: Floats) -> None:
        self.quickest = int(np.searchsorted(np.cumsum(total[:, PAIRS]), QUICKEST * total[:, PAIRS].sum()))
        self._shapes = np.exp2(-np.maximum(GAP_S - GAP_S[self.quickest], 0) / HALF_LIVES_S[:, None])
        self._noise = total[:, SQUARES].sum() / total[:, PAIRS].sum()

    def fits(self, sums: Floats) -> tuple[Floats, Floats]:
        """For a stack of sums, the pull under each half-life and the chance of that half-life."""
        effect, leverage = sums[..., EFFECT] @ self._shapes.T, sums[..., LEVERAGE] @ self._shapes.T**2
        fit = effect**2 / (2 * self._noise * (sums[..., PAIRS] @ self._shapes.T**2))
        chances = np.exp(fit - fit.max(axis=-1, keepdims=True))
        chances[..., 1:] *= (1 - LASTING) / LASTING / (len(HALF_LIVES_S) - 1)
        return np.clip(effect / leverage, -1, 1), chances / chances.sum(axis=-1, keepdims=True)

    def by_gap(self, sums: Floats) -> Floats:
        pulls, chances = self.fits(sums)
        return np.asarray((pulls * chances) @ self._shapes)

    def pull(self, sums: Floats) -> Floats:
        return self.by_gap(sums)[..., self.quickest]

    def half_life_s(self, total: Floats) -> float | None:
        chances = self.fits(total)[1]
        if chances[0] > 0.5:
            return None
        return round(float(np.exp(np.average(np.log(HALF_LIVES_S[1:]), weights=chances[1:]))), 1)

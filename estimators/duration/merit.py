"""How much of the longer watch time of long items is real satisfaction. Watch time cannot tell, and approval can.

Approval is an item's likes for each play, or else its mean rating. Over items it is regressed on their length and on
their mean watch-time quantile. The ratio of the two slopes is what a doubling of length is worth, in quantiles.
"""

from typing import TypedDict

import numpy as np

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import KeyedTable
from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.statistics.evidence import GROUPS, group_of, jackknife, support
from unskew.estimators.statistics.rating_scale import Scale

COLUMN = "duration.merit"
PLAYS, QUANTILES, LENGTHS, LIKES, RATINGS, STARS = range(6)  # an item's sums
LIKE = "like"
FEW_PLAYS, FEW_ITEMS = 10, 64
MOST_PLAYS = 4096  # past this an item's sums are halved, so that they follow change
QUANTILE_VARIANCE = 1 / 12


class Merit(TypedDict):
    per_doubling: float  # added to a label
    usual_length: float  # log2 of seconds, at which nothing is added


def add_approval(items: KeyedTable, batch: TrainingBatch, scale: Scale | None) -> None:
    if (plays := batch.plays) is not None and (liked := (plays.frame["action"] == LIKE).to_numpy()).any():
        np.add.at(items.column(COLUMN, width=6)[:, LIKES], plays.item_row[liked], plays.trust[liked])
    if (ratings := batch.ratings) is not None and scale is not None:
        sums, weight = items.column(COLUMN, width=6), ratings.trust * scale.holds(ratings.raw)
        np.add.at(sums[:, RATINGS], ratings.item_row, weight)
        np.add.at(sums[:, STARS], ratings.item_row, weight * (ratings.raw - scale.centre) / scale.span)


def add_plays(items: KeyedTable, rows: Ints, quantiles: Floats, lengths: Floats, trust: Floats) -> None:
    sums = items.column(COLUMN, width=6)
    for column, values in (PLAYS, trust), (QUANTILES, trust * quantiles), (LENGTHS, trust * lengths):
        np.add.at(sums[:, column], rows, values.astype(np.float32))
    sums[rows[sums[rows, PLAYS] > MOST_PLAYS]] /= 2


def fit(items: KeyedTable) -> Merit | None:
    """None unless approval surely differs with length, and surely rises with watch time."""
    rows = np.flatnonzero(items.column(COLUMN, width=6)[: items.end, PLAYS] >= FEW_PLAYS)
    sums = items.columns[COLUMN][rows].astype(float)
    by_likes = sums[:, LIKES].sum() >= sums[:, RATINGS].sum() / 10
    total, count = (sums[:, LIKES], sums[:, PLAYS]) if by_likes else (sums[:, STARS], sums[:, RATINGS])
    if np.count_nonzero(total) < FEW_ITEMS:
        return None
    plays, weight = sums[:, PLAYS], count / (count + 5 * FEW_PLAYS)
    usual = sums[:, LENGTHS].sum() / plays.sum()
    features = [np.ones(len(rows)), sums[:, LENGTHS] / plays - usual, sums[:, QUANTILES] / plays - 0.5]
    products = np.einsum("in,jn,n->nij", features, [*features, total / np.maximum(count, 1e-9)], weight)
    products[:, 2, 2] -= weight * QUANTILE_VARIANCE / plays  # the noise in a mean would flatten its slope
    by_group = np.zeros((GROUPS, 3, 4))
    np.add.at(by_group, group_of(items.keys[rows]), products)
    (_, length, watching), (_, length_margin, watching_margin), _ = jackknife(by_group, _slopes)
    strength = support(length, length_margin) * support(max(watching, 0), watching_margin)
    return Merit(per_doubling=float(strength * length / watching), usual_length=float(usual)) if strength > 0 else None


def _slopes(sums: Floats) -> Floats:
    return np.asarray((np.linalg.pinv(sums[..., :3]) @ sums[..., 3:])[..., 0])

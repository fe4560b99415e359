"""A sort by several columns."""

import numpy as np
import polars as pl

from unskew.columns.arrays import Ints


def order_of(values: np.ndarray, *tie_breakers: np.ndarray) -> Ints:
    """A stable order. It is much quicker than `np.lexsort` where ties are few."""
    order = np.argsort(values, kind="stable")
    if tie_breakers and (same := np.diff(values[order]) == 0).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        rows = order[tied]
        order[tied] = rows[np.lexsort([keys[rows] for keys in (*reversed(tie_breakers), values)])]
    return order


def sorted_by(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Stable. A frame that is in order is not copied."""
    order = order_of(*(frame[name].to_numpy() for name in columns))
    return frame if (order[1:] > order[:-1]).all() else frame[order]

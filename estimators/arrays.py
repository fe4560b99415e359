"""Names for the arrays that pass between the estimators, the decorator for their compiled loops, and a sort."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compiles a loop that cannot be vectorised, on first use, and keeps the result on disk."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def order_of(values: np.ndarray, *tie_breakers: np.ndarray) -> Ints:
    """A stable order. It is much quicker than `np.lexsort` where ties are few."""
    order = np.argsort(values, kind="stable")
    if tie_breakers and (same := np.diff(values[order]) == 0).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        rows = order[tied]
        order[tied] = rows[np.lexsort([keys[rows] for keys in (*reversed(tie_breakers), values)])]
    return order

"""Primacy and recency: how the two ends of a curve stand out. They are measured and never applied."""

from typing import Any

import numpy as np

from unskew.columns.arrays import Ints
from unskew.estimators.position.curve import Curve
from unskew.estimators.position.sources import CLICK_MODEL, EXTRAPOLATED, SHUFFLES
from unskew.estimators.statistics.evidence import T_95

NAMES = ("primacy", "recency")
FEW_SLOTS = 4
UNMEASURED = "It is read from the position curve, which needs four slots or more and evidence that reaches these ones."


def ends(curve: Curve, identified: bool) -> dict[str, dict[str, Any]]:
    """Record fields for the first slot against the middle third, and for the last against the third before it."""
    cells = len(curve.estimate)
    if cells < FEW_SLOTS or not identified:
        return {name: {"status": "unidentified", "advice": UNMEASURED} for name in NAMES}
    third = cells // 3
    return {
        "primacy": _excess(curve, 0, np.arange(third, cells - third)),
        "recency": _excess(curve, cells - 1, np.arange(cells - 1 - third, cells - 1)),
    }


def _excess(curve: Curve, end: int, others: Ints) -> dict[str, Any]:
    """How much more the end is examined than the others, as a share: 0 is no more."""
    bases = {curve.basis[cell] for cell in (end, *others)}
    if bases & {CLICK_MODEL, EXTRAPOLATED}:
        return {"status": "unidentified", "advice": UNMEASURED}
    contrast = np.zeros(len(curve.estimate))
    contrast[others], contrast[end] = -1 / len(others), 1
    value = float(contrast @ curve.estimate)
    margin = T_95 * float(np.sqrt(abs(contrast @ curve.covariance @ contrast)))
    estimate, low, high = np.expm1(np.clip([value, value - margin, value + margin], -20, 20))
    status = "randomized" if bases == {SHUFFLES} else "observational"
    return {"status": status, "estimate": float(estimate), "low": float(low), "high": float(high)}

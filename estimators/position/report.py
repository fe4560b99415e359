"""A surface's curve as a bias record, and as the propensities to apply."""

from typing import Any

import numpy as np

from unskew.columns.arrays import Floats
from unskew.estimators.position.advice import AUTOPLAY, NO_CLICKS, caution, held_back
from unskew.estimators.position.cascade import cascade_factors
from unskew.estimators.position.curve import Curve
from unskew.estimators.position.evidence.click_model import CLICKS, SEEN, model_fit
from unskew.estimators.position.refutation import Tested
from unskew.estimators.position.slots import CELL_OF, by_slot
from unskew.estimators.position.sources import CLICK_MODEL, DETAIL, RANKERS, SHUFFLES
from unskew.estimators.position.surface import Surface
from unskew.schemas.settings.corrections import Position

MOST_SLOTS = 1000  # in a record
AUTOPLAY_SHARE, AUTOPLAY_FIRST = 0.8, 0.95
FEW_CLICKS = 10
STATUSES = {SHUFFLES: "randomized", CLICK_MODEL: "unidentified"}


def report(
    surface: Surface, curve: Curve, tests: Tested, settings: Position
) -> tuple[dict[str, Any], list[list[float]] | None]:
    """The fields of the record, and any applied propensities: by cell, and in a cascade by the clicks above."""
    detail, slots = surface.sums(DETAIL)[0], min(surface.notes["slots"], MOST_SLOTS)
    seen, clicks = detail.sum(axis=(0, 1)).T[[SEEN, CLICKS]]
    if clicks.sum() < FEW_CLICKS:
        return {"status": "unidentified", "advice": NO_CLICKS}, None
    autoplay = clicks.sum() > AUTOPLAY_SHARE * seen.sum() or clicks[0] > AUTOPLAY_FIRST * seen[0]
    basis = [curve.basis[cell] for cell in CELL_OF[1 : slots + 1]]
    status = "unidentified" if autoplay else STATUSES.get(curve.source, "observational")
    reason = AUTOPLAY if autoplay else held_back(surface, curve, tests)
    applied, advice = reason is None, reason or caution(surface, curve, tests)
    wanted = np.exp(curve.applied(settings.observational_strength) * applied)
    propensity = np.maximum(wanted, settings.min_propensity)
    cascade = cascade_factors(surface) if applied and curve.source == SHUFFLES else None
    by_clicks_above = propensity[None] if cascade is None else np.maximum(wanted * cascade, settings.min_propensity)
    rates = clicks / np.maximum(seen, 1e-9)
    details = {
        "evidence": curve.source,
        "evidence_by_slot": basis,
        "clicks_compared": curve.clicks,
        "evidence_time": surface.notes["sources"][curve.source]["time"],
        "refuted": list(tests.refuted),
        "trust_bias": tests.trust_bias,
        "ranker_reacts": RANKERS in tests.refuted,
        "changed_at": surface.notes.get("changed_at"),
        "naive": _listed(rates / (rates[0] or rates.max()), slots),
        "propensity": _listed(propensity, slots),
        "clipped_share": round(float(seen[wanted < propensity].sum() / seen.sum()), 4),
        "effective_sample_size": round((clicks @ propensity**-1) ** 2 / (clicks @ propensity**-2)),
        "clicks": round(clicks.sum()),
        "after_a_click": 1 if cascade is None else round(float(cascade[1, 0] / cascade[0, 0]), 4),
        "fit": model_fit(detail),
    }
    bounds = {name: _listed(np.exp(getattr(curve, name).clip(-20, 20)), slots) for name in ("estimate", "low", "high")}
    fields = {"status": status, "applied": applied, **bounds, "advice": advice, "details": details}
    return fields, by_clicks_above.round(5).tolist() if applied else None


def _listed(by_cell: Floats, slots: int) -> list[float]:
    return list(by_slot(by_cell, slots).round(5).tolist())

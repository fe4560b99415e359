"""A surface's curve as a bias record, and as the propensities to apply."""

from typing import Any

import numpy as np

from unskew.columns.arrays import Floats
from unskew.estimators.position.click_model import CLICKS, SEEN, model_fit
from unskew.estimators.position.curve import CLICK_MODEL, SHUFFLES, Curve
from unskew.estimators.position.slots import CELL_OF, by_slot
from unskew.estimators.position.surface import DETAIL, Surface
from unskew.schemas.settings.corrections import Position

MOST_SLOTS = 1000  # in a record
AUTOPLAY_SHARE, AUTOPLAY_FIRST = 0.8, 0.95
FEW_CLICKS = 10

SHUFFLE = "Put a few percent of lists in random order and log `shuffled`"
NO_CLICKS = "Too few plays have joined this surface's lists. Log `impression_id` on plays."
AUTOPLAY = (
    "Nearly every slot, or nearly every first one, is played, which is autoplay and not choice. "
    "Give this surface a least `played_ms` under `autoplay_ms`."
)
CONFOUNDED = (
    f"The logs cannot tell position from relevance, so this curve is likely too steep and is not applied. {SHUFFLE}, "
    "or log `context` for unpersonalised lists, or `ranker_scores`."
)
OBSERVATIONAL = f"The interval covers sampling error only. {SHUFFLE} to be sure."
PARTLY_RANDOMISED = (
    "No chain of shuffled groups links slot {slot} to slot 1, so its value is inferred. Shuffle it with a linked slot."
)


def report(surface: Surface, curve: Curve, settings: Position) -> tuple[dict[str, Any], list[float] | None]:
    """The fields of the record, and the propensity of each cell if any is to be applied."""
    detail, slots = surface.sums(DETAIL)[0], min(surface.notes["slots"], MOST_SLOTS)
    seen, clicks = detail.sum(axis=(0, 1)).T[[SEEN, CLICKS]]
    if clicks.sum() < FEW_CLICKS:
        return {"status": "unidentified", "advice": NO_CLICKS}, None
    autoplay = clicks.sum() > AUTOPLAY_SHARE * seen.sum() or clicks[0] > AUTOPLAY_FIRST * seen[0]
    basis = [curve.basis[cell] for cell in CELL_OF[1 : slots + 1]]
    status, advice = ("unidentified", AUTOPLAY) if autoplay else _verdict(curve.source, basis)
    applied = curve.proven and not autoplay
    wanted = np.exp(curve.applied(settings.observational_strength) * applied)
    propensity = np.maximum(wanted, settings.min_propensity)
    rates = clicks / np.maximum(seen, 1e-9)
    details = {
        "evidence": curve.source,
        "evidence_by_slot": basis,
        "clicks_compared": curve.clicks,
        "evidence_time": surface.notes["sources"][curve.source]["time"],
        "ranker_reacts": surface.ranker_reacts,
        "changed_at": surface.notes.get("changed_at"),
        "naive": _listed(rates / (rates[0] or rates.max()), slots),
        "propensity": _listed(propensity, slots),
        "clipped_share": round(float(seen[wanted < propensity].sum() / seen.sum()), 4),
        "effective_sample_size": round((clicks @ propensity**-1) ** 2 / (clicks @ propensity**-2)),
        "clicks": round(clicks.sum()),
        "fit": model_fit(detail),
    }
    bounds = {name: _listed(np.exp(getattr(curve, name).clip(-20, 20)), slots) for name in ("estimate", "low", "high")}
    fields = {"status": status, "applied": applied, **bounds, "advice": advice, "details": details}
    return fields, propensity.round(5).tolist() if applied else None


def _verdict(source: str, basis: list[str]) -> tuple[str, str | None]:
    if source == CLICK_MODEL:
        return "unidentified", CONFOUNDED
    if source != SHUFFLES:
        return "observational", OBSERVATIONAL
    inferred = [slot for slot, name in enumerate(basis, 1) if name != SHUFFLES]
    return "randomized", PARTLY_RANDOMISED.format(slot=inferred[0]) if inferred else None


def _listed(by_cell: Floats, slots: int) -> list[float]:
    return list(by_slot(by_cell, slots).round(5).tolist())

"""Why a surface's curve is not applied, or how far it can be trusted, and what would help."""

import numpy as np

from unskew.estimators.position.curve import USABLE, Curve
from unskew.estimators.position.refutation import TRUST_BIAS, Tested
from unskew.estimators.position.slots import CELL_OF
from unskew.estimators.position.sources import CLICK_MODEL, SHUFFLES
from unskew.estimators.position.surface import Surface

AUTOPLAY = (
    "Nearly every slot, or nearly every first one, is played, which is autoplay and not choice. "
    "Give this surface a least `played_ms` under `autoplay_ms`."
)
NO_CLICKS = (
    "Too few plays have joined this surface's lists. A play joins by its user, its item and its `impression_id`: "
    "`unskew check` shows how many do."
)
SHUFFLE = "Put a few percent of lists in random order, and log `shuffled`."
SHUFFLE_MORE = "More shuffled lists will settle it."
CONFOUNDED = (
    "The logs cannot tell position from relevance, so this curve, which follows the click rates, is not applied."
)
FEW_SO_FAR = "The evidence from {sources} has too few clicks so far."
FLAT = "The curve cannot be told from a flat one, so there is nothing to correct."
VAGUE = "Too few clicks have been compared for the curve to be applied."
SAMPLING_ONLY = "The interval covers sampling error only."
ALL_CLICKED = "Every list has a click, so a cascade cannot be seen. Keep any lists that have none."
INFERRED = "No chain of shuffled groups links slot {slot} to the slots above, so the step to it is inferred."
UNMEASURED = "No shuffled group holds slot {slot}, so its value is inferred from the shape of the others."


def held_back(surface: Surface, curve: Curve, tests: Tested) -> str | None:
    """None if the curve is to be applied."""
    if tests.trust_bias:
        return TRUST_BIAS
    if curve.source == CLICK_MODEL:
        few = FEW_SO_FAR.format(sources=" and ".join(tests.wins)) if tests.wins else None
        return _sentences(CONFOUNDED, *tests.refuted.values(), few, _next_step(surface, tests))
    if curve.error > USABLE:
        return _sentences(VAGUE, _next_step(surface, tests))
    return None if curve.uneven else FLAT


def caution(surface: Surface, curve: Curve, tests: Tested) -> str | None:
    """For a curve that is applied."""
    if curve.source != SHUFFLES:
        return _sentences(SAMPLING_ONLY, tests.refuted.get(SHUFFLES), _next_step(surface, tests))
    unshuffled = next((cell for cell, basis in enumerate(curve.basis) if basis != SHUFFLES), None)
    inferred = ((UNMEASURED, unshuffled), (INFERRED, curve.unlinked))
    said = (words.format(slot=max(np.searchsorted(CELL_OF, cell), 1)) for words, cell in inferred if cell is not None)
    return _sentences(*said, ALL_CLICKED if surface.lacks_unclicked else None) or None


def _next_step(surface: Surface, tests: Tested) -> str | None:
    if SHUFFLES in tests.refuted:
        return None  # the refutation says what to mend
    return SHUFFLE_MORE if surface.has(SHUFFLES) else SHUFFLE


def _sentences(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))

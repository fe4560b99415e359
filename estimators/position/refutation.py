"""A test for each kind of evidence, which could refute it. Only comparisons that pass are used."""

from dataclasses import dataclass, field

import numpy as np

from unskew.columns.arrays import Floats
from unskew.estimators.position.comparisons import mean_fall
from unskew.estimators.position.evidence.balance import COUNT, DEPTH_SQUARED, PRODUCT
from unskew.estimators.position.evidence.click_model import log_curve
from unskew.estimators.position.evidence.order import FLIPPED
from unskew.estimators.position.sources import (
    BALANCE,
    CLICK_MODEL,
    CONTEXT_FLIPS,
    CONTEXT_LAGS,
    CONTEXTS,
    DISORDER,
    FLIPS,
    RANKERS,
    SCORES,
    SHUFFLES,
)
from unskew.estimators.position.surface import Surface
from unskew.estimators.statistics.evidence import T_95, jackknife

# In margins of about two standard errors. The bars are high because a test is looked at after every batch.
SURE, LIKELY = 2.0, 1.4
IMBALANCE = 0.02  # the correlation of promise and slot that a shuffle may have
TILT = 0.1  # and if only clicked lists are kept, which more often had a good item on top
TRUST = 0.1  # the share by which clicks may grow more choosy with each unit of log slot
STOPPED, NEW_LAYOUT = 0.05, 0.1  # half-lives without a shuffled list, and a mean change of log θ since
PINNED_SLOT, DISORDER_SHARE = 1 / 3, 0.05  # the share of misplaced items: in one slot, and in all the others
DRIFT = 0.1  # of the mean log θ, margin included
PERSONAL = 0.05  # the share by which one user may see fewer changes of order
KEENER = 0.05  # the mean log of the keenness of those who see a slot
FLIPPED_SHARE, FEW_PAIRS = 0.02, 200

NOT_RANDOM = (
    "The lists marked `shuffled` are not in random order: the more promising items still stand higher. Find what sorts "
    "them again after the shuffle, and mark slots that it skips as `pinned`."
)
OLD_SHUFFLES = "old_shuffles"
OUTDATED = "Shuffling has stopped, and the clicks by slot have changed since, as under a new layout."
TRUST_BIAS = (
    "In shuffled lists, poor items get a larger share of the clicks at the top than further down. That is trust bias, "
    "which dividing by a propensity would make worse, so the curve is not applied."
)
NOT_IN_ORDER = (
    "The lists are not in the order of their `ranker_scores`, or their items never change slots. Log the scores that "
    "decide the order, after any boost."
)
KEEN_SCROLLERS = "Those who scroll further also click more, which only shuffled lists can allow for."
DRIFTING = (
    "Within a `context`, items may not keep their appeal as they move: the order is personal, or showings that are far "
    "apart in time give another curve than close ones, or too few are close to tell."
)
UNSTEADY = (
    "One `ranker` does not keep its order for a user, or too few return to tell. A slot may reflect their intent."
)


@dataclass
class Tested:
    wins: dict[str, Floats] = field(default_factory=dict)  # of the sources that passed
    refuted: dict[str, str] = field(default_factory=dict)  # why each of the others did not
    trust_bias: bool = False


def tested(surface: Surface) -> Tested:
    result = Tested()
    tests = {
        SHUFFLES: (_random_shuffles, NOT_RANDOM),
        SCORES: (_ordered_scores, NOT_IN_ORDER),
        CONTEXTS: (_steady_contexts, DRIFTING),
        RANKERS: (_steady_rankers, UNSTEADY),
    }
    for source, (test, why) in tests.items():
        if not surface.has(source):
            continue
        if source != SHUFFLES and np.log(surface.keenness).mean() > KEENER:
            result.refuted[source] = KEEN_SCROLLERS
        elif (wins := test(surface)) is None:
            result.refuted[source] = why
        else:
            result.wins[source] = wins
    if SHUFFLES in result.wins and _shuffles_are_outdated(surface):
        del result.wins[SHUFFLES]
        result.refuted[OLD_SHUFFLES] = OUTDATED
    result.trust_bias = SHUFFLES in result.wins and surface.has(BALANCE) and shows_trust_bias(surface.sums(BALANCE)[0])
    return result


def _random_shuffles(surface: Surface) -> Floats | None:
    """In a real shuffle, an item's slot is independent of its promise."""

    def correlation(sums: Floats) -> Floats:
        return sums[:, PRODUCT] / np.sqrt(sums[:, COUNT] * sums[:, DEPTH_SQUARED])

    allowed = TILT if surface.lacks_unclicked else IMBALANCE
    if surface.has(BALANCE):
        value, margin, total = jackknife(surface.sums(BALANCE)[0, :, 0], correlation)
        if abs(value) > max(allowed, SURE * float(np.maximum(margin, T_95 / np.sqrt(total[COUNT] + 1)))):
            return None
    return surface.wins(SHUFFLES)


def _shuffles_are_outdated(surface: Surface) -> bool:
    """Whether shuffling has stopped, and the clicks by slot have changed since."""
    curve, margin, _ = jackknife(surface.sums(CLICK_MODEL)[0], log_curve)
    clocks = surface.notes["sources"]
    if clocks[CLICK_MODEL]["time"] - clocks[SHUFFLES]["time"] < STOPPED * surface.half_life_ms:
        surface.notes["as_shuffled"] = curve.tolist()
    before = surface.notes.setdefault("as_shuffled", curve.tolist())
    return bool((np.abs(curve[: len(before)] - before) - margin[: len(before)]).mean() > NEW_LAYOUT)


def shows_trust_bias(balance: Floats) -> bool:
    """Without it, the items that are clicked are as promising in one slot as in another."""

    def promise_and_its_slope(sums: Floats) -> Floats:
        _, promise, depth, product, squared = sums.T / sums[:, COUNT]
        return np.column_stack([promise, (product - promise * depth) / (squared - depth**2)])

    (promise, slope), (_, margin), total = jackknife(balance[:, 1], promise_and_its_slope)
    margin = np.maximum(margin, T_95 / np.sqrt(total[DEPTH_SQUARED] + 1))
    return bool(slope > np.maximum(LIKELY * margin, TRUST * promise))


def _ordered_scores(surface: Surface) -> Floats | None:
    """A slot whose items are often misplaced, or never stand elsewhere, is filled by a rule, and so is left out."""
    if not surface.has(DISORDER):
        return None
    shown, misplaced, stuck = surface.sums(DISORDER)[0].T
    ranked = np.maximum(misplaced, stuck) <= PINNED_SLOT * shown
    if ranked.mean() < 0.5 or misplaced[ranked].sum() >= DISORDER_SHARE * shown[ranked].sum():
        return None
    return np.asarray(surface.wins(SCORES) * np.outer(ranked, ranked))


def _steady_contexts(surface: Surface) -> Floats | None:
    """Where items age and sink, the curve steepens with the time between the showings that are compared."""
    if not all(map(surface.has, CONTEXT_LAGS)) or _is_personal(surface):
        return None
    wins = np.stack([surface.wins(source) for source in CONTEXT_LAGS], axis=1)
    (early, late), (early_margin, late_margin), _ = jackknife(wins, lambda stack: np.diff(mean_fall(stack)))
    # The shortest lag has few comparisons, so it need only not disagree.
    return wins[:, -1] if abs(late) + late_margin / 2 < DRIFT and abs(early) < DRIFT + early_margin else None


def _is_personal(surface: Surface) -> bool:
    """Whether a context's order is steadier for one user than it is from each user to the next."""
    flips = surface.sums(CONTEXT_FLIPS)[0]
    pairs = flips.sum(axis=1) + 1
    anyone, one_user = flips[:, FLIPPED] / pairs
    return bool(anyone - one_user > max(PERSONAL * anyone, SURE * T_95 * np.sqrt(anyone * (1 / pairs).sum())))


def _steady_rankers(surface: Surface) -> Floats | None:
    """A ranker that turns two items round for one user has learnt something, which their slots then carry."""
    kept, flipped = surface.sums(FLIPS)[0] if surface.has(FLIPS) else (0, 0)
    return surface.wins(RANKERS) if kept >= FEW_PAIRS and flipped < FLIPPED_SHARE * kept else None

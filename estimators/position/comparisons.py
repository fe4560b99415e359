"""From comparisons between slots to a curve.

Every kind of evidence comes down to `wins[j, k]`: clicks in slot j on items that were as likely to be in slot k. Then
wins[j, k] / wins[k, j] estimates θ_j / θ_k, which is a Bradley–Terry model. Curves here are log θ, 0 in slot 1.
"""

from dataclasses import dataclass

import numpy as np

from unskew.columns.arrays import Flags, Floats
from unskew.estimators.position.slots import LOG_SLOT
from unskew.estimators.statistics.evidence import T_95, jackknife

RIDGE = 1e-4
UNCONNECTED = 5.0  # the standard error above which only the ridge ties a slot to slot 1
STRETCHES = (0.03, 0.5)  # how far the truth may be from the guide: in its steepness,
BENDS = (0.005, 0.02, 0.06, 0.2, 0.7)  # and slot by slot
CAUTIOUS_BEND = 0.15
USUAL_FALL = 0.4
STEPS = 15


@dataclass(frozen=True)
class Measured:
    """What one kind of evidence says alone, with no assumption about the curve's shape."""

    curve: Floats
    margin: Floats
    covariance: Floats
    connected: Flags  # to slot 1, by a chain of comparisons
    wins: Floats  # scaled down as far as the clicks are more alike than independent ones would be
    clicks: float


@dataclass(frozen=True)
class Refined:
    curve: Floats
    covariance: Floats  # under a cautious prior, for slots that were not measured
    evidence: float  # the log marginal likelihood
    over_guide: float  # and its excess over the guide's log-likelihood


def measure(wins_by_group: Floats) -> Measured:
    curve, margin, wins = jackknife(wins_by_group, _fit_each)
    covariance = np.pad(np.linalg.inv(_anchored(_slopes(_padded(wins), curve)[1])), (1, 0))
    error = np.sqrt(np.diag(covariance))
    connected = error < UNCONNECTED
    known = connected & (error > 0) & (error < 1)
    dispersion = max(np.mean((margin[known] / T_95 / error[known]) ** 2), 1) if known.any() else 1
    # With few clicks the groups can agree by chance, so the margin is not let far below that of independent clicks.
    margin = np.maximum(margin, 0.75 * T_95 * error)
    return Measured(curve, margin, covariance * dispersion, connected, wins / dispersion, float(wins.sum() / 2))


def refine(guide: Floats, wins: Floats, bends: tuple[float, ...] = BENDS) -> Refined:
    """Stretches and bends a precise but doubtful curve as far as the comparisons demand (empirical Bayes).

    Slots that the comparisons don't reach keep the guide's shape, stretched like the rest.
    """
    priors = np.array([_prior(guide, stretch, bend) for stretch in STRETCHES for bend in bends])
    curve = np.zeros(len(guide))
    for _ in range(STEPS):
        score, information = _slopes(wins, curve)
        offset = curve - guide
        pull, system = score + information @ offset, np.eye(len(guide)) + priors @ information
        offsets = np.linalg.solve(system, (priors @ pull)[..., None])[..., 0]
        fits = (offsets @ pull - np.linalg.slogdet(system)[1]) / 2
        chances = np.exp(fits - fits.max())
        evidence = _log_likelihood(wins, curve) - offset @ (pull + score) / 2 + fits.max() + np.log(chances.mean())
        step = guide + chances @ offsets / chances.sum() - curve
        curve = curve + step - step[0]
        if np.ptp(step) < 0.02:
            break
    cautious = _prior(guide, max(STRETCHES), CAUTIOUS_BEND)
    spread = np.linalg.solve(np.eye(len(guide)) + cautious @ information, cautious)
    covariance = spread - spread[0] - spread[:, :1] + spread[0, 0]
    return Refined(curve, covariance, evidence, evidence - _log_likelihood(wins, guide))


def unevenness(wins: Floats) -> float:
    """The log Bayes factor against a flat curve. The guide is fixed: one from the same clicks shares their noise."""
    depth = LOG_SLOT[: len(wins)]
    return refine(-USUAL_FALL * depth, wins).evidence - _log_likelihood(wins, 0 * depth)


def smoothed(clicks: Floats, expected: Floats) -> Floats:
    """The curve of clicks over expected clicks. Only a cell with few clicks leans much on the others."""
    wins = 2 * np.outer(clicks, expected) / max(expected.sum(), 1e-9)
    return refine(-USUAL_FALL * LOG_SLOT[: len(wins)], wins, (CAUTIOUS_BEND, max(BENDS))).curve


def _prior(guide: Floats, stretch: float, bend: float) -> Floats:
    depth = LOG_SLOT[: len(guide)]
    prior: Floats = stretch**2 * np.outer(guide, guide)
    return prior + bend**2 * (np.eye(len(guide)) + np.minimum.outer(depth, depth))


def _fit_each(stack: Floats) -> Floats:
    """The other fits are so near the first that one Newton step from it reaches them."""
    stack = _padded(stack)
    curve = np.zeros(stack.shape[-1])
    for _ in range(STEPS):
        step = _newton_step(stack[0], curve)
        curve += step
        if np.abs(step).max() < 0.02:
            break
    return curve + _newton_step(stack, curve)


def _newton_step(wins: Floats, curve: Floats) -> Floats:
    score, information = _slopes(wins, curve)
    step = np.zeros(score.shape)
    step[..., 1:] = np.linalg.solve(_anchored(information), (score - RIDGE * curve)[..., 1:, None])[..., 0]
    return step


def _padded(wins: Floats) -> Floats:
    """Gives each slot a fraction of a click, so that one with none still has a finite estimate."""
    met = np.maximum(wins + wins.swapaxes(-1, -2), 0)
    totals = met.sum(axis=-1, keepdims=True) + 1e-6
    padded: Floats = wins + 0.5 * met / np.minimum(totals, totals.swapaxes(-1, -2))
    return padded


def _anchored(information: Floats) -> Floats:
    return information[..., 1:, 1:] + RIDGE * np.eye(information.shape[-1] - 1)


def _slopes(wins: Floats, curve: Floats) -> tuple[Floats, Floats]:
    """The log-likelihood's gradient, and its information matrix."""
    chance = (1 + np.tanh((curve[:, None] - curve) / 2)) / 2
    met = wins + wins.swapaxes(-1, -2)
    links = met * (chance * chance.T)
    return (wins - met * chance).sum(axis=-1), links.sum(axis=-1)[..., None] * np.eye(len(curve)) - links


def _log_likelihood(wins: Floats, curve: Floats) -> float:
    return -float((wins * np.logaddexp(0, curve - curve[:, None])).sum())

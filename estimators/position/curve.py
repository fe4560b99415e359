"""Chooses among the kinds of evidence, and joins them into one curve."""

from dataclasses import dataclass, field

import numpy as np

from unskew.columns.arrays import Floats
from unskew.estimators.position.click_model import log_curve
from unskew.estimators.position.comparisons import Measured, Refined, measure, refine, smoothed, unevenness
from unskew.estimators.statistics.evidence import T_95, jackknife

SHUFFLES, CLICK_MODEL, EXTRAPOLATED = "shuffles", "click_model", "extrapolated"
SOURCES = (SHUFFLES, "contexts", "rankers", "ranker_scores", "repeats")  # best first
FEW_CLICKS = 20
LEADING_CLICKS = 100  # fewer shuffled clicks than this don't displace other evidence
CONVINCING = 4.0  # a log Bayes factor
PRECISE, SETTLED, VAGUE = 0.12, 0.2, 1.0  # margins of log θ
CONFOUNDING = 0.1  # the mean |log θ| that observational evidence may show where there is no bias


@dataclass
class Curve:
    """Log θ by cell, with its bounds and the evidence that each cell rests on."""

    estimate: Floats
    centre: Floats  # of the intervals
    margin: Floats
    covariance: Floats
    basis: list[str]
    source: str = CLICK_MODEL
    uneven: set[str] = field(default_factory=set)  # the sources that show the curve not to be flat
    clicks: dict[str, int] = field(default_factory=dict)

    @property
    def low(self) -> Floats:
        return np.minimum(self.centre - self.margin, self.estimate)

    @property
    def high(self) -> Floats:
        return np.maximum(self.centre + self.margin, self.estimate)

    @property
    def proven(self) -> bool:
        return bool(self.uneven & set(self.basis[1:]))

    @property
    def settled(self) -> bool:
        return set(self.basis) == {SHUFFLES} and bool(np.median(self.margin) < SETTLED)

    def applied(self, strength: float) -> Floats:
        """Randomised cells in full. The others keep only `strength` of their step from the last such cell above."""
        randomised = np.array([basis == SHUFFLES for basis in self.basis])
        anchor = self.estimate[np.maximum.accumulate(np.arange(len(randomised)) * randomised)]
        applied: Floats = anchor + strength * (self.estimate - anchor)
        return applied


def fit_curve(click_sums: Floats, wins: dict[str, Floats]) -> Curve:
    """Starts from the click model, and lets each kind of evidence overrule the weaker ones before it."""
    centre, margin, total = jackknife(click_sums, log_curve)
    curve = Curve(smoothed(*total.T), centre, margin, np.diag(margin / T_95) ** 2, [CLICK_MODEL] * len(centre))
    for source in reversed(SOURCES):
        if source in wins and wins[source].sum() / 2 >= FEW_CLICKS:
            measured = measure(wins[source])
            curve.clicks[source] = round(measured.clicks)
            refined = refine(curve.estimate, measured.wins)
            if _has_a_say(source, measured, refined, curve):
                _overrule(curve, source, measured, refined)
    return curve


def _has_a_say(source: str, measured: Measured, refined: Refined, curve: Curve) -> bool:
    """Evidence that is vague, and agrees with the curve so far, would only add noise to it."""
    if refined.over_guide > CONVINCING:
        return True
    if source == SHUFFLES:
        return measured.clicks >= LEADING_CLICKS or curve.source == CLICK_MODEL
    margins = measured.margin[1:][measured.connected[1:]]
    return bool(len(margins) and np.median(margins) < PRECISE)


def _overrule(curve: Curve, source: str, measured: Measured, refined: Refined) -> None:
    curve.estimate = refined.curve
    sharp = measured.connected & (measured.margin < VAGUE)
    # Measured cells keep the bounds of the evidence alone, which owe nothing to the guide.
    curve.centre = np.where(sharp, measured.curve, refined.curve)
    curve.margin = np.where(sharp, measured.margin, T_95 * np.sqrt(np.abs(np.diag(refined.covariance))))
    curve.covariance = measured.covariance if sharp.all() else refined.covariance
    if not measured.connected[1:].any():
        return
    curve.source = source
    earlier = [EXTRAPOLATED if basis == CLICK_MODEL else basis for basis in curve.basis]
    curve.basis = [source if reached else basis for reached, basis in zip(measured.connected, earlier, strict=True)]
    material = source == SHUFFLES or np.abs(refined.curve[1:]).mean() > CONFOUNDING
    if material and unevenness(measured.wins) > CONVINCING:
        curve.uneven.add(source)

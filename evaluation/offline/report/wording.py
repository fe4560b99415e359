"""The findings in words, for the terminal and the report alike."""

from unskew.estimators.position.refutation import NOT_RANDOM
from unskew.evaluation.intervals import Difference, Outcome
from unskew.evaluation.offline.protocols import PROTOCOLS
from unskew.evaluation.offline.rankers import Match
from unskew.evaluation.offline.results.findings import Findings
from unskew.evaluation.offline.results.metrics import CLICK_NDCG, NDCG
from unskew.evaluation.offline.results.tally import FEWEST_GROUPS
from unskew.evaluation.offline.results.verdict import Reranking, Verdict
from unskew.serving.status.wording import counted

COUNTS = {"lists": "lists", "plays": "plays", "ratings": "ratings", "conversions": "conversions"}
LEFT_OUT = {"repeated": "repeats", "dead": "malformed events"}
DEBIASING = "Do the corrections help Unskew's own model?"
RANKERS = "Each version against its surface's most used one. This is an experiment only if chance assigned them."
UNRANDOMISED = (
    "No list was shuffled, so this figure takes the corrections on trust, and favours them even where they are wrong. "
)


def headline(verdict: Verdict | Reranking) -> str:
    return f"{verdict.outcome.capitalize()} (randomized)" if verdict.randomized else "These logs cannot tell"


def status(randomized: bool) -> str:
    return "randomized" if randomized else "observational"


def standing(outcome: Outcome, randomized: bool) -> str:
    """Only randomised evidence can show that one method is the better."""
    return outcome if randomized else {"better": "ahead", "worse": "behind"}.get(outcome, outcome)


def explanation(findings: Findings) -> list[str]:
    lines = _evidence(findings.verdict), _trade(findings), _window(findings), _advice(findings.verdict)
    return [line for line in lines if line]


def reranking(result: Reranking) -> str:
    found, basis = result.difference, f"{result.events:,} scored {PROTOCOLS[result.track].unit}"
    return (
        f"On {basis}, nDCG is {found.ours:.4f} when Unskew re-ranks your ranker's scores and {found.theirs:.4f} in "
        f"your ranker's own order: a difference of {gap(found)} (95% interval)."
    )


def counts(findings: Findings) -> str:
    return counted(findings.counts, COUNTS | LEFT_OUT)


def gap(found: Difference) -> str:
    if abs(found.gap) < 1e-9 and not found.margin:
        return "same"
    return f"{found.gap:+.4f} ± " + ("?" if found.margin is None else f"{found.margin:.4f}")


def caveats(match: Match) -> str:
    lacks = {"ran at different times": match.together, "no position curve": match.corrected}
    return "; ".join(caveat for caveat, sound in lacks.items() if not sound)


def _evidence(verdict: Verdict) -> str:
    unit, found = PROTOCOLS[verdict.track].unit, verdict.difference
    basis = f"{verdict.events:,} scored {unit}"
    if found is None:
        return (
            f"Nothing could be tested on the {verdict.logged:,} {unit}. That takes feedback on several items in at "
            f"least {FEWEST_GROUPS} of them, and earlier events to learn from."
        )
    if not verdict.corrected:
        return f"No correction was applied, so the debiased scores are the raw ones (nDCG {found.ours:.4f} on {basis})."
    result = f"On {basis}, nDCG is {found.ours:.4f} with the debiased scores and {found.theirs:.4f} with the raw ones"
    if found.margin is None:
        return f"{result}. They differ for too few users to give an interval."
    return f"{result}: a difference of {gap(found)} (95% interval)."


def _trade(findings: Findings) -> str:
    table = findings.tracks.get(findings.verdict.track)
    if table is None:
        return ""
    lines = []
    if CLICK_NDCG in table.results:
        alone = gap(table.results[CLICK_NDCG]["raw"])
        lines.append(f"Like the score, this counts each click by its watch time. On clicks alone it is {alone}.")
    if ahead := [rival for rival in table.rivals if rival != "raw" and table.outcome(NDCG, rival) == "worse"]:
        lines.append(f"Ahead of the debiased scores: {', '.join(ahead)}.")
    return " ".join(lines)


def _window(findings: Findings) -> str:
    if findings.shortened_window_s is None:
        return ""
    return (
        f"The log is short, so the join window was cut to {findings.shortened_window_s:.3g} s. "
        f"{findings.counts.get('late', 0):,} plays came too late for their list."
    )


def _advice(verdict: Verdict) -> str:
    needed, start = verdict.lists_needed, "" if verdict.randomized else UNRANDOMISED
    if verdict.track == "shuffled" and not verdict.randomized:
        return NOT_RANDOM
    if needed is None:
        return ""
    if verdict.randomized and needed <= verdict.logged:
        return "More shuffled lists would not help: the two rank almost alike."
    if verdict.planned_gap is None:
        return f"{start}As a rule of thumb it takes {needed:,} shuffled lists to settle this."
    return (
        f"{start}About {needed:,} shuffled lists in all would settle a difference of {verdict.planned_gap:.4f}, "
        "four times in five."
    )

"""The findings for a terminal: nDCG on each kind of evidence, the ranker's versions, and last the verdict."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from unskew.evaluation.intervals import Outcome
from unskew.evaluation.offline.protocols import PROTOCOLS
from unskew.evaluation.offline.rankers import Match
from unskew.evaluation.offline.report import wording
from unskew.evaluation.offline.results.findings import Findings, ResultTable
from unskew.evaluation.summary import plain, table_of

COLOURS = {"better": "green", "worse": "red", "not enough evidence": "yellow"}


def overview(findings: Findings) -> Group:
    parts: list[RenderableType] = [Text(f"Read {wording.counts(findings)}\n")]
    for protocol, table in findings.tracks.items():
        parts += _protocol(protocol, table)
    if findings.rankers:
        parts += _rankers(findings.rankers)
    if reranking := findings.reranking:
        title = f"Re-ranking against production: {wording.headline(reranking)}"
        parts += [Text(title, f"bold {COLOURS[reranking.outcome]}"), Text(f"{wording.reranking(reranking)}\n")]
    verdict = Text(f"Verdict: {wording.headline(findings.verdict)}", f"bold {COLOURS[findings.verdict.outcome]}")
    return Group(*parts, verdict, *map(Text, wording.explanation(findings)))


def _protocol(protocol: str, table: ResultTable) -> Iterator[RenderableType]:
    yield Text(f"{PROTOCOLS[protocol].title} ({table.events:,} {PROTOCOLS[protocol].unit})", "bold")
    rows = table_of("Against", "Its nDCG", "Debiased is ahead by", "Debiased is")
    for rival, found in table.rivals.items():
        rows.add_row(
            rival, f"{found.theirs:.4f}", wording.gap(found), _outcome(found.outcome(), PROTOCOLS[protocol].randomized)
        )
    yield from (rows, Text())


def _rankers(matches: list[Match]) -> Iterator[RenderableType]:
    yield Text("Ranker versions (corrected DCG of a list)", "bold")
    rows = table_of("Surface", "Version", "Against", "Is ahead by", "It is")
    for match in matches:
        outcome = _outcome(match.dcg.outcome(), False).append(
            f"\n{caveats}" if (caveats := wording.caveats(match)) else ""
        )
        rows.add_row(*map(plain, (match.surface, match.version, match.reference)), wording.gap(match.dcg), outcome)
    yield from (rows, Text())


def _outcome(outcome: Outcome, randomized: bool) -> Text:
    return Text(wording.standing(outcome, randomized), COLOURS[outcome])

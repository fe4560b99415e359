"""The findings as one HTML file, which loads nothing and runs no script."""

from collections.abc import Iterable
from dataclasses import dataclass

import jinja2

from unskew.evaluation.intervals import Difference
from unskew.evaluation.lift import wording as lift_wording
from unskew.evaluation.offline.protocols import PROTOCOLS
from unskew.evaluation.offline.report import advice, glossary, wording
from unskew.evaluation.offline.results.findings import Findings
from unskew.evaluation.offline.results.tally import WARM_UP

TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (__package__, "unskew.serving.dashboard")]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


@dataclass(frozen=True)
class Axis:
    """Spans 0 and some intervals."""

    low: float
    high: float

    @classmethod
    def over(cls, differences: Iterable[Difference]) -> Axis:
        ends = [0.0, *(found.gap + side * (found.margin or 0) for found in differences for side in (-1, 1))]
        pad = (max(ends) - min(ends)) * 0.05 or 0.001
        return cls(min(ends) - pad, max(ends) + pad)

    def place(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


def render(findings: Findings, source: str) -> str:
    return TEMPLATES.get_template("page.html").render(
        findings=findings,
        source=source,
        protocols=PROTOCOLS,
        warm_up=WARM_UP,
        wording=wording,
        advice=advice,
        glossary=glossary,
        lift_wording=lift_wording,
        axis_over=Axis.over,
    )

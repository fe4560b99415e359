"""Turns what the service has published into the page."""

from collections.abc import Sequence

import jinja2
import numpy as np

from unskew.schemas.biases import Bias
from unskew.serving.dashboard.charts import Chart
from unskew.serving.dashboard.items import Listed
from unskew.serving.ranking import ranks_of
from unskew.serving.status import wording
from unskew.serving.status.overview import Overview

MOVERS = 6
TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
TEMPLATES.globals["wording"] = wording


def render(
    overview: Overview, rates: Sequence[tuple[float, float]], items: Sequence[Listed] | None, problem: str
) -> str:
    """`rates` are recent pairs of a time and events a second. `items` is None until they have been read."""
    return TEMPLATES.get_template("page.html").render(
        overview=overview,
        problem=problem,
        rate=rates[-1][1] if rates else None,
        throughput=throughput_chart(rates) if len(rates) > 1 else None,
        curves=[(bias, position_chart(bias)) for bias in overview.biases if bias.bias == "position"],
        movers=movers(items or []),
        popularity=popularity_chart(items or []),
        items=items,
    )


def position_chart(bias: Bias) -> Chart | None:
    estimate, naive, low, high = (
        value if isinstance(value, list) else []
        for value in (bias.estimate, bias.details.get("naive"), bias.low, bias.high)
    )
    slots = range(1, max(len(estimate), len(naive)) + 1)
    ticks = {float(slot): str(slot) for slot in slots[:: 1 + len(slots) // 13]}
    return Chart(slots, {"naive": naive, "estimate": estimate}, low, high, ticks) if slots else None


def throughput_chart(rates: Sequence[tuple[float, float]]) -> Chart:
    times, values = zip(*rates, strict=True)
    ticks = {times[0]: f"{wording.duration(times[-1] - times[0])} ago", times[-1]: "now"}
    return Chart(times, {"estimate": values}, x_ticks=ticks)


def popularity_chart(items: Sequence[Listed]) -> Chart | None:
    """The share of all popularity that the most popular items hold, against the diagonal of an even spread."""
    shares = np.sort([item.popularity or 0.0 for item in items])[::-1]
    if not shares.sum():
        return None
    held, x = np.r_[0, shares.cumsum() / shares.sum()], np.linspace(0, 1, 101)
    curve = 100 * np.interp(x, np.linspace(0, 1, len(held)), held)
    ticks = {n / 4: f"{n / 4:.0%}" for n in range(5)}
    return Chart(x.tolist(), {"naive": (100 * x).tolist(), "estimate": curve.tolist()}, x_ticks=ticks)


def movers(items: Sequence[Listed]) -> dict[str, list[tuple[Listed, int, int]]]:
    """The items whose rank changes by the largest factor: 40th to 4th matters more than 900th to 800th."""
    scored = [item for item in items if item.score is not None and item.raw_score is not None]
    raw = ranks_of(np.array([item.raw_score for item in scored]))
    debiased = ranks_of(np.array([item.score for item in scored]))
    rise = np.log(raw / debiased)
    return {
        title: [(scored[n], raw[n], debiased[n]) for n in np.argsort(-change, kind="stable")[:MOVERS] if change[n] > 0]
        for title, change in (("Raised most", rise), ("Lowered most", -rise))
    }

"""A fit's biases as a table and its curves as a plot, for a notebook or a terminal."""

import base64
import io
from typing import TYPE_CHECKING

import jinja2
import numpy as np
from rich.console import Console

from unskew.evaluation.summary import bias_table
from unskew.schemas.biases import Bias
from unskew.serving.status import wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CURVES = {"position": "Slot", "row": "Row"}  # and what each runs over
MOST_PANELS, ACROSS = 12, 3
TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)


def text(biases: list[Bias]) -> str:
    console = Console(width=110, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(bias_table(biases))
    return captured.get()


def html(biases: list[Bias]) -> str:
    image = io.BytesIO()
    if _curves(biases):
        figure(biases).savefig(image, format="png", dpi=90)
    plot = base64.b64encode(image.getvalue()).decode()
    return TEMPLATES.get_template("fit.html").render(biases=biases, plot=plot, wording=wording)


def figure(biases: list[Bias]) -> Figure:
    """A panel for each curve, those with the most lists first."""
    from matplotlib.figure import Figure  # it takes half a second

    curves = _curves(biases)
    across, down = min(len(curves), ACROSS) or 1, -(-len(curves) // ACROSS) or 1
    panels = Figure(figsize=(4.6 * across, 3.1 * down), layout="constrained")
    for number, bias in enumerate(curves, 1):
        _draw(panels.add_subplot(down, across, number), bias)
    return panels


def _curves(biases: list[Bias]) -> list[Bias]:
    curves = (bias for bias in biases if bias.bias in CURVES and isinstance(bias.estimate, list))
    return sorted(curves, key=lambda bias: -bias.observations)[:MOST_PANELS]


def _draw(panel: Axes, bias: Bias) -> None:
    estimate, low, high = (np.array(values, float) for values in (bias.estimate, bias.low, bias.high))
    places, naive = np.arange(1, len(estimate) + 1), bias.details.get("naive", [])
    panel.fill_between(places, low, high, color="#1f62d0", alpha=0.15, linewidth=0, label="95% interval")
    panel.plot(places, estimate, color="#1f62d0", marker=".", label="Chance of being examined")
    if naive:
        panel.plot(places, naive, color="#c2610c", linestyle="--", label="Click rate")
    panel.set_title(f"{bias.key[:40]}: {bias.status}", loc="left", fontsize=10, parse_math=False)
    panel.set(xlabel=CURVES[bias.bias], ylabel="Relative to the first", ylim=(0, 1.15 * max(*estimate, *naive, 1)))
    panel.locator_params("x", integer=True)
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(fontsize=8, frameon=False)

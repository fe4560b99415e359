"""A panel for each measure, and a line for each arm."""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unskew.evaluation.loop.design import ARMS
from unskew.evaluation.loop.measures import TITLES

COLOURS = "000000 8a8a8a 0072b2 e69f00 009e73 cc79a7 d55e00 882255 999933 56b4e9 332288"


def plot(rounds: pl.DataFrame, path: Path, caption: str) -> None:
    """`rounds` has a row for each arm and round."""
    figure = Figure(figsize=(11, 5.2), layout="constrained")
    *panels, key = figure.subplots(2, 4).ravel()
    for panel, (measure, title) in zip(panels, TITLES.items(), strict=True):
        for (name, arm), colour in zip(ARMS.items(), COLOURS.split(), strict=True):
            if (own := rounds.filter(arm=name)).height:
                width = 1 if arm.policies or arm.shuffled_share else 2.2
                panel.plot(own["round"], own[measure], color=f"#{colour}", linewidth=width, label=arm.title)
        panel.set_title(title, fontsize=10, loc="left")
        panel.set_xlabel("Round", fontsize=8)
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        panel.tick_params(labelsize=8)
        panel.spines[["top", "right"]].set_visible(False)
    key.axis("off")
    key.legend(*panels[0].get_legend_handles_labels(), loc="center left", fontsize=9, frameon=False)
    figure.supxlabel(caption, fontsize=9)
    figure.savefig(path, dpi=90, metadata={"Software": None})

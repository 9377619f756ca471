"""A bar chart of the ratios. The same figures give the same bytes."""

from pathlib import Path
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from cases import MODES
from timing import Comparison

COLOURS = ("#2b6cb0", "#f0b35a")
THICKNESS = 0.38
STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "cardless",
}


def draw(comparisons: list[Comparison]) -> Figure:
    figure = Figure(figsize=(8, 1 + 0.24 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    keys: list[Any] = []
    for index, (mode, colour) in enumerate(zip(MODES, COLOURS, strict=True)):
        places = [row + (index - 0.5) * THICKNESS for row in range(len(comparisons))]
        ratios = [comparison.ratios(mode) for comparison in comparisons]
        # The bars start at 1, since a logarithmic axis has no 0.
        lengths = [median(samples) - 1 for samples in ratios]
        keys.append(axes.barh(places, lengths, THICKNESS, left=1, color=colour))
        least, greatest = list(map(min, ratios)), list(map(max, ratios))
        spreads = axes.hlines(places, least, greatest, color="#333333", linewidth=0.6)

    axes.axvline(1, color="#333333", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("The peer's time over ours")
    axes.set_yticks(range(len(comparisons)), [f"{each.case} / {each.peer}" for each in comparisons])
    axes.set_ylim(len(comparisons) - 0.5, -0.5)
    axes.tick_params(left=False)
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    labels = [*MODES, "least to greatest"]
    figure.legend([*keys, spreads], labels, loc="outside upper right", ncols=3, frameon=False)
    return figure


def write(comparisons: list[Comparison], file: Path) -> None:
    with matplotlib.rc_context(STYLE):
        draw(comparisons).savefig(file, format="svg", metadata={"Date": None, "Creator": None})

"""PSNR against SNR. Figures are made without pyplot, so no display or global state is touched."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..evaluation.result import Result
from ..formats.atomic import StrPath, replacing

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv"
_LEGEND_WIDTH = 70  # characters


def plain(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return text.replace("$", r"\$")


def label_axes(axes: Axes, x: str = "SNR (dB)", y: str = "PSNR (dB)") -> None:
    """Give axes the look that all figures share."""
    axes.set(xlabel=x, ylabel=y)
    axes.grid(color="0.9", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)


def draw(axes: Axes, curve: dict[float, float], **style: Any) -> Line2D:
    """Draw one curve, and return its line."""
    points = sorted(curve.items())
    style = {"markersize": 4, "linewidth": 1.4, **style}
    return axes.plot(*zip(*points, strict=True), **style)[0]


def overlay(results: Sequence[Result], labels: Sequence[str] | None = None) -> Figure:
    """Draw curves on one pair of axes, by default labelled with their method and setting."""
    labels = [textwrap.fill(text, _LEGEND_WIDTH) for text in labels or [r.label for r in results]]
    height = 4.2 + 0.2 * sum(1 + text.count("\n") for text in labels)
    figure = Figure(figsize=(6.4, height), layout="constrained")
    axes = figure.subplots()
    lines = [
        draw(
            axes, result.curve, color=COLOURS[i % len(COLOURS)], marker=_MARKERS[i % len(_MARKERS)]
        )
        for i, result in enumerate(results)
    ]
    figure.legend(lines, map(plain, labels), loc="outside lower center", frameon=False)
    label_axes(axes, y="Mean PSNR (dB)")
    return figure


def save(figure: Figure, path: StrPath) -> None:
    """Write a figure in the format of the file's ending."""
    with replacing(path) as file:
        figure.savefig(
            file, format=Path(path).suffix[1:].lower() or "png", dpi=170, bbox_inches="tight"
        )

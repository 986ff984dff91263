"""A score against SNR or ratio. Figures are made without pyplot, so no display is touched."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D

from ..evaluation.point import ratio_text
from ..evaluation.result import Result
from ..formats.atomic import StrPath, replacing
from .series import AXES, Series, find_score, pick_axis, series_of

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv"
_LEGEND_WIDTH = 70  # characters
_MOST_TICKS = 13
_BARS: dict[str, Any] = {"linewidth": 0.8, "capsize": 2, "alpha": 0.7}
_PUBLISHED: dict[str, Any] = {"linestyle": "--", "linewidth": 0.9, "markerfacecolor": "white"}
_TITLES = {
    "psnr_db": "Mean PSNR (dB)",
    "psnr_of_mean_mse_db": "PSNR of the mean MSE (dB)",
    "psnr_p5_db": "5th percentile of PSNR (dB)",
    "ssim": "SSIM",
    "ms_ssim": "MS-SSIM",
    "ms_ssim_db": "MS-SSIM (dB)",
    "outage_rate": "Outage rate",
    "lpips": "LPIPS (AlexNet)",
    "lpips_vgg": "LPIPS (VGG)",
}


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


def plot(
    results: Sequence[Result],
    labels: Sequence[str] | None = None,
    *,
    x: str | None = None,
    y: str = "psnr_db",
    error_bars: bool = True,
) -> Figure:
    """Draw results on one pair of axes, and return Matplotlib's figure.

    Args:
        results: Each gets a curve for each of its ratios or, against ratio, for each SNR. Those
            from `stjscc.published` are dashed, and their credit heads the legend.
        labels: For the first so many results. The others get their method and setting.
        x: "snr" or "ratio". By default the ratio if only that varies, and otherwise the SNR.
        y: Any score that all the results have, such as "ms_ssim_db" or a metric's name.
        error_bars: Whether to draw one standard error each way, where it is known.
    """
    if not results or len(labels or ()) > len(results):
        raise ValueError("give at least one result, and at most one label for each.")
    x, y = pick_axis(results, x), find_score(results, y)
    named = itertools.zip_longest(results, labels or ())
    curves = [curve for result, label in named for curve in series_of(result, x, y, label)]
    texts = [textwrap.fill(curve.label, _LEGEND_WIDTH) for curve in curves]
    credit = _credit(results)
    columns = 2 if len(texts) > 5 and max(map(len, texts)) < _LEGEND_WIDTH // 2 + 5 else 1
    rows = sum(1 + text.count("\n") for text in texts) / columns + credit.count("\n")
    figure = Figure(figsize=(6.4, 4.2 + 0.2 * rows), layout="constrained")
    axes, lines = figure.subplots(), []
    for curve, style in zip(curves, _styles(curves), strict=True):
        lines.append(draw(axes, curve.values, **style))
        if error_bars and (at := list(curve.errors)):
            heights, errors = [curve.values[each] for each in at], list(curve.errors.values())
            axes.errorbar(at, heights, errors, fmt="none", color=style["color"], **_BARS)
    legend = figure.legend(
        lines, map(plain, texts), loc="outside lower center", frameon=False, ncols=columns
    )
    legend.set_title(plain(credit), FontProperties(size=7))
    label_axes(axes, AXES[x], plain(_TITLES.get(y, y)))
    if x == "ratio":
        _mark_fractions(axes, sorted({ratio for curve in curves for ratio in curve.values}))
    return figure


def save(figure: Figure, path: StrPath) -> None:
    """Write a figure in the format of the file's ending."""
    with replacing(path) as file:
        figure.savefig(
            file, format=Path(path).suffix[1:].lower() or "png", dpi=170, bbox_inches="tight"
        )


def _styles(curves: list[Series]) -> Iterator[dict[str, Any]]:
    for index, curve in enumerate(curves):
        style = {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        yield style | (_PUBLISHED if curve.is_published else {"zorder": 3})


def _credit(results: Sequence[Result]) -> str:
    credits = dict.fromkeys(str(r.details["credit"]) for r in results if "credit" in r.details)
    return "\n".join(textwrap.fill(credit, 115, break_on_hyphens=False) for credit in credits)


def _mark_fractions(axes: Axes, ratios: list[float]) -> None:
    """Put ticks at the ratios, as far as their names have room."""
    ticks = ratios[:1]
    for ratio in ratios[1:]:
        if ratio - ticks[-1] >= (ratios[-1] - ratios[0]) / _MOST_TICKS:
            ticks.append(ratio)
    axes.set_xticks(ticks, map(ratio_text, ticks))

"""Figs. 3 and 4, with our curves and baselines over the published points."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..figures.curves import COLOURS, draw, label_axes, plain
from .measure import Measured
from .published import panels

_SCHEMES = {
    "multiplexing": ("Multiplexing", COLOURS[1]),
    "alamouti": ("Alamouti", COLOURS[0]),
    "ostbc-1/2": ("OSTBC, rate 1/2", COLOURS[0]),
    "ostbc-3/4": ("OSTBC, rate 3/4", COLOURS[2]),
}
_DIGITAL = "0.35"
_OURS: dict[str, Any] = {"linestyle": "-", "marker": "o", "markersize": 3}
_PAPER: dict[str, Any] = {"linestyle": "--", "marker": "s", "linewidth": 0.9, "mfc": "white"}
_PRACTICAL: dict[str, Any] = {"color": COLOURS[3], "linestyle": "-.", "marker": "^"}
_LINEAR: dict[str, Any] = {"linestyle": ":", "linewidth": 1.1}


def paper_figure(number: int, measured: Measured) -> Figure:
    """Draw one figure at the width of a two-column page. Colour is scheme, and line is source."""
    shown = [panel for panel in panels() if panel.figure == number]
    figure = Figure(figsize=(7.2, 4.0), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(shown)), shown, strict=True):
        link = panel.link
        if link in measured.separation:
            draw(axes, measured.separation[link].curve, color=_DIGITAL, **_OURS)
        if link in measured.digital:
            draw(axes, measured.digital[link].curve, **_PRACTICAL)
        draw(axes, panel.bpg, color=_DIGITAL, **_PAPER)
        for setting, published in panel.learned.items():
            colour = _SCHEMES[setting.code.name][1]
            draw(axes, published, color=colour, **_PAPER)
            for results, style in ((measured.linear, _LINEAR), (measured.learned, _OURS)):
                if setting in results:
                    draw(axes, results[setting].curve, color=colour, **style)
        label_axes(axes, y="PSNR (dB)" if panel is shown[0] else "")
        axes.set_xticks(panel.snrs)
        axes.set_title(rf"$N_t$ = {link.nt}, $N_r$ = {link.nr}, $\rho$ = {link.ratio}", fontsize=10)

    schemes = [_SCHEMES[setting.code.name] for setting in shown[0].learned]
    keys = [Line2D([], [], color=colour, linewidth=3, label=name) for name, colour in schemes]
    digital = "BPG (paper), HEVC (measured)" if measured.separation else "BPG"
    keys.append(Line2D([], [], color=_DIGITAL, linewidth=3, label=f"{digital} at capacity"))
    if measured.digital:
        keys.append(Line2D([], [], ms=4, label="HEVC + 5G LDPC + QAM (measured)", **_PRACTICAL))
    keys.append(Line2D([], [], color="black", ms=4, label="Bian et al., CIFAR-10", **_PAPER))
    scope = next(iter(measured.learned.values())).scope
    keys.append(Line2D([], [], color="black", label=plain(f"Measured, {scope}"), **_OURS))
    if measured.linear:
        keys.append(Line2D([], [], color="black", label="Linear KLT code", **_LINEAR))
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return figure

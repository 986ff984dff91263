"""The map of which scheme `auto` picks where."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import nn

from ..link.setting import AUTO, Setting
from ..models.card import card_of
from ..models.selection import choose, contests
from .curves import COLOURS, label_axes, plain

_STEP_DB = 0.25


def scheme_map(model: nn.Module) -> Figure:
    """Draw a bar for each link with rival schemes, coloured by the best one at each SNR."""
    curves = contests(card_of(model).trained_for)
    links = {Setting(AUTO, s.nt, s.nr, s.ratio): curve for s, curve in curves.items()}
    if not links:
        raise ValueError("these weights have no two schemes for the same antennas and ratio.")
    figure = Figure(figsize=(7, 1.2 + 0.45 * len(links)), layout="constrained")
    axes = figure.subplots()
    colours: dict[str, str] = {}
    links = dict(sorted(links.items(), key=lambda e: (e[0].nt, e[0].ratio, e[0].nr)))
    for row, (link, curve) in enumerate(links.items()):
        snrs = np.arange(min(curve), max(curve), _STEP_DB)
        winners = np.array([choose(model, link, snr).label for snr in snrs])
        starts = np.flatnonzero(winners != ["", *winners[:-1]])
        for start, end in zip(starts, [*snrs[starts[1:]], max(curve)], strict=True):
            colour = colours.setdefault(winners[start], COLOURS[len(colours) % len(COLOURS)])
            axes.barh(row, end - snrs[start], 0.7, snrs[start], color=colour)
    label_axes(axes, x="Mean SNR (dB)", y="")
    axes.set_yticks(range(len(links)), [f"{s.nt}×{s.nr}, ρ = {s.ratio}" for s in links])
    axes.set_axisbelow(True)
    axes.invert_yaxis()
    patches = [Patch(color=colour, label=plain(name)) for name, colour in colours.items()]
    figure.legend(handles=patches, loc="outside upper center", ncols=4, frameon=False)
    return figure

"""The published curves of Figs. 3 and 4.

`published.csv` was read off the plots of C. Bian, Y. Shao, H. Wu and D. Gündüz (SPAWC 2023), to
about ±0.03 dB. It has their 60 learned points, and their BPG baseline where it is within the plot.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from importlib.resources import files

from ..link.setting import Setting

Curve = dict[float, float]
"""Mean PSNR by SNR, both in dB."""


@dataclass(frozen=True)
class Panel:
    """The curves that share antennas and ratio: one for each scheme, and BPG at capacity."""

    figure: int
    learned: dict[Setting, Curve]
    bpg: Curve

    @property
    def link(self) -> Setting:
        """The panel's antennas and ratio, as the setting that multiplexes over them."""
        return next(setting for setting in self.learned if setting.scheme == "multiplexing")

    @property
    def snrs(self) -> list[float]:
        """The SNRs plotted."""
        return list(self.learned[self.link])


def panels() -> list[Panel]:
    """Return the three panels of Fig. 3 and the two of Fig. 4."""
    text = files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    found: dict[tuple[int, int, int, Fraction], dict[str, Curve]] = defaultdict(dict)
    for row in csv.DictReader(text.splitlines()):
        curves = found[int(row["figure"]), int(row["nt"]), int(row["nr"]), Fraction(row["ratio"])]
        curves.setdefault(row["scheme"], {})[float(row["snr_db"])] = float(row["psnr_db"])
    return [
        Panel(
            figure,
            bpg=curves.pop("bpg-capacity"),
            learned={Setting(scheme, nt, nr, ratio): curve for scheme, curve in curves.items()},
        )
        for (figure, nt, nr, ratio), curves in found.items()
    ]


def learned_curves() -> dict[Setting, Curve]:
    """Return the paper's 60 points: 12 settings at five SNRs each."""
    return {setting: curve for panel in panels() for setting, curve in panel.learned.items()}

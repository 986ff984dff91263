"""Others' published curves, to draw beside results that were measured in the same way.

`literature.csv` has mean PSNRs over AWGN, with a column for each ratio.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from importlib.resources import files
from pathlib import Path

from ..evaluation.point import Point
from ..evaluation.result import Result
from ..figures.series import held_fixed, pick_axis
from ..link.records import ChannelRecord
from .published import panels

_KODAK_PHOTOS = 24
_CREDITS = {
    "kodak": "Dashed: read off the authors' plots in github.com/wsxtyrdd/NTSCC_plus, KeYang8/WITT "
    "and semcomm/SwinJSCC, and interpolated to these ratios. Allow ±0.3 dB.",
    "cifar10": "Dashed: the validation targets in the public code of DeepJSCC-l++, by C. Bian, "
    "Y. Shao and D. Gündüz (2023). Which split they score is unconfirmed.",
}
_PAPER = "Dashed: read off the plots of C. Bian, Y. Shao, H. Wu and D. Gündüz (SPAWC 2023)."


def published(
    results: Sequence[Result], names: Iterable[str] = (), *, x: str | None = None
) -> list[Result]:
    """Return the published curves for the same images, channel and antennas as any of the results.

    Args:
        results: Measured on Kodak's 24 photos or on CIFAR-10's test images.
        names: Keep only these, such as "bpg-ldpc" and "witt".
        x: The axis that `stjscc.plot` will get. Against "snr" the curves keep the results'
            ratios, and against "ratio" their SNRs.
    """
    x, found = pick_axis(results, x), []
    for name, antennas, curve in (*_over_awgn(), *_over_fading()):
        alike = [r for r in results if _conditions(r) == (curve.data, curve.channel, antennas)]
        fixed = {held_fixed(point, x) for result in alike for point in result.points}
        if points := [point for point in curve.points if held_fixed(point, x) in fixed]:
            found.append((name, replace(curve, points=points)))
    if not found:
        raise ValueError(
            "no published curve has these results' images, channel and "
            f"{'ratio' if x == 'snr' else 'SNR'}. There are some for Kodak's 24 photos over AWGN "
            "at 10 dB, and for CIFAR-10's test images over AWGN at 7 dB or in the paper's settings."
        )
    wanted, known = {name.lower() for name in names}, dict.fromkeys(name for name, _ in found)
    if unknown := wanted - known.keys():
        raise ValueError(f"{min(unknown)} is not among the curves that match: {', '.join(known)}.")
    return [curve for name, curve in found if name in (wanted or known)]


def _conditions(result: Result) -> tuple[str | None, ChannelRecord, tuple[int, int] | None]:
    data = result.data
    if "kodak" in Path(data or "").name.lower():
        data = "kodak" if result.images == _KODAK_PHOTOS else None
    elif data != "bundled":  # of all paths, only CIFAR-10's has a test split
        data = "cifar10" if result.split == "test" else None
    link = result.setting
    return data, result.channel, (link.nt, link.nr) if link else None


def _over_awgn() -> Iterator[tuple[str, tuple[int, int], Result]]:
    text = files(__package__).joinpath("literature.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        data, name, method, snr = (row.pop(key) for key in ("data", "name", "method", "snr_db"))
        points = [
            Point(float(snr), float(v), ratio=float(Fraction(r))) for r, v in row.items() if v
        ]
        credit = {"credit": _CREDITS[data]}
        yield name, (1, 1), Result(points, method, None, {"awgn": True}, data, details=credit)


def _over_fading() -> Iterator[tuple[str, tuple[int, int], Result]]:
    merged: dict[tuple[str, int, int], list[Point]] = {}
    for panel in panels():
        link = panel.link
        curves = {s.name: curve for s, curve in panel.learned.items()} | {"bpg-capacity": panel.bpg}
        for name, curve in curves.items():
            points = [Point(snr, db, ratio=float(link.ratio)) for snr, db in curve.items()]
            merged.setdefault((name, link.nt, link.nr), []).extend(points)
    for (name, nt, nr), points in merged.items():
        method = f"Bian et al., {name.replace('bpg-capacity', 'BPG at capacity')} {nt}×{nr}"
        yield name, (nt, nr), Result(points, method, data="cifar10", details={"credit": _PAPER})

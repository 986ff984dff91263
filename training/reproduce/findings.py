"""The paper's conclusions, as tests on a set of curves."""

import zlib
from dataclasses import dataclass
from itertools import pairwise

from ..data.splits import Images
from ..link.setting import Setting
from .published import Curve, panels

_ENOUGH = 2000  # images
_CIFAR_CRC = 0xA3F5346B  # of so many of its test images


@dataclass(frozen=True)
class Finding:
    """A claim, whether it holds (None if a curve is missing), and the numbers that decide it."""

    claim: str
    holds: bool | None
    evidence: str


def why_not_comparable(images: Images) -> str | None:
    """Return why scores on these images cannot judge the paper's findings, if they cannot."""
    if len(images) < _ENOUGH:
        return f"that takes {_ENOUGH:,} of CIFAR-10's test images, not {len(images):,}"
    is_cifar = images.split == "test"
    if not (
        is_cifar and zlib.crc32(images.pixels[:_ENOUGH].contiguous().numpy().data) == _CIFAR_CRC
    ):
        return "these are not CIFAR-10's test images"
    return None


def check_findings(curves: dict[Setting, Curve]) -> list[Finding]:
    """Judge one claim for each panel, by how far multiplexing is ahead of the best other scheme."""
    claims = (
        ("Diversity wins at Nt = 2, Nr = 1", _behind),
        ("At Nt = 2, Nr = 2 multiplexing overtakes diversity near 16 dB (15 to 17)", _crosses),
        ("Multiplexing wins at Nt = 2, Nr = 4", _ahead),
        ("Multiplexing wins at Nt = 3, ratio 1/8", _ahead),
        ("Multiplexing does not win at Nt = 3, ratio 5/24", _behind),
    )
    findings = []
    for panel, (claim, test) in zip(panels(), claims, strict=True):
        if not panel.learned.keys() <= curves.keys():
            findings.append(Finding(claim, None, "a curve is missing"))
            continue
        others = [curves[setting] for setting in panel.learned if setting != panel.link]
        lead = {s: curves[panel.link][s] - max(other[s] for other in others) for s in panel.snrs}
        evidence = ", ".join(f"{db:+.2f}" for db in lead.values())
        evidence = f"multiplexing leads by {evidence} dB at {min(lead):g} to {max(lead):g} dB"
        evidence += "".join(f"; crossing at {snr:.1f} dB" for snr in _crossings(lead))
        findings.append(Finding(claim, test(lead), evidence))
    return findings


def _ahead(lead: Curve) -> bool:
    return min(lead.values()) > 0


def _behind(lead: Curve) -> bool:
    return max(lead.values()) < 0


def _crosses(lead: Curve) -> bool:
    crossings = _crossings(lead)
    return lead[min(lead)] < 0 and len(crossings) == 1 and 15 <= crossings[0] <= 17


def _crossings(lead: Curve) -> list[float]:
    return [
        x0 + (x1 - x0) * y0 / (y0 - y1)
        for (x0, y0), (x1, y1) in pairwise(lead.items())
        if (y0 < 0) != (y1 < 0)
    ]

"""What the compact model is told about the link.

A link outside of what a head has `seen` in training is described as the nearest one inside, where
the network is sound. A better channel then still leaves less noise, and quality still rises.
"""

import math

import torch
from torch import Tensor

from ...link.setting import Coverage, Setting

LINK_FEATURES = 2

_LUCKY_DRAW_DB = 8  # few channel draws are further above their mean


def link_features(setting: Setting, snr_db: Tensor, seen: Coverage) -> Tensor:
    """Describe a link by a symbol's mean SNR after combining, and by how much that fades."""
    combined_db = (snr_db + _array_gain_db(setting)).clamp(*_combined_range(seen))
    known = [_fading(each) for each in seen or [setting]]
    fading = min(max(_fading(setting), min(known)), max(known))
    return torch.stack([(combined_db - 14) / 5, torch.full_like(snr_db, fading)], 1)


def error_features(unknown: Tensor, seen: Coverage) -> Tensor:
    """Describe the equaliser's errors by their log variances and their correlations."""
    spread = unknown.diagonal(dim1=1, dim2=2).sqrt()
    correlation = unknown / (spread[:, :, None] * spread[:, None])
    least = (1 + 10 ** ((_combined_range(seen)[1] + _LUCKY_DRAW_DB) / 10)) ** -0.5
    return torch.cat([spread.clamp(min=least).log() * (4 / 3) + 2, correlation.flatten(1)], 1)


def surplus(setting: Setting, snr_db: Tensor, seen: Coverage) -> Tensor:
    """Return by what factor a link's mean SNR exceeds the best that a head has seen, or else 1."""
    return 10 ** ((snr_db + _array_gain_db(setting) - _combined_range(seen)[1]).clamp(min=0) / 10)


def _array_gain_db(setting: Setting) -> float:
    return 10 * math.log10(setting.nr / setting.code.rate)


def _fading(setting: Setting) -> float:
    return 2 / math.sqrt(setting.nt * setting.nr) - 1


def _combined_range(seen: Coverage) -> tuple[float, float]:
    ends = [snr_db + _array_gain_db(setting) for setting, snrs in seen.items() for snr_db in snrs]
    return min(ends, default=-math.inf), max(ends, default=math.inf)

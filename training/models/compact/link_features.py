"""What both ends know of a link, as a few numbers for the network.

They follow from the gains that a block's real values meet, and not from the scheme's name or the
channel's kind. So links that are alike are told alike, and a new kind of channel needs no new code.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .... import fast
from ...link.channel import Channel
from ...link.setting import Setting
from ...link.statistics import typical_channels
from ..beams import beams

_KNOTS = (-4, 6, 16, 28), (4, 8, 12, 24, 48, 96)  # of the SNR in dB, and of the count

FEATURES = 10 + sum(map(len, _KNOTS))

_MIDDLE_DB, _SPREAD_DB = 14, 8
_USES = 384  # of a typical thumbnail
_DEEPEST = 1e-3  # of a block's mean gain; a weaker direction counts as lost


class Modes(NamedTuple):
    """The eigenvectors of H_effᵀ H_eff in a sample of the channel, and their SNRs at 0 dB.

    Attributes:
        gains: (draws, G, size), for blocks of `size` real values. It is 2 for an orthogonal code.
        directions: (draws, G, size, size).
    """

    gains: Tensor
    directions: Tensor


@lru_cache(32)
def modes(setting: Setting, channel: Channel) -> Modes:
    """Return a link's modes, as if the receiver knew H exactly."""
    code = setting.code
    H = typical_channels(setting, replace(channel, pilots=None), 0.0, _USES)
    H_eff = fast.effective_channel(code, H if H.ndim == 4 else H[:, None])
    H_eff = H_eff[..., :2] if code.is_orthogonal else H_eff
    gains, directions = torch.linalg.eigh(H_eff.mT @ H_eff / setting.nt)
    return Modes(gains.clamp(min=1e-9), directions)


@lru_cache(1024)
def statistics(setting: Setting, channel: Channel, device: torch.device) -> Tensor:
    """Return the features but for the SNR and the latent's length. The first is the gain in dB."""
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        return describe(modes(setting, channel).gains, beams(setting, channel)).to(device)


def describe(gains: Tensor, beams: int) -> Tensor:
    """Return those from the gains of a link's modes."""
    mean = gains.mean(2, keepdim=True)
    mean_db, relative_db = _db(mean), _db((gains / mean).clamp(min=_DEEPEST))
    coupled = min(4, gains.shape[2] // 2 // beams)
    features: list[Tensor | float] = [
        mean_db.mean(),
        relative_db.amin(2).mean() / 15,
        relative_db.mean() / 10,
        _db(mean.mean(1)).std() / 3,  # the fading from image to image
        mean_db.std(1, correction=0).mean() / 3,  # and within one
        *(coupled == streams for streams in (2, 3, 4)),
        math.log2(beams),
    ]
    return torch.tensor([float(each) for each in features])


def link_features(statistics: Tensor, combined_db: Tensor, count: Tensor) -> Tensor:
    """Return (B, FEATURES) for the mean SNR after combining, and `count` values in a patch.

    These two come first. They come again as hat functions, so that a linear layer can treat each
    part of their ranges on its own.
    """
    octaves = count.flatten().to(combined_db).log2()
    told = torch.stack([(combined_db - _MIDDLE_DB) / _SPREAD_DB, octaves - 4], 1)
    hats = _hats(combined_db, _KNOTS[0]), _hats(octaves, [math.log2(n) for n in _KNOTS[1]])
    return torch.cat([told, statistics[..., 1:].expand(len(count), -1), *hats], 1)


def usable_db(link: Tensor) -> Tensor:
    """Return the mean SNR after combining, less what interference takes, from `link_features`."""
    return _SPREAD_DB * link[..., :1] + _MIDDLE_DB + 20 * link[..., 3:4]


def _hats(x: Tensor, knots: Sequence[float]) -> Tensor:
    """Return the weights of linear interpolation between knots."""
    ramps = torch.stack([((x - a) / (b - a)).clamp(0, 1) for a, b in pairwise(knots)], 1)
    return functional.pad(ramps, (1, 0), value=1) - functional.pad(ramps, (0, 1))


def _db(power: Tensor) -> Tensor:
    return 10 * power.log10()

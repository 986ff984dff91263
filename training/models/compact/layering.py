"""Where an ordered latent goes when streams interfere: in layers, the most useful values first.

Each stream takes one run of the values, so the first layer shares its channel uses only with
fainter ones. In two streams over two uses, the first two layers are then rotated into

    [ a + c   -b* + d* ]
    [ b + d    a* - c* ] / √2

which is Alamouti's code of (a, b), with one of (c, d) on top. A poor link can leave the second
silent and have diversity, and a good one can fill it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ...link.channel import Channel
from ...link.setting import Setting
from ..beams import beams, deal

_MOST_PAIRED = 3  # streams; with more, the blocks to solve grow large


class Layering(NamedTuple):
    """An orthogonal map from a patch's latent to what it sends.

    Attributes:
        order: Which value comes to each place, (count,).
        rotation: Then applied to each group of places, (groups, size, size). Errors in different
            groups are independent.
    """

    order: Tensor
    rotation: Tensor


def has_whole_blocks(setting: Setting) -> bool:
    """Say whether values that interfere always belong to one patch."""
    code = setting.code
    return setting.has_grid and (code.is_orthogonal or setting.values_per_patch % (2 * code.m) == 0)


def layering(setting: Setting, channel: Channel, device: torch.device) -> Layering:
    """Return the layering for a link. Do not write to it."""
    is_layered = has_whole_blocks(setting) and not setting.code.is_orthogonal
    streams = setting.code.m if is_layered else 1
    if streams == 1 or beams(setting, channel) > 1:
        size = 1
    elif setting.name == "multiplexing" and streams <= _MOST_PAIRED:
        size = 4 * streams
    else:
        size = 2 * streams
    return _layering(setting.values_per_patch, streams, size, device)


@lru_cache(1024)
def _layering(count: int, streams: int, size: int, device: torch.device) -> Layering:
    with torch.inference_mode(False):
        rotation = torch.eye(size, dtype=torch.float64).repeat(math.ceil(count / size), 1, 1)
        if size == 4 * streams:
            first = torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0]])
            second = torch.tensor([[0.0, 0, 0, 0], [0, 0, 0, 0], [0, 0, -1, 1], [1, -1, 0, 0]])
            conjugate = torch.tensor([1.0, -1]).diag()
            pair = first.kron(torch.eye(2)) + second.kron(conjugate)  # of (a, c, b, d)
            places = torch.arange(size).view(2, -1)[:, :4].flatten()
            rotation[: count // size, places[:, None], places] = pair.double() / math.sqrt(2)
        return Layering(deal(torch.arange(count), streams).to(device), rotation.to(device))

"""A link that has only room for coarse detail sends a smaller picture, which has fewer blocks."""

import math

import torch
from scipy.fft import dctn, idctn
from torch import Tensor

from ...link.setting import Size
from .transform import BLOCK


def halved(size: Size, times: int) -> Size:
    """Return a size after so many halvings, rounded up."""
    return -(-size[0] >> times), -(-size[1] >> times)


def blocks_of(size: Size) -> Size:
    """Return the grid of blocks that covers a size."""
    return -(-size[0] // BLOCK), -(-size[1] // BLOCK)


def resize(images: Tensor, size: Size) -> Tensor:
    """Cut off or pad the images' DCT. No other way there and back leaves less error."""
    if images.shape[2:] == size:
        return images
    waves = dctn(images.float().cpu().numpy(), axes=(2, 3), norm="ortho")
    waves *= math.sqrt(math.prod(size) / math.prod(images.shape[2:]))
    return torch.from_numpy(idctn(waves, s=size, axes=(2, 3), norm="ortho", overwrite_x=True))

"""Losses that take the place of a recipe's own."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..evaluation.metrics import scales_within, similarities

Loss = Callable[[Tensor, Tensor], Tensor]
"""Takes the sent and received images, (B, 3, H, W), and gives a value for each or their mean."""


def mse(sent: Tensor, received: Tensor) -> Tensor:
    """Return each image's mean squared error."""
    return (received - sent).square().mean((1, 2, 3))


def floored_log(errors: Tensor) -> Tensor:
    """The floor is about the error of rounding to 8 bits, below which nothing is gained."""
    return (errors + 1e-6).log()


def log_mse(sent: Tensor, received: Tensor) -> Tensor:
    """Return its logarithm, whose mean is the mean PSNR but for sign and scale."""
    return floored_log(mse(sent, received))


def ms_ssim(sent: Tensor, received: Tensor) -> Tensor:
    """Return 1 - MS-SSIM, over the scales that fit: two in 32 pixels, and all five from 161."""
    if not (scales := scales_within(sent)):
        raise ValueError(f"ms-ssim needs 11 pixels a side, not {min(sent.shape[2:])}.")
    return 1 - similarities(255 * sent, 255 * received, scales, floor=1e-4)[1]


LOSSES: dict[str, Loss] = {"mse": mse, "log-mse": log_mse, "ms-ssim": ms_ssim}


def loss_name(given: str) -> str:
    """Return a built-in loss's name as a run records it."""
    if (name := given.lower().replace("_", "-")) not in LOSSES:
        raise ValueError(f"unknown loss {given!r}. Choose from: {', '.join(LOSSES)}.")
    return name


def for_each_image(loss: Loss) -> Loss:
    """Return a loss that works in float32, and gives every image a value."""

    def terms(sent: Tensor, received: Tensor) -> Tensor:
        with torch.autocast(sent.device.type, enabled=False):
            values = loss(sent, received.float())
        if not isinstance(values, Tensor) or values.numel() not in (1, len(sent)):
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(
                f"a loss must give a tensor with one value, or one for each image, not {found}."
            )
        return values.flatten().expand(len(sent))

    return terms

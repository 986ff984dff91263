"""What training and evaluation ask of a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor, nn

from ...fast.channel import SNR
from ..setting import Setting, Size


class Model(Protocol):
    """Any `nn.Module` with these two methods can be trained and evaluated."""

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        """Turn (B, 3, H, W) images in [0, 1] into antenna samples S, (B, Nt, k)."""

    def receive(self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size) -> Tensor:
        """Rebuild images of (height, width) pixels from Y, (B, Nr, k), and H, (B, Nr, Nt)."""


def as_model(module: nn.Module) -> Model:
    """Refuse anything that is not a module with the two methods."""
    methods = (getattr(module, name, None) for name in ("transmit", "receive"))
    if not isinstance(module, nn.Module) or not all(map(callable, methods)):
        raise TypeError(
            f"a model is an nn.Module with transmit and receive methods, "
            f"which {type(module).__name__} is not."
        )
    return module  # type: ignore[return-value]


def device_of(module: nn.Module) -> torch.device:
    """Return where a model's tensors are."""
    return next((t.device for t in (*module.parameters(), *module.buffers())), torch.device("cpu"))


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Turn off gradients and training mode, then leave each layer as it was."""
    modes = [(layer, layer.training) for layer in model.modules()]
    try:
        if any(mode for _, mode in modes):  # setting hundreds of modes takes milliseconds
            model.eval()
        with torch.no_grad():
            yield
    finally:
        for layer, mode in modes:
            if layer.training != mode:
                layer.training = mode


def check_images(images: Tensor, *, values: bool = True) -> None:
    """Refuse images in another layout or, if `values`, in another range."""
    expected = "images must be a float tensor of shape (B, 3, H, W) with values in [0, 1]"
    if images.ndim != 4 or images.shape[1] != 3 or not images.numel():
        raise ValueError(f"{expected}, not of shape {tuple(images.shape)}.")
    if not images.is_floating_point():
        raise ValueError(f"{expected}, not {images.dtype}.")
    if values:
        low, high = map(float, images.detach().aminmax())
        if not (low >= -1e-3 and high <= 1 + 1e-3):  # resampling leaves rounding errors
            raise ValueError(f"{expected}, not from {low:g} to {high:g}.")


def check_signal(S: Tensor, setting: Setting, size: Size) -> None:
    """Refuse a transmission that takes more bandwidth or power than the setting grants."""
    nt, k = setting.nt, setting.channel_uses(size)
    if S.ndim != 3 or not S.is_complex() or S.shape[1] != nt or S.shape[2] > k:
        raise ValueError(
            f"transmit must return complex (B, {nt}, k) samples with k at most {k} for "
            f"{setting}, not {S.dtype} {tuple(S.shape)}."
        )
    power = float(S.detach().abs().square().mean((1, 2)).max())
    if power > 1.001:
        raise ValueError(
            f"transmit sent an image with {power:.3g} times the allowed power, ‖S‖² = Nt k. "
            "Use fast.normalize_power before fast.encode."
        )

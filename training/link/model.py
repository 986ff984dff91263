"""What a link asks of a model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from ...fast.channel import SNR
from .channel import Channel
from .precoding import Importance
from .setting import Setting, Size


class Model(Protocol):
    """Any `nn.Module` with these two methods can be trained and evaluated."""

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        """Turn (B, 3, H, W) images in [0, 1] into antenna samples S, (B, Nt, k)."""

    def receive(self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size) -> Tensor:
        """Rebuild images of (height, width) pixels from Y, (B, Nr, k), and H, (B, Nr, Nt)."""


@runtime_checkable
class Compilable(Protocol):
    """A model whose training can be compiled."""

    def repeated_layers(self) -> list[nn.Module]:
        """Return the layers that are worth compiling."""


@runtime_checkable
class HasHiddenMatrices(Protocol):
    """A model that trains with Muon, and can be stored in 8 bits."""

    def hidden_matrices(self) -> list[Tensor]:
        """Return the 2-D weights that map features to features."""


@runtime_checkable
class ChannelAware(Protocol):
    """A model that codes for the channel's statistics."""

    def for_channel(self, channel: Channel) -> nn.Module:
        """Return the same weights, told them."""


@runtime_checkable
class RanksStreams(Protocol):
    """A model that tells a transmitter that knows H how much each row of S matters."""

    def stream_importance(self, setting: Setting) -> Importance:
        """Return what an error costs on each stream, or None for equal power on their beams."""


@runtime_checkable
class HasDigitalPart(Protocol):
    """A model that knows when its bits did not arrive."""

    def receive_with_losses(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size
    ) -> tuple[Tensor, Tensor]:
        """Return what `receive` does, and for each image whether they were lost."""


@runtime_checkable
class Dispatcher(Protocol):
    """A model that hands some pictures to another."""

    def for_size(self, size: Size) -> nn.Module:
        """Return the model for pictures of (height, width) pixels."""


def for_size(model: nn.Module, images: Tensor) -> nn.Module:
    """Return the model that will really send some (..., H, W) images."""
    size = images.shape[-2], images.shape[-1]
    return model.for_size(size) if isinstance(model, Dispatcher) else model


def for_channel(model: nn.Module, channel: Channel) -> nn.Module:
    """Tell a model the channel's statistics, if it has a use for them."""
    return model.for_channel(channel) if isinstance(model, ChannelAware) else model


def stream_importance(model: nn.Module, setting: Setting) -> Importance:
    """Return how much each of a model's streams matters. Unless it says, all count alike."""
    streams = setting.code.streams
    if not isinstance(model, RanksStreams):
        return [1.0] * streams
    if (given := model.stream_importance(setting)) is None:
        return None
    weights = [float(weight) for weight in given]
    if len(weights) != streams or not all(0 <= w < math.inf for w in weights) or not weights[0]:
        raise ValueError(
            f"stream_importance must return None or {streams} weights for {setting}, none "
            f"negative and the first above 0, not {weights}."
        )
    return weights


def repeated_layers(model: nn.Module) -> list[nn.Module]:
    """Return the layers that a model wants compiled, if any."""
    return model.repeated_layers() if isinstance(model, Compilable) else []


def hidden_matrices(model: nn.Module) -> list[Tensor]:
    """Return a model's hidden matrices, if it names any."""
    return model.hidden_matrices() if isinstance(model, HasHiddenMatrices) else []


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
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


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

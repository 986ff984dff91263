"""A training step's draws, and its forward pass."""

import torch
from torch import Tensor, nn

from ..link.channel import Channel
from ..link.draws import BatchDraws
from ..link.realisation import Realisation, realise
from ..link.setting import Setting
from ..link.simulate import Link, simulate
from .losses import Loss, mse


class EndToEnd(nn.Module):
    """`simulate` as the one module that torch can distribute."""

    def __init__(self, model: nn.Module, channel: Channel, loss: Loss | None = None) -> None:
        super().__init__()
        self.model, self.channel = model, channel
        self.loss = loss
        self._checked: set[Setting] = set()

    def draw(
        self,
        images: Tensor,
        setting: Setting,
        snrs: tuple[float, float],
        generator: torch.Generator,
    ) -> list[Tensor]:
        """Return each image's SNR, and its realisation of the channel."""
        snr_db = images.new_empty(len(images)).uniform_(*snrs, generator=generator)
        k = setting.channel_uses((images.shape[2], images.shape[3]))
        draws = BatchDraws(generator, len(images))
        return [snr_db, *realise(self.channel, setting, snr_db, k, draws)]

    def forward(
        self, setting: Setting, images: Tensor, snr_db: Tensor, *drawn: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each image's term of the loss and its mean squared error, by default the same."""
        link, is_new = Link(setting, snr_db, self.channel), setting not in self._checked
        (reception,) = simulate(self.model, link, images, [Realisation(*drawn)], check=is_new)
        self._checked.add(setting)
        errors = mse(images, reception.images.float())
        return self.loss(images, reception.images) if self.loss else errors, errors

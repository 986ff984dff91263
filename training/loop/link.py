"""A training step's forward pass."""

import torch
from torch import Tensor, nn

from ... import fast
from ..channel import Channel
from ..models.interface import as_model, check_signal
from ..setting import Setting
from .team import Team


class EndToEnd(nn.Module):
    """Transmitter, explicit channel and receiver as the one module that torch can distribute.

    Every process draws for the whole batch and keeps its share, so that the number of processes
    does not change what the model learns.
    """

    def __init__(self, model: nn.Module, channel: Channel, team: Team) -> None:
        super().__init__()
        self.model, self.channel, self.team = model, channel, team
        self._checked: set[Setting] = set()

    def forward(
        self, images: Tensor, setting: Setting, snrs: tuple[float, float], draws: torch.Generator
    ) -> Tensor:
        """Return the mean squared error of each image in this process's share."""
        model, share, device = as_model(self.model), self.team.share, images.device
        count, size = len(images), (images.shape[2], images.shape[3])
        snr_db = share(torch.empty(count, device=device).uniform_(*snrs, generator=draws))
        H = share(fast.draw_channel(setting.nr, setting.nt, draws, batch=[count], device=device))
        H = self.channel.fade(H)
        images = share(images).contiguous()

        S = model.transmit(images, setting, snr_db)
        if setting not in self._checked:  # once, since it waits for the device
            check_signal(S, setting, size)
            self._checked.add(setting)
        noise = share(fast.draw_noise((count, setting.nr, S.shape[2]), draws, device=device))
        Y = fast.apply_channel(S, H, snr_db, noise)
        if pilots := self.channel.pilots:
            noise = share(fast.draw_noise((count, setting.nr, pilots), draws, device=device))
            Y, H = self.channel.as_known(Y, H, snr_db, noise)
        received = model.receive(Y, H, setting, snr_db, size=size)
        return (received.float() - images).square().mean((1, 2, 3))

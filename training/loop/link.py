"""A training step's draws, and its forward pass."""

import torch
from torch import Tensor, nn

from ... import fast
from ..channel import Channel
from ..models.interface import as_model, check_signal
from ..setting import Setting


def draw_link(
    images: Tensor,
    setting: Setting,
    snrs: tuple[float, float],
    channel: Channel,
    generator: torch.Generator,
) -> list[Tensor]:
    """Return each image's SNR, H and noise, and the noise on its pilots if it has any."""
    count, device = len(images), images.device
    snr_db = torch.empty(count, device=device).uniform_(*snrs, generator=generator)
    H = fast.draw_channel(setting.nr, setting.nt, generator, batch=[count], device=device)
    lengths = setting.channel_uses((images.shape[2], images.shape[3])), channel.pilots
    noises = [
        fast.draw_noise((count, setting.nr, n), generator, device=device) for n in lengths if n
    ]
    return [snr_db, channel.fade(H), *noises]


class EndToEnd(nn.Module):
    """Transmitter, explicit channel and receiver as the one module that torch can distribute."""

    def __init__(self, model: nn.Module, channel: Channel) -> None:
        super().__init__()
        self.model, self.channel = model, channel
        self._checked: set[Setting] = set()

    def forward(
        self,
        setting: Setting,
        images: Tensor,
        snr_db: Tensor,
        H: Tensor,
        noise: Tensor,
        pilot_noise: Tensor | None = None,
    ) -> Tensor:
        """Return the mean squared error of each image, for what `draw_link` has drawn."""
        model, size = as_model(self.model), (images.shape[2], images.shape[3])
        S = model.transmit(images, setting, snr_db)
        if setting not in self._checked:  # once, since it waits for the device
            check_signal(S, setting, size)
            self._checked.add(setting)
        Y = fast.apply_channel(S, H, snr_db, noise[..., : S.shape[2]])
        Y, H = self.channel.as_known(Y, H, snr_db, pilot_noise)
        received = model.receive(Y, H, setting, snr_db, size=size)
        return (received.float() - images).square().mean((1, 2, 3))

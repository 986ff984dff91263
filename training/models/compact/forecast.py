"""The quality to expect on a link, by which `auto` chooses a scheme without sending anything."""

import torch
from torch import Tensor, nn

from .link_features import FEATURES


class Forecast(nn.Module):
    """A regression of an image's log MSE on the link, and on the errors that its draw leaves."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(FEATURES + 3, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 1)
        )

    def forward(self, link: Tensor, errors: Tensor, weights: Tensor) -> Tensor:
        """Take (B, n) error variances along the link's modes, whose `weights` add up to 1."""
        mean, root, log = ((weights * each).sum(1) for each in (errors, errors**0.5, errors.log()))
        summary = torch.stack([mean.log(), 2 * root.log(), log], 1) / 3 + 1
        with torch.autocast(link.device.type, enabled=False):
            return self.layers(torch.cat([link, summary], 1))[:, 0] * 2 - 7

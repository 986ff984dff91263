"""Folding as the first compact network has it: for orthogonal codes, with layers in each head."""

import math

import torch
from torch import Tensor, nn

from ..blocks import GridConv, zeroed
from ..compact.folding import fold
from ..patches import COEFFICIENTS
from .link_features import LINK_FEATURES


def foldable(values: int) -> int:
    """Return how many of a patch's values should carry two more."""
    return max(0, min(values // 4, (COEFFICIENTS - values) // 2))


class Folding(nn.Module):
    """Both ends' layers for folding into the last values of each patch."""

    def __init__(self, values: int, width: int) -> None:
        super().__init__()
        self.values, self.count = values, foldable(values)
        extra = 2 * self.count
        self.log_frequency = nn.Parameter(torch.full((self.count,), math.log(7)))
        self.log_gain = zeroed(nn.Linear(LINK_FEATURES, 1))
        self.from_coefficients = zeroed(GridConv(COEFFICIENTS, extra))
        self.from_tokens = zeroed(nn.Linear(width, extra))
        self.to_coefficients = zeroed(GridConv(extra, COEFFICIENTS))
        self.to_tokens = zeroed(nn.Linear(extra, width))
        self._unfolded: Tensor | None = None
        with torch.no_grad():
            # It starts on the first coefficients that do not fit, from about 18 dB after combining.
            self.from_coefficients.weight[:, values : values + extra, 1, 1] = 2 * torch.eye(extra)
            self.log_gain.weight[0, 0], self.log_gain.bias[0] = 3, -2.5

    @property
    def frequency(self) -> Tensor:
        """ω, which is stored with the weights but takes no gradient.

        Early in a run folding only adds noise. Training would silence it by raising ω until no
        phase survives the channel, and no gradient leads back from there. The gain can recover.
        """
        return self.log_frequency.detach().exp()

    def extra(self, coefficients: Tensor, tokens: Tensor) -> Tensor:
        """Return what the encoder would like to send as well."""
        return self.from_coefficients(coefficients) + 0.1 * self.from_tokens(tokens)

    def pack(self, latent: Tensor, link: Tensor) -> Tensor:
        """Turn whole images' values, followed by their `extra`, into the values to send."""
        latent, extra = latent.split([self.values, 2 * self.count], -1)
        latent = latent * (latent.square().mean((1, 2, 3), keepdim=True) + 1e-12).rsqrt()
        plain, unfolded = latent.split([self.values - self.count, self.count], -1)
        self._unfolded = unfolded if self.training and unfolded.requires_grad else None
        gain = self.log_gain(link).to(extra.dtype).sigmoid()[:, None, None]
        real, imaginary = (gain * extra).chunk(2, -1)
        folded = fold(unfolded, real, imaginary, self.frequency)
        return torch.cat([plain, folded], -1)

    def unpack(self, equalized: Tensor, unknown: Tensor) -> Tensor:
        """Append the expected exp(j ω t) to MMSE estimates of (B, 1, 1) error variance."""
        folded, unknown = equalized[..., -self.count :], unknown[..., None]
        sent, self._unfolded = self._unfolded, None
        if sent is not None and folded.requires_grad and sent.shape == folded.shape:
            # This adds exactly zero. It cancels the gradient from the phase to u, which has no
            # mean and would drown the rest.
            folded = folded - (1 - unknown) * (sent - sent.detach())
        frequency = self.frequency
        phase, trust = frequency * folded, (-unknown * frequency.square() / 2).exp()
        return torch.cat([equalized, trust * phase.cos(), trust * phase.sin()], -1)

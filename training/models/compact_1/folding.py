"""More values than the latent has room for, sent in the fine position of a few of its values.

A good channel delivers a value far more precisely than the image needs, while all that does not
fit the latent is lost. So a value u is nudged to a nearby t whose phase ω t points toward an extra
complex value c, with |c| < 1:

    t = u + (2 / ω) arg(1 + c exp(-j ω u))

This is a Möbius map of the circle. It is smooth, it leaves u as it is at c = 0, and over the
phases of u the mean of exp(j ω t) is exactly c, which is how the decoder reads it. The idea is
that of Shannon and Kotel'nikov's 2:1 mappings. Gradient descent does not find it from a linear
code, since each end gains only once the other has changed.
"""

import math

import torch
from torch import Tensor, nn

from ..blocks import GridConv, zeroed
from ..patches import COEFFICIENTS
from .link_features import LINK_FEATURES

_LARGEST = 0.95  # of |c|; at 1 the map has a jump


def fold(values: Tensor, real: Tensor, imaginary: Tensor, frequency: Tensor | float) -> Tensor:
    """Return t for the values u and any two numbers, which are squeezed into c."""
    bound = _LARGEST * (1 + real.square() + imaginary.square()).rsqrt()
    real, imaginary = bound * real, bound * imaginary
    cos, sin = (frequency * values).cos(), (frequency * values).sin()
    turn = torch.atan2(imaginary * cos - real * sin, 1 + real * cos + imaginary * sin)
    return values + 2 / frequency * turn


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

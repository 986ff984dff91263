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

import torch
from torch import Tensor, nn

from ..blocks import zeroed

SLOTS = 12
"""The most values of a patch that carry two more."""

_LARGEST = 0.95  # of |c|; at 1 the map has a jump
# ω is not learned. Early in a run folding only adds noise, and training would silence it by
# raising ω until no phase survives the channel. No gradient leads back from there.
_FREQUENCY = 7.0


def fold(values: Tensor, real: Tensor, imaginary: Tensor, frequency: Tensor | float) -> Tensor:
    """Return t for the values u and any two numbers, which are squeezed into c."""
    bound = _LARGEST * (1 + real.square() + imaginary.square()).rsqrt()
    real, imaginary = bound * real, bound * imaginary
    cos, sin = (frequency * values).cos(), (frequency * values).sin()
    turn = torch.atan2(imaginary * cos - real * sin, 1 + real * cos + imaginary * sin)
    return values + 2 / frequency * turn


class Folding(nn.Module):
    """Folds the first values that do not fit into the last that do, as far as the link allows.

    A patch sends its first `count` values. Slot j is value `count` - 1 - j, and carries the values
    `count` + 2j and the next.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(features, 32), nn.SiLU(), zeroed(nn.Linear(32, SLOTS)))

    def gains(self, link: Tensor, count: Tensor, length: int) -> Tensor:
        """Return how hard each slot is driven, (B, 1, 1, slots + 1). The last is for no slot."""
        slot, link = torch.arange(SLOTS, device=link.device), link[:, None, None]
        # It starts from about 19 dB after combining, on a quarter of the values.
        usual = 8 * link[..., :1] - 5 - 12 * (slot / count - 0.1).clamp(min=0)
        fits = (2 * slot < count) & (count + 2 * slot + 1 < length)
        gains = 2 * (usual + 2 * self.gate(link).to(link.dtype)).sigmoid() * fits
        return nn.functional.pad(gains, (0, 1))

    def pack(self, latent: Tensor, link: Tensor, count: Tensor) -> Tensor:
        """Return what to send for an ordered latent, with zeros from `count` on."""
        length = latent.shape[3]
        slot = count - 1 - torch.arange(length, device=latent.device)
        gain = _take(self.gains(link, count, length), torch.where(slot < 0, SLOTS, slot))
        real, imaginary = (gain * _take(latent, count + 2 * slot + part) for part in (0, 1))
        return fold(latent, real, imaginary, _FREQUENCY) * (slot >= 0)

    def unpack(self, equalised: Tensor, variances: Tensor, link: Tensor, count: Tensor) -> Tensor:
        """Return the expected exp(j ω t), each in the place of the two values that it carries."""
        length = equalised.shape[3]
        beyond = torch.arange(length, device=equalised.device) - count
        slot = torch.where(beyond < 0, SLOTS, beyond // 2)
        phase, blur = (_take(each, count - 1 - slot) for each in (equalised, variances))
        wave = (_FREQUENCY * phase - beyond % 2 * (torch.pi / 2)).cos()
        trust = (-blur * _FREQUENCY**2 / 2).exp()
        return _take(self.gains(link, count, length), slot) * trust * wave


def _take(values: Tensor, places: Tensor) -> Tensor:
    places = places.clamp(0, values.shape[3] - 1)
    return values.gather(3, places.expand(*values.shape[:3], -1))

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

from ....fast._real import transform
from ..blocks import zeroed
from ..patches import COEFFICIENTS
from .covariance import repeated
from .link_features import FEATURES, usable_db

SLOTS = 5
"""The most values of a patch that carry two more."""

_LARGEST = 0.95  # of |c|; at 1 the map has a jump
_USUAL_DB, _USUAL_FREQUENCY = 19, 5.0
_STRONGEST = 3.0  # of the factors on the extra values
_READ = 0.27  # a linear estimate of an extra value, from its phase, for each unit of that factor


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

    def __init__(self) -> None:
        super().__init__()
        self.gate = zeroed(nn.Linear(FEATURES, SLOTS, bias=False))

    def pack(self, latent: Tensor, link: Tensor, count: Tensor) -> Tensor:
        """Return an ordered latent with its carriers nudged."""
        carriers, extras, gains, frequency = self._slots(latent, link, count)
        values, pairs = latent.gather(3, carriers), latent.gather(3, extras).unflatten(3, (-1, 2))
        folded = fold(values, gains * pairs[..., 0], gains * pairs[..., 1], frequency)
        return latent.scatter_add(3, carriers, folded - values)

    def unpack(
        self, latent: Tensor, variances: Tensor, precision: Tensor, link: Tensor, count: Tensor
    ) -> Tensor:
        """Fill in the extra values, given what `Covariance.with_prior` takes and returns."""
        carriers, extras, gains, frequency = self._slots(latent, link, count)
        kept = (1 - variances).clamp(min=0.01)  # the factor by which an MMSE estimate shrinks
        noise = variances / (kept * precision[:, None, None])
        places = carriers[:, : variances.shape[1], : variances.shape[2]]
        kept, noise = (repeated(each.gather(3, places), latent) for each in (kept, noise))
        phases = frequency * latent.gather(3, carriers) / kept
        trust = _READ * gains.detach() * (-noise * frequency.square() / 2).exp()
        pairs = torch.stack([phases.cos(), phases.sin()], 4) * trust[..., None]
        return latent.scatter_add(3, extras, pairs.flatten(3))

    def _slots(self, grid: Tensor, link: Tensor, count: Tensor) -> tuple[Tensor, ...]:
        """Return the places of the carriers and of the extra values, each slot's factor, and ω.

        ω is not learned. Early in a run folding only adds noise, and training would silence it by
        raising ω until no phase survives the channel. No gradient leads back from there.
        """
        length, link = grid.shape[3], link[:, None, None]
        place = torch.arange(2 * SLOTS, device=grid.device)
        slot, above_db = place[:SLOTS], usable_db(link) - _USUAL_DB
        drive = 1 + above_db / 3 - 0.3 * slot.square() + transform(self.gate.weight, link)
        fits = (2 * slot < count) & (count + 2 * slot + 1 < min(length, COEFFICIENTS))
        carriers, extras = (
            each.clamp(0, length - 1).expand(*grid.shape[:3], -1)
            for each in (count - 1 - slot, count + place)
        )
        frequency = _USUAL_FREQUENCY * (above_db.clamp(min=-8) / 20).exp()
        return carriers, extras, _STRONGEST * drive.sigmoid() * fits, frequency

"""Code, channel and equaliser as one layer."""

import torch
from torch import Tensor, nn

from ._gaussian import mix_with_noise
from ._real import check_symbols, cholesky, identity, is_per_block
from .channel import SNR, amplitude, apply_channel, draw_channel, draw_noise
from .learned import AnyCode
from .receiver import (
    check_channel,
    equalize,
    error_variance,
    mmse_filter,
    precise_effective_channel,
    unresolved_share,
)
from .symbols import to_reals
from .transmitter import encode


class MIMOLink(nn.Module):
    """A Rayleigh MIMO link with an MMSE receiver, to put between an encoder and a decoder.

    It follows its input's device and precision, and has no parameters but a `LearnedCode`'s.

    >>> from stjscc import fast, reference
    >>> link = fast.MIMOLink(reference.get_code("alamouti", nt=2), nr=2)
    >>> z = fast.normalize_power(fast.to_symbols(torch.randn(8, 768)))
    >>> z_hat, error_var = link(z, snr_db=13.0)
    >>> z_hat.shape, error_var.shape
    (torch.Size([8, 384]), torch.Size([8, 2]))
    """

    def __init__(self, code: AnyCode, nr: int) -> None:
        super().__init__()
        if nr < 1:
            raise ValueError(f"nr must be at least 1, not {nr}")
        self.code = code
        self.nr = nr

    def forward(
        self,
        z: Tensor,
        snr_db: SNR,
        *,
        H: Tensor | None = None,
        noise: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Send (..., l) symbols; return their estimate and its error variance, as `equalize` does.

        Args:
            z: Symbols of unit mean power. The link does not normalise them: `normalize_power` does.
            snr_db: A number, or one value per batch entry.
            H: The channel, (..., Nr, Nt) or (..., G, Nr, Nt). By default one matrix is drawn for
                each batch entry.
            noise: Unit-variance noise at the antennas, (..., Nr, k). By default the link draws
                the noise as it is after the equaliser: the same distribution from fewer values.
            generator: For what is drawn; torch's own by default.
        """
        code = self.code
        check_symbols(code, z)
        if H is None:
            H = draw_channel(
                self.nr, code.nt, generator, batch=z.shape[:-1], dtype=z.dtype, device=z.device
            )
        elif H.shape[-2:] != (self.nr, code.nt):
            raise ValueError(f"H must be (..., {self.nr}, {code.nt}), not {tuple(H.shape)}")
        if noise is None and is_per_block(H, z.unsqueeze(-1)):
            batch = torch.broadcast_shapes(z.shape[:-1], H.shape[:-3])
            shape = (*batch, self.nr, z.shape[-1] // code.m * code.slots)
            noise = draw_noise(shape, generator, dtype=z.dtype, device=z.device)
        if noise is not None:
            Y = apply_channel(encode(code, z), H, snr_db, noise, code.slots)
            return equalize(code, Y, H, snr_db)

        share, colour = fold(code, H, amplitude(snr_db, H, z.unsqueeze(-1)))
        if z.shape[:-1] != share.shape[:-2]:
            z = z.expand(*torch.broadcast_shapes(z.shape[:-1], share.shape[:-2]), -1)
        z_hat = mix_with_noise(identity(share) - share, z, colour, generator)
        return z_hat, error_variance(code, share, z_hat, per_block=False)

    def extra_repr(self) -> str:
        return f"{self.code.name}, nt={self.code.nt}, nr={self.nr}"


def fold(code: AnyCode, H: Tensor, root_power: Tensor | float) -> tuple[Tensor, Tensor]:
    """Reduce the link to two matrices per image: x̂ = (I - share) x + colour · white noise.

    `colour` has min(2m, 2 Nr Nu) columns. For an orthogonal design both would be multiples of I,
    and are given as 1×1.
    """
    if code.is_orthogonal:
        check_channel(code, H)
        norm = torch.linalg.vector_norm(
            to_reals(H[..., : code.streams]), dim=(-2, -1), keepdim=True, dtype=torch.float64
        )
        boost = (code.slots * code.nt / (code.m * code.streams)) ** 0.5
        gain = norm * (root_power * boost)
        share = (1 + gain.square()).reciprocal()
        return share, share * gain
    gain = root_power * precise_effective_channel(code, H)
    share = unresolved_share(code, gain)
    colour = mmse_filter(gain, share)
    if colour.shape[-1] <= colour.shape[-2]:
        return share, colour
    # Any square root of the covariance will do. The floor keeps a singular one factorable.
    covariance = colour @ colour.mT
    floor = 1e-13 * covariance.detach().amax((-2, -1), keepdim=True) + 1e-40
    return share, cholesky(covariance + floor * identity(covariance))

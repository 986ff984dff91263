"""Code, channel and equaliser as one layer."""

from typing import Any

import torch
from torch import Tensor, nn

from . import _solving
from ._gaussian import mix_with_noise
from ._real import check_symbols, cholesky, identity, is_per_block
from .channel import SNR, amplitude, apply_channel, block_amplitude, draw_channel, draw_noise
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
            return _send_in_turn(code, z, H, snr_db, generator)
        if noise is not None:
            return _send(code, z, H, snr_db, noise)

        root_power = amplitude(snr_db, H, z.unsqueeze(-1))
        if (
            not code.is_orthogonal
            and H.ndim == z.ndim + 1
            and _solving.serves(code, z, H, root_power)
        ):
            kept, W, error_var = _solving.filters(code, H, root_power)
            return mix_with_noise(kept, z, _fewest_columns(W), generator), error_var
        share, colour = fold(code, H, root_power)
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
    return share, _fewest_columns(mmse_filter(gain, share))


def _fewest_columns(colour: Tensor) -> Tensor:
    """Return a matrix that gives white noise the same covariance, and is no wider than square."""
    if colour.shape[-1] <= colour.shape[-2]:
        return colour
    # Any square root of the covariance will do. The floor keeps a singular one factorable.
    covariance = colour @ colour.mT
    floor = 1e-13 * covariance.detach().amax((-2, -1), keepdim=True) + 1e-40
    return cholesky(covariance + floor * identity(covariance))


def _send(code: AnyCode, z: Tensor, H: Tensor, snr_db: SNR, noise: Tensor) -> tuple[Tensor, Tensor]:
    return equalize(code, apply_channel(encode(code, z), H, snr_db, noise, code.slots), H, snr_db)


def _send_in_turn(
    code: AnyCode, z: Tensor, H: Tensor, snr_db: SNR, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Draw the noise at the antennas, since no two blocks need share an equaliser."""
    root_power = block_amplitude(snr_db, H, z.unsqueeze(-1))
    snrs = snr_db.shape if isinstance(snr_db, Tensor) else ()
    batch = torch.broadcast_shapes(z.shape[:-1], H.shape[:-3], snrs)
    shape = (*batch, z.shape[-1] // code.m, H.shape[-2], code.slots)
    noise = draw_noise(shape, generator, dtype=z.dtype, device=z.device)
    if _solving.serves(code, z, H, root_power):
        return _InOnePass.apply(z, H, to_reals(noise).flatten(-2), code, snr_db, root_power)
    return _send(code, z, H, snr_db, noise.transpose(-2, -3).flatten(-2))


class _InOnePass(torch.autograd.Function):
    """The wideband link by a kernel. It is symmetric, so z's gradient goes the same way."""

    @staticmethod
    def forward(
        ctx: Any, z: Tensor, H: Tensor, noise: Tensor, code: AnyCode, snr_db: SNR, root_power: SNR
    ) -> tuple[Tensor, Tensor]:
        z_hat, error_var = _solving.estimate(code, H, root_power, noise, z)
        ctx.save_for_backward(H)
        ctx.mark_non_differentiable(error_var)
        ctx.link, ctx.shape = (code, snr_db, root_power), noise.shape
        return z_hat, error_var

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        (H,), (code, snr_db, root_power) = ctx.saved_tensors, ctx.link
        if _solving.serves(code, grad, H, root_power):
            for_z = _InOnePass.apply(
                grad, H, torch.zeros(ctx.shape, dtype=torch.float32), *ctx.link
            )[0]
        else:
            with torch.enable_grad():  # torch's own backward pass takes any kind of gradient
                z = H.new_zeros(*ctx.shape[:-2], ctx.shape[-2] * code.m).requires_grad_()
                silence = H.new_zeros(*ctx.shape[:-2], H.shape[-2], ctx.shape[-2] * code.slots)
                z_hat = _send(code, z, H, snr_db, silence)[0]
            (for_z,) = torch.autograd.grad(z_hat, z, grad, create_graph=torch.is_grad_enabled())
        return for_z, None, None, None, None, None

"""What the transmitter does with what it knows of H."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from ... import fast
from ...fast.channel import SNR
from .csi import by_block
from .setting import Setting

Importance = Sequence[float] | None
"""What an error costs on each row of S that is in use. None leaves every row its own power."""


class TransmitterCSI(Protocol):
    """A precoder in two steps: beams, which depend on the channel alone, and their powers."""

    def steer(self, H: Tensor, known: Tensor, setting: Setting) -> tuple[Tensor, Tensor]:
        """Return H and what is known of it, as the rows of S meet them."""

    def amplitudes(
        self, S: Tensor, known: Tensor, setting: Setting, snr_db: SNR, importance: Importance
    ) -> Tensor | None:
        """Return (B, Nt) or (B, G, Nt) factors on the rows that keep S's power, if any."""


class OpenLoop(TransmitterCSI):
    """The transmitter knows nothing of the draw."""

    def steer(self, H: Tensor, known: Tensor, setting: Setting) -> tuple[Tensor, Tensor]:
        return H, known

    def amplitudes(
        self, S: Tensor, known: Tensor, setting: Setting, snr_db: SNR, importance: Importance
    ) -> Tensor | None:
        return None


class Eigenbeams(TransmitterCSI):
    """SVD precoding by what the receiver knows, with the powers that leave the least error."""

    def steer(self, H: Tensor, known: Tensor, setting: Setting) -> tuple[Tensor, Tensor]:
        V = fast.beams(known)
        return H @ (V[:, :, None] if H.ndim > V.ndim else V), known @ V

    def amplitudes(
        self, S: Tensor, known: Tensor, setting: Setting, snr_db: SNR, importance: Importance
    ) -> Tensor | None:
        code = setting.code
        # Every row of an orthogonal design carries all its symbols, so the best beam takes all.
        beams = 1 if code.is_orthogonal else code.streams
        if importance is None and beams == code.streams:
            return None
        blocks = known if known.ndim == 4 else known[:, None]
        gains = fast.to_reals(blocks[..., :beams].mT).square().sum(-1)  # (B, G, beams)
        powers = torch.ones_like(gains)
        if importance is not None:
            each = fast.antenna_power(by_block(snr_db), beams, device=S.device)[..., None]
            gains = gains * (each / float(code.rate) if code.is_orthogonal else each)
            weights = _on_device(tuple(importance[:beams]), S.device).repeat(gains.shape[1])
            powers = fast.mmse_powers(gains.flatten(1), weights).view_as(gains).to(powers)
        powers = functional.pad(powers, (0, setting.nt - beams))
        energies = _energies(S, blocks.shape[1], code.slots)
        meant, spent = energies.sum((1, 2)), (powers * energies).sum((1, 2))
        scale = torch.where(spent > 0, meant, 1) / torch.where(spent > 0, spent, 1)
        return (powers.sqrt() * scale.sqrt()[:, None, None]).view(*known.shape[:-2], -1)


def scale_columns(H: Tensor, factors: Tensor) -> Tensor:
    """Multiply the columns of H by (..., Nt) factors, whose other axes are H's first."""
    return H * factors.view(*factors.shape[:-1], *[1] * (H.ndim - factors.ndim), -1)


def _energies(S: Tensor, turns: int, slots: int) -> Tensor:
    """Return the energy that each row of S sends into each of G matrices, (B, G, Nt)."""
    samples = S.real.square() + S.imag.square()
    samples = functional.pad(samples, (0, -S.shape[2] % (turns * slots)))
    return samples.unflatten(2, (-1, turns, slots)).sum((2, 4)).mT


@lru_cache(64)
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Copy once, since a CUDA graph cannot record a copy from the host."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float64, device=device)

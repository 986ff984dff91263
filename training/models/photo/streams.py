"""Real values through a space-time code, each block at a power of its own."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .... import fast
from ....fast._real import transform_in_turn
from ....fast.symbols import view_symbols
from ....reference import Code, get_code
from ...link.channel import Channel
from ...link.setting import Setting
from ..beams import beams


class Heard(NamedTuple):
    """Y, (Nr, k), in which use u has met H[u mod G] of (G, Nr, Nt), and the agreed SNR."""

    Y: Tensor
    H: Tensor
    snr_db: float

    def part(self, start: int, uses: int | None = None) -> "Heard":
        """Return so many uses from one on, or all."""
        return Heard(self.Y[:, start:][:, :uses], self.H.roll(-start, 0), self.snr_db)


def by_use(H: Tensor, setting: Setting) -> Tensor:
    """Turn a batch of H, with or without one for each block, into (B, G, Nr, Nt) for each use."""
    return H[:, None] if H.ndim == 3 else H.repeat_interleave(setting.code.slots, 1)


@dataclass(frozen=True)
class Streams:
    """The first `width` real inputs of a code's blocks. Values of unit variance get unit power.

    If `beams` is above 1, each symbol of a block has a beam to itself.
    """

    code: Code
    width: int
    beams: int = 1

    @classmethod
    def analogue(cls, setting: Setting, channel: Channel) -> "Streams":
        """Return the setting's scheme, with no more symbols than the receiver can tell apart."""
        symbols = min(setting.code.m, setting.nr * setting.code.slots)
        return cls(setting.code, 2 * symbols, min(beams(setting, channel), symbols))

    @classmethod
    def protected(cls, setting: Setting, channel: Channel) -> "Streams":
        """Return an orthogonal design: what must not be lost goes by diversity or the best beam."""
        code = setting.code
        if not code.is_orthogonal:
            antennas = 1 if channel.csit else min(setting.nt, 4)
            scheme = {1: "multiplexing", 2: "alamouti"}.get(antennas, "ostbc-3/4")
            code = get_code(scheme, antennas).widened(setting.nt)
        return cls(code, 2 * code.m)

    def uses(self, values: int) -> int:
        """Return the channel uses that so many values take."""
        return -(-values // self.width) * self.code.slots

    def capacity(self, uses: int) -> int:
        """Return the values that so many channel uses hold."""
        return uses // self.code.slots * self.width

    def send(self, values: Tensor) -> Tensor:
        """Return the (Nt, k) samples of a vector of values."""
        if not len(values):
            return torch.zeros(self.code.nt, 0, dtype=torch.complex64)
        blocks = functional.pad(values, (0, -len(values) % self.width)).view(-1, self.width)
        blocks = functional.pad(blocks, (0, 2 * self.code.m - self.width)).mul_(self._gain / 2**0.5)
        return fast.encode(self.code, view_symbols(blocks.flatten()))

    def gains(self, H: Tensor, snr_db: float) -> Tensor:
        """Return the SNRs along each block's modes at unit power, for H as `by_use` gives it."""
        return self._modes(self._effective(H, snr_db))[0]

    def estimate(self, heard: Heard, amplitude: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the MMSE estimates of unit-variance values, and their error variances.

        They were multiplied by `amplitude`: a number, one for each block or, on beams, for each
        value. Along each of the channel's modes, that is a scalar problem.
        """
        Y = heard.Y.unflatten(1, (-1, self.code.slots)).transpose(0, 1)
        H_eff = self._effective(heard.H[: heard.Y.shape[1]], heard.snr_db)
        gains, directions = self._modes(H_eff)
        matched = transform_in_turn((H_eff @ directions).mT, fast.to_reals(Y).flatten(1))
        if len(gains) > 1:
            gains = gains[torch.arange(len(Y)) % len(gains)]
        share = (1 / (1 + amplitude**2 * gains.float())).expand_as(matched)
        values = transform_in_turn(directions, matched * share * (math.sqrt(2) * amplitude))
        return values.ravel(), transform_in_turn(directions**2, share).ravel()

    @property
    def _gain(self) -> float:
        """What makes up for the inputs that stay silent."""
        return math.sqrt(2 * self.code.m / self.width)

    def _effective(self, H: Tensor, snr_db: float) -> Tensor:
        """Return √P H_eff for blocks in turn. H may change between a block's uses."""
        code, period = self.code, H.shape[-3]
        uses = torch.arange(math.lcm(period, code.slots)) % period
        H_eff = fast.effective_channel(code, H.to(torch.complex128))[..., uses, :, : self.width]
        H_eff = H_eff.unflatten(-2, (-1, code.slots, 2)).unflatten(-5, (-1, code.slots))
        own_slot = H_eff.diagonal(dim1=-5, dim2=-3).movedim(-1, -3).flatten(-4, -2)
        return own_slot * (float(fast.antenna_power(snr_db, code.nt)) ** 0.5 * self._gain)

    def _modes(self, H_eff: Tensor) -> tuple[Tensor, Tensor]:
        gram = H_eff.mT @ H_eff
        gains = gram.diagonal(dim1=-2, dim2=-1)
        if self.beams > 1 or (gram - gains.diag_embed()).abs().max() <= 1e-9 * gains.max():
            return gains, torch.eye(self.width, dtype=gram.dtype).expand_as(gram)
        gains, directions = torch.linalg.eigh(gram)
        return gains.clamp(min=0), directions

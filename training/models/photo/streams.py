"""Real values through a space-time code, each block at a power of its own."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .... import fast
from ....reference import Code, get_code
from ...link.setting import Setting


@dataclass(frozen=True)
class Streams:
    """The first `width` real inputs of a code's blocks, on the first of `nt` antennas.

    Values of unit variance are sent at unit power.
    """

    code: Code
    nt: int
    width: int

    @classmethod
    def analogue(cls, setting: Setting) -> "Streams":
        """Return the setting's scheme, with no more symbols than the receiver can tell apart."""
        code = setting.code
        return cls(code, setting.nt, 2 * min(code.m, setting.nr * code.slots))

    @classmethod
    def protected(cls, setting: Setting) -> "Streams":
        """Return an orthogonal design: what must not be lost goes by transmit diversity."""
        code = setting.code
        if not code.is_orthogonal:
            scheme = {1: "multiplexing", 2: "alamouti"}.get(setting.nt, "ostbc-3/4")
            code = get_code(scheme, min(setting.nt, 4))
        return cls(code, setting.nt, 2 * code.m)

    def uses(self, values: int) -> int:
        """Return the channel uses that so many values take."""
        return -(-values // self.width) * self.code.slots

    def capacity(self, uses: int) -> int:
        """Return the values that so many channel uses hold."""
        return uses // self.code.slots * self.width

    def send(self, values: Tensor) -> Tensor:
        """Return the (Nt, k) samples of a vector of values."""
        if not len(values):
            return torch.zeros(self.nt, 0, dtype=torch.complex64)
        blocks = functional.pad(values, (0, -len(values) % self.width)).view(-1, self.width)
        blocks = functional.pad(blocks, (0, 2 * self.code.m - self.width)) * (self._gain / 2**0.5)
        S = fast.encode(self.code, fast.to_symbols(blocks.flatten()))
        return functional.pad(S, (0, 0, 0, self.nt - self.code.nt))

    def sinr(self, H: Tensor, snr_db: float) -> Tensor:
        """Return the values' SNR after equalising, at unit power, for each of a batch of H."""
        error = (1 / (1 + torch.linalg.eigvalsh(self._gram(H, snr_db)).clamp(min=0))).mean(-1)
        return 1 / error - 1

    def estimate(
        self, Y: Tensor, H: Tensor, snr_db: float, amplitude: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """Return the MMSE estimates of unit-variance values, and their error variances.

        They were multiplied by `amplitude`: a number, or (blocks, 1). Along each eigenvector of
        the channel, that is a scalar problem.
        """
        gains, directions = torch.linalg.eigh(self._gram(H, snr_db))
        gains, directions = gains.clamp(min=0).float(), directions.float()
        matched = fast.to_reals(fast.combine(self.code, Y, H[:, : self.code.nt]))
        matched = matched.view(-1, 2 * self.code.m)[:, : self.width] @ directions
        share = (1 / (1 + amplitude**2 * gains)).expand_as(matched)
        scale = math.sqrt(2 * self._power(snr_db)) * self._gain * amplitude
        return ((matched * share * scale) @ directions.T).ravel(), (share @ directions.T**2).ravel()

    @property
    def _gain(self) -> float:
        """What makes up for the inputs and the antennas that stay silent."""
        return math.sqrt(2 * self.code.m / self.width * self.nt / self.code.nt)

    def _power(self, snr_db: float) -> float:
        return float(fast.antenna_power(snr_db, self.nt))

    def _gram(self, H: Tensor, snr_db: float) -> Tensor:
        H = H[..., : self.code.nt].to(torch.complex128)
        H_eff = fast.effective_channel(self.code, H)[..., : self.width]
        return H_eff.mT @ H_eff * (self._power(snr_db) * self._gain**2)

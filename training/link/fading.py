"""How H is distributed."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ... import fast
from .draws import Draws
from .setting import Setting

_MOST_ENTRIES = 2**20  # of an image's fast fading, which repeats after that to bound its memory


class Fading(Protocol):
    """A distribution of H with unit mean power."""

    def check(self, setting: Setting) -> None:
        """Refuse antennas that it cannot serve."""

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        """Return H for k channel uses.

        It is (B, Nr, Nt) for a whole image, (B, G, Nr, Nt) for blocks in turn, or
        (B, G, Nu, Nr, Nt) if it moves within a block.
        """


class FlatFading(Fading, Protocol):
    """One H for a whole image, as a function of independent Rayleigh draws."""

    def __call__(self, rayleigh: Tensor) -> Tensor:
        """Turn (..., Nr, Nt) independent CN(0, 1) values into draws of H."""

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        return self(draws.fading(setting.nr, setting.nt))

    def moments(self, nr: int, nt: int) -> tuple[Tensor, ...]:
        """Return H's mean and the covariance of its entries, or nothing if they are Rayleigh's."""
        return ()


class WidebandFading(Fading, Protocol):
    """An H for each block, where blocks fill a grid of rows in time and columns in frequency."""

    def factors(self, setting: Setting, turns: int) -> tuple[Tensor, Tensor]:
        """Return F for the rows and F for the columns that the first `turns` matrices fill.

        F F† is the covariance of one path's gain along that axis.
        """


@dataclass(frozen=True)
class Scattering(FlatFading):
    """Rayleigh fading, with any correlation between antennas and any line of sight."""

    correlation: float = 0.0
    rician_k_db: float | None = None

    def __call__(self, rayleigh: Tensor) -> Tensor:
        H = fast.correlate(rayleigh, self.correlation) if self.correlation else rayleigh
        return H if self.rician_k_db is None else fast.add_line_of_sight(H, self.rician_k_db)

    def check(self, setting: Setting) -> None:
        """Any antennas will do."""

    def moments(self, nr: int, nt: int) -> tuple[Tensor, ...]:
        if self == Scattering():
            return ()
        # The map is affine, so what it makes of zero and of each unit matrix tells all.
        units = torch.eye(nr * nt, dtype=torch.complex128).view(-1, nr, nt)
        mean = self(0 * units[0])
        factor = (self(units) - mean).flatten(1)
        return mean, factor.mT @ factor.conj()


class NoFading(FlatFading):
    """AWGN: H = 1."""

    def __call__(self, rayleigh: Tensor) -> Tensor:
        return torch.ones_like(rayleigh)

    def check(self, setting: Setting) -> None:
        if (setting.nr, setting.nt) != (1, 1):
            raise ValueError(f"AWGN has one antenna at each end, which {setting} has not.")


@dataclass(frozen=True)
class FastFading(Fading):
    """A new draw of some flat fading, a *fade*, for every `coherence` blocks."""

    flat: FlatFading
    coherence: int

    def check(self, setting: Setting) -> None:
        self.flat.check(setting)

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        nr, nt = setting.nr, setting.nt
        blocks = min(setting.blocks(k), _MOST_ENTRIES // (nr * nt))
        return self.hold(self.flat(draws.fades(-(-blocks // self.coherence), nr, nt)), blocks)

    def hold(self, fades: Tensor, blocks: int) -> Tensor:
        """Turn (B, fades, Nr, Nt) matrices into one for each block."""
        if self.coherence == 1:
            return fades
        return fades[:, torch.arange(blocks, device=fades.device) // self.coherence]

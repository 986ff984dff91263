"""How H is distributed."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from ... import fast
from ..data.arrays import read_matrices
from .draws import Draws
from .setting import Setting

MOST_ENTRIES = 2**20
"""Of one image's H. The matrices of a longer transmission repeat, which bounds its memory."""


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


class Measured(FlatFading):
    """An even draw from a file's matrices, which are multiplied by `scale` to unit mean power."""

    def __init__(self, path: Path) -> None:
        matrices, self.scale = read_matrices(path)
        self.path, self.matrices = path, torch.from_numpy(matrices)
        self._copies: dict[torch.device, Tensor] = {}

    def __call__(self, rayleigh: Tensor) -> Tensor:
        if rayleigh.device not in self._copies:  # once: a CUDA graph cannot record the copy
            self._copies[rayleigh.device] = self.matrices.to(rayleigh.device)
        matrices = self._copies[rayleigh.device]
        uniform = rayleigh[..., 0, 0].to(torch.complex128).angle() / (2 * math.pi) + 0.5
        return matrices[(uniform * len(matrices)).long() % len(matrices)].to(rayleigh.dtype)

    def check(self, setting: Setting) -> None:
        if (shape := tuple(self.matrices.shape))[1:] != (setting.nr, setting.nt):
            raise ValueError(
                f"{self.path} has the shape {shape}, and {setting} needs (N, Nr, Nt) = "
                f"(N, {setting.nr}, {setting.nt})."
            )

    def moments(self, nr: int, nt: int) -> tuple[Tensor, ...]:
        matrices = self.matrices.to(torch.complex128)
        return matrices.mean(0), torch.atleast_2d(matrices.flatten(1).mT.cov(correction=0))


@dataclass(frozen=True)
class FastFading(Fading):
    """A new draw of some flat fading, a *fade*, for every `coherence` blocks."""

    flat: FlatFading
    coherence: int

    def check(self, setting: Setting) -> None:
        self.flat.check(setting)

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        nr, nt = setting.nr, setting.nt
        blocks = min(setting.blocks(k), MOST_ENTRIES // (nr * nt))
        return self.hold(self.flat(draws.fades(-(-blocks // self.coherence), nr, nt)), blocks)

    def hold(self, fades: Tensor, blocks: int) -> Tensor:
        """Turn (B, fades, Nr, Nt) matrices into one for each block."""
        if self.coherence == 1:
            return fades
        return fades[:, torch.arange(blocks, device=fades.device) // self.coherence]

"""Fading that a user supplies: matrices from a file, or a function."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.channel_files import Matrices
from .draws import Draws, FixedDraws
from .fading import FlatFading, WidebandFading
from .setting import Setting

DrawChannel = Callable[[int, int, np.random.Generator], Any]
"""As `reference.draw_channel`: from Nr, Nt and a generator, one H of (Nr, Nt) or (G, Nr, Nt)."""

_MOST_TURNS = 4096  # among which pilots are interpolated by a covariance that is itself estimated
_SAMPLES = 1024  # antenna pairs, at the least, that it is estimated from


class _FromFile:
    """An even draw from a file's channels."""

    def __init__(self, file: Matrices) -> None:
        self.file, self.matrices = file, torch.from_numpy(file.values)
        self._copies: dict[torch.device, Tensor] = {}

    def __call__(self, rayleigh: Tensor) -> Tensor:
        if rayleigh.device not in self._copies:
            self._copies[rayleigh.device] = self.matrices.to(rayleigh.device)
        matrices = self._copies[rayleigh.device]
        uniform = rayleigh[..., 0, 0].to(torch.complex128).angle() / (2 * math.pi) + 0.5
        return matrices[(uniform * len(matrices)).long() % len(matrices)].to(rayleigh.dtype)

    def check(self, setting: Setting) -> None:
        self.file.check_antennas(setting.nr, setting.nt, str(setting))


class Measured(_FromFile, FlatFading):
    """From (N, Nr, Nt) matrices."""

    def moments(self, nr: int, nt: int) -> tuple[Tensor, ...]:
        matrices = self.matrices.to(torch.complex128)
        return matrices.mean(0), torch.atleast_2d(matrices.flatten(1).mT.cov(correction=0))


class MeasuredWideband(_FromFile, WidebandFading):
    """From (N, G, Nr, Nt) matrices."""

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        return self(draws.fading(setting.nr, setting.nt))[:, : setting.blocks(k)]

    def factors(self, setting: Setting, turns: int) -> tuple[Tensor, Tensor]:
        step = max(len(self.matrices) // _draws_to_learn(setting, turns), 1)
        return _sample_factors(self.matrices[::step, :turns])


@dataclass(frozen=True)
class FromFunction(WidebandFading):
    """What a function returns, as it is."""

    function: DrawChannel

    def check(self, setting: Setting) -> None:
        try:
            inspect.signature(self.function).bind(setting.nr, setting.nt, None)
        except TypeError as error:
            raise ValueError(f"{self} must take (nr, nt, generator): {error}.") from None

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        nr, nt, shapes = setting.nr, setting.nt, set()

        def one(generator: np.random.Generator) -> Tensor:
            H = self._checked(self.function(nr, nt, generator), nr, nt)
            shapes.add(tuple(H.shape))
            if len(shapes) > 1:
                raise ValueError(f"{self} must keep to one shape, and returned {sorted(shapes)}.")
            return H

        def make(generator: np.random.Generator, count: int) -> Tensor:
            return torch.stack([one(generator) for _ in range(count)])

        H = draws.made((id(self.function), nr, nt), make)
        return H[:, : setting.blocks(k)] if H.ndim == 4 else H

    def factors(self, setting: Setting, turns: int) -> tuple[Tensor, Tensor]:
        draws = FixedDraws(_draws_to_learn(setting, turns))
        H = self.draw(draws, setting, turns * setting.code.slots)
        return _sample_factors(H if H.ndim == 4 else H[:, None])

    def _checked(self, given: Any, nr: int, nt: int) -> Tensor:
        H = np.asarray(given.numpy(force=True) if isinstance(given, Tensor) else given)
        if H.dtype.kind not in "iufc" or H.shape[-2:] != (nr, nt) or H.ndim > 3 or not H.size:
            raise ValueError(
                f"{self} must return numbers of shape (Nr, Nt) = ({nr}, {nt}) or (G, {nr}, {nt}), "
                f"not {H.dtype} {H.shape}."
            )
        if not np.isfinite(H).all():
            raise ValueError(f"{self} returned NaN or infinite values.")
        return torch.from_numpy(H.astype(np.complex64))

    def __str__(self) -> str:
        return f"function {getattr(self.function, '__name__', type(self.function).__name__)}"


def _draws_to_learn(setting: Setting, turns: int) -> int:
    """Return how many draws show the covariance between `turns` matrices, or refuse too many."""
    if turns > _MOST_TURNS:
        raise ValueError(
            f"pilots serve your own channel up to G = {_MOST_TURNS:,} matrices, not {turns:,}."
        )
    return -(-max(_SAMPLES, 2 * turns) // (setting.nr * setting.nt))


def _sample_factors(H: Tensor) -> tuple[Tensor, Tensor]:
    """Return `WidebandFading.factors` for (N, G, Nr, Nt) draws, with all G in one row."""
    samples = H.transpose(0, 1).flatten(1).to(torch.complex128)
    return samples.new_ones(1, 1), samples / samples.shape[1] ** 0.5

"""The channel that images meet: how H is drawn, and how the receiver comes to know it."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import fast
from ..fast.channel import SNR
from .data.arrays import read_matrices
from .evaluation.result import describe_channel
from .setting import Setting
from .storage import StrPath

MAX_PILOTS = 4096

Tensors = tuple[Tensor, ...]


@dataclass(frozen=True, kw_only=True)
class Channel:
    """Block fading of unit mean power. By default Rayleigh, which the receiver knows exactly.

    Attributes:
        correlation: Between neighbouring antennas at each end, from 0 to below 1.
        rician_k_db: The power of a line of sight over that of the scattered paths.
        awgn: No fading: H = 1, for one antenna at each end.
        matrices: A `.npy` file of (N, Nr, Nt) matrices to draw from, scaled as a whole.
        pilots: Extra channel uses for each image, from which the receiver estimates H.

    >>> print(Channel(rician_k_db=6, pilots=8))
    Rician K = 6 dB, 8 pilots
    """

    correlation: float = 0.0
    rician_k_db: float | None = None
    awgn: bool = False
    matrices: StrPath | None = None
    pilots: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.correlation, Real) and 0 <= self.correlation < 1):
            raise ValueError(f"correlation must be from 0 to below 1, not {self.correlation!r}.")
        k_db = self.rician_k_db
        if k_db is not None and not (isinstance(k_db, Real) and -100 <= k_db <= 100):
            raise ValueError(f"the Rician K must be from -100 to 100 dB, not {k_db!r}.")
        if not isinstance(self.awgn, bool):
            raise ValueError(f"awgn must be true or false, not {self.awgn!r}.")
        if self.pilots is not None and self.pilots not in range(1, MAX_PILOTS + 1):
            raise ValueError(f"pilots must be from 1 to {MAX_PILOTS}, not {self.pilots!r}.")
        if self.awgn + (self.matrices is not None) + bool(self.correlation or k_db is not None) > 1:
            raise ValueError("choose one of AWGN, a file of channels, and correlation or Rician K.")
        if self.awgn and self.pilots:
            raise ValueError("an AWGN channel has no H to estimate, so it takes no pilots.")
        vars(self).update(  # as plain values, which JSON takes
            correlation=float(self.correlation),
            rician_k_db=None if k_db is None else float(k_db),
            matrices=None
            if self.matrices is None
            else str(Path(self.matrices).expanduser().resolve()),
            pilots=self.pilots and int(self.pilots),
        )

    def check(self, setting: Setting) -> None:
        """Refuse a setting whose antennas this channel cannot serve."""
        nr, nt = setting.nr, setting.nt
        if self.awgn and (nr, nt) != (1, 1):
            raise ValueError(f"AWGN has one antenna at each end, which {setting} has not.")
        if self.pilots:
            fast.pilot_matrix(nt, self.pilots)
        if self.matrices and (shape := tuple(self._file[0].shape))[1:] != (nr, nt):
            raise ValueError(
                f"{self.matrices} has the shape {shape}, and {setting} needs (N, Nr, Nt) = "
                f"(N, {nr}, {nt})."
            )

    def fade(self, rayleigh: Tensor) -> Tensor:
        """Turn draws of independent Rayleigh fading, (..., Nr, Nt), into draws of this channel."""
        if self.awgn:
            return torch.ones_like(rayleigh)
        if self.matrices:
            (matrices,) = self._once("matrices", rayleigh, lambda: self._file[:1])
            uniform = rayleigh[..., 0, 0].to(torch.complex128).angle() / (2 * math.pi) + 0.5
            return matrices[(uniform * len(matrices)).long() % len(matrices)].to(rayleigh.dtype)
        H = fast.correlate(rayleigh, self.correlation) if self.correlation else rayleigh
        return H if self.rician_k_db is None else fast.add_line_of_sight(H, self.rician_k_db)

    def as_known(
        self, Y: Tensor, H: Tensor, snr_db: SNR, pilot_noise: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the Y and H that the receiver works with, given (..., Nr, pilots) unit noise.

        With pilots it has an estimate, and both are scaled so that its error counts as noise.
        """
        if pilot_noise is None:
            return Y, H
        X = fast.pilot_matrix(H.shape[-1], pilot_noise.shape[-1], dtype=H.dtype, device=H.device)
        heard = fast.apply_channel(X, H, snr_db, pilot_noise)
        prior = self._once("moments", H, lambda: self._moments(*H.shape[-2:]))
        H_hat, error_var = fast.estimate_channel(heard, X, snr_db, *prior)
        return fast.absorb_error(Y, H_hat, error_var, snr_db)

    def to_json(self) -> dict[str, Any]:
        """Return what differs from the default, as stored in files."""
        return {name: v for name, v in asdict(self).items() if v != getattr(Channel, name)}

    def record(self) -> dict[str, Any]:
        """Return what a result keeps: that, and the factor by which a file was scaled."""
        return self.to_json() | ({"scaled_by": self._file[1]} if self.matrices else {})

    def content(self) -> bytes:
        """Return the matrices that are drawn from, for a checksum."""
        return self._file[0].numpy().tobytes() if self.matrices else b""

    def __str__(self) -> str:
        return describe_channel(self.to_json()) or "Rayleigh"

    def _once(self, name: str, H: Tensor, make: Callable[[], Tensors]) -> Tensors:
        """Return tensors that are made and copied once for each H's device and antennas."""
        key = name, H.device, H.shape[-2:]
        if key not in self._made:
            self._made[key] = tuple(tensor.to(H.device) for tensor in make())
        return self._made[key]

    @cached_property
    def _made(self) -> dict[object, Tensors]:
        return {}

    @cached_property
    def _file(self) -> tuple[Tensor, float]:
        matrices, factor = read_matrices(Path(str(self.matrices)))
        return torch.from_numpy(matrices), factor

    def _moments(self, nr: int, nt: int) -> Tensors:
        """Return the mean of H and the covariance of its entries, unless they are Rayleigh's."""
        if self.matrices:
            matrices = self._file[0].to(torch.complex128)
            return matrices.mean(0), torch.atleast_2d(matrices.flatten(1).mT.cov(correction=0))
        if not self.correlation and self.rician_k_db is None:
            return ()
        # Here `fade` is affine, so what it makes of zero and of each unit matrix tells all.
        units = torch.eye(nr * nt, dtype=torch.complex128).view(-1, nr, nt)
        mean = self.fade(0 * units[0])
        factor = (self.fade(units) - mean).flatten(1)
        return mean, factor.mT @ factor.conj()


RAYLEIGH = Channel()

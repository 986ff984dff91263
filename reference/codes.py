"""What a space-time code is.

A code sends m symbols from Nt antennas in Nu time slots, as an Nt × Nu block. The paper's
blocks hold conjugates, so they are not linear in z. They are linear in its real and imaginary
parts, which makes each one a *linear dispersion code* (Hassibi and Hochwald, 2002):

    G(z) = Σ_i  Re z_i · A_i  +  Im z_i · B_i

Schemes differ in the arrays A and B, and in nothing else.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from .symbols import ComplexArray, to_reals

_TOLERANCE = 1e-12


@dataclass(frozen=True, repr=False)
class Code:
    """A linear dispersion code that keeps each image's power: ‖z‖² = l gives ‖S‖² = Nt k.

    Attributes:
        name: What the code is called in messages and result files.
        A: The block that carries each symbol's real part, (m, Nt, Nu).
        B: The block that carries each symbol's imaginary part, (m, Nt, Nu).
        m: Symbols in a block.
        nt: Transmit antennas, Nt.
        streams: The antennas up to the last one that sends anything.
        slots: Channel uses in a block, Nu.
        table: A and B for `stjscc.fast`, as plain numbers that `torch.compile` takes as
            constants. Row 2t is what antenna t sends for each real input, (Nu, 2, 2m) flattened,
            and row 2t + 1 is the same times j.
        is_orthogonal: Whether G G† is ‖z‖² times a multiple of I for every z, on those
            antennas. No channel can then mix the symbols of a block.
    """

    name: str
    A: ComplexArray = field(compare=False)
    B: ComplexArray = field(compare=False)
    m: int = field(init=False)
    nt: int = field(init=False)
    streams: int = field(init=False)
    slots: int = field(init=False)
    table: tuple[tuple[float, ...], ...] = field(init=False)
    is_orthogonal: bool = field(init=False)

    def __post_init__(self) -> None:
        A, B = np.array(self.A, dtype=np.complex128), np.array(self.B, dtype=np.complex128)
        if A.ndim != 3 or A.shape != B.shape or A.size == 0:
            raise ValueError(f"A and B must share one shape (m, Nt, Nu), not {A.shape}, {B.shape}")
        m, nt, slots = A.shape
        blocks = np.stack([A, B], axis=1).reshape(2 * m, nt, slots)  # A_1, B_1, A_2, ...
        samples = np.column_stack([to_reals(block.ravel()) for block in blocks])
        if not _is_close(samples.T @ samples, nt * slots / m * np.eye(2 * m)):
            raise ValueError(
                f"{self.name} does not keep each image's power: "
                "‖G(z)‖² must be Nt·Nu/m times ‖z‖² for every z"
            )
        streams = 1 + int(np.flatnonzero(blocks.any(axis=(0, 2)))[-1])
        gram = np.diag(np.arange(nt) < streams) * nt / streams * slots / m
        is_orthogonal = all(
            _is_close(C @ D.conj().T + D @ C.conj().T, (i == j) * 2 * gram)
            for i, C in enumerate(blocks)
            for j, D in enumerate(blocks)
        )
        A.flags.writeable = B.flags.writeable = False
        vars(self).update(A=A, B=B, m=m, nt=nt, slots=slots, is_orthogonal=is_orthogonal)
        turned = np.column_stack([to_reals(1j * block.ravel()) for block in blocks])
        table = np.hstack([samples.reshape(nt, -1), turned.reshape(nt, -1)]).reshape(2 * nt, -1)
        vars(self).update(table=tuple(map(tuple, table.tolist())), streams=streams)

    @classmethod
    def from_matrix(cls, name: str, matrix: Callable[..., ArrayLike], m: int) -> "Code":
        """Make a code from its block as a function of m symbols, scaled to full power.

        Rows are antennas and columns are time slots.

        >>> Code.from_matrix("repeat", lambda z: [[z, 0], [0, z]], m=1)
        Code('repeat', nt=2, m=1, slots=2)
        >>> Code.from_matrix("square", lambda z: [[z * z]], m=1)
        Traceback (most recent call last):
        ValueError: square is not linear in the real and imaginary parts of its symbols
        """
        units = np.eye(m, dtype=np.complex128)
        A = np.array([matrix(*unit) for unit in units], dtype=np.complex128)
        B = np.array([matrix(*(1j * unit)) for unit in units], dtype=np.complex128)
        z = np.sqrt(np.arange(2, m + 2)) * np.exp(2j * np.arange(1, m + 1))  # nothing special
        if not _is_close(matrix(*z), np.tensordot(z.real, A, 1) + np.tensordot(z.imag, B, 1)):
            raise ValueError(f"{name} is not linear in the real and imaginary parts of its symbols")
        mean_sample_power = np.sum(np.abs(A) ** 2 + np.abs(B) ** 2) / 2 / A[0].size
        scale = np.sqrt(mean_sample_power) or 1.0
        return cls(name, A / scale, B / scale)

    def widened(self, nt: int) -> "Code":
        """Return the code on the first of `nt` antennas, with the power of the silent ones too.

        >>> Code.from_matrix("one", lambda z: [[z]], m=1).widened(4).A.real.ravel()
        array([2., 0., 0., 0.])
        """
        if nt < self.nt:
            raise ValueError(f"{self.name} needs at least {self.nt} antennas, not {nt}.")
        silent, gain = ((0, 0), (0, nt - self.nt), (0, 0)), np.sqrt(nt / self.nt)
        return Code(self.name, gain * np.pad(self.A, silent), gain * np.pad(self.B, silent))

    @property
    def rate(self) -> Fraction:
        """Symbols per channel use, R = m / Nu."""
        return Fraction(self.m, self.slots)

    def __repr__(self) -> str:
        return f"Code({self.name!r}, nt={self.nt}, m={self.m}, slots={self.slots})"


def _is_close(a: ArrayLike, b: ArrayLike) -> bool:
    return np.allclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE)

"""The paper's space-time codes, and three more. Rows are antennas and columns are time slots.

Orthogonal designs buy *diversity*: each symbol leaves every antenna, so it is lost only if all
Nt·Nr paths fade at once. They pay with rate, at most one symbol per channel use.
*Multiplexing* sends Nt symbols per channel use, which interfere with one another.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import conj

from .codes import Code

Block = list[list[complex]]


def _alamouti(z1: complex, z2: complex) -> Block:
    """Alamouti's design for two antennas, (6)."""
    return [
        [z1, -conj(z2)],
        [z2, conj(z1)],
    ]


def _rate_one_half(z1: complex, z2: complex, z3: complex, z4: complex) -> Block:
    """A real orthogonal design, followed by its conjugate. The first three rows are (9)."""
    half = [
        [z1, -z2, -z3, -z4],
        [z2, z1, z4, -z3],
        [z3, -z4, z1, z2],
        [z4, z3, -z2, z1],
    ]
    return [row + [conj(z) for z in row] for row in half]


def _rate_three_quarters(z1: complex, z2: complex, z3: complex) -> Block:
    """Design H4 of Tarokh, Jafarkhani and Calderbank (1999). The paper uses its first three rows.

    As written it uses 3/4 of the allowed power, so `Code.from_matrix` scales it by √(4/3).
    """
    w = z3 / np.sqrt(2)
    return [
        [z1, -conj(z2), conj(w), conj(w)],
        [z2, conj(z1), conj(w), -conj(w)],
        [w, w, -z1.real + 1j * z2.imag, z2.real + 1j * z1.imag],
        [w, -w, -z2.real + 1j * z1.imag, -z1.real - 1j * z2.imag],
    ]


def _golden(a: complex, b: complex, c: complex, d: complex) -> Block:
    """The Golden code of Belfiore, Rekaya and Viterbo (2005), for two antennas.

    It has multiplexing's rate, and full diversity for QAM symbols under a joint search.
    """
    theta = (1 + np.array([1, -1]) * np.sqrt(5)) / 2
    alpha = 1 + 1j * (1 - theta)
    diagonal, across = alpha * (a + b * theta), alpha * (c + d * theta)
    return [
        [diagonal[0], across[0]],
        [1j * across[1], diagonal[1]],
    ]


# The block, its symbols, and the antennas it serves. Rows of an orthogonal design can be left out.
_DESIGNS: dict[str, tuple[Callable[..., Block], int, tuple[int, ...]]] = {
    "alamouti": (_alamouti, 2, (2,)),
    "ostbc-1/2": (_rate_one_half, 4, (3, 4)),
    "ostbc-3/4": (_rate_three_quarters, 3, (3, 4)),
    "golden": (_golden, 4, (2,)),
}

SCHEMES = (*_DESIGNS, "multiplexing")


def schemes_for(nt: int) -> list[str]:
    """Return those of `SCHEMES` that exist for `nt` transmit antennas."""
    return [name for name in SCHEMES if name not in _DESIGNS or nt in _DESIGNS[name][2]]


@cache
def get_code(scheme: str, nt: int | None = None) -> Code:
    """Return one of `SCHEMES` for `nt` transmit antennas: by default the design's fewest, or two.

    >>> get_code("ostbc-3/4", nt=3)
    Code('ostbc-3/4', nt=3, m=3, slots=4)
    >>> get_code("multiplexing", nt=4).rate
    Fraction(4, 1)
    >>> get_code("alamouti", nt=3)
    Traceback (most recent call last):
    ValueError: alamouti needs nt=2, not 3. Schemes for nt=3: ostbc-1/2, ostbc-3/4, multiplexing.
    """
    name = scheme.strip().lower()
    if name not in SCHEMES:
        raise ValueError(f"unknown scheme {scheme!r}. Choose from: {', '.join(SCHEMES)}.")
    if nt is not None and nt < 1:
        raise ValueError(f"nt must be at least 1, not {nt}.")
    if name == "multiplexing":  # a block is one channel use, with a symbol on each antenna
        return Code.from_matrix(name, lambda *z: [[symbol] for symbol in z], m=nt or 2)
    block, m, antennas = _DESIGNS[name]
    nt = nt or antennas[0]
    if nt not in antennas:
        raise ValueError(
            f"{name} needs nt={' or '.join(map(str, antennas))}, not {nt}. "
            f"Schemes for nt={nt}: {', '.join(schemes_for(nt))}."
        )
    return Code.from_matrix(name, lambda *z: block(*z)[:nt], m)

"""The paper's space-time codes. Rows are antennas and columns are time slots.

Orthogonal designs buy *diversity*: each symbol leaves every antenna, so it is lost only if all
Nt·Nr paths fade at once. They pay with rate, at most one symbol per channel use.
*Multiplexing* sends Nt symbols per channel use, which interfere with one another.
"""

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
    """A real orthogonal design for three antennas, followed by its conjugate, (9)."""
    half = [
        [z1, -z2, -z3, -z4],
        [z2, z1, z4, -z3],
        [z3, -z4, z1, z2],
    ]
    return [row + [conj(z) for z in row] for row in half]


def _rate_three_quarters(z1: complex, z2: complex, z3: complex) -> Block:
    """Design H3 of Tarokh, Jafarkhani and Calderbank (1999), to which the paper defers.

    As written it uses 3/4 of the allowed power, so `Code.from_matrix` scales it by √(4/3).
    """
    w = z3 / np.sqrt(2)
    return [
        [z1, -conj(z2), conj(w), conj(w)],
        [z2, conj(z1), conj(w), -conj(w)],
        [w, w, -z1.real + 1j * z2.imag, z2.real + 1j * z1.imag],
    ]


_ORTHOGONAL_DESIGNS = (
    Code.from_matrix("alamouti", _alamouti, m=2),
    Code.from_matrix("ostbc-1/2", _rate_one_half, m=4),
    Code.from_matrix("ostbc-3/4", _rate_three_quarters, m=3),
)

SCHEMES = (*(code.name for code in _ORTHOGONAL_DESIGNS), "multiplexing")


@cache
def get_code(scheme: str, nt: int | None = None) -> Code:
    """Return one of `SCHEMES` for `nt` transmit antennas: by default the design's own, or two.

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
    code = _ORTHOGONAL_DESIGNS[SCHEMES.index(name)]
    if nt not in (None, code.nt):
        fitting = [*(other.name for other in _ORTHOGONAL_DESIGNS if other.nt == nt), "multiplexing"]
        raise ValueError(
            f"{name} needs nt={code.nt}, not {nt}. Schemes for nt={nt}: {', '.join(fitting)}."
        )
    return code

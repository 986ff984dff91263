"""Codes between diversity and multiplexing, whose dispersion matrices are to be learned.

Write each of a code's 2m blocks as a column of 2 Nt Nu real numbers. The code keeps each image's
power exactly if these columns are orthogonal and equally long. So any matrix of full rank names a
code, by Gram-Schmidt, and an optimiser can move that matrix freely.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from .codes import Code
from .designs import get_code
from .symbols import RealArray, to_reals, to_symbols

LEARNED = "learned"

_DESIGNS = {2: "alamouti", 3: "ostbc-3/4", 4: "ostbc-3/4"}


def code_from_columns(name: str, columns: RealArray, nt: int) -> Code:
    """Return the code whose blocks A_1, B_1, A_2, ... are the columns, made orthogonal in order.

    >>> code_from_columns("one", np.array([[2.0, 1], [0, 3]]), nt=1).B
    array([[[0.+1.j]]])
    """
    Q, R = np.linalg.qr(columns)
    Q = Q * np.sign(R.diagonal()) * np.sqrt(Q.shape[0] / Q.shape[1])
    blocks = np.array([to_symbols(column).reshape(nt, -1) for column in Q.T])
    return Code(name, blocks[0::2], blocks[1::2])


@cache
def starting_code(nt: int, rate: Fraction) -> Code:
    """Return the code that learning starts from: an orthogonal design, with more laid over it.

    Each further layer is the same design on another beam. The first symbols thus begin with full
    diversity, and the later ones add rate.

    >>> starting_code(2, Fraction(3, 2))
    Code('learned', nt=2, m=3, slots=2)
    """
    if nt not in _DESIGNS:
        raise ValueError(f"{LEARNED} needs nt=2, 3 or 4, not {nt}.")
    lowest = 1 if nt == 2 else Fraction(1, 2)
    if not lowest <= rate <= nt or (4 * rate).denominator > 1:
        raise ValueError(
            f"the rate for nt={nt} must be a multiple of 1/4 from {lowest} to {nt}, not {rate}."
        )
    design = get_code(_DESIGNS[nt], nt)
    slots = math.lcm(rate.denominator, design.slots)
    beams = np.exp(2j * np.pi * np.outer(range(nt), range(nt)) / nt)
    layers = [
        to_reals(np.kron(place, beam[:, None] * block).ravel())
        for beam in beams
        for place in np.eye(slots // design.slots)
        for pair in zip(design.A, design.B, strict=True)
        for block in pair
    ]
    columns = np.zeros((2 * nt * slots, int(2 * rate * slots)))
    columns[:, : len(layers)] = np.column_stack(layers)[:, : columns.shape[1]]
    # A small, fixed disturbance fills what the layers leave, and breaks the design's symmetry.
    disturbance = np.sin(np.arange(columns.size) ** 2.0).reshape(columns.shape)
    return code_from_columns(LEARNED, columns + 0.01 * disturbance, nt)

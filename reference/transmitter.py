"""From symbols to antennas."""

import numpy as np

from .codes import Code
from .symbols import ComplexArray


def encode(code: Code, z: ComplexArray) -> ComplexArray:
    """Cut z into tuples of m symbols and send their blocks one after another, (4).

    z is (l,) and the result S is (Nt, k), with k = l / R. The channel applies √P, not this.

    >>> from stjscc.reference import get_code
    >>> encode(get_code("alamouti", nt=2), np.array([1 + 2j, 3 + 4j]))
    array([[ 1.+2.j, -3.+4.j],
           [ 3.+4.j,  1.-2.j]])
    >>> encode(get_code("multiplexing", nt=2), np.array([1, 2, 3, 4])).real
    array([[1., 3.],
           [2., 4.]])
    """
    if z.ndim != 1 or len(z) % code.m:
        raise ValueError(f"z must be a vector of whole blocks of {code.m} symbols, not {z.shape}")
    blocks = [
        np.tensordot(symbols.real, code.A, 1) + np.tensordot(symbols.imag, code.B, 1)
        for symbols in z.reshape(-1, code.m)
    ]
    return np.hstack(blocks)

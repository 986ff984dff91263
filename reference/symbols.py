"""Complex symbols as pairs of real numbers, and their power."""

import numpy as np
from numpy.typing import NDArray

RealArray = NDArray[np.float64]
ComplexArray = NDArray[np.complex128]


def to_reals(z: ComplexArray) -> RealArray:
    """Write l symbols as 2l real numbers: Re z1, Im z1, Re z2, and so on.

    Every real vector and matrix in this package is in this order.

    >>> to_reals(np.array([1 + 2j, 3 + 4j]))
    array([1., 2., 3., 4.])
    """
    return np.column_stack([z.real, z.imag]).astype(np.float64).ravel()


def to_symbols(x: RealArray) -> ComplexArray:
    """Pair 2l real numbers, such as a network's output, into l symbols.

    >>> to_symbols(np.array([1.0, 2.0, 3.0, 4.0]))
    array([1.+2.j, 3.+4.j])
    """
    if len(x) % 2:
        raise ValueError(f"x must hold an even number of values, not {len(x)}")
    return np.asarray(x[0::2] + 1j * x[1::2], dtype=np.complex128)


def normalize_power(z: ComplexArray) -> ComplexArray:
    """Scale the l symbols of one image to ‖z‖² = l, which meets (3) with equality.

    The receiver never learns the factor. Zeros have no direction to scale, and stay zeros.

    >>> normalize_power(np.array([3j, 0, 0, 0]))
    array([0.+2.j, 0.+0.j, 0.+0.j, 0.+0.j])
    """
    rms = float(np.sqrt(np.mean(np.abs(z) ** 2)))
    return z / rms if rms > 0 else z.copy()

"""Users' `.npy` files: 8-bit images, and channel matrices."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_ENTRIES = 2**26


def read_images(path: Path) -> NDArray[np.uint8]:
    """Return (N, 3, H, W) images, which stay on disk until they are used."""
    array = _open(path)
    first, last = array.shape[1:2] == (3,), array.shape[3:] == (3,)
    if array.dtype != np.uint8 or array.ndim != 4 or not array.size or first == last:
        raise ValueError(
            f"{path} must hold uint8 images, either (N, H, W, 3) or (N, 3, H, W), "
            f"not {array.dtype} {array.shape}."
        )
    return array if first else array.transpose(0, 3, 1, 2)


def read_matrices(path: Path) -> tuple[NDArray[np.complex64], float]:
    """Return (N, Nr, Nt) channels at unit mean power, and the one factor that took them there."""
    array = _open(path)
    if array.dtype.kind not in "iufc" or array.ndim != 3 or not array.size:
        raise ValueError(
            f"{path} must hold complex matrices of shape (N, Nr, Nt), "
            f"not {array.dtype} {array.shape}."
        )
    if array.size > MAX_ENTRIES:
        raise ValueError(f"{path} has {array.size:,} entries, past the limit of {MAX_ENTRIES:,}.")
    matrices = np.array(array, np.complex128, order="C")
    if (bad := np.flatnonzero(~np.isfinite(matrices).all((1, 2)))).size:
        raise ValueError(
            f"{path} holds NaN or infinite values in {bad.size} of its matrices, first at {bad[0]}."
        )
    power = np.vdot(matrices, matrices).real / matrices.size
    if not 0 < power < np.inf:
        raise ValueError(f"{path} has a mean power of {power:g}, which cannot be scaled to 1.")
    return (matrices * power**-0.5).astype(np.complex64), float(power**-0.5)


def _open(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="c")
    except ValueError as error:
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None

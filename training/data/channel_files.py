"""A user's file of channel matrices: the order of its axes, its scale, and its blocked users."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import read_array

MAX_ENTRIES = 2**26
SCALINGS = ("set", "draw")

_AXES = ("n", "g", "nr", "nt")


@dataclass(frozen=True, eq=False)
class Matrices:
    """A file's channels at unit mean power.

    Attributes:
        path: The file.
        values: (N, Nr, Nt), or (N, G, Nr, Nt) if G is above 1.
        shape: That of the array in the file.
        axes: Their order, if the user named it.
        scale: The factor on the whole set; None if each draw has its own.
        blocked: How many of the file's draws are all zeros.
    """

    path: Path
    values: NDArray[np.complex64]
    shape: tuple[int, ...] = ()
    axes: str | None = None
    scale: float | None = None
    blocked: int = 0

    def check_antennas(self, nr: int, nt: int, setting: str) -> None:
        """Refuse other antennas, and an order of the axes that they leave in doubt."""
        found, fits = f"{self.path} has the shape {self.shape}", self.values.shape[-2:] == (nr, nt)
        subcarriers_last = not self.axes and len(self.shape) == 4 and self.shape[1:3] == (nr, nt)
        if fits and subcarriers_last and nr > 1:
            raise ValueError(
                f"{found}, which fits {setting} in more than one order. "
                "Name it with --channel-axes: n,g,nr,nt or, for DeepMIMO, n,nr,nt,g."
            )
        if fits:
            return
        if self.axes:
            raise ValueError(f"{found} as {self.axes}, and {setting} needs nr={nr} and nt={nt}.")
        g = "G, " * (len(self.shape) == 4)
        raise ValueError(
            f"{found}, and {setting} needs (N, {g}Nr, Nt) = (N, {g}{nr}, {nt}). "
            f"Name another order with --channel-axes{' n,nr,nt,g' * subcarriers_last}."
        )


def parse_axes(given: str) -> str:
    """Return an order of axes as results keep it, or refuse it."""
    names = str(given).lower().strip("()[] ").replace(",", " ").split()
    if not {"nr", "nt"} <= set(names) <= set(_AXES) or len(set(names)) < len(names):
        raise ValueError(
            "the channel axes are nr, nt and any of n and g, once each and in the file's order, "
            f"such as n,nr,nt,g. Not {given!r}."
        )
    return ",".join(names)


def read_matrices(
    path: Path, axes: str | None, variable: str | None, scaling: str, *, skip_blocked: bool
) -> Matrices:
    """Read a file, and scale the whole `set` or each `draw` to unit mean power."""
    array = read_array(path, variable, MAX_ENTRIES)
    H = np.array(_in_order(path, array, axes), np.complex128, order="C")
    if (bad := np.flatnonzero(~np.isfinite(H).all((1, 2, 3)))).size:
        raise ValueError(
            f"{path} holds NaN or infinite values in {bad.size} of its draws, first at {bad[0]}."
        )
    heard = H.any((1, 2, 3))
    H = H[heard] if skip_blocked and heard.any() else H
    power = np.vdot(H, H).real / H.size
    if not 0 < power < np.inf:
        raise ValueError(f"{path} has a mean power of {power:g}, which cannot be scaled to 1.")
    H *= power**-0.5
    if scaling == "draw":
        powers = np.mean(abs(H) ** 2, (1, 2, 3), keepdims=True)
        H /= np.sqrt(np.where(powers > 0, powers, 1))
    values = (H[:, 0] if H.shape[1] == 1 else H).astype(np.complex64)
    scale = float(power**-0.5) if scaling == "set" else None
    return Matrices(path, values, array.shape, axes, scale, int(np.sum(~heard)))


def _in_order(path: Path, array: NDArray[Any], axes: str | None) -> NDArray[Any]:
    """Return a view of shape (N, G, Nr, Nt)."""
    usual = _AXES if array.ndim == 4 else ("n", "nr", "nt")
    names = axes.split(",") if axes else list(usual)
    dropped = path.suffix.lower() == ".mat" and array.ndim < len(names)  # MATLAB's trailing 1s
    if (
        array.dtype.kind not in "iufc"
        or not array.size
        or not (dropped or array.ndim == len(names))
    ):
        wanted = f"with the axes {axes}" if axes else "of shape (N, G, Nr, Nt) or (N, Nr, Nt)"
        raise ValueError(
            f"{path} must hold complex matrices {wanted}, not {array.dtype} {array.shape}."
        )
    names += [name for name in _AXES if name not in names]
    return np.expand_dims(array, tuple(range(array.ndim, 4))).transpose([*map(names.index, _AXES)])

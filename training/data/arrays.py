"""Users' arrays, in `.npy`, `.npz` and MATLAB files."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from scipy.io import matlab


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


def read_array(path: Path, variable: str | None, most: int) -> NDArray[Any]:
    """Return an array of up to `most` entries: the named one, or the only one with over 2 axes."""
    if path.suffix.lower() not in _ARCHIVES:
        if variable is not None:
            raise ValueError(f"{path} holds one array without a name, so it has no {variable}.")
        array = _open(path)
        _check_size(path, array.shape, most)
        return array
    with path.open("rb") as file:
        with _named(path):
            shapes, load = _ARCHIVES[path.suffix.lower()](file)
        names = [name for name, shape in shapes.items() if len(shape) > 2] or list(shapes)
        if variable is None and len(names) == 1:
            variable = names[0]
        if variable is None or variable not in shapes:
            held = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "no array"
            raise ValueError(f"{path} holds {held}. Name the channels with --channel-variable.")
        _check_size(path, shapes[variable], most)
        with _named(path):
            return np.asarray(load(variable))


_Contents = tuple[dict[str, tuple[int, ...]], Callable[[str], Any]]
"""Each variable's shape, and a function that loads one."""


def _npz_contents(file: BinaryIO) -> _Contents:
    shapes, archive = {}, zipfile.ZipFile(file)
    for name in archive.namelist():
        with archive.open(name) as member:
            is_first = np.lib.format.read_magic(member) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if is_first
                else np.lib.format.read_array_header_2_0
            )
            shapes[name.removesuffix(".npy")] = read(member)[0]
    return shapes, np.lib.npyio.NpzFile(file).__getitem__


def _matlab_contents(file: Any) -> _Contents:
    if matlab.matfile_version(file)[0] < 2:
        shapes = {name: shape for name, shape, _ in matlab.whosmat(file)}
        return shapes, lambda name: matlab.loadmat(file, variable_names=[name])[name]

    import h5py  # version 7.3 is HDF5, with the axes in reverse and complex values as pairs

    def load(name: str) -> Any:
        array = stored[name][()].T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    stored = h5py.File(file)
    return {n: v.shape[::-1] for n, v in stored.items() if isinstance(v, h5py.Dataset)}, load


_ARCHIVES = {".npz": _npz_contents, ".mat": _matlab_contents}


@contextmanager
def _named(path: Path) -> Iterator[None]:
    """Name the file in whatever a reader has against it."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        matlab.MatReadError,
        ValueError,
        TypeError,
        IndexError,
        OSError,
        EOFError,
    ) as error:
        raise ValueError(f"{path} is not a {path.suffix} file of numbers: {error}") from None


def _check_size(path: Path, shape: tuple[int, ...], most: int) -> None:
    if (size := math.prod(shape)) > most:
        raise ValueError(f"{path} has {size:,} entries, past the limit of {most:,}.")


def _open(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="c")
    except ValueError as error:
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None

"""CIFAR-10 (Krizhevsky, Nair and Hinton, 2009) in its official layouts, which share one order."""

import io
import pickle
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pooch
from numpy.typing import NDArray

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"

_TRAIN = [f"data_batch_{n}" for n in range(1, 6)]
_TEST = ["test_batch"]
_RECORD = 1 + 3 * 32 * 32  # a label, then planar RGB


def download(cache: Path) -> Path:
    """Return the official archive, fetching it unless the cache has one with the right checksum."""
    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", "cifar-10-binary.tar.gz", cache))
    except (OSError, ValueError) as error:
        raise OSError(
            f"could not download CIFAR-10 from {URL}. If you have a copy, give its path as the "
            f"data. The cause: {error}"
        ) from error


def find(path: Path) -> Path | None:
    """Return the archive or folder of batches that `path` is or directly holds, if any."""
    if path.is_file():
        return path if path.name.lower().endswith((".tar.gz", ".tgz", ".tar")) else None
    folders = (path, path / "cifar-10-batches-bin", path / "cifar-10-batches-py")
    return next(
        (f for f in folders if any(f.glob("data_batch_*")) or any(f.glob("test_batch*"))), None
    )


def read(path: Path, *, test: bool) -> NDArray[np.uint8]:
    """Return the test images or the training images, (N, 3, 32, 32)."""
    wanted = _TEST if test else _TRAIN
    batches = {
        name.removesuffix(".bin"): _parse(path / name, content)
        for name, content in _files(path, {*wanted, *(f"{name}.bin" for name in wanted)})
    }
    if missing := [name for name in wanted if name not in batches]:
        raise ValueError(f"{path} is not all of CIFAR-10: it lacks {', '.join(missing)}.")
    if len({len(batch) for batch in batches.values()}) > 1:
        short = min(batches, key=lambda name: len(batches[name]))
        raise ValueError(f"{path / short} is cut short: it has fewer images than the others.")
    return np.concatenate([batches[name] for name in wanted])


def _files(path: Path, names: set[str]) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        yield from ((f.name, f.read_bytes()) for f in path.iterdir() if f.name in names)
        return
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in names and (file := archive.extractfile(member)):
                    yield name, file.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is a damaged archive: {error}") from None


def _parse(path: Path, content: bytes) -> NDArray[np.uint8]:
    if path.suffix == ".bin":
        if not content or len(content) % _RECORD:
            raise ValueError(f"{path} is damaged: it is not whole records of {_RECORD} bytes.")
        return np.frombuffer(content, np.uint8).reshape(-1, _RECORD)[:, 1:].reshape(-1, 3, 32, 32)
    try:
        pixels = _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()["data"]
        return np.asarray(pixels, np.uint8).reshape(-1, 3, 32, 32)
    except (pickle.UnpicklingError, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a CIFAR-10 batch: {error}") from None


class _ArrayUnpickler(pickle.Unpickler):
    """A pickle can run any function that it names. This one may name NumPy arrays alone."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if f"{module}.{name}" not in (
            "numpy.ndarray",
            "numpy.dtype",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.numeric._frombuffer",  # from protocol 5 on
            "_codecs.encode",  # how protocols up to 2 spell bytes
        ):
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not a NumPy array")
        return super().find_class(module, name)

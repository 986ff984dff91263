"""Checks on what a command will write, before it does any work."""

import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ..evaluation.result import Result
from ..sending.radio.files import DATA, META, RAW, Recording


@dataclass(frozen=True)
class Kind:
    """What an output is called, its endings, and whether a file that exists is one."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], object]


def _is_picture(path: Path) -> bool:
    with suppress(Image.DecompressionBombError):  # which only a picture raises
        Image.open(path).close()
    return True


def _is_transmission(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = {name.removesuffix(".npy") for name in archive.namelist()}
    return {"S", "format"} <= names and not names & {"Y", "H"}


def _is_frame(path: Path) -> bool:
    from ..sending.radio.preamble import is_as_sent

    return is_as_sent(Recording.open([path]))


PICTURE = Kind("picture", (".png", ".tif", ".tiff", ".bmp", ".webp"), _is_picture)
FIGURE = Kind("figure", (".png", ".pdf", ".svg"), lambda path: b"Matplotlib" in path.read_bytes())
TRANSMISSION = Kind("transmission", (".npz",), _is_transmission)
FRAME = Kind("frame as transmit writes it", (META, DATA, *RAW), _is_frame)
RESULT = Kind("result file", (), lambda path: path.suffix.lower() == ".json" and Result.load(path))
TABLE = Kind("result table", (), lambda path: path.suffix.lower() == ".csv" and Result.load(path))
WEIGHTS = Kind("weights file", (".safetensors",), lambda path: True)


def check_outputs(
    outputs: list[tuple[Path | None, Kind]], inputs: Iterable[Path | None] = ()
) -> None:
    """Refuse an output that cannot be written, or would replace anything but its own kind."""
    taken = [path for path in inputs if path]
    for path, kind in outputs:
        if path is None:
            continue
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise ValueError(f"writing {path} would overwrite {other}. Choose another name.")
        if kind.suffixes and path.suffix.lower() not in kind.suffixes:
            raise ValueError(f"{path} must be a file that ends in {' or '.join(kind.suffixes)}.")
        if path.exists() and not _may_replace(path, kind):
            raise ValueError(f"{path} exists and is not a {kind.name}. Choose another name.")
        check_folder(path.resolve().parent, path)
        taken.append(path)


def check_folder(folder: Path, output: Path) -> None:
    """Refuse a folder in which no file can be made, without making it."""
    existing = next(each for each in (folder, *folder.resolve().parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OSError(f"cannot write {output}: {existing}: {error.strerror}.") from None


def _may_replace(path: Path, kind: Kind) -> bool:
    with suppress(ValueError, OSError, zipfile.BadZipFile):
        return path.is_file() and (not path.stat().st_size or bool(kind.recognises(path)))
    return False

"""What all stored files have in common: whole or absent, and marked with versions."""

import json
import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from os import PathLike, fsync
from pathlib import Path
from typing import IO, Any

from .. import __version__

StrPath = str | PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is completely on disk."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: StrPath, content: bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as file:
        file.write(content)


def write_json(path: StrPath, content: object) -> None:
    """Write strict JSON, whole or not at all."""
    write_bytes(path, json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def read_json(path: StrPath) -> dict[str, Any]:
    """Read a JSON object, in which 2.0 counts as 2, and name the file if it is none."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    try:
        content = json.loads(Path(path).read_bytes(), parse_float=number)
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold a JSON object, not a {type(content).__name__}.")
    return content


def check_format(path: StrPath, found: object, supported: int) -> None:
    """Refuse a file whose format this release cannot know."""
    if not isinstance(found, int):
        raise ValueError(f"{path} must have a whole number as its format, not {found!r}.")
    if found not in range(1, supported + 1):
        raise ValueError(
            f"{path} has format version {found}, and stjscc {__version__} reads up to "
            f"{supported}. Upgrade stjscc to open it."
        )


def versions() -> dict[str, str]:
    """Return the versions that a result depends on."""
    libraries = {name: version(name) for name in ("torch", "numpy")}
    return {"stjscc": __version__, "python": platform.python_version()} | libraries

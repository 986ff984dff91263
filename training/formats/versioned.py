"""Stored JSON: typed structures with a format number, which msgspec validates."""

import json
import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from ... import __version__
from .atomic import StrPath, write_bytes


def write_json(path: StrPath, content: object) -> None:
    """Write strict JSON, whole or not at all."""
    text = json.dumps(msgspec.to_builtins(content), indent=2, allow_nan=False)
    write_bytes(path, text.encode() + b"\n")


def read_json(
    path: StrPath,
    supported: int,
    text: str | None = None,
    upgrade: Callable[[dict[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """Read an object of a format up to `supported`: a file, or the `text` that it holds.

    `upgrade` rewrites one of an earlier format.
    """
    try:
        content = json.loads(Path(path).read_bytes() if text is None else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold a JSON object, not a {type(content).__name__}.")
    found = content.pop("format", supported)
    check_format(path, found, supported)
    if upgrade and int(found) < supported:
        upgrade(content)
    return content


def validate[T](path: StrPath, content: object, kind: type[T], called: str) -> T:
    """Return plain values as a typed structure, or name the file and the key that is wrong."""
    try:
        return msgspec.convert(content, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{path} is not {called}: {error}") from None


def check_format(path: StrPath, found: object, supported: int) -> None:
    """Refuse a file whose format this release cannot know."""
    if validate(path, found, int, "of a numbered format") not in range(1, supported + 1):
        raise ValueError(
            f"{path} has format version {found}, and stjscc {__version__} reads up to "
            f"{supported}. Upgrade stjscc to open it."
        )


def versions() -> dict[str, str]:
    """Return the versions that a result depends on."""
    libraries = {name: version(name) for name in ("torch", "numpy")}
    return {"stjscc": __version__, "python": platform.python_version()} | libraries

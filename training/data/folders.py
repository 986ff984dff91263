"""The pictures in a folder: found once each, and read when asked for."""

import functools
import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

from torch import Tensor

from .pictures import SUFFIXES, read_photo

_RUN_MARK = "config.json"
_RUN_PLOTS = ("learning-curve.png", "psnr-against-snr.png", "reconstructions.png")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PhotoFiles(Sequence[Tensor]):
    """Photos that are read one at a time, when asked for."""

    paths: Sequence[Path]

    @classmethod
    def under(cls, folder: Path) -> "PhotoFiles":
        """Find the images at any depth, in the order of their names, and warn of skipped files.

        Links are followed, and hidden files and folders are ignored.
        """
        found: dict[object, Path] = {}
        skipped: Counter[str] = Counter()
        # Links come last, so that a file with several names is listed under its own.
        for path in sorted(_walk(folder), key=Path.is_symlink):
            if reason := _why_skipped(path):
                skipped[reason] += 1
            elif found.setdefault(_identity(path), path) != path:
                skipped["listed already"] += 1
        if not found:
            raise ValueError(f"{folder} holds neither CIFAR-10 nor images ({' '.join(SUFFIXES)}).")
        if count := skipped.total():
            reasons = ", ".join(f"{n:,} {reason}" for reason, n in sorted(skipped.items()))
            _warn_once(f"skipped {count:,} file{'s' * (count > 1)} in {folder}: {reasons}.")
        return cls(sorted(found.values()))

    def __len__(self) -> int:
        return len(self.paths)

    @overload
    def __getitem__(self, index: int) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice) -> "PhotoFiles": ...
    def __getitem__(self, index: int | slice) -> "Tensor | PhotoFiles":
        if isinstance(index, slice):
            return PhotoFiles(self.paths[index])
        return read_photo(self.paths[index])


def _walk(root: Path) -> Iterator[Path]:
    """Yield all but the folders that can be listed. Each is entered once, linked ones last."""
    pending, seen = deque([root]), set[object]()
    while pending:
        folder = pending.popleft()
        if (identity := _identity(folder)) in seen:
            continue
        seen.add(identity)
        try:
            paths = sorted(p for p in folder.iterdir() if not p.name.startswith("."))
            subfolders = [path for path in paths if path.is_dir()]
        except OSError:
            yield folder
            continue
        yield from sorted(set(paths) - set(subfolders))
        pending.extendleft(path for path in reversed(subfolders) if not path.is_symlink())
        # A link back up is a loop, and would bring in all that lies beside the data.
        above = {*root.resolve().parents, *folder.resolve().parents}
        pending.extend(p for p in subfolders if p.is_symlink() and p.resolve() not in above)


def _why_skipped(path: Path) -> str | None:
    if not path.is_file():
        return "unreadable"
    if path.suffix.lower() not in SUFFIXES:
        return "of another kind"
    if path.name in _RUN_PLOTS and path.with_name(_RUN_MARK).exists():
        return "plotted by a run"
    return None


def _identity(path: Path) -> object:
    status = path.stat()
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


@functools.cache
def _warn_once(message: str) -> None:
    """A run lists its folder for each split."""
    _logger.warning(message)

"""Samples on disk: SigMF with interleaved channels, or a raw file for each antenna."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray

from .... import __version__
from ...formats.atomic import replacing
from ...formats.versioned import read_json, validate

Datatype = Literal["cf32_le", "ci16_le"]

META, DATA = ".sigmf-meta", ".sigmf-data"
RAW: dict[str, Datatype] = {
    ".cf32": "cf32_le", ".fc32": "cf32_le", ".cfile": "cf32_le",
    ".ci16": "ci16_le", ".sc16": "ci16_le", ".cs16": "ci16_le",
}  # fmt: skip

_VALUES: dict[str, np.dtype[Any]] = {"cf32_le": np.dtype("<f4"), "ci16_le": np.dtype("<i2")}
_FULL_SCALE = 2**15
_LARGEST = 1e12  # a float beyond this is damage, and its square would soon overflow


class _Global(Struct):
    datatype: str = field(name="core:datatype")
    channels: Annotated[int, Meta(ge=1, le=256)] = field(name="core:num_channels", default=1)
    sample_rate: Annotated[float, Meta(gt=0, le=1e12)] | None = field(
        name="core:sample_rate", default=None
    )
    dataset: str | None = field(name="core:dataset", default=None)


class _Capture(Struct):
    header_bytes: Annotated[int, Meta(ge=0)] = field(name="core:header_bytes", default=0)


class _Metadata(Struct):
    about: _Global = field(name="global")
    captures: list[_Capture] = []


@dataclass(frozen=True)
class _Dataset:
    """A file of interleaved channels, from some byte on."""

    path: Path
    datatype: str
    channels: int = 1
    sample_rate: float | None = None
    offset: int = 0

    @property
    def stride(self) -> int:
        return 2 * self.channels * _VALUES[self.datatype].itemsize

    @property
    def length(self) -> int:
        return max(self.path.stat().st_size - self.offset, 0) // self.stride

    def read(self, start: int, count: int) -> NDArray[np.complex64]:
        dtype, offset = _VALUES[self.datatype], self.offset + start * self.stride
        values = np.fromfile(self.path, dtype, 2 * self.channels * count, offset=offset)
        if dtype.kind == "i":
            values = values * np.float32(1 / _FULL_SCALE)
        elif not -_LARGEST < values.min() <= values.max() < _LARGEST:
            values[~(abs(values) < _LARGEST)] = 0
        return values.astype(np.float32, copy=False).view(np.complex64).reshape(count, -1).T


@dataclass(frozen=True)
class Recording:
    """The antennas of some files side by side, which are read a piece at a time."""

    name: str
    datasets: tuple[_Dataset, ...]
    length: int

    @classmethod
    def open(cls, paths: Sequence[Path]) -> "Recording":
        """Take SigMF by either of its files, and any other file as raw samples."""
        datasets = [_sigmf(p) if p.suffix.lower() in (META, DATA) else _raw(p) for p in paths]
        datasets = list({each.path.resolve(): each for each in datasets}.values())
        if empty := [each.path for each in datasets if not each.length]:
            raise ValueError(f"{empty[0]} holds no samples.")
        name = " and ".join(map(str, dict.fromkeys(paths)))
        return cls(name, tuple(datasets), min(each.length for each in datasets))

    @property
    def antennas(self) -> int:
        """The channels of all files."""
        return sum(each.channels for each in self.datasets)

    @property
    def datatype(self) -> str:
        """SigMF's name for the type of a sample."""
        return self.datasets[0].datatype

    @property
    def sample_rate(self) -> float | None:
        """In Hz, where SigMF tells it."""
        return self.datasets[0].sample_rate

    def read(self, start: int, stop: int) -> NDArray[np.complex64]:
        """Return (antennas, stop - start), with zeros beyond the ends and for NaN."""
        samples, row = np.zeros((self.antennas, stop - start), np.complex64), 0
        first, last = max(start, 0), min(stop, self.length)
        for each in self.datasets if first < last else ():
            rows, row = slice(row, row + each.channels), row + each.channels
            samples[rows, first - start : last - start] = each.read(first, last - first)
        return samples

    def reinterpreted(self, most: int) -> Iterator["Recording"]:
        """Yield the first samples in the other datatype, and with other numbers of channels."""
        (datatype,) = _VALUES.keys() - {self.datatype}
        ways = [tuple(replace(each, datatype=datatype) for each in self.datasets)]
        if len(self.datasets) == 1:
            ways += [
                (replace(self.datasets[0], channels=n),) for n in {1, 2, 3, 4} - {self.antennas}
            ]
        for datasets in ways:
            yield Recording(self.name, datasets, min(most, *(each.length for each in datasets)))

    def __str__(self) -> str:
        return f"{self.antennas} × {self.length:,} samples of {self.datatype}"


def outputs(path: Path, antennas: int) -> list[Path]:
    """Return the files that `write` makes for a name."""
    if path.suffix.lower() not in RAW:
        return [path.with_suffix(DATA), path.with_suffix(META)]
    return (
        [path] if antennas == 1 else [path.with_stem(f"{path.stem}-{n}") for n in range(antennas)]
    )


def write(
    path: Path, samples: NDArray[np.complex64], datatype: Datatype, sample_rate: float, about: str
) -> None:
    """Write (antennas, samples) within ±1. No file is replaced until all have been written."""
    values = samples.view(np.float32).reshape(len(samples), -1, 2)
    if datatype == "ci16_le":
        values = np.rint(values * _FULL_SCALE)
    values = values.astype(_VALUES[datatype], copy=False)
    if path.suffix.lower() in RAW:
        contents = [antenna.tobytes() for antenna in values]
    else:
        metadata = _metadata(datatype, len(samples), sample_rate, about)
        contents = [values.swapaxes(0, 1).tobytes(), metadata]
    with ExitStack() as stack:
        for each, content in zip(outputs(path, len(samples)), contents, strict=True):
            stack.enter_context(replacing(each)).write(content)


def _metadata(datatype: Datatype, channels: int, sample_rate: float, about: str) -> bytes:
    import sigmf

    described = sigmf.SigMFFile(
        global_info={
            sigmf.DATATYPE_KEY: datatype,
            sigmf.NUM_CHANNELS_KEY: channels,
            sigmf.SAMPLE_RATE_KEY: sample_rate,
            sigmf.DESCRIPTION_KEY: about,
            sigmf.RECORDER_KEY: f"stjscc {__version__}",
        }
    )
    described.add_capture(0)
    described.validate()
    return f"{described.dumps()}\n".encode()


def _sigmf(path: Path) -> _Dataset:
    meta = path if path.suffix.lower() == META else path.with_suffix(META)
    stored = validate(meta, read_json(meta, 1), _Metadata, "SigMF metadata")
    about = stored.about
    if about.datatype not in _VALUES:
        raise ValueError(f"{meta} describes {about.datatype}. Record as {' or '.join(_VALUES)}.")
    data = meta.parent / about.dataset if about.dataset else meta.with_suffix(DATA)
    if not data.is_file():
        raise FileNotFoundError(f"{meta} has no samples beside it: {data} is missing.")
    offset = stored.captures[0].header_bytes if stored.captures else 0
    return _Dataset(data, about.datatype, about.channels, about.sample_rate, offset)


def _raw(path: Path) -> _Dataset:
    """Tell the datatype by the name, or else by the values: integers make absurd floats."""
    if datatype := RAW.get(path.suffix.lower()):
        return _Dataset(path, datatype)
    if path.suffix.lower() == ".sigmf":
        raise ValueError(f"{path} is an archive. Unpack it with tar, and name its {META} file.")
    places = np.linspace(0, path.stat().st_size // 4, 64, endpoint=False, dtype=int)
    values = abs(np.concatenate([np.fromfile(path, "<f4", 4096, offset=4 * at) for at in places]))
    plausible = np.count_nonzero((values > 1e-30) & (values < _LARGEST))
    return _Dataset(path, "cf32_le" if plausible >= 0.9 * np.count_nonzero(values) else "ci16_le")

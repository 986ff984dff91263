"""The `.npz` files that carry a transmission through someone else's channel."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from ..formats.atomic import replacing
from ..formats.versioned import check_format, read_json, validate
from ..link.model import HasDigitalPart
from ..link.multipath import MAX_SUBCARRIERS
from ..link.setting import Setting
from ..link.simulate import Link
from .agreement import Agreement, decode, encode, to_unit_noise
from .consistency import check_recording, check_wideband_recording
from .excerpt import excerpt_of

FORMAT = 1

_RECORDED = ("Y", "H", "noise_var")
_EXCERPT = "typical_H"
_AS_JSON = ("setting", "channel")


def transmit_to_file(model: nn.Module, link: Link, pixels: Tensor, path: Path) -> Tensor:
    """Write a picture's antenna samples with what the receiver must know, and return them."""
    S, agreed = encode(model, link, pixels)
    described = msgspec.structs.asdict(agreed)
    described |= {name: msgspec.json.encode(described[name]).decode() for name in _AS_JSON}
    if (excerpt := excerpt_of(link.channel)) is not None:
        described[_EXCERPT] = excerpt
    with replacing(path) as file:
        np.savez(file, S=S.numpy(), format=FORMAT, **described)
    return S


def receive_from_files(
    paths: Sequence[Path], agreed: Agreement, models: Iterable[nn.Module], *, check: bool
) -> tuple[Tensor, bool]:
    """Return a recording's 8-bit picture, and whether its digital part was lost.

    Of `models`, the one that transmitted is taken. `check` refuses an impossible recording.
    """
    model = agreed.sender(models)
    link = agreed.link(_read(paths, [_EXCERPT], 2**22).get(_EXCERPT))
    Y, H, noise_var = _read_recording(paths, agreed)
    if check:
        code = link.setting.code if link.setting.rate is None else None
        try:
            # Under other codes a model may send parts of S by transmit diversity.
            mixes_codes = isinstance(model, HasDigitalPart) and code and not code.is_orthogonal
            code = None if mixes_codes else code
            if H.ndim == 3:
                check_wideband_recording(Y, H, noise_var, code, link.setting.code.slots)
            else:
                check_recording(Y, H, noise_var, code)
        except ValueError as error:
            raise ValueError(f"{error} --no-check receives it all the same.") from None
    heard, known = to_unit_noise(Y, H, noise_var, agreed.snr_db)
    del Y
    return decode(model, link, heard, known, agreed.size)


def read_agreement(paths: Sequence[Path]) -> Agreement:
    """Read what `transmit_to_file` wrote from one of the files."""
    names, arrays = _names(paths), _read(paths, ("format", *Agreement.__struct_fields__), 2**22)
    if "format" not in arrays:
        raise ValueError(f"no setting in {names}. Also name the file that stjscc transmit wrote.")
    stored = {name: array.tolist() for name, array in arrays.items()}
    check_format(names, stored.pop("format"), FORMAT)
    stored |= {n: read_json(names, FORMAT, str(stored[n])) for n in _AS_JSON if n in stored}
    return validate(names, stored, Agreement, "all that stjscc transmit wrote")


def _read_recording(
    paths: Sequence[Path], agreed: Agreement
) -> tuple[NDArray[Any], NDArray[Any], float]:
    """Return Y = H S + N at any gain, H, and the noise's variance."""
    setting, k = agreed.setting.setting, agreed.k
    samples, antennas = (setting.nr, k), (setting.nr, setting.nt)
    arrays = _read(paths, ("Y", "noise_var"), 2**22 + 32 * math.prod(samples))
    arrays |= _read(paths, ["H"], 2**12 + 32 * max(k, MAX_SUBCARRIERS) * math.prod(antennas))
    if missing := [name for name in _RECORDED if name not in arrays]:
        raise ValueError(
            f"no {', '.join(missing)} in {_names(paths)}. Record Y = H S + N with noise_var."
        )
    turns = arrays["H"].size // math.prod(antennas) if arrays["H"].ndim > 2 else 1
    shapes = samples, (turns, *antennas) if turns > 1 else antennas, ()
    Y, H, noise_var = (
        _numbers(arrays.pop(name), name, shape, setting)
        for name, shape in zip(_RECORDED, shapes, strict=True)
    )
    if noise_var.imag or noise_var.real < 0:
        raise ValueError(
            f"noise_var must be a variance, not negative nor in dB, and is {noise_var}."
        )
    return Y, H[: setting.blocks(k)] if H.ndim == 3 else H, float(noise_var.real)


def _read(paths: Sequence[Path], wanted: Iterable[str], most_bytes: int) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for path in paths:
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                sizes = {
                    entry.filename: entry.file_size for entry in zipfile.ZipFile(file).infolist()
                }
                for name in wanted:
                    if sizes.get(f"{name}.npy", 0) > most_bytes:
                        raise ValueError(f"{name} is far larger than this transmission's")
                found = {name: stored[name] for name in wanted if f"{name}.npy" in sizes}
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
            raise ValueError(f"{path} is not a .npz file of plain arrays: {error}") from None
        for name, array in found.items():
            if name in arrays and not np.array_equal(arrays[name], array):
                raise ValueError(f"{path} has another {name} than a file before it.")
        arrays |= found
    return arrays


def _names(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))


def _numbers(
    array: NDArray[Any], name: str, shape: tuple[int, ...], setting: Setting
) -> NDArray[Any]:
    if array.dtype.kind not in "iufc" or array.squeeze().shape != tuple(n for n in shape if n > 1):
        wanted = f"{shape[-2:]} or (G, {setting.nr}, {setting.nt})" if name == "H" else shape
        raise ValueError(
            f"{name} must be numbers of shape {wanted} for {setting}, "
            f"not {array.dtype} {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values.")
    return array.reshape(shape)

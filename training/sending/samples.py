"""The `.npz` files that carry a transmission through someone else's channel or radio."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ... import fast
from ..data.pictures import MAX_PIXELS
from ..evaluation.metrics import to_pixels
from ..formats.atomic import replacing
from ..formats.versioned import check_format, read_json, validate
from ..link.model import HasDigitalPart, device_of, inference
from ..link.multipath import MAX_SUBCARRIERS
from ..link.records import ChannelRecord, SettingRecord
from ..link.setting import Setting, Size
from ..link.simulate import Link, receive, transmit
from ..link.snr import SNR_LIMITS, check_snr
from ..models.card import shareable
from ..models.weights import fingerprint
from .consistency import check_recording, check_wideband_recording
from .excerpt import agreed_channel, excerpt_of

FORMAT = 1

_RECORDED = ("Y", "H", "noise_var")
_EXCERPT = "typical_H"
_AS_JSON = ("setting", "channel")


class Agreement(msgspec.Struct):
    """What both ends know beforehand. `weights` is a fingerprint of the model that transmits."""

    setting: SettingRecord
    snr_db: float
    size: Size
    weights: str
    uses: int | None = None
    channel: ChannelRecord = {}

    def __post_init__(self) -> None:
        check_snr(self.snr_db)
        if self.size[0] * self.size[1] > MAX_PIXELS:
            raise ValueError(f"{self.size} is past the limit of {MAX_PIXELS:,} pixels")


def transmit_to_file(model: nn.Module, link: Link, pixels: Tensor, path: Path) -> Tensor:
    """Write a picture's antenna samples with what the receiver must know, and return them."""
    channel, excerpt = shareable(link.channel.arguments()), excerpt_of(link.channel)
    link = replace(link, channel=agreed_channel(channel, excerpt))  # just as the receiver has it
    with inference(model):
        S = transmit(model, link, pixels[None].to(device_of(model)))[0].cpu().contiguous()
    agreed = Agreement(
        SettingRecord.of(link.setting), float(link.snr_db), (pixels.shape[1], pixels.shape[2]),
        fingerprint(model), S.shape[1], channel,
    )  # fmt: skip
    described = msgspec.structs.asdict(agreed)
    described |= {name: msgspec.json.encode(described[name]).decode() for name in _AS_JSON}
    if excerpt is not None:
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
    model = next((each for each in models if fingerprint(each) == agreed.weights), None)
    if model is None:
        raise ValueError("other weights transmitted this photo. Name them with --weights.")
    channel = agreed_channel(agreed.channel, _read(paths, [_EXCERPT], 2**22).get(_EXCERPT))
    link, device = Link(agreed.setting.setting, agreed.snr_db, channel), device_of(model)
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
    heard, known = _to_unit_noise(Y, H, noise_var, agreed.snr_db)
    del Y
    with inference(model):
        images, lost = receive(model, link, heard.to(device), known.to(device), agreed.size)
    return to_pixels(images)[0].cpu(), lost is not None and bool(lost)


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
    setting = agreed.setting.setting
    k = min(agreed.uses or math.inf, setting.channel_uses(agreed.size))
    samples, antennas = (setting.nr, int(k)), (setting.nr, setting.nt)
    arrays = _read(paths, ("Y", "noise_var"), 2**22 + 32 * math.prod(samples))
    arrays |= _read(paths, ["H"], 2**12 + 32 * max(int(k), MAX_SUBCARRIERS) * math.prod(antennas))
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
    return Y, H[: setting.blocks(int(k))] if H.ndim == 3 else H, float(noise_var.real)


def _to_unit_noise(
    Y: NDArray[Any], H: NDArray[Any], noise_var: float, snr_db: float
) -> tuple[Tensor, Tensor]:
    """Rescale a recording to the library's Y = √P H S + N, as a batch of one."""
    H = H.astype(np.complex128)
    # A recording without noise counts as one at the highest SNR that is supported.
    variance = max(noise_var, np.mean(abs(H) ** 2) * 10 ** (-SNR_LIMITS[1] / 10))
    if not variance:
        raise ValueError("H and noise_var are both zero, so the recording has no scale.")
    H /= np.sqrt(variance * float(fast.antenna_power(snr_db, H.shape[-1])))
    scaled = np.multiply(Y, 1 / np.sqrt(variance), out=np.empty(Y.shape, np.complex64))
    return torch.from_numpy(scaled)[None], torch.from_numpy(H.astype(np.complex64))[None]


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

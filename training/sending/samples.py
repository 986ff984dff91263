"""The `.npz` files that carry a transmission through someone else's channel or radio."""

import zipfile
from collections.abc import Sequence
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
from ..link.model import device_of, inference
from ..link.records import SettingRecord
from ..link.setting import Setting, Size
from ..link.simulate import Link, receive, transmit
from ..link.snr import SNR_LIMITS, check_snr
from ..models.weights import fingerprint

FORMAT = 1

_RECORDED = ("Y", "H", "noise_var")


class Agreement(msgspec.Struct):
    """What both ends know beforehand. `weights` is a fingerprint of the model that transmits."""

    setting: SettingRecord
    snr_db: float
    size: Size
    weights: str

    def __post_init__(self) -> None:
        check_snr(self.snr_db)
        if self.size[0] * self.size[1] > MAX_PIXELS:
            raise ValueError(f"{self.size} is past the limit of {MAX_PIXELS:,} pixels")


def transmit_to_file(
    model: nn.Module, setting: Setting, snr_db: float, pixels: Tensor, path: Path
) -> Tensor:
    """Write a picture's antenna samples with what the receiver must know, and return them."""
    with inference(model):
        S = transmit(model, Link(setting, snr_db), pixels[None].to(device_of(model)))[0]
    size = pixels.shape[1], pixels.shape[2]
    agreed = Agreement(SettingRecord.of(setting), snr_db, size, fingerprint(model))
    described = msgspec.structs.asdict(agreed)
    described["setting"] = msgspec.json.encode(agreed.setting).decode()
    with replacing(path) as file:
        np.savez(file, S=S.cpu().numpy(), format=FORMAT, **described)
    return S


def receive_from_files(model: nn.Module, paths: Sequence[Path]) -> Tensor:
    """Rebuild the 8-bit picture of a recording."""
    agreed, Y, H = load_reception(paths)
    if fingerprint(model) != agreed.weights:
        raise ValueError("other weights transmitted this photo. Name them with --weights.")
    link, device = Link(agreed.setting.setting, agreed.snr_db), device_of(model)
    with inference(model):
        images, _ = receive(model, link, Y[None].to(device), H[None].to(device), agreed.size)
    return to_pixels(images)[0].cpu()


def load_reception(paths: Sequence[Path]) -> tuple[Agreement, Tensor, Tensor]:
    """Read what `transmit_to_file` wrote and a recording, from one file or several.

    The recording is Y = H S + N at any gain, with noise of variance `noise_var`. The Y and H
    returned are rescaled to the library's Y = √P H S + N, with noise of unit variance.
    """
    arrays: dict[str, NDArray[Any]] = {}
    for path in paths:
        for name, array in _read(path).items():
            if name in arrays and not np.array_equal(arrays[name], array):
                raise ValueError(f"{path} has another {name} than a file before it.")
            arrays[name] = array
    names = " and ".join(map(str, paths))
    agreed = _agreement(arrays, names)
    if missing := [name for name in _RECORDED if name not in arrays]:
        raise ValueError(f"no {', '.join(missing)} in {names}. Record Y = H S + N with noise_var.")
    setting = agreed.setting.setting
    shapes = (setting.nr, setting.channel_uses(agreed.size)), (setting.nr, setting.nt), ()
    Y, H, noise_var = (
        _numbers(arrays.pop(name), name, shape, setting)
        for name, shape in zip(_RECORDED, shapes, strict=True)
    )
    if noise_var.imag or noise_var.real < 0:
        raise ValueError(
            f"noise_var must be a variance, not negative nor in dB, and is {noise_var}."
        )
    H = H.astype(np.complex128)
    # A recording without noise counts as one at the highest SNR that is supported.
    variance = max(float(noise_var.real), np.mean(abs(H) ** 2) * 10 ** (-SNR_LIMITS[1] / 10))
    if not variance:
        raise ValueError("H and noise_var are both zero, so the recording has no scale.")
    H /= np.sqrt(variance * float(fast.antenna_power(agreed.snr_db, setting.nt)))
    scaled = np.multiply(Y, 1 / np.sqrt(variance), out=np.empty(Y.shape, np.complex64))
    return agreed, torch.from_numpy(scaled), torch.from_numpy(H.astype(np.complex64))


def _read(path: Path) -> dict[str, NDArray[Any]]:
    wanted = {"format", *Agreement.__struct_fields__, *_RECORDED}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return {name: stored[name] for name in wanted.intersection(stored)}
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a .npz file of plain arrays: {error}") from None


def _agreement(arrays: dict[str, NDArray[Any]], names: str) -> Agreement:
    if "format" not in arrays:
        raise ValueError(f"no setting in {names}. Also name the file that stjscc transmit wrote.")
    check_format(names, arrays["format"].tolist(), FORMAT)
    stored = {name: arrays[name].tolist() for name in Agreement.__struct_fields__ if name in arrays}
    stored["setting"] = read_json(names, FORMAT, str(stored.get("setting")))
    return validate(names, stored, Agreement, "all that stjscc transmit wrote")


def _numbers(
    array: NDArray[Any], name: str, shape: tuple[int, ...], setting: Setting
) -> NDArray[Any]:
    if array.dtype.kind not in "iufc" or array.squeeze().shape != tuple(n for n in shape if n > 1):
        raise ValueError(
            f"{name} must be numbers of shape {shape} for {setting}, "
            f"not {array.dtype} {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values.")
    return array.reshape(shape)

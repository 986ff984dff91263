"""`stjscc send`, and its two halves, `stjscc transmit` and `stjscc receive`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..link.records import describe_channel
from ..link.setting import AUTO, Setting
from ..link.snr import check_snr
from ..models.selection import choose, supported
from . import terminal
from .options import FIGURES, ChannelOptions, SettingOptions, Snrs, check_output, open_model

if TYPE_CHECKING:
    from torch import Tensor

    from ..link.channel import Channel
    from ..models.base import BuiltInModel

_LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".webp")


def send(
    image: Path,
    /,
    *,
    out: Path,
    weights: Path | None = None,
    setting: SettingOptions = SettingOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: float | None = None,
    seed: int = 0,
    compare: Path | None = None,
    compare_snr: Snrs = None,
    device: str | None = None,
) -> None:
    """Send a photo of any size over one drawn channel, and write what arrives.

    Args:
        image: A PNG, JPEG, WebP, TIFF or BMP file.
        out: The received picture, in a format that adds no loss: .png, .tif, .bmp or .webp.
        weights: A run folder or a weights file. [default: the shipped model]
        snr: The mean SNR in dB. [default: the middle of the range trained for]
        seed: Of the channel and the noise.
        compare: Also draw the photo's middle, by each scheme for these antennas, in this picture.
        compare_snr: The SNRs to compare. [default: the ends and middle of the range trained for]
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    check_output(out, _LOSSLESS, image)
    if compare:
        check_output(compare, FIGURES, image, out)
    elif compare_snr:
        raise ValueError("--compare-snr needs --compare.")
    compared = [check_snr(each) for each in compare_snr or ()]

    from ..data.pictures import read_photo, write_photo
    from ..sending.send import send as run_send

    fading = channel.resolve()
    model, link, trained = open_model(weights, _or_auto(channel.antennas(setting)), device)
    fading.check(link)
    link, snr = _settle(model, link, snr, trained)
    pixels = read_photo(image)
    delivery = run_send(pixels, link, snr, channel=fading, model=model, seed=seed)
    write_photo(out, delivery.pixels)
    terminal.print_fields(
        ("Sent", f"{pixels.shape[2]}×{pixels.shape[1]} pixels by {link}, SNR {snr:g} dB"),
        ("Channel", describe_channel(fading.record()) or "Rayleigh"),
        ("PSNR", f"{delivery.psnr_db:.2f} dB"),
        ("True ratio", f"{delivery.true_ratio:.4f}"),
        ("Capacity", f"{delivery.capacity:.2f} bits per use of the drawn channel"),
        ("Received", str(out)),
    )
    if compare:
        _compare(
            model, pixels, link, fading, compared or list(np.linspace(*trained, 3)), seed, compare
        )
        terminal.print_fields(("Compared", str(compare)))


def transmit(
    image: Path,
    /,
    *,
    out: Path,
    weights: Path | None = None,
    setting: SettingOptions = SettingOptions(),
    snr: float | None = None,
    device: str | None = None,
) -> None:
    """Write a photo's antenna samples S, (Nt, k) at unit mean power, for a channel of your own.

    Args:
        image: A PNG, JPEG, WebP, TIFF or BMP file.
        out: The .npz file, which also gets the setting and the photo's size.
        weights: A run folder or a weights file. [default: the shipped model]
        snr: The mean SNR to code for, in dB. [default: the middle of the range trained for]
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    check_output(out, (".npz",), image)

    from ..data.pictures import read_photo
    from ..sending.samples import transmit_to_file

    model, link, trained = open_model(weights, _or_auto(setting), device)
    link, snr = _settle(model, link, snr, trained)
    pixels = read_photo(image)
    S, size = transmit_to_file(model, link, snr, pixels, out), pixels.shape[1:]
    terminal.print_fields(
        ("Coded", f"{size[1]}×{size[0]} pixels for {link}, SNR {snr:g} dB"),
        ("Samples", f"S of shape {tuple(S.shape)}, in {out}"),
    )


def receive(
    files: list[Path], /, *, out: Path, weights: Path | None = None, device: str | None = None
) -> None:
    """Rebuild a photo from a recording Y = H S + N, at whatever gain it was made.

    Args:
        files: The .npz from transmit, and one with Y (Nr, k), H (Nr, Nt) and noise_var, the
            variance of a complex noise sample. One file may hold it all.
        out: The received picture: .png, .tif, .bmp or .webp.
        weights: Those that transmit used. [default: the shipped model]
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    check_output(out, _LOSSLESS, *files)

    from ..data.pictures import write_photo
    from ..hardware import pick_device
    from ..models.weights import load
    from ..sending.samples import receive_from_files

    write_photo(out, receive_from_files(load(weights).to(pick_device(device)), files))
    terminal.print_fields(("Received", str(out)))


def _or_auto(setting: SettingOptions) -> SettingOptions:
    return setting if setting.scheme or setting.rate else replace(setting, scheme=AUTO)


def _settle(
    model: "BuiltInModel", link: Setting, typed: float | None, trained: tuple[float, float]
) -> tuple[Setting, float]:
    """Return the scheme and the SNR to code for."""
    snr_db = check_snr(sum(trained) / 2 if typed is None else typed)
    link = choose(model, link, snr_db)
    if model.model_card.is_extrapolated(link, snr_db, {}):
        terminal.notes.print(
            f"Extrapolated: the model was not trained for {link} at {snr_db:g} dB."
        )
    return link, snr_db


def _compare(
    model: "BuiltInModel",
    pixels: "Tensor",
    link: Setting,
    channel: "Channel",
    snrs: list[float],
    seed: int,
    out: Path,
) -> None:
    from ..figures import comparison, curves
    from ..sending.send import send as run_send

    rows: dict[str, dict[str, Tensor]] = {}
    for setting in dict.fromkeys([link, *supported(model.trained_for, link)]):
        row = rows[setting.label] = {}
        for snr in snrs:
            delivery = run_send(pixels, setting, snr, channel=channel, model=model, seed=seed)
            caption = f"SNR {snr:g} dB: PSNR {delivery.psnr_db:.1f} dB"
            row[caption] = comparison.detail(delivery.pixels)
    title = f"{link.nt}×{link.nr} at ratio {link.ratio}, one channel draw; PSNR of the whole photo"
    curves.save(comparison.side_by_side(comparison.detail(pixels), rows, title), out)

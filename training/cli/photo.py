"""`stjscc send`, and its two halves, `stjscc transmit` and `stjscc receive`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from cyclopts import Parameter

from ..link.records import describe_channel
from ..link.setting import AUTO
from ..link.snr import check_snr
from . import terminal
from .options import ChannelOptions, SettingOptions, Snrs, open_model, trained_range
from .outputs import FIGURE, FRAME, PICTURE, TRANSMISSION, check_outputs
from .radio import FrameOptions, receive_frame, transmit_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import Tensor, nn

    from ..link.simulate import Link

_LOST = "The digital part was lost, so only a coarse picture arrived."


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
        image: A picture file.
        out: The received picture, in a format that adds no loss: .png, .tif, .bmp or .webp.
        weights: A run folder, a weights file, shipped:compact, shipped:any-link or shipped:photo.
            [default: the shipped model that suits the picture]
        snr: The mean SNR in dB. [default: the middle of the range trained for]
        seed: Of the channel and the noise.
        compare: Also draw the photo's middle, by each scheme for these antennas, in this picture,
            and where the photo model's channel uses went.
        compare_snr: The SNRs to compare. [default: the ends and middle of the range trained for]
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    check_outputs([(out, PICTURE), (compare, FIGURE)], [image])
    if compare_snr and not compare:
        raise ValueError("--compare-snr needs --compare.")
    compared = [check_snr(each) for each in compare_snr or ()]

    from ..data.pictures import check_writable, read_photo, write_photo
    from ..sending.send import send as run_send

    pixels = read_photo(image)
    check_writable(out, (pixels.shape[1], pixels.shape[2]))
    model, link, trained = _prepare(pixels, weights, device, setting, channel, snr)
    snr = float(link.snr_db)
    delivery = run_send(pixels, link.setting, snr, channel=link.channel, model=model, seed=seed)
    write_photo(out, delivery.pixels)
    if delivery.lost:
        terminal.notes.print(_LOST)
    terminal.print_fields(
        ("Sent", f"{pixels.shape[2]}×{pixels.shape[1]} pixels by {link.setting}, SNR {snr:g} dB"),
        ("Model", delivery.method),
        ("Channel", describe_channel(link.channel.record()) or "Rayleigh"),
        ("PSNR", f"{delivery.psnr_db:.2f} dB"),
        ("True ratio", f"{delivery.true_ratio:.4f}"),
        ("Capacity", f"{delivery.capacity:.2f} bits per use of the drawn channel"),
        ("Received", str(out)),
    )
    if compare:
        from ..figures import curves

        snrs = compared or list(np.linspace(*trained, 3))
        curves.save(_comparison(model, pixels, link, snrs, seed), compare)
        terminal.print_fields(("Compared", str(compare)))


def transmit(
    image: Path,
    /,
    *,
    out: Path,
    weights: Path | None = None,
    setting: SettingOptions = SettingOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: float | None = None,
    frame: FrameOptions = FrameOptions(),
    device: str | None = None,
) -> None:
    """Write a photo as an OFDM frame for a radio, or as bare antenna samples S for a simulator.

    The channel options say what the model should expect, and protect its bits against. With
    --csit the rows of S are for your beams, strongest first, and `receive` takes the precoded H.

    Args:
        image: A picture file.
        out: The frame as .sigmf-meta, or raw as .cf32 or .ci16: a file for each antenna.
            A .npz gets S, (Nt, k) at unit mean power, and what the receiver must know.
        weights: A run folder, a weights file, shipped:compact, shipped:any-link or shipped:photo.
            [default: the shipped model that suits the picture]
        snr: The mean SNR to code for, in dB. [default: the middle of the range trained for]
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    is_frame = out.suffix.lower() in FRAME.suffixes
    if not is_frame and out.suffix.lower() not in TRANSMISSION.suffixes:
        raise ValueError(f"{out} must be a file that ends in .npz, .sigmf-meta, .cf32 or .ci16.")
    check_outputs([(out, FRAME if is_frame else TRANSMISSION)], [image])
    frame.check(out)

    from ..data.pictures import read_photo
    from ..models.card import card_of
    from ..sending.samples import transmit_to_file

    pixels = read_photo(image)
    model, link, _ = _prepare(pixels, weights, device, setting, channel, snr)
    if is_frame:
        written = transmit_frame(model, link, pixels, out, frame)
    else:
        S = transmit_to_file(model, link, pixels, out)
        written = [("Samples", f"S of shape {tuple(S.shape)}, in {out}")]
    height, width = pixels.shape[1:]
    terminal.print_fields(
        ("Coded", f"{width}×{height} pixels for {link.setting}, SNR {link.snr_db:g} dB"),
        ("Model", card_of(model).name),
        *written,
    )


def receive(
    files: list[Path],
    /,
    *,
    out: Path,
    weights: Path | None = None,
    plot: Path | None = None,
    check: Annotated[bool, Parameter(negative="--no-check")] = True,
    device: str | None = None,
) -> None:
    """Rebuild a photo from a radio's recording of its frame, or from Y = H S + N at any gain.

    Args:
        files: A recording: .sigmf-meta, or a raw file of complex floats or 16-bit integers for
            each antenna. Or else the .npz from transmit, and one with Y (Nr, k), H and noise_var,
            the variance of a complex noise sample. H is (Nr, Nt), or (G, Nr, Nt) where block j
            met H[j mod G]. One .npz may hold it all.
        out: The received picture: .png, .tif, .bmp or .webp.
        weights: Those that transmit used. [default: the shipped ones]
        plot: Also draw a frame's spectrum and channel: .png, .pdf or .svg.
        check: Refuse a frame that is cut off, or Y, H and noise_var that do not fit one another.
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    check_outputs([(out, PICTURE), (plot, FIGURE)], files)
    is_frame = not any([*map(_is_archive, files)])
    if plot and not is_frame:
        raise ValueError("--plot draws a radio's recording of a frame, and not a .npz.")

    from ..data.pictures import check_writable, write_photo
    from ..models.weights import SHIPPED, resolve
    from ..sending.samples import read_agreement, receive_from_files

    names = map(Path, SHIPPED) if resolve(weights) == "shipped" else [weights]
    models = (open_model(name, device) for name in names)
    if is_frame:
        pixels, lost = receive_frame(files, models, out, plot, check=check)
    else:
        agreed = read_agreement(files)
        check_writable(out, agreed.size)
        pixels, lost = receive_from_files(files, agreed, models, check=check)
    write_photo(out, pixels)
    if lost:
        terminal.notes.print(_LOST)
    terminal.print_fields(("Received", str(out)))


def _is_archive(path: Path) -> bool:
    if not path.is_file():
        raise FileNotFoundError(f"no file at {path}.")
    with path.open("rb") as file:
        return path.suffix.lower() in (".npz", ".npy") or file.read(4) == b"PK\x03\x04"


def _prepare(
    pixels: "Tensor",
    weights: Path | None,
    device: str | None,
    setting: SettingOptions,
    channel: ChannelOptions,
    snr_db: float | None,
) -> tuple["nn.Module", "Link", tuple[float, float]]:
    """Return the model for a picture, the link that was meant, and the SNRs it was trained for."""
    from ..link.model import for_size
    from ..link.simulate import Link
    from ..models.card import card_of
    from ..models.selection import choose

    opened, fading, setting = (
        open_model(weights, device),
        channel.resolve(),
        channel.antennas(setting),
    )
    if not (setting.scheme or setting.rate):
        setting = replace(setting, scheme=AUTO)
    wanted, model = setting.resolve(*opened.trained_for), for_size(opened, pixels)
    fading.check(wanted)
    trained = trained_range(opened, wanted)
    snr_db = check_snr(sum(trained) / 2 if snr_db is None else snr_db)
    chosen = choose(model, wanted, snr_db, fading)
    if card_of(model).is_extrapolated(chosen, snr_db, fading.arguments()):
        terminal.notes.print(
            f"Extrapolated: the model was not trained for {chosen} at {snr_db:g} dB ({fading})."
        )
    return model, Link(chosen, snr_db, fading), trained


def _comparison(
    model: "nn.Module", pixels: "Tensor", link: "Link", snrs: list[float], seed: int
) -> "Figure":
    from ..figures import comparison
    from ..models.photo.model import PhotoModel
    from ..models.selection import supported
    from ..sending.send import send as run_send

    rows: dict[str, dict[str, Tensor]] = {}
    chosen, channel = link.setting, link.channel
    for setting in dict.fromkeys([chosen, *supported(model, chosen)]):
        row = rows[setting.label] = {}
        for snr in dict.fromkeys(snrs):
            delivery = run_send(pixels, setting, snr, channel=channel, model=model, seed=seed)
            caption = f"SNR {snr:g} dB: PSNR {delivery.psnr_db:.1f} dB"
            row[caption] = comparison.detail(delivery.pixels)
    title = f"{chosen.nt}×{chosen.nr} at ratio {chosen.ratio}, one draw; PSNR of the whole photo"
    is_photo = isinstance(model, PhotoModel)
    figure = comparison.side_by_side(comparison.detail(pixels), rows, title, room_below=is_photo)
    if isinstance(model, PhotoModel):
        uses = model.for_channel(channel).allocation(pixels / 255, chosen, float(link.snr_db))
        comparison.add_allocation(figure, pixels, uses, f"{chosen.label} at {link.snr_db:g} dB")
    return figure

"""What `stjscc transmit` and `stjscc receive` do with an OFDM frame."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from ..link.records import describe_channel
from ..sending.radio import files
from . import terminal
from .outputs import FRAME, check_outputs

if TYPE_CHECKING:
    from torch import Tensor, nn

    from ..link.simulate import Link
    from ..sending.radio.receiver import Arrival

_SAMPLE_RATE = 1e6


@Parameter(name="*", group="Frame")
@dataclass(frozen=True, kw_only=True)
class FrameOptions:
    """How a frame is stored as SigMF.

    Attributes:
        datatype: Of the samples. [default: cf32_le]
        sample_rate: In Hz, for the metadata. The samples are the same at any rate. [default: 1e6]
    """

    datatype: files.Datatype | None = None
    sample_rate: float | None = None

    def check(self, out: Path) -> None:
        """Refuse options that a file of this name cannot hold."""
        suffix = out.suffix.lower()
        if self.sample_rate is not None and not 1 <= self.sample_rate <= 1e12:
            raise ValueError(f"--sample-rate must be from 1 to 1e12 Hz, not {self.sample_rate:g}.")
        if suffix in (files.META, files.DATA):
            return
        if self.sample_rate or self.datatype not in (None, files.RAW.get(suffix)):
            option = "--sample-rate" if self.sample_rate else f"--datatype {self.datatype}"
            raise ValueError(f"{option} goes with a {files.META} file, and not with {out}.")


def transmit_frame(
    model: "nn.Module", link: "Link", pixels: "Tensor", out: Path, options: FrameOptions
) -> list[tuple[str, str]]:
    """Write a picture's frame, and return what to print of it."""
    from ..sending.agreement import encode
    from ..sending.radio.frame import LEVEL_DB, Frame, check_link
    from ..sending.radio.header import SNR_DECIMALS

    check_link(link)
    paths = files.outputs(out, link.setting.nt)
    check_outputs([(path, FRAME) for path in paths])
    S, agreed = encode(model, replace(link, snr_db=round(float(link.snr_db), SNR_DECIMALS)), pixels)
    frame = Frame(agreed)
    samples = frame.samples(S.numpy())
    datatype = options.datatype or files.RAW.get(out.suffix.lower(), "cf32_le")
    about = f"An OFDM frame with one picture, by {link.setting}. `stjscc receive` reads it."
    files.write(out, samples, datatype, options.sample_rate or _SAMPLE_RATE, about)
    return [
        (
            "Frame",
            f"{len(samples)} × {samples.shape[1]:,} samples of {datatype}, {LEVEL_DB:g} dBFS",
        ),
        ("True ratio", f"{frame.true_ratio:.4f}, of which S takes {agreed.k / frame.uses:.1%}"),
        ("Written", ", ".join(map(str, paths))),
    ]


def receive_frame(
    paths: list[Path], models: Iterable["nn.Module"], out: Path, plot: Path | None, *, check: bool
) -> tuple["Tensor", bool]:
    """Print what a recording holds. Return its picture, and whether the digital part was lost."""
    from ..data.pictures import check_writable
    from ..sending.agreement import decode, to_unit_noise
    from ..sending.radio.receiver import find_frame

    recording = files.Recording.open(paths)
    arrival = find_frame(recording, check=check)
    agreed = arrival.frame.agreed
    _print(arrival, recording.sample_rate)
    if plot:
        from ..figures.curves import save
        from ..sending.radio.figure import draw

        save(draw(recording, arrival), plot)
        terminal.print_fields(("Drawn", str(plot)))
    check_writable(out, agreed.size)
    Y, H = to_unit_noise(arrival.Y, arrival.H, 1, agreed.snr_db)
    del arrival
    return decode(agreed.sender(models), agreed.link(), Y, H, agreed.size)


def _print(arrival: "Arrival", sample_rate: float | None) -> None:
    from ..sending.radio.ofdm import SIZE

    for note in arrival.notes:
        terminal.notes.print(note)
    agreed, ppm = arrival.frame.agreed, arrival.clock_ppm
    expected = filter(None, [f"{agreed.snr_db:g} dB", describe_channel(agreed.channel)])
    hertz = f", or {arrival.frequency * sample_rate / SIZE:+,.0f} Hz" if sample_rate else ""
    terminal.print_fields(
        ("Found", f"{agreed.size[1]}×{agreed.size[0]} pixels by {agreed.setting.setting}"),
        ("Coded for", ", ".join(expected)),
        ("Start", f"sample {arrival.start:,}, at {arrival.level_db:.1f} dBFS"),
        ("Frequency", f"{arrival.frequency:+.3f} subcarriers{hertz}"),
        ("Clock", "the frame is too short to tell" if ppm is None else f"{ppm:+.1f} ppm"),
        ("SNR", f"{arrival.snr_db:.1f} dB"),
        ("True ratio", f"{arrival.frame.true_ratio:.4f}"),
    )

"""A stand-in for BPG: one HEVC intra picture from x265, and the size of BPG's header."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

HEADER_BYTES = 18
"""What a BPG file adds to the slice: its magic number, the size and the coding parameters."""

QPS = range(8, 52)
"""As `bpgenc -q` counts them: x265 codes an intra picture 3 lower. BPG goes no coarser than 51."""

# One QP for the whole picture, each picture an IDR, and no threads of x265's own.
PARAMETERS = (
    "keyint=1:open-gop=0:ipratio=1.4:aq-mode=0:range=full:info=0:log-level=none:"
    "pools=none:frame-threads=1:wpp=0"
)
PRESET = "medium"
_SMALLEST = 16

# Full-range BT.601, as in JPEG and BPG.
_TO_YCBCR = torch.tensor(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]],
    dtype=torch.float64,
)
_OFFSET = torch.tensor([0, 128, 128])[:, None, None]


def pyav() -> ModuleType:
    """Import PyAV, or say how to get it."""
    try:
        import av
    except ImportError:
        raise ModuleNotFoundError(
            "the separation bound needs x265 through PyAV, which is optional because it is GPL. "
            "Install it with: pip install av"
        ) from None
    return av


def round_trips(pixels: Tensor, qps: Iterable[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield, for each QP, the file sizes in bytes of 8-bit (B, 3, H, W) images, and their copies.

    The images share an encoder only to save its start-up: each gets the bytes it would alone.
    """
    height, width = pixels.shape[2:]
    planes = torch.einsum("yc,bchw->byhw", _TO_YCBCR, pixels.double()) + _OFFSET
    padding = (0, max(0, _SMALLEST - width), 0, max(0, _SMALLEST - height))
    planes = _to_bytes(functional.pad(planes, padding, mode="replicate")).contiguous()
    av = pyav()
    frames = [av.VideoFrame.from_ndarray(image.numpy(), format="yuv444p") for image in planes]
    for qp in qps:
        packets = _encode(frames, qp)
        decoder = av.CodecContext.create("hevc", "r")
        decoder.thread_count = 1
        decoded = [f.to_ndarray() for packet in [*packets, None] for f in decoder.decode(packet)]
        copies = torch.from_numpy(np.stack(decoded))[..., :height, :width].double() - _OFFSET
        sizes = [_slice_bytes(bytes(packet)) + HEADER_BYTES for packet in packets]
        yield (
            torch.tensor(sizes),
            _to_bytes(torch.einsum("cy,byhw->bchw", _TO_YCBCR.inverse(), copies)),
        )


def _encode(frames: list[Any], qp: int) -> list[Any]:
    encoder = pyav().CodecContext.create("libx265", "w")
    encoder.width, encoder.height = frames[0].width, frames[0].height
    encoder.pix_fmt, encoder.time_base = "yuv444p", Fraction(1, 25)
    encoder.options = {"preset": PRESET, "tune": "ssim", "x265-params": f"qp={qp}:{PARAMETERS}"}
    for index, frame in enumerate(frames):
        frame.pts = index
    return [packet for frame in [*frames, None] for packet in encoder.encode(frame)]


def _slice_bytes(packet: bytes) -> int:
    """Count the picture's own NAL units (types below 32), and not the parameter sets."""
    units = packet.split(b"\0\0\1")[1:]
    return sum(len(unit.rstrip(b"\0")) for unit in units if unit[0] >> 1 < 32)


def _to_bytes(values: Tensor) -> Tensor:
    return values.round().clamp(0, 255).to(torch.uint8)

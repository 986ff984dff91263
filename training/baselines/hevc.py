"""A stand-in for BPG: one HEVC intra picture from x265, behind a header of BPG's length."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..link.setting import Size

HEADER_BYTES = 18
"""What a BPG file adds to the slice: its magic number, the size and the coding parameters.

Here they are paid for but left empty, since the parameter sets follow from the agreed size.
"""

QPS = range(8, 52)
"""As `bpgenc -q` counts them: x265 codes an intra picture 3 lower. BPG goes no coarser than 51."""

# One QP for the whole picture, each picture an IDR, and no threads of x265's own.
_PARAMETERS = (
    "keyint=1:open-gop=0:ipratio=1.4:aq-mode=0:range=full:info=0:log-level=none:"
    "pools=none:frame-threads=1:wpp=0"
)
_PRESET = "medium"
_SMALLEST = 16
_START = b"\0\0\1"  # of a NAL unit

# Full-range BT.601, as in JPEG and BPG.
_TO_YCBCR = torch.tensor(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]],
    dtype=torch.float64,
)
_OFFSET = torch.tensor([0, 128, 128])[:, None, None]


class Hevc:
    """The images of a batch share an encoder only to save its start-up."""

    name = "HEVC intra"
    levels: Sequence[int] = QPS
    description = f"x265 {_PRESET}, YCbCr 4:4:4, {HEADER_BYTES} bytes of header"

    def versions(self) -> dict[str, str]:
        return {"av": _pyav().__version__}

    def encode(self, pixels: Tensor, level: int) -> list[bytes]:
        height, width = pixels.shape[2:]
        planes = torch.einsum("yc,bchw->byhw", _TO_YCBCR, pixels.double()) + _OFFSET
        padding = (0, max(0, _SMALLEST - width), 0, max(0, _SMALLEST - height))
        planes = _to_bytes(functional.pad(planes, padding, mode="replicate")).contiguous()
        encoder = _encoder((height, width), level)
        frames = [_pyav().VideoFrame.from_ndarray(p.numpy(), format="yuv444p") for p in planes]
        for index, frame in enumerate(frames):
            frame.pts = index
        packets = (packet for frame in [*frames, None] for packet in encoder.encode(frame))
        return [bytes(HEADER_BYTES) + _slice(bytes(packet)) for packet in packets]

    def decode(self, files: Sequence[bytes], size: Size) -> Tensor:
        av = _pyav()
        decoder = av.CodecContext.create("hevc", "r")
        decoder.thread_count = 1
        before = _parameter_sets(size) + _START
        packets = [av.Packet(before + file[HEADER_BYTES:].rstrip(b"\0")) for file in files]
        decoded = [f.to_ndarray() for packet in [*packets, None] for f in decoder.decode(packet)]
        planes = torch.from_numpy(np.stack(decoded))[..., : size[0], : size[1]].double() - _OFFSET
        return _to_bytes(torch.einsum("cy,byhw->bchw", _TO_YCBCR.inverse(), planes))


def _pyav() -> ModuleType:
    try:
        import av
    except ImportError:
        raise ModuleNotFoundError(
            "HEVC needs x265 through PyAV, which is optional because it is GPL. "
            "Install it with: pip install av. The codecs avif and jpeg need nothing."
        ) from None
    return av


def _encoder(size: Size, qp: int) -> Any:
    encoder = _pyav().CodecContext.create("libx265", "w")
    encoder.height, encoder.width = (max(side, _SMALLEST) for side in size)
    encoder.pix_fmt, encoder.time_base = "yuv444p", Fraction(1, 25)
    encoder.options = {"preset": _PRESET, "tune": "ssim", "x265-params": f"qp={qp}:{_PARAMETERS}"}
    return encoder


@lru_cache(16)
def _parameter_sets(size: Size) -> bytes:
    """They are the same at every QP."""
    encoder = _encoder(size, QPS[0])
    encoder.options |= {"flags": "+global_header"}
    encoder.open()
    return bytes(encoder.extradata)


def _slice(packet: bytes) -> bytes:
    """Return the picture's own NAL unit, whose type is below 32, without the parameter sets."""
    (unit,) = (unit for unit in packet.split(_START)[1:] if unit[0] >> 1 < 32)
    return unit.rstrip(b"\0")


def _to_bytes(values: Tensor) -> Tensor:
    return values.round().clamp(0, 255).to(torch.uint8)

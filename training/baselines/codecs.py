"""Image codecs: HEVC, and AVIF and JPEG from Pillow."""

import io
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image, features
from torch import Tensor

from ..link.setting import Size
from .hevc import Hevc


class Codec(Protocol):
    """Turns 8-bit (B, 3, H, W) images into files and back. Each gets the bytes it would alone."""

    name: str
    levels: Sequence[int]
    description: str

    def versions(self) -> dict[str, str]:
        """Return those of the libraries that decide the bytes, or say which one is missing."""

    def encode(self, pixels: Tensor, level: int) -> list[bytes]:
        """Return each image's file at one of the levels of quality."""

    def decode(self, files: Sequence[bytes], size: Size) -> Tensor:
        """Return the images of (height, width) pixels in files, which zeros may follow."""


class _FromPillow:
    name: str
    library: str

    def options(self, quality: int) -> dict[str, Any]:
        raise NotImplementedError

    def versions(self) -> dict[str, str]:
        if not (version := features.version(self.library)):
            raise ModuleNotFoundError(f"this build of Pillow lacks {self.name}. Install its wheel.")
        return {"pillow": str(features.version("pil")), self.library: version}

    def encode(self, pixels: Tensor, level: int) -> list[bytes]:
        files = [io.BytesIO() for _ in pixels]
        for file, image in zip(files, pixels.permute(0, 2, 3, 1).numpy(), strict=True):
            Image.fromarray(image).save(file, self.name, quality=level, **self.options(level))
        return [file.getvalue() for file in files]

    def decode(self, files: Sequence[bytes], size: Size) -> Tensor:
        images = [np.asarray(Image.open(io.BytesIO(file), formats=[self.name])) for file in files]
        return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


class Avif(_FromPillow):
    """Whole AVIF files, of which about 280 bytes are the container."""

    name, library = "AVIF", "avif"
    levels: Sequence[int] = range(0, 100, 3)
    description = "libaom at speed 6, tuned for PSNR, YCbCr 4:4:4, whole files"

    def options(self, quality: int) -> dict[str, Any]:
        tuning = {"codec": "aom", "speed": 6, "advanced": {"tune": "psnr"}}
        return tuning | {"subsampling": "4:4:4", "max_threads": 1}


class Jpeg(_FromPillow):
    """Whole JPEG files, of which about 280 bytes are headers and tables."""

    name, library = "JPEG", "jpg"
    levels: Sequence[int] = (*range(1, 16), *range(16, 80, 3), *range(80, 101, 2))
    description = "optimised Huffman tables, YCbCr 4:2:0 and from quality 90 4:4:4, whole files"

    def options(self, quality: int) -> dict[str, Any]:
        return {"optimize": True, "subsampling": "4:2:0" if quality < 90 else "4:4:4"}


CODECS: dict[str, Codec] = {"hevc": Hevc(), "avif": Avif(), "jpeg": Jpeg()}


def get_codec(name: str) -> Codec:
    """Return a codec that this machine has."""
    if (codec := CODECS.get(str(name).lower())) is None:
        raise ValueError(f"unknown codec {name!r}. Choose from: {', '.join(CODECS)}.")
    codec.versions()
    return codec


def round_trip(codec: Codec, pixels: Tensor, level: int) -> tuple[Tensor, Tensor]:
    """Return the sizes in bytes of the images' files, and the copies that they hold."""
    files, size = codec.encode(pixels, level), (pixels.shape[2], pixels.shape[3])
    return torch.tensor([len(file) for file in files]), codec.decode(files, size)

"""One picture as 8-bit sRGB pixels: read as it looks on screen, and written without loss.

A file's first bytes choose its decoder. Whatever the decoder, `_as_shown` then applies the
orientation, the colour profile and the transparency, as it does for an image in memory.
"""

import io
import logging
import os
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngStream
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from torch import Tensor

from ..formats.atomic import StrPath, replacing

Picture = StrPath | Tensor | NDArray[Any] | Image.Image
"""What `as_pixels` takes."""

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".avif", ".heic", ".heif", ".ppm", ".pgm", ".pbm", ".pnm"),
)
"""The endings that mark a file as a picture."""

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".webp")
"""The endings that `write_photo` takes."""

MAX_PIXELS = 256_000_000
"""The largest picture that is read. The largest cameras make 200 million pixels."""

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WebP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "PPM": rb"P[1-6]\s",
    "AVIF": rb"....ftyp(....)*avi[fs]",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
}
_UNLIMITED = ("PNG", "JPEG", "TIFF")  # real files exceed these loaders' own limits
_METADATA = {"icc-profile-data": "icc_profile", "exif-data": "exif", "xmp-data": "xmp"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_NO_WHITE = "its signed, 32-bit or float values have no agreed white. Save it with 8 or 16 bits"
_ODD_DEPTH = "its samples have an unusual depth, such as 12 bits. Save it with 8 or 16 bits"
_ROUNDING = 1e-3  # what resampling leaves outside [0, 1]


def read_photo(path: StrPath) -> Tensor:
    """Return a file's picture as 8-bit sRGB, (3, H, W): upright, and on white if transparent."""
    with _naming(path):
        return _as_shown(_decode(Path(path)))


def as_pixels(image: Picture) -> Tensor:
    """Return a picture as 8-bit (3, H, W) pixels on the CPU.

    Args:
        image: A path; a Pillow image; a (3, H, W) tensor, uint8 or float; or an array of shape
            (H, W), (H, W, 1), (H, W, 3), (H, W, 4) or (3, H, W), uint8, uint16 or float.
            Floats lie in [0, 1].
    """
    if isinstance(image, str | os.PathLike):
        return read_photo(Path(image).expanduser())
    if isinstance(image, Image.Image):
        return _from_pillow(image)
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if not isinstance(image, Tensor):
        raise TypeError(
            "the image must be a path, a tensor, a NumPy array or a Pillow image, "
            f"not {type(image).__name__}."
        )
    if image.ndim != 3 or len(image) != 3 or not image.numel():
        raise ValueError(f"the image must be of shape (3, H, W), not {tuple(image.shape)}.")
    if image.dtype == torch.uint8:
        return image.cpu()
    if not image.is_floating_point():
        raise ValueError(f"the image must be uint8, or float in [0, 1], not {image.dtype}.")
    return _quantize(image.detach().to("cpu", torch.float32, copy=True))


def check_images(images: Tensor, *, values: bool = True) -> None:
    """Refuse images in another layout or, if `values`, in another range."""
    expected = "images must be a float tensor of shape (B, 3, H, W) with values in [0, 1]"
    if images.ndim != 4 or images.shape[1] != 3 or not images.numel():
        raise ValueError(f"{expected}, not of shape {tuple(images.shape)}.")
    if not images.is_floating_point():
        raise ValueError(f"{expected}, not {images.dtype}.")
    if values:
        low, high = map(float, images.detach().aminmax())
        if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
            raise ValueError(f"{expected}, not from {low:g} to {high:g}.")


def check_writable(path: StrPath, size: tuple[int, int]) -> None:
    """Refuse a (height, width) that the format of the file's ending cannot hold without loss."""
    suffix, (height, width) = Path(path).suffix.lower(), size
    if suffix not in LOSSLESS:
        raise ValueError(f"{path} must be a file that ends in {' or '.join(LOSSLESS)}.")
    refusal = f"{path} cannot hold {width}×{height} pixels"
    if max(size) >= 2**31:
        raise ValueError(f"{refusal}: every format ends at {2**31 - 1:,} a side or before.")
    if suffix == ".webp" and max(size) > 16_383:
        raise ValueError(f"{refusal}: WebP ends at 16,383 a side. Write a .png.")
    if suffix in (".bmp", ".tif", ".tiff") and height * (3 * width + 3) >= 2**32:
        raise ValueError(f"{refusal}: BMP and TIFF end at 4 GiB. Write a .png.")


def write_photo(path: Path, pixels: Tensor) -> None:
    """Write 8-bit (3, H, W) pixels without loss, in the format of the file's ending."""
    check_writable(path, (pixels.shape[1], pixels.shape[2]))
    kind = Image.registered_extensions()[path.suffix.lower()]
    with replacing(path) as file:
        image = Image.fromarray(pixels.permute(1, 2, 0).numpy())
        image.save(file, kind, lossless=True, compress_level=3)


@contextmanager
def _naming(name: object) -> Iterator[None]:
    """Turn the decoders' many errors into one line that names the picture."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of damaged tags
            yield
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise ValueError(f"cannot read the image {name}: {cause}") from None


def _decode(path: Path) -> Image.Image:
    with path.open("rb") as file:
        start = file.read(32)
        file.seek(0)
        match next((k for k, s in _SIGNATURES.items() if re.match(s, start, re.DOTALL)), None):
            case None:
                raise ValueError(f"it is none of {', '.join(_SIGNATURES)}")
            case "BMP":
                return _load(BmpImageFile(file))
            case "PPM":
                return _load(PpmImageFile(file))
            case "AVIF":
                return _load(AvifImageFile(file))
            case "HEIC":
                try:
                    from pillow_heif import HeifImageFile
                except ImportError:
                    raise ValueError("HEIC needs an extra: pip install 'stjscc[hevc]'") from None
                return _load(HeifImageFile(file))  # type: ignore[no-untyped-call]
            case "TIFF":
                return _decode_tiff(path, file)
            case "PNG":
                image = _decode_with_libvips(path, "PNG")
                image.info = _png_metadata(file)
                return image
            case kind:
                return _decode_with_libvips(path, kind)


def _decode_tiff(path: Path, file: IO[bytes]) -> Image.Image:
    """Leave to Pillow what libvips lacks: three compressions, YCbCr, CIELAB, spare channels."""
    try:
        header = TiffImageFile(file)
    except SyntaxError:  # a layout that Pillow does not know
        return _decode_with_libvips(path, "TIFF", fail_on="warning")
    compression, tags = header.info["compression"], header.tag_v2
    if (
        compression in ("lzma", "zstd", "tiff_jpeg")
        or (tags.get(Tag.PhotometricInterpretation) == 6 and compression != "jpeg")
        or header.mode == "LAB"
        or 0 in tags.get(Tag.ExtraSamples, ())
    ):
        return _load(header)
    # To libvips a missing strip is an error, and a missing tile only a warning.
    return _decode_with_libvips(path, "TIFF", "warning" if Tag.TileWidth in tags else "error")


def _png_metadata(file: IO[bytes]) -> dict[str | tuple[int, int], Any]:
    """Read the profile and EXIF. libvips drops imperfect profiles, and EXIF after the pixels."""
    chunks = PngStream(file)
    file.seek(8)
    with suppress(OSError, ValueError, SyntaxError, struct.error):
        while (chunk := chunks.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind in (b"iCCP", b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                chunks.call(*chunk)
            file.seek(start + length + 4)
    return chunks.im_info


def _load(image: Image.Image) -> Image.Image:
    _check_size(*image.size)
    # Pillow's own limit lies below real cameras, and is a global that no argument overrides.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        image.load()
    finally:
        Image.MAX_IMAGE_PIXELS = theirs
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}×{height} is past {MAX_PIXELS:,} pixels")
    if not width * height:
        raise ValueError("it has no pixels")


def _decode_with_libvips(path: Path, kind: str, fail_on: str = "truncated") -> Image.Image:
    import pyvips  # type: ignore[import-untyped]

    load = getattr(pyvips.Image, f"{kind.lower()}load_source")
    options = {"unlimited": True} if kind in _UNLIMITED else {}
    try:
        with _muted(logging.getLogger("pyvips")):
            # Unlike a file name, a source has no `[options]` and is never answered from the cache.
            source = pyvips.Source.new_from_file(os.fsencode(path))
            stored = load(source, access="sequential", fail_on=fail_on, **options)
            _check_size(stored.width, stored.height)
            if stored.interpretation.startswith("lab"):
                raise ValueError("its colours are a rare kind of CIELAB. Save it as RGB")
            if stored.format not in ("uchar", "ushort"):
                raise ValueError(_NO_WHITE)
            samples = stored.numpy().reshape(stored.height, stored.width, stored.bands)
    except pyvips.Error as error:
        if "whole number of bytes" in error.detail:
            raise ValueError(_ODD_DEPTH) from None
        cause = f"it is truncated, damaged or a rare kind of {kind}"
        detail = error.detail.strip().partition("\n")[0]
        raise ValueError(f"{cause} ({detail})" if detail else cause) from None

    image = _from_samples(samples, cmyk=stored.interpretation == "cmyk")
    fields = stored.get_fields()
    image.info = {key: stored.get(field) for field, key in _METADATA.items() if field in fields}
    if kind == "TIFF" and "orientation" in fields:
        image.getexif()[Tag.Orientation] = stored.get("orientation")
    return image


@contextmanager
def _muted(logger: logging.Logger) -> Iterator[None]:
    def reject(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(reject)
    try:
        yield
    finally:
        logger.removeFilter(reject)


def _from_samples(samples: NDArray[Any], *, cmyk: bool = False) -> Image.Image:
    """Make an 8-bit image of (H, W, C) samples: grey or RGB, then alpha if any; or CMYK."""
    height, width, channels = samples.shape
    if channels > 4:
        raise ValueError(f"it has {channels} channels. Save it as grey, RGB, RGBA or plain CMYK")
    if samples.dtype != np.uint8:
        # Pillow keeps the high byte of all but grey, and its images must equal their files.
        samples = (_round_to_bytes(samples) if channels == 1 else samples >> 8).astype(np.uint8)
    mode = "CMYK" if cmyk else ("L", "LA", "RGB", "RGBA")[channels - 1]
    return Image.frombytes(mode, (width, height), np.ascontiguousarray(samples).data)


def _from_pillow(image: Image.Image) -> Tensor:
    name = getattr(image, "filename", None)
    if isinstance(image, TiffImageFile) and name and image.tile and image.tell() == 0:
        return read_photo(os.fsdecode(name))  # not loaded yet, and Pillow misreads some TIFFs
    with _naming(name or "from Pillow"):
        if getattr(image, "tile", None) and getattr(image, "fp", None) is None:
            raise ValueError("its file was closed before its pixels were loaded")
        return _as_shown(_load(image))


def _from_array(array: NDArray[Any]) -> Tensor:
    samples = array[..., None] if array.ndim == 2 else array
    first = array.ndim == 3 and len(array) == 3
    last = samples.ndim == 3 and samples.shape[2] in (1, 3, 4)
    if not (first or last) or not array.size:
        raise ValueError(
            "the image must be of shape (H, W), (H, W, 3), (H, W, 4) or (3, H, W), "
            f"not {array.shape}."
        )
    if first and last:
        raise ValueError(
            f"an array of shape {array.shape} is ambiguous: its channels may be first or last. "
            "Give a (3, H, W) tensor or a Pillow image."
        )
    if first:
        samples = np.moveaxis(samples, 0, 2)
    if array.dtype.kind == "f":
        samples = _quantize(torch.from_numpy(samples.astype(np.float32))).numpy()
    elif array.dtype.type == np.uint16:
        samples = _round_to_bytes(samples)
    elif array.dtype != np.uint8:
        raise ValueError(f"the image must be uint8, uint16 or float in [0, 1], not {array.dtype}.")
    return _as_shown(_from_samples(samples))


def _quantize(values: Tensor) -> Tensor:
    """Round float32 values in [0, 1] to 8 bits, overwriting them."""
    low, high = map(float, values.aminmax())
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        raise ValueError(f"a float image must have values in [0, 1], not from {low:g} to {high:g}.")
    return values.clamp_(0, 1).mul_(255).round_().byte()


def _round_to_bytes(samples: NDArray[Any]) -> NDArray[np.uint8]:
    return ((samples.astype(np.uint32) + 128) // 257).astype(np.uint8)


def _as_shown(image: Image.Image) -> Tensor:
    turn, profile = _turn(image), image.info.get("icc_profile")
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        image = _from_deep_grey(image)
    elif image.mode in ("I", "F"):
        raise ValueError(_NO_WHITE)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image = _to_srgb(image, profile)
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    if turn is not None:
        image = image.transpose(turn)
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def _turn(image: Image.Image) -> Image.Transpose | None:
    # `ImageOps.exif_transpose` also writes the tags back, and fails on any that is mistyped.
    with suppress(SyntaxError, ValueError, struct.error):
        return _TURNS.get(image.getexif().get(Tag.Orientation, 1))
    return None


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Reduce 16-bit grey, for which Pillow's `convert` clips and ignores what the tags say."""
    grey, tags = np.asarray(image)[..., None], getattr(image, "tag_v2", {})
    if tags.get(Tag.BitsPerSample, (16,)) != (16,):
        raise ValueError(_ODD_DEPTH)
    if tags.get(Tag.PhotometricInterpretation) == 0:  # white is zero
        grey = 65_535 - grey
    if "transparency" in image.info:
        grey = np.dstack([grey, np.where(grey == image.info["transparency"], 0, 65_535)])
    return _from_samples(grey)


def _to_srgb(image: Image.Image, icc: bytes | None) -> Image.Image:
    """Convert to sRGB, ignoring as viewers do a profile that is damaged or does not fit."""
    if icc:
        with suppress(OSError, ValueError, ImageCms.PyCMSError):
            profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
            space = profile.profile.xcolor_space.strip()
            mode = {"GRAY": "L", "CMYK": "CMYK"}.get(space, "RGB")
            is_grey = image.mode in ("1", "L", "LA")
            if (mode == "CMYK") == (image.mode == "CMYK") and (mode != "L" or is_grey):
                srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
                transform = ImageCms.ImageCmsTransform(profile, srgb, mode, "RGB")
                return transform.apply(image.convert(mode))
    return image if image.mode == "RGB" else image.convert("RGB")

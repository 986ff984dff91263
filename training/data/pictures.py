"""One picture as 8-bit sRGB pixels: read as it looks on screen, and written without loss."""

import logging
import os
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from PIL import BmpImagePlugin, Image, PngImagePlugin, PpmImagePlugin, TiffImagePlugin
from torch import Tensor

from ..formats.atomic import StrPath, replacing

Picture = StrPath | Tensor | np.ndarray | Image.Image
LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".webp")
_NETPBM = (".ppm", ".pgm", ".pbm", ".pnm")
SUFFIXES = (*LOSSLESS, *_NETPBM, ".jpg", ".jpeg", ".jfif", ".gif", ".avif", ".heic", ".heif")
MAX_PIXELS = 256_000_000  # the largest cameras make 200 million
_ROUNDING = 1e-3  # what resampling leaves outside [0, 1]
_NO_WHITE = "its signed, 32-bit or float values have no agreed white. Save it with 8 or 16 bits"


def read_photo(path: StrPath) -> Tensor:
    """Return a file's picture as 8-bit sRGB, (3, H, W): upright, and on white if transparent."""
    return _read(Path(path), path)


def as_pixels(image: Picture) -> Tensor:
    """Return a path, Pillow image, tensor or array as 8-bit (3, H, W) pixels on the CPU."""
    if isinstance(image, str | os.PathLike):
        return read_photo(Path(image).expanduser())
    if isinstance(image, Image.Image):
        return _read(image, getattr(image, "filename", None) or "from Pillow")
    if not isinstance(image, Tensor | np.ndarray):
        raise TypeError(f"the image must be a path, tensor, array or Pillow image: {type(image)}.")
    shape = tuple(image.shape)
    first, last = len(shape) == 3 and shape[0] == 3, shape[2:] in ((), (1,), (3,), (4,))
    if isinstance(image, Tensor):
        if not first or 0 in shape:
            raise ValueError(f"the image must be of shape (3, H, W), not {shape}.")
        image = image.float() if image.is_floating_point() else image
        return torch.from_numpy(_to_bytes(image.numpy(force=True)))
    if first == last or len(shape) < 2 or 0 in shape:
        raise ValueError(f"the shape is ambiguous or wrong: give (H, W, 3), not {shape}.")
    return _on_white(_to_bytes(np.moveaxis(image, 0, 2) if first else image))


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


def _read(picture: Path | Image.Image, name: object) -> Tensor:
    import pyvips  # type: ignore[import-untyped]

    pyvips.logger.addFilter(mute := logging.Filter("nothing"))
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of damaged tags
            if isinstance(picture, Image.Image):
                return _as_shown(pyvips, picture)
            with picture.open("rb") as file:
                return _as_shown(pyvips, _open(pyvips, picture, file))
    except pyvips.Error as error:
        cause = f"it is truncated, damaged or of a rare kind ({error.detail.partition('\n')[0]})"
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
    finally:
        pyvips.logger.removeFilter(mute)
    raise ValueError(f"cannot read the image {name}: {cause}")


def _open(pyvips: Any, path: Path, file: IO[bytes]) -> Any:
    """Return a libvips or Pillow image whose pixels are not decoded yet."""
    source = pyvips.Source.new_from_file(os.fsencode(path))  # no `[options]`, and no cache
    found = pyvips.vips_lib.vips_foreign_find_load_source(source.pointer)
    pyvips.vips_lib.vips_error_clear()
    if not found and (suffix := path.suffix.lower()) in (".bmp", *_NETPBM):
        plugin = BmpImagePlugin.BmpImageFile if suffix == ".bmp" else PpmImagePlugin.PpmImageFile
        return plugin(file)
    loader = pyvips.nickname_find(pyvips.type_from_name(pyvips.ffi.string(found))) if found else ""
    kind = loader.removesuffix("load_source").replace("uhdr", "jpeg")  # without the gain map
    if kind not in ("png", "jpeg", "webp", "tiff", "gif", "heif"):
        raise ValueError("it is none of PNG, JPEG, WebP, TIFF, GIF, still AVIF, HEIC, .bmp or .ppm")
    if kind == "png" and re.search(b"iCCP|eXIf", path.read_bytes()):
        return PngImagePlugin.PngImageFile(file)  # libvips drops imperfect profiles and late EXIF
    with suppress(SyntaxError):  # libvips would take these TIFF samples for RGB and alpha
        tag = TiffImagePlugin.TiffImageFile(file).tag_v2.named().get
        ycbcr = tag("PhotometricInterpretation") == 6 and tag("Compression") != 7
        if ycbcr or 0 in tag("ExtraSamples", ()):
            raise ValueError("it has YCbCr samples or a spare channel. Save it as RGB")
    options = {} if kind in ("webp", "gif") else {"unlimited": True}
    fail_on = "warning" if kind == "tiff" else "truncated"  # a missing tile is only a warning
    load = getattr(pyvips.Image, f"{kind}load_source")
    image = load(source, access="sequential", fail_on=fail_on, **options)
    if kind != "heif" or image.get("heif-compression") != "hevc":
        return image
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ValueError("HEIC needs an extra: pip install 'stjscc[hevc]'") from None
    return HeifImageFile(path)  # type: ignore[no-untyped-call]


def _from_pillow(pyvips: Any, image: Image.Image) -> Any:
    if 0 in image.size or (getattr(image, "tile", None) and not getattr(image, "fp", None)):
        raise ValueError("its file was closed before loading, or it has no pixels")
    tags, deep = getattr(image, "tag_v2", {}), image.mode.startswith("I")
    if image.mode in ("I", "F") and (image.mode, image.format) != ("I", "PPM"):
        raise ValueError(_NO_WHITE)
    if deep and (tags.get(258, (16,)) != (16,) or tags.get(262) == 0):
        raise ValueError("Pillow misreads grey with 12 bits or with white as zero. Give its path")
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    space = "b-w" if deep else {"L": "b-w", "RGB": "srgb", "CMYK": "cmyk"}[mode]
    array = _to_bytes(np.asarray(image, np.uint16) if deep else np.asarray(image.convert(mode)))
    if image.has_transparency_data:
        array = np.dstack([array, np.asarray(image.convert("RGBA"))[..., 3]])
    copy = pyvips.Image.new_from_array(array, interpretation=space)
    if profile := image.info.get("icc_profile"):
        copy.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    with suppress(SyntaxError, ValueError, TypeError, OverflowError, struct.error):  # damaged EXIF
        copy.set_type(pyvips.GValue.gint_type, "orientation", image.getexif().get(274, 1))
    return copy


def _as_shown(pyvips: Any, image: Any) -> Tensor:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}×{image.height} is past {MAX_PIXELS:,} pixels")
    image = _from_pillow(pyvips, image) if isinstance(image, Image.Image) else image
    space = image.interpretation
    profile = image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else b""
    if image.format not in ("uchar", "ushort"):
        raise ValueError(_NO_WHITE)
    if image.bands > {"b-w": 2, "grey16": 2, "srgb": 4, "rgb16": 4, "cmyk": 4}.get(space, 0):
        raise ValueError(f"it has {image.bands} channels of {space}. Save it as RGB")
    if space == "cmyk" and profile[16:20] != b"CMYK":  # libvips would assume a printing press
        light = image.cast("uchar", shift=True).invert()
        image = (light[:3] * light[3] / 255 + 0.5).cast("uchar").copy(interpretation="srgb")
    colour = {"output_profile": "srgb", "intent": "perceptual"} if profile else {}
    shown = image.thumbnail_image(max(image.width, image.height), size="down", **colour)
    return _on_white(shown.numpy().reshape(shown.height, shown.width, shown.bands))


def _on_white(samples: np.ndarray) -> Tensor:
    image = Image.fromarray(samples[..., 0] if samples.shape[2:] == (1,) else samples)
    if image.has_transparency_data:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), image)
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


def _to_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype.type in (np.uint8, np.uint16):
        return array if array.itemsize == 1 else (array / np.float32(257)).round().astype(np.uint8)
    if array.dtype.kind != "f":
        raise ValueError(f"the image must be uint8, uint16 or float in [0, 1], not {array.dtype}.")
    low, high = float(array.min()), float(array.max())
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        raise ValueError(f"a float image must have values in [0, 1], not from {low:g} to {high:g}.")
    return (array.astype(np.float32) * 255).round().astype(np.uint8)

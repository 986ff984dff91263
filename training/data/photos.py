"""Photos: read from files as they look on screen, and cut into training crops."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np
import torch
from PIL import Image, ImageCms, ImageOps
from torch import Tensor

from ..formats.atomic import replacing
from . import CROP

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")

MAX_PIXELS = 256_000_000
"""The largest picture that is read. The largest cameras make 200 million pixels."""

# The photos that come inside scikit-image. Each belongs to one split, so crops never overlap.
_BUNDLED = {
    "train": (
        *("astronaut", "stereo_motorcycle", "rocket", "immunohistochemistry"),
        *("hubble_deep_field", "camera", "coins", "brick", "grass"),
    ),
    "validation": ("chelsea",),
    "test": ("coffee",),
}


def read_photo(path: Path) -> Tensor:
    """Return a file's picture as 8-bit sRGB, (3, H, W): upright, and on white if transparent."""
    try:
        image = _open_upright(path)
        if image.mode.startswith("I;16"):
            return _to_tensor(Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8)))
        if image.mode in ("I", "F"):
            raise ValueError("its 32-bit values have no agreed white. Save it with 8 or 16 bits")
        alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        image = _to_srgb(image)
        if alpha is not None:
            image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
        return _to_tensor(image)
    except (OSError, ValueError, SyntaxError) as error:
        raise ValueError(f"cannot read the image {path}: {error}") from None


def write_photo(path: Path, pixels: Tensor) -> None:
    """Write 8-bit (3, H, W) pixels without loss, in the format of the file's ending."""
    kind = Image.registered_extensions()[path.suffix.lower()]
    with replacing(path) as file:
        image = Image.fromarray(pixels.permute(1, 2, 0).numpy())
        image.save(file, kind, lossless=True, compress_level=3)


def _open_upright(path: Path) -> Image.Image:
    # Pillow's own limit lies below real cameras, and is a global that no argument overrides.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path, formats=["PNG", "JPEG", "WEBP", "TIFF", "BMP"]) as file:
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"{file.width}×{file.height} is past {MAX_PIXELS:,} pixels")
            return ImageOps.exif_transpose(file)
    finally:
        Image.MAX_IMAGE_PIXELS = theirs


def _to_srgb(image: Image.Image) -> Image.Image:
    if not image.info.get("icc_profile"):
        return image.convert("RGB")
    profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    mode = {"GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space.strip(), "RGB")
    transform = ImageCms.ImageCmsTransform(
        profile, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")), mode, "RGB"
    )
    return transform.apply(image.convert(mode))


def _to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


@dataclass(frozen=True)
class PhotoFiles(Sequence[Tensor]):
    """Photos that are read one at a time, when asked for."""

    paths: Sequence[Path]

    @classmethod
    def under(cls, folder: Path) -> "PhotoFiles":
        """Find the images at any depth, in the order of their names. Hidden ones are skipped."""
        paths = [
            path
            for path in sorted(folder.rglob("*"))
            if path.suffix.lower() in SUFFIXES
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        ]
        if not paths:
            raise ValueError(f"{folder} holds neither CIFAR-10 nor images ({' '.join(SUFFIXES)}).")
        return cls(paths)

    def __len__(self) -> int:
        return len(self.paths)

    @overload
    def __getitem__(self, index: int) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice) -> "PhotoFiles": ...
    def __getitem__(self, index: int | slice) -> "Tensor | PhotoFiles":
        if isinstance(index, slice):
            return PhotoFiles(self.paths[index])
        return read_photo(self.paths[index])


def bundled_photos(split: str) -> list[Tensor]:
    """Return a split of scikit-image's photos, each at full, half and quarter size."""
    import skimage.data  # slow to import, and only this source needs it

    arrays = (getattr(skimage.data, name)() for name in _BUNDLED[split])
    photos = [Image.fromarray(a[0] if isinstance(a, tuple) else a) for a in arrays]
    return [_to_tensor(photo.reduce(factor)) for photo in photos for factor in (1, 2, 4)]


def cut_crops(photos: Sequence[Tensor] | Tensor, most: int, side: int = CROP) -> Tensor:
    """Return about `most` or fewer square crops, shuffled, and the same ones on every call."""
    rng = np.random.default_rng(0)
    crops = []
    for photo in photos:
        # A small photo has its last row and column repeated.
        rows, columns = (torch.arange(max(n, side)).clamp(max=n - 1) for n in photo.shape[1:])
        if min(photo.shape[1:]) < side:
            photo = photo[:, rows][:, :, columns]
        windows = photo.unfold(1, side, 1).unfold(2, side, 1).movedim(0, 2)
        places = windows.shape[0] * windows.shape[1]
        count = max(1, min(most // len(photos), places // side))
        top, left = np.divmod(rng.choice(places, count, replace=False), windows.shape[1])
        crops.append(windows[top, left])
    joined = torch.cat(crops)
    return joined[rng.permutation(len(joined))]


def check_images(images: Tensor, *, values: bool = True) -> None:
    """Refuse images in another layout or, if `values`, in another range."""
    expected = "images must be a float tensor of shape (B, 3, H, W) with values in [0, 1]"
    if images.ndim != 4 or images.shape[1] != 3 or not images.numel():
        raise ValueError(f"{expected}, not of shape {tuple(images.shape)}.")
    if not images.is_floating_point():
        raise ValueError(f"{expected}, not {images.dtype}.")
    if values:
        low, high = map(float, images.detach().aminmax())
        if not (low >= -1e-3 and high <= 1 + 1e-3):  # resampling leaves rounding errors
            raise ValueError(f"{expected}, not from {low:g} to {high:g}.")

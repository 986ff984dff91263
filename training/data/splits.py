"""One way to name data, and one rule for splitting it."""

import itertools
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import pooch
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..formats.atomic import StrPath
from . import CROP, cifar, kodak
from .arrays import read_images
from .datasets import DatasetImages, stack
from .folders import PhotoFiles
from .graphics import draw_graphics
from .photos import bundled_photos, cut_crops
from .pictures import SUFFIXES, check_images

Data = StrPath | Tensor | Dataset[Any]
"""`"bundled"`, `"cifar10"`, `"kodak"`, a path, a `Dataset`, or a (N, 3, H, W) tensor."""

_NAMES = ("bundled", "cifar10", "kodak")
_MOST_CROPS = {"train": 100_000, "validation": 5_000, "test": 5_000}
_TENSOR, _DATASET = "a tensor of shape", "a dataset of class"
_SAMPLED, _MOST_HELD_OUT = 64, 2**26  # images of a dataset, and pixels of its validation images
_PHOTO_SIDE, _MOST_PHOTO_CROPS = 4 * CROP, 4_000
_PHOTO_MODEL_CROPS, _PHOTO_MODEL_CHECKS = 12_000, 16

PHOTO_SHIFT = 16
"""The photo model's crops are so many pixels larger than what a step takes of them."""

_PHOTO_MODEL_SIDE = 192 + PHOTO_SHIFT


@dataclass(frozen=True)
class Images:
    """One split of a data set.

    Attributes:
        data: The data set's name or path.
        split: `train`, `validation`, `test`, or `all` for data that has no test split.
        items: 8-bit (3, H, W) images. Training and validation images are one tensor.
    """

    data: str
    split: str
    items: Tensor | Sequence[Tensor]

    def __len__(self) -> int:
        return len(self.items)

    @property
    def pixels(self) -> Tensor:
        """The images of a training or validation split, (N, 3, H, W)."""
        assert isinstance(self.items, Tensor)
        return self.items

    def first(self, count: int | None) -> "Images":
        """Keep the first `count` images, or all."""
        if count is not None and count < 1:
            raise ValueError(f"limit must be at least 1, not {count}.")
        return Images(self.data, self.split, self.items[:count])

    def batches(self, size: int | None = None, crops: int = 128) -> Iterator[tuple[range, Tensor]]:
        """Yield runs of equally large images with their indices: `size`, or the area of `crops`."""
        start = 0
        for shape, group in itertools.groupby(self.items, key=lambda image: image.shape):
            count = size or max(1, crops * CROP**2 // (shape[1] * shape[2]))
            while batch := list(itertools.islice(group, count)):
                yield range(start, start + len(batch)), torch.stack(batch)
                start += len(batch)


@dataclass(frozen=True)
class TrainingData:
    """What a run reads: 32×32 images, those held out, and large crops of photos if it has any.

    A `dataset` is read batch by batch, at its own size, and `train` is then a sample of it.
    """

    train: Tensor
    validation: Images
    photos: Tensor | None
    checksum: int
    dataset: DatasetImages | None = None


def cache_folder() -> Path:
    """Return where downloads and codec tables are kept: `$STJSCC_CACHE`, or the user's cache."""
    return Path(os.environ.get("STJSCC_CACHE") or pooch.os_cache("stjscc")).expanduser()


def data_name(data: Data) -> str:
    """Return how files record a data set: by its name, or by its absolute path."""
    if isinstance(data, Tensor):
        return f"{_TENSOR} {tuple(data.shape)}"
    if isinstance(data, Dataset):
        return f"{_DATASET} {type(data).__name__}"
    path, name = Path(data).expanduser(), str(data).lower().replace("-", "")
    return name if name in _NAMES and not path.exists() else str(path.resolve())


def load_split(data: Data, split: str) -> Images:
    """Load the `train`, `validation` or `test` split.

    Validation images are the last tenth of the training images: 5,000 for CIFAR-10. Users' own
    images have no test split, and `test` gives all of them, whole, under the name `all`.
    """
    if split not in _MOST_CROPS:
        raise ValueError(f"split must be train, validation or test, not {split!r}.")
    name = data_name(data)
    if name == "bundled":
        return Images(name, split, cut_crops(bundled_photos(split), _MOST_CROPS[split]))
    items, has_test_split = _open(data, name, test=split == "test")
    if split == "test":
        return Images(name, split if has_test_split else "all", items)
    items = _divide(items, name)[split]
    if not (isinstance(items, Tensor) and items.shape[2:] == (CROP, CROP)):
        items = cut_crops(items, _MOST_CROPS[split])
    return Images(name, split, items)


def load_training_data(data: Data, photos: Data | None) -> TrainingData:
    """Load all that a run needs. No test image is read, and no validation photo is cropped."""
    train, validation = load_split(data, "train").pixels, load_split(data, "validation")
    checksum, crops = _checksum(data, train, 0), None
    if photos is not None:
        crops = _photo_crops(photos, "train", _MOST_PHOTO_CROPS)
        checksum = _checksum(photos, crops, checksum)
    return TrainingData(train, validation, crops, checksum)


def load_dataset(dataset: Dataset[Any], photos: Data | None) -> TrainingData:
    """Read a dataset's validation images, its last tenth, and a sample of the rest."""
    if photos is not None:
        raise ValueError("a dataset's images are trained on at their own size. Leave out `photos`.")
    name = data_name(dataset)
    splits = _divide(DatasetImages.of(dataset), name)
    sample = stack(list(splits["train"][:_SAMPLED]))
    most = min(_MOST_CROPS["validation"], max(1, _MOST_HELD_OUT // sample[0, 0].numel()))
    validation = Images(name, "validation", stack(list(splits["validation"][:most])))
    checksum = _checksum(dataset, sample, len(splits["train"]))
    return TrainingData(sample, validation, None, checksum, splits["train"])


def load_with_graphics(data: Data, photos: Data | None) -> TrainingData:
    """Load the same, and make one image in thirty a drawing, or one flat colour."""
    loaded = load_training_data(data, photos)
    drawn = draw_graphics(len(loaded.train) // 29, CROP, fewest_shapes=0)
    return replace(loaded, train=torch.cat([loaded.train, drawn]))


def load_photo_data(data: Data, photos: Data | None) -> TrainingData:
    """Load large crops for the photo model. One in twelve is a drawing."""
    if photos is not None:
        raise ValueError("the photo model takes its photos as the data. Leave out `photos`.")
    train = _photo_crops(data, "train", _PHOTO_MODEL_CROPS, _PHOTO_MODEL_SIDE)
    validation = _photo_crops(data, "validation", _PHOTO_MODEL_CHECKS, 2 * _PHOTO_SIDE)
    checksum = _checksum(data, train, 0)
    train = torch.cat([train, draw_graphics(len(train) // 11, _PHOTO_MODEL_SIDE)])
    held_out = Images(data_name(data), "validation", validation[:_PHOTO_MODEL_CHECKS])
    return TrainingData(train, held_out, None, checksum)


def mean_colour(pixels: Tensor) -> tuple[float, float, float]:
    """Return the mean red, green and blue of 8-bit (N, 3, H, W) images, from 0 to 1."""
    sums = torch.stack([batch.sum((0, 2, 3)) for batch in pixels.split(256)]).sum(0)
    red, green, blue = (sums.double() / pixels[:, 0].numel() / 255).tolist()
    return red, green, blue


def select(data: Data | Images, split: str, limit: int | None = None) -> Images:
    """Return the first images of a split, loading it if it is not loaded yet."""
    return (data if isinstance(data, Images) else load_split(data, split)).first(limit)


def load_prior(scored: Images, train_data: Data | Images | None) -> Images:
    """Return the training images for a baseline: by default, never any of those to be scored."""
    return select(prior_source(scored, train_data), "train")


def prior_source(scored: Images, train_data: Data | Images | None) -> Data | Images:
    """Return the data that a baseline may be fitted on."""
    if train_data is not None:
        return train_data
    is_apart = scored.split != "all" and not scored.data.startswith((_TENSOR, _DATASET, "kodak"))
    return scored.data if is_apart else "bundled"


def whole_pictures(data: Data, split: str) -> Tensor | Sequence[Tensor]:
    """Return the `train` or `validation` split's pictures, before any are cropped."""
    if (name := data_name(data)) == "bundled":
        return bundled_photos(split)
    return _divide(_open(data, name, test=False)[0], name)[split]


def _divide[T: Tensor | Sequence[Tensor]](items: T, name: str) -> dict[str, T]:
    if len(items) < 2:
        raise ValueError(f"training needs two images, one of them for validation; {name} has one.")
    held_out = max(1, len(items) // 10)
    return {"train": cast(T, items[:-held_out]), "validation": cast(T, items[-held_out:])}


def _checksum(source: Data, pixels: Tensor, start: int) -> int:
    # The bundled photos are known by name: their bytes can change with the JPEG library.
    is_bundled = data_name(source) == "bundled"
    return zlib.crc32(b"bundled" if is_bundled else pixels.contiguous().numpy().data, start)


def _photo_crops(photos: Data, split: str, most: int, side: int = _PHOTO_SIDE) -> Tensor:
    name, items = data_name(photos), whole_pictures(photos, split)
    if name == "bundled":
        return cut_crops(items, most, side)
    if isinstance(items, Tensor) and min(items.shape[2:]) < _PHOTO_SIDE:
        raise ValueError(f"photos need {_PHOTO_SIDE} pixels a side, which those of {name} lack.")
    return cut_crops(items[:: 1 + len(items) // most], most, side)


def _open(data: Data, name: str, *, test: bool) -> tuple[Tensor | Sequence[Tensor], bool]:
    if isinstance(data, Dataset):
        return DatasetImages.of(data), False
    if isinstance(data, Tensor):
        images = data.detach().cpu()
        images = images / 255 if images.dtype == torch.uint8 else images
        check_images(images)
        return (images * 255).round().to(torch.uint8), False
    if name == "kodak":
        if not test:
            raise ValueError("kodak is for scoring only: it has no training or validation split.")
        return PhotoFiles(kodak.download(cache_folder())), True
    path = cifar.download(cache_folder()) if name == "cifar10" else Path(name)
    if path.name.startswith((_TENSOR, _DATASET)):
        raise ValueError(f"the data was {path.name}, which no file holds. Give it again.")
    if not path.exists():
        raise FileNotFoundError(f"no data at {data}. Give a path, or a name: {', '.join(_NAMES)}.")
    if found := cifar.find(path):
        return torch.from_numpy(cifar.read(found, test=test)), True
    if path.is_dir():
        return PhotoFiles.under(path), False
    if path.suffix.lower() in SUFFIXES:
        return PhotoFiles([path]), False
    if path.suffix.lower() == ".npy":
        return torch.from_numpy(read_images(path)), False
    raise ValueError(f"{data} is not CIFAR-10, a folder of images, an image or a .npy file.")

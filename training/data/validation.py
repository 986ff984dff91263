"""A few pictures like the scored ones, and never among them, to tune a baseline on."""

import hashlib
import math

from torch import Tensor

from .photos import cut_crops
from .splits import Data, Images, data_name, prior_source, whole_pictures

_MOST_PIXELS, _MOST_CROPS, _LONGEST_SIDE = 2**20, 256, 512


def load_validation(scored: Images, train_data: Data | Images | None) -> Images:
    """Return square crops of validation images, about as large as the first scored image.

    Where the validation split is what is scored, the training split stands in for it.
    """
    source = prior_source(scored, train_data)
    if not isinstance(source, Images):
        name = data_name(source)
        split = "train" if (name, "validation") == (scored.data, scored.split) else "validation"
        source = Images(name, split, whole_pictures(source, split))
    side = min(math.isqrt(scored.items[0][0].numel()), _LONGEST_SIDE)
    count = min(_MOST_PIXELS // side**2, _MOST_CROPS)
    taken = set(map(_fingerprint, scored.items))
    pictures = [each for each in source.items[:count] if _fingerprint(each) not in taken]
    if not pictures:
        raise ValueError(
            f"the {source.split} images of {source.data} are among those to be scored. "
            "Name other training data."
        )
    side = min(side, max(min(each.shape[1:]) for each in pictures))
    large = [each for each in pictures if min(each.shape[1:]) >= side]
    return Images(source.data, source.split, cut_crops(large, count, side))


def _fingerprint(pixels: Tensor) -> bytes:
    return hashlib.sha256(pixels.numpy().tobytes()).digest()

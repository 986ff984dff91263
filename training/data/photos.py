"""The bundled photos, and training crops of any photos."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from . import CROP

# The photos that come inside scikit-image. Each belongs to one split, so crops never overlap.
_BUNDLED = {
    "train": (
        *("astronaut", "stereo_motorcycle", "rocket", "immunohistochemistry"),
        *("hubble_deep_field", "camera", "coins", "brick", "grass"),
    ),
    "validation": ("chelsea",),
    "test": ("coffee",),
}


def _to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)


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

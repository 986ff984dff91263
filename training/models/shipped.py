"""The two shipped models as one."""

import copy
import math
from collections.abc import Callable, Iterable

from torch import Tensor

from ...fast.channel import SNR
from ..data import CROP
from ..link.channel import RAYLEIGH, Channel
from ..link.model import device_of
from ..link.setting import Setting, Size
from .base import BuiltInModel
from .compact_1.model import FirstCompactModel

PHOTO_PIXELS = 80**2
"""From this area on, the photo model does better."""


class ShippedModel(FirstCompactModel):
    """The compact model, which hands large pictures to the photo model unless it is trained.

    Attributes:
        load_photo_model: Is called when the first large picture comes.
    """

    load_photo_model: Callable[[], BuiltInModel] | None = None
    _channel = RAYLEIGH

    def for_channel(self, channel: Channel) -> "ShippedModel":
        """Return the same weights, with a photo model that expects this channel's statistics."""
        told = copy.copy(self)
        told._channel = channel
        return told

    def for_size(self, size: Size) -> BuiltInModel:
        """Return the model that suits pictures of (height, width) pixels."""
        if self.training or not self.load_photo_model or math.prod(size) < PHOTO_PIXELS:
            return self
        return self.load_photo_model().to(device_of(self)).for_channel(self._channel)

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        model = self.for_size(images.shape[-2:])  # type: ignore[arg-type]
        return (super().transmit if model is self else model.transmit)(images, setting, snr_db)

    def receive(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size = (CROP, CROP)
    ) -> Tensor:
        model = self.for_size(size)
        return (super().receive if model is self else model.receive)(Y, H, setting, snr_db, size)

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        self.load_photo_model = None  # what is trained from here on serves every size itself
        super().prepare_for(settings)

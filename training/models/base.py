"""What the package's own models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from ...fast.channel import SNR
from ..link.channel import Channel
from ..link.setting import Coverage, Setting, Size
from .card import ModelCard, nearest

_LARGEST = 2**25  # blocks times the width squared, which is about a gigabyte of weights


class BuiltInModel(nn.Module, ABC):
    """A model that a weights file can rebuild from its name and options.

    Attributes:
        settings: The settings that the layers were built for.
        options: The other arguments of the constructor, as stored with the weights.
        model_card: What the weights were trained for.
    """

    name: ClassVar[str]

    def __init__(self, settings: Setting | Iterable[Setting], **options: int) -> None:
        super().__init__()
        self.settings = (settings,) if isinstance(settings, Setting) else tuple(settings)
        self.options = options
        self.model_card = ModelCard(self.name)
        if not self.settings:
            raise ValueError("a model needs at least one setting.")
        for option, value in options.items():
            if value not in range(1, 2049):
                raise ValueError(f"{option} must be a whole number from 1 to 2048, not {value}.")

    @property
    def trained_for(self) -> Coverage:
        """The settings and SNR ranges of the latest training; empty before any."""
        return self.model_card.trained_for

    @abstractmethod
    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        """Turn (B, 3, H, W) images in [0, 1] into antenna samples S, (B, Nt, k)."""

    @abstractmethod
    def receive(self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size) -> Tensor:
        """Rebuild images of (height, width) pixels from Y, (B, Nr, k), and H.

        H is (B, Nr, Nt), or (B, G, Nr, Nt) if block j of the code meets H[j mod G].
        """

    @abstractmethod
    def check_setting(self, setting: Setting) -> None:
        """Refuse a setting that these weights cannot serve."""

    def for_channel(self, channel: Channel) -> Self:
        """Return the same weights, told the channel's statistics. Most have no use for them."""
        return self

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        """Get ready to train on more settings, or refuse those that the layers cannot serve."""
        for setting in settings:
            self.check_setting(setting)
            self.settings = tuple(dict.fromkeys([*self.settings, setting]))

    def nearest(self, setting: Setting) -> Setting:
        """Return the setting that these weights know and that is most like one."""
        return nearest(setting, self.trained_for or self.settings)

    def trunk_of(self, setting: Setting) -> int:
        """Return the number of the network that serves one of `settings`."""
        return 0

    def _check_size(self, blocks: int) -> None:
        if blocks * self.options["width"] ** 2 > _LARGEST:
            raise ValueError(
                f"{blocks} blocks of width {self.options['width']} are past the limit of about "
                "a gigabyte of weights."
            )

    def _check_reception(self, Y: Tensor, H: Tensor, setting: Setting, size: Size, k: int) -> None:
        antennas = setting.nr, setting.nt
        if Y.shape[1:] != (setting.nr, k) or H.shape[-2:] != antennas or H.ndim > 4:
            raise ValueError(
                f"{setting} and size {tuple(size)} need Y of shape (B, {setting.nr}, {k}) and H of "
                f"shape (B, {setting.nr}, {setting.nt}) or (B, G, {setting.nr}, {setting.nt}), "
                f"not {tuple(Y.shape)} and {tuple(H.shape)}."
            )

    @staticmethod
    def _for_each(H: Tensor, Y: Tensor) -> Tensor:
        """Give every image its H, where they share one."""
        return H.expand(len(Y), *[-1] * max(2, H.ndim - 1))

    @property
    def _dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def _per_image(self, snr_db: SNR, batch: Tensor) -> Tensor:
        snrs = torch.as_tensor(snr_db, dtype=self._dtype).to(batch.device)
        if snrs.shape not in ((), (1,), (len(batch),)):
            raise ValueError(
                f"snr_db must be a number or one value for each of the {len(batch)} images, "
                f"not of shape {tuple(snrs.shape)}."
            )
        return snrs.expand(len(batch))

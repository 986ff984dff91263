"""What the networks share: the way from pixels to antennas and back, around a grid of patches."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import fast
from ...fast.channel import SNR
from ...fast.learned import AnyCode
from ...reference import LEARNED
from ..data import CROP
from ..data.pictures import check_images
from ..link.grid import PATCH
from ..link.setting import Coverage, Setting, Size
from .card import ModelCard, latent_format, nearest


class PatchModel(nn.Module, ABC):
    """A model whose latent is `values_per_patch` real numbers for each 4×4 patch.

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
        self.codes = nn.ModuleDict()
        for setting in self.settings:
            _ = setting.values_per_patch  # which refuses a ratio that no grid of patches meets
            self._add_code(setting)

    @property
    def trained_for(self) -> Coverage:
        """The settings and SNR ranges of the latest training; empty before any."""
        return self.model_card.trained_for

    @abstractmethod
    def analyse(self, images: Tensor, setting: Setting, snr_db: Tensor) -> Tensor:
        """Turn padded images into a real (B, rows, columns, values per patch) latent."""

    @abstractmethod
    def synthesise(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: Tensor, grid: Size
    ) -> Tensor:
        """Rebuild the padded images of a grid of (rows, columns) patches."""

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        """Turn (B, 3, H, W) images in [0, 1] into (B, Nt, k) samples with ‖S‖² = Nt k each."""
        self.check_setting(setting)
        # Reading the values would make a training step wait for the GPU.
        readable = images.is_cpu or (images.is_cuda and not self.training)
        check_images(images, values=readable and not torch.compiler.is_compiling())
        height, width = images.shape[2:]
        rows, columns = setting.grid((height, width))
        padding = (0, columns * PATCH - width, 0, rows * PATCH - height)
        if any(padding):
            images = functional.pad(images, padding, mode="replicate")
        latent = self.analyse(images.to(self._dtype), setting, self._per_image(snr_db, images))
        z = fast.to_symbols(latent.flatten(1))
        del images, latent  # each is hundreds of megabytes for a camera's photo
        z = fast.normalize_power(z)
        return fast.encode(self.code_for(setting), z)

    def receive(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size = (CROP, CROP)
    ) -> Tensor:
        """Rebuild images of `size` = (height, width) from Y, (B, Nr, k), and H, (B, Nr, Nt).

        They are clamped to [0, 1], except in training mode, where that would cut gradients.
        """
        self.check_setting(setting)
        k = setting.channel_uses(size)
        if Y.shape[1:] != (setting.nr, k) or H.shape[-2:] != (setting.nr, setting.nt):
            raise ValueError(
                f"{setting} and size {tuple(size)} need Y of shape (B, {setting.nr}, {k}) and H of "
                f"shape (B, {setting.nr}, {setting.nt}), not {tuple(Y.shape)} and {tuple(H.shape)}."
            )
        precision = torch.complex128 if self._dtype == torch.float64 else torch.complex64
        Y, H = Y.to(precision), H.to(precision).expand(len(Y), -1, -1)
        images = self.synthesise(Y, H, setting, self._per_image(snr_db, Y), setting.grid(size))
        images = images[..., : size[0], : size[1]].to(self._dtype)
        if self.training:
            return images
        return images.clamp(0, 1) if images.requires_grad else images.clamp_(0, 1)

    def check_setting(self, setting: Setting) -> None:
        """Refuse a setting whose latent format these weights have not learned."""
        known = self.trained_for or self.settings
        _ = setting.values_per_patch
        if latent_format(setting) not in map(latent_format, known):
            raise ValueError(
                f"these weights do not cover {setting}. They cover: {'; '.join(map(str, known))}."
            )

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        """Get ready to train on more settings, or refuse those that the layers cannot serve."""
        for setting in settings:
            self.check_setting(setting)
            self._add_code(setting)
            self.settings = tuple(dict.fromkeys([*self.settings, setting]))

    def nearest(self, setting: Setting) -> Setting:
        """Return the setting that these weights know and that is most like one."""
        return nearest(setting, self.trained_for or self.settings)

    def code_for(self, setting: Setting) -> AnyCode:
        """Return the code that a setting is sent with: for `learned`, the one in these weights."""
        if setting.scheme != LEARNED:
            return setting.code
        self.check_setting(setting)
        return self.codes[self.nearest(setting).slug]  # type: ignore[return-value]

    def trunk_of(self, setting: Setting) -> int:
        """Return the number of the network that serves one of `settings`."""
        return 0

    def _add_code(self, setting: Setting) -> None:
        if setting.scheme == LEARNED and setting.slug not in self.codes:
            similar = self.nearest(setting)
            is_alike = (
                latent_format(similar) == latent_format(setting) and similar.slug in self.codes
            )
            code = self.codes[similar.slug] if is_alike else fast.LearnedCode(setting.code)
            self.codes[setting.slug] = copy.deepcopy(code)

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

"""The way from pixels to antennas and back, around a grid of patches."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping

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
from ..link.setting import Setting, Size
from .base import BuiltInModel
from .blocks import Block
from .card import latent_format

_FAINT, _SILENT = 0.12, 0.02  # between these SNRs of a draw, images fade to the mean colour


class PatchModel(BuiltInModel):
    """A model whose latent is `values_per_patch` real numbers for each 4×4 patch."""

    def __init__(self, settings: Setting | Iterable[Setting], **options: int) -> None:
        super().__init__(settings, **options)
        self.codes = nn.ModuleDict()
        for setting in self.settings:
            _ = setting.values_per_patch  # which refuses a ratio that no grid of patches meets
            self._add_code(setting)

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
        """Rebuild images of `size` = (height, width) from Y, (B, Nr, k), and H.

        They are clamped to [0, 1], except in training mode, where that would cut gradients.
        """
        self.check_setting(setting)
        self._check_reception(Y, H, setting, size, setting.channel_uses(size))
        precision = torch.complex128 if self._dtype == torch.float64 else torch.complex64
        Y, H = Y.to(precision), self._for_each(H.to(precision), Y)
        images = self.synthesise(Y, H, setting, self._per_image(snr_db, Y), setting.grid(size))
        images = images[..., : size[0], : size[1]].to(self._dtype)
        if self.training:
            return images
        # No network has been trained on a channel that lets next to nothing through.
        paths = H.abs().square().sum((-2, -1)).view(len(H), -1).mean(1)
        gain = fast.antenna_power(snr_db, setting.nt, device=H.device) * paths
        per_stream = gain / min(float(setting.code.rate), setting.nr)
        lost = ((_FAINT - per_stream) / (_FAINT - _SILENT)).clamp(0, 1).to(images).view(-1, 1, 1, 1)
        mean = images.new_tensor(self.model_card.mean_colour).view(3, 1, 1)
        if images.requires_grad:
            return images.clamp(0, 1).lerp(mean, lost)
        return images.clamp_(0, 1).lerp_(mean, lost)

    def check_setting(self, setting: Setting) -> None:
        """Refuse a setting whose latent format these weights have not learned."""
        known = self.trained_for or self.settings
        _ = setting.values_per_patch
        if latent_format(setting) not in map(latent_format, known):
            raise ValueError(
                f"these weights do not cover {setting}. They cover: {'; '.join(map(str, known))}."
            )

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        super().prepare_for(settings)
        for setting in self.settings:
            self._add_code(setting)

    def code_for(self, setting: Setting) -> AnyCode:
        """Return the code that a setting is sent with: for `learned`, the one in these weights."""
        if setting.scheme != LEARNED:
            return setting.code
        self.check_setting(setting)
        return self.codes[self.nearest(setting).slug]  # type: ignore[return-value]

    def hidden_matrices(self) -> list[Tensor]:
        """Return the weights that Muon should train."""
        blocks = (layer for layer in self.modules() if isinstance(layer, Block))
        return [matrix for block in blocks for matrix in block.matrices()]

    def _number_trunks(self, settings: object, blocks: int) -> dict[Setting, int]:
        """Return the number of each setting's network, from a constructor's `settings`."""
        numbers = settings if isinstance(settings, Mapping) else dict.fromkeys(self.settings, 0)
        count = len({0, *numbers.values()})  # the one for every link needs no setting of its own
        if {0, *numbers.values()} != set(range(count)):
            raise ValueError("trunks must be numbered from 0, with none left out.")
        self._check_size(count * blocks)
        return dict(numbers)

    def _add_code(self, setting: Setting) -> None:
        if setting.scheme == LEARNED and setting.slug not in self.codes:
            similar = self.nearest(setting)
            is_alike = (
                latent_format(similar) == latent_format(setting) and similar.slug in self.codes
            )
            code = self.codes[similar.slug] if is_alike else fast.LearnedCode(setting.code)
            self.codes[setting.slug] = copy.deepcopy(code)

"""The compact model: one small trunk for any number of settings.

Each 4×4 patch is a token, and nothing is resampled. Only the first and last layers depend on the
latent's length, so each problem adds a thin head and shares the rest.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ... import fast
from ..setting import PATCH, Setting, Size
from .base import PatchModel
from .blocks import CONDITION, HEAD, Block, GridConv, make_blocks, zeroed

_PIXELS = 3 * PATCH**2
_PIXEL_GAIN = 4.0  # centred pixels then have about unit variance
_LINK_FEATURES = 2


class Head(nn.Module):
    """The layers that belong to one problem: one latent length, and one way to mix symbols."""

    def __init__(self, setting: Setting, width: int) -> None:
        super().__init__()
        values = setting.values_per_patch
        self.to_latent = nn.Linear(width, values)
        self.from_latent = nn.Linear(values, width)
        # A linear code runs beside each network, which then only has to improve on it.
        self.encoder_skip = GridConv(_PIXELS, values)
        self.decoder_skip = zeroed(GridConv(values, _PIXELS))
        self.encoder_condition = nn.Linear(_LINK_FEATURES, CONDITION)
        mixed = 1 if setting.code.is_orthogonal else 2 * setting.code.m
        self.decoder_condition = nn.Linear(_LINK_FEATURES + mixed + mixed**2, CONDITION)
        if not setting.code.is_orthogonal:
            self.guess = zeroed(nn.Linear(width, values))
            self.surprise = nn.Linear(values, width, bias=False)


class CompactModel(PatchModel):
    """A network of well under a million parameters that trains in minutes on a CPU.

    The encoder is told the mean SNR and the diversity. The decoder is also told what this draw
    of H leaves after equalising, which the paper's decoder is not.

    Args:
        settings: One setting or several.
        width: Features of a token, a multiple of 32.
        encoder_depth: Blocks in the encoder.
        decoder_depth: Blocks in the decoder.
    """

    name = "compact"

    def __init__(
        self,
        settings: Setting | Iterable[Setting],
        width: int = 96,
        encoder_depth: int = 4,
        decoder_depth: int = 4,
    ) -> None:
        super().__init__(
            settings, width=width, encoder_depth=encoder_depth, decoder_depth=decoder_depth
        )
        if width % HEAD:
            raise ValueError(
                f"the compact model's width must be a multiple of {HEAD}, not {width}."
            )
        problems = {setting.problem: setting for setting in self.settings}
        self._problems = list(problems)
        self.heads = nn.ModuleList(Head(s, width) for s in problems.values())
        self.from_pixels = nn.Linear(_PIXELS, width)
        self.to_pixels = zeroed(nn.Linear(width, _PIXELS))
        self.encoder = make_blocks(width, encoder_depth)
        self.decoder = make_blocks(width, decoder_depth)
        self.encoder_condition, self.decoder_condition = (
            nn.Sequential(nn.SiLU(), nn.Linear(CONDITION, CONDITION), nn.SiLU()) for _ in range(2)
        )

    def analyse(self, images: Tensor, setting: Setting, snr_db: Tensor) -> Tensor:
        head = self._head(setting)
        condition = self.encoder_condition(head.encoder_condition(_link_features(setting, snr_db)))
        patches = _to_patches((images - 0.5) * _PIXEL_GAIN)
        tokens = self.from_pixels(patches)
        for block in self.encoder:
            tokens = block(tokens, condition)
        return head.to_latent(tokens).to(images.dtype) + head.encoder_skip(patches)

    def synthesise(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: Tensor, grid: Size
    ) -> Tensor:
        head, code = self._head(setting), setting.code
        # Real values of unit variance, and the share of them that the equaliser leaves unknown.
        equalized = fast.to_reals(fast.equalize(code, Y, H, snr_db)[0]) * math.sqrt(2)
        equalized = equalized.unflatten(1, (*grid, -1))
        unknown = 2 * fast.error_covariance(code, H, snr_db)
        if code.is_orthogonal:
            unknown = unknown[:, :1, :1]
        features = torch.cat([_link_features(setting, snr_db), _error_features(unknown)], 1)
        condition = self.decoder_condition(head.decoder_condition(features))

        estimate, tokens = equalized, head.from_latent(equalized)
        for index, block in enumerate(self.decoder):
            if index == len(self.decoder) // 2 and not code.is_orthogonal:
                # The equaliser takes the latent's mean to be 0. With a guess μ for it, the MMSE
                # estimate becomes ẑ + unknown · μ, which cancels what is known of the interference.
                mean = head.guess(tokens).to(equalized.dtype)
                known = mean.reshape(len(mean), -1, 2 * code.m) @ unknown
                estimate = equalized + known.view_as(mean)
                tokens = tokens + head.surprise(estimate - mean)
            tokens = block(tokens, condition)
        patches = self.to_pixels(tokens).to(equalized.dtype) + head.decoder_skip(estimate)
        return _from_patches(patches) / _PIXEL_GAIN + 0.5

    def repeated_layers(self) -> list[Block]:
        """Return the layers that are worth compiling."""
        return [layer for layer in self.modules() if isinstance(layer, Block)]

    def hidden_matrices(self) -> list[Tensor]:
        """Return the weights that Muon should train."""
        return [matrix for block in self.repeated_layers() for matrix in block.matrices()]

    def _head(self, setting: Setting) -> Head:
        head = self.heads[self._problems.index(setting.problem)]
        assert isinstance(head, Head)
        return head


def _link_features(setting: Setting, snr_db: Tensor) -> Tensor:
    """Describe a link by a symbol's mean SNR after combining, and by how much that fades."""
    combined_db = snr_db + 10 * math.log10(setting.nr / setting.code.rate)
    fading = torch.full_like(snr_db, 2 / math.sqrt(setting.nt * setting.nr) - 1)
    return torch.stack([(combined_db - 14) / 5, fading], 1)


def _error_features(unknown: Tensor) -> Tensor:
    """Describe the equaliser's errors by their log variances and their correlations."""
    spread = unknown.diagonal(dim1=1, dim2=2).sqrt()
    correlation = unknown / (spread[:, :, None] * spread[:, None])
    return torch.cat([spread.log() * (4 / 3) + 2, correlation.flatten(1)], 1)


def _to_patches(images: Tensor) -> Tensor:
    patches = images.unflatten(3, (-1, PATCH)).unflatten(2, (-1, PATCH))
    return patches.permute(0, 2, 4, 1, 3, 5).flatten(3)


def _from_patches(patches: Tensor) -> Tensor:
    images = patches.unflatten(3, (3, PATCH, PATCH)).permute(0, 3, 1, 4, 2, 5)
    return images.flatten(4).flatten(2, 3)

"""The compact model: one small trunk for any number of settings.

Each 4×4 patch is a token, and nothing is resampled. Only the first and last layers depend on the
latent's length, so each kind of link adds a thin head and shares the rest.
"""

import copy
import math
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import fast
from ...fast._real import transform
from ..setting import Coverage, Setting, Size
from .base import PatchModel
from .blocks import CONDITION, HEAD, Block, GridLinear, make_blocks, reach, zeroed
from .heads import COMMON_VALUES, Head, LatentLayers, head_key
from .link_features import error_features, link_features
from .patches import COEFFICIENTS, PatchTransform, as_patches, blank_images, fill_by_tiles
from .waves import STRONG, Demodulator, Waves

_WAVE_GAIN = 3.0  # so that a fresh code leans on the waves, and training finds their use
_PHOTO_PATCHES = 256  # from 64×64 pixels on, an image's parts compete for power


class Condition(nn.Module):
    """Turns what a head makes of the link into the vector that steers the blocks."""

    def __init__(self) -> None:
        super().__init__()
        self.photo = nn.Parameter(torch.zeros(CONDITION))  # it stays zero without photos
        self.mix = nn.Linear(CONDITION, CONDITION)

    def forward(self, link: Tensor, grid: Size) -> Tensor:
        is_photo = grid[0] * grid[1] >= _PHOTO_PATCHES
        return functional.silu(self.mix(functional.silu(link + is_photo * self.photo)))


class CompactModel(PatchModel):
    """A network of about a million parameters that trains in minutes on a CPU.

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
        self.patches, self.waves = PatchTransform(), Waves(width)
        self.from_coefficients = GridLinear(COEFFICIENTS, width)
        self.from_waves = GridLinear(width, width, bias=False)
        self.encoder = make_blocks(width, encoder_depth)
        self.decoder = make_blocks(width, decoder_depth)
        self.demodulators = nn.ModuleList(
            Demodulator(width) for _ in range(decoder_depth // 2, decoder_depth)
        )
        self.to_coefficients = zeroed(nn.Linear(width, COEFFICIENTS))
        self.encoder_condition, self.decoder_condition = Condition(), Condition()
        self.common = LatentLayers(COMMON_VALUES, width, bias=False)
        self.heads = nn.ModuleList()
        self._head_of: dict[object, Head] = {}
        self.prepare_for(self.settings)

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        """Add the heads that are missing: copies of a trained one that fits, or else fresh."""
        for setting in settings:
            if head_key(setting) in self._head_of:
                continue
            if any(known.problem == setting.problem for known in self.trained_for):
                head = copy.deepcopy(self._nearest(setting)[0])
            else:
                head = Head(setting, self.options["width"]).to(self.waves.phases)
            self.heads.append(head)
            self._head_of[head_key(setting)] = head
            self.settings = tuple(dict.fromkeys([*self.settings, setting]))

    def analyse(self, images: Tensor, setting: Setting, snr_db: Tensor) -> Tensor:
        (head, seen), patches = self._nearest(setting), as_patches(images)
        link = head.encoder_condition(link_features(setting, snr_db, seen))
        condition = self.encoder_condition(link, patches.shape[1:3])
        latent = images.new_empty(*patches.shape[:3], setting.values_per_patch)
        fill_by_tiles(latent, partial(self._encode, head, condition), patches, reach(self.encoder))
        return latent

    def synthesise(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: Tensor, grid: Size
    ) -> Tensor:
        (head, seen), code = self._nearest(setting), setting.code
        if not code.is_orthogonal:
            Y, H = _strongest_beams(Y, H, max(known.nr for known in seen or [setting]))
        # Real values of unit variance, and the share of them that the equaliser leaves unknown.
        equalized = fast.to_reals(fast.equalize(code, Y, H, snr_db)[0]) * math.sqrt(2)
        equalized = equalized.unflatten(1, (*grid, -1))
        unknown = 2 * fast.error_covariance(code, H, snr_db)
        if code.is_orthogonal:
            unknown = unknown[:, :1, :1]
        features = [link_features(setting, snr_db, seen), error_features(unknown, seen)]
        # Statistics of the whole latent reveal by how much normalising the power has scaled it.
        mean = equalized.mean((1, 2))
        log_spread = (equalized.square().mean((1, 2)) - mean.square() + 1e-3).log() / 2
        summary = head.summary(torch.cat([mean, log_spread], 1))
        link = head.decoder_condition(torch.cat(features, 1)) + summary
        decode = partial(self._decode, head, self.decoder_condition(link, grid), unknown)
        images = blank_images(equalized, grid)
        fill_by_tiles(as_patches(images), decode, equalized, reach(self.decoder))
        return images

    def repeated_layers(self) -> list[nn.Module]:
        """Return the layers that are worth compiling."""
        return [*self.encoder, *self.decoder, *self.demodulators]

    def hidden_matrices(self) -> list[Tensor]:
        """Return the weights that Muon should train."""
        blocks = (layer for layer in self.modules() if isinstance(layer, Block))
        return [matrix for block in blocks for matrix in block.matrices()]

    def _encode(self, head: Head, condition: Tensor, patches: Tensor) -> Tensor:
        coefficients = self.patches.analyse(patches)
        waves = self.from_waves(self.waves(coefficients))
        tokens = self.from_coefficients(coefficients).add(waves, alpha=_WAVE_GAIN)
        for block in self.encoder:
            tokens = block(tokens, condition)
        latent = head.joined("to_latent", self.common, tokens).to(patches.dtype)
        return latent + head.joined("encoder_skip", self.common, coefficients)

    def _decode(self, head: Head, condition: Tensor, unknown: Tensor, latent: Tensor) -> Tensor:
        blocks, half = list(self.decoder), len(self.decoder) // 2
        tokens = head.joined("from_latent", self.common, latent)
        for block in blocks[:half]:
            tokens = block(tokens, condition)
        if head.cancels:
            # The equaliser takes the latent's mean to be 0. With a guess μ for it, the MMSE
            # estimate becomes ẑ + unknown · μ, which cancels what is known of the interference.
            mean = head.guess(tokens).to(latent.dtype)
            latent = latent + (mean.reshape(len(mean), -1, len(unknown[0])) @ unknown).view_as(mean)
            tokens = tokens + head.surprise(latent - mean)
        linear = head.joined("decoder_skip", self.common, latent).to(latent.dtype)
        last = self.to_coefficients
        for demodulator, block in zip(self.demodulators, blocks[half:], strict=True):
            guess = functional.linear(tokens, last.weight[:STRONG], last.bias[:STRONG])
            tokens = block(demodulator(tokens, linear[..., :STRONG] + guess, self.waves), condition)
        return self.patches.synthesise(
            linear + transform(last.weight, tokens.to(linear)) + last.bias
        )

    def _nearest(self, setting: Setting) -> tuple[Head, Coverage]:
        """Return the head for a setting's problem and the nearest Nr, and what it has seen."""
        alike = (s for s in self.trained_for or self.settings if s.problem == setting.problem)
        key = head_key(min(alike, key=lambda known: abs(math.log(known.nr / setting.nr))))
        return self._head_of[key], {s: v for s, v in self.trained_for.items() if head_key(s) == key}


def _strongest_beams(Y: Tensor, H: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Combine the antennas into `count` beams, if more would separate more streams.

    A head that has only met overlapping streams misreads separated ones, but gains from the beams.
    """
    if count >= min(H.shape[-2:]):
        return Y, H
    beams = torch.linalg.svd(H, full_matrices=False).U[..., :count].mH
    return beams @ Y, beams @ H

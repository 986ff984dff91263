"""The compact model's networks, which serve any head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....fast._real import transform
from ...link.setting import Size
from ..blocks import CONDITION, GridLinear, make_blocks, zeroed
from ..compact.waves import STRONG, Demodulator, Waves
from ..patches import COEFFICIENTS, PatchTransform
from .heads import COMMON_VALUES, Head, LatentLayers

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


class Trunk(nn.Module):
    """An encoder and a decoder on a grid of patches. They look only so far, so tiles will do."""

    def __init__(self, width: int, encoder_depth: int, decoder_depth: int) -> None:
        super().__init__()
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

    def encode(self, head: Head, condition: Tensor, patches: Tensor) -> Tensor:
        """Return each patch's latent values, followed by any that the head would fold in."""
        coefficients = self.patches.analyse(patches)
        waves = self.from_waves(self.waves(coefficients))
        tokens = self.from_coefficients(coefficients).add(waves, alpha=_WAVE_GAIN)
        for block in self.encoder:
            tokens = block(tokens, condition)
        latent = head.with_common("to_latent", self.common, tokens).to(patches.dtype)
        latent = latent + head.with_common("encoder_skip", self.common, coefficients)
        if head.folding:
            return torch.cat([latent, head.folding.extra(coefficients, tokens).to(latent)], -1)
        return latent

    def decode(
        self,
        head: Head,
        condition: Tensor,
        unknown: Tensor,
        latent: Tensor,
        of_blocks: Tensor | None = None,
    ) -> Tensor:
        """Return the patches for equalised values, followed by the phases of any folded ones.

        `unknown` is their errors' covariance. Where H changes, `of_blocks` has each block's own.
        """
        blocks, half = list(self.decoder), len(self.decoder) // 2
        values = head.from_latent.in_features
        latent, phases = latent[..., :values], latent[..., values:]
        tokens = head.with_common("from_latent", self.common, latent)
        if head.folding:
            tokens = tokens + head.folding.to_tokens(phases)
        for block in blocks[:half]:
            tokens = block(tokens, condition)
        if head.cancels:
            # The equaliser takes the latent's mean to be 0. With a guess μ for it, the MMSE
            # estimate becomes ẑ + unknown · μ, which cancels what is known of the interference.
            mean = head.guess(tokens).to(latent.dtype)
            covariance = unknown if of_blocks is None else of_blocks.flatten(0, 3)
            by_block = mean.reshape(len(covariance), -1, len(unknown[0]))
            latent = latent + (by_block @ covariance).view_as(mean)
            tokens = tokens + head.surprise(latent - mean)
        linear = head.with_common("decoder_skip", self.common, latent).to(latent.dtype)
        if head.folding:
            linear = linear + head.folding.to_coefficients(phases)
        last = self.to_coefficients
        for demodulator, block in zip(self.demodulators, blocks[half:], strict=True):
            guess = functional.linear(tokens, last.weight[:STRONG], last.bias[:STRONG])
            tokens = block(demodulator(tokens, linear[..., :STRONG] + guess, self.waves), condition)
        return self.patches.synthesise(
            linear + transform(last.weight, tokens.to(linear)) + last.bias
        )

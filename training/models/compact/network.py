"""The compact model's network. Every grid is (B, rows, columns, ...), with a token for a patch.

Its latent is ordered: a link with room for `count` values in a patch sends the first so many.
The decoder gets their MMSE estimates, and the covariance of those estimates' errors.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....fast._real import transform
from ..blocks import GridConv, GridLinear, make_blocks, reach, zeroed
from ..patches import COEFFICIENTS, PatchTransform, as_patches, blank_images, fill_by_tiles
from .covariance import Covariance, fit, repeated
from .folding import SLOTS, Folding
from .forecast import Forecast
from .link_features import FEATURES
from .waves import STRONG, Demodulator, Waves

_CONDITION = 64
_WAVE_GAIN = 3.0  # so that a fresh code leans on the waves, and training finds their use
_PHOTO_PATCHES = 256  # from 64×64 pixels on, an image's parts compete for power


class Condition(nn.Module):
    """Turns what is known of the link into the vector that steers the blocks."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.photo = nn.Parameter(torch.zeros(2 * _CONDITION))  # it stays zero without photos
        self.first = nn.Linear(features, 2 * _CONDITION)
        self.mix = nn.Linear(2 * _CONDITION, _CONDITION)
        nn.init.normal_(self.first.weight[:, 2:FEATURES], std=0.7)  # links differ from the start

    def forward(self, features: Tensor, grid: Tensor) -> Tensor:
        is_photo = grid.shape[1] * grid.shape[2] >= _PHOTO_PATCHES
        hidden = functional.silu(self.first(features) + is_photo * self.photo)
        return functional.rms_norm(self.mix(hidden).to(features.dtype), (_CONDITION,), eps=1e-6) / 2


class Encoder(nn.Module):
    """From a patch's coefficients to its latent. A linear code runs beside the blocks."""

    def __init__(self, width: int, depth: int, length: int) -> None:
        super().__init__()
        self.condition = Condition(FEATURES)
        self.first = GridLinear(COEFFICIENTS, width)
        self.from_waves = GridLinear(width, width, bias=False)
        self.blocks = make_blocks(width, depth, _CONDITION)
        self.last, self.linear = nn.Linear(width, length), GridConv(COEFFICIENTS, length)
        self.log_gains = zeroed(nn.Linear(_CONDITION, 2 * length))
        with torch.no_grad():  # the first values start as anything, the later as coefficients
            free = (-torch.arange(length) / 20).exp() * 0.9 + 0.1
            for parameter in (*self.last.parameters(), *self.linear.parameters()):
                parameter.movedim(0, -1).mul_(free)
            self.linear.weight[..., 1, 1] += (1 - free)[:, None] * torch.eye(length, COEFFICIENTS)

    def forward(
        self, coefficients: Tensor, waves: Waves, stretch: Tensor, condition: Tensor, length: int
    ) -> Tensor:
        sinusoids = waves(coefficients, stretch)
        tokens = self.first(coefficients) + _WAVE_GAIN * self.from_waves(sinusoids)
        for block in self.blocks:
            tokens = block(tokens, condition)
        deep, linear = _gains(self.log_gains, condition, length, coefficients)
        return deep * _to(length, self.last, tokens) + linear * _to(
            length, self.linear, coefficients
        )


class Decoder(nn.Module):
    """From the received latent to a patch's coefficients."""

    def __init__(self, width: int, depth: int, length: int) -> None:
        super().__init__()
        self.condition = Condition(FEATURES + 2 + 2 * length)
        self.first = nn.Linear(length, width)
        self.from_errors = zeroed(nn.Linear(length, width, bias=False))
        self.blocks = make_blocks(width, depth, _CONDITION)
        self.demodulators = nn.ModuleList(Demodulator(width) for _ in range(depth // 2, depth)[:2])
        self.last = zeroed(nn.Linear(width, COEFFICIENTS))
        self.linear = zeroed(GridConv(length, COEFFICIENTS))
        self.log_gains = zeroed(nn.Linear(_CONDITION, 2 * length))

    def forward(
        self, latent: Tensor, errors: Tensor, waves: Waves, stretch: Tensor, condition: Tensor
    ) -> Tensor:
        length, half, last = latent.shape[3], len(self.blocks) // 2, self.last
        deep, gain = _gains(self.log_gains, condition, length, latent)
        linear = _from(self.linear, gain * latent).to(latent.dtype)
        tokens = _from(self.first, deep * latent) + _from(self.from_errors, errors)
        for turn, block in enumerate(self.blocks, -half):
            if 0 <= turn < len(self.demodulators):
                strong = linear[..., :STRONG] + _to(STRONG, last, tokens)
                tokens = self.demodulators[turn](tokens, strong, waves, stretch)
            tokens = block(tokens, condition)
        return linear + transform(last.weight, tokens.to(latent.dtype)) + last.bias


class Network(nn.Module):
    """Both ends. They look only so far, so a large image goes through them in tiles."""

    def __init__(self, width: int, encoder_depth: int, decoder_depth: int, length: int) -> None:
        super().__init__()
        self.length, self.patches, self.waves = length, PatchTransform(), Waves(width)
        self.encoder = Encoder(width, encoder_depth, length)
        self.decoder = Decoder(width, decoder_depth, length)
        self.folding, self.forecast = Folding(), Forecast()
        self.stretch = zeroed(nn.Linear(FEATURES - 2, width, bias=False))
        self.precision = zeroed(nn.Linear(FEATURES - 2, length, bias=False))

    def encode(self, images: Tensor, link: Tensor, count: Tensor, length: int) -> Tensor:
        """Return the latent: values of mean power 1, with zeros from `count` on.

        Args:
            images: Padded to whole patches.
            link: Its `link_features`.
            count: The values that a patch sends, (B, 1, 1, 1).
            length: How many to return, which is at least the largest count.
        """

        def tile(stretch: Tensor, condition: Tensor, patches: Tensor) -> Tensor:
            coefficients = self.patches.analyse(patches)
            return self.encoder(coefficients, self.waves, stretch, condition, longer)

        patches, longer = as_patches(images), self._with_extras(length)
        latent = images.new_empty(*patches.shape[:3], longer)
        steering = [self._stretch(link), self.encoder.condition(link, patches)]
        fill_by_tiles(latent, tile, steering, [patches], reach(self.encoder.blocks))
        latent = self.folding.pack(_normalised(latent, count), link, count)[..., :length]
        return _normalised(latent, count) * is_sent(count, length)

    def decode(
        self,
        equalised: Tensor,
        covariance: Covariance,
        link: Tensor,
        count: Tensor,
        surplus: Tensor | float = 1.0,
    ) -> Tensor:
        """Return the padded images.

        Args:
            equalised: The MMSE estimates for values of variance 1, with zeros from `count` on.
            covariance: Of their errors.
            link, count: As for `encode`.
            surplus: By what factor the link is better than any that the weights have met. It is
                trusted no more than those, since the network is sound only there.
        """
        rows, columns, length = equalised.shape[1:]
        precision = _factors(self.precision, link)[:, :length]
        latent, variances = covariance.with_prior(equalised, precision)
        variances = (variances * surplus).clamp(1e-5, 1)
        errors = (variances.log() - 0.1) / 4 * is_sent(count, length)

        # Statistics of the whole latent reveal by how much normalising the power has scaled it.
        mean = latent.mean((1, 2))
        log_spread = (latent.square().mean((1, 2)) - mean.square() + 1e-3).log() / 2
        summary = (
            fit(each * is_sent(count, length)[:, 0, 0], self.length) for each in (mean, log_spread)
        )
        worst = mean_of(variances, count).log() / 4
        told = [link, mean_of(errors, count).flatten(1), worst.flatten(1)]
        condition = self.decoder.condition(torch.cat([*told, *(s / 2 for s in summary)], 1), latent)

        def tile(stretch: Tensor, condition: Tensor, *grids: Tensor) -> Tensor:
            return self.patches.synthesise(self.decoder(*grids, self.waves, stretch, condition))

        images, steering = blank_images(latent, (rows, columns)), [self._stretch(link), condition]
        longer = self._with_extras(length)
        latent = self.folding.unpack(fit(latent, longer), variances, precision, link, count)
        grids = [latent, repeated(fit(errors, longer), latent)]
        fill_by_tiles(as_patches(images), tile, steering, grids, reach(self.decoder.blocks))
        return images

    def _with_extras(self, length: int) -> int:
        """Return how long a latent is with the values that may be folded into it."""
        return min(length + 2 * SLOTS, self.length)

    def _stretch(self, link: Tensor) -> Tensor:
        """Return the factors on the waves' frequencies, which a better link can afford to raise."""
        return 0.7 * _factors(self.stretch, link)[:, None, None]


def is_sent(count: Tensor, length: int) -> Tensor:
    """Return (B, 1, 1, length), which is true for the first `count` values."""
    return torch.arange(length, device=count.device) < count


def mean_of(grid: Tensor, count: Tensor) -> Tensor:
    """Return each image's mean over the values that are sent, (B, 1, 1, 1)."""
    means = grid.mean((1, 2), keepdim=True) * is_sent(count, grid.shape[3])
    return means.sum(3, keepdim=True) / count


def _normalised(latent: Tensor, count: Tensor) -> Tensor:
    return latent * (mean_of(latent.square(), count) + 1e-12).rsqrt()


def _factors(layer: nn.Linear, link: Tensor) -> Tensor:
    """Return positive numbers that depend on the link alone, in its precision."""
    return (5 * (transform(layer.weight, link[:, 2:]) / 2).tanh()).exp()


def _gains(layer: nn.Linear, condition: Tensor, length: int, like: Tensor) -> tuple[Tensor, ...]:
    log_gains = layer(condition).to(like.dtype).unflatten(1, (2, 1, 1, -1))[..., :length]
    return (3 * (log_gains / 6).tanh()).exp().unbind(1)


def _to(length: int, layer: nn.Linear | GridConv, grid: Tensor) -> Tensor:
    """Return a layer's first outputs."""
    assert layer.bias is not None
    return _apply(layer.weight[:length], layer.bias[:length], grid)


def _from(layer: nn.Module, grid: Tensor) -> Tensor:
    """Apply a layer to its first inputs."""
    assert isinstance(layer, nn.Linear | GridConv)
    return _apply(layer.weight[:, : grid.shape[3]], layer.bias, grid)


def _apply(weight: Tensor, bias: Tensor | None, grid: Tensor) -> Tensor:
    if weight.ndim == 2:
        return functional.linear(grid, weight, bias)
    return functional.conv2d(grid.movedim(3, 1), weight, bias, padding=1).movedim(1, 3)

"""The compact model's network. Every grid is (B, rows, columns, ...), with a token for a patch.

Its latent is ordered: a link with room for `count` values in a patch sends the first so many.
The decoder gets their MMSE estimates, and the covariance of those estimates' errors.
"""

from itertools import zip_longest

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....fast._real import transform
from ..blocks import GridConv, GridLinear, make_blocks, reach, zeroed
from ..patches import COEFFICIENTS, PatchTransform, as_patches, blank_images, fill_by_tiles
from .folding import Folding
from .forecast import Forecast
from .link_features import FEATURES
from .waves import STRONG, Demodulator, Waves

_CONDITION = 64
_WAVE_GAIN = 3.0  # so that a fresh code leans on the waves, and training finds their use
_PHOTO_PATCHES = 256  # from 64×64 pixels on, an image's parts compete for power
_CORRELATED = 8  # the decoder is told how the errors of so many first values go together


class Condition(nn.Module):
    """Turns what is known of the link into the vector that steers the blocks."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.photo = nn.Parameter(torch.zeros(2 * _CONDITION))  # it stays zero without photos
        self.first = nn.Linear(features, 2 * _CONDITION)
        self.mix = nn.Linear(2 * _CONDITION, _CONDITION)

    def forward(self, features: Tensor, grid: Tensor) -> Tensor:
        is_photo = grid.shape[1] * grid.shape[2] >= _PHOTO_PATCHES
        hidden = functional.silu(self.first(features) + is_photo * self.photo)
        return functional.silu(self.mix(hidden))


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
            free = (-torch.arange(length) / 8).exp() * 0.9 + 0.1
            for parameter in (*self.last.parameters(), *self.linear.parameters()):
                parameter.movedim(0, -1).mul_(free)
            self.linear.weight[..., 1, 1] += (1 - free)[:, None] * torch.eye(length, COEFFICIENTS)

    def forward(self, coefficients: Tensor, waves: Waves, condition: Tensor, length: int) -> Tensor:
        tokens = self.first(coefficients) + _WAVE_GAIN * self.from_waves(waves(coefficients))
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
        self.condition = Condition(FEATURES + 2 + 2 * _CORRELATED + 2 * length)
        self.first = nn.Linear(length, width)
        self.from_errors = zeroed(nn.Linear(length, width, bias=False))
        self.blocks = make_blocks(width, depth, _CONDITION)
        rounds = range(depth // 2, depth)
        self.guess = zeroed(nn.Linear(width, length))
        self.surprises = nn.ModuleList(zeroed(nn.Linear(length, width, bias=False)) for _ in rounds)
        self.demodulators = nn.ModuleList(Demodulator(width) for _ in rounds[:2])
        self.last = zeroed(nn.Linear(width, COEFFICIENTS))
        self.linear = zeroed(GridConv(length, COEFFICIENTS))
        self.log_gains = zeroed(nn.Linear(_CONDITION, 2 * length))

    def forward(
        self, latent: Tensor, errors: Tensor, covariance: Tensor, waves: Waves, condition: Tensor
    ) -> Tensor:
        length, half, last = latent.shape[3], len(self.blocks) // 2, self.last
        deep, gain = _gains(self.log_gains, condition, length, latent)
        tokens = _from(self.first, deep * latent) + _from(self.from_errors, errors)
        blocks = list(self.blocks)
        for block in blocks[:half]:
            tokens = block(tokens, condition)
        linear = None
        for surprise, demodulator, block in zip_longest(
            self.surprises, self.demodulators, blocks[half:]
        ):
            # The equaliser takes the latent's mean to be 0. With a guess μ for it, the MMSE
            # estimate becomes ẑ + covariance · μ, which cancels what is known of the interference.
            mean = _to(length, self.guess, tokens).to(latent.dtype)
            better = latent + times(covariance, mean)
            tokens = tokens + _from(surprise, deep * (better - mean * (errors != 0)))
            if linear is None:
                linear = _from(self.linear, gain * better).to(latent.dtype)
            if demodulator is not None:
                strong = linear[..., :STRONG] + _to(STRONG, last, tokens)
                tokens = demodulator(tokens, strong, waves)
            tokens = block(tokens, condition)
        assert linear is not None
        return linear + transform(last.weight, tokens.to(latent.dtype)) + last.bias


class Network(nn.Module):
    """Both ends. They look only so far, so a large image goes through them in tiles."""

    def __init__(self, width: int, encoder_depth: int, decoder_depth: int, length: int) -> None:
        super().__init__()
        self.length, self.patches, self.waves = length, PatchTransform(), Waves(width)
        self.encoder = Encoder(width, encoder_depth, length)
        self.decoder = Decoder(width, decoder_depth, length)
        self.folding, self.forecast = Folding(FEATURES), Forecast()

    def encode(
        self, images: Tensor, link: Tensor, count: Tensor, length: int
    ) -> tuple[Tensor, Tensor]:
        """Return the values to send, and those before folding.

        Args:
            images: Padded to whole patches.
            link: Its `link_features`.
            count: The values that a patch sends, (B, 1, 1, 1).
            length: How many to work out: those, and any that are folded in.
        """

        def tile(condition: Tensor, patches: Tensor) -> Tensor:
            return self.encoder(self.patches.analyse(patches), self.waves, condition, length)

        patches = as_patches(images)
        latent = images.new_empty(*patches.shape[:3], length)
        condition = self.encoder.condition(link, patches)
        fill_by_tiles(latent, tile, [condition], [patches], reach(self.encoder.blocks))
        latent = latent * (mean_of(latent.square(), count) + 1e-12).rsqrt()
        return self.folding.pack(latent, link, count), latent

    def decode(
        self,
        equalised: Tensor,
        covariance: Tensor,
        link: Tensor,
        count: Tensor,
        *,
        surplus: Tensor | float = 1.0,
        unfolded: Tensor | None = None,
    ) -> Tensor:
        """Return the padded images.

        Args:
            equalised: Estimates of unit-variance values, with zeros from `count` on.
            covariance: Of their errors, in groups: (B, rows, columns, groups, size, size).
            link, count: As for `encode`.
            surplus: By what factor the link is better than any that the weights have met. It is
                trusted no more than those, since the network is sound only there.
            unfolded: In training, what `encode` returned for them.
        """
        length = equalised.shape[3]
        variances = _fit(covariance.diagonal(dim1=4, dim2=5).flatten(3), length)
        phases = equalised
        if unfolded is not None:
            # This adds exactly zero. It cancels the gradient from the phase to u, which has no
            # mean and would drown the rest.
            phases = equalised - (1 - variances) * (unfolded - unfolded.detach())
        variances = (variances * surplus).clamp(1e-5, 1)
        latent = equalised + self.folding.unpack(phases, variances, link, count)
        errors = (variances.log() - 0.1) / 4 * is_sent(count, length)

        # Statistics of the whole latent reveal by how much normalising the power has scaled it.
        mean = equalised.mean((1, 2))
        log_spread = (equalised.square().mean((1, 2)) - mean.square() + 1e-3).log() / 2
        summary = (
            _fit(each * is_sent(count, length)[:, 0, 0], self.length) for each in (mean, log_spread)
        )
        worst = mean_of(variances, count).log() / 4
        told = [link, mean_of(errors, count).flatten(1), worst.flatten(1)]
        told += [_correlations(covariance), *(each / 2 for each in summary)]

        def tile(condition: Tensor, *grids: Tensor) -> Tensor:
            return self.patches.synthesise(self.decoder(*grids, self.waves, condition))

        images = blank_images(latent, (latent.shape[1], latent.shape[2]))
        condition = self.decoder.condition(torch.cat(told, 1), latent)
        grids = [latent, errors, covariance]
        fill_by_tiles(as_patches(images), tile, [condition], grids, reach(self.decoder.blocks))
        return images


def is_sent(count: Tensor, length: int) -> Tensor:
    """Return (B, 1, 1, length), which is true for the first `count` values."""
    return torch.arange(length, device=count.device) < count


def mean_of(grid: Tensor, count: Tensor) -> Tensor:
    """Return each image's mean over the values that are sent, (B, 1, 1, 1)."""
    means = grid.mean((1, 2), keepdim=True) * is_sent(count, grid.shape[3])
    return means.sum(3, keepdim=True) / count


def times(matrices: Tensor, values: Tensor) -> Tensor:
    """Multiply each group of values by its matrix. Values past the last group give zeros."""
    groups, size = matrices.shape[3:5]
    grouped = values[..., : groups * size].unflatten(3, (groups, 1, size))
    return _fit((matrices * grouped).sum(5).flatten(3), values.shape[3])


def _correlations(covariance: Tensor) -> Tensor:
    """Return those between the errors of a patch's first two symbols and the others."""
    first = covariance[:, :2, :2, 0, :_CORRELATED, :_CORRELATED].mean((1, 2))
    scale = (first.diagonal(dim1=1, dim2=2) + 1e-12).rsqrt()
    correlations = (first * scale[:, None] * scale[..., None]).triu(1)
    padding = _CORRELATED - first.shape[1]
    return functional.pad(correlations, (0, padding, 0, padding))[:, :4:2].flatten(1)


def _fit(values: Tensor, length: int) -> Tensor:
    return functional.pad(values, (0, length - values.shape[-1]))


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

"""What training minimises: a crop's error, plus the worth of its dimensions, power and bits.

A crop is a small part of some photo, which shares one operating point among all its parts. So
training draws that point, and prices what the crop uses instead of limiting it. It takes the bits
to arrive, and each analogue value to meet Gaussian noise.
"""

import math

import torch
from torch import Tensor, nn

from .operating_point import LAPLACE_SCALE, OperatingPoint, laplace_bits, quantisation_spread

_SHARPNESS = 8.0  # of the soft cut that gradients see
_LIKELIHOOD = 0.1  # the weight of a pull toward the true spread, for coefficients far from the cut


def draw_links(count: int, generator: torch.Generator) -> tuple[OperatingPoint, Tensor]:
    """Return operating points, and the factor by which each draw's SNR differs from its mean.

    Of twenty links, seven are near AWGN at 10 dB, six fade at the usual SNRs, three are starved by
    deep fades or a low SNR, and four are anything.
    """
    device = generator.device
    kind, *uniform = torch.rand(5, count, 1, 1, 1, generator=generator, device=device)

    def between(u: Tensor, *ranges: tuple[float, float]) -> Tensor:
        steady, fading, starved, anything = (low + (high - low) * u for low, high in ranges)
        rare = torch.where(kind < 0.8, starved, anything)
        return torch.where(kind < 0.35, steady, torch.where(kind < 0.65, fading, rare))

    log_cut = between(uniform[0], (-6.8, -2.7), (-7.3, -3.7), (-6.5, -0.5), (-9, -1))
    skewed = uniform[1] ** (1 + (kind >= 0.65))
    log_water = between(skewed, (-1.6, -3), (-1.2, -4.7), (-0.05, -2.5), (-0.1, -8))
    water = log_water.exp2()
    snr = 2 * (1 - water) / water
    on_awgn = ((1 - water) ** 2 + water**2 * snr) / (0.42 * (1 + snr).log2())
    log_price = on_awgn.log2() + between(uniform[2], (-0.2, 0.4), (0.8, 3), (2.5, 6.5), (0, 5))
    depth = between(uniform[3], (0, 0.2), (0.3, 1), (0.5, 1.5), (0, 1.3))
    fade = (depth * torch.randn(depth.shape, generator=generator, device=device)).exp()
    return OperatingPoint(log_cut, log_water, log_price), fade


class Surrogate(nn.Module):
    """The link as a differentiable function of each coefficient's predicted spread."""

    def forward(
        self, values: Tensor, log_spread: Tensor, point: OperatingPoint, fade: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the values' estimates, their errors' spreads, and what each crop has to pay.

        `noise` is (B, 2, ...): uniform between -1/2 and 1/2, and Gaussian.
        """
        water, price, spread = point.log_water.exp2(), point.log_price.exp2(), log_spread.exp2()
        is_strong, left = _after_bits(spread, point)
        step, dither = math.sqrt(12) * quantisation_spread(water, price), noise[:, 0]
        bits = laplace_bits(values / step + dither, (LAPLACE_SCALE * spread / step).clamp(min=0.1))
        analogue = torch.where(is_strong, -dither * step, values)

        is_sent, as_sent = (left > 1).float(), left.clamp(min=1)
        snr = as_sent / water - 1
        drawn = snr * fade
        estimate = (analogue + as_sent * noise[:, 1] * drawn.rsqrt()) * drawn / (1 + drawn)
        worth = (1 - water) ** 2 + water**2 * snr * (analogue / as_sent) ** 2

        # The next two are zero, and only carry gradients to the spread. The first is that of
        # sending or dropping a value: the error's slope, and the curvature that a slope misses.
        soft = (_SHARPNESS * math.log(2) * log_spread).sigmoid() * ~is_strong
        switch = soft - soft.detach()
        fit = spread.log() + 2.5 * ((values.detach() / spread) ** 2 / 4).log1p()
        cost = is_sent * worth + price * bits * is_strong + _LIKELIHOOD * (fit - fit.detach())
        cost = cost + switch * (worth + (1 - 2 * is_sent) * estimate**2).detach()
        received = values - analogue + is_sent * estimate + switch * estimate.detach()
        errors = torch.where(left > 1, as_sent * (1 + drawn).rsqrt(), left)
        return received, errors, cost.sum((1, 2, 3))


def expected_errors(log_spread: Tensor, point: OperatingPoint) -> Tensor:
    """Return the spread of each coefficient's error, as far as the transmitter can know it."""
    left = _after_bits(log_spread.exp2(), point)[1]
    return torch.where(left > 1, (left * point.log_water.exp2()).sqrt(), left)


def _after_bits(spread: Tensor, point: OperatingPoint) -> tuple[Tensor, Tensor]:
    rest = quantisation_spread(point.log_water.exp2(), point.log_price.exp2())
    return spread > 2 * rest, torch.where(spread > 2 * rest, rest, spread)

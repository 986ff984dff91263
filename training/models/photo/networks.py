"""The photo model's learned parts, and their training objective."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .hyperprior import SIDE, Context, Describer, Predictor, causal_neighbours
from .operating_point import OperatingPoint, laplace_bits
from .refiner import Refiner
from .surrogate import Surrogate, draw_links, expected_errors
from .transform import BLOCK, COEFFICIENTS, LappedTransform, to_planes


class Networks(nn.Module):
    """Everything that has weights."""

    def __init__(self, width: int, encoder_depth: int, decoder_depth: int) -> None:
        super().__init__()
        self.transform, self.surrogate = LappedTransform(), Surrogate()
        self.describer, self.predictor, self.context = Describer(), Predictor(), Context()
        self.encoder, self.decoder = Refiner(width, encoder_depth), Refiner(width, decoder_depth)

    def side_bits(self, side: Tensor, rounded: Tensor, point: OperatingPoint) -> Tensor:
        """Return each picture's code length, but for its first block, which has no context."""
        places = causal_neighbours(side.shape[1], side.shape[2], side.device)
        earlier = functional.pad(rounded.flatten(1, 2), (0, 0, 0, 1))[:, places]
        mean, log_scale = self.context(earlier, point.conditions())
        return laplace_bits(side.flatten(1, 2) - mean, log_scale.exp2())[:, 1:].sum((1, 2))

    def draw(self, images: Tensor, generator: torch.Generator) -> list[Tensor]:
        """Return all that is random in a training step."""
        point, fade = draw_links(len(images), generator)
        grid = len(images), images.shape[2] // BLOCK, images.shape[3] // BLOCK
        noise, dither = (
            images.new_empty(grid[0], n, *grid[1:], c) for n, c in ((2, COEFFICIENTS), (1, SIDE))
        )
        noise[:, 0].uniform_(-0.5, 0.5, generator=generator)
        noise[:, 1] = torch.randn(noise[:, 1].shape, generator=generator, device=images.device)
        return [*point, fade, noise, dither.uniform_(-0.5, 0.5, generator=generator)[:, 0]]

    def forward(self, images: Tensor, *drawn: Tensor) -> tuple[Tensor, Tensor]:
        """Return each crop's objective and its mean squared error."""
        point, (fade, noise, dither) = OperatingPoint(*drawn[:3]), drawn[3:]
        basis, cut = self.transform(), point.log_cut.exp2()
        coefficients = basis.analyse(to_planes(images)) / cut
        side = self.describer(coefficients, point)
        rounded = side + (side.round() - side).detach()
        log_spread, low = self.predictor(rounded, point.conditions())
        means = self.predictor.means(low, rounded, self.describer.steps(point))
        sent = self.encoder(coefficients, expected_errors(log_spread, point), point, basis)
        received, errors, cost = self.surrogate(sent - means, log_spread, point, fade, noise)
        received = self.decoder(received + means, errors, point, basis)
        error = (received - coefficients).square().sum((1, 2, 3))
        price, cut, values = point.log_price.exp2().flatten(), cut.flatten(), images[0].numel()
        cost = cost + price * self.side_bits(side + dither, rounded, point)
        # A low cut and dear bits make a crop's terms larger. This evens out a decibel's worth.
        weight = 3 * (cut / 0.03) ** 0.7 * (1 + price / 4).rsqrt()
        return weight * (error + cost) / values, error * cut**2 / values

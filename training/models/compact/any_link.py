"""Training for every link at once: each image of a batch meets a link of its own.

After equalising, any link is ẑ = (I - U) z + noise of covariance U - U², where U is the error
covariance of `fast`. So the links' modes are sampled once, and a step looks them up.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....fast._real import transform
from ...link.channel import RAYLEIGH, Channel
from ...link.grid import PATCH
from ...link.setting import Coverage, Setting
from ..beams import beams
from ..card import Envelope, latent_format
from .covariance import Covariance
from .layering import Layering, has_whole_blocks, layering
from .link_features import describe, link_features, modes
from .network import Network, is_sent

ENVELOPE = Envelope((Fraction(1, 24), Fraction(1, 4)), (-5, 25))

MOST_COUPLED = 6
"""The most symbols that interfere with one another in training."""

_Link = tuple[Setting, Channel, tuple[float, float]]
Links = list[tuple[Setting, Channel, tuple[float, float], float]]
"""Each with its SNR range, and its share of the images."""

_DRAWS = 2000  # for each link
_BLOCK = 2 * MOST_COUPLED
_GROUP = 24  # values, which is a whole number of blocks of any such size
_WIDE_DB = (-6, 26)  # so that the envelope's ends are not the ends of what was trained
_AWGN = Setting("multiplexing", 1, 1), Channel(awgn=True)
_CPU = torch.device("cpu")


def training_links(coverage: Coverage, channel: Channel, length: int) -> Links:
    """Return a run's own settings, AWGN, and all the rest, at every ratio of the envelope."""
    awgn = _at_every_ratio([_AWGN], ENVELOPE.snr_db) + _at_every_ratio([_AWGN], (4, 10))
    return [
        *_sharing(0.5, [(setting, channel, snrs) for setting, snrs in coverage.items()], length),
        *_sharing(0.15, awgn, length),
        *_sharing(0.35, _at_every_ratio(_families(), _WIDE_DB), length),
    ]


def specialist_links(coverage: Coverage, channel: Channel, length: int) -> Links:
    """Return a run's own settings, and all the links that will be handed to the same network."""
    formats = set(map(latent_format, coverage))
    links = _at_every_ratio([_AWGN, *_families()], _WIDE_DB)
    return [
        *_sharing(0.8, [(setting, channel, snrs) for setting, snrs in coverage.items()], length),
        *_sharing(0.05, [(setting, channel, _WIDE_DB) for setting in coverage], length),
        *_sharing(0.15, [link for link in links if latent_format(link[0]) in formats], length),
    ]


def _at_every_ratio(
    families: Iterable[tuple[Setting, Channel]], snrs: tuple[float, float]
) -> list[_Link]:
    ratios = [Fraction(n, 96) for n in range(4, 25)]
    return [
        (replace(setting, ratio=ratio), channel, snrs)
        for (setting, channel), ratio in itertools.product(families, ratios)
    ]


def _sharing(share: float, links: list[_Link], length: int) -> Links:
    """Split a share of the images between those links that a latent of this length can serve."""
    links = [
        link for link in links if has_whole_blocks(link[0]) and link[0].values_per_patch <= length
    ]
    return [(*link, share / len(links)) for link in links]


def _families() -> Iterator[tuple[Setting, Channel]]:
    """Yield links without their ratios. Those that come twice get twice the images."""
    fast = Channel(fading="fast")
    open_loop = [RAYLEIGH, RAYLEIGH, Channel(correlation=0.7), Channel(rician_k_db=6), fast]
    schemes = [("alamouti", 2), ("ostbc-1/2", 3), ("ostbc-3/4", 3), ("ostbc-3/4", 4), ("golden", 2)]
    schemes += [("multiplexing", nt) for nt in (1, 2, 2, 3, 4, 6)]
    for (scheme, nt), nr, fading in itertools.product(schemes, (1, 2, 4, 8), open_loop):
        if nt <= 3 or nr >= nt - 2 or scheme != "multiplexing":
            yield Setting(scheme, nt, nr), fading
    precoded = [Channel(csit=True), Channel(csit=True, correlation=0.5), replace(fast, csit=True)]
    for (nt, nr), fading in itertools.product([(2, 2), (4, 2), (2, 4), (4, 4), (8, 8)], precoded):
        for streams in (1, 2, 2, 3, 4, 6):
            if streams <= min(nt, nr):
                yield Setting("multiplexing", nt, nr, streams=streams), fading


class AnyLink(nn.Module):
    """The training objective of a network and its forecast on some links."""

    def __init__(self, network: Network, links: Links) -> None:
        super().__init__()
        self.network = network
        groups = math.ceil(max(link[0].values_per_patch for link in links) / _GROUP)
        self.length = min(groups * _GROUP, network.length)
        families: dict[tuple[Setting, Channel], int] = {}
        layerings: dict[Layering, int] = {}
        rows = []
        for setting, channel, snrs, _ in links:
            family = families.setdefault(
                (replace(setting, ratio=Fraction(1)), channel), len(families)
            )
            if 2 * setting.code.m > _BLOCK and not setting.code.is_orthogonal:
                raise ValueError(f"{setting} couples more than {MOST_COUPLED} symbols.")
            layers = layerings.setdefault(layering(setting, channel, _CPU), len(layerings))
            rows.append([family, setting.values_per_patch, layers, *snrs])
        gains, directions, statistics, shapes = [], [], [], []
        for setting, channel in families:
            found = modes(setting, channel)
            draws, blocks, size = found.gains.shape
            statistics.append(describe(found.gains, beams(setting, channel)))
            shapes.append([min(draws, _DRAWS // blocks), blocks, size])
            gains.append(_padded(found.gains, _DRAWS, _BLOCK))
            directions.append(_padded(found.directions, _DRAWS, _BLOCK, _BLOCK))
        self.links = nn.Buffer(torch.tensor(rows).float())
        self.shares = nn.Buffer(torch.tensor([link[3] for link in links]).cumsum(0))
        self.gains, self.directions = nn.Buffer(torch.cat(gains)), nn.Buffer(torch.cat(directions))
        self.statistics = nn.Buffer(torch.stack(statistics))
        self.shapes = nn.Buffer(torch.tensor(shapes))
        orders, rotations = zip(*(_in_groups(each, self.length) for each in layerings), strict=True)
        self.orders, self.rotations = (
            nn.Buffer(torch.stack(orders)),
            nn.Buffer(torch.stack(rotations)),
        )

    def draw(self, images: Tensor, generator: torch.Generator) -> list[Tensor]:
        """Return each image's link, and all else that is random in a training step."""
        grid, length = [side // PATCH for side in images.shape[2:]], self.length
        uniform = images.new_empty(len(images), 3 + 2 * length).uniform_(generator=generator)
        link = torch.searchsorted(self.shares[:-1], uniform[:, 0] * self.shares[-1])
        noise = torch.randn(len(images), *grid, length, generator=generator, device=images.device)
        return [self.links[link], uniform[:, 1:], noise]

    def forward(
        self, images: Tensor, links: Tensor, uniform: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each image's objective and its mean squared error."""
        family, count = links[:, 0].long(), links[:, 1].long().view(-1, 1, 1, 1)
        snr_db, statistics = links[:, 3].lerp(links[:, 4], uniform[:, 0]), self.statistics[family]
        link = link_features(statistics, snr_db + statistics[:, 0], count)
        sent = self.network.encode(images, link, count, self.length)

        layers = links[:, 2].long()
        covariance, root, errors = self.channel(family, count, layers, snr_db, uniform[:, 1:])
        equalised = sent - covariance.times(sent) + root.times(noise)
        received = self.network.decode(equalised, covariance, link, count)

        mse = (received - images).square().mean((1, 2, 3))
        log_mse = (mse + 1e-5).log()  # with a floor, or flat drawings would rule the gradient
        weights = (is_sent(count, errors.shape[3]) / (4 * count)).expand_as(errors)
        miss = self.network.forecast(link, errors.flatten(1), weights.flatten(1)) - log_mse.detach()
        return log_mse + 0.02 * miss.square(), mse

    def channel(
        self, family: Tensor, count: Tensor, layers: Tensor, snr_db: Tensor, uniform: Tensor
    ) -> tuple[Covariance, Covariance, Tensor]:
        """Return U, the root of U - U², and U's eigenvalues, for a pattern of 2×2 patches."""
        length = self.length
        draws, blocks, size = self.shapes[family].T[..., None, None, None]
        value = torch.arange(length, device=count.device)
        block, place = value // size, value % size

        chance = uniform[:, 1:].view(-1, 2, 2, length // 2).gather(3, block.expand(-1, 2, 2, -1))
        first = (
            family.view_as(count) * _DRAWS
            + (uniform[:, :1, None, None] * draws).long() % draws * blocks
        )
        drawn = first + (chance * blocks).long() % blocks
        errors = 1 / (1 + 10 ** (snr_db / 10).view(-1, 1, 1, 1, 1) * self.gains[drawn])
        rows = self.directions[drawn, place] * is_sent(count, length)[..., None]

        rotation = self.rotations[layers][:, None, None]

        def matrices(eigenvalues: Tensor) -> Covariance:
            left, right, of = (
                x.unflatten(3, (-1, _GROUP)) for x in (rows * eigenvalues, rows, block)
            )
            products = transform(right, left) * (of[..., None] == of[..., None, :])
            rotated = transform(rotation.mT, transform(rotation.mT, products).mT)
            return Covariance(rotated, self.orders[layers])

        own = errors.gather(4, place.expand_as(drawn)[..., None])[..., 0]
        return matrices(errors), matrices((errors * (1 - errors)).sqrt()), own


def _in_groups(layers: Layering, length: int) -> Layering:
    """Extend a layering to the whole latent, in groups of one size for every link."""
    order = torch.cat([layers.order, torch.arange(len(layers.order), length)])
    rotation = _padded(torch.block_diag(*layers.rotation.float())[None], length, length)
    groups = rotation.reshape(-1, _GROUP, length // _GROUP, _GROUP).diagonal(dim1=0, dim2=2)
    return Layering(order, groups.movedim(2, 0))


def _padded(sample: Tensor, *shape: int) -> Tensor:
    """Cut or pad (draws, G, ...) to a shape, with the first two axes as one."""
    sample = sample.flatten(0, 1)
    sizes = zip(sample.shape[::-1], shape[::-1], strict=True)
    return functional.pad(sample, [n for has, wanted in sizes for n in (0, wanted - has)])

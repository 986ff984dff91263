"""From one picture to S."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...digital import MCS, Mcs
from ...link.setting import Size
from ..patches import Window
from . import entropy
from .analogue import Analogue
from .frame import HEADER_BOOST_DB, Frame, Header
from .hyperprior import SIDE
from .levels import OCTAVE, histogram, spread_of, strongest, to_levels
from .networks import Networks
from .operating_point import OperatingPoint, quantisation_spread
from .planning import Outlook, Plan, plan
from .quantiser import Quantiser
from .scaling import blocks_of, halved, resize
from .surrogate import expected_errors
from .tiled import Tiled
from .transform import BLOCK, COEFFICIENTS, IS_FINE, MEANS

_ROUNDS = 2  # of the search for the operating point
_SAMPLE_SIDE, _SAMPLE_COUNT = 12, 4  # it looks at up to 4×4 pieces of 12×12 blocks
_SIDE_BITS = 8.0  # of a block, as a first guess
_FIRST_BLOCK_BITS = 128  # with the CRC and the range coder's last word
_AMPLE = -36  # below this cut nothing is halved, since the sample may have missed small print
_SAVED = 0.1  # the share of the side information's worth that halving a picture saves
_RANGES = (-72, 0), (-72, -1), (-24, 80)  # of the header's cut, water and price


class Transmitter:
    """One picture's way onto the link."""

    def __init__(self, networks: Networks, frame: Frame, outlook: Outlook, image: Tensor) -> None:
        self.networks, self.frame, self.outlook = networks, frame, outlook
        self.image = image
        self.values: Analogue | None = None
        self._analyse(frame.size)

    def transmit(self) -> Tensor:
        """Return the (Nt, k) samples."""
        frame = self.frame
        thumbnail = frame.thumbnail.send(self.coefficients[0, ..., MEANS])
        found = frame.header_scheme(self.outlook.reliable_db)
        parts = self._before_thumbnail(*found) if found else []
        silence = thumbnail.new_zeros(len(thumbnail), frame.room - sum(p.shape[1] for p in parts))
        return torch.cat([*parts, silence, thumbnail], 1)

    def _before_thumbnail(self, mcs: Mcs, start: int) -> list[Tensor]:
        """Return the samples of the header, which takes `start` uses, the bits and the values."""
        frame = self.frame
        uses = frame.room - start
        # The header's own power is not known before it is written, so it gets some to spare.
        energy = frame.room - 1.25 * start * 10 ** (HEADER_BOOST_DB / 10)
        (header, is_coarse), halvings = self._search(uses, energy), 0
        while is_coarse and max(self.tiled.grid) > 2:
            halvings += 1
            self._analyse(halved(frame.size, halvings))
            header, is_coarse = self._search(uses, energy)
        # If the bits do not fit, make them dearer. In the end there are none, and that fits.
        for attempt in range(5, -1, -1):
            if parts := self._encode(header, uses, energy, has_bits=attempt > 0):
                break
            header = _bounded(header.cut + 2, header.water, header.price + 8)
            self._analyse(self.tiled.size)  # the attempt may have overwritten the coefficients
        assert parts
        header, payload, analogue = parts
        return [frame.send_header(header._replace(halvings=halvings), mcs), payload, analogue]

    def uses_per_pixel(self) -> Tensor:
        """Return where that transmission's analogue values came from, (rows, columns)."""
        counts = torch.zeros(math.prod(self.tiled.grid))
        if self.values:
            places = strongest(self.values.levels, self.values.count)
            counts += torch.bincount(places // COEFFICIENTS, minlength=len(counts))
        pixels = math.prod(self.frame.size) / math.prod(self.tiled.size) * BLOCK**2
        uses = counts.view(1, 1, *self.tiled.grid) / (self.outlook.values_per_use * pixels)
        return functional.interpolate(uses, blocks_of(self.frame.size))[0, 0]

    def _analyse(self, size: Size) -> None:
        self.tiled = Tiled(self.networks, size)
        self.coefficients = self.tiled.analyse(resize(self.image, size))

    def _search(self, uses: int, energy: float) -> tuple[Header, bool]:
        """Find the operating point at which the picture fills the link, on a sample of it.

        Also say whether its fine detail is then worth less than halving would save.
        """
        sample, blocks = _sample(self.coefficients), math.prod(self.tiled.grid)
        share = sample[..., 0].numel() / blocks
        header = Header(-40, -20, 0)
        # The coefficients' own sizes stand in for their spreads at first.
        levels, bits = to_levels((sample.abs() * 2**5).log2_()), _SIDE_BITS * blocks
        sample = sample.to(self.tiled.device)
        for round_ in range(_ROUNDS + 1):
            price = 2 ** (header.price / 8)
            if best := plan(histogram(levels) / share, bits, uses, energy, self.outlook, price):
                cut = _bounded(header.cut + 8 * math.log2(best.cut), 0, 0).cut
                water = 8 * math.log2(best.water * best.cut) + header.cut - cut
                header = _bounded(cut, water, 8 * math.log2(best.price))
            if round_ == _ROUNDS:
                break
            point = header.point(sample.device)
            side = self.networks.describer(sample / point.log_cut.exp2(), point).round()
            levels = to_levels(self.networks.predictor(side, point.conditions())[0]).cpu()
            bits = float(self.networks.side_bits(side, side, point).sum()) / share
        if best is None or header.cut < _AMPLE:
            return header, best is None
        spreads, water = spread_of(levels[..., IS_FINE]) / best.cut, best.water
        gain = ((spreads.clamp(min=1) - water) ** 2 - (1 - water) ** 2).sum() / share
        return header, float(gain) < _SAVED * best.price * bits

    def _encode(
        self, header: Header, uses: int, energy: float, *, has_bits: bool
    ) -> tuple[Header, Tensor, Tensor] | None:
        """Return the whole header, and the bits' and the analogue samples, if the bits fit."""
        frame, tiled, point = self.frame, self.tiled, header.point(self.tiled.device)
        side, bits = torch.zeros(1, *tiled.grid, SIDE), 0.0
        if has_bits:
            side = tiled.describe(self.coefficients, header)
            there = side.to(tiled.device)
            bits = float(self.networks.side_bits(there, there, point)) + _FIRST_BLOCK_BITS
        levels, means = tiled.predict(side, header)
        best = plan(histogram(levels).astype(float), bits, uses, energy, self.outlook)
        if best is None:
            return None

        def errors(window: Window) -> Tensor:
            log_spread = levels[:, *window] / OCTAVE - math.log2(best.cut)
            return best.cut * expected_errors(log_spread, _point_of(best))

        residuals, payload = tiled.residuals(self.coefficients, means, errors, header), b""
        if has_bits:
            rest = best.cut * quantisation_spread(*torch.tensor([best.water, best.price]))
            header = header._replace(rest=int(to_levels(rest.log2())))
            quantiser, conditions = Quantiser(levels, header.rest), point.conditions().cpu()
            indices = quantiser.split(residuals)
            payload = entropy.encode(
                self.networks.context, side, conditions, indices, quantiser.scales
            )
        mcs = MCS[best.mcs]
        if (left := uses - frame.uses(len(payload), mcs)) < 0:
            return None
        self.values = Analogue(levels, frame.analogue, left)
        picked = self.values.pick(residuals, self.outlook.tilt)
        del residuals, self.coefficients
        digital = frame.send_bytes(payload, mcs, best.boost_db)
        energy -= float(digital.abs().square().sum()) / len(digital)
        if energy <= 0:
            return None
        analogue, law = self.values.send(*picked, energy, self.outlook.sinr, self.outlook.tilt)
        header = header._replace(
            mcs=best.mcs, boost=round(4 * best.boost_db), size=len(payload), **vars(law)
        )
        return header, digital, analogue


def _bounded(*point: float) -> Header:
    return Header(*(round(np.clip(v, *limits)) for v, limits in zip(point, _RANGES, strict=True)))


def _point_of(best: Plan) -> OperatingPoint:
    return OperatingPoint(*torch.tensor([best.cut, best.water, best.price]).float().log2())


def _sample(coefficients: Tensor) -> Tensor:
    """Return a small picture as it is, and of a large one a batch of evenly spaced pieces."""
    if coefficients[..., 0].numel() <= (_SAMPLE_SIDE * _SAMPLE_COUNT) ** 2:
        return coefficients
    spans = []
    for length in coefficients.shape[1:3]:
        count = min(_SAMPLE_COUNT, max(1, length // _SAMPLE_SIDE))
        side = min(length, _SAMPLE_SIDE)
        starts = [(2 * n + 1) * length // (2 * count) - side // 2 for n in range(count)]
        spans.append([slice(start, start + side) for start in starts])
    return torch.cat([coefficients[:, rows, columns] for rows in spans[0] for columns in spans[1]])

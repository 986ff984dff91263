"""Pilots on an OFDM grid, and the LMMSE interpolation between them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ... import fast
from ...fast.channel import SNR
from .csi import Budget, Perfect, ReceiverCSI
from .draws import Draws
from .fading import WidebandFading
from .setting import Setting


class _Axis(NamedTuple):
    """Time or frequency, in the eigenvectors (*modes*) of the covariance between its pilots.

    Attributes:
        sites: Where the pilots are.
        modes: (sites, modes).
        powers: The modes' eigenvalues.
        reach: The covariance of each place on the axis with each mode, (places, modes).
        variance: The mean over those places.
    """

    sites: Tensor
    modes: Tensor
    powers: Tensor
    reach: Tensor
    variance: Tensor

    @classmethod
    def of(cls, factor: Tensor, count: int, places: int) -> "_Axis":
        """Spread `count` sites evenly over the first places of an axis of covariance F F†."""
        sites = (2 * torch.arange(count, device=factor.device) + 1) * places // (2 * count)
        modes, roots, mixes = torch.linalg.svd(factor[sites], full_matrices=False)
        variance = factor.abs().square().sum(1).mean()
        return cls(sites, modes, roots.square(), factor @ mixes.mH * roots, variance)


class GridPilots(ReceiverCSI):
    """A lattice of sites, each with orthogonal pilots from all antennas, and a Wiener filter.

    The filter takes time and frequency to be separable, and each antenna pair by itself.
    """

    def __init__(self, fading: WidebandFading, budget: Budget) -> None:
        self.fading, self.budget = fading, budget
        self._lattices: dict[object, tuple[_Axis, _Axis, int]] = {}

    def overhead(self, setting: Setting, k: int) -> int:
        return self.budget.uses(setting.nt, k)

    def estimate(
        self, H: Tensor, setting: Setting, snr_db: SNR, k: int, draws: Draws
    ) -> tuple[Tensor, Tensor]:
        truth = Perfect().estimate(H, setting, snr_db, k, draws)[0]
        paths = truth.reshape(len(H), -1, setting.nr * setting.nt)
        if (key := (setting, k, paths.shape[1], H.device)) not in self._lattices:
            self._lattices[key] = self._lattice(*key)
        time, frequency, uses = self._lattices[key]

        # Correlating with a site's pilots leaves each of its entries in white noise.
        at_sites = paths[:, time.sites[:, None] * len(frequency.reach) + frequency.sites]
        noise = draws.pilot_noise(setting.nr, at_sites[0].numel() // setting.nr).mT
        noise_var = 1 / (uses * fast.antenna_power(snr_db, setting.nt, device=H.device))
        noise_var = noise_var.reshape(-1, 1, 1)
        heard = at_sites + noise_var.sqrt()[..., None] * noise.reshape(at_sites.shape)

        weights = 1 / (time.powers.outer(frequency.powers) + noise_var)
        seen = _along_both(time.modes.mH, frequency.modes.mH, heard) * weights[..., None]
        known = _along_both(time.reach, frequency.reach, seen).flatten(1, 2)[:, : paths.shape[1]]
        reached = torch.outer(*(axis.reach.abs().square().mean(0) for axis in (time, frequency)))
        error_var = time.variance * frequency.variance - (reached * weights).sum((1, 2))
        return known.to(H).reshape(truth.shape), error_var.clamp(min=0).to(H.real).expand(len(H))

    def _lattice(
        self, setting: Setting, k: int, turns: int, device: torch.device
    ) -> tuple[_Axis, _Axis, int]:
        """Share the sites out by how fast H changes along each axis. Return each one's uses too."""
        in_time, in_frequency = (F.to(device) for F in self.fading.factors(setting, turns))
        pilots, columns = self.overhead(setting, k), len(in_frequency)
        if len(in_time) > 1:  # the grid may be only a stretch of a longer transmission
            pilots = max(pilots * turns // setting.blocks(k), setting.nt)
        sites, rows = pilots // setting.nt, turns // columns
        ideal = round(math.sqrt(sites * _freedom(in_time) / _freedom(in_frequency)))
        down = min(max(ideal, 1), sites, rows)
        across = min(sites // down, columns)
        time, frequency = _Axis.of(in_time, down, rows), _Axis.of(in_frequency, across, columns)
        return time, frequency, pilots // (down * across)


def _along_both(in_time: Tensor, in_frequency: Tensor, grid: Tensor) -> Tensor:
    """Apply a matrix to the rows, and another to the columns, of (B, rows, columns, paths)."""
    return torch.einsum("bsfp,gf->bsgp", torch.einsum("btfp,st->bsfp", grid, in_time), in_frequency)


def _freedom(factor: Tensor) -> int:
    """Return how many modes of the covariance F F† lie within 30 dB of the strongest."""
    roots = torch.linalg.svdvals(factor)
    return int((roots.square() >= 1e-3 * roots[0] ** 2).sum())

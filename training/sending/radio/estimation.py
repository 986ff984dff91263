"""From a body's pilots: each symbol's phase, H in each tile, and the noise.

Pilots are (antennas, rows, run, P), as in `Body`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import median_filter, uniform_filter1d

from . import ofdm
from .body import Body
from .ofdm import USED, Mask, Reals, Samples, phasor, power

_DISTORTION = 3e-5  # of the power that arrives; the transmitter's clipping leaves about as much
_ROUGHNESS = 0.02  # of that power: an error that may be the rough H's, and not the symbol's
_NOISE_SUBCARRIERS = 15  # that share an estimate, unless one stands out
_ROUNDS = 4
_SLOWEST = 9  # rows to each term of H's course, unless it is fast: at 8 the pilots' period comes in


class Estimate(NamedTuple):
    """What is known of the link.

    Attributes:
        turns: Each symbol's phase, which H leaves out.
        H: (Nr, Nt, rows, USED), with one row for all if it is still.
        noise: Its variance on each subcarrier, with what the error of H adds; (Nr, USED).
        excess: The factor on that in each symbol: 1, more if it is damaged, and ∞ if it is lost.
    """

    turns: Reals
    H: Samples
    noise: Reals
    excess: Reals


def predict(H: Samples, sent: Samples) -> Samples:
    """Return what arrives of pilots, for (Nr, Nt, rows, P) gains in their tiles."""
    return (H[:, :, :, None] * sent).sum(1)


def fit_tiles(heard: Samples, sent: Samples) -> Samples:
    """Return the least-squares estimate of those gains from each tile alone."""
    return (heard[:, None] * (sent.conj() * (1 / sent.shape[2]))).sum(3)


def step_size(sites: NDArray[np.intp]) -> Reals:
    """Return weights with which errors at evenly spread sites, projected on the modes, correct H.

    A few subcarriers at the band's edges have modes to themselves, and would overshoot.
    """
    modes = ofdm.delay_modes()
    leverage = np.vecdot(modes[sites], modes[sites])
    return np.minimum(modes.shape[1] / leverage, USED) / sites.shape[-1]


def estimate(
    body: Body, heard: Samples, expected: Samples, held: Mask, pieces: list[slice]
) -> Estimate:
    """Improve on the tracker's `expected` pilots, by turns in the phases and in H."""
    level, is_sound = power(heard).mean() + 1e-25, held
    for is_rough in (True, False):
        gains = (heard * expected.conj()).sum((0, 3)) / (power(expected).sum((0, 3)) + 1e-30)
        # The errors of a rough H come round with the pilots' sites, and four rows average them out.
        turns = _mean_phases(gains.ravel(), is_sound, pieces, 4 * body.run)
        if not is_rough:
            turns += _jitter(gains.ravel() * phasor(-turns), is_sound)
        steady = heard * phasor(-turns).reshape(body.rows, body.run, 1)
        is_sound = _sound_symbols(power(steady - expected) + _ROUGHNESS * level, held)
        H, spent = _channel(body, steady, is_sound.reshape(body.rows, -1).all(1))
        expected = predict(np.take_along_axis(H, body.sites[None, None], 3), body.pilots)
    errors, floor = power(steady - expected), _DISTORTION * level
    is_sound = _sound_symbols(errors + floor, held)
    noise = _noise(body, errors, is_sound) * ((1 + spent) / (1 - spent)) + floor
    at_sites = noise[:, body.sites][:, :, None]
    excess = (errors / at_sites).mean((0, 3)).ravel().clip(1)
    # Noise that is a good share of the signal means that the signal is not there.
    is_lost = excess > max((power(expected) / at_sites).mean() / 3, 2)
    excess = np.where(is_sound, 1, np.where(is_lost | ~held, np.inf, excess))
    return Estimate(turns, H, noise, excess.astype(np.float32))


def _mean_phases(gains: Samples, is_sound: Mask, pieces: list[slice], width: int) -> Reals:
    """Return the phase of each symbol's gain in a triangular running mean, along its trend."""
    trusted = gains * np.where(is_sound, 1, 1e-6)
    slope = np.angle(np.vdot(trusted[:-4], trusted[4:])) / 4
    ramp, window = np.exp(1j * slope * np.arange(len(gains))), np.bartlett(2 * width + 1)
    means = [np.convolve((trusted / ramp)[piece], window)[width:-width] for piece in pieces]
    return np.angle(np.concatenate(means) * ramp) / (2 * np.pi)


def _jitter(gains: Samples, is_sound: Mask) -> Reals:
    """Return the share of each symbol's remaining phase that is the oscillators', and not noise."""
    noise = np.median(np.diff(gains.real[is_sound]) ** 2) / 2  # which alone moves the magnitude
    share = np.maximum(1 - 1.2 * noise / (np.median(gains.imag[is_sound] ** 2) + 1e-30), 0)
    return share * np.angle(gains) / (2 * np.pi)


def _sound_symbols(errors: Reals, held: Mask) -> Mask:
    """Tell which symbols' pilots fit as well as most. Logarithms keep a spur from deciding."""
    levels = np.log(errors).mean((0, 3)).ravel()
    scatter = np.pi / np.sqrt(6 * errors.shape[0] * errors.shape[3])
    return held & (levels < np.median(levels[held]) + max(3.5 * scatter, 0.5))


def _channel(body: Body, heard: Samples, is_sound: Mask) -> tuple[Samples, float]:
    """Return H, and the share of the pilots' noise that went into it.

    A still H is a least-squares fit of the delay modes to the sound rows. If it moves, each round
    adds what the pilots still differ by, and filters the sum.
    """
    tiles, modes = fit_tiles(heard, body.pilots), ofdm.delay_modes()
    at_sites = modes[body.sites] * is_sound[:, None, None]
    flat = at_sites.reshape(-1, modes.shape[1])
    inverse = np.linalg.inv(flat.T @ flat + 1e-4 * np.eye(flat.shape[1], dtype=np.float32))
    paths = tiles.reshape(-1, *body.sites.shape).swapaxes(0, 1)  # (rows, paths, P)
    course, terms = (tiles.reshape(paths.shape[1], -1) @ flat @ inverse)[None], 1.0
    for _ in range(_ROUNDS if body.rows >= 2 * _SLOWEST else 0):
        errors = (paths - course @ at_sites.mT) * step_size(body.sites)[:, None]
        filtered, terms = _filtered(course + errors @ at_sites)
        if terms == 1:
            break
        course = filtered
    H = (course.swapaxes(0, 1) @ modes.T).reshape(*tiles.shape[:2], -1, USED)
    pilots = max(int(is_sound.sum()), 1) * body.run * body.sites.shape[1]
    spent = min(terms * body.nt * modes.shape[1] / pilots, 0.5)
    return H, spent


def _filtered(course: Samples) -> tuple[Samples, float]:
    """Filter (rows, paths, modes) in time, by Wiener's rule on their own Doppler spectrum.

    Also return how many terms that kept, of which the mean is one.
    """
    terms = fft.dct(course, axis=0, norm="ortho")[: len(course) // 4]
    spectrum = power(terms).mean((1, 2)) + 1e-30
    noise = np.quantile(spectrum[1:], 0.25)
    stands_out = spectrum > noise * (1 + 5 / np.sqrt(terms[0].size))
    gains = np.where(stands_out, 1 - noise / spectrum, 0).astype(np.float32)
    gains[0], slow = 1, len(course) // _SLOWEST
    if spectrum[slow // 2 + 1 :].sum() < 0.03 * spectrum.sum():
        gains[slow:] = 0
    if gains[1:] @ spectrum[1:] < 0.01 * noise * len(course):  # too little to matter
        gains[1:] = 0
    kept = fft.idct(terms * gains[:, None, None], n=len(course), axis=0, norm="ortho")
    return kept, float(gains.sum())


def _noise(body: Body, errors: Reals, is_sound: Mask) -> Reals:
    """Return the mean error on each subcarrier: its neighbourhood's, unless it holds a spur."""
    weights = is_sound.reshape(body.rows, body.run, 1)
    sites = body.sites.ravel()
    counts = np.bincount(sites, weights.sum(1).repeat(body.sites.shape[1]), USED)
    sums = np.array([np.bincount(sites, each.ravel(), USED) for each in (errors * weights).sum(2)])
    own = sums / counts.clip(1)
    usual = median_filter(own, (1, _NOISE_SUBCARRIERS), mode="mirror")
    is_spur = (own > usual * (1 + 8 / np.sqrt(counts.clip(1)))) & (usual > 0)
    width = int(np.clip(1000 / counts.mean(), _NOISE_SUBCARRIERS, USED)) | 1
    total, count = (uniform_filter1d(each * ~is_spur, width) for each in (sums, counts))
    return np.where(is_spur, own, total / count.clip(1e-9)).astype(np.float32)

"""Whether a recording Y = H S + N can be right, judged without S.

A block arrives as y = H_eff x + n. Of x only the mean power is known, so the evidence is the
power that Y has along each singular vector of H_eff, and in the *empty subspace* beyond them,
which only noise can reach. Powers are per channel use, summed over the receive antennas.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import chndtr, fdtri, gammainccinv, gammaincinv

from ... import fast
from ...reference import Code, effective_channel, get_code
from ...reference.symbols import ComplexArray, RealArray

_RISK = 1e-5  # that a right recording lies beyond one quantile
_EVIDENCE = 9.0  # the log-likelihood ratio by which a correction must beat the recording as given
_NOISE_SLACK = 1.8  # noise_var may be off by this factor, 2.5 dB
_POWER_SLACK = 0.1  # and the power of S by this share
_DISTORTION = 1e-3  # the share of Y's power that may be rounding, or a radio's own error
_MAX_ANTENNAS = 16  # some rows of a recording are a recording too
_BLOCKS_AT_A_TIME = 2**12
_FEWEST_DIMENSIONS = 32  # of the empty subspaces, for a ratio of powers in them to mean anything
_IN_DB = "Is it in dB? It must be a variance, at the gain of Y."


def check_recording(Y: NDArray[Any], H: NDArray[Any], noise_var: float, code: Code | None) -> None:
    """Raise a ValueError that names the likely cause if Y cannot be H S + N.

    Y is (Nr, k) and H is (Nr, Nt), at any gain. S has a mean power of 1 per sample, and is whole
    blocks of `code` if there is one. H may be an estimate from as few as Nt pilots.
    """
    Y, H = _first_antennas(Y, H)
    if code is None or code.rate == code.nt:  # at full rate, any S is whole blocks
        code = get_code("multiplexing", H.shape[1])
    heard = _Blocks(Y, code, noise_var)
    starts = {1, code.slots - 1} if 1 < code.slots < Y.shape[1] else set()
    shifted = [_Blocks(Y[:, start:], code, noise_var) for start in starts]
    _check_alignment(heard, shifted, H)
    _check_noise(heard, H)
    _check_channel(heard, shifted, H)


def check_wideband_recording(
    Y: NDArray[Any], H: NDArray[Any], noise_var: float, code: Code | None, slots: int
) -> None:
    """Do the same for (G, Nr, Nt) matrices that take turns at `slots` channel uses each.

    Each has too few blocks to be judged alone, and may be interpolated or a mean. So H is refused
    only if it is far too faint, or if a correction leaves far less in the empty subspaces.
    """
    if (H[0] == H).all():
        check_recording(Y, H[0], noise_var, code)
        return
    Y, H = _first_antennas(Y, H)
    if code is None:
        code, H = get_code("multiplexing", H.shape[2]), H.repeat(slots, 0)
    count = Y.shape[1] // code.slots
    picked = np.unique(np.linspace(0, count - 1, min(count, _BLOCKS_AT_A_TIME)).astype(int))
    uses = picked[:, None] * code.slots + np.arange(code.slots)
    heard, met = Y[:, uses].astype(np.complex128), H[picked % len(H)]
    power, empty = np.mean(abs(heard) ** 2), len(picked) * (len(Y) * code.slots - code.m)

    def leak(samples: ComplexArray, matrices: ComplexArray) -> float:
        """Return the power in each complex dimension of the blocks' empty subspaces."""
        H_eff = fast.effective_channel(code, torch.from_numpy(matrices.copy())).numpy()
        y = np.ascontiguousarray(samples.swapaxes(0, 1)).view(np.float64).reshape(len(H_eff), -1, 1)
        reached = np.linalg.qr(H_eff)[0]
        return float(np.sum((y - reached @ (reached.mT @ y)) ** 2) / empty)

    least, samples = (leak(heard, met), empty) if empty > 0 else (power, heard.size)
    if (least + 1e-12 * power) * samples < noise_var / _NOISE_SLACK * gammaincinv(samples, _RISK):
        raise ValueError(f"noise_var is {noise_var:.3g}, but Y holds at most {least:.3g}. {_IN_DB}")
    most_noise = noise_var * _NOISE_SLACK * gammainccinv(samples, _RISK) / samples
    loudest = np.max(np.sum(abs(H) ** 2, (1, 2))) * code.nt / len(Y)
    causes = {}
    if power > 100 * loudest + 2 * most_noise:
        causes["the gain of H is far too low"] = 0.0
    elif empty >= _FEWEST_DIMENSIONS and least > most_noise + _DISTORTION * power:
        causes = {cause: leak(heard, G) for cause, G in _corrections(met).items()}
        late = (leak(Y[:, (uses + lag) % Y.shape[1]].astype(np.complex128), met) for lag in (1, -1))
        causes["Y is delayed by a sample"] = min(late)
    if causes and causes[best := min(causes, key=causes.__getitem__)] < least / 4:
        raise ValueError(f"H does not fit Y = H S + N. Most likely {best}.")


def _first_antennas(Y: NDArray[Any], H: NDArray[Any]) -> tuple[NDArray[Any], ComplexArray]:
    if not Y[:_MAX_ANTENNAS].any():
        raise ValueError("Y is all zeros, so nothing was recorded.")
    return Y[:_MAX_ANTENNAS], H[..., :_MAX_ANTENNAS, :].astype(np.complex128)


def _corrections(H: ComplexArray) -> dict[str, ComplexArray]:
    """Return what H may have been meant to be, by the mistake."""
    corrected = {"H is conjugated": H.conj()}
    if H.shape[-2] == H.shape[-1] > 1:
        corrected |= {"H is transposed": H.mT, "H is transposed and conjugated": H.conj().mT}
    return corrected


class _Blocks:
    """The second moments of Y's whole blocks, and the noise that they may hold."""

    def __init__(self, Y: NDArray[Any], code: Code, noise_var: float) -> None:
        self.code, self.noise_var, self.nr = code, noise_var, len(Y)
        self.count, size = Y.shape[1] // code.slots, 2 * len(Y) * code.slots
        self.uses = self.count * code.slots
        blocks = Y[:, : self.uses].reshape(len(Y), self.count, code.slots).swapaxes(0, 1)
        self.covariance = np.zeros((size, size))
        for start in range(0, self.count, _BLOCKS_AT_A_TIME):
            piece = np.ascontiguousarray(blocks[start : start + _BLOCKS_AT_A_TIME], np.complex128)
            y = piece.reshape(len(piece), -1).view(np.float64)
            self.covariance += y.T @ y / self.uses
        self.power = float(self.covariance.trace())
        self.distortion = _DISTORTION * self.power / self.nr
        self.least_noise = noise_var / _NOISE_SLACK
        self.most_noise = noise_var * _NOISE_SLACK + self.distortion
        self.empty = max(self.nr - float(code.rate), 0)  # complex dimensions per channel use
        self.floor = max(self._floor(), 0) if self.empty else 0

    def _floor(self) -> float:
        """Return the least power that any H could leave in the empty subspace."""
        code = self.code
        if not code.is_orthogonal:
            return float(np.linalg.eigvalsh(self.covariance)[: -2 * code.m].sum())
        # The matched filter's output power is a quadratic form in H, so an eigenvalue is its peak.
        units = np.kron(np.eye(code.nt), [[1], [1j]])
        T = np.array([effective_channel(code, unit[None]) for unit in units])
        C = self.covariance.reshape((self.nr, 2 * code.slots) * 2)
        form = np.einsum("piqj,aibj->paqb", C, np.einsum("aim,bjm->aibj", T, T))
        peak = np.linalg.eigvalsh(form.reshape(self.nr * len(T), -1))[-1]
        return self.power - float(peak) * float(code.rate) * code.streams / code.nt

    def split(self, H: ComplexArray) -> tuple[RealArray, RealArray]:
        """Return Y's power along each singular vector of H_eff, and the most that S can send."""
        U, s, _ = np.linalg.svd(effective_channel(self.code, H))
        return np.sum(U * (self.covariance @ U), axis=0), s**2 * float(self.code.rate)

    def misfit(self, H: ComplexArray) -> tuple[float, float]:
        """Return Y's power in the empty subspace, and what no S of full power explains outside it.

        The second is least squares on a sphere, bounded from below by its Lagrange dual.
        """
        powers, gains = self.split(H)
        along, leak = np.split(powers, [len(gains)])
        share = 1 / (2 * self.code.slots)  # of noise_var, in one real dimension
        up = self.power * np.geomspace(1e-12, 1e2, 200)[:, None] + np.finfo(float).tiny
        bounds = up / (gains + up) @ (along - share * self.most_noise)
        gap = np.max(bounds - up[:, 0] * (1 + _POWER_SLACK))
        if len(gains) == 2 * self.code.m and gains[-1] > 0:  # else spare power can go unheard
            down = gains[-1] * (np.geomspace(1e-6, 1, 200)[:, None] - 1)
            bounds = down / (gains + down) @ np.maximum(along - share * self.least_noise, 0)
            gap = max(gap, np.max(bounds - down[:, 0] * (1 - _POWER_SLACK)))
        return float(leak.sum()), max(float(gap), 0)


def _check_alignment(heard: _Blocks, shifted: list[_Blocks], H: ComplexArray) -> None:
    """Refuse if blocks that start a sample away fit the code better than these can with any H."""
    code = heard.code
    free = 2 * heard.empty * code.slots * (heard.count - 1 - 2 * code.m)  # degrees of freedom
    for other in shifted if free > 0 else ():
        margin = other.floor * (fdtri(free, free, 1 - _RISK) - 1) + other.distortion
        # Under a strong signal, a subspace that holds other noise takes in some signal too.
        tight = margin * np.sqrt(other.floor / other.empty / other.power) if other.power else 0
        tight = max(tight, 2 * _EVIDENCE * heard.most_noise / heard.uses, other.distortion)
        if heard.floor > min(other.floor + margin, other.misfit(H)[0] + tight):
            raise ValueError(f"Y is one sample off the blocks of {code.name}. Undo the delay.")


def _check_noise(heard: _Blocks, H: ComplexArray) -> None:
    """Refuse if a subspace holds less than the noise, or the empty one more whatever H is."""
    rounding = 1e-12 * heard.power
    weakest = np.cumsum(heard.split(H)[0][::-1] + rounding) * heard.uses
    samples = np.arange(1, len(weakest) + 1) * heard.count / 2
    given = f"noise_var is {heard.noise_var:.3g}, but Y holds"
    if np.any(weakest < heard.least_noise * gammaincinv(samples, _RISK / len(samples))):
        raise ValueError(f"{given} at most {min(weakest / samples):.3g}. {_IN_DB}")
    unreached = heard.empty * heard.uses
    if unreached and heard.floor * heard.uses > heard.most_noise * gammainccinv(unreached, _RISK):
        raise ValueError(
            f"{given} {heard.floor / heard.empty:.3g} that no H explains. "
            "Is it in dB, or is Y delayed?"
        )


def _check_channel(heard: _Blocks, shifted: list[_Blocks], H: ComplexArray) -> None:
    """Refuse if H fits worse than any fair estimate, or far worse than a correction does."""
    (nr, nt), k, most = H.shape, heard.uses, heard.most_noise
    # Nt pilots leave an error of noise_var / Nt on each path. An orthogonal design averages over
    # the paths to an antenna, while any other S may be of rank 1.
    paths = heard.code.streams if heard.code.is_orthogonal else 1
    all_noise = most * gammainccinv(nr * k, _RISK) / k
    tolerance = most * (1 / paths + 1 / k) * gammainccinv(nr * paths, 10 * _RISK)
    tolerance += all_noise - most * (nr - heard.empty) - heard.floor
    # LMMSE shrinks an estimate, but never by 10 dB where the signal stands above the noise.
    gain, needed = np.sum(abs(H) ** 2), (heard.power - all_noise) * paths / nt
    faint = needed > 0 and chndtr(20 * nt * gain / most, 2 * H.size, 2 * nt * needed / most) < _RISK

    leak, gap = heard.misfit(H)
    given = leak + gap - heard.floor
    causes = {cause: sum(heard.misfit(G)) - heard.floor for cause, G in _corrections(H).items()}
    if shifted:
        causes["Y is delayed by a sample"] = min(
            sum(other.misfit(H)) - min(other.floor, heard.floor) for other in shifted
        )
    wrong_gain = f"the gain of H is off (‖H‖² is {gain / heard.power:.3g} times Y's power)"
    causes[wrong_gain] = leak - heard.floor
    best = min(causes, key=causes.__getitem__)

    def surprise(misfit: float) -> float:
        """Return -log likelihood, at the error in H that suits best: from none to Nt pilots'."""
        noise = max(heard.noise_var, heard.floor / heard.empty) + heard.distortion
        variance = np.clip(misfit / (heard.empty * paths), noise / k, noise / k + noise / paths)
        return float(heard.empty * paths * np.log(variance) + misfit / variance)

    clear = heard.empty and given > 8 * causes[best]
    if faint:
        likely = [wrong_gain]
    elif clear and surprise(given) - surprise(causes[best]) > _EVIDENCE:
        likely = [best]
    elif given > tolerance:
        likely = [cause for cause, misfit in causes.items() if misfit <= tolerance]
    else:
        return
    cause = ", or ".join(likely) or "H is of another recording, or its antennas are out of order"
    raise ValueError(f"H does not fit Y = H S + N. Most likely {cause}.")

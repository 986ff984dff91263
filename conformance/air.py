"""What happens to a frame between two radios. `Air` shares no code with the receiver."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from helpers import gaussian
from scipy import signal

from stjscc.training.link.records import SettingRecord
from stjscc.training.sending.agreement import Agreement
from stjscc.training.sending.radio.files import Recording
from stjscc.training.sending.radio.frame import Frame

SIZE, SUBCARRIERS = 320, np.r_[-120:0, 1:121]


def white_frame(setting, size=(32, 32)):
    """A frame, its S of white noise, and its samples."""
    k = setting.channel_uses(size)
    S = gaussian(np.random.default_rng(k), setting.nt, k).astype(np.complex64)
    frame = Frame(Agreement(SettingRecord.of(setting), 13.0, size, "f" * 16, k))
    return frame, S, frame.samples(S)


def recorded(samples):
    """Write a raw file for each antenna into the working directory, and open them."""
    paths = [Path(f"heard-{r}.cf32") for r in range(len(samples))]
    for path, antenna in zip(paths, samples, strict=True):
        antenna.astype(np.complex64).tofile(path)
    return Recording.open(paths)


def echoes(rng, nr, nt, span=16):
    """Rayleigh taps, (Nr, Nt, span + 1), that fall by 10 dB and add up to a mean power of 1."""
    profile = np.logspace(0, -1, span + 1)
    return gaussian(rng, nr, nt, span + 1) * np.sqrt(profile / profile.sum())


def unit_echoes(rng, nr, nt, span=16):
    """Such taps with a power of just 1 on the subcarriers, so that the SNR is as it is received."""
    taps = echoes(rng, nr, nt, span)
    return taps / np.sqrt(np.mean(abs(response(taps)) ** 2))


def response(taps):
    """H on each subcarrier, (240, Nr, Nt)."""
    return np.moveaxis(np.fft.fft(taps, SIZE)[..., SUBCARRIERS], -1, 0)


def resampled(x, ppm, delay):
    """By a windowed sinc to twice the rate, and from there by another to any instant."""
    fine = signal.resample_poly(x, 2, 1, axis=1, window=signal.firwin(129, 0.5, window="blackman"))
    whole, part = np.divmod(2 * (np.arange(x.shape[1]) / (1 + ppm * 1e-6) - delay), 1)
    out, whole, part = np.zeros_like(x), whole.astype(int), part.astype(np.float32)
    for tap in range(-5, 7):
        weights = np.sinc(tap - part) * np.cos(np.pi * (tap - part) / 12) ** 3
        out += weights * fine.take(whole + tap, 1, mode="clip")
    return out


@dataclass(frozen=True)
class Air:
    """Impairments in the order in which they act. The defaults leave only noise.

    Attributes:
        snr_db: On the occupied subcarriers, for taps of unit power.
        before, after: Samples of noise around the frame. The first may have a fraction.
        ppm: By how much the receiver's clock is faster.
        frequency: In subcarriers.
        wander: The phase's random walk, in radians per root of a sample.
        dc_db: Over the received signal's power.
        level_db: Of the recording during the frame, which then has 12 bits.
    """

    snr_db: float = 13
    before: float = 0
    after: int = 0
    ppm: float = 0
    frequency: float = 0
    wander: float = 0
    dc_db: float = -np.inf
    level_db: float | None = None

    def with_everything(self, rng):
        """Return it with each impairment at its limit, or anywhere within its range."""
        return replace(
            self,
            before=rng.uniform(1000, 20000),
            after=5000,
            ppm=rng.choice([-20, 20]),
            frequency=rng.uniform(-2, 2),
            dc_db=-10,
            level_db=rng.choice([-35, -12]),
        )

    def __call__(self, sent, taps, rng):
        """Turn (Nt, n) samples into an (Nr, about n) recording."""
        noise_var = np.mean(abs(sent) ** 2) * len(sent) * SIZE / 240 / 10 ** (self.snr_db / 10)
        x = signal.oaconvolve(sent[None], taps.astype(np.complex64), axes=2).sum(1)
        signal_power, during = np.mean(abs(x) ** 2), slice(int(self.before), -self.after or None)
        x = np.pad(x, [(0, 0), (int(self.before), self.after)])
        if self.ppm or self.before % 1:
            x = resampled(x, self.ppm, self.before % 1)
        steps = 2 * np.pi * self.frequency / SIZE + self.wander * rng.normal(size=x.shape[1])
        x = x * np.exp(1j * steps.cumsum()) + np.sqrt(noise_var) * gaussian(rng, *x.shape)
        x += np.sqrt(signal_power * 10 ** (self.dc_db / 10)) * np.exp(7j * rng.random((len(x), 1)))
        if self.level_db is not None:
            x *= np.sqrt(10 ** (self.level_db / 10) / np.mean(abs(x[:, during]) ** 2))
            x = (np.rint(x.view(float) * 2048).clip(-2048, 2047) / 2048).view(complex)
        return x.astype(np.complex64)

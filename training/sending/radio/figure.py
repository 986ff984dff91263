"""The spectrum and the channel of a frame as it arrived."""

import numpy as np
from matplotlib.figure import Figure
from scipy import fft, signal

from ...figures.curves import COLOURS, label_axes, plain
from .files import Recording
from .ofdm import SIZE, SUBCARRIERS, SYMBOL, Reals, power
from .receiver import Arrival

_MOST_SAMPLES, _BINS = 2**18, 1024
_DASHES = ("-", "--", ":", "-.")


def draw(recording: Recording, arrival: Arrival) -> Figure:
    """Draw each antenna's spectrum, each path's SNR, and how the link went over time."""
    figure = Figure(figsize=(7.2, 7.6), layout="constrained")
    spectrum, channel, course = figure.subplots(3)
    setting, link = arrival.frame.agreed.setting.setting, arrival.link
    figure.suptitle(f"{plain(str(setting))}, SNR {arrival.snr_db:.1f} dB", fontsize=11)

    length = min(arrival.frame.symbols * SYMBOL, _MOST_SAMPLES)
    samples = recording.read(arrival.start, arrival.start + length)
    bins, density = signal.welch(samples, nperseg=_BINS, detrend=False, return_onesided=False)
    snrs = power(link.H) / link.noise[:, None, None]
    by_symbol = snrs.sum(1).mean(2).repeat(len(link.excess) // snrs.shape[2], 1) / link.excess
    for r in range(setting.nr):
        style = {"color": COLOURS[r % len(COLOURS)], "linewidth": 1.1}
        spectrum.plot(SIZE * fft.fftshift(bins), _db(fft.fftshift(density[r])), **style)
        course.plot(_db(by_symbol[r]), **style)
        for t in range(setting.nt):
            path = _db(snrs[r, t].mean(0))
            channel.plot(SUBCARRIERS, path, _DASHES[t], label=f"{t} → {r}", **style)
    for lost in np.flatnonzero(np.isinf(link.excess)):
        course.axvspan(lost - 0.5, lost + 0.5, color="0.8", linewidth=0)

    label_axes(spectrum, "Frequency (subcarriers)", "Power density (dBFS)")
    label_axes(channel, "Subcarrier", "SNR of each path (dB)")
    label_axes(course, "OFDM symbol of the body (grey: lost)", "SNR at each antenna (dB)")
    for axes in (spectrum, channel):
        axes.set_xlim(-SIZE / 2, SIZE / 2)
    course.margins(x=0)
    course.set_ylim(course.get_ylim()[0] - 3, course.get_ylim()[1] + 3)
    if setting.nr <= len(COLOURS):
        title = "Transmit antenna → receive antenna"
        figure.legend(loc="outside lower center", ncols=4, frameon=False, title=title)
    return figure


def _db(powers: Reals) -> Reals:
    """Nothing at all leaves a gap in a line."""
    return 10 * np.log10(np.where(powers > 0, powers, np.nan))

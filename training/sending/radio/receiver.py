"""From a recording to Y and H, with what was found on the way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from . import ofdm, preamble
from .body import Body
from .estimation import Estimate, estimate
from .files import Recording
from .frame import Frame
from .header import Header
from .marker import read_header
from .ofdm import PREFIX, SIZE, SYMBOL, Samples, phasor, power
from .preamble import Lock
from .tracking import Track, track

_MOST_MISSING = 0.1  # at one end of a body, beyond which it counts as cut off
_CLIPPED = 3e-3  # a share of the samples; clipping fewer leaves distortion below -33 dB
_SILENT = 0.01  # a transmit antenna's power over the loudest's
_SECOND_LOOK = 2**22  # samples that are searched for each other way to read a file


@dataclass(frozen=True)
class Arrival:
    """A frame as it arrived.

    Attributes:
        frame: Its layout, and the agreement.
        Y: (Nr, k), scaled for noise of unit variance, and zero where it was lost.
        H: (G, Nr, Nt) at the same scale, where block j met H[j mod G].
        link: The estimates behind them.
        start: The frame's first sample in the recording.
        frequency: Its offset, in subcarriers.
        clock_ppm: By how much the receiver's clock is faster; None if the frame is too short.
        level_db: The mean power of the samples, where a magnitude of 1 is 0 dB.
        notes: What was wrong with the recording, though it could be received.
    """

    frame: Frame
    Y: Samples
    H: Samples
    link: Estimate
    start: int
    frequency: float
    clock_ppm: float | None
    level_db: float
    notes: list[str]

    @property
    def snr_db(self) -> float:
        """The SNR on the occupied subcarriers, as a mean over the receive antennas."""
        gains = power(self.link.H[:, :, :: -(-self.frame.body.rows // 64)]).sum(1).mean(1)
        return float(10 * np.log10(np.mean(gains / self.link.noise) + 1e-30))


def find_frame(recording: Recording, *, check: bool = True) -> Arrival:
    """Return the first whole frame, or else the best. `check` refuses one that is cut off."""
    best, unread = None, None
    for lock in preamble.search(recording):
        if not (header := read_header(recording, lock)):
            unread = unread or lock
            continue
        capture = _Capture(recording, lock, header)
        best = min(best or capture, capture, key=_Capture.faults)
        if not any(best.faults()):
            break
    if best is None or best.track.held.sum() < best.frame.body.run:
        raise ValueError((best and best.cut) or _why_none(recording, unread))
    if best.cut and check:
        raise ValueError(f"{best.cut} --no-check receives what there is.")
    return best.equalised()


class _Capture:
    """The samples around one marker's frame, and where its body lies in them."""

    def __init__(self, recording: Recording, lock: Lock, header: Header) -> None:
        self.frame = frame = Frame(header.agreed)
        self.lock, setting = lock, header.agreed.setting.setting
        if recording.antennas != setting.nr:
            raise ValueError(
                f"the frame was coded for {setting.nr} receive antenna{'s' * (setting.nr > 1)}, "
                f"and {recording.name} holds {recording.antennas}. Give a channel or file for "
                f"each, or transmit with --nr {recording.antennas}."
            )
        length = frame.symbols * SYMBOL
        start = round(lock.start) - header.closing * (length - frame.marker * SYMBOL)
        spare = length // 16  # for a slow clock, and pauses of the transmitter
        self.first = max(start - spare, 0)
        stop = max(min(start + length + spare, recording.length), self.first + SIZE)
        self.samples = samples = recording.read(self.first, stop)
        inside = samples[:, max(start - self.first, 0) : start - self.first + length]
        self.clipped = max(map(_clipped_share, inside))
        samples -= inside.mean(1, keepdims=True)
        levels = np.sqrt(np.vecdot(inside, inside).real / inside.shape[1])
        self.level_db = float(10 * np.log10(np.mean(levels**2)))
        samples *= 1 / levels.clip(1e-3 * levels.max())[:, None]
        if lock.swapped:
            np.conjugate(samples, out=samples)

        nearest = lock.start - self.first + (-1 if header.closing else frame.marker) * SYMBOL
        found = track(samples, frame.body, nearest, lock.frequency, backward=header.closing)
        self.is_early = found.starts < -PREFIX
        self.is_late = found.starts > samples.shape[1] - SIZE
        self.track = found._replace(held=found.held & ~self.is_early & ~self.is_late)
        self.cut = self._cut()

    def faults(self) -> tuple[bool, bool, int]:
        """Return what could make another marker's capture better, the worst first."""
        return bool(self.cut), self.track.stumbled, self.track.slips

    def _cut(self) -> str | None:
        """Say how the frame is cut off, if it is."""
        held, missing = self.track.held, 1 - self.track.held.mean()
        if self.is_late.any():
            where = f"the recording ends before its last {self.is_late.mean():.1%}"
        elif self.is_early.any():
            where = f"the recording begins after its first {self.is_early.mean():.1%}"
        elif missing > _MOST_MISSING and not (held[0] and held[-1]):
            where = f"{missing:.0%} of it is not in the recording"
        else:
            return None
        return f"the frame is cut off: {where}. Record for longer, or send it repeatedly."

    def equalised(self) -> Arrival:
        """Undo the offsets, and estimate the channel."""
        body, found = self.frame.body, self.track
        grid = ofdm.demodulate(self.samples, found.starts, self.lock.frequency)
        link = estimate(body, body.pilots_in(grid), found.expected, found.held, found.pieces)
        start = self.first + found.starts[0] - self.frame.marker * found.period
        is_long = body.rows >= 16
        return Arrival(
            self.frame,
            *_whitened(body, grid, link),
            link,
            start=round(start),
            frequency=SIZE * (self.lock.frequency + _drift(link, found) / found.period),
            clock_ppm=1e6 * (found.period / SYMBOL - 1) if is_long else None,
            level_db=self.level_db,
            notes=list(self._notes(link)),
        )

    def _notes(self, link: Estimate) -> Iterator[str]:
        if self.lock.swapped:
            yield "I and Q are swapped, or the spectrum is mirrored. That was undone."
        if self.clipped > _CLIPPED:
            yield f"The recording is clipped in {self.clipped:.1%} of the frame. Lower the gain."
        if (lost := np.isinf(link.excess).mean()) or len(self.track.pieces) > 1:
            yield f"Samples were zeroed, dropped or drowned, and {lost:.1%} of the frame is lost."
        gains = (power(link.H[:, :, 0]) / link.noise[:, None]).mean((0, 2))
        for antenna in np.flatnonzero(gains < _SILENT * gains.max()):
            yield f"Next to nothing arrived from transmit antenna {antenna}."


def _whitened(body: Body, grid: Samples, link: Estimate) -> tuple[Samples, Samples]:
    """Return Y and each block's H, at unit noise. A block is lost with any of its symbols."""
    by_block = link.excess.reshape(-1, body.slots).mean(1).repeat(body.slots) ** -0.5
    by_subcarrier = link.noise**-0.5
    grid *= (phasor(-link.turns) * by_block)[:, None]
    grid *= by_subcarrier[:, None]
    H = body.by_block((link.H * by_subcarrier[:, None, None]).reshape(-1, *link.H.shape[2:]))
    if (by_block != 1).any():
        weights = by_block[body.first_symbols(), None]
        H = np.resize(H, (len(weights), H.shape[1])) * weights
    return body.uses_in(grid), H.reshape(-1, len(grid), body.nt)


def _drift(link: Estimate, found: Track) -> float:
    """Return the turns per symbol that the preamble's estimate of the frequency left."""
    phases = phasor(link.turns) * (link.excess == 1)
    steps = sum(np.vdot(phases[piece][:-1], phases[piece][1:]) for piece in found.pieces)
    return float(np.angle(steps)) / (2 * np.pi)


def _clipped_share(samples: Samples) -> float:
    """Return the share of an antenna's samples that pile up at a limit, wherever that is.

    A converter limits I and Q, and an amplifier the magnitude.
    """
    sizes = abs(samples.view(np.float32)), abs(samples)
    return max(np.count_nonzero(each > 0.999 * each.max()) / len(each) for each in sizes)


def _why_none(recording: Recording, unread: Lock | None) -> str:
    if unread:
        start = max(round(unread.start), 0)
        if start > recording.length - 2 * preamble.SYMBOLS * SYMBOL:
            return f"the frame is cut off: {recording.name} holds little more than a preamble."
        return (
            f"{recording.name} has a preamble at sample {start:,}, but its header is too weak or "
            "damaged."
        )
    for other in recording.reinterpreted(_SECOND_LOOK):
        if not any(read_header(other, lock) for lock in preamble.search(other)):
            continue
        if other.antennas == recording.antennas:
            return (
                f"{recording.name} holds {other.datatype}, not {recording.datatype}. Set "
                f"core:datatype in SigMF, or end a raw file's name in .{other.datatype[:4]}."
            )
        return (
            f"the antenna count is wrong: {recording.name} holds {other.antennas} "
            f"channel{'s' * (other.antennas > 1)}, not {recording.antennas}. Set "
            "core:num_channels in SigMF, or give a raw file for each antenna."
        )
    return (
        f"no frame in {recording.name}, read as {recording}. Check the frequency, the gain, and "
        "that both ends have the same sample rate."
    )

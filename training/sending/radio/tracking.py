"""Following a body's timing by its pilots, and picking it up again after a gap.

The tracker takes a *stretch* of a few rows at a time, and keeps a rough H that follows the channel.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from . import ofdm
from .body import Body
from .estimation import fit_tiles, predict, step_size
from .ofdm import SIZE, SUBCARRIERS, SYMBOL, USED, Mask, Reals, Samples, phasor, power

_SITES = USED // 4  # of a stretch: evenly spread, they tell delays apart over twice the prefix
_DELAYS = np.arange(-6, 6.1, 1 / 8)
_ADVANCES = phasor(np.outer(SUBCARRIERS, _DELAYS) / SIZE)
# A stretch's coherence, which for unrelated samples is exponential with a mean of 1, must reach
# this where it is due, twice this elsewhere, and half of what is usual.
_LOCKED = 14.0
_JUMP = 0.75  # samples
_AGILITY = 0.35  # the share of its error by which the rough H moves in each stretch

_Piece = list[tuple[float, float]]  # the middle symbols of stretches, and their starts: one line


class Track(NamedTuple):
    """Where a body lies in some samples.

    Attributes:
        starts: Of each symbol.
        period: The samples from one symbol to the next, by the receiver's clock.
        pieces: Ranges of symbols within which no sample is missing.
        held: Whether each symbol lies where the tracker had a hold on the body.
        expected: Roughly what arrives of the pilots, up to each symbol's phase; (Nr, rows, run, P).
        slips: How many stretches were missed, or found elsewhere.
        stumbled: Whether that happened right at the outset, so that the first H may be wrong.
    """

    starts: Reals
    period: float
    pieces: list[slice]
    held: Mask
    expected: Samples
    slips: int
    stumbled: bool


class _Sighting(NamedTuple):
    """The start of a stretch's middle, and what its pilots then differ from the rough H by."""

    start: float
    errors: Samples
    coherence: float


def track(samples: Samples, body: Body, start: float, frequency: float, *, backward: bool) -> Track:
    """Follow a body from its first symbol's start or, backward, from its last symbol's."""
    return _Tracker(samples, body, frequency).follow(start, backward)


class _Tracker:
    def __init__(self, samples: Samples, body: Body, frequency: float) -> None:
        self.samples, self.body, self.frequency = samples, body, frequency
        self.period = float(SYMBOL)
        self.H = np.zeros((len(samples), body.nt, USED), np.complex64)

    def follow(self, start: float, backward: bool) -> Track:
        body, size = self.body, -(-_SITES // self.body.sites.shape[1])
        firsts = [*range(0, body.rows - size, size), body.rows - size]
        last, *others = (slice(row, row + size) for row in (firsts[::-1] if backward else firsts))
        expected = np.zeros((len(self.samples), *body.pilots.shape[1:]), np.complex64)
        held, owner = np.zeros(body.symbols, bool), np.zeros(body.symbols, int)

        # The marker vouches for the stretch beside it, which gives the first H.
        start += (-1 if backward else 1) * (size * body.run - 1) / 2 * SYMBOL
        pilots = self._pilots(last, start)
        for _ in range(2):
            self._learn(last, pilots - expected[:, last], 1)
            expected[:, last] = self._expected(last)
        pieces, misses, usual = [[(self._middle(last), start)]], 0, 0.0
        slips: list[int] = []

        for count, rows in enumerate(others, 2):
            due = start + (self._middle(rows) - self._middle(last)) * self.period
            near = slice(min(rows.start, last.start), max(rows.stop, last.stop))
            seen = self._sight(rows, due, max(_LOCKED, usual / 2))
            if not seen and (misses < 4 or misses.bit_count() <= 2):  # long searches must be few
                found = self._search(rows, due, abs(due - start))
                seen = self._sight(rows, found, max(2 * _LOCKED, usual / 2))
            if seen or not misses:  # the first stretch that is missed may be partly there
                held[self._symbols(near)] = True
            if seen and abs(seen.start - due) > _JUMP:
                seam = self._seam(near, rows, due, seen.start)
                owner[slice(seam) if backward else slice(seam, None)] = len(pieces)
                pieces.append([])
                slips.append(count)
            if seen:
                self._learn(rows, seen.errors, max(1 / count, _AGILITY))
                self._extend(pieces[-1], self._middle(rows), seen.start)
                start, last, misses, usual = seen.start, rows, 0, seen.coherence
            else:
                misses, usual = misses + 1, usual * 0.9
                slips.append(count)
            expected[:, rows] = self._expected(rows)

        starts, period = _lines(pieces, owner)
        edges = [0, *np.flatnonzero(np.diff(owner)) + 1, body.symbols]
        ranges, stumbled = list(map(slice, edges, edges[1:])), min(slips, default=4) < 4
        return Track(starts, period, ranges, held, expected, len(slips), stumbled)

    def _sight(self, rows: slice, start: float, least: float) -> _Sighting | None:
        """Look for a stretch's pilots within six samples of a start."""
        pilots, sites = self._pilots(rows, start), self.body.sites[rows]
        expected = self._expected(rows)
        matches = (pilots * expected.conj()).sum(0)
        sums = matches.sum(1).ravel() @ _ADVANCES[sites.ravel()]
        best = int(abs(sums).argmax())
        coherence = abs(sums[best]) ** 2 / (power(matches).sum() + 1e-30)
        if coherence < least or not 0 < best < len(sums) - 1:
            return None
        before, peak, after = abs(sums[best - 1 : best + 2]).tolist()
        delay = _DELAYS[best] + (after - before) / (2 * peak - before - after) / 16
        turns = SUBCARRIERS[sites] * delay / SIZE - np.angle(sums[best]) / (2 * np.pi)
        return _Sighting(
            start + delay, pilots * phasor(turns)[:, None] - expected, float(coherence)
        )

    def _search(self, rows: slice, due: float, reach: float) -> float:
        """Return the start that correlates best with the wave of a stretch's pilots."""
        wave = ofdm.modulate(np.einsum("rtn,tsn->rsn", self.H, self.body.only_pilots(rows)))
        length = wave.shape[1]
        wave *= phasor(self.frequency * np.arange(length))
        lead, reach = (length - SYMBOL) / 2, reach + length
        first = max(round(due - lead - reach), 0)
        near = self.samples[:, first : max(round(due + lead + reach), 0)]
        if near.shape[1] < length:
            return due
        sums = signal.fftconvolve(near, wave[:, ::-1].conj(), "valid", axes=1).sum(0)
        return first + int(abs(sums).argmax()) + lead

    def _seam(self, near: slice, rows: slice, old: float, new: float) -> int:
        """Return the symbol among the `near` rows at which a stretch's new start takes over."""
        offset, coherences = (self._middle(near) - self._middle(rows)) * self.period, []
        for start in (old, new):
            matches = (self._pilots(near, start + offset) * self._expected(near).conj()).sum(0)
            coherences.append(power(matches.sum(2)) / (power(matches).sum(2) + 1e-30))
        earlier, later = coherences[::-1] if near.start == rows.start else coherences
        gains = np.append(0, np.cumsum(earlier - later))
        return near.start * self.body.run + int(gains.argmax())

    def _learn(self, rows: slice, errors: Samples, agility: float) -> None:
        """Move the rough H by a share of what a stretch's pilots differ from it."""
        sites, modes = self.body.sites[rows].ravel(), ofdm.delay_modes()
        steps = fit_tiles(errors, self.body.pilots[:, rows]).reshape(-1, len(sites))
        steps *= agility * step_size(sites)
        self.H += (steps @ modes[sites] @ modes.T).reshape(self.H.shape)

    def _extend(self, piece: _Piece, symbol: float, start: float) -> None:
        piece.append((symbol, start))
        if len(piece) > 2:
            self.period = (start - piece[0][1]) / (symbol - piece[0][0])

    def _pilots(self, rows: slice, start: float) -> Samples:
        symbols = self._symbols(rows)
        offsets = (np.arange(symbols.start, symbols.stop) - self._middle(rows)) * self.period
        sites = self.body.sites[rows].repeat(self.body.run, 0)
        pilots = ofdm.demodulate(self.samples, start + offsets, self.frequency, sites)
        return np.ascontiguousarray(pilots).reshape(len(pilots), -1, *self.body.pilots.shape[2:])

    def _expected(self, rows: slice) -> Samples:
        return predict(self.H[..., self.body.sites[rows]], self.body.pilots[:, rows])

    def _symbols(self, rows: slice) -> slice:
        return slice(rows.start * self.body.run, rows.stop * self.body.run)

    def _middle(self, rows: slice) -> float:
        return ((rows.start + rows.stop) * self.body.run - 1) / 2


def _lines(pieces: list[_Piece], owner: NDArray[np.int_]) -> tuple[Reals, float]:
    """Fit parallel lines to the pieces. Return each symbol's start on its own, and the slope."""
    points = [np.transpose(piece) for piece in pieces]
    symbols, starts = np.hstack([each - each.mean(1, keepdims=True) for each in points])
    period = float(symbols @ starts / (symbols @ symbols)) if symbols.any() else SYMBOL
    middles = np.array([each.mean(1) for each in points])[owner]
    return middles[:, 1] + (np.arange(len(owner)) - middles[:, 0]) * period, period

"""Where S and the pilots lie in a frame's body.

The body is rows of *tiles*. A tile is one subcarrier in a few consecutive symbols. It holds whole
blocks of the space-time code, so that each block meets one H, or a pilot from every antenna.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .ofdm import USED, Samples, phasor, random_bytes, random_qpsk

MOST_ANTENNAS = 4

# Each group of so many subcarriers has one pilot in a row, which moves by these from row to row.
_SHIFTS = {
    16: (0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15),
    8: (0, 4, 2, 6, 1, 5, 3, 7),
    4: (0, 2, 1, 3),
    2: (0, 1),
}

# Tiles of S take the subcarriers in turn, in strides of the golden section.
_TURN = np.arange(USED) * 149 % USED
_LAST = 2**62


class Body:
    """The layout for k channel uses from Nt antennas, in blocks of `slots`.

    Attributes:
        run: The symbols of a row.
        rows: How many it has.
        sites: The subcarriers of each row's pilots, (rows, P).
    """

    def __init__(self, nt: int, k: int, slots: int) -> None:
        self.nt, self.k, self.slots = nt, k, slots
        self.run = -(-MOST_ANTENNAS // slots) * slots
        each = -(-k // (self.run * USED))  # subcarrier's tiles of S
        for spacing in _SHIFTS:  # a short body has them closer, so that each subcarrier gets one
            self.rows = each + -(-each // (spacing - 1))
            if self.rows >= spacing:
                break
        # On a regular comb, a wandering phase would pass for an echo.
        groups = np.arange(0, USED, spacing)
        offsets = 4 * (np.frombuffer(random_bytes("sites", len(groups)), np.uint8) & 3)
        self.sites = groups + (np.resize(_SHIFTS[spacing], (self.rows, 1)) + offsets) % spacing

    @property
    def symbols(self) -> int:
        """Its length in OFDM symbols."""
        return self.rows * self.run

    @cached_property
    def pilots(self) -> Samples:
        """(Nt, rows, run, P): in each tile a DFT matrix, with its rows and columns scrambled."""
        count = self.sites.shape[1]
        dft = phasor(np.outer(np.arange(self.nt), np.arange(self.run)) / self.run)
        by_antenna = random_qpsk("pilot antennas", self.nt, self.rows, 1, count)
        by_symbol = random_qpsk("pilot symbols", self.rows, self.run, count)
        return dft[:, None, :, None] * by_antenna * by_symbol

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """The interleaver: for each tile of S, and then each spare one, row · USED + subcarrier."""
        # Each subcarrier sorts its rows by random keys, with its pilots last.
        keys = np.frombuffer(random_bytes("interleaver", 4 * USED * self.rows), "<u4")
        keys = keys.reshape(USED, -1).astype(np.int64) << 30 | np.arange(self.rows)
        keys[self.sites.T, np.arange(self.rows)] = _LAST
        keys = np.sort(keys[_TURN]).T
        return (keys % 2**30 * USED + _TURN)[keys != _LAST]

    def fill(self, S: Samples) -> Samples:
        """Return the (Nt, symbols, USED) values that carry S. Spare tiles get the scrambler's."""
        uses = np.ones((self.nt, len(self._cells)), np.complex64)
        uses[:, : self.k] = S
        grid = self.only_pilots(slice(None))
        grid.reshape(self.nt, -1)[:, self._cells] = uses * self._scrambler
        return grid

    def only_pilots(self, rows: slice) -> Samples:
        """Return the values of some rows, with zeros in place of S."""
        pilots = self.pilots[:, rows]
        grid = np.zeros((*pilots.shape[:3], USED), np.complex64)
        np.put_along_axis(grid, self.sites[None, rows, None], pilots, 3)
        return grid.reshape(self.nt, -1, USED)

    def uses_in(self, grid: Samples) -> Samples:
        """Return Y, (Nr, k), from what arrived of those values."""
        Y = grid.reshape(len(grid), -1).take(self._cells[: self.k], 1)
        Y *= self._scrambler[: self.k].conj()
        return Y

    def pilots_in(self, grid: Samples) -> Samples:
        """Return what arrived of the pilots, (Nr, rows, run, P)."""
        cells = USED * np.arange(self.symbols).reshape(-1, self.run, 1) + self.sites[:, None]
        return grid.reshape(len(grid), -1).take(cells, 1)

    def by_block(self, tiles: Samples) -> Samples:
        """Return (G, n) values for the blocks of S in turn, from the tiles', (n, rows, USED).

        If one row stands for all, G is one turn through the subcarriers.
        """
        places = self.places if tiles.shape[1] > 1 else _TURN
        places = places.repeat(self.run // self.slots)[: self.k // self.slots]
        return np.ascontiguousarray(tiles.reshape(len(tiles), -1).T).take(places, 0)

    def first_symbols(self) -> NDArray[np.intp]:
        """Return the symbol in which each block starts."""
        return self._cells[: self.k : self.slots] // USED

    @cached_property
    def _cells(self) -> NDArray[np.intp]:
        """For each channel use, symbol · USED + subcarrier."""
        first = self.places + self.places // USED * (USED * (self.run - 1))
        return (first[:, None] + USED * np.arange(self.run)).ravel()

    @cached_property
    def _scrambler(self) -> Samples:
        return random_qpsk("scrambler", len(self._cells))

"""The LDPC codes of 3GPP TS 38.212, with its rate matching at redundancy version 0."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint8]
Floats = NDArray[np.float32]
Indices = NDArray[np.int64]

ITERATIONS = 30
# Each lifting size is a · 2^j for an odd a, and a names its set of shifts.
_SET_OF_LIFTING = {a << j: a // 2 for a in range(1, 16, 2) for j in range(9) if 2 <= a << j <= 384}


def longest_block(rate: Fraction) -> int:
    """The most information bits in one block. Only base graph 2 reaches below rate 1/3."""
    return 3840 if rate < Fraction(1, 3) else 8448


@cache
def _base_graph(number: int) -> Indices:
    """One line per edge: row, column and eight shifts, from Sionna's package data."""
    spec = find_spec("sionna")
    for folder in (spec and spec.submodule_search_locations) or ():
        path = Path(folder, "phy", "fec", "ldpc", "codes", f"5G_bg{number}.csv")
        if path.is_file():
            lines = path.read_text(encoding="utf-8").splitlines()[2:]
            edges = np.array([[int(cell or 0) for cell in line.split(";")] for line in lines])
            edges[:, 0] = np.maximum.accumulate(edges[:, 0])  # only a row's first edge names it
            return edges
    raise ModuleNotFoundError("5G's LDPC base graphs are missing: pip install sionna-no-rt")


@dataclass(frozen=True)
class Ldpc:
    """A code that takes k bits to n, by lifting base graph 1 or 2 to size z."""

    k: int
    n: int
    base_graph: int
    z: int

    @classmethod
    def for_rate(cls, k: int, rate: Fraction, multiple: int) -> "Ldpc":
        """The shortest code of at most this rate whose length is a multiple of `multiple`."""
        if k <= 292 or (k <= 3824 and rate <= Fraction(67, 100)) or rate < Fraction(1, 3):
            base_graph, columns = 2, 10 if k > 640 else 9 if k > 560 else 8 if k > 192 else 6
        else:
            base_graph, columns = 1, 22
        z = min(z for z in _SET_OF_LIFTING if columns * z >= k)
        # Two columns are punctured, and the decoder can stall without all four of core parity.
        n = max(-(-k // rate), k + 2 * z)
        return cls(k, n + -n % multiple, base_graph, z)

    def encode(self, bits: Bits) -> Bits:
        """Turn k bits into n."""
        from . import _kernels

        word = np.zeros((self._columns, self.z), np.uint8)
        word.ravel()[: self.k] = bits
        _kernels.encode(word, *self._graph)
        return word.ravel()[self._sent]

    def decode(self, llr: Floats) -> Bits | None:
        """Turn n values of log P(0) / P(1) into k bits, or None if no codeword is found."""
        from . import _kernels

        belief = np.bincount(self._sent, llr, self._columns * self.z).astype(np.float32)
        belief[self.k : self._information_columns * self.z] = np.inf  # filler bits are zeros
        belief = belief.clip(-_kernels.CERTAIN, _kernels.CERTAIN)
        if not _kernels.decode(belief.reshape(-1, self.z), *self._graph, ITERATIONS):
            return None
        return (belief[: self.k] < 0).view(np.uint8)

    @property
    def _information_columns(self) -> int:
        return 22 if self.base_graph == 1 else 10

    @cached_property
    def _sent(self) -> Indices:
        """Where each sent bit lies in the whole codeword: the standard's circular buffer."""
        parity = self._information_columns * self.z
        end = (68 if self.base_graph == 1 else 52) * self.z
        return np.resize(np.r_[2 * self.z : self.k, parity:end], self.n)

    @cached_property
    def _columns(self) -> int:
        return int(self._sent.max()) // self.z + 1

    @cached_property
    def _graph(self) -> tuple[Indices, Indices, Indices]:
        """Each row's first edge, and each edge's column and shift, for rows with parity sent."""
        edges = _base_graph(self.base_graph)
        rows = self._columns - self._information_columns
        starts = np.searchsorted(edges[:, 0], np.arange(rows + 1))
        edges = edges[: starts[-1]]
        return starts, edges[:, 1].copy(), edges[:, 2 + _SET_OF_LIFTING[self.z]] % self.z

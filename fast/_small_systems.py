"""Kernels for many small systems y = M x + n, with the estimate (I + Mᵀ M)⁻¹ Mᵀ y.

LAPACK spends longer on a call than on such a matrix. Here `LANES` systems are solved side by side
in float64. A work array has a row for each entry of a vector or matrix, and a column for each lane.

A system's `entries` are a (rows, n) matrix. That, times an (n, columns) `table` and its `scale`,
is M when read as (b, a).
"""

import numpy as np
from numpy.typing import NDArray

from ._kernels import Doubles, Floats, _kernel
from ._lanes import LANES, load, splat, sqrt, store

Indices = NDArray[np.int64]


@_kernel
def _work(rows: int) -> Doubles:
    """Return a work array whose rows start on cache lines."""
    room = np.empty(rows * LANES + 8)
    start = -np.int64(room.ctypes.data) // 8 % 8
    return room[start : start + rows * LANES].reshape(rows, LANES)


@_kernel
def _form(
    entries: Floats, table: Doubles, scale: Doubles, first: int, values: Doubles, M: Doubles
) -> None:
    """Write the matrices from `first` on. Spare lanes repeat the last one."""
    n, columns = table.shape
    for lane in range(LANES):
        system = min(first + lane, len(entries) - 1)
        for j in range(len(values)):
            values[j, lane] = scale[system] * entries[system, j]
    for j in range(len(M)):
        store(M, j, splat(0))
    for j in range(n):
        for column in range(columns):
            if table[j, column]:  # as few are
                weight = splat(table[j, column])
                for row in range(len(values) // n):
                    place = row * columns + column
                    store(M, place, load(M, place) + weight * load(values, row * n + j))


@_kernel
def _factor(M: Doubles, L: Doubles, a: int) -> None:
    """Write the Cholesky factor of I + Mᵀ M, with its diagonal inverted."""
    for i in range(a):
        for j in range(i + 1):
            total = splat(i == j)
            for row in range(len(M) // a):
                total = total + load(M, row * a + i) * load(M, row * a + j)
            for k in range(j):
                total = total - load(L, i * a + k) * load(L, j * a + k)
            store(L, i * a + j, total * load(L, j * a + j) if j < i else splat(1) / sqrt(total))


@_kernel
def _forward(L: Doubles, v: Doubles, start: int) -> None:
    """Replace v, which counts as 0 before `start`, by L⁻¹ v."""
    a = len(v)
    for i in range(start, a):
        total = load(v, i)
        for k in range(start, i):
            total = total - load(L, i * a + k) * load(v, k)
        store(v, i, total * load(L, i * a + i))


@_kernel
def _solve(L: Doubles, v: Doubles) -> None:
    """Replace v by (L Lᵀ)⁻¹ v."""
    a = len(v)
    _forward(L, v, 0)
    for i in range(a - 1, -1, -1):
        total = load(v, i)
        for k in range(a - 1, i, -1):
            total = total - load(L, k * a + i) * load(v, k)
        store(v, i, total * load(L, i * a + i))


@_kernel
def _variances(L: Doubles, v: Doubles, first: int, out: Floats) -> None:
    """Write the diagonal of (L Lᵀ)⁻¹, averaged in pairs."""
    for pair in range(len(v) // 2):
        total = splat(0)
        for j in range(2 * pair, 2 * pair + 2):
            for i in range(j, len(v)):
                store(v, i, splat(i == j))
            _forward(L, v, j)
            for i in range(j, len(v)):
                total = total + load(v, i) * load(v, i)
        store(v, 0, total)
        for lane in range(min(LANES, len(out) - first)):
            out[first + lane, pair] = v[0, lane] / 2


@_kernel
def filters(
    entries: Floats, table: Doubles, scale: Doubles, kept: Doubles, W: Doubles, variances: Floats
) -> None:
    """Write each system's filter W, (count, a, b), and W M, the part of x that it keeps."""
    count, a, b = W.shape
    values, M, L, v = _work(entries.shape[1]), _work(b * a), _work(a * a), _work(a)
    for first in range(0, count, LANES):
        _form(entries, table, scale, first, values, M)
        _factor(M, L, a)
        _variances(L, v, first, variances)
        for column in range(b + a):  # of Mᵀ, and then of I
            for i in range(a):
                store(v, i, load(M, column * a + i) if column < b else splat(i == column - b))
            _solve(L, v)
            for lane in range(min(LANES, count - first)):
                for i in range(a):
                    if column < b:
                        W[first + lane, i, column] = v[i, lane]
                    else:
                        kept[first + lane, i, column - b] = (i == column - b) - v[i, lane]


@_kernel
def estimate(
    entries: Floats, table: Doubles, scale: Doubles, x: Floats, y: Floats, out: Floats,
    variances: Floats,
) -> None:  # fmt: skip
    """Estimate from M x + y, or from y alone if x is empty.

    y is (images, blocks, b), and x and `out` are (images, blocks, a). Each image has an equal
    share of the systems, which its blocks meet in turn.
    """
    (images, blocks, a), b = out.shape, y.shape[2]
    turns, heard = len(entries) // images, _work(b)
    values, M, L, v = _work(entries.shape[1]), _work(b * a), _work(a * a), _work(a)
    image, turn = np.empty(LANES, np.int64), np.empty(LANES, np.int64)
    for first in range(0, len(entries), LANES):
        _form(entries, table, scale, first, values, M)
        _factor(M, L, a)
        _variances(L, v, first, variances)
        for lane in range(LANES):
            image[lane], turn[lane] = divmod(min(first + lane, len(entries) - 1), turns)
        for start in range(0, blocks, turns):
            _gather(y, image, turn, start, heard)
            if len(x):
                _gather(x, image, turn, start, v)
                for row in range(b):
                    total = load(heard, row)
                    for i in range(a):
                        total = total + load(M, row * a + i) * load(v, i)
                    store(heard, row, total)
            for i in range(a):
                total = splat(0)
                for row in range(b):
                    total = total + load(M, row * a + i) * load(heard, row)
                store(v, i, total)
            _solve(L, v)
            for lane in range(LANES):
                whose, block = image[lane], start + turn[lane]
                for i in range(a if block < blocks else 0):
                    out[whose, block, i] = v[i, lane]


@_kernel
def _gather(source: Floats, image: Indices, turn: Indices, start: int, out: Doubles) -> None:
    for lane in range(LANES):
        whose, block = image[lane], min(start + turn[lane], source.shape[1] - 1)
        for i in range(len(out)):
            out[i, lane] = source[whose, block, i]

"""From symbols to antennas."""

from torch import Tensor

from ..reference import Code
from ._real import symbol_blocks, table, transform
from .symbols import view_symbols


def encode(code: Code, z: Tensor) -> Tensor:
    """Map (..., l) symbols to (..., Nt, k) antenna samples, one block after another, (4).

    If ‖z‖² = l, as `normalize_power` leaves it, then ‖S‖² = Nt k.
    """
    x = symbol_blocks(code, z)
    samples = view_symbols(transform(table(code, x), x).flatten(-2))
    return samples.unflatten(-1, (-1, code.nt)).mT

"""From symbols to antennas."""

from torch import Tensor

from ._real import check_symbols, table, transform
from .learned import AnyCode
from .symbols import to_reals, view_symbols


def encode(code: AnyCode, z: Tensor) -> Tensor:
    """Map (..., l) symbols to (..., Nt, k) antenna samples, one block after another, (4).

    If ‖z‖² = l, as `normalize_power` leaves it, then ‖S‖² = Nt k.
    """
    check_symbols(code, z)
    x = to_reals(z).unflatten(-1, (-1, 2 * code.m))
    slot_by_slot = table(code, x)[::2].unflatten(1, (code.slots, -1)).transpose(0, 1)
    samples = view_symbols(transform(slot_by_slot.reshape(-1, 2 * code.m), x).flatten(-2))
    return samples.unflatten(-1, (-1, code.nt)).mT

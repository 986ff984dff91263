"""A vector of `LANES` doubles for Numba, with + - * and /, that stays in registers.

Numba vectorises a loop only if it can prove that rows do not overlap, which in a factorisation it
cannot. With this type the vector code is written as if it were scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba.core.cgutils
import numba.extending
from llvmlite import ir
from numba.core import types

LANES = 16

# Numba's annotations describe how an intrinsic is defined, and not how it is called.
extending: Any = numba.extending
cgutils: Any = numba.core.cgutils
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    """What Numba calls `_VECTOR`."""


_LANES = _Lanes("Lanes")
extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [row])


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Return a row of a contiguous (rows, LANES) array of doubles."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, array, *values), align=8)

    return _LANES(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write such a row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, array, *values[:2]), align=8)

    return types.void(array, types.intp, lanes), emit


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """Return a number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _LANES(types.float64), emit


@_intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """Return each lane's square root."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _LANES(lanes), emit


def _define(operation: Any, instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, u: Any, v: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return _LANES(u, v), emit

    extending.overload(operation)(
        lambda u, v: (lambda u, v: apply(u, v)) if u == v == _LANES else None
    )


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")
_define(operator.truediv, "fdiv")

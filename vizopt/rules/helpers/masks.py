"""What can be proved of an attention's mask: that it is causal, and which extreme floats it may hold."""

from collections.abc import Sequence
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from vizopt import ops
from vizopt.engine.value import Value
from vizopt.ir import dtypes
from vizopt.ir.tensor import Array

DEPTH = 12
"""How many ops in a row are looked through."""
_HALF_FILL = -100


class Extremes(Flag):
    """Only the overflow of two masks that are added counts. The numerical promise leaves others open."""

    NONE = 0
    LOWEST = auto()
    """The lowest finite float, which exporters use for "masked". In 16 bits, any fill that rounds the scores away."""
    MINUS_INFINITY = auto()
    NAN = auto()
    """NaN or +inf. Either makes a row of a softmax NaN."""
    NOT_FINITE = MINUS_INFINITY | NAN
    ANY = LOWEST | NOT_FINITE


_KEEP_FINITE = (ops.Add, ops.Sub, ops.Mul, ops.Neg, ops.Minimum, ops.Maximum, ops.MatMul, ops.Cos, ops.Sin, ops.Cast)


def _of_numbers(numbers: Array) -> Extremes:
    low = _HALF_FILL if numbers.dtype.name in dtypes.HALVES else dtypes.lowest(numbers.dtype.name)
    found = {
        Extremes.LOWEST: (numbers <= low) & (numbers > -np.inf),
        Extremes.MINUS_INFINITY: numbers == -np.inf,
        Extremes.NAN: ~(numbers < np.inf),
    }
    return Extremes(sum(extreme.value for extreme, places in found.items() if places.any()))


def of_sum(terms: Sequence[Extremes]) -> Extremes:
    overflows = sum(Extremes.LOWEST in term for term in terms) > 1
    return reduce(or_, terms, Extremes.MINUS_INFINITY if overflows else Extremes.NONE)


def extremes(value: Value) -> Extremes:
    """Those that it may hold, for some input."""
    known: dict[Value, Extremes] = {}

    def of(value: Value, depth: int) -> Extremes:
        if value not in known:
            known[value] = from_operands(value, depth) if value.is_float else Extremes.NONE
        return known[value]

    def from_operands(value: Value, depth: int) -> Extremes:
        kind = value.kind
        if value.value is not None:
            return _of_numbers(value.value)
        if kind is ops.ConstantOfShape:
            return _of_numbers(value.tensor.array)
        only_selects = (
            (kind.moves_data and kind is not ops.Pad) or kind.passes_through or kind in (ops.Where, ops.Trilu)
        )
        if not depth or not (only_selects or kind in _KEEP_FINITE):
            return Extremes.ANY
        operands = [of(arg, depth - 1) for arg in value.args]
        found = of_sum(operands) if kind is ops.Add else reduce(or_, operands)
        if only_selects or (kind is ops.Cast and not value.args[0].is_float):
            return found
        keeps_infinity = kind in (ops.Add, ops.Cast)  # where a product may make it NaN
        return Extremes.ANY if found & Extremes.NOT_FINITE and not keeps_infinity else found | Extremes.LOWEST

    return of(value, DEPTH)


class Triangle(NamedTuple):
    """Matrices with one number on and below the diagonal, and another above it."""

    below: Any
    above: Any


def triangle(value: Value, depth: int = DEPTH) -> Triangle | None:
    """What the last two axes hold, if that is such a triangle whatever their sizes."""
    kind, args = value.kind, value.args
    if not depth or (value.rank or 0) < 2:
        return None
    if value.value is not None:
        return _stored_triangle(value.value)
    if kind is ops.Trilu and value.k == int(value.upper) and (number := _uniform(args[0])) is not None:
        zero = np.zeros_like(number)
        return Triangle(zero, number) if value.upper else Triangle(number, zero)
    if kind in _ORDERS and [*map(_counted_axis, args)] == _ORDERS[kind][0]:
        return _ORDERS[kind][1]
    if _keeps_corner(value):
        return triangle(args[0], depth - 1)
    varying = [arg for arg in args if _uniform(arg) is None]
    if kind.elementwise and kind.run and len(varying) == 1 and _matrix(varying[0]) == _matrix(value):
        if not (inner := triangle(varying[0], depth - 1)):
            return None
        operands = [np.array(inner) if arg in varying else _uniform(arg) for arg in args]
        return Triangle(*kind.compute(operands, value.params)[0])
    return None


_ROW, _COLUMN = -2, -1
_LOWER, _UPPER = Triangle(np.True_, np.False_), Triangle(np.False_, np.True_)
_ORDERS = {
    ops.LessEqual: ([_COLUMN, _ROW], _LOWER),
    ops.GreaterEqual: ([_ROW, _COLUMN], _LOWER),
    ops.Greater: ([_COLUMN, _ROW], _UPPER),
    ops.Less: ([_ROW, _COLUMN], _UPPER),
}


def _matrix(value: Value) -> Any:
    return (value.shape or ())[-2:]


def _stored_triangle(array: Array) -> Triangle | None:
    if not array.size or array.shape[-1] < 2:
        return None
    found = Triangle(array.flat[0], array.flat[1])
    return found if (array == np.where(np.tri(array.shape[-2], array.shape[-1]), *found)).all() else None


def _uniform(value: Value) -> Array | None:
    """The one number that fills it."""
    if value.kind is ops.ConstantOfShape:
        return value.tensor.array.reshape(())
    if value.kind in (ops.BroadcastTo, ops.Fill):
        return _uniform(value.args[value.kind is ops.Fill])
    number = None if value.type.value is None else value.type.value.uniform
    return None if number is None else np.asarray(number, dtypes.to_numpy(value.dtype))


def _counted_axis(value: Value) -> int | None:
    """The axis, counted from the end, along which it holds 0, 1, 2 and so on, if it has no other."""
    axes = [axis for axis, size in enumerate(value.shape or (), -(value.rank or 0)) if size != 1]
    while value.kind.reshapes:
        value = value.args[0]
    counts = value.kind is ops.Range and value.args[0].is_all(0) and value.args[2].is_all(1)
    return axes[0] if counts and value.is_integer and len(axes) == 1 else None


def _keeps_corner(value: Value) -> bool:
    """Is each of its matrices the top left corner of one of its operand's?"""
    if value.kind is ops.Slice:
        return value.args[1].is_all(0) and set(value.steps or ()) <= {1}
    is_move = value.kind.reshapes or value.kind.passes_through or value.kind is ops.BroadcastTo
    return is_move and _matrix(value.args[0]) == _matrix(value)

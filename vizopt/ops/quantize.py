"""Linear quantization: an integer `q` stands for the number `(q - zero) * scale`."""

from typing import Any

import numpy as np

from vizopt.ir import dtypes
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import (
    along,
    check_float,
    check_vector,
    dtype_of,
    nan_in,
    narrowed,
    per_input_element,
    widened,
)
from vizopt.ops.inference.operands import axis_in

__all__ = ["Dequantize", "Quantize"]

STORED = dtypes.INTEGERS - {"int64", "uint64"}


def _is_per_tensor(scale: Type) -> bool:
    return scale.shape in ((), (1,))


def _canonical(x: Type, scale: Type, zero: Type | None = None, *, axis: int | None) -> dict[str, Any]:
    if _is_per_tensor(scale):
        return {"axis": None}
    return {} if axis is None or x.rank is None or scale.rank is None else {"axis": axis_in(axis, x.rank)}


def _check(x: Type, scale: Type, zero: Type | None, axis: int | None, stored: str | None) -> None:
    check(stored is None or stored in STORED, f"quantized values are integers of up to 32 bits, not {stored}")
    check_float(scale.dtype)
    for name, operand in (("the scale", scale), ("the zero point", zero)):
        if operand is not None and operand.shape is not None and not _is_per_tensor(operand):
            check(axis is not None, f"without an axis, {name} must be one number")
            check_vector(operand, None if x.shape is None else x.shape[axis_in(axis or 0, len(x.shape))], name)


def _spread(vector: Array, axis: int | None, rank: int) -> Array:
    return vector.reshape(()) if axis is None or vector.size == 1 else along(vector, axis, rank)


def _caption(*, axis: int | None) -> str:
    return "" if axis is None else f"per channel of axis {axis}"


@kind("quantize", normalize=_canonical, count_flops=per_input_element(2), describe=_caption)
def Quantize(x: Type, scale: Type, zero: Type | None = None, *, axis: int | None = 1) -> Type:
    """`round(x / scale) + zero`, clipped to the dtype of `zero` (uint8 without one). Halves round to even."""
    stored = "uint8" if zero is None else zero.dtype
    _check(x, scale, zero, axis, stored)
    return Type(stored, x.shape)


@Quantize.unspecified
def _(x: Array, scale: Array, zero: Array | None = None, *, axis: int | None) -> str | None:
    return nan_in(x) or (None if scale.all() else "runtimes disagree on a scale of 0")


@Quantize.kernel
def _(x: Array, scale: Array, zero: Array | None = None, *, axis: int | None) -> Array:
    zero = np.zeros((), np.uint8) if zero is None else zero
    steps = np.rint(widened(x) / _spread(widened(scale), axis, x.ndim)).astype(np.float64)
    limits = np.iinfo(zero.dtype)
    # Unlike clip, fmax gives a NaN a defined value.
    return narrowed(np.fmin(np.fmax(steps + _spread(zero, axis, x.ndim), limits.min), limits.max), zero)


@kind("quantize", normalize=_canonical, count_flops=per_input_element(2), describe=_caption)
def Dequantize(x: Type, scale: Type, zero: Type | None = None, *, axis: int | None = 1) -> Type:
    """`(x - zero) * scale`, in the dtype of `scale`."""
    _check(x, scale, zero, axis, dtype_of(x, zero))
    return Type(scale.dtype, x.shape)


@Dequantize.kernel
def _(x: Array, scale: Array, zero: Array | None = None, *, axis: int | None) -> Array:
    steps = x if zero is None else x.astype(np.int64) - _spread(zero, axis, x.ndim)
    factor = _spread(widened(scale), axis, x.ndim)
    return narrowed(narrowed(steps, factor) * factor, scale)

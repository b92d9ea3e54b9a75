"""What the kinds that are not elementwise do to arrays of scalars.

Many kernels only arrange, add and multiply, and so run on such arrays as they are. The others are written out here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.check.proofs.elementwise import widened
from vizopt.check.proofs.scalars import (
    Scalar,
    Unsupported,
    as_scalar,
    call,
    cast,
    is_nan,
    less,
    make,
    maximum,
    minimum,
    where,
)
from vizopt.ir import dtypes
from vizopt.ir.tensor import Array
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.support import along, lowest
from vizopt.ops.inference import windows
from vizopt.ops.reduce import reduced_axes

_ARRANGING = (
    ops.Trilu, ops.SplitToSequence, ops.SequenceAt, ops.SequenceConstruct, ops.ConcatFromSequence,
)  # fmt: skip
"""Besides those that move data or pass it through."""
_SUMS = (ops.MatMul, ops.Einsum, ops.ReduceSum, ops.ReduceSumSquare, ops.ReduceProd, ops.ReduceL1, ops.CumSum)
"""Their kernels wrap around as the operators of integer scalars do."""
_FLOAT_SUMS = (
    ops.Gemm, ops.Conv, ops.ConvTranspose, ops.AveragePool, ops.BatchNorm, ops.LayerNorm, ops.RMSNorm, ops.InstanceNorm,
)  # fmt: skip


def is_symbolic(value: Any) -> bool:
    """A value is an array of numbers, an array of scalars that is not empty, or a tuple of those for a sequence."""
    if isinstance(value, tuple):
        return any(map(is_symbolic, value))
    return value.dtype == object and value.size > 0 and isinstance(value.flat[0], Scalar)


def dtype_of(array: Array) -> str:
    return array.flat[0].dtype if is_symbolic(array) else dtypes.from_numpy(array.dtype)


def each(function: Callable[..., Any], *arrays: Any) -> Array:
    """Element by element, with broadcasting."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def as_scalars(array: Array, dtype: str | None = None) -> Array:
    return each(partial(as_scalar, dtype=dtype or dtype_of(array)), array)


def results(kind: Kind, operands: Sequence[Any], params: Mapping[str, Any], *, over_reals: bool) -> list[Any]:
    """One for each port. Plain numbers may be among their elements, as where a Pad fills in zeros."""
    if kind.moves_data or kind.passes_through or kind in _ARRANGING:
        return kind.compute(operands, params)
    dtype = dtype_of(operands[0])
    meaning = _MEANINGS.get(kind)
    if kind in (ops.Softmax, ops.LogSoftmax):
        meaning = partial(_softmax, is_log=kind is ops.LogSoftmax, over_reals=over_reals)
    elif kind is ops.ReduceLogSumExp and over_reals and dtype in dtypes.FLOATS:
        meaning = partial(_by_rows, lambda row: call("Log", _total([call("Exp", x) for x in row])))
    elif (kind in _SUMS and dtype != "bool") or (kind in _FLOAT_SUMS and dtype in dtypes.FLOATS):
        meaning = kind.run
    if meaning is None or (kind in _MEANS and dtype not in dtypes.FLOATS):
        raise Unsupported(f"{kind} of {dtype} has no meaning for the solvers")
    arrays = [as_scalars(operand) for operand in operands]
    if over_reals or kind is ops.Bitcast:
        return [np.asarray(meaning(*arrays, **params), object)]
    result = np.asarray(meaning(*[each(widened, array) for array in arrays], **params), object)
    narrow = dtype_of(operands[1]) if kind is ops.Dequantize else dtype
    return [each(lambda x: cast(x, narrow) if isinstance(x, Scalar) and x.is_float else x, result)]


def _by_rows(summary: Callable[[list[Scalar]], Scalar], x: Array, *, axes: Any, keepdims: bool) -> Array:
    """A reduction, given what it makes of the elements that it sums up."""
    gone = reduced_axes(axes, x.ndim)
    kept = [size for axis, size in enumerate(x.shape) if axis not in gone]
    rows = np.moveaxis(x, gone, range(len(kept), x.ndim)).reshape(*kept, -1)
    result = np.empty(kept, object)
    for index in np.ndindex(*kept):
        result[index] = summary(list(rows[index]))
    return np.expand_dims(result, gone) if keepdims else result


def _total(row: list[Scalar]) -> Scalar:
    return reduce(operator.add, row)


def _mean(row: list[Scalar]) -> Scalar:
    return _total(row) / len(row)


def _largest(row: list[Scalar]) -> Scalar:
    return reduce(operator.or_ if row[0].dtype == "bool" else maximum, row)


def _smallest(row: list[Scalar]) -> Scalar:
    return reduce(operator.and_ if row[0].dtype == "bool" else minimum, row)


def _search(beats: Callable[..., Scalar], x: Array, *, axis: int, keepdims: bool, to: str, last: bool) -> Array:
    """ArgMax or ArgMin. In numpy, the first NaN wins."""

    def winner(row: list[Scalar]) -> Scalar:
        (place, best), *others = list(enumerate(row))[:: -1 if last else 1]
        index = as_scalar(place, to)
        for place, value in others:
            wins = ~is_nan(best) & (is_nan(value) | beats(value, best))
            best, index = where(wins, value, best), where(wins, as_scalar(place, to), index)
        return index

    if dtype_of(x) == "bool":
        raise Unsupported("a search among booleans has no meaning for the solvers")
    return _by_rows(winner, x, axes=(axis,), keepdims=keepdims)


def _over_space(summary: Callable[[list[Scalar]], Scalar], x: Array) -> Array:
    return _by_rows(summary, x, axes=tuple(range(2, x.ndim)), keepdims=True)


def _max_pool(x: Array, *, window: Any, ceil_mode: bool, channels_last: bool, **slide: Any) -> Array:
    image, dtype = windows.to_channels_first(x, channels_last), dtype_of(x)
    padding = as_scalar(lowest(dtypes.to_numpy(dtype)), dtype)
    cells = windows.patches(image, windows.slides(window, **slide), padding, ceil_mode)
    largest = _by_rows(_largest, cells, axes=tuple(range(2, 2 + len(window))), keepdims=False)
    return windows.from_channels_first(largest, channels_last)


def _softmax(x: Array, *, axis: int, is_log: bool, over_reals: bool) -> Array:
    """The kernel subtracts the maximum, which on paper changes nothing."""
    if not over_reals:
        x = x - _by_rows(_largest, x, axes=(axis,), keepdims=True)
    powers = each(_real_exp if over_reals else partial(call, "Exp"), x)
    totals = _by_rows(_total, powers, axes=(axis,), keepdims=True)
    return x - each(partial(call, "Log"), totals) if is_log else powers / totals


def _real_exp(score: Scalar) -> Scalar:
    """-inf is no real number, but a score that a mask has set to it simply has no weight."""
    if score.number == -np.inf:
        return score.like(0)
    if score.op == "add" and -np.inf in (arg.number for arg in score.args):
        return 0 * (score.args[1] if score.args[0].number == -np.inf else score.args[0])  # it may be NaN
    return call("Exp", score)


def _per_channel(vector: Array, axis: int | None, rank: int) -> Array:
    return vector.reshape(()) if axis is None or vector.size == 1 else along(vector, axis, rank)


def _quantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int | None) -> Array:
    def quantized(x: Scalar, scale: Scalar, zero: Scalar) -> Scalar:
        limits = np.iinfo(zero.dtype)
        steps = cast(make("round", x.dtype, x / scale), "float64") + cast(zero, "float64")
        steps = where(is_nan(steps), steps.like(limits.min), steps)
        return cast(minimum(maximum(steps, limits.min), limits.max), zero.dtype)

    zero = as_scalars(np.zeros((), np.uint8)) if zero is None else zero
    return each(quantized, x, _per_channel(scale, axis, x.ndim), _per_channel(zero, axis, x.ndim))


def _dequantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int | None) -> Array:
    def dequantized(x: Scalar, scale: Scalar, zero: Scalar) -> Scalar:
        return cast(cast(x, "int64") - cast(zero, "int64"), scale.dtype) * scale

    zero = as_scalars(np.zeros((), np.uint8)) if zero is None else zero
    return each(dequantized, x, _per_channel(scale, axis, x.ndim), _per_channel(zero, axis, x.ndim))


def _bitcast(x: Array, *, to: str) -> Array:
    """Takes the elements apart into bytes, and puts those together again. A solver sees none of this."""

    def bytes_of(x: Scalar) -> Sequence[Scalar]:
        width = dtypes.to_numpy(x.dtype).itemsize
        return x.args if x.op == "Bitcast" else [make("byte", "uint8", x, data=place) for place in range(width)]

    def joined(parts: list[Scalar]) -> Scalar:
        whole = parts[0].args[0]
        return whole if whole.dtype == to and list(bytes_of(whole)) == parts else make("Bitcast", to, *parts)

    if "bool" in (to, dtype_of(x)):
        raise Unsupported("Bitcast of booleans has no meaning for the solvers")
    shape = ops.Bitcast.compute([np.zeros(x.shape, dtypes.to_numpy(dtype_of(x)))], {"to": to})[0].shape
    parts = np.array([part for element in x.flat for part in bytes_of(element)], object)
    return _by_rows(joined, parts.reshape(*shape, -1), axes=(-1,), keepdims=False)


_MEANINGS: dict[Kind, Callable[..., Any]] = {
    ops.ReduceMean: partial(_by_rows, _mean),
    ops.ReduceL2: partial(_by_rows, lambda row: _total([x * x for x in row]).sqrt()),
    ops.ReduceMax: partial(_by_rows, _largest),
    ops.ReduceMin: partial(_by_rows, _smallest),
    ops.ReduceAny: partial(_by_rows, _largest),
    ops.ReduceAll: partial(_by_rows, _smallest),
    ops.ArgMax: partial(_search, lambda a, b: less(b, a)),
    ops.ArgMin: partial(_search, less),
    ops.GlobalAveragePool: partial(_over_space, _mean),
    ops.GlobalMaxPool: partial(_over_space, _largest),
    ops.MaxPool: _max_pool,
    ops.Quantize: _quantize,
    ops.Dequantize: _dequantize,
    ops.Bitcast: _bitcast,
}
_MEANS = (ops.ReduceMean, ops.ReduceL2, ops.GlobalAveragePool)
"""On integers, their kernels compute in a wider dtype."""

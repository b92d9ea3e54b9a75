"""Kinds that TensorFlow has no single op for, said in kinds that it has. For saving graphs built in Python.

Each function takes one step, and what it returns may be decomposed again. It raises Unspellable where it
cannot help, so that no term comes back as it was.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import pi, sqrt
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.formats import decompositions as shared
from vizopt.formats.decompositions import cast
from vizopt.formats.spelling import Unspellable
from vizopt.formats.tensorflow import image_decompositions as images
from vizopt.formats.tensorflow.custom import is_last_axis, need
from vizopt.formats.tensorflow.image_decompositions import along
from vizopt.formats.tensorflow.runtime.abilities import MAX_RANKS
from vizopt.ir import dtypes
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Term, constant
from vizopt.ops.transpose import inverse

_IN_FLOAT32 = (
    ops.BatchNorm, ops.Dequantize, ops.Gelu, ops.HardSigmoid, ops.InstanceNorm, ops.LayerNorm, ops.Quantize,
    ops.ReduceLogSumExp, ops.RMSNorm,
)  # fmt: skip


def needs_decomposition(expr: Expr) -> bool:
    if expr.kind is ops.Clip:
        return shared.clip_within_dtype(expr) is not None
    return expr.kind is ops.Pad and shared.may_outgrow_axis(expr)


def decomposition(expr: Expr) -> Term | tuple[Term, ...] | None:
    if expr.kind not in _DECOMPOSITIONS:
        return None
    may_overflow = expr.kind in _IN_FLOAT32 or (expr.kind is ops.Gemm and expr.alpha != 1)
    if may_overflow and (precise := shared.in_float32(expr)) is not None:
        return precise
    try:
        return _DECOMPOSITIONS[expr.kind](expr, *expr.args)
    except Unspellable:
        return None


def _rank(x: Term) -> int:
    need(x.rank is not None)
    return x.rank or 0


def _indices(values: Any, dtype: str | None = "int64") -> Term:
    return constant(np.array(values, dtype))


def _in_pairs(expr: Expr, *xs: Term) -> Term:
    need(len(xs) != 2)
    return reduce(expr.kind, xs)


def _clip(expr: Expr, x: Term) -> Term:
    if (within := shared.clip_within_dtype(expr)) is not None:
        return within
    x = x if expr.low is None else ops.Maximum(x, constant(expr.low, x.dtype))
    return x if expr.high is None else ops.Minimum(x, constant(expr.high, x.dtype))


def _elu(expr: Expr, x: Term) -> Term:
    need(expr.alpha != 1)
    return ops.Where(x > 0, x, ops.Elu(x) * expr.alpha)


def _gelu(expr: Expr, x: Term) -> Term:
    if expr.approximate:
        return x * 0.5 * (ops.Tanh((x + x * x * x * 0.044715) * sqrt(2 / pi)) + 1)
    return x * 0.5 * ops.Erfc(x * -sqrt(0.5))


def _power(expr: Expr, x: Term, exponent: Term) -> Term:
    need(x.dtype != exponent.dtype and (x.is_float or exponent.is_integer))
    if _fits(exponent, x.dtype):
        return x ** exponent.astype(x.dtype)
    wide = "float64" if x.is_float else "int64"
    return cast(cast(x, wide) ** cast(exponent, wide), x.dtype)


def _fits(x: Term, dtype: str | None) -> bool:
    """Would a cast keep every value?"""
    old, new = (dtypes.to_numpy(name or "") for name in (x.dtype, dtype))
    if x.value is None:
        return np.can_cast(old, new)
    with np.errstate(all="ignore"):
        return np.array_equal(x.value.astype(new).astype(old), x.value)


def _shape(expr: Expr, x: Term) -> Term:
    need(expr.start or expr.end is not None)
    return ops.Shape(x, to=expr.to)[expr.start : expr.end]


def _flatten(expr: Expr, x: Term) -> Term:
    sizes = expr.shape or (None, None)
    if any(isinstance(size, int) and size > 0 for size in sizes):
        return x.reshape([size if isinstance(size, int) else -1 for size in sizes])
    shape = ops.Shape(x)
    return ops.Reshape(x, ops.Stack(ops.ReduceProd(shape[: expr.axis]), ops.ReduceProd(shape[expr.axis :])))


def _reshape(expr: Expr, x: Term, target: Term) -> Term:
    need(expr.zero_copies and target.value is not None)
    sizes = np.ravel(np.asarray(target.value)).tolist()
    if 0 not in sizes:
        return ops.Reshape(x, target)
    shape = ops.Shape(x)
    return ops.Reshape(x, ops.Stack(*(_indices(size) if size else shape[i] for i, size in enumerate(sizes))))


def _squeeze(expr: Expr, x: Term) -> Term:
    need(expr.axes == ())
    return x


def _unsqueeze(expr: Expr, x: Term) -> Term:
    need(len(expr.axes) != 1 and min(expr.axes, default=0) >= 0)
    return reduce(lambda term, axis: ops.Unsqueeze(term, axes=(axis,)), sorted(expr.axes), x)


def _broadcast_to(expr: Expr, x: Term, target: Term) -> Term:
    need(expr.both_ways)
    return ops.Where(ops.Fill(target, constant(True)), x, x)


def _concat(expr: Expr, *xs: Term) -> Term:
    need(len(xs) == 1)
    return xs[0]


def _split(expr: Expr, x: Term) -> tuple[Term, ...]:
    """Into parts of which the last is smaller, along an axis of unknown size."""
    need(expr.sizes is None and expr.axis >= 0)
    part = (ops.Shape(x)[expr.axis : expr.axis + 1] + (expr.count - 1)) // expr.count
    return tuple(ops.Slice(x, part * i, part * (i + 1), axes=(expr.axis,)) for i in range(expr.count))


def _slice(expr: Expr, x: Term, starts: Term, ends: Term) -> Term:
    count = (starts.shape or (None,))[0]
    need(isinstance(count, int) and count > 0 and starts.type[:2] == ends.type[:2])
    axes = list(range(count) if expr.axes is None else expr.axes)
    need(min(axes, default=0) >= 0)
    steps = dict(zip(axes, expr.steps or ()))
    covered = range(max(axes, default=0) + 1)
    whole = sum(1 << axis for axis in covered if axis not in axes)
    order = [axes.index(axis) if axis in axes else 0 for axis in covered]

    def spread(bounds: Term) -> Term:
        return ops.Gather(bounds, _indices(order)) if bounds.value is None else constant(bounds.value[order])

    strides = [steps.get(axis, 1) for axis in covered]
    begin = spread(starts)
    if min(strides) < 0:  # going backwards from before the first element, a Slice still takes that element
        begin = ops.Maximum(begin, -ops.Shape(x, to=begin.dtype)[: len(covered)])
    return ops.StridedSlice(x, begin, spread(ends), strides=strides, begin_mask=whole, end_mask=whole)


def _pad(expr: Expr, x: Term) -> Term:
    if expr.mode != "constant":
        return shared.pad_by_gathering(expr)
    need(any(amount < 0 for pair in expr.pads for amount in pair))
    # Padding goes first, since one side may remove some of what the other adds.
    added = [(max(before, 0), max(after, 0)) for before, after in expr.pads]
    padded = ops.Pad(x, pads=added, fill=expr.fill) if any(map(any, added)) else x
    return padded[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in expr.pads)]


def _trilu(expr: Expr, x: Term) -> Term:
    rows, columns = (ops.Range(_indices(0), ops.Shape(x)[axis], _indices(1)) for axis in (-2, -1))
    diagonal = columns - ops.Unsqueeze(rows, axes=(1,))
    return ops.Where(diagonal >= expr.k if expr.upper else diagonal <= expr.k, x, constant(0, x.dtype))


def _gather(expr: Expr, x: Term, indices: Term) -> Term:
    """With indices that count from the end."""
    need(indices.value is not None and (indices.value < 0).any())
    size = None if x.shape is None else x.shape[expr.axis]
    if isinstance(size, int):
        return ops.Gather(x, np.asarray(np.asarray(indices.value) % size), **expr.params)
    return ops.Gather(x, indices % ops.Shape(x, to=indices.dtype)[expr.axis], **expr.params)


def _one_hot(expr: Expr, indices: Term, on: Term, off: Term) -> Term:
    need(expr.wraps or indices.dtype not in ("int32", "int64"))
    indices = indices if indices.dtype == "int32" else cast(indices, "int64")
    wrapped = ops.Where(indices < 0, indices + expr.depth, indices) if expr.wraps else indices
    return ops.OneHot(wrapped, on, off, **{**expr.params, "wraps": False})


def _at_last_axis(expr: Expr, x: Term) -> tuple[Term, ...] | Term:
    need(not is_last_axis(expr) and expr.params.get("largest", True))
    perm = (*(axis for axis in range(_rank(x)) if axis != expr.axis), expr.axis)
    moved: Any = expr.kind(x.transpose(perm), **{**expr.params, "axis": -1})
    results = tuple(result.transpose(inverse(perm)) for result in moved.outputs)
    return results if len(results) > 1 else results[0]


def _softmax(expr: Expr, x: Term) -> tuple[Term, ...] | Term:
    """One of too many axes works on a matrix."""
    if not is_last_axis(expr) or _rank(x) <= MAX_RANKS["Softmax"]:
        return _at_last_axis(expr, x)
    sizes = ops.Shape(x)
    rows = ops.Concat(ops.ReduceProd(sizes[:-1], keepdims=True), sizes[-1:], axis=0)
    return ops.Reshape(ops.Softmax(ops.Reshape(x, rows)), sizes)


def _top_k(expr: Expr, x: Term) -> tuple[Term, ...] | Term:
    if expr.largest:
        return _at_last_axis(expr, x)
    flip = ops.Neg if x.is_float else ops.Invert
    largest: Any = ops.TopK(flip(x), **{**expr.params, "largest": True})
    return flip(largest), largest.output(1)


def _arg_reduction(expr: Expr, x: Term) -> Term:
    if expr.keepdims:
        return ops.Unsqueeze(expr.kind(x, **{**expr.params, "keepdims": False}), axes=(expr.axis,))
    need(expr.last)
    from_end = expr.kind(ops.Reverse(x, axes=(expr.axis,)), **{**expr.params, "last": False})
    return ops.Shape(x, to=expr.to)[expr.axis] - 1 - from_end


def _log_sum_exp(expr: Expr, x: Term) -> Term:
    top = ops.ReduceMax(x, axes=expr.axes, keepdims=True)
    top = ops.Where(ops.IsFinite(top), top, constant(0, x.dtype))
    logs = ops.Log(ops.ReduceSum(ops.Exp(x - top), axes=expr.axes, keepdims=True)) + top
    return logs if expr.keepdims or expr.axes == () else ops.Squeeze(logs, axes=expr.axes)


def _matmul(expr: Expr, a: Term, b: Term) -> Term:
    """With a vector."""
    if _rank(a) == 1:
        product = ops.MatMul(a[None], b, transpose_b=expr.transpose_b)
        return ops.Squeeze(product, axes=(-1 if _rank(b) == 1 else -2,))
    need(_rank(b) == 1)
    return ops.Squeeze(ops.MatMul(a, b[:, None], transpose_a=expr.transpose_a), axes=(-1,))


def _gemm(expr: Expr, a: Term, b: Term, c: Term | None = None) -> Term:
    def scaled(x: Term, factor: float) -> Term:
        need(x.is_float or float(factor).is_integer())
        return x if factor == 1 else x * constant(factor, x.dtype)

    product = scaled(ops.MatMul(a, b, transpose_a=expr.transpose_a, transpose_b=expr.transpose_b), expr.alpha)
    return product if c is None or not expr.beta else product + scaled(c, expr.beta)


def _einsum(expr: Expr, *xs: Term) -> Term:
    """TensorFlow takes two operands at most, and wants the result spelled out."""
    left, arrow, result = expr.equation.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
        result = "..." * ("..." in left) + "".join(once)
    if len(xs) <= 2:
        need(expr.equation != f"{left}->{result}")
        return ops.Einsum(*xs, equation=f"{left}->{result}")
    first, second, *others = left.split(",")
    later = "".join(others) + result
    kept = "..." * ("..." in first + second) + "".join(sorted({*filter(str.isalpha, first + second)} & {*later}))
    pair = ops.Einsum(*xs[:2], equation=f"{first},{second}->{kept}")
    return ops.Einsum(pair, *xs[2:], equation=f"{','.join([kept, *others])}->{result}")


def _normalized(x: Term, axes: Sequence[int], epsilon: float, *, centered: bool = True) -> Term:
    x = x - ops.ReduceMean(x, axes=tuple(axes), keepdims=True) if centered else x
    return x * ops.Rsqrt(ops.ReduceMean(ops.Square(x), axes=tuple(axes), keepdims=True) + epsilon)


def _layer_norm(expr: Expr, x: Term, scale: Term, bias: Term | None = None) -> Term:
    axes = range(expr.axis, 0 if expr.axis < 0 else _rank(x))
    scaled = _normalized(x, axes, expr.epsilon, centered=expr.kind is ops.LayerNorm) * scale
    return scaled if bias is None else scaled + bias


def _instance_norm(expr: Expr, x: Term, scale: Term, bias: Term) -> Term:
    return _normalized(x, range(2, _rank(x)), expr.epsilon) * along(scale, 1, x) + along(bias, 1, x)


def _batch_norm(expr: Expr, x: Term, *vectors: Term) -> Term:
    dtype = _widest(x, *vectors)
    scale, bias, mean, variance = (along(cast(vector, dtype), expr.axis, x) for vector in vectors)
    return cast((cast(x, dtype) - mean) * (scale * ops.Rsqrt(variance + expr.epsilon)) + bias, x.dtype)


def _widest(*terms: Term) -> str:
    """The float in which numpy would combine them."""
    return "float32" if all(term.dtype == "float32" for term in terms) else "float64"


def _per_channel(expr: Expr, vector: Term, x: Term) -> Term:
    return vector if expr.axis is None else along(vector, expr.axis, x)


def _quantize(expr: Expr, x: Term, scale: Term, zero: Term | None = None) -> Term:
    dtype = _widest(x, scale)
    steps = cast(ops.Round(cast(x, dtype) / _per_channel(expr, cast(scale, dtype), x)), "float64")
    steps = steps if zero is None else steps + _per_channel(expr, zero, x).astype("float64")
    limits = np.iinfo(expr.dtype or "uint8")
    capped = ops.Minimum(steps, int(limits.max))
    return ops.Where(steps > int(limits.min), capped, int(limits.min)).astype(expr.dtype)  # a NaN becomes the lowest


def _dequantize(expr: Expr, x: Term, scale: Term, zero: Term | None = None) -> Term:
    steps = x if zero is None else x.astype("int64") - _per_channel(expr, zero, x).astype("int64")
    return steps.astype(scale.dtype) * _per_channel(expr, scale, x)


def _blocks(expr: Expr, x: Term) -> Term:
    """DepthToSpace and SpaceToDepth."""
    if expr.block == 1:
        return x
    if not expr.channels_last:
        return images.in_channels_last(expr, x)
    need(expr.mode == "CRD")
    deep = x if expr.kind is ops.DepthToSpace else expr
    channels = deep.shape[3] if deep.shape else None
    need(isinstance(channels, int))
    order = np.arange(channels or 0).reshape(-1, expr.block**2).T.ravel()
    params = {**expr.params, "mode": "DCR"}
    if expr.kind is ops.DepthToSpace:
        return expr.kind(ops.Gather(x, order, axis=3), **params)
    return ops.Gather(expr.kind(x, **params), order.argsort(), axis=3)


def _spatial_axes(x: Term) -> tuple[int, ...]:
    return tuple(range(2, _rank(x)))


_DECOMPOSITIONS: dict[Kind, Callable[..., Any]] = {
    **dict.fromkeys([ops.Add, ops.Maximum, ops.Minimum], _in_pairs),
    ops.Softmax: _softmax,
    ops.LogSoftmax: _at_last_axis,
    **dict.fromkeys([ops.ArgMax, ops.ArgMin], _arg_reduction),
    **dict.fromkeys([ops.LayerNorm, ops.RMSNorm], _layer_norm),
    **dict.fromkeys([ops.DepthToSpace, ops.SpaceToDepth], _blocks),
    **dict.fromkeys([ops.MaxPool, ops.AveragePool], images.pool),
    **dict.fromkeys([ops.Conv, ops.ConvTranspose], images.convolution),
    ops.Dropout: lambda expr, x: ops.Identity(x),
    ops.CastLike: lambda expr, x, like: x.astype(like.dtype),
    ops.Xor: lambda expr, a, b: ops.NotEqual(a, b),
    ops.PRelu: lambda expr, x, slope: ops.Where(x < 0, x * slope, x),
    ops.Selu: lambda expr, x: ops.Elu(x, alpha=expr.alpha) * expr.gamma,
    ops.HardSigmoid: lambda expr, x: ops.Clip(x * expr.alpha + expr.beta, low=0, high=1),
    ops.HardSwish: lambda expr, x: x * (ops.Clip(x + 3, low=0, high=6) / 6),
    ops.Mish: lambda expr, x: x * ops.Tanh(ops.Softplus(x)),
    ops.ConstantOfShape: lambda expr, target: ops.Fill(target, constant(expr.tensor.array.reshape(()))),
    ops.FillLike: lambda expr, x: ops.Fill(ops.Shape(x), constant(expr.number, x.dtype)),
    ops.RandomLike: lambda expr, x: ops.Random(ops.Shape(x), distribution=expr.distribution, to=expr.dtype),
    ops.ReduceL1: lambda expr, x: ops.ReduceSum(abs(x), **expr.params),
    ops.ReduceSumSquare: lambda expr, x: ops.ReduceSum(ops.Square(x), **expr.params),
    ops.GlobalAveragePool: lambda expr, x: ops.ReduceMean(x, axes=_spatial_axes(x), keepdims=True),
    ops.GlobalMaxPool: lambda expr, x: ops.ReduceMax(x, axes=_spatial_axes(x), keepdims=True),
    ops.BatchNorm: _batch_norm,
    ops.BroadcastTo: _broadcast_to,
    ops.Clip: _clip,
    ops.Concat: _concat,
    ops.Dequantize: _dequantize,
    ops.Einsum: _einsum,
    ops.Elu: _elu,
    ops.Flatten: _flatten,
    ops.Gather: _gather,
    ops.Gelu: _gelu,
    ops.Gemm: _gemm,
    ops.InstanceNorm: _instance_norm,
    ops.MatMul: _matmul,
    ops.OneHot: _one_hot,
    ops.Pad: _pad,
    ops.Pow: _power,
    ops.Quantize: _quantize,
    ops.ReduceLogSumExp: _log_sum_exp,
    ops.Reshape: _reshape,
    ops.Resize: images.resize,
    ops.Shape: _shape,
    ops.Slice: _slice,
    ops.Split: _split,
    ops.Squeeze: _squeeze,
    ops.TopK: _top_k,
    ops.Trilu: _trilu,
    ops.Unsqueeze: _unsqueeze,
}

"""Kinds that ONNX lacks, in terms of those that it has. Graphs built in Python need these to be saved."""

from collections.abc import Callable
from itertools import pairwise
from math import pi, sqrt
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.formats import decompositions as shared
from vizopt.formats.decompositions import END, cast, ints
from vizopt.ir import dims, dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Tensor
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Term, constant
from vizopt.ops.inference.strided import MASKS, Pick, Span, entries

_DECOMPOSITIONS: dict[Kind, Callable[..., Any]] = {
    ops.Square: lambda x: x * x,
    ops.Rsqrt: lambda x: ops.Reciprocal(ops.Sqrt(x)),
    ops.SquaredDifference: lambda a, b: ops.Square(a - b),
    ops.NotEqual: lambda a, b: ops.Not(ops.Equal(a, b)),
    ops.IsFinite: lambda x: ops.Not(ops.IsNaN(x) | ops.IsInf(x)),
    ops.Conj: lambda x: ops.Identity(x) if x.dtype in dtypes.PLAIN else None,
    **dict.fromkeys(
        (ops.Forward, ops.Snapshot, ops.StopGradient, ops.PreventGradient, ops.CheckNumerics, ops.Dropout),
        ops.Identity,
    ),
}
"""Each takes the operands and the parameters of its kind, and gives None where it is no help."""

_IN_FLOAT32 = (ops.Erfc, ops.Expm1, ops.Log1p, ops.RMSNorm)


def needs_decomposition(expr: Expr) -> bool:
    if expr.kind is ops.Pad:
        return shared.may_outgrow_axis(expr) or (expr.mode == "wrap" and np.min(expr.pads, initial=0) < 0)
    if expr.kind is ops.FMod:  # onnxruntime 1.30 rounds these to float64 first
        return expr.dtype in ("int64", "uint64")
    if expr.kind is ops.PRelu:  # only the slope may broadcast
        return _may_widen(*expr.args)
    if expr.kind is ops.Pow:  # onnxruntime has no kernel for the other integers
        return expr.args[1].dtype in dtypes.INTEGERS - {"int32", "int64"}
    return expr.kind is ops.BatchNorm and _mixes_float64(*expr.args)


def _mixes_float64(*terms: Term) -> bool:
    """onnxruntime has no BatchNormalization for that."""
    return len({term.dtype == "float64" for term in terms}) > 1


def _may_widen(x: Term, other: Term) -> bool:
    if other.shape is None or x.shape is None:
        return other.shape != ()
    pairs = zip(reversed(x.shape), reversed(other.shape))
    # An `x` of unknown size may be 1 there, but onnxruntime and onnx's checker then both let it pass.
    return len(other.shape) > len(x.shape) or any(size == 1 and wanted != 1 for size, wanted in pairs)


def decomposition(expr: Expr) -> Term | tuple[Term, ...] | None:
    if expr.kind in _IN_FLOAT32 and (precise := shared.in_float32(expr)) is not None:
        return precise
    if expr.kind is ops.Clip:
        return shared.clip_within_dtype(expr)
    if expr.kind is ops.Pad:
        return None if expr.mode == "constant" else shared.pad_by_gathering(expr)
    if (widened := _with_int64(expr)) is not None:
        return widened
    function = _DECOMPOSITIONS.get(expr.kind)
    return function(*expr.args, **expr.params) if function else None


def _of(*kinds: Kind) -> Callable[[Callable[..., Any]], None]:
    return lambda function: _DECOMPOSITIONS.update(dict.fromkeys(kinds, function))


def _int64(term: Term) -> Term:
    if term.dtype == "int64":
        return term
    return term.astype("int64") if term.value is None else constant(term.value.astype(np.int64))


_INDEX_OPERANDS = {
    ops.Reshape: (1,), ops.BroadcastTo: (1,), ops.Tile: (1,), ops.Fill: (0,), ops.ConstantOfShape: (0,),
    ops.Gather: (1,), ops.GatherElements: (1,), ops.GatherND: (1,), ops.ScatterND: (1,), ops.Slice: (1, 2),
}  # fmt: skip


def _with_int64(expr: Expr) -> Term | tuple[Term, ...] | None:
    """ONNX's shapes and indices are int64, as operands and as results."""
    narrow = [i for i in _INDEX_OPERANDS.get(expr.kind, ()) if expr.args[i].dtype != "int64"]
    if narrow:
        return expr.kind(*[_int64(a) if i in narrow else a for i, a in enumerate(expr.args)], **expr.params)
    if expr.kind in (ops.Shape, ops.Size, ops.ArgMax, ops.ArgMin, ops.TopK) and expr.to != "int64":
        *values, indices = Expr.of(expr.kind, expr.args, {**expr.params, "to": "int64"}).outputs
        return (*values, indices.astype(expr.to)) if values else indices.astype(expr.to)
    return None


@_of(ops.Const)
def _(*, tensor: Tensor) -> Term | None:
    if not tensor.is_splat or tensor.dtype not in dtypes.PLAIN:
        return None
    return ops.ConstantOfShape(ints(*tensor.shape), tensor=Tensor.of(tensor.array.flat[:1]))


@_of(ops.Add)
def _(*terms: Term, broadcasts: bool) -> Term | None:
    if len(terms) == 2:
        return None
    return ops.Identity(terms[0]) if len(terms) == 1 else sum(terms[1:], terms[0])


@_of(ops.Expm1)
def _(x: Term) -> Term:
    """Near 0, `exp(x) - 1` would lose every digit."""
    grown = ops.Exp(x)
    return ops.Where(abs(x) < 1.0, ops.Tanh(x * 0.5) * (grown + 1.0), grown - 1.0)


@_of(ops.Log1p)
def _(x: Term) -> Term:
    """The quotient undoes the rounding of `1 + x`."""
    grown = x + 1.0
    corrected = ops.Where(ops.Equal(grown, 1.0), x, ops.Log(grown) * (x / (grown - 1.0)))
    return ops.Where(x < 1.0, corrected, ops.Log(grown))


@_of(ops.Erfc)
def _(x: Term) -> Term:
    """`1 - erf(x)` loses its digits as x grows, just where Laplace's continued fraction converges quickly."""
    start = 1.5
    far = ops.Clip(x, low=start, high=30)  # beyond that it is 0, and the square must not overflow
    square = far * far
    twice, rest = square * 2.0, None
    for n in reversed(range(8)):
        below = twice + (4.0 * n + 1)
        rest = below if rest is None else below - (2.0 * n + 1) * (2 * n + 2) / rest
    return ops.Where(x > start, far * (2 / sqrt(pi)) / rest * ops.Exp(-square), 1.0 - ops.Erf(x))


@_of(ops.Pow)
def _(x: Term, exponent: Term) -> Term | None:
    return x ** _int64(exponent) if exponent.is_integer and exponent.dtype != "int64" else None


@_of(ops.PRelu)
def _(x: Term, slope: Term) -> Term:
    return ops.Where(x < 0, x * slope, x)


@_of(ops.FloorDiv)
def _(a: Term, b: Term) -> Term:
    """Div rounds integers towards zero, which is one too many where its remainder is not that of Mod."""
    quotient = a / b
    if a.is_float:
        return ops.Floor(quotient)
    return quotient - ops.NotEqual(a - quotient * b, a % b).astype(a.dtype)


@_of(ops.TruncateDiv)
def _(a: Term, b: Term) -> Term | None:
    if not a.is_float:
        return None
    quotient = a / b
    return ops.Where(quotient < 0.0, ops.Ceil(quotient), ops.Floor(quotient))


@_of(ops.Mod)
def _(a: Term, b: Term) -> Term:
    rest = ops.FMod(a, b)
    return ops.Where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


@_of(ops.FMod)
def _(a: Term, b: Term) -> Term | None:
    return a - a / b * b if a.is_integer else None


@_of(ops.Relu)
def _(x: Term) -> Term:
    return ops.Maximum(x, 0)


@_of(ops.LeakyRelu)
def _(x: Term, *, alpha: float) -> Term:
    return ops.Where(x < 0, x * alpha, x)


@_of(ops.Where)
def _(condition: Term, a: Term, b: Term) -> Term | None:
    return (condition & a) | (~condition & b) if a.dtype == "bool" else None


@_of(ops.Rank)
def _(x: Term, *, to: str) -> Term:
    return ops.Size(ops.Shape(x), to=to)


@_of(ops.FillLike)
def _(x: Term, *, number: Any) -> Term:
    return ops.Fill(ops.Shape(x), constant(number, x.dtype))


@_of(ops.Random)
def _(target: Term, *, distribution: str, to: str) -> Term:
    return ops.RandomLike(ops.Fill(target, constant(0, to)), distribution=distribution)


@_of(ops.Squeeze)
def _(x: Term, *, axes: Any) -> Term | None:
    return ops.Identity(x) if axes == () else None


@_of(ops.Stack)
def _(*xs: Term, axis: int) -> Term:
    return ops.Concat(*[ops.Unsqueeze(x, axes=[axis]) for x in xs], axis=axis)


@_of(ops.Unstack)
def _(x: Term, *, axis: int, count: int) -> tuple[Term, ...]:
    return tuple(ops.Gather(x, np.int64(i), axis=axis) for i in range(count))


@_of(ops.Split)
def _(x: Term, *, axis: int, sizes: Any, count: int) -> tuple[Term, ...] | None:
    """With a part that takes whatever is left, the later parts are counted from the end."""
    if sizes is None or -1 not in sizes:
        return None
    cuts = [sum(sizes[:i]) if i <= sizes.index(-1) else -sum(sizes[i:]) or END for i in range(count + 1)]
    return tuple(ops.Slice(x, ints(start), ints(end), axes=[axis]) for start, end in pairwise(cuts))


@_of(ops.Reverse)
def _(x: Term, *, axes: Any) -> Term:
    if not axes:
        return ops.Identity(x)
    return ops.Slice(x, ints(*[-1] * len(axes)), ints(*[-END] * len(axes)), axes=axes, steps=[-1] * len(axes))


@_of(ops.Crop)
def _(x: Term, begin: Term, size: Term) -> Term:
    begin, size = _int64(begin), _int64(size)
    if begin.value is not None and size.value is not None:
        return ops.Slice(x, begin, constant(np.where(size.value < 0, END, begin.value + size.value)))
    return ops.Slice(x, begin, ops.Where(size < 0, ints(END), begin + size))


def _around(index: Any) -> Span:
    return Span(index, END if index == -1 else index + 1)


def _is_unspecified(span: Any, size: Dim | None) -> bool:
    starts_inside = span.begin >= -1 or (size is not None and dims.at_least(size, -span.begin))
    return span.stride < 0 and (not starts_inside or span.end in (2**31 - 1, END))


@_of(ops.StridedSlice)
def _(x: Term, begin: Term, end: Term, *, strides: Any, **masks: int) -> Term | None:
    """Slices, then drops the indexed axes, then adds the new ones."""
    if x.rank is None or begin.value is None or end.value is None:
        return None
    index: list[Any] = entries(begin.value.tolist(), end.value.tolist(), strides, [masks[m] for m in MASKS])
    at = index.index(...) if ... in index else len(index)
    index[at : at + 1] = [Span()] * (x.rank - sum(isinstance(entry, Span | Pick) for entry in index))
    by_axis = list(enumerate(entry for entry in index if entry is not None))
    spans: dict[int, Any]
    spans = {a: _around(e.at) if isinstance(e, Pick) else e for a, e in by_axis if e != Span()}
    # Going backwards, a Slice treats a start before the front, and the largest ints as ends, unlike Python.
    # Going forwards through the reversed axis, it does not.
    backwards = [axis for axis, span in spans.items() if _is_unspecified(span, (x.shape or ())[axis])]
    spans |= {axis: Span(-1 - spans[axis].begin, -1 - spans[axis].end, -spans[axis].stride) for axis in backwards}
    result = ops.Reverse(x, axes=backwards) if backwards else x
    if spans:
        starts, ends, steps = zip(*spans.values())
        result = ops.Slice(result, ints(*starts), ints(*ends), axes=list(spans), steps=steps)
    if picked := [axis for axis, entry in by_axis if isinstance(entry, Pick)]:
        result = ops.Squeeze(result, axes=picked)
    kept = [entry for entry in index if not isinstance(entry, Pick)]
    if added := [axis for axis, entry in enumerate(kept) if entry is None]:
        result = ops.Unsqueeze(result, axes=added)
    return ops.Identity(x) if result is x else result


@_of(ops.OneHot)
def _(indices: Term, on: Term, off: Term, *, depth: int, axis: int, wraps: bool) -> Term | None:
    if indices.rank is None:
        return None
    marked = ops.Unsqueeze(_int64(indices), axes=[axis])
    if wraps:
        marked = ops.Where(marked < 0, marked + depth, marked)
    places = np.arange(depth, dtype=np.int64).reshape(-1, *[1] * (indices.rank - axis))
    return ops.Where(ops.Equal(marked, places), on, off)


@_of(ops.ReduceAny)
def _(x: Term, **params: Any) -> Term:
    return ops.ReduceSum(x.astype("int64"), **params) > 0


@_of(ops.ReduceAll)
def _(x: Term, **params: Any) -> Term:
    return ~ops.ReduceAny(~x, **params)


@_of(ops.MatMul)
def _(a: Term, b: Term, *, transpose_a: bool, transpose_b: bool) -> Term | None:
    def flipped(x: Term, is_flipped: bool) -> Term:
        rank = x.rank or 0
        return x.transpose([*range(rank - 2), rank - 1, rank - 2]) if is_flipped and rank > 1 else x

    if not (transpose_a or transpose_b) or a.rank is None or b.rank is None:
        return None
    return flipped(a, transpose_a) @ flipped(b, transpose_b)


def _channels_first(apply: Callable[[Term], Term], x: Term, axis: int) -> Term | None:
    """`apply` with the channels moved from `axis` to axis 1, and back."""
    if x.rank is None or x.rank < 2:
        return None
    perm = [i for i in range(x.rank) if i != axis % x.rank]
    perm.insert(1, axis % x.rank)
    return apply(x.transpose(perm)).transpose(np.argsort(perm))


def _channels_last(kind: Kind) -> Callable[..., Term | None]:
    def decomposed(x: Term, *others: Term, channels_last: bool, **params: Any) -> Term | None:
        return _channels_first(lambda x: kind(x, *others, **params), x, -1) if channels_last else None

    return decomposed


def _convolution(kind: Kind) -> Callable[..., Term | None]:
    def decomposed(x: Term, w: Term, *bias: Term, filters: str, **params: Any) -> Term | None:
        if not filters.startswith("HW"):
            return _channels_last(kind)(x, w, *bias, **params)
        if w.shape is None or not w.type.is_static:
            return None
        rank, shape = len(w.shape), w.shape
        weights: Any = w if w.value is None else w.value
        if filters == "HWIM":
            weights = weights.reshape((*shape[:-2], 1, shape[-2] * shape[-1]))
        return kind(x, weights.transpose([rank - 1, rank - 2, *range(rank - 2)]), *bias, **params)

    return decomposed


_DECOMPOSITIONS |= {k: _channels_last(k) for k in (ops.MaxPool, ops.AveragePool, ops.DepthToSpace, ops.SpaceToDepth)}
_DECOMPOSITIONS |= {kind: _convolution(kind) for kind in (ops.Conv, ops.ConvTranspose)}


@_of(ops.BatchNorm)
def _(x: Term, *statistics: Term, epsilon: float, axis: int) -> Term | None:
    if _mixes_float64(x, *statistics):
        wide = [cast(term, "float64") for term in (x, *statistics)]
        return cast(ops.BatchNorm(*wide, epsilon=epsilon, axis=axis), x.dtype)
    if axis == 1:
        return None
    return _channels_first(lambda x: ops.BatchNorm(x, *statistics, epsilon=epsilon), x, axis)


@_of(ops.RMSNorm)
def _(x: Term, scale: Term, *, axis: int, epsilon: float) -> Term | None:
    if axis >= 0 and x.rank is None:
        return None
    axes = range(axis, 0 if axis < 0 else x.rank or 0)
    return x / ops.Sqrt(ops.ReduceMean(x * x, axes=axes, keepdims=True) + epsilon) * scale

"""Reductions, which sum up whole axes, and their relatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vizopt.ir import dtypes
from vizopt.ir.tensor import Array
from vizopt.ir.types import Shape, Type
from vizopt.ops.core.kind import Kind, check, kind
from vizopt.ops.core.support import (
    canonical_axis,
    highest,
    lowest,
    nan_in,
    narrowed,
    overflow_in,
    per_input_element,
    widened,
)
from vizopt.ops.inference.operands import axes_in

__all__ = [
    "ArgMax", "ArgMin", "CumSum", "ReduceAll", "ReduceAny", "ReduceL1", "ReduceL2", "ReduceLogSumExp",
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare",
]  # fmt: skip

Axes = tuple[int, ...]


def reduced_axes(axes: Axes | int | None, rank: int) -> Axes:
    """The axes that a reduction sums up: counted from the front, and sorted."""
    return tuple(range(rank) if axes is None else sorted(axes_in(axes, rank)))


def _reduced(shape: Shape | None, axes: Axes | None, keepdims: bool) -> Shape | None:
    if shape is None:
        return () if axes is None and not keepdims else None
    gone = reduced_axes(axes, len(shape))
    return tuple(1 if i in gone else size for i, size in enumerate(shape) if keepdims or i not in gone)


def _canonical_axes(x: Type, *, axes: Axes | int | None, keepdims: bool) -> dict[str, Any]:
    if axes is not None and x.rank is not None:
        axes = reduced_axes(axes, x.rank)
    return {"axes": (axes,) if isinstance(axes, int) else axes, "keepdims": bool(keepdims)}


def _reduction(
    name: str, doc: str, reduce: Callable[..., Any], *, flops: int = 1, takes: str = "numbers", **traits: Any
) -> Kind:
    """`reduce` is called like `numpy.sum`. `takes` is "numbers", "booleans" or "either"."""

    def infer(x: Type, *, axes: Axes | None = None, keepdims: bool = False) -> Type:
        if x.dtype is not None:
            given = "booleans" if x.dtype == "bool" else "numbers"
            check(
                takes in (given, "either") and x.dtype not in ("string", "sequence"),
                f"it cannot take {x.dtype}",
            )
        return Type(x.dtype, _reduced(x.shape, axes, keepdims))

    def run(x: Array, *, axes: Axes | None, keepdims: bool) -> Array:
        return narrowed(reduce(widened(x), axis=axes, keepdims=keepdims), x)

    def find_unspecified(x: Array, *, axes: Axes | None, keepdims: bool) -> str | None:
        if takes != "numbers":
            return nan_in(x)
        if reduce is _mean and not x.size:
            return "runtimes disagree on the mean of nothing"
        if x.dtype.kind not in "iu":
            return None
        on_the_way: Any = {_mean: np.sum, _length: _sum_square}.get(reduce, reduce)
        return overflow_in(on_the_way(np.abs(x.astype(np.float64)), axis=axes, keepdims=keepdims), x)

    doc += " `axes=None` means every axis, and `axes=()` none."
    traits |= {"normalize": _canonical_axes, "count_flops": per_input_element(flops), "exact": takes != "numbers"}
    return Kind(name, infer, doc, "reduce", run=run, find_unspecified=find_unspecified, **traits)


def _mean(x: Array, **where: Any) -> Any:
    total = x.sum(**where)
    count = x.size // max(total.size, 1)
    if x.dtype.kind in "iu":  # rounds towards zero
        return np.sign(total) * (np.abs(total) // max(count, 1))
    return total / count


def _max(x: Array, **where: Any) -> Any:
    return x.max(**where, initial=lowest(x.dtype))


def _min(x: Array, **where: Any) -> Any:
    return x.min(**where, initial=highest(x.dtype))


def _sum_square(x: Array, **where: Any) -> Any:
    return np.square(x).sum(**where)


def _length(x: Array, **where: Any) -> Any:
    return np.sqrt(_sum_square(x, **where))


def _log_sum_exp(x: Array, *, axis: Axes | None, keepdims: bool) -> Any:
    x = x.astype(np.float64) if x.dtype.kind in "iu" else x
    top = _max(x, axis=axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)  # keeps exp from overflowing
    result = np.log(np.exp(x - shift).sum(axis, keepdims=True)) + shift
    return result if keepdims else result.squeeze(axis)


ReduceSum = _reduction("ReduceSum", "The sum.", np.sum, keeps_nonnegative=True)
ReduceMean = _reduction("ReduceMean", "The mean. That of integers rounds towards zero.", _mean, keeps_nonnegative=True)
ReduceProd = _reduction("ReduceProd", "The product.", np.prod)
ReduceMax = _reduction("ReduceMax", "The largest element.", _max, takes="either")
ReduceMin = _reduction("ReduceMin", "The smallest element.", _min, takes="either")
ReduceAll = _reduction("ReduceAll", "Is every element true?", np.all, takes="booleans")
ReduceAny = _reduction("ReduceAny", "Is any element true?", np.any, takes="booleans")
ReduceL1 = _reduction("ReduceL1", "The sum of magnitudes.", lambda x, **where: abs(x).sum(**where), flops=2)
ReduceL2 = _reduction("ReduceL2", "The Euclidean length.", _length, flops=2)
ReduceSumSquare = _reduction("ReduceSumSquare", "The sum of squares.", _sum_square, flops=2)
ReduceLogSumExp = _reduction("ReduceLogSumExp", "log(sum(exp(x))).", _log_sum_exp, flops=4)

REDUCTIONS = (
    ReduceSum, ReduceMean, ReduceProd, ReduceMax, ReduceMin, ReduceAll, ReduceAny, ReduceL1, ReduceL2,
    ReduceSumSquare, ReduceLogSumExp,
)  # fmt: skip


def _over_dimensions(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def run(x: Type, *, axes: Axes | None, keepdims: bool) -> Array | None:
        if x.contents is None or None in x.contents:
            return None
        return np.asarray(reduce(np.array(x.contents, object).reshape(x.shape or ()), axes), object)

    return run


ReduceSum.symbolic(_over_dimensions(np.sum))
ReduceProd.symbolic(_over_dimensions(np.prod))


def _arg_reduction(name: str, doc: str, find: Callable[..., Any]) -> Kind:
    def infer(x: Type, *, axis: int = 0, keepdims: bool = False, to: str = "int64", last: bool = False) -> Type:
        check(to in dtypes.INTEGERS, f"indices are integers, not {to}")
        return Type(to, _reduced(x.shape, (axis,), keepdims))

    def run(x: Array, *, axis: int, keepdims: bool, to: str, last: bool) -> Array:
        found = find(widened(np.flip(x, axis) if last else x), axis, keepdims=bool(keepdims))
        return np.asarray(x.shape[axis] - 1 - found if last else found).astype(dtypes.to_numpy(to))

    doc += " Of several that are equal it is the first, unless `last` is set."
    traits: dict[str, Any] = {"normalize": canonical_axis, "count_flops": per_input_element(1)}
    return Kind(name, infer, doc, "reduce", exact=True, run=run, find_unspecified=nan_in, **traits)


ArgMax = _arg_reduction("ArgMax", "The index of the largest element along `axis`.", np.argmax)
ArgMin = _arg_reduction("ArgMin", "The index of the smallest element along `axis`.", np.argmin)


@kind("reduce", normalize=canonical_axis, count_flops=per_input_element(1))
def CumSum(x: Type, *, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Type:
    """Running totals along `axis`. An `exclusive` total leaves out its own element."""
    return x.plain


@CumSum.kernel
def _(x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    totals = np.moveaxis(widened(x), axis, 0)[order].cumsum(0)
    if exclusive:
        totals = np.concatenate([np.zeros_like(totals[:1]), totals[:-1]])
    return narrowed(np.moveaxis(totals[order], 0, axis), x)

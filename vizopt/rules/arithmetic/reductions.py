"""Sums, means and maxima over whole axes."""

import numpy as np

from vizopt import ops
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, require
from vizopt.engine.rule import EXACT, ROUNDING, rule
from vizopt.engine.value import Value
from vizopt.ir import dims, dtypes
from vizopt.ir.types import f32, i32, same_shape
from vizopt.ops import (
    ArgMax,
    ArgMin,
    Exp,
    MaxPool,
    Neg,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceSum,
    Relu,
    Squeeze,
    Tanh,
    Unsqueeze,
)
from vizopt.ops.core.term import Term
from vizopt.ops.reduce import REDUCTIONS, reduced_axes
from vizopt.rules.helpers.facts import require_unfused, require_unshared

x, y = symbols("x y")

_COMBINING = (ReduceSum, ReduceMean, ops.ReduceProd, ReduceMax, ReduceMin, ops.ReduceAll, ops.ReduceAny)
"""They only combine elements. The others first apply a function to each."""


def _axes(reduction: Value) -> tuple[int, ...] | None:
    rank = reduction.args[0].rank
    return None if rank is None else reduced_axes(reduction.axes, rank)


@rule(*_COMBINING, numerics=EXACT, summary="idle {op} removed")
def remove_noop_reduction(reduction: Value) -> Proposal:
    """ReduceSum(x, axes of size 1) -> x: the sum, mean or maximum of one element is that element. At most the axes
    have to go."""
    (source,), axes = reduction.args, _axes(reduction)
    if reduction.axes == () or axes == ():
        return source
    if axes is None or source.shape is None or any(source.shape[axis] != 1 for axis in axes):
        return None
    return source if reduction.keepdims else Squeeze(source, axes=axes)


remove_noop_reduction.example(Exp(ReduceSum(x, axes=[0], keepdims=True)), becomes=Exp(x), inputs=f32(1, 3))
remove_noop_reduction.example(ReduceMax(x, axes=[0]), becomes=Squeeze(x, axes=[0]), inputs=f32(1, 3))


@rule(*_COMBINING, numerics=ROUNDING, summary="{op} pair merged")
def merge_reductions(outer: Value) -> Proposal:
    """ReduceSum(ReduceSum(x, a), b) -> ReduceSum(x, a and b): a sum of sums is one sum, as a maximum of maxima is
    one maximum."""
    (inner,) = outer.args
    if inner.kind is not outer.kind or (first := _axes(inner)) is None or (second := _axes(outer)) is None:
        return None
    (source,) = inner.args
    require(outer.kind is not ReduceMean or outer.is_float, "a mean of integers is rounded at each step")
    require_unshared(inner)
    left = [axis for axis in range(source.rank or 0) if inner.keepdims or axis not in first]
    axes = sorted({*first, *(left[axis] for axis in second)})
    require(not axes or axes[-1] - axes[0] < len(axes), "runtimes are slower at axes that are not neighbours")
    merged = outer.op(source, axes=axes)
    require(merged.rank == outer.rank, "one keeps its axes and the other drops them")
    return merged


_rows = ReduceSum(x, axes=[0])
merge_reductions.example(ReduceSum(_rows, axes=[0]), becomes=ReduceSum(x, axes=[0, 1]), inputs=f32(2, 3, 4))
merge_reductions.example(ReduceSum(_rows, axes=[1]), declines="not neighbours", inputs=f32(2, 3, 4))
merge_reductions.example(ReduceMean(ReduceMean(x, axes=[0])), declines="rounded", inputs=i32(2, 3))
merge_reductions.example((ReduceSum(_rows), _rows), declines="needed elsewhere")
merge_reductions.example(ReduceSum(_rows, keepdims=True), declines="keeps its axes")


@rule(ops.Reshape, Squeeze, Unsqueeze, ops.Flatten, numerics=EXACT, summary="{op} after a reduction removed")
def absorb_reduced_axes(reshape: Value) -> Proposal:
    """Unsqueeze(Reduce(x, a), a) -> Reduce(x, a, keepdims): a reduction can itself keep its axes at size 1, or drop
    them."""
    reduction = reshape.args[0]
    if reduction.kind not in (*REDUCTIONS, ArgMax, ArgMin):
        return None
    other_way = reduction.op(*reduction.args, keepdims=not reduction.keepdims)
    if not same_shape(other_way.type, reshape.type):
        return None
    require_unshared(reduction)
    return other_way


absorb_reduced_axes.example(Unsqueeze(_rows, axes=[0]), becomes=ReduceSum(x, axes=[0], keepdims=True))
absorb_reduced_axes.example(Squeeze(ReduceMax(x, axes=[1], keepdims=True)), becomes=ReduceMax(x, axes=[1]))
absorb_reduced_axes.example((Unsqueeze(_rows, axes=[0]), _rows), declines="needed elsewhere")


@rule(ReduceMax, ReduceMin, numerics=ROUNDING, summary="function applied after {op}")
def reduce_before_monotone(extreme: Value) -> Proposal:
    """ReduceMax(f(x)) -> f(ReduceMax(x)): a function that never falls keeps the largest element largest, so it is
    needed for that one only. One that never rises makes the smallest the largest."""
    (function,) = extreme.args
    if not function.kind.slope or not function.is_float:
        return None
    shape, axes = function.shape, _axes(extreme)
    is_filled = shape is not None and all(dims.at_least(shape[axis], 1) for axis in axes or ())
    require(is_filled, "an axis may be empty, and f would change the infinity that stands for no elements")
    require_unshared(function)
    require_unfused(function)
    kind = extreme.kind if function.kind.slope > 0 else ReduceMin if extreme.kind is ReduceMax else ReduceMax
    return function.op(kind(*function.args, **extreme.params))


_power = Exp(x)
reduce_before_monotone.example(ReduceMax(Exp(x), axes=[1]), becomes=Exp(ReduceMax(x, axes=[1])))
reduce_before_monotone.example(ReduceMax(-x, axes=[1]), becomes=-ReduceMin(x, axes=[1]))
reduce_before_monotone.example(ReduceMax(Exp(x)), declines="may be empty", inputs=f32("batch", 3))
reduce_before_monotone.example((ReduceMax(_power), _power), declines="needed elsewhere")
reduce_before_monotone.example(ReduceMax(Relu(x @ y)), declines="for free", inputs=f32(2, 2))


def _settles(function: Value) -> bool:
    """Does it give the same for -inf as for the lowest finite float, or leave both as they are?"""
    infinity, zero = np.array([-np.inf, 0], dtypes.to_numpy(str(function.dtype)))
    lowest = np.nextafter(infinity, zero)
    ((at_infinity, at_lowest),) = function.kind.compute([np.array([infinity, lowest])], function.params)
    return bool(at_lowest == max(at_infinity, lowest))


@rule(MaxPool, numerics=ROUNDING, summary="function applied after {op}")
def pool_before_monotone(pool: Value) -> Proposal:
    """MaxPool(f(x)) -> f(MaxPool(x)): a function that never falls keeps the largest element of each window largest,
    and fewer elements are left after the pool."""
    (function,) = pool.args
    if function.kind.slope <= 0 or not function.is_float:
        return None
    require(max(pool.strides) > 1, "the pool leaves about as many elements as it reads")
    is_padded = isinstance(pool.pads, str) or any(map(any, pool.pads))
    overhangs = not isinstance(pool.pads, str) and any(max(pair) >= n for pair, n in zip(pool.pads, pool.window))
    may_miss = pool.ceil_mode or overhangs or (is_padded and max(pool.dilations) > 1)
    require(not may_miss, "a window may hold nothing but padding")
    require(_settles(function), f"a pool makes the lowest finite float of -inf, and {function} tells the two apart")
    require_unshared(function)
    require_unfused(function)
    return function.op(pool.op(*function.args))


def _pool(image: Term, **params: object) -> Term:
    return MaxPool(image, **{"window": (2, 2), "strides": (2, 2), **params})


_image = f32(1, 1, 4, 4)
pool_before_monotone.example(_pool(Tanh(x)), becomes=Tanh(_pool(x)), inputs=_image)
pool_before_monotone.example(_pool(Tanh(x), strides=(1, 1)), declines="as many elements", inputs=_image)
pool_before_monotone.example(_pool(Tanh(x), pads=((2, 0), (0, 0))), declines="but padding", inputs=_image)
pool_before_monotone.example(_pool(ops.Asinh(x)), declines="tells the two apart", inputs=_image)
pool_before_monotone.example((_pool(_power), _power), declines="needed elsewhere", inputs=_image)
pool_before_monotone.example(
    _pool(Relu(ops.Conv(x, y))), declines="for free", inputs={"x": _image, "y": f32(1, 1, 1, 1)}
)


@rule(ArgMax, ArgMin, numerics=EXACT)
def search_the_other_way(search: Value) -> Proposal:
    """ArgMax(-x) -> ArgMin(x): negation reverses the order, and makes no two numbers equal that were not."""
    (negation,) = search.args
    if negation.kind is not Neg:
        return None
    require(negation.is_float, "the most negative integer is its own negation")
    return (ArgMin if search.kind is ArgMax else ArgMax)(*negation.args, **search.params)


search_the_other_way.example(ArgMax(-x, axis=1), becomes=ArgMin(x, axis=1))
search_the_other_way.example(ArgMax(-x, axis=1), declines="most negative", inputs=i32(2, 3))

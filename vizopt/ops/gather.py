"""Kinds that pick, place or produce elements by index."""

from typing import Any

import numpy as np

from vizopt.ir import dims, dtypes
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.budget import elements_of
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import (
    along,
    canonical_axis,
    check_indices,
    dtype_of,
    nan_in,
    no_flops,
    per_input_element,
    same_size,
    widened,
)
from vizopt.ops.inference.operands import axis_in

__all__ = ["Gather", "GatherElements", "GatherND", "NonZero", "OneHot", "ScatterND", "TopK"]


@kind("layout", moves_data=True, picks=True)
def Gather(x: Type, indices: Type, *, axis: int = 0, batch_dims: int = 0) -> Type:
    """Picks slices along `axis`. The first `batch_dims` axes of both operands are walked together."""
    check_indices(indices)
    if x.shape is None or indices.shape is None:
        return Type(x.dtype)
    axis = axis_in(axis, len(x.shape))
    check(0 <= batch_dims <= min(axis, len(indices.shape)), f"batch_dims={batch_dims} is out of range")
    batch = [same_size(a, b, "the batch sizes") for a, b in zip(x.shape[:batch_dims], indices.shape)]
    before, after = x.shape[batch_dims:axis], x.shape[axis + 1 :]
    return Type(x.dtype, (*batch, *before, *indices.shape[batch_dims:], *after))


@Gather.canonical
def _(x: Type, indices: Type, *, axis: int, batch_dims: int) -> dict[str, Any]:
    if batch_dims < 0 and indices.rank is not None:
        check(batch_dims >= -indices.rank, f"batch_dims={batch_dims} is out of range")
        batch_dims += indices.rank
    return {**canonical_axis(x, axis=axis), "batch_dims": batch_dims}


@Gather.kernel
def _(x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    axis = axis_in(axis, x.ndim)
    leading: list[Any] = [slice(None)] * axis
    if batch_dims:
        batch_dims += indices.ndim if batch_dims < 0 else 0
        indices = np.expand_dims(indices, tuple(range(batch_dims, axis)))
        leading = _positions(x.shape[:axis], indices.ndim)
    return x[*leading, indices, ...]


def _positions(sizes: tuple[int, ...], rank: int) -> list[Array]:
    """Index arrays that walk the leading axes of a tensor of this rank."""
    return [along(np.arange(size), axis, rank) for axis, size in enumerate(sizes)]


@kind("layout", moves_data=True, picks=True, normalize=canonical_axis)
def GatherElements(x: Type, indices: Type, *, axis: int = 0) -> Type:
    """Picks one element per index: the index gives its place on `axis`, and its own position the rest."""
    check_indices(indices)
    check(x.rank is None or indices.rank in (None, x.rank), "the operands must have the same rank")
    return Type(x.dtype, indices.shape)


@GatherElements.kernel
def _(x: Array, indices: Array, *, axis: int) -> Array:
    places = _positions(indices.shape, indices.ndim)
    places[axis] = indices
    return x[tuple(places)]


@kind("layout", moves_data=True, picks=True)
def GatherND(x: Type, indices: Type, *, batch_dims: int = 0) -> Type:
    """Picks slices. The last axis of `indices` holds the leading coordinates of each."""
    check_indices(indices)
    if x.shape is None or indices.shape is None:
        return Type(x.dtype)
    check(0 <= batch_dims < len(indices.shape), f"the indices need more than {batch_dims} axes")
    *outer, depth = indices.shape
    if not isinstance(depth, int):
        return Type(x.dtype)
    check(batch_dims + depth <= len(x.shape), f"{depth} coordinates are too many for rank {x.rank}")
    return Type(x.dtype, (*outer, *x.shape[batch_dims + depth :]))


@GatherND.kernel
def _(x: Array, indices: Array, *, batch_dims: int) -> Array:
    outer = indices.shape[:-1]
    # A leading axis of one, indexed by zeros, gives the right shape even when there are no coordinates.
    places = [np.zeros(outer, np.intp), *_positions(outer[:batch_dims], len(outer))]
    return x[np.newaxis][(*places, *np.moveaxis(indices, -1, 0), ...)]


@kind("layout", moves_data=True)
def ScatterND(x: Type, indices: Type, updates: Type) -> Type:
    """`x` with `updates` written over the slices that GatherND would pick."""
    picked = GatherND.infer(x, indices).shape
    if picked is not None and updates.shape is not None:
        check(len(picked) == updates.rank, f"the updates must have rank {len(picked)}")
        for a, b in zip(picked, updates.shape):
            same_size(a, b, "the sizes of the indexed slices and of the updates")
    return Type(dtype_of(x, updates), x.shape)


@ScatterND.kernel
def _(x: Array, indices: Array, updates: Array) -> Array:
    result = x.astype(np.result_type(x, updates))  # in inference, either may hold unknown elements
    result[np.newaxis][(np.zeros(indices.shape[:-1], np.intp), *np.moveaxis(indices, -1, 0), ...)] = updates
    return result


@kind("layout", exact=True, count_flops=no_flops)
def OneHot(indices: Type, on: Type, off: Type, *, depth: int, axis: int = -1, wraps: bool = True) -> Type:
    """Adds an axis of size `depth` that holds `on` at each index and `off` elsewhere.

    With `wraps`, a negative index counts from the end; without, it marks nothing.
    """
    check(isinstance(depth, int) and depth >= 0, f"the depth must be 0 or more, not {depth}")
    check(not on.rank and not off.rank, "`on` and `off` must be scalars")
    dtype = dtype_of(on, off)
    if indices.shape is None:
        return Type(dtype)
    axis = axis_in(axis, len(indices.shape) + 1)
    return Type(dtype, (*indices.shape[:axis], depth, *indices.shape[axis:]))


@OneHot.canonical
def _(indices: Type, on: Type, off: Type, *, axis: int, **params: Any) -> dict[str, Any]:
    return {} if indices.rank is None else {"axis": axis_in(axis, indices.rank + 1)}


@OneHot.kernel
def _(indices: Array, on: Array, off: Array, *, depth: int, axis: int, wraps: bool) -> Array:
    marked = np.expand_dims(indices.astype(np.int64), axis)
    if wraps:
        marked = np.where(marked < 0, marked + depth, marked)
    return np.where(marked == along(np.arange(depth), axis, marked.ndim), on, off)


@kind("reduce", normalize=canonical_axis, find_unspecified=nan_in, count_flops=per_input_element(1), exact=True)
def TopK(x: Type, *, k: int, axis: int = -1, largest: bool = True, to: str = "int64") -> list[Type]:
    """The `k` largest or smallest elements along `axis`, sorted, and their indices. Ties keep their order."""
    check(isinstance(k, int) and k >= 0, f"k must be 0 or more, not {k}")
    if x.shape is None:
        return [Type(x.dtype), Type(to)]
    axis = axis_in(axis, len(x.shape))
    size = x.shape[axis]
    check(size is None or not dims.at_least(k - 1, size), f"axis {axis} has fewer than {k} elements")
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    return [Type(x.dtype, shape), Type(to, shape)]


@TopK.kernel
def _(x: Array, *, k: int, axis: int, largest: bool, to: str) -> list[Array]:
    keys = widened(x)
    if largest:  # negating would overflow integers, so sort the reversed axis and reverse the answer
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(keys, axis, kind="stable")
    first = order.take(np.arange(k), axis)
    return [np.take_along_axis(x, first, axis), first.astype(dtypes.to_numpy(to))]


@kind("layout", count_flops=per_input_element(1), exact=True)
def NonZero(x: Type) -> Type:
    """The coordinates of the elements that are not zero: one row per axis, one column per element."""
    return Type("int64", (x.rank or None, None))  # runtimes disagree on the rows for a scalar


@NonZero.scratch
def _(result: Type, x: Type) -> int:
    return (x.rank or 1) * elements_of(x)


@NonZero.unspecified
def _(x: Array) -> str | None:
    return None if x.ndim else "runtimes disagree on the coordinates in a scalar"


@NonZero.kernel
def _(x: Array) -> Array:
    return np.array(np.atleast_1d(x).nonzero(), np.int64)

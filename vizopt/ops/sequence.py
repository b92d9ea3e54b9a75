"""Sequences: lists of tensors, as exporters write `torch.split`. Kernels see tuples of arrays."""

from typing import Any

import numpy as np

from vizopt.ir.tensor import Array
from vizopt.ir.types import UNKNOWN, Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import canonical_axis, dtype_of, no_flops, same_size
from vizopt.ops.inference.operands import axis_in, shared_dim

__all__ = ["ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceLength", "SplitToSequence"]

MAX_ITEMS = 1024
"""Inference lists the members of sequences up to this length."""

Sizes = int | tuple[int, ...] | None


def _members(sequence: Type) -> tuple[Type, ...] | None:
    check(sequence.dtype in (None, "sequence"), f"it takes a sequence, not {sequence}")
    return sequence.items


def _parts(length: int, sizes: Sizes) -> tuple[int, ...]:
    if isinstance(sizes, tuple):
        check(sum(sizes) == length, f"the sizes {list(sizes)} do not add up to {length}")
        return sizes
    step = sizes or 1
    return tuple(min(step, length - start) for start in range(0, length, step))


@kind("layout", normalize=canonical_axis, exact=True, count_flops=no_flops)
def SplitToSequence(x: Type, *, axis: int = 0, sizes: Sizes = None, keepdims: bool = True) -> Type:
    """Cuts `x` into parts of the given sizes, or all of one size with a smaller last part.

    Without `sizes` the parts are single slices, which lose the axis unless `keepdims` is set.
    """
    valid = min(sizes, default=0) >= 0 if isinstance(sizes, tuple) else sizes is None or sizes > 0
    check(valid, f"it cannot make parts of size {sizes}")
    if x.shape is None:
        return Type("sequence")
    axis = axis_in(axis, len(x.shape))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if isinstance(sizes, tuple):
        same_size(length, sum(sizes), "the length of the axis and the sum of the sizes")
        parts = sizes
    elif isinstance(length, int) and length <= MAX_ITEMS * (sizes or 1):
        parts = _parts(length, sizes)
    else:
        return Type("sequence")
    keeps_axis = keepdims or sizes is not None
    shapes = [(*before, part, *after) if keeps_axis else (*before, *after) for part in parts]
    return Type("sequence", items=tuple(Type(x.dtype, shape) for shape in shapes))


@SplitToSequence.kernel
def _(x: Array, *, axis: int, sizes: Sizes, keepdims: bool) -> tuple[Array, ...]:
    ends = np.cumsum(_parts(x.shape[axis], sizes), dtype=np.intp)
    parts = np.split(x, ends, axis)[:-1]
    return tuple(part if keepdims or sizes is not None else part.squeeze(axis) for part in parts)


@kind("layout", exact=True, count_flops=no_flops, aliases=True)
def SequenceAt(sequence: Type, *, index: int) -> Type:
    """One member of a sequence. A negative index counts from the end."""
    members = _members(sequence)
    if members is None:
        return UNKNOWN
    check(-len(members) <= index < len(members), f"a sequence of {len(members)} has no member {index}")
    return members[index]


@SequenceAt.kernel
def _(sequence: tuple[Array, ...], *, index: int) -> Array:
    return sequence[index]


@kind("layout", run=lambda *xs: xs, exact=True, count_flops=no_flops, aliases=True)
def SequenceConstruct(*xs: Type) -> Type:
    """The sequence of its operands, whose shapes may differ."""
    dtype_of(*xs)
    return Type("sequence", items=xs)


@kind("layout", run=lambda sequence: np.int64(len(sequence)), exact=True, count_flops=no_flops, typed_operands=(0,))
def SequenceLength(sequence: Type) -> Type:
    """The number of members of a sequence."""
    members = _members(sequence)
    return Type("int64", ()).holding([None if members is None else len(members)])


@kind("layout", exact=True, count_flops=no_flops)
def ConcatFromSequence(sequence: Type, *, axis: int, new_axis: bool = False) -> Type:
    """Joins the members of a sequence along `axis`, or stacks them there with `new_axis`."""
    members = _members(sequence)
    if members is None:
        return UNKNOWN
    check(members, "the sequence is empty")
    dtype = dtype_of(*members)
    shapes = [member.shape for member in members if member.shape is not None]
    if len(shapes) < len(members):
        return Type(dtype)
    check(len(set(map(len, shapes))) == 1, "the members must have the same rank")
    axis = axis_in(axis, len(shapes[0]) + new_axis)
    if new_axis:
        shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes]
    return Type(dtype, tuple(_joined(sizes, i == axis) for i, sizes in enumerate(zip(*shapes))))


def _joined(sizes: tuple[Any, ...], adds: bool) -> Any:
    if not adds:
        return shared_dim(sizes)
    return None if None in sizes else sum(sizes)


@ConcatFromSequence.kernel
def _(sequence: tuple[Array, ...], *, axis: int, new_axis: bool) -> Array:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)

"""Three ways to cut a box out of a tensor, and Python's `x[...]`."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from vizopt.errors import ShapeError
from vizopt.ir import dims
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.term import Term
from vizopt.ops.inference.operands import axes_in, vector
from vizopt.ops.inference.strided import MASKS, Pick, Span, entries, span_length, strided_slice

__all__ = ["Crop", "Slice", "StridedSlice"]

Ints = tuple[int, ...]


def _bounds(operand: Type, role: str, count: int) -> Sequence[Dim | None]:
    elements = vector(operand, role)
    check(elements is None or len(elements) == count, f"{role} must have {count} elements, but is {operand}")
    return (None,) * count if elements is None else elements


@kind("layout", moves_data=True, picks=True)
def Slice(x: Type, starts: Type, ends: Type, *, axes: Ints | None = None, steps: Ints | None = None) -> Type:
    """`starts[i]:ends[i]:steps[i]` along `axes[i]`, as in ONNX. The axes default to the first ones."""
    if x.shape is None:
        return Type(x.dtype)
    if axes is None or steps is None:
        return Type(x.dtype, (None,) * len(x.shape))
    check(len(steps) == len(axes) and 0 not in steps, f"each of {len(axes)} axes needs a step other than 0")
    shape = list(x.shape)
    bounds = _bounds(starts, "`starts`", len(axes)), _bounds(ends, "`ends`", len(axes))
    for axis, start, end, step in zip(axes, *bounds, steps):
        shape[axis] = span_length(shape[axis], Span(_within(start, shape[axis], step), end, step))
    return Type(x.dtype, tuple(shape))


def _within(start: Any, size: Dim | None, step: int) -> Any:
    """Going backwards from before the front, ONNX starts at element 0, where Python takes nothing."""
    if step > 0 or start is None or start == -1 or dims.is_nonnegative(start):
        return start
    return dims.maximum(start + size, 0) if size is not None and dims.is_nonnegative(-1 - start) else None


@Slice.canonical
def _(x: Type, starts: Type, ends: Type, *, axes: Ints | None, steps: Ints | None) -> dict[str, Any]:
    lists = (axes, steps, vector(starts, "`starts`"), vector(ends, "`ends`"))
    count = next((len(items) for items in lists if items is not None), None)
    if count is None:
        return {}
    # The axes stay in their order, which is that of the operands' elements.
    return {"axes": axes_in(range(count) if axes is None else axes, x.rank), "steps": steps or (1,) * count}


@Slice.kernel
def _(x: Array, starts: Array, ends: Array, *, axes: Ints | None, steps: Ints | None) -> Array:
    index: list[Any] = [slice(None)] * x.ndim
    axes, steps = axes or tuple(range(starts.size)), steps or (1,) * starts.size
    for axis, start, end, step in zip(axes, starts.flat, ends.flat, steps, strict=True):
        index[axis] = slice(_within(int(start), x.shape[axis], step), int(end), step)
    return x[(*index, ...)]


@Slice.captioned
def _(*, axes: Ints | None, steps: Ints | None) -> str:
    parts = [f"axes={list(axes)}"] if axes is not None else []
    return ", ".join(parts + ([f"steps={list(steps)}"] if steps and set(steps) != {1} else []))


@kind("layout", moves_data=True, picks=True)
def Crop(x: Type, begin: Type, size: Type) -> Type:
    """`size[i]` elements from `begin[i]` on, along every axis. A size of -1 takes all that remain."""
    shape = x.shape
    if shape is None:
        listed = vector(size, "`size`")
        if listed is None:
            return Type(x.dtype)
        shape = (None,) * len(listed)
    bounds = _bounds(begin, "`begin`", len(shape)), _bounds(size, "`size`", len(shape))
    return Type(x.dtype, tuple(map(_cropped, range(len(shape)), shape, *bounds)))


def _cropped(axis: int, whole: Any, begin: Any, size: Any) -> Any:
    rest = None if whole is None or begin is None else whole - begin
    length = rest if size == -1 else size
    for margin in (begin, length, None if rest is None or length is None else rest - length):
        if isinstance(margin, int) and margin < 0:
            raise ShapeError(f"{size} elements from {begin} on do not fit axis {axis}, which has {whole}")
    is_sure = size == -1 or size is None or size in (whole, rest) or dims.is_nonnegative(size)
    return length if is_sure else None  # a formula may turn out to be -1


@Crop.kernel
def _(x: Array, begin: Array, size: Array) -> Array:
    index: list[Any] = []
    for axis, (whole, start, count) in enumerate(zip(x.shape, begin.flat, size.flat, strict=True)):
        index.append(slice(int(start), int(start) + _cropped(axis, whole, int(start), int(count))))
    return x[(*index, ...)]


@kind("layout", moves_data=True, picks=True)
def StridedSlice(
    x: Type,
    begin: Type,
    end: Type,
    *,
    strides: Ints,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Type:
    """Python's `x[...]`, as TensorFlow writes it. `vizopt.strided_slice` explains the masks."""
    bounds = vector(begin, "`begin`"), vector(end, "`end`")
    if x.shape is None:
        return Type(x.dtype)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return Type(x.dtype, strided_slice(x.shape, *bounds, strides, *masks).final_shape)


@StridedSlice.kernel
def _(x: Array, begin: Array, end: Array, *, strides: Ints, **masks: int) -> Array:
    def item(entry: Any) -> Any:
        if isinstance(entry, Span):
            return slice(*[int(bound) for bound in entry])  # type: ignore[arg-type]
        return int(entry.at) if isinstance(entry, Pick) else entry  # type: ignore[arg-type]

    index = [item(entry) for entry in entries(begin.flat, end.flat, strides, [masks[m] for m in MASKS])]
    return x[tuple(index if ... in index else [*index, ...])]  # with an ellipsis, a scalar stays an array


@StridedSlice.captioned
def _(*, strides: Ints, **masks: int) -> str:
    return f"[{index_text(['i'] * len(strides), ['j'] * len(strides), strides, masks)}]"


def index_text(begin: Iterable[Any] | None, end: Iterable[Any] | None, strides: Ints, masks: Mapping[str, Any]) -> str:
    """A strided slice as Python writes it: "1:, ::2". `masks` may be all of its parameters."""
    bits = [masks.get(name, 0) for name in MASKS]

    def bound(value: Any, is_open: int = False) -> str:
        return "" if is_open else "?" if value is None else str(value)

    def text(i: int, entry: Any) -> str:
        if isinstance(entry, Span):
            step = "" if entry.stride == 1 else f":{entry.stride}"
            return f"{bound(entry.begin, bits[0] >> i & 1)}:{bound(entry.end, bits[1] >> i & 1)}{step}"
        return bound(entry.at) if isinstance(entry, Pick) else "None" if entry is None else "..."

    return ", ".join(text(i, entry) for i, entry in enumerate(entries(begin, end, strides, bits)))


def subscript(term: Term, index: Any) -> Term:
    """`term[index]`, for an index made of ints, slices, `None` and `...`."""
    rows = []
    masks = dict.fromkeys(MASKS, 0)
    for i, item in enumerate(index if isinstance(index, tuple) else (index,)):
        if isinstance(item, slice):
            row = (item.start, item.stop, item.step)
            flags = {"begin_mask": item.start is None, "end_mask": item.stop is None}
        elif item is None or item is ...:
            row, flags = (None, None, None), {"new_axis_mask" if item is None else "ellipsis_mask": True}
        else:
            row, flags = (item, item + 1 if _is_index(item) else None, None), {"shrink_axis_mask": True}
        if not all(part is None or _is_index(part) for part in row):
            raise ShapeError(f"An index is made of ints, slices, None and `...`. For {item!r}, use `ops.Gather`.")
        rows.append((row[0] or 0, row[1] or 0, 1 if row[2] is None else row[2]))
        for name, is_set in flags.items():
            masks[name] |= is_set << i
    begin, end, strides = np.array(rows, np.int64).reshape(-1, 3).T.copy()
    return StridedSlice(term, begin, end, strides=strides, **{name: m for name, m in masks.items() if m})


def _is_index(item: Any) -> bool:
    return isinstance(item, Integral) and not isinstance(item, bool) and abs(int(item)) < 2**63

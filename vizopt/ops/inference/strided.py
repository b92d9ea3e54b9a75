"""What a slice such as `x[1:, ..., None, ::2]` does to a shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from vizopt.errors import ShapeError
from vizopt.ir import dims
from vizopt.ir.dims import ENDLESS, Dim, Poly
from vizopt.ir.types import Shape, as_shape
from vizopt.ops.inference.record import Record

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_MAX_ENTRIES = 31
"""A mask has 32 bits, and the implied ellipsis needs one."""
_FAR = 2**63 - 1


class Span(NamedTuple):
    """`begin:end:stride`. A bound of None is unknown, and an open one is out of every axis's range."""

    begin: Dim | None = 0
    end: Dim | None = _FAR
    stride: int = 1


class Pick(NamedTuple):
    """One index, which removes its axis."""

    at: Dim | None
    stride: int


Entry = Span | Pick | Any
"""Or, as in Python, None for a new axis and Ellipsis for the axes left over."""


@dataclass(frozen=True, repr=False)
class SlicePlan(Record):
    """What a strided slice does. None stands for what is not known, and a flag is True only if proven."""

    processing_shape: Shape
    """One length per input axis: an indexed axis has 1, and new axes are left out."""
    final_shape: Shape
    begin: Shape
    """Per input axis, counted from the front and clamped."""
    end: Shape
    """The same. With a negative stride, -1 means "past the front"."""
    strides: tuple[int, ...]
    is_identity: bool
    """Every element is kept, in order. Axes of size 1 may still come and go."""
    is_simple_slice: bool
    """Every stride is 1."""
    slice_dim0: bool
    """Only axis 0 is cut, with stride 1, so the result is one block of memory."""


def strided_slice(
    shape: Iterable[Any],
    begin: Iterable[Any] | None,
    end: Iterable[Any] | None,
    strides: Iterable[int],
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> SlicePlan:
    """Plans TensorFlow's StridedSlice. A dimension or a bound is an int, a name or None.

    Bit `i` of a mask belongs to entry `i` of `begin`, `end` and `strides`. The masks leave its begin out,
    leave its end out, make it `...`, make it a new axis, and make it a single index.
    Raises ShapeError if the slice fails for every size.
    """
    sizes = as_shape(shape)
    if sizes is None:
        raise ShapeError("A slice needs a shape of known rank. Write None for each unknown dimension.")
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    expanded = _expand(entries(begin, end, strides, masks), len(sizes))
    cuts: list[_Cut] = []
    final: list[Dim | None] = []
    for entry in expanded:
        if entry is None:
            final.append(1)
            continue
        axis = len(cuts)
        if entry.stride == 0:
            raise ShapeError(f"The stride for axis {axis} must not be 0.")
        cuts.append(_pick(sizes[axis], entry, axis) if isinstance(entry, Pick) else _cut(sizes[axis], entry))
        if isinstance(entry, Span):
            final.append(cuts[-1].length)
    lengths, begins, ends, steps, whole = zip(*cuts) if cuts else ((),) * 5
    return SlicePlan(
        lengths,
        tuple(final),
        begins,
        ends,
        steps,
        is_identity=all(whole),
        is_simple_slice=all(step == 1 for step in steps),
        slice_dim0=all(step == 1 for step in steps[:1]) and all(whole[1:]),
    )


def entries(
    begin: Iterable[Any] | None, end: Iterable[Any] | None, strides: Iterable[int], masks: Sequence[int]
) -> list[Entry]:
    """What stands between the commas of `x[...]`. The masks are in the order of MASKS."""
    steps = _bounds(strides, "strides")
    if not all(isinstance(step, int) for step in steps):
        raise ShapeError(f"The strides must be known ints, but are {steps}.")
    starts = [None] * len(steps) if begin is None else _bounds(begin, "begin")
    stops = [None] * len(steps) if end is None else _bounds(end, "end")
    if not len(starts) == len(stops) == len(steps):
        lengths = f"{len(starts)}, {len(stops)} and {len(steps)}"
        raise ShapeError(f"`begin`, `end` and `strides` must be equally long, but have {lengths} entries.")
    if len(steps) > _MAX_ENTRIES:
        raise ShapeError(f"A slice has at most {_MAX_ENTRIES} entries, but this one has {len(steps)}.")
    for name, mask in zip(MASKS, masks):
        if not isinstance(mask, Integral):
            raise ShapeError(f"`{name}` is an int with one bit per entry, but not {mask!r}.")
    if masks[2] & (masks[2] - 1):
        raise ShapeError("A slice has at most one ellipsis.")

    def entry(i: int, start: Any, stop: Any, step: int) -> Entry:
        no_start, no_stop, is_ellipsis, is_new, is_index = (mask >> i & 1 for mask in masks)
        if is_ellipsis or is_new:
            return ... if is_ellipsis else None
        if is_index:
            return Pick(start, step)
        first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
        return Span(first if no_start else start, last if no_stop else stop, step)

    return list(map(entry, range(len(steps)), starts, stops, steps))


def _bounds(values: Any, name: str) -> list[Any]:
    def bound(value: Any) -> Dim | None:
        if value is None or isinstance(value, Poly):
            return value
        if not isinstance(value, int | str | Integral):
            raise ShapeError(f"`{name}` holds ints, names and None, but not {value!r}.")
        return dims.symbol(value) if isinstance(value, str) else int(value)

    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ShapeError(f"`{name}` is a list with one item per entry of the slice, but not {values!r}.")
    return list(map(bound, values))


def _expand(index: list[Entry], rank: int) -> list[Entry]:
    """With whole axes in place of the ellipsis, which is implied at the end."""
    used = sum(isinstance(entry, Span | Pick) for entry in index)
    if used > rank:
        raise ShapeError(f"The slice indexes axis {rank}, but the shape has only {rank} axes.")
    at = index.index(...) if ... in index else len(index)
    return [*index[:at], *[Span()] * (rank - used), *index[at + 1 :]]


class _Cut(NamedTuple):
    length: Dim | None
    begin: Dim | None
    end: Dim | None
    stride: int
    is_whole: bool


def _pick(size: Dim | None, pick: Pick, axis: int) -> _Cut:
    at, stride = pick
    if stride < 0:
        raise ShapeError(f"The single index on axis {axis} needs a positive stride, but has {stride}.")
    if size == 0 or (isinstance(size, int) and isinstance(at, int) and not -size <= at < size):
        raise ShapeError(f"The index {at} is out of range for axis {axis}, which has size {size}.")
    if at is not None and not dims.is_nonnegative(at):
        at = at + size if size is not None and _is_negative(at) else None
    return _Cut(1, at, None if at is None else at + 1, stride, size == 1 and stride == 1)


_SIZE = dims.unknown("the sliced axis")


def _cut(size: Dim | None, span: Span) -> _Cut:
    begin, end, stride = span
    if size is not None and end == size:
        end = _FAR
    # A formula such as `H-2` hides that a size is never negative, so a symbol stands in for it.
    known = size if size is not None and dims.is_nonnegative(size) else _SIZE
    low, high = (0, known) if stride > 0 else (-1, known - 1)
    length: Dim | None = 0 if known == 0 else None
    if begin is not None and end is not None:
        mirrored = (begin, end) if stride > 0 else (-1 - begin, -1 - end)
        length = dims.ceil_div(_distance(known, *mirrored), abs(stride))

    def restored(dim: Dim | None) -> Dim | None:
        if known is not _SIZE or dim is None or not dims.symbols_in(dim) & dims.symbols_in(_SIZE):
            return dim
        return None if size is None else dims.substitute(dim, {str(_SIZE): size})

    first, last = (restored(_position(bound, known, low, high)) for bound in (begin, end))
    return _Cut(restored(length), first, last, stride, stride == 1 and length == known)


def span_length(size: Dim | None, span: Span) -> Dim | None:
    """How many elements a Python slice takes from an axis."""
    return _cut(size, span).length


def _is_negative(index: Dim) -> bool:
    return dims.is_nonnegative(-1 - index)


def _beyond(index: Dim, size: Dim) -> int:
    """1 or -1 if the index is an exporter's way to write an open end, and else 0."""
    if isinstance(size, Poly) and isinstance(index, int) and abs(index) >= ENDLESS - 1:
        return 1 if index > 0 else -1
    return 0


def _position(index: Dim | None, size: Dim, low: Dim, high: Dim) -> Dim | None:
    if index is None:
        return None
    if side := _beyond(index, size):
        return high if side > 0 else low
    if dims.is_nonnegative(index):
        return dims.minimum(index, high)
    return dims.maximum(index + size, low) if _is_negative(index) else None


def _distance(size: Dim, begin: Dim, end: Dim) -> Dim:
    """The length of `range(size)[begin:end]`."""
    begin, end = ({-1: 0, 0: index, 1: size}[_beyond(index, size)] for index in (begin, end))
    if not all(dims.is_nonnegative(index) or _is_negative(index) for index in (begin, end)):
        return dims.derived(f"len({size}[{begin}:{end}])", _distance, size, begin, end, nonnegative=True)
    stop = end + size if _is_negative(end) else dims.minimum(end, size)
    return dims.maximum(dims.minimum(stop - size - begin, stop) if _is_negative(begin) else stop - begin, 0)

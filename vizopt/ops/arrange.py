"""Kinds that join, split, repeat, pad and reorder elements."""

from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from vizopt.ir import dims, dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Shape, Type
from vizopt.limits import MAX_PORTS
from vizopt.ops.core.kind import Kind, check, kind
from vizopt.ops.core.support import no_flops
from vizopt.ops.inference import operands
from vizopt.ops.inference.broadcast import size_of
from vizopt.ops.inference.operands import axes_in, axis_in, shared_dim, shared_dtype, shared_shape, with_dim

__all__ = [
    "Concat", "DepthToSpace", "Pad", "Reverse", "SpaceToDepth", "Split", "Stack", "Tile", "Trilu", "Unstack",
]  # fmt: skip

Ints = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]
_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


def _rank(xs: tuple[Type, ...]) -> int | None:
    ranks = {x.rank for x in xs} - {None}
    check(len(ranks) <= 1, "the operands must have the same number of axes")
    return ranks.pop() if ranks else None


def _axis_caption(*, axis: int, **_: Any) -> str:
    return f"axis={axis}"


@kind("layout", moves_data=True, run=lambda *xs, axis: np.concatenate(xs, axis))
def Concat(*xs: Type, axis: int) -> Type:
    """Joins tensors along one of their axes."""
    dtype = shared_dtype(xs)
    shapes = [x.shape for x in xs if x.shape is not None]
    if not shapes:
        return Type(dtype)
    lengths = [None if x.shape is None else x.shape[axis] for x in xs]
    total = None if None in lengths else dims.total(lengths)  # type: ignore[arg-type]
    return Type(dtype, shared_shape(with_dim(shape, axis, total) for shape in shapes))


@Concat.canonical
def _(*xs: Type, axis: int) -> dict[str, Any]:
    return {"axis": axis_in(axis, _rank(xs))}


@kind("layout", moves_data=True, run=lambda *xs, axis: np.stack(xs, axis))
def Stack(*xs: Type, axis: int = 0) -> Type:
    """Joins tensors of one shape along a new axis."""
    dtype, shape = shared_dtype(xs), shared_shape(x.shape for x in xs)
    return Type(dtype, None if shape is None else (*shape[:axis], len(xs), *shape[axis:]))


@Stack.canonical
def _(*xs: Type, axis: int) -> dict[str, Any]:
    rank = _rank(xs)
    return {"axis": axis_in(axis, None if rank is None else rank + 1)}


def _with_elements(parts: list[Type], splitter: Kind, x: Type, **params: Any) -> list[Type]:
    """Deals out the elements of a small operand, such as a shape, to its parts."""
    if not x.is_small or x.dtype not in dtypes.PLAIN or (x.value is None and x.contents is None):
        return parts
    arrays = splitter.compute([np.array(x.elements, object).reshape(x.shape or ())], params)
    return [part.holding(array) for part, array in zip(parts, arrays)]


@kind("layout", moves_data=True, describe=_axis_caption)
def Split(x: Type, *, axis: int = 0, sizes: Ints | None = None, count: int | None = None) -> list[Type]:
    """Cuts an axis into parts with these `sizes`, of which one may be -1: whatever is left over.

    Without `sizes`, into `count` equal parts. The last is smaller if they do not come out even.
    """
    lengths = _part_sizes(None if x.shape is None else x.shape[axis], sizes, count)
    parts = [Type(x.dtype, x.shape and with_dim(x.shape, axis, length)) for length in lengths]
    return _with_elements(parts, Split, x, axis=axis, sizes=sizes, count=count)


def _part_sizes(whole: Any, sizes: Ints | None, count: int | None) -> Shape:
    parts: list[Any]
    if sizes is None:
        check(count is not None and count > 0, "it needs `sizes`, or a `count` of 1 or more")
        assert count is not None
        check(count <= MAX_PORTS, f"it makes at most {MAX_PORTS:,} parts")
        if whole is None:
            return (None,) * count
        parts = [dims.ceil_div(whole, count)] * (count - 1)
        parts.append(whole - sum(parts))
    else:
        check(sizes and count in (None, len(sizes)), f"{list(sizes)} must list one size for each part")
        check([size for size in sizes if size < 0] in ([], [-1]), "one size may be -1, and no other negative")
        rest = None if whole is None else whole - sum(sizes) - 1
        parts = [rest if size == -1 else size for size in sizes]
    if isinstance(whole, int):
        check(min(parts) >= 0 and sum(parts) == whole, f"{whole} cannot be split into {parts}")
    return tuple(parts)


@Split.canonical
def _(x: Type, *, axis: int, sizes: Ints | None, count: int | None) -> dict[str, Any]:
    axis = axis_in(axis, x.rank)
    whole = None if x.shape is None else x.shape[axis]
    parts = _part_sizes(whole, sizes, count)
    return {"axis": axis, "sizes": parts if isinstance(whole, int) else sizes, "count": len(parts)}


@Split.kernel
def _(x: Array, *, axis: int, sizes: Ints | None, count: int | None) -> list[Array]:
    return np.split(x, list(accumulate(_part_sizes(x.shape[axis], sizes, count)[:-1])), axis)


@kind("layout", moves_data=True, describe=_axis_caption)
def Unstack(x: Type, *, axis: int = 0, count: int | None = None) -> list[Type]:
    """One tensor for each of the `count` places along an axis, without that axis."""
    check(isinstance(count, int) and count >= 0, "it needs a `count`, since the axis has no fixed size")
    check((count or 0) <= MAX_PORTS, f"it makes at most {MAX_PORTS:,} parts")
    part = Type(x.dtype, None if x.shape is None else x.shape[:axis] + x.shape[axis + 1 :])
    return _with_elements([part] * (count or 0), Unstack, x, axis=axis, count=count)


@Unstack.canonical
def _(x: Type, *, axis: int, count: int | None) -> dict[str, Any]:
    axis = axis_in(axis, x.rank)
    return {"axis": axis, "count": shared_dim([count, None if x.shape is None else x.shape[axis]])}


@Unstack.kernel
def _(x: Array, *, axis: int, count: int) -> list[Array]:
    shared_dim([x.shape[axis], count])
    return [np.moveaxis(x, axis, 0)[i, ...] for i in range(count)]


@kind("layout", moves_data=True)
def Tile(x: Type, multiples: Type) -> Type:
    """Repeats `x` as a whole, `multiples[i]` times along axis `i`."""
    counts = operands.sizes(multiples, "`multiples`")
    if x.shape is None or counts is None:
        known = counts if x.shape is None else x.shape
        return Type(x.dtype, None if known is None else (None,) * len(known))
    check(len(counts) == len(x.shape), f"it needs one multiple for each of {len(x.shape)} axes")
    return Type(x.dtype, tuple(map(size_of, zip(x.shape, counts))))


@Tile.kernel
def _(x: Array, multiples: Array) -> Array:
    check(multiples.size == x.ndim, f"it needs one multiple for each of {x.ndim} axes")
    return np.tile(x, [int(count) for count in multiples.flat])


@kind("layout", moves_data=True)
def Pad(x: Type, *, pads: Pads, mode: str = "constant", fill: Any = 0) -> Type:
    """Adds elements before and after each axis, with numpy's modes. A negative amount removes elements."""
    check(mode in _PAD_MODES, f"the mode is one of {', '.join(_PAD_MODES)}, but not {mode!r}")
    shape = (None,) * len(pads) if x.shape is None else x.shape
    are_pairs = all(isinstance(pair, tuple) and len(pair) == 2 for pair in pads)
    check(
        are_pairs and len(pads) == len(shape),
        f"it needs a pair (before, after) for each of {len(shape)} axes",
    )
    padded = tuple([None if size is None else size + sum(pair) for size, pair in zip(shape, pads)])
    check(not any(isinstance(size, int) and size < 0 for size in padded), "it removes more than there is")
    return Type(x.dtype, padded)


@Pad.kernel
def _(x: Array, *, pads: Pads, mode: Any, fill: Any) -> Array:
    def trimmed(array: Array) -> Array:
        cuts = [(max(-before, 0), size + min(after, 0)) for size, (before, after) in zip(array.shape, pads)]
        check(all(start <= stop for start, stop in cuts), "it removes more than there is")
        return array[tuple([slice(*cut) for cut in cuts])]

    if not pads:
        return x
    widths = [(max(before, 0), max(after, 0)) for before, after in pads]
    if mode == "constant":
        return trimmed(np.pad(x, widths, constant_values=np.array(fill, x.dtype)))
    return np.pad(trimmed(x), widths, mode)


@Pad.scratch
def _(result: Type, x: Any, *, pads: Pads, **params: Any) -> int:
    return prod([size + max(before, 0) + max(after, 0) for size, (before, after) in zip(x.shape, pads)])


@Pad.captioned
def _(*, pads: Pads, mode: str, fill: Any) -> str:
    amounts = ", ".join(f"{before}+{after}" if before or after else "0" for before, after in pads)
    return f"[{amounts}]" + (f" {mode}" if mode != "constant" else f" with {fill!r}" if fill else "")


@kind("layout", moves_data=True, run=lambda x, *, axes: np.flip(x, axes), permutes=True)
def Reverse(x: Type, *, axes: Ints) -> Type:
    """Reverses the order of the elements along some axes."""
    return Type(x.dtype, x.shape)


@Reverse.canonical
def _(x: Type, *, axes: Ints) -> dict[str, Any]:
    return {"axes": tuple(sorted(axes_in(axes, x.rank)))}


@kind(
    "layout",
    describe=lambda *, upper, k: ("upper" if upper else "lower") + (f", k={k}" if k else ""),
    exact=True,
    count_flops=no_flops,
)
def Trilu(x: Type, *, upper: bool = True, k: int = 0) -> Type:
    """The upper or lower triangle of each matrix, from diagonal `k` on, and zeros elsewhere."""
    check(x.rank is None or x.rank >= 2, "it needs at least 2 axes")
    return Type(x.dtype, x.shape)


@Trilu.kernel
def _(x: Array, *, upper: bool, k: int) -> Array:
    return np.triu(x, k) if upper else np.tril(x, k)


def _image(x: Type, block: int, channels_last: bool, mode: str) -> Shape:
    """Batch, channels, height and width."""
    check(x.rank in (None, 4), "it needs 4 axes")
    check(block >= 1, "the block size must be 1 or more")
    check(mode in ("DCR", "CRD"), f"the mode is DCR or CRD, but not {mode!r}")
    shape = x.shape or (None,) * 4
    return (shape[0], shape[3], *shape[1:3]) if channels_last else shape


def _laid_out(dtype: str | None, channels_last: bool, batch: Any, channels: Any, *space: Any) -> Type:
    return Type(dtype, (batch, *space, channels) if channels_last else (batch, channels, *space))


def _divided(size: Dim | None, by: int) -> Dim | None:
    check(not isinstance(size, int) or size % by == 0, f"the size {size} is not a multiple of {by}")
    return None if size is None else size // by


def _in_either_layout(channels_first: Any) -> Any:
    def run(x: Array, *, channels_last: bool, **params: Any) -> Array:
        if channels_last:
            return channels_first(x.transpose(0, 3, 1, 2), **params).transpose(0, 2, 3, 1)
        return channels_first(x, **params)

    return run


def _depth_to_space(x: Array, *, block: int, mode: str) -> Array:
    batch, depth, height, width = x.shape
    channels = depth // block**2
    if mode == "DCR":
        blocks = x.reshape(batch, block, block, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, channels, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, channels, height * block, width * block)


def _space_to_depth(x: Array, *, block: int, mode: str) -> Array:
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return blocks.reshape(batch, channels * block**2, height // block, width // block)


@kind("layout", moves_data=True, run=_in_either_layout(_depth_to_space), permutes=True)
def DepthToSpace(x: Type, *, block: int, channels_last: bool = False, mode: str = "DCR") -> Type:
    """Spreads channels over squares of `block` by `block` pixels.

    In mode DCR the place in the square varies slowest along the channels, and in CRD fastest.
    """
    batch, channels, *space = _image(x, block, channels_last, mode)
    larger = [size_of((size, block)) for size in space]
    return _laid_out(x.dtype, channels_last, batch, _divided(channels, block**2), *larger)


@kind("layout", moves_data=True, run=_in_either_layout(_space_to_depth), permutes=True)
def SpaceToDepth(x: Type, *, block: int, channels_last: bool = False, mode: str = "DCR") -> Type:
    """Gathers squares of `block` by `block` pixels into channels. It undoes DepthToSpace."""
    batch, channels, *space = _image(x, block, channels_last, mode)
    smaller = [_divided(size, block) for size in space]
    return _laid_out(x.dtype, channels_last, batch, size_of((channels, block**2)), *smaller)

"""Pools, which sum up each window of each channel."""

from typing import Any

import numpy as np

from vizopt.ir import dims
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import Kind, check, kind
from vizopt.ops.core.support import along, check_float, lowest, nan_in, narrowed, per_input_element, widened
from vizopt.ops.inference import windows
from vizopt.ops.inference.windows import Pads, Sizes, Slide
from vizopt.ops.reduce import ReduceMax, ReduceMean

__all__ = ["AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"]


def _pooled(x: Type, window: Sizes, ceil_mode: bool, channels_last: bool, **slide: Any) -> Type:
    shape = (None,) * (len(window) + 2) if x.shape is None else x.shape
    batch, channels, spatial = windows.split_image(shape, channels_last)
    places = [move.count(n, ceil_mode) for move, n in zip(windows.slides(window, **slide), spatial)]
    return Type(x.dtype, windows.image_shape(batch, channels, places, channels_last))


def _canonical(x: Type, *, window: Any = None, strides: Any, dilations: Any, pads: Any, **flags: bool) -> Any:
    check(isinstance(window, tuple) or (window and x.rank), "it needs a window, with a size per spatial axis")
    rank = len(window) if x.rank is None else x.rank - 2
    check(rank > 0, "it needs a batch axis, a channel axis and at least one spatial axis")
    return {
        "window": windows.positive(window, rank, "window"),
        **windows.filled(rank, strides, dilations, pads),
    }


def _flops(result: Any, x: Type, *, window: Sizes, **params: Any) -> Dim:
    return result.size * dims.product(window)


def _scratch(result: Type, x: Any, *, window: Sizes, channels_last: bool, **params: Any) -> int:
    moves = windows.slides(window, params["strides"], params["dilations"], params["pads"])
    return windows.padded_size(x.shape, channels_last, moves)


def _caption(*, window: Sizes, ceil_mode: bool, count_pads: bool = False, **params: Any) -> str:
    flags = [word for word, is_set in (("ceil", ceil_mode), ("counts pads", count_pads)) if is_set]
    return ", ".join([windows.sizes_text(window), *windows.caption(**params), *flags])


@kind("reduce", normalize=_canonical, count_flops=_flops, count_scratch=_scratch, describe=_caption, exact=True)
def MaxPool(
    x: Type,
    *,
    window: Sizes,
    strides: Sizes | None = None,
    dilations: Sizes | None = None,
    pads: Pads | None = None,
    ceil_mode: bool = False,
    channels_last: bool = False,
) -> Type:
    """The largest element of each window. With `ceil_mode` the last window may hang over the end."""
    check(x.dtype != "bool", "it takes numbers, not bool")
    return _pooled(x, window, ceil_mode, channels_last, strides=strides, dilations=dilations, pads=pads)


@MaxPool.kernel
def _(x: Array, *, window: Sizes, ceil_mode: bool, channels_last: bool, **slide: Any) -> Array:
    image = windows.to_channels_first(widened(x), channels_last)
    largest = _fold(np.maximum, image, windows.slides(window, **slide), lowest(image.dtype), ceil_mode)
    return narrowed(windows.from_channels_first(largest, channels_last), x)


@MaxPool.unspecified
def _(x: Array, **params: Any) -> str | None:
    is_bottomless = x.dtype.kind not in "iu" and (x == -np.inf).any()
    return "runtimes start from the lowest finite number, or from minus infinity" if is_bottomless else nan_in(x)


def _fold(combine: np.ufunc, image: Array, moves: list[Slide], identity: Any, ceil_mode: bool) -> Array:
    """Combines the cells of each window, one spatial axis at a time."""
    result = windows.patches(image, moves, identity, ceil_mode)
    for _ in moves:
        first, *others = np.moveaxis(result, 2, 0)
        result = first.copy()
        for cells in others:  # several times faster than numpy's reduction over a short, strided axis
            combine(result, cells, out=result)
    return result


@kind("reduce", normalize=_canonical, count_flops=_flops, count_scratch=_scratch, describe=_caption)
def AveragePool(
    x: Type,
    *,
    window: Sizes,
    strides: Sizes | None = None,
    dilations: Sizes | None = None,
    pads: Pads | None = None,
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_pads: bool = False,
) -> Type:
    """The mean of each window. With `count_pads` the padding counts as zeros; without, it is left out."""
    check_float(x.dtype)
    return _pooled(x, window, ceil_mode, channels_last, strides=strides, dilations=dilations, pads=pads)


@AveragePool.kernel
def _(x: Array, *, window: Sizes, ceil_mode: bool, channels_last: bool, count_pads: bool, **slide: Any) -> Array:
    image, moves = windows.to_channels_first(widened(x), channels_last), windows.slides(window, **slide)
    totals = _fold(np.add, image, moves, 0, ceil_mode)
    counts = np.ones((), image.dtype)
    for axis, move in enumerate(moves, 2):
        size = image.shape[axis]
        before, after = move.padding(size)
        starts = np.arange(totals.shape[axis]) * move.stride - before
        cells = starts[:, np.newaxis] + np.arange(move.window) * move.dilation
        low, high = (-before, size + after) if count_pads else (0, size)
        counts = counts * along(((low <= cells) & (cells < high)).sum(1, image.dtype), axis, image.ndim)
    return narrowed(windows.from_channels_first(totals / counts, channels_last), x)


def _global_pool(name: str, doc: str, reduction: Kind) -> Kind:
    def infer(x: Type) -> Type:
        if x.shape is None:
            return Type(x.dtype)
        batch, channels, spatial = windows.split_image(x.shape, channels_last=False)
        return Type(x.dtype, (batch, channels, *[1] * len(spatial)))

    def over_space(method: Any) -> Any:
        return lambda x: method([x], {"axes": tuple(range(2, x.ndim)), "keepdims": True})

    run, unspecified = over_space(reduction.compute), over_space(reduction.why_unspecified)
    return Kind(
        name,
        infer,
        doc,
        "reduce",
        run=run,
        find_unspecified=unspecified,
        exact=reduction.exact,
        count_flops=per_input_element(1),
    )


GlobalAveragePool = _global_pool("GlobalAveragePool", "The mean of each channel. Spatial axes become 1.", ReduceMean)
GlobalMaxPool = _global_pool("GlobalMaxPool", "The maximum of each channel. Spatial axes become 1.", ReduceMax)

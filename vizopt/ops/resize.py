"""Resize, with ONNX's names for the ways to place and to round coordinates."""

from collections.abc import Callable
from functools import partial
from math import frexp, isfinite, prod
from typing import Any

import numpy as np

from vizopt.ir import dims
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Shape, Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import along, narrowed, widened

__all__ = ["Resize"]

COORDINATES = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn", "align_corners",
    "asymmetric",
)  # fmt: skip
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}

Sizes = tuple[int | None, ...] | None
Scales = tuple[float, ...] | None


@kind("layout")
def Resize(
    x: Type,
    *,
    sizes: Sizes = None,
    scales: Scales = None,
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    nearest: str = "round_prefer_floor",
) -> Type:
    """Resamples `x`. Give `sizes` (None keeps an axis as it is) or `scales`, with one entry per axis."""
    check(mode in ("nearest", "linear"), f"the mode is 'nearest' or 'linear', not {mode!r}")
    check(coordinates in COORDINATES, f"coordinates is one of {', '.join(COORDINATES)}")
    check(nearest in ROUNDINGS, f"nearest is one of {', '.join(ROUNDINGS)}")
    return Type(x.dtype, _resized(x.shape, sizes, scales))


def _resized(shape: Shape | None, sizes: Sizes, scales: Scales) -> Shape:
    check((sizes is None) != (scales is None), "it needs either sizes or scales")
    given: Any = scales if sizes is None else sizes
    check(
        isinstance(given, tuple) and (shape is None or len(given) == len(shape)),
        "it needs one entry per axis",
    )
    pairs = list(zip(shape or [None] * len(given), given))
    if sizes is not None:
        check(all(size is None or dims.at_least(size, 0) for size in sizes), "a size is negative")
        return tuple(old if new is None else new for old, new in pairs)
    check(all(scale > 0 and isfinite(scale) for scale in given), "the scales must be positive")
    return tuple(None if old is None else _scaled(old, scale) for old, scale in pairs)


def _scaled(size: Dim, scale: float) -> Dim:
    """Runtimes multiply in float32, where 10 * 0.7 is 7, and then round down."""
    top, bottom = float(scale).as_integer_ratio()
    if bottom <= 64:  # the product is exact
        return dims.floor_div(size * top, bottom)
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    return dims.derived(f"floor({scale:.9g}*({size}))", partial(_scaled, scale=scale), size, nonnegative=True)


def _places(old: int, new: int, scale: float | None, coordinates: str) -> Array:
    """Where each new cell lies among the old ones. float32 breaks ties as the runtimes do."""
    cells = np.arange(new, dtype=np.float32)
    length = new if scale is None else old * scale  # before it was rounded down
    ratio = np.float32(length / old)
    if coordinates == "asymmetric":
        return cells / ratio
    if coordinates == "tf_half_pixel_for_nn":
        return (cells + 0.5) / ratio
    if new == 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
        return cells
    if coordinates == "align_corners":
        return cells * (old - 1) / (new - 1)
    offset = old / 2 * (1 - new / length) if coordinates == "half_pixel_symmetric" else 0
    return offset + (cells + 0.5) / ratio - 0.5


@Resize.kernel
def _(x: Array, *, sizes: Sizes, scales: Scales, mode: str, coordinates: str, nearest: str) -> Array:
    shape = _resized(x.shape, sizes, scales)
    if 0 in shape:
        return np.empty(shape, x.dtype)
    result = x
    for axis, (old, new) in enumerate(zip(x.shape, shape)):
        scale = scales[axis] if scales else None
        if old == new and scale in (None, 1):
            continue
        places = _places(old, new, scale, coordinates).clip(0, old - 1)
        if mode == "nearest":
            result = result.take(ROUNDINGS[nearest](places).astype(np.intp), axis)
        else:
            below, above = np.floor(places), np.ceil(places)
            low, high = (widened(result).take(side.astype(np.intp), axis) for side in (below, above))
            share = along(places - below, axis, x.ndim)
            result = low * (1 - share) + high * share
    return narrowed(result, x)


@Resize.unspecified
def _(x: Array, *, sizes: Sizes, scales: Scales, mode: str, coordinates: str, nearest: str) -> str | None:
    shape: Any = _resized(x.shape, sizes, scales)
    for old, new, scale in zip(x.shape, shape, scales or [None] * x.ndim):
        if old == new and scale not in (None, 1):
            return "runtimes disagree on whether an axis that keeps its size is resampled"
        if mode == "nearest" and old > 1 and new:
            ratio = (new - 1) / (old - 1) if coordinates == "align_corners" else scale or new / old
            places, margin = _places(old, new, scale, coordinates), old * 1e-6
            below, above = (ROUNDINGS[nearest]((places + side).clip(0, old - 1)) for side in (-margin, margin))
            if frexp(ratio)[0] not in (0, 0.5) and (below != above).any():  # only a power of 2 divides exactly
                return "a cell lies just between two others, and runtimes disagree on which is nearer"
    return None


@Resize.flops
def _(result: Any, x: Any, *, mode: str, **params: Any) -> Dim:
    changed = sum(old != new for old, new in zip(x.shape, result.shape))
    return 0 if mode == "nearest" else result.size * 3 * (2**changed - 1)  # three for each blend of two


@Resize.scratch
def _(result: Any, x: Any, **params: Any) -> int:
    """It goes axis by axis, so one may grow before another shrinks."""
    return prod(map(max, x.shape, result.shape))


@Resize.captioned
def _(*, sizes: Sizes, scales: Scales, mode: str, **params: Any) -> str:
    if sizes is not None:
        return f"{mode}, to [{', '.join(':' if size is None else str(size) for size in sizes)}]"
    return f"{mode}, by [{', '.join(f'{scale:.4g}' for scale in scales or ())}]"

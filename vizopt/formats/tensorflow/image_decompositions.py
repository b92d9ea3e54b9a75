"""Convolutions, pools and resizing, brought step by step into the one form that TensorFlow's CPU runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.formats.tensorflow.custom import need
from vizopt.ops.core.term import Expr, Term, constant
from vizopt.ops.inference.windows import halves

Pads = list[tuple[int, int]]


def along(vector: Term, axis: int, x: Term) -> Term:
    """A vector, shaped to broadcast along one axis of `x`."""
    need(axis < 0 or x.rank is not None)
    after = -1 - axis if axis < 0 else (x.rank or 0) - 1 - axis
    return vector.reshape(-1, *[1] * after) if after else vector


def _permuted(x: Term, perm: Sequence[int]) -> Term:
    """Stored weights are rearranged at once."""
    return x.transpose(tuple(perm)) if x.value is None else constant(x.value.transpose(perm))


def _again(expr: Expr, *args: Term, **changes: Any) -> Term:
    return expr.kind(*args, **{**expr.params, **changes})


def in_channels_last(expr: Expr, x: Term, *others: Term) -> Term:
    """The op between two transposes that put the channels last and first again."""
    need((x.rank or 0) > 2)
    spatial = range(2, x.rank or 0)
    result = _again(expr, x.transpose(0, *spatial, 1), *others, channels_last=True)
    return result.transpose(0, spatial[-1], *(axis - 1 for axis in spatial))


def _in_two_dimensions(expr: Expr, x: Term, *filters: Term) -> Term:
    """An op along one axis, as one on images that are one row high."""
    plain = {"strides": 1, "dilations": 1, "window": 1, "pads": (0, 0), "output_padding": 0}
    changes = {key: (one, *expr.params[key]) for key, one in plain.items() if type(expr.params.get(key)) is tuple}
    wider = [ops.Unsqueeze(w, axes=(0,)) if w.value is None else constant(w.value[None]) for w in filters]
    return ops.Squeeze(_again(expr, ops.Unsqueeze(x, axes=(1,)), *wider, **changes), axes=(1,))


def _explicit_pads(expr: Expr, x: Term, window: Sequence[Any]) -> Pads:
    """The padding as numbers, with what a last window needs that hangs over the end."""
    if not isinstance(expr.pads, str) and not expr.params.get("ceil_mode"):
        return list(expr.pads)
    pads = []
    for axis, (size, places) in enumerate(zip((x.shape or ())[1:-1], (expr.shape or ())[1:-1])):
        total = (places - 1) * expr.strides[axis] + (window[axis] - 1) * expr.dilations[axis] + 1 - size
        need(isinstance(total, int))
        if isinstance(expr.pads, str):
            pads.append(halves(max(total, 0), expr.pads))
        else:
            before, after = expr.pads[axis]
            pads.append((before, max(after, total - before)))
    return pads


def _padded(x: Term, pads: Pads, fill: float = 0) -> Term:
    return ops.Pad(x, pads=[(0, 0), *pads, (0, 0)], fill=fill) if any(map(any, pads)) else x


def convolution(expr: Expr, x: Term, w: Term, bias: Term | None = None) -> Term:
    """Conv and ConvTranspose."""
    need(x.rank is not None and w.type.is_static)
    if not expr.channels_last:
        return in_channels_last(expr, *expr.args)
    if bias is not None:
        return _again(expr, x, w) + bias
    if expr.filters in ("OIHW", "IOHW"):
        filters = _permuted(w, [*range(2, x.rank or 0), 1, 0])
        return _again(expr, x, filters, filters="HWIO" if expr.kind is ops.Conv else "HWOI")
    if x.rank == 3:
        return _in_two_dimensions(expr, x, w)
    *window, inputs, outputs = w.shape or ()
    if expr.filters == "HWIM" and (isinstance(expr.pads, str) or not any(map(any, expr.pads))):
        return _again(expr, x, w.reshape(*window, 1, inputs * outputs), filters="HWIO")
    if expr.groups > 1 and (expr.kind is ops.ConvTranspose or x.rank != 4):
        parts: Any = [ops.Split(operand, axis=-1, count=expr.groups) for operand in (x, w)]
        pairs = zip(parts[0].outputs, parts[1].outputs)
        return ops.Concat(*(_again(expr, *pair, groups=1) for pair in pairs), axis=-1)
    need(expr.kind is ops.Conv)
    pads = _explicit_pads(expr, x, window)
    need(expr.pads == "same_lower" or any(map(any, pads)))
    return _again(expr, _padded(x, pads), w, pads=None)


def pool(expr: Expr, x: Term) -> Term:
    """MaxPool and AveragePool."""
    need(x.rank is not None and max(expr.dilations) == 1)
    if not expr.channels_last:
        return in_channels_last(expr, x)
    if x.rank == 3:
        return _in_two_dimensions(expr, x)
    pads = _explicit_pads(expr, x, expr.window)
    need(isinstance(expr.pads, str) or expr.ceil_mode or any(map(any, pads)))

    def pooled(image: Term) -> Term:
        return _again(expr, image, pads=None, ceil_mode=False)

    if expr.kind is ops.MaxPool:
        return pooled(_padded(x, pads, -np.inf if x.is_float else int(np.iinfo(x.dtype or "").min)))
    counted = list(expr.pads) if expr.count_pads and not isinstance(expr.pads, str) else pads
    if expr.count_pads and counted == pads:
        return pooled(_padded(x, pads))
    cells = ops.FillLike(x, number=1)
    if expr.count_pads:  # only what hangs over the padding is left out
        overhang = [(0, after - stated) for (_, after), (_, stated) in zip(pads, counted)]
        return pooled(_padded(x, pads)) / pooled(_padded(_padded(cells, counted, 1), overhang))
    return pooled(_padded(x, pads)) / pooled(_padded(cells, pads))


def resize(expr: Expr, x: Term) -> Term:
    """Axis by axis, with the kernel's own choice of cells and weights."""
    need(x.shape is not None)
    given = "sizes" if expr.scales is None else "scales"
    for axis, (size, wanted) in enumerate(zip(x.shape or (), expr.params[given])):
        if wanted is None or wanted == (size if given == "sizes" else 1):
            continue
        need(isinstance(size, int))
        (places,) = ops.Resize.compute([np.arange(size, dtype=np.float64)], {**expr.params, given: (wanted,)})
        below = ops.Gather(x, np.floor(places).astype(np.int32), axis=axis)
        if expr.mode == "linear":
            need(x.is_float)
            above = ops.Gather(x, np.ceil(places).clip(0, size - 1).astype(np.int32), axis=axis)
            low, high = (along(constant(share, x.dtype), axis, x) for share in (1 - places % 1, places % 1))
            below = below * low + above * high  # their difference could overflow
        x = below
    return x

"""Ops that slide a window over an image: they can pad it themselves, and some have a quicker form."""

from typing import Any

import numpy as np

from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, decline, require
from vizopt.engine.value import Value
from vizopt.ir import dims
from vizopt.ir.types import f32
from vizopt.ops import AveragePool, Clip, Conv, MaxPool, Pad, Relu, Sigmoid
from vizopt.ops.core.term import Term
from vizopt.ops.inference.windows import Pads, split_image
from vizopt.rules.helpers.facts import Operands, floats

x, y, v, rest = symbols("x y v rest")
pool = symbols("pool", kinds=[MaxPool, AveragePool])
_image = f32(1, 2, 3, 3)


def _widened(op: Value, pad: Value) -> Pads:
    """The pads of a sliding op, with those of the Pad before it."""
    require(pad.mode == "constant", f"{pad} repeats the image instead of filling with a number", pad)
    require(min(map(min, pad.pads)) >= 0, f"{pad} crops", pad)
    batch, channels, margins = split_image(pad.pads, op.channels_last)
    require(batch == channels == (0, 0), f"{pad} pads the batch or the channels", pad)
    if isinstance(op.pads, str):
        decline("its own padding depends on the size of its operand")
    return tuple([(own[0] + more[0], own[1] + more[1]) for own, more in zip(op.pads, margins)])


@rule(Conv(Pad(x, ...).named("pad"), *rest, ...), allow_shared=True, summary="Pad folded into convolution")
def fold_pad_into_conv(root: Value, pad: Value, x: Value, rest: Operands) -> Proposal:
    """If the border is of zeros, the convolution can add it by itself, with no copy of the image."""
    require(root.rank, "the rank is not known")
    require(pad not in rest, f"{pad} is its weights too, so it would stay", pad)
    wider = _widened(root, pad)
    require(pad.fill == 0, f"{pad} fills with {pad.fill}, and a convolution only pads with zeros", pad)
    return root(x, *rest, pads=wider)


def _conv(image: Term, **params: Any) -> Term:
    return Conv(image, floats([1, 2], [3, 4])[..., None, None], **params)


def _padded(image: Term, width: int = 1, **params: Any) -> Term:
    return Pad(image, pads=[[0, 0], [0, 0], [width, width], [width, width]], **params)


fold_pad_into_conv.example(_conv(_padded(x)), becomes=_conv(x, pads=1), inputs=_image)
fold_pad_into_conv.example(_conv(_padded(x, fill=5)), declines="only pads with zeros", inputs=_image)
fold_pad_into_conv.example(_conv(_padded(x, mode="reflect")), declines="repeats the image", inputs=_image)
fold_pad_into_conv.example(_conv(_padded(x, -1)), declines="crops", inputs=_image)
fold_pad_into_conv.example(_conv(_padded(x), pads="same_upper"), declines="depends on the size", inputs=_image)
fold_pad_into_conv.example(
    _conv(Pad(x, pads=[[1, 0], [0, 0], [0, 0], [0, 0]])), declines="pads the batch", inputs=_image
)


def _lower_bound(value: Value) -> float:
    if value.kind in (Relu, Sigmoid):
        return 0
    if value.kind is Clip and value.low is not None:
        return value.low if value.high is None else min(value.low, value.high)
    return -np.inf


@rule(pool(Pad(x, ...).named("pad")), allow_shared=True, summary="Pad folded into {op}")
def fold_pad_into_pool(pool: Value, pad: Value, x: Value) -> Proposal:
    """If an average counts a border of zeros, or a maximum has a border that never wins, such as zeros around a Relu,
    the pool can add it by itself."""
    wider = _widened(pool, pad)
    sees_image = set(pool.dilations) == {1} and all(max(pair) < n for pair, n in zip(wider, pool.window))  # type: ignore[type-var]
    require(sees_image and not pool.ceil_mode, "a window might see nothing but the border")
    sizes = split_image(x.shape, pool.channels_last)[2] if x.shape else (0,)
    is_filled = all(dims.at_least(size, 1) for size in sizes) and 0 not in (x.shape or ())
    require(is_filled, f"{x} may be empty, and only the Pad gives the pool something to slide over", x)
    if pool.kind is AveragePool:
        counts_zeros = pad.fill == 0 and (pool.count_pads or not np.any(pool.pads))
        require(counts_zeros, "an average can only count a whole border of zeros", pad)
        return pool(x, pads=wider, count_pads=True)
    require(pad.fill <= _lower_bound(x), f"the border of {pad.fill} might be the maximum", pad)
    return pool(x, pads=wider)


fold_pad_into_pool.example(
    MaxPool(_padded(Relu(x)), window=2), becomes=MaxPool(Relu(x), window=2, pads=1), inputs=_image
)
fold_pad_into_pool.example(
    AveragePool(_padded(x), window=2), becomes=AveragePool(x, window=2, pads=1, count_pads=True), inputs=_image
)
fold_pad_into_pool.example(MaxPool(_padded(x), window=2), declines="might be the maximum", inputs=_image)
fold_pad_into_pool.example(MaxPool(_padded(Relu(x), 2), window=2), declines="nothing but", inputs=_image)
fold_pad_into_pool.example(AveragePool(_padded(x), window=2), declines="may be empty", inputs=f32(1, 2, "height", 3))
fold_pad_into_pool.example(AveragePool(_padded(x), window=3, pads=1), declines="whole border", inputs=_image)


@rule(Conv(x, v, *rest, ..., filters="HWIO"), summary="grouped convolution made depthwise")
def use_depthwise_conv(root: Value, x: Value, v: Value, rest: Operands) -> Proposal:
    """Where a format has an op for a convolution with one group per channel, that is many times faster than the
    general one."""
    if root.groups == 1 or v.shape is None or not v.type.is_static or v.shape[-2] != 1:
        decline("it does not have one group per channel")
    by_channel = (*v.shape[:-2], root.groups, -1)
    return root(x, v.reshape(by_channel), *rest, filters="HWIM")


use_depthwise_conv.example(
    Conv(x, y, filters="HWIO", channels_last=True),
    becomes=Conv(x, y.reshape(2, 2, 2, -1), filters="HWIM", channels_last=True),
    inputs={"x": f32(1, 3, 3, 2), "y": f32(2, 2, 1, 4)},
)

RULES = (fold_pad_into_conv, fold_pad_into_pool, use_depthwise_conv)

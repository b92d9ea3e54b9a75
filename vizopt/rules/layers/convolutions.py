"""A convolution is linear, so its weights and its bias can do the work of the ops around it."""

from typing import Any

import numpy as np

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, decline, require
from vizopt.engine.rule import rule
from vizopt.engine.value import Value
from vizopt.ir import dims
from vizopt.ir.types import f32
from vizopt.ops import Add, AveragePool, BatchNorm, Clip, Conv, Div, MaxPool, Mul, Pad, Relu, Sigmoid, Sub
from vizopt.ops.core.term import Term
from vizopt.ops.inference.windows import Pads, split_image
from vizopt.rules.helpers.linear import CONVOLUTIONS, absorb_batch_norm, absorb_bias, absorb_input_scale, absorb_scale

x, y = symbols("x y")
_image = f32(1, 2, 3, 3)


def _floats(*numbers: Any) -> Any:
    return np.array(numbers, np.float32)


def _conv(image: Term, rows: Any = ((1, 2), (3, 4)), *bias: Any, **params: Any) -> Term:
    """A 1×1 convolution. Each row makes one output channel."""
    return Conv(image, _floats(*rows)[..., None, None], *bias, **params)


def _channels(*numbers: float) -> Any:
    return _floats(*numbers)[:, None, None]


_plain = _conv(x)


@rule(BatchNorm, summary="batch normalization folded into convolution")
def fold_batch_norm_into_conv(norm: Value) -> Proposal:
    """BatchNorm(Conv(x, w, b)) -> Conv(x, w*k, (b - mean)*k + bias): at inference it only multiplies each channel
    by the constant k = scale / sqrt(variance + epsilon), and shifts it."""
    return absorb_batch_norm(norm, CONVOLUTIONS)


def _normalized(image: Term, mean: Any = None, axis: int = 1) -> Term:
    mean = _floats(1, 0) if mean is None else mean
    return BatchNorm(image, _floats(4, 6), _floats(5, 5), mean, _floats(3, 3), epsilon=1.0, axis=axis)


fold_batch_norm_into_conv.example(
    _normalized(_plain), becomes=_conv(x, [[2, 4], [9, 12]], _floats(3, 5)), inputs=_image
)
fold_batch_norm_into_conv.example((_normalized(_plain), _plain), declines="needed as it is", inputs=_image)
fold_batch_norm_into_conv.example(
    _normalized(_plain, mean=y), declines="not constants", inputs={"x": _image, "y": f32(2)}
)
fold_batch_norm_into_conv.example(_normalized(_plain, axis=2), declines="axis 2", inputs=f32(1, 2, 2, 2))


@rule(Mul, Div, summary="scale folded into convolution")
def fold_scale_into_conv(scale: Value) -> Proposal:
    """Conv(x, w, b) * k -> Conv(x, w*k, b*k): each output channel has a filter of its own, which can be scaled once,
    now."""
    return absorb_scale(scale, CONVOLUTIONS)


fold_scale_into_conv.example(_plain * _channels(2, 3), becomes=_conv(x, [[2, 4], [9, 12]]), inputs=_image)
fold_scale_into_conv.example(_plain * _floats(2, 3), declines="per output channel", inputs=f32(1, 2, 2, 2))
fold_scale_into_conv.example(_plain * 1e38, declines="would not be finite", inputs=_image)
fold_scale_into_conv.example(_plain * _channels(1, 1e-40), declines="too small", inputs=_image)


@rule(Add, Sub, summary="bias folded into convolution")
def fold_bias_into_conv(shift: Value) -> Proposal:
    """Conv(x, w, b) + c -> Conv(x, w, b + c): it adds a constant to each channel anyway. Where the format's Conv
    takes no bias, one addition of a vector remains, which the runtime fuses with it."""
    return absorb_bias(shift, CONVOLUTIONS)


def _biased(*bias: float) -> Term:
    return _conv(x, ((1, 2), (3, 4)), _floats(*bias))


fold_bias_into_conv.example(_biased(1, 2) + _channels(10, 20), becomes=_biased(11, 22), inputs=_image)
fold_bias_into_conv.example(_plain + _floats(1, 2, 3), declines="per output channel", inputs=_image)
fold_bias_into_conv.example(_biased(3e38, 0) + 3e38, declines="would not be finite", inputs=_image)


@rule(*CONVOLUTIONS, summary="input scale folded into convolution")
def fold_input_scale_into_conv(conv: Value) -> Proposal:
    """Conv(x * k, w) -> Conv(x, w*k): each weight meets only one input channel, so it can carry that channel's
    factor."""
    return absorb_input_scale(conv)


_doubled = x * 2.0
fold_input_scale_into_conv.example(_conv(x * _channels(2, 3)), becomes=_conv(x, [[2, 6], [6, 12]]), inputs=_image)
fold_input_scale_into_conv.example(_conv(x * _floats(1, 2, 3)), declines="per input channel", inputs=_image)
fold_input_scale_into_conv.example((_conv(_doubled), _doubled), declines="needed elsewhere", inputs=_image)


def _widened(op: Value, pad: Value) -> Pads:
    """The pads of a sliding op, with those of the Pad before it."""
    require(pad.mode == "constant", f"{pad} repeats the image instead of filling with a number", pad)
    require(min(map(min, pad.pads)) >= 0, f"{pad} crops", pad)
    batch, channels, margins = split_image(pad.pads, op.channels_last)
    require(batch == channels == (0, 0), f"{pad} pads the batch or the channels", pad)
    if isinstance(op.pads, str):
        decline("its own padding depends on the size of its operand")
    return tuple([(own[0] + more[0], own[1] + more[1]) for own, more in zip(op.pads, margins)])


@rule(Conv, summary="Pad folded into convolution")
def fold_pad_into_conv(conv: Value) -> Proposal:
    """Conv(Pad(x), w) -> Conv(x, w, pads): a convolution can imagine a border of zeros, with no copy of the image."""
    pad, *others = conv.args
    if pad.kind is not Pad or conv.rank is None:
        return None
    pads = _widened(conv, pad)
    require(pad.fill == 0, f"{pad} fills with {pad.fill}, and a convolution only pads with zeros", pad)
    return conv.op(pad.args[0], *others, pads=pads)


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


@rule(MaxPool, AveragePool, summary="Pad folded into {op}")
def fold_pad_into_pool(pool: Value) -> Proposal:
    """Pool(Pad(x)) -> Pool(x, pads): an average can count a border of zeros, and a maximum can ignore a border that
    never wins, such as zeros around a Relu."""
    (pad,) = pool.args
    if pad.kind is not Pad:
        return None
    (image,), pads = pad.args, _widened(pool, pad)
    sees_image = set(pool.dilations) == {1} and all(max(pair) < n for pair, n in zip(pads, pool.window))  # type: ignore[type-var]
    require(sees_image and not pool.ceil_mode, "a window might see nothing but the border")
    sizes = split_image(image.shape, pool.channels_last)[2] if image.shape else (0,)
    is_filled = all(dims.at_least(size, 1) for size in sizes) and 0 not in (image.shape or ())
    require(is_filled, f"{image} may be empty, and only the Pad gives the pool something to slide over", image)
    if pool.kind is MaxPool:
        require(pad.fill <= _lower_bound(image), f"the border of {pad.fill} might be the maximum", pad)
        return pool.op(image, pads=pads)
    counts_zeros = pad.fill == 0 and (pool.count_pads or not np.any(pool.pads))
    require(counts_zeros, "an average can only count a whole border of zeros", pad)
    return pool.op(image, pads=pads, count_pads=True)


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


@rule(Conv, summary="grouped convolution made depthwise")
def use_depthwise_conv(conv: Value) -> Proposal:
    """Conv(x, w, one group per channel) -> Conv(x, Reshape(w), depthwise): where a format has an op for just this
    case, it is many times faster than the general one."""
    if conv.filters != "HWIO" or conv.groups == 1:
        return None
    image, weights, *bias = conv.args
    if weights.shape is None or not weights.type.is_static or weights.shape[-2] != 1:
        return None
    depthwise = conv.op(image, weights.reshape(*weights.shape[:-2], conv.groups, -1), *bias, filters="HWIM")
    return depthwise if conv.can_write(depthwise) else None


use_depthwise_conv.example(
    Conv(x, y, filters="HWIO", channels_last=True),
    becomes=Conv(x, y.reshape(2, 2, 2, -1), filters="HWIM", channels_last=True),
    inputs={"x": f32(1, 3, 3, 2), "y": f32(2, 2, 1, 4)},
)

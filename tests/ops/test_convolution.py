"""Convolutions and pools, against onnxruntime and TensorFlow."""

from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from kind_oracles import agrees, floats, inferred, onnx_op

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir.types import f16, f32
from vizopt.ops import convolution


def onnx_pads(pads):
    if isinstance(pads, str):
        return {"auto_pad": pads.upper()}
    return {"pads": [pad[side] for side in (0, 1) for pad in pads]}


@pytest.mark.parametrize("pads", [((0, 0), (0, 0)), ((1, 2), (0, 3)), "same_upper", "same_lower"])
@pytest.mark.parametrize("strides", [(1, 1), (2, 3)])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_conv(pads, strides, groups):
    dilations = (1, 1) if isinstance(pads, str) else (2, 1)  # onnxruntime cannot dilate with automatic pads
    params = {"strides": strides, "dilations": dilations}
    for height, width in ((7, 8), (10, 5)):
        arrays = floats(2, 4, height, width), floats(8, 4 // groups, 3, 2), floats(8)
        expected = onnx_op("Conv", *arrays, group=groups, **params, **onnx_pads(pads))
        agrees(ops.Conv, arrays, expected, groups=groups, pads=pads, **params)


@pytest.mark.parametrize("spatial", [(9,), (4, 5, 6)])
def test_other_spatial_ranks(spatial):
    x, w = floats(1, 2, *spatial), floats(2, 2, *[3] * len(spatial))
    agrees(ops.Conv, [x, w], onnx_op("Conv", x, w))
    agrees(ops.ConvTranspose, [x, w], onnx_op("ConvTranspose", x, w))


def test_conv_of_a_large_image_goes_in_bands(monkeypatch):
    monkeypatch.setattr(convolution, "PATCH_ELEMENTS", 1000)
    x, w = floats(2, 3, 9, 8), floats(4, 3, 3, 3)
    agrees(ops.Conv, [x, w], onnx_op("Conv", x, w))


def test_conv_of_an_empty_batch():
    agrees(ops.Conv, [floats(0, 3, 5, 5), floats(4, 3, 2, 2)], floats(0, 4, 4, 4))


@pytest.mark.parametrize(("padding", "pads"), [("VALID", None), ("SAME", "same_upper")])
@pytest.mark.parametrize("stride", [1, 2])
def test_tensorflow_layouts(padding, pads, stride):
    x = floats(2, 7, 8, 4)
    params = {"strides": (stride, stride), "pads": pads, "channels_last": True}
    for w in (floats(3, 2, 4, 6), floats(3, 2, 2, 6)):
        agrees(ops.Conv, [x, w], tf.nn.conv2d(x, w, stride, padding), filters="HWIO", **params)
    w = floats(3, 3, 4, 2)
    expected = tf.nn.depthwise_conv2d(x, w, [1, stride, stride, 1], padding)
    agrees(ops.Conv, [x, w], expected, filters="HWIM", **params)
    agrees(ops.MaxPool, [x], tf.nn.max_pool2d(x, 3, stride, padding), window=(3, 3), **params)
    agrees(ops.AveragePool, [x], tf.nn.avg_pool2d(x, 3, stride, padding), window=(3, 3), **params)


@pytest.mark.parametrize(("window", "stride"), [(3, 1), (3, 2), (4, 2), (1, 2), (2, 3)])
def test_tensorflow_transposed(window, stride):
    x, w = floats(2, 4, 5, 3), floats(window, window, 6, 3)
    expected = tf.nn.conv2d_transpose(x, w, [2, 4 * stride, 5 * stride, 6], stride, "SAME")
    params = {"strides": (stride, stride), "pads": "same_upper", "channels_last": True}
    agrees(ops.ConvTranspose, [x, w], expected, filters="HWOI", **params)


@pytest.mark.parametrize("pads", [((0, 0), (0, 0)), ((1, 2), (0, 1)), "same_upper", "same_lower"])
@pytest.mark.parametrize("groups", [1, 2])
def test_conv_transpose(pads, groups):
    arrays = floats(2, 4, 5, 6), floats(4, 3, 3, 4), floats(3 * groups)
    params = {"strides": (2, 3)}
    if not isinstance(pads, str):
        params |= {"dilations": (2, 1), "output_padding": (1, 2)}
    expected = onnx_op("ConvTranspose", *arrays, group=groups, **params, **onnx_pads(pads))
    agrees(ops.ConvTranspose, arrays, expected, groups=groups, pads=pads, **params)


@pytest.mark.parametrize("pads", [((0, 0), (0, 0)), ((1, 2), (0, 1)), ((1, 1), (1, 1))])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pools(pads, ceil_mode):
    for size, strides, dilations in product((5, 6, 7), ((1, 1), (2, 3)), ((1, 1), (1, 2))):
        x = floats(1, 2, size, size + 1)
        shared = {"strides": strides, "dilations": dilations, "ceil_mode": ceil_mode}
        ours = {"window": (3, 2), "pads": pads, **shared}
        theirs = {"kernel_shape": (3, 2), **onnx_pads(pads), **shared}
        agrees(ops.MaxPool, [x], onnx_op("MaxPool", x, **theirs), **ours)
        for count_pads in (False, True):
            expected = onnx_op("AveragePool", x, count_include_pad=count_pads, **theirs)
            agrees(ops.AveragePool, [x], expected, count_pads=count_pads, **ours)


def test_padding_never_wins_an_integer_maximum():
    x = np.full((1, 1, 3), -100, np.int8)
    agrees(ops.MaxPool, [x], x, window=(3,), pads=((1, 1),))


@pytest.mark.parametrize("kind", [ops.GlobalAveragePool, ops.GlobalMaxPool])
def test_global_pools(kind):
    x = floats(2, 3, 4, 5)
    agrees(kind, [x], onnx_op(kind.name, x))


def test_symbolic_sizes_stay_readable():
    stem = inferred(ops.Conv, f32("B", 3, "H", 224), f32(8, 3, 7, 7), strides=2, pads=3)
    assert repr(stem) == "f32[B, 8, (H+1)//2, 112]"
    assert repr(inferred(ops.MaxPool, stem, window=3, strides=2, pads=1)) == "f32[B, 8, (H+3)//4, 56]"
    assert inferred(ops.Conv, stem, f32(8, 8, 3, 3), pads=1) == stem


def test_groups_and_captions():
    types = [f32(1, 8, 8, 6), f32(3, 3, 2, 9)]
    grouped = ops.Conv.bind(types, {"filters": "HWIO", "channels_last": True, "strides": 2, "pads": 1})
    assert ops.Conv.caption(grouped) == "stride 2, pad 1, 3 groups"
    pool = ops.MaxPool.bind([f32(1, 1, 8, 8)], {"window": 3, "pads": ((0, 1), (0, 1)), "strides": (1, 2)})
    assert ops.MaxPool.caption(pool) == "3×3, stride 1×2, pad 0+1 × 0+1"


@pytest.mark.parametrize(
    ("kind", "filters", "shape", "groups"),
    [
        (ops.Conv, "OIHW", (6, 4, 3, 2), 1),
        (ops.Conv, "OIHW", (6, 2, 3, 2), 2),
        (ops.Conv, "OIHW", (4, 1, 3, 2), 4),
        (ops.Conv, "HWIO", (3, 2, 2, 6), 2),
        (ops.Conv, "HWIM", (3, 2, 4, 2), 4),
        (ops.ConvTranspose, "IOHW", (4, 3, 3, 2), 2),
        (ops.ConvTranspose, "HWOI", (3, 2, 3, 4), 2),
    ],
)
def test_scaling_weights_scales_channels(kind, filters, shape, groups):
    def run(x, w):
        params = {**kind.defaults, "filters": filters, "groups": groups, "channels_last": True}
        return kind.compute([x, w], params)[0]

    x, w = floats(2, 5, 5, 4), floats(*shape)
    y = run(x, w)
    for before, after in ((floats(4), floats(y.shape[-1])), (floats(1), floats())):
        scaled = convolution.scale_outputs(convolution.scale_inputs(w, before, filters), after, filters)
        np.testing.assert_allclose(run(x, scaled), run(x * before, w) * after, atol=1e-4)


@pytest.mark.parametrize(
    ("types", "params", "message"),
    [
        ([f32(1, 3, 8, 8), f32(4, 2, 3, 3)], {}, "channels"),
        ([f32(1, 3, 8, 8), f16(4, 3, 3, 3)], {}, "float16"),
        ([f32(1, 3, 8, 8), f32(4, 3, 3)], {}, "same rank"),
        ([f32(3, 8), f32(4, 3)], {}, "spatial axis"),
        ([f32(1, 3, 8, 8), f32(4, 3, 3, 3), f32(5)], {}, "bias"),
        ([f32(1, 3, 2, 8), f32(4, 3, 5, 3)], {}, "does not fit"),
        ([f32(1, 3, 8, 8), f32(4, 3, 3, 3)], {"strides": (0, 1)}, "positive"),
        ([f32(1, 3, 8, 8), f32(4, 3, 3, 3)], {"groups": 0}, "positive"),
        ([f32(1, 3, 8, 8), f32(4, 3, 3, 3)], {"pads": "same"}, "same_upper"),
    ],
)
def test_bad_conv(types, params, message):
    with pytest.raises(ShapeError, match=message):
        inferred(ops.Conv, *types, **params)


def test_a_max_pool_refuses_booleans():
    with pytest.raises(ShapeError, match="not bool"):
        ops.MaxPool(np.zeros((1, 1, 2, 2), bool), window=2)

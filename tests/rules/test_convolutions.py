"""Convolutions of every layout absorb the arithmetic around them."""

import numpy as np
import pytest
from layertools import in_onnx, in_tensorflow, ops_left, weights

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of
from vizopt.ir.types import Type, f32

# Each takes 4 channels and makes 8.
CHANNELS_FIRST = {
    "plain": (ops.Conv, (8, 4, 2, 3), {}),
    "grouped": (ops.Conv, (8, 2, 2, 3), {"groups": 2, "strides": 2}),
    "depthwise": (ops.Conv, (8, 1, 2, 3), {"groups": 4, "pads": 1}),
    "transposed": (ops.ConvTranspose, (4, 8, 2, 3), {"strides": 2}),
    "transposed in groups": (ops.ConvTranspose, (4, 4, 2, 3), {"groups": 2}),
}
CHANNELS_LAST = {
    "Conv2D": (ops.Conv, (2, 3, 4, 8), {"filters": "HWIO", "pads": "same_upper"}),
    "DepthwiseConv2dNative": (ops.Conv, (2, 3, 4, 2), {"filters": "HWIM"}),
    "Conv2DBackpropInput": (ops.ConvTranspose, (2, 3, 8, 4), {"filters": "HWOI", "strides": 2}),
}


def normalized(x, axis):
    scale, bias, mean, root = (weights(8, seed=seed) for seed in range(4))
    return ops.BatchNorm(x, scale, bias, mean, root**2 + 1, epsilon=0.25, axis=axis)


@pytest.mark.parametrize("layout", CHANNELS_FIRST)
def test_onnx_is_left_with_the_convolution_alone(layout, tmp_path):
    kind, shape, params = CHANNELS_FIRST[layout]
    x = input_of("x", f32("batch", 4, 5, 5))
    y = kind(x * weights(4, 1, 1), weights(*shape), weights(8, seed=9), **params)
    y = (weights(1, 8, 1, 1) * normalized(y, 1) - weights(8, 1, 1)) / 3.0
    assert ops_left(in_onnx(y), tmp_path) == {kind.name: 1}


@pytest.mark.parametrize("op", CHANNELS_LAST)
def test_tensorflow_is_left_with_one_bias_add(op, tmp_path):
    kind, shape, params = CHANNELS_LAST[op]
    x = input_of("x", f32(2, 5, 5, 4))
    y = kind(x * weights(4), weights(*shape), channels_last=True, **params) + weights(8, seed=9)
    y = normalized(y, 3) * weights(1, 1, 1, 8) + weights(1, 8)
    assert ops_left(in_tensorflow(y), tmp_path) == {op: 1, "BiasAdd": 1}


@pytest.mark.parametrize("shape", [(8,), (1, 1, 1, 8)])
def test_a_shift_becomes_the_bias_add_that_tensorflow_fuses(shape, tmp_path):
    y = ops.Conv(input_of("x", f32(2, 5, 5, 4)), weights(2, 3, 4, 8), channels_last=True, filters="HWIO")
    graph = in_tensorflow(y * 2.0 + weights(*shape))
    assert ops_left(graph, tmp_path) == {"Conv2D": 1, "BiasAdd": 1}


@pytest.mark.parametrize(("pads", "left"), [([0, 1], {}), ([1, 1], {"Pad": 1})])
def test_tensorflow_can_optimize_a_padded_depthwise_convolution_further(pads, left, tmp_path):
    """At its default settings it aborts on EXPLICIT padding before a bias."""
    x = ops.Pad(input_of("x", f32("batch", 6, 6, 4)), pads=[[0, 0], pads, pads, [0, 0]])
    y = ops.Conv(x, weights(3, 3, 4, 2), strides=2, channels_last=True, filters="HWIM") + weights(8)
    assert ops_left(in_tensorflow(ops.Relu(y)), tmp_path) == {
        "DepthwiseConv2dNative": 1,
        "BiasAdd": 1,
        "Relu": 1,
        **left,
    }
    assert b"EXPLICIT" not in (tmp_path / "after.pb").read_bytes()


def test_tensorflow_takes_uneven_pads(tmp_path):
    x = ops.Pad(input_of("x", f32("batch", 6, 6, 4)), pads=[[0, 0], [0, 1], [3, 1], [0, 0]])
    y = ops.Relu(ops.Conv(x, weights(3, 3, 4, 2), strides=2, channels_last=True, filters="HWIO"))
    y = ops.MaxPool(ops.Pad(y, pads=[[0, 0], [1, 1], [0, 1], [0, 0]]), window=3, channels_last=True)
    assert ops_left(in_tensorflow(y), tmp_path) == {"Conv2D": 1, "Relu": 1, "MaxPool": 1}


def test_a_one_dimensional_convolution_is_reached_through_its_squeeze(tmp_path):
    x = input_of("x", f32("batch", 1, 5, 4))
    y = ops.Squeeze(ops.Conv(x, weights(1, 3, 4, 8), channels_last=True, filters="HWIO"), axes=[1])
    y = (y + weights(8)) * weights(1, 1, 8) + weights(1, 8)
    assert ops_left(in_tensorflow(y), tmp_path) == {"Conv2D": 1, "BiasAdd": 1, "Squeeze": 1}


def test_a_constant_that_widens_the_result_stays():
    y = ops.Conv(input_of("x", f32(1, 4, 5, 5)), weights(1, 4, 2, 2))
    assert ops_left(vizopt.build(y * weights(3, 1, 1))) == {"Conv": 1, "Mul": 1}
    assert ops_left(vizopt.build(y + weights(1, 1, 1, 1, 1))) == {"Conv": 1, "Add": 1}


def test_a_scale_of_zero_hides_no_nan():
    y = ops.Conv(input_of("x", f32(1, 1, 3)), np.ones((1, 1, 1), np.float32)) * 0.0
    after = vizopt.optimize(vizopt.build(y)).after
    (result,) = after.evaluate({"x": np.array([[[1, np.inf, np.nan]]], np.float32)}).values()
    assert dict(after.ops) == {"Conv": 1}
    np.testing.assert_array_equal(result, [[[0, np.nan, np.nan]]])


@pytest.mark.parametrize(("dtype", "scale"), [("float32", np.inf), ("float32", np.nan), ("float16", 1000.0)])
def test_weights_stay_finite(dtype, scale):
    y = ops.Conv(input_of("x", Type(dtype, (1, 1, 3))), np.full((1, 1, 1), 100, dtype)) * scale
    assert not vizopt.optimize(vizopt.build(y), only=["fold_scale_into_conv"]).steps


def test_a_large_weight_is_rewritten_once_for_a_scale_and_two_shifts():
    y = ops.Conv(input_of("x", f32(1, 4, 5, 5)), weights(8, 4, 2, 2)) + weights(8, 1, 1)
    run = vizopt.optimize(vizopt.build(y * weights(8, 1, 1, seed=1) + weights(8, 1, 1, seed=2)))
    tensors = {node.types[0].value for step in run.steps for node in step.after if node.kind is ops.Const}
    assert sum(tensor.shape == (8, 4, 2, 2) for tensor in tensors) == 2


def test_a_pad_that_is_the_weights_too_stays():
    """Folded into the image alone, it would trip onnxruntime's own fusion."""
    padded = ops.Pad(vizopt.placeholder("x", [1, 1, 1, 1]), pads=[[0, 0], [0, 0], [1, 1], [1, 1]])
    run = vizopt.optimize(vizopt.build(y=ops.Conv(padded, padded)))
    assert not run.steps and "is its weights too" in str(run.why_not("y"))

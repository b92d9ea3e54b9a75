"""Resizing, quantizing and random numbers."""

import numpy as np
import pytest
from kind_oracles import agrees, floats, inferred, onnx_op

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir.dims import symbol
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type, f32, i64, u8
from vizopt.ops.resize import COORDINATES, ROUNDINGS

X = floats(1, 2, 10, 6)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(("mode", "nearest"), [("linear", "floor"), *(("nearest", way) for way in ROUNDINGS)])
def test_resize(coordinates, mode, nearest):
    ours = {"mode": mode, "coordinates": coordinates, "nearest": nearest}
    theirs = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": nearest}
    for sizes in ((20, 9), (1, 4), (7, 13)):
        expected = onnx_op("Resize", X, None, None, np.array([1, 2, *sizes]), **theirs)
        agrees(ops.Resize, [X], expected, sizes=(None, 2, *sizes), **ours)
    # With corners aligned, onnxruntime departs from ONNX's own cases when a scaled size is not whole.
    for factors in ((2, 0.5),) if coordinates == "align_corners" else ((2, 0.5), (0.7, 1.75)):
        scales = np.float32([1, 1, *factors])
        expected = onnx_op("Resize", X, None, scales, **theirs)
        agrees(ops.Resize, [X], expected, scales=tuple(scales.tolist()), **ours)


def test_resize_scales_symbolic_sizes():
    assert repr(inferred(ops.Resize, f32("B", "H", "W"), scales=(1.0, 2.0, 0.5))) == "f32[B, 2*H, W//2]"


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize(("scale", "zero"), [(0.5, 3), ([0.5], [3]), ([0.5, 0.1, 2], [0, 9, 100])])
def test_quantize_and_back(dtype, scale, zero):
    x = np.float32([[0.25, 0.75, -1], [1000, -1000, 3], [1.25, np.inf, -np.inf]])
    scale, zero = np.array(scale, "float32"), np.array(zero, dtype)
    stored = onnx_op("QuantizeLinear", x, scale, zero, axis=-1)
    agrees(ops.Quantize, [x, scale, zero], stored, axis=-1)
    for arrays in ([stored, scale, zero], [stored, scale]):
        agrees(ops.Dequantize, arrays, onnx_op("DequantizeLinear", *arrays, axis=-1), axis=-1)


def test_one_scale_has_no_axis():
    assert ops.Quantize.bind([f32(4), f32()], {}) == {"axis": None}
    assert inferred(ops.Quantize, f32(4), f32()) == u8(4)


@pytest.mark.parametrize(("distribution", "mean", "spread"), [("uniform", 0.5, 12**-0.5), ("normal", 0, 1)])
def test_random(distribution, mean, spread):
    params = {"distribution": distribution, "rng": np.random.default_rng(0)}
    (drawn,) = ops.Random.compute([np.array([100, 200])], {**params, "to": "float16"})
    (like,) = ops.RandomLike.compute([drawn], {**params, "to": None})
    for numbers in (drawn, like):
        assert (numbers.dtype, numbers.shape) == ("float16", (100, 200))
        assert [numbers.mean(), numbers.std(dtype=float)] == pytest.approx([mean, spread], abs=0.03)
        assert (numbers.max() < 1) == (distribution == "uniform")


def test_random_has_a_shape_but_never_a_value():
    assert inferred(ops.Random, i64(2).holding([symbol("B"), 3])) == f32("B", 3)
    assert inferred(ops.Random, Type.of(Tensor.of([2]))) == f32(2)


@pytest.mark.parametrize(
    ("kind", "types", "params", "message"),
    [
        (ops.Resize, [f32(2)], {}, "either sizes or scales"),
        (ops.Resize, [f32(2)], {"sizes": (1, 2)}, "one entry per axis"),
        (ops.Resize, [f32(2)], {"scales": (0.0,)}, "positive"),
        (ops.Resize, [f32(2)], {"sizes": (4,), "mode": "cubic"}, "mode"),
        (ops.Quantize, [f32(2, 4), f32(2)], {}, "channels"),
        (ops.Dequantize, [f32(2), f32()], {}, "integers"),
        (ops.Random, [i64(2)], {"distribution": "gamma"}, "distribution"),
    ],
)
def test_bad_operands(kind, types, params, message):
    with pytest.raises(ShapeError, match=message):
        inferred(kind, *types, **params)

"""Reductions, matrix products and normalizations."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from kind_oracles import agrees, floats, inferred, onnx_op

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir.dims import symbol
from vizopt.ir.types import Type, boolean, f32, i64
from vizopt.ops.reduce import REDUCTIONS

X = floats(2, 3, 4)
ON_NUMBERS = [kind for kind in REDUCTIONS if kind not in (ops.ReduceAll, ops.ReduceAny)]


@pytest.mark.parametrize("kind", ON_NUMBERS, ids=str)
def test_reductions(kind):
    for axes, keepdims in product([None, (-1,), (2, 0)], [False, True]):
        expected = onnx_op(kind.name, X, axes and np.array(axes), keepdims=keepdims)
        agrees(kind, [X], expected, axes=axes, keepdims=keepdims)
    agrees(kind, [X], onnx_op(kind.name, X[np.newaxis], np.array([0]), keepdims=False), axes=())


@pytest.mark.parametrize("kind", [ops.ReduceSum, ops.ReduceMean, ops.ReduceProd, ops.ReduceMax], ids=str)
def test_integers_keep_their_dtype(kind):
    x = np.int32([[-7, 2, -3], [5, 4, 2]])
    agrees(kind, [x], onnx_op(kind.name, x, np.array([1]), keepdims=False), axes=(1,))


@pytest.mark.parametrize(
    ("kind", "dtype", "identity"),
    [
        (ops.ReduceSum, "float32", 0),
        (ops.ReduceProd, "float32", 1),
        (ops.ReduceMean, "float32", np.nan),
        (ops.ReduceMax, "float32", -np.inf),
        (ops.ReduceMin, "int8", 127),
        (ops.ReduceLogSumExp, "float32", -np.inf),
        (ops.ReduceAll, "bool", True),
        (ops.ReduceAny, "bool", False),
    ],
)
def test_empty_axis(kind, dtype, identity):
    agrees(kind, [np.zeros((2, 0), dtype)], np.full(2, identity, dtype), axes=(1,))


def test_all_and_any():
    x = np.array([[True, True], [True, False], [False, False]])
    agrees(ops.ReduceAll, [x], np.array([True, False, False]), axes=(1,))
    agrees(ops.ReduceAny, [x], np.array([True, True, False]), axes=(1,))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_long_sums_of_narrow_floats_do_not_drown(dtype):
    x = np.ones((4096, 2), dtype)
    agrees(ops.ReduceSum, [x], np.full(2, 4096, dtype), axes=(0,))
    agrees(ops.MatMul, [x, x], np.full((2, 2), 4096, dtype), transpose_a=True)


def test_large_values_do_not_overflow():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf]])
    agrees(ops.ReduceLogSumExp, [x], np.float32([1000 + np.log(2), -np.inf]), axes=(1,))
    agrees(ops.Softmax, [x[0]], np.float32([0.5, 0.5]))


def test_reducing_a_shape_gives_a_formula():
    batch = symbol("B")
    shape = i64(3).holding([batch, 3, 4])
    assert inferred(ops.ReduceProd, shape).elements == (12 * batch,)
    assert inferred(ops.ReduceSum, shape, axes=(0,), keepdims=True).elements == (batch + 7,)
    assert inferred(ops.ReduceSum, shape, axes=()).elements == shape.elements


@pytest.mark.parametrize("kind", [ops.ArgMax, ops.ArgMin], ids=str)
def test_arg_reductions(kind):
    x = X.round()
    for axis, keepdims, last in product([0, -1], [False, True], [False, True]):
        expected = onnx_op(kind.name, x, axis=axis, keepdims=keepdims, select_last_index=last)
        agrees(kind, [x], expected, axis=axis, keepdims=keepdims, last=last)


def test_cumsum():
    for axis, exclusive, reverse in product([0, -1], [False, True], [False, True]):
        flags = {"exclusive": exclusive, "reverse": reverse}
        agrees(ops.CumSum, [X], onnx_op("CumSum", X, np.array(axis), **flags), axis=axis, **flags)


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((5, 1, 2, 3), (6, 3, 4)), ((2, 0), (0, 3))],
)
def test_matmul(left, right):
    a, b = floats(*left), floats(*right)
    agrees(ops.MatMul, [a, b], a @ b)
    if a.ndim > 1 and b.ndim > 1:
        agrees(ops.MatMul, [a.mT, b.mT], a @ b, transpose_a=True, transpose_b=True)


@pytest.mark.parametrize("addend", [[], [floats()], [floats(4)], [floats(2, 1)]])
def test_gemm(addend):
    arrays = [floats(3, 2), floats(4, 3), *addend]
    expected = onnx_op("Gemm", *arrays, alpha=0.5, beta=2.0, transA=1, transB=1)
    agrees(ops.Gemm, arrays, expected, alpha=0.5, beta=2.0, transpose_a=True, transpose_b=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij, bjk -> bik", [(2, 3, 4), (2, 4, 5)]),
        ("kj,ji", [(3, 4), (4, 5)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("a...,...a", [(2, 1, 4), (3, 4, 2)]),
        ("i,i,i->", [(3,), (3,), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    arrays = [floats(*shape) for shape in shapes]
    agrees(ops.Einsum, arrays, np.einsum(equation, *arrays), equation=equation)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_normalizations_along_an_axis(axis):
    for kind in (ops.Softmax, ops.LogSoftmax):
        agrees(kind, [X], onnx_op(kind.name, X, axis=axis), axis=axis)
    scale, params = floats(*X.shape[axis:]), {"axis": axis, "epsilon": 0.01}
    for arrays in ([X, scale], [X, scale, scale + 1]):
        agrees(ops.LayerNorm, arrays, onnx_op("LayerNormalization", *arrays, **params), **params)
    agrees(ops.RMSNorm, [X, scale], onnx_op("RMSNormalization", X, scale, opset=23, **params), **params)


def test_normalizations_per_channel():
    scale, bias, mean, variance = vectors = abs(floats(4, 3))
    expected = onnx_op("BatchNormalization", X, *vectors, epsilon=0.01)
    agrees(ops.BatchNorm, [X, *vectors], expected, epsilon=0.01)
    half = [X.mT.astype("float16"), scale, bias, mean, variance]
    agrees(ops.BatchNorm, half, expected.mT.astype("float16"), epsilon=0.01, axis=-1, tolerance=0.01)
    expected = onnx_op("InstanceNormalization", X, scale, bias, epsilon=0.01)
    agrees(ops.InstanceNorm, [X, scale, bias], expected, epsilon=0.01)


@pytest.mark.parametrize(
    ("kind", "types", "params", "message"),
    [
        (ops.ReduceSum, [f32(2, 3)], {"axes": (1, -1)}, "twice"),
        (ops.ReduceSum, [boolean(2)], {}, "bool"),
        (ops.ArgMax, [f32()], {}, "axis 0"),
        (ops.MatMul, [f32(2, 3), f32(4, 5)], {}, "inner sizes"),
        (ops.MatMul, [f32(), f32(4, 5)], {}, "scalar"),
        (ops.Gemm, [f32(2, 3), f32(3, 5), f32(4)], {}, "third operand"),
        (ops.Einsum, [f32(2, 3)], {"equation": "ijk->i"}, "does not fit"),
        (ops.Einsum, [f32(2, 3)], {"equation": "ij->k"}, "no operand has"),
        (ops.Einsum, [Type()], {"equation": "i+j"}, "not an einsum"),
        (ops.Softmax, [i64(2)], {}, "floats"),
        (ops.BatchNorm, [f32(2, 3), *[f32(4)] * 4], {}, "channels"),
        (ops.LayerNorm, [f32(2, 3), f32(4)], {}, "scale"),
    ],
)
def test_bad_operands(kind, types, params, message):
    with pytest.raises(ShapeError, match=message):
        inferred(kind, *types, **params)

"""Indexing and sequences."""

import numpy as np
import pytest
import tensorflow as tf
from kind_oracles import agrees, floats, inferred, onnx_op

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir.dims import symbol
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type, f32, i64

X = floats(3, 4, 5)


def indices(*shape, low=-3):
    return np.asarray(np.random.default_rng(0).integers(low, 3, shape))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(), (0,), (2, 6)])
def test_gather(axis, shape):
    agrees(ops.Gather, [X, indices(*shape)], onnx_op("Gather", X, indices(*shape), axis=axis), axis=axis)


@pytest.mark.parametrize(
    ("axis", "batch_dims", "shape"), [(1, 1, (3, 2)), (2, 1, (3, 2, 6)), (2, 2, (3, 4)), (2, -1, (3, 2))]
)
def test_gather_in_batches(axis, batch_dims, shape):
    picked, params = indices(*shape, low=0), {"axis": axis, "batch_dims": batch_dims}
    agrees(ops.Gather, [X, picked], tf.raw_ops.GatherV2(params=X, indices=picked, **params), **params)


def test_gather_picks_symbolic_dimensions():
    shape = i64(3).holding([symbol("B"), 7, symbol("S")])
    assert inferred(ops.Gather, shape, Type.of(Tensor.of(-1))).elements == (symbol("S"),)
    assert inferred(ops.Gather, shape, Type.of(Tensor.of([1]))).value == Tensor.of([7])
    assert inferred(ops.Gather, shape, i64()).elements == (None,)


@pytest.mark.parametrize("axis", [0, -1])
def test_gather_elements(axis):
    arrays = X, indices(2, 3, 4)
    agrees(ops.GatherElements, arrays, onnx_op("GatherElements", *arrays, axis=axis), axis=axis)


@pytest.mark.parametrize(("shape", "batch_dims"), [((3,), 0), ((6, 2), 0), ((3, 1), 1), ((3, 4, 2, 1), 2)])
def test_gather_nd(shape, batch_dims):
    arrays = X, indices(*shape)
    agrees(ops.GatherND, arrays, onnx_op("GatherND", *arrays, batch_dims=batch_dims), batch_dims=batch_dims)


def test_gather_nd_without_coordinates():
    agrees(ops.GatherND, [X, indices(2, 0)], tf.gather_nd(X, indices(2, 0)))


def test_scatter_nd():
    arrays = X, np.array([[0, 1], [-1, 2]]), floats(2, 5)
    agrees(ops.ScatterND, arrays, onnx_op("ScatterND", *arrays))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis):
    arrays = np.array([[0, -1, 4], [3, -5, 2]]), np.float32(2), np.float32(-1)
    wrapped = onnx_op("OneHot", arrays[0], np.array(4), np.float32([-1, 2]), axis=axis)
    agrees(ops.OneHot, arrays, wrapped, depth=4, axis=axis)
    agrees(ops.OneHot, arrays, tf.one_hot(arrays[0], 4, 2.0, -1.0, axis), depth=4, axis=axis, wraps=False)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("axis", [0, -1])
def test_top_k_keeps_ties_in_order(largest, axis):
    x = indices(6, 7)
    x[0, 0] = np.iinfo(np.int64).min
    expected = onnx_op("TopK", x, np.array([4]), outputs=2, axis=axis, largest=largest)
    agrees(ops.TopK, [x], expected, k=4, axis=axis, largest=largest)


def test_non_zero():
    x = indices(4, 5)
    np.testing.assert_array_equal(ops.NonZero.compute([x], {})[0], onnx_op("NonZero", x), strict=True)
    assert inferred(ops.NonZero, i64(4, 5)) == i64(2, None)


@pytest.mark.parametrize(("sizes", "keepdims"), [(None, True), (None, False), (2, True), ((1, 0, 4), False)])
def test_sequences(sizes, keepdims):
    expected = onnx_op("SplitToSequence", X, sizes and np.array(sizes), axis=-1, keepdims=keepdims)
    params = {"axis": -1, "sizes": sizes, "keepdims": keepdims}
    (sequence,) = ops.SplitToSequence.compute([X], params)
    type = inferred(ops.SplitToSequence, f32("B", 4, 5), **params)
    for member, item, wanted in zip(sequence, type.items, expected, strict=True):
        np.testing.assert_array_equal(member, wanted, strict=True)
        assert item == f32("B", *wanted.shape[1:])
    assert inferred(ops.SequenceLength, type).elements == (len(expected),)
    assert ops.SequenceLength.compute([sequence], {}) == [len(expected)]
    assert inferred(ops.SequenceAt, type, index=-1) == type.items[-1]
    assert ops.SequenceAt.compute([sequence], {"index": -1})[0] is sequence[-1]
    join = {"axis": -1, "new_axis": sizes is None and not keepdims}
    assert inferred(ops.ConcatFromSequence, inferred(ops.SequenceConstruct, *type.items), **join) == f32("B", 4, 5)
    rebuilt = ops.SequenceConstruct.compute(sequence, {})
    np.testing.assert_array_equal(ops.ConcatFromSequence.compute(rebuilt, join)[0], X)


@pytest.mark.parametrize("length", ["S", 10**12])
def test_members_are_not_listed_when_unknown_or_countless(length):
    sequence = inferred(ops.SplitToSequence, f32(length))
    assert sequence == Type("sequence")
    assert inferred(ops.SequenceLength, sequence) == i64()


@pytest.mark.parametrize(
    ("kind", "types", "params", "message"),
    [
        (ops.Gather, [f32(3), f32(2)], {}, "integers"),
        (ops.Gather, [f32(3), i64(2)], {"axis": 1}, "axis 1"),
        (ops.GatherND, [f32(3), i64(2)], {}, "too many"),
        (ops.ScatterND, [f32(3, 4), i64(2, 1), f32(2, 5)], {}, "updates"),
        (ops.TopK, [f32(3)], {"k": 4}, "fewer than 4"),
        (ops.SplitToSequence, [f32(3)], {"sizes": (1, 1)}, "sum of the sizes"),
        (ops.SequenceAt, [f32(3)], {"index": 0}, "takes a sequence"),
        (ops.SequenceAt, [Type("sequence", items=(f32(),))], {"index": 1}, "no member 1"),
    ],
)
def test_bad_operands(kind, types, params, message):
    with pytest.raises(ShapeError, match=message):
        inferred(kind, *types, **params)

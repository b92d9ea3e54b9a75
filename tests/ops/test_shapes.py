"""Symbolic shapes and contents of the shape and layout kinds agree with their kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sizes import computed, given_input, seeded, successes

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir import dims
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import shape_text
from vizopt.ops.core.term import constant

x = given_input("B", "S", 6)
image = given_input("B", 4, "S", 2)
shape = ops.Shape(x)
B, S = shape[0], shape[1]
ONE = Tensor.of([1], "int64")


def ints(*sizes):
    return ops.Stack(*[constant(size, "int64") if isinstance(size, int) else size for size in sizes])


def expanded_as_pytorch_does(term, target):
    ones = ops.ConstantOfShape(ops.Shape(target), tensor=ONE)
    return ops.BroadcastTo(term, ops.Where(ops.Equal(target, ones * -1), ones, target), both_ways=True)


positions = ops.Slice(given_input(1, 3), [0], ints(S), axes=[1])
SHAPES = [
    (ops.Reshape(x, ints(B, S, 2, -1)), "[B, S, 2, 3]"),
    (ops.Reshape(x, ints(-1, 3)), "[2*B*S, 3]"),
    (ops.Reshape(x, ints(B, -1, 4)), "[B, S+S//2, 4]"),
    (ops.Reshape(x, ints(0, 0, -1, 2), zero_copies=True), "[B, S, 3, 2]"),
    (ops.Reshape(x, ints(B, S, 3, 2), zero_copies=True), "[B, S, 3, 2]"),
    (ops.Reshape(x, ints(B - 1, 6)), "[B*S, 6]"),
    (ops.Reshape(given_input(3, 2), ints(B, 2), zero_copies=True), "[(B or 3), 2]"),
    (ops.Reshape(x, ops.Concat(shape[:1] * shape[1:2], shape[2:], axis=-1)), "[B*S, 6]"),
    (ops.Flatten(x, axis=-1), "[B*S, 6]"),
    (ops.Flatten(x, axis=0), "[1, 6*B*S]"),
    (ops.Squeeze(x, axes=[-2]), "[B, 6]"),
    (ops.Squeeze(x), "[...]"),
    (ops.Squeeze(given_input(1, 2, 1)), "[2]"),
    (ops.Unsqueeze(x, axes=[-1, 1]), "[B, 1, S, 6, 1]"),
    (ops.BroadcastTo(x, ints(2, B, 3, 6)), "[2, B, 3, 6]"),
    (ops.BroadcastTo(x, ints(S, 1, 1), both_ways=True), "[broadcast(B,S), S, 6]"),
    (expanded_as_pytorch_does(given_input(1, "S", 1), ints(B, -1, S)), "[B, S, S]"),
    (positions, "[1, min(3,S)]"),
    (x + ops.Unsqueeze(positions, axes=[2]), "[B, S, 6]"),
    (ops.Fill(ints(S, B + 1), 2.0), "[S, B+1]"),
    (ops.FillLike(x, number=1), "[B, S, 6]"),
    (ops.Range(0, S, 1), "[S]"),
    (ops.Range(B, B + S, 2), "[(S+1)//2]"),
    (ops.Range(S, B, -1), "[max(-B+S,0)]"),
    (ops.Range(0.0, 1.0, 0.3), "[4]"),
    (ops.Concat(x, x[:, :1], given_input(2, "B", 6), axis=-2), "[2, B+S+min(1,S), 6]"),
    (ops.Stack(x, x, axis=-2), "[B, S, 2, 6]"),
    (ops.Split(x, axis=1, count=2).outputs[1], "[B, -((S+1)//2)+S, 6]"),
    (ops.Split(x, axis=1, sizes=[2, -1]).outputs[1], "[B, S-2, 6]"),
    (ops.Split(x, axis=-1, sizes=[1, -1, 2]).outputs[1], "[B, S, 3]"),
    (ops.Split(given_input(7), count=3).outputs[2], "[1]"),
    (ops.Unstack(x, axis=1, count=2).outputs[1], "[B, 6]"),
    (ops.Tile(x, ints(2, B, 0)), "[2*B, B*S, 0]"),
    (ops.Pad(x, pads=[(0, 0), (-2, 1), (1, 2)]), "[B, S-1, 9]"),
    (ops.Pad(x, pads=[(0, 0), (1, 1), (-1, 2)], mode="reflect"), "[B, S+2, 7]"),
    (ops.Pad(x, pads=[(0, 0), (-2, 0), (0, 0)])[:, ::2], "[B, (S+1)//2-1, 6]"),
    (ops.Reverse(x, axes=[-1, 0]), "[B, S, 6]"),
    (ops.Trilu(x, upper=False, k=1), "[B, S, 6]"),
    (ops.DepthToSpace(image, block=2), "[B, 1, 2*S, 4]"),
    (ops.SpaceToDepth(image, block=2, channels_last=True), "[B, 2, S//2, 8]"),
    (ops.Slice(x, [-1, 1], [-(2**63), 2**63 - 1], axes=[1, -1], steps=[-1, 2]), "[B, S, 3]"),
    (ops.Slice(x, ints(B), ints(B + S), axes=[2]), "[B, S, max(-B+min(6,B+S),0)]"),
    (ops.Crop(x, ints(0, 1, 2), ints(B, -1, 3)), "[B, S-1, 3]"),
    (ops.Crop(x, ints(0, 0, 0), ints(B, S - 1, S)), "[B, ?, S]"),
]


@pytest.mark.parametrize(("term", "expected"), SHAPES, ids=[f"{t.kind}{text}" for t, text in SHAPES])
def test_shapes(term, expected):
    assert shape_text(term.shape) == expected
    assert successes(term)


CONTENTS = [
    (ops.Shape(x, start=-2), "S 6"),
    (ops.Size(x), "6*B*S"),
    (ops.Rank(x), "3"),
    (shape[::-1] * 2 - 1, "11 2*S-1 2*B-1"),
    (shape / 2, "B//2 S//2 3"),
    ((shape - 7) / 2, "trunc(B-7,2) trunc(S-7,2) 0"),
    ((shape - 7) // 2, "(B+1)//2-4 (S+1)//2-4 -1"),
    (ops.FMod(shape * 2, 2) + shape * 3 % 3, "0 0 0"),
    (ops.Maximum(shape, 1, -shape), "max(1,B) max(1,S) 6"),
    (ops.Minimum(abs(-shape), 2**63 - 1), "B S 6"),
    (shape.astype("int32").astype("int64"), "B S 6"),
    ((shape * 50).astype("int8"), "None None 44"),
    (shape.astype("int32") * [1, 2, 2**30], "B 2*S None"),
    ((shape + ints(0, 1, 0)).astype("bool"), "None True True"),
    (ops.Equal(shape, ints(B, B, -1)), "True None False"),
    ((shape >= 0) & ~(shape > 3), "None None False"),
    ((shape < 3) | (shape <= ints(B, 0, 0)), "True None False"),
    (ops.Where(shape > 3, shape, ints(B, 1, 1)), "B None 6"),
    (ops.Unstack(shape).outputs[1], "S"),
    (ops.Split(shape, sizes=[1, 2]).outputs[1], "S 6"),
    (ops.Tile(ops.Slice(shape, [1], [2]), [2]), "S S"),
    (ops.Pad(ops.Crop(shape, [0], [2]), pads=[(1, 0)], fill=7), "7 B S"),
    (ops.Fill([2], S) + ops.FillLike(shape[1:], number=1), "S+1 S+1"),
    (ops.Squeeze(ops.Reshape(ops.Reverse(shape, axes=[0]), [1, -1])), "6 S B"),
    (ops.Range(S, S + 2, 1), "S S+1"),
]


@pytest.mark.parametrize(("term", "expected"), CONTENTS, ids=[f"{t.kind}[{text}]" for t, text in CONTENTS])
def test_contents(term, expected):
    assert " ".join(map(str, term.type.elements)) == expected
    assert successes(term)


def test_an_unknown_index_picks_an_unknown_element():
    index = given_input(1, dtype="int64")
    assert ops.StridedSlice(shape, index, index, strides=[1], shrink_axis_mask=1).type.elements == (None,)


sizes = st.sampled_from([B, S, B * S, S * 2, S - 1, S + B, 0, 1, 2, 3, 6, -1])


@seeded(150)
@given(st.lists(sizes, min_size=1, max_size=4), st.booleans(), st.booleans())
def test_any_reshape(target, zero_copies, is_static):
    source = given_input(2, 3) if is_static else x
    # Where 0 copies an axis, the answer is for an operand that is not empty.
    tried = (1, 2, 3) if zero_copies and not is_static else (0, 1, 2, 3)
    try:
        term = ops.Reshape(source, ints(*target), zero_copies=zero_copies)
    except ShapeError:
        for chosen in ({"B": b, "S": s} for b in tried for s in tried):
            arrays = computed(source, chosen), computed(ints(*target), chosen)
            with pytest.raises(ValueError):
                ops.Reshape.compute(arrays, {"zero_copies": zero_copies})
    else:
        successes(term, tried)


bounds = st.sampled_from([B, S, S - 1, -S, -S - 1, 0, 1, 4, -1, -2, -9, 2**63 - 1, -(2**63)])


@seeded(200)
@given(bounds, bounds, st.sampled_from([1, 2]), st.sampled_from([1, 1, 2, -1, -3]))
def test_any_slice(start, end, axis, step):
    assert successes(ops.Slice(x, ints(start), ints(end), axes=[axis], steps=[step]), (0, 1, 3))


def test_going_backwards_a_slice_starts_inside_the_axis():
    assert ops.Slice(np.arange(3), [-9], [-9], steps=[-1]).value.tolist() == [0]


def test_heads_split_and_join_as_in_an_exported_transformer():
    def reshaped(term, *target):
        return ops.Reshape(term, ints(*target), zero_copies=True)

    heads = reshaped(reshaped(x, -1, 6), B, S, 2, 3).transpose(0, 2, 1, 3)
    joined = reshaped(reshaped(heads, B * 2, -1, 3), B, 2, S, 3)
    assert joined.shape == (dims.symbol("B"), 2, dims.symbol("S"), 3)
    assert successes(joined, (1, 2, 3)) == 9


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_space_to_depth_undoes_depth_to_space(mode, channels_last):
    source, params = given_input(2, 8, 3, 8), {"block": 2, "mode": mode, "channels_last": channels_last}
    back = ops.SpaceToDepth(ops.DepthToSpace(source, **params), **params)
    assert np.array_equal(computed(back, {}), computed(source, {}))


def test_a_fill_takes_no_memory():
    (array,) = ops.Fill.compute([np.array([10**6, 10**6]), np.float32(2)], {})
    assert Tensor.of(array).is_splat


def test_parameters_have_one_form():
    assert ops.Split(x, axis=-1, count=4).params == {"axis": 2, "sizes": (2, 2, 2, 0), "count": 4}
    assert ops.Slice(x, [0, 0], [1, 1]).params == {"axes": (0, 1), "steps": (1, 1)}
    assert ops.Unsqueeze(x, axes=[-1, 0]).axes == (0, 4)
    assert ops.Shape(x, start=-3, end=9).params == shape.params


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: given_input(2, 3).reshape(4, -1), "6 elements"),
        (lambda: x.reshape(-1, -1), "one size may be -1"),
        (lambda: ops.Reshape(x, [1.5]), "must hold integers"),
        (lambda: ops.Squeeze(x, axes=[2]), "size 6, not 1"),
        (lambda: ops.Unsqueeze(x, axes=[0, -5]), "twice"),
        (lambda: ops.BroadcastTo(x, [1, 1, 1]), "must be equal"),
        (lambda: ops.Fill([-2], 1.0), "negative size"),
        (lambda: ops.Range(0, S, 0), "must not be 0"),
        (lambda: ops.Concat(x, given_input("B", "S", 5), axis=0), "must be equal"),
        (lambda: ops.Concat(x, x, axis=3), "no axis 3"),
        (lambda: ops.Split(x, axis=2, sizes=[1, 2]), "cannot be split"),
        (lambda: ops.Unstack(x), "needs a `count`"),
        (lambda: ops.Pad(x, pads=[(1, 1)]), "each of 3 axes"),
        (lambda: ops.DepthToSpace(image, block=3), "multiple of 9"),
        (lambda: ops.Slice(x, [0], [1], steps=[0]), "other than 0"),
        (lambda: ops.Crop(x, [0, 0, 4], [-1, -1, 3]), "do not fit axis 2"),
    ],
)
def test_bad_operands(build, message):
    with pytest.raises(ShapeError, match=message):
        build()

"""Broadcasting, against numpy and TensorFlow."""

import math
from dataclasses import FrozenInstanceError
from itertools import pairwise

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from sizes import assignments, holds, seeded

from vizopt.errors import ShapeError
from vizopt.ir import dims
from vizopt.ops.inference.broadcast import broadcast, broadcast_shapes, stretches

S, T = dims.symbol("S"), dims.symbol("T")
shapes = st.lists(st.sampled_from([1, 1, 1, 2, 2, 3, 0]), max_size=5).map(tuple)
FORMULAS = [
    1,
    1,
    0,
    2,
    3,
    S,
    S,
    T,
    S * T,
    2 * S,
    S + 1,
    S + T,
    dims.minimum(S, 2),
    dims.minimum(S, T),
    S // 2,
]
# Each dimension comes with whether it is hidden, so that `broadcast` sees None in its place.
partial_shapes = st.lists(st.tuples(st.sampled_from(FORMULAS), st.sampled_from([0, 0, 0, 1])), max_size=3)


@st.composite
def fitting_shapes(draw):
    whole = draw(shapes)
    masked = [tuple(draw(st.sampled_from([size, 1])) for size in whole) for _ in "xy"]
    return tuple(shape[draw(st.integers(0, len(whole))) :] for shape in masked)


pairs = fitting_shapes() | st.tuples(shapes, shapes) | shapes.map(lambda shape: (shape, shape))


def numbered(shape):
    return np.arange(math.prod(shape)).reshape(shape)


def test_the_worked_example():
    x, y = [11, 7, 5, 3, 2], [7, 1, 1, 2]
    few, every = broadcast(x, y), broadcast(x, y, fewer_dims=False)
    assert (few.x_reshape, few.x_bcast, few.result_shape) == ((11, 7, 15, 2), (1, 1, 1, 1), (11, 7, 15, 2))
    assert (few.y_reshape, few.y_bcast) == ((1, 7, 1, 2), (11, 1, 15, 1))
    assert (every.x_reshape, every.x_bcast, every.result_shape) == (tuple(x), (1,) * 5, tuple(x))
    assert (every.y_reshape, every.y_bcast) == ((1, 7, 1, 1, 2), (11, 1, 5, 3, 1))
    for plan in few, every:
        assert (plan.output_shape, plan.grad_x_reduce, plan.grad_y_reduce) == (tuple(x), (), (0, 2, 3))


def test_identical_shapes_take_a_shortcut_only_with_fewer_dims():
    few, every = broadcast([2, 1, 3], [2, 1, 3]), broadcast([2, 1, 3], [2, 1, 3], fewer_dims=False)
    assert (few.result_shape, few.x_bcast, few.grad_x_reduce) == ((6,), (1,), ())
    assert (every.result_shape, every.x_bcast, every.grad_x_reduce) == ((2, 1, 3), (1, 1, 1), (1,))


def test_axes_merge_across_one_where_both_are_1():
    assert broadcast([2, 1, 3], [1]).y_bcast == (6,)


@pytest.mark.parametrize("fewer_dims", [True, False])
def test_scalars_are_viewed_as_one_element(fewer_dims):
    plan = broadcast([], [], fewer_dims)
    assert (plan.output_shape, plan.result_shape, plan.x_reshape, plan.y_bcast) == ((), (1,), (1,), (1,))


@seeded(400)
@given(pairs, st.booleans())
def test_the_plan_computes_what_numpy_does(pair, fewer_dims):
    x, y = pair
    try:
        output = np.broadcast_shapes(x, y)
    except ValueError:
        with pytest.raises(ShapeError, match="at axis"):
            broadcast(x, y, fewer_dims)
        return
    plan = broadcast(x, y, fewer_dims)
    assert plan.output_shape == broadcast_shapes(x, y) == output
    assert stretches(x, y) == (x != output)
    for shape, view, counts in (x, plan.x_reshape, plan.x_bcast), (y, plan.y_reshape, plan.y_bcast):
        tiled = np.tile(numbered(shape).reshape(view), counts)
        assert tiled.shape == plan.result_shape
        assert np.array_equal(tiled.reshape(output), np.broadcast_to(numbered(shape), output))
    if not fewer_dims:
        assert plan.result_shape == (output or (1,))
    elif x != y:
        patterns = [(a == 1, b == 1) for a, b in zip(plan.x_reshape, plan.y_reshape)]
        assert all(a != b for a, b in pairwise(patterns))


@seeded(400)
@given(pairs)
def test_shape_and_gradient_axes_are_tensorflows(pair):
    operands = {"s0": tf.constant(pair[0], tf.int32), "s1": tf.constant(pair[1], tf.int32)}
    try:
        output = tuple(tf.raw_ops.BroadcastArgs(**operands).numpy())
    except tf.errors.InvalidArgumentError:
        with pytest.raises(ShapeError):
            broadcast(*pair)
        return
    axes = [tuple(found.numpy()) for found in tf.raw_ops.BroadcastGradientArgs(**operands)]
    # TensorFlow's op has no switch for the mode, and the modes differ here only for identical shapes.
    for fewer_dims in (True,) if pair[0] == pair[1] else (True, False):
        plan = broadcast(*pair, fewer_dims)
        assert [plan.output_shape, plan.grad_x_reduce, plan.grad_y_reduce] == [output, *axes]


@seeded(500)
@given(partial_shapes, partial_shapes, st.booleans())
def test_claims_about_unknown_dimensions_hold_at_every_size(first, second, fewer_dims):
    seen = [tuple(None if hidden else dim for dim, hidden in shape) for shape in (first, second)]
    for sizes in assignments("ST", (0, 1, 2, 3)):
        x, y = (tuple(dims.substitute(dim, sizes) for dim, _ in shape) for shape in (first, second))
        try:
            output = np.broadcast_shapes(x, y)
        except ValueError:
            continue
        plan = broadcast(*seen, fewer_dims)
        assert holds(plan.output_shape, output, sizes)
        assert stretches(*seen) or x == output
        sides = (
            (x, plan.x_reshape, plan.x_bcast, plan.grad_x_reduce),
            (y, plan.y_reshape, plan.y_bcast, plan.grad_y_reduce),
        )
        for shape, view, counts, summed in sides:
            if summed is not None:
                assert np.ones(output).sum(summed).size == math.prod(shape)
            if None not in view + counts:
                view, counts = ([dims.substitute(dim, sizes) for dim in part] for part in (view, counts))
                tiled = np.tile(numbered(shape).reshape(view), counts)
                assert holds(plan.result_shape, tiled.shape, sizes)
                assert np.array_equal(tiled.ravel(), np.broadcast_to(numbered(shape), output).ravel())


def test_names_are_kept_and_what_depends_on_them_is_none():
    plan = broadcast(["S", "T", 3], [3])
    assert (plan.output_shape, plan.y_bcast, plan.grad_y_reduce) == ((S, T, 3), (S * T, 1), (0, 1))
    plan = broadcast(["S"], [3])
    assert (plan.output_shape, plan.x_bcast, plan.grad_x_reduce, plan.grad_y_reduce) == (
        (3,),
        (None,),
        None,
        (),
    )
    assert broadcast([None], [None]).grad_x_reduce is None


def test_symbols_broadcast_to_one_form():
    both = broadcast_shapes((S,), (T,))
    assert both == broadcast_shapes((T,), (S,)) == broadcast_shapes(both, (S,), (dims.minimum(T, 512),))
    assert broadcast_shapes((dims.minimum(S, 512),), (S,)) == (S,)
    assert broadcast_shapes((S,), (2 * T,)) == (2 * T,)
    assert not stretches(both, (T,))
    assert stretches((T,), both)


def test_an_unknown_rank_is_stretched_by_anything_but_a_scalar():
    assert broadcast_shapes((2,), None) is None
    assert [stretches(None, ()), stretches(None, (1,)), stretches((2,), None)] == [False, True, True]


@pytest.mark.parametrize(
    ("x", "message"),
    [([4, 2, 5], "axis 1 the sizes 2 and 3"), ([-1], "0 or more"), (3, "list of"), (None, "known rank")],
)
def test_errors_say_what_is_wrong(x, message):
    with pytest.raises(ShapeError, match=message):
        broadcast(x, [3, 1])


def test_a_plan_is_frozen_and_shows_names_as_text():
    plan = broadcast(["<b>", 3], [3])
    assert repr(plan).startswith("Broadcast(output_shape=(<b>, 3), ")
    assert "(&lt;b&gt;, 3)" in plan._repr_html_()
    assert "<b>" not in plan._repr_html_()
    with pytest.raises(FrozenInstanceError):
        plan.output_shape = ()

"""Strided slices, against numpy and TensorFlow."""

import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from sizes import assignments, given_input, holds, seeded

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir import dims
from vizopt.ops.core.term import constant
from vizopt.ops.inference.strided import MASKS, strided_slice
from vizopt.ops.slicing import index_text

S, T = dims.symbol("S"), dims.symbol("T")
FLAGS = ("is_identity", "is_simple_slice", "slice_dim0")
shapes = st.lists(st.sampled_from([1, 2, 3, 4, 5, 0]), max_size=4)
bounds = st.integers(-6, 6) | st.sampled_from([0, 1, -1, 2**31 - 1, -(2**31)])
strides = st.sampled_from([1, 1, 1, 1, -1, -1, 2, -2, 3, -3])


@st.composite
def specs(draw, bound=bounds, stride=strides, most=4):
    """begin, end, strides and the masks, which may overlap."""
    count = draw(st.integers(1, most))
    lists = [draw(st.lists(items, min_size=count, max_size=count)) for items in (bound, bound, stride)]
    any_bits = st.integers(0, 2**count - 1)
    few_bits = st.just(0) | st.integers(0, count - 1).map(lambda bit: 1 << bit)
    masks = [any_bits, any_bits, few_bits | few_bits | any_bits, few_bits | any_bits, few_bits | any_bits]
    return *lists, *map(draw, masks)


def numbered(shape):
    return np.arange(math.prod(shape)).reshape(shape)


def by_plan(x, plan):
    picks = [np.arange(*span) for span in zip(plan.begin, plan.end, plan.strides)]
    # An index keeps its stride, and so yields one element whatever that is.
    taken = x[np.ix_(*picks)] if picks else x
    assert taken.shape == plan.processing_shape
    return taken.reshape(plan.final_shape)


def test_the_worked_example():
    plan = strided_slice([200, 15000], [10, 10], [110, 110], [1, 1])
    assert plan.processing_shape == plan.final_shape == (100, 100)
    assert (plan.begin, plan.end, plan.strides) == ((10, 10), (110, 110), (1, 1))
    assert (plan.is_identity, plan.is_simple_slice, plan.slice_dim0) == (False, True, False)
    assert "final_shape=(100, 100)" in repr(plan)
    assert "<th>slice_dim0</th>" in plan._repr_html_()


@seeded(800)
@given(shapes, specs(stride=strides | strides | st.integers(-1, 1)))
def test_results_and_errors_are_tensorflows(shape, spec):
    x, (begin, end, steps, *bits) = numbered(shape), spec
    masks = dict(zip(MASKS, bits))
    try:
        expected = tf.raw_ops.StridedSlice(input=x, begin=begin, end=end, strides=steps, **masks).numpy()
    except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError):
        with pytest.raises(ShapeError):
            strided_slice(shape, *spec)
        return
    plan = strided_slice(shape, *spec)
    assert np.array_equal(by_plan(x, plan), expected)
    (found,) = ops.StridedSlice.compute([x, np.array(begin), np.array(end)], {"strides": steps, **masks})
    assert np.array_equal(found, expected)
    assert np.array_equal(eval(f"x[{index_text(begin, end, steps, masks)}]"), expected)

    whole = [span == (0, size, 1) for size, span in zip(shape, zip(plan.begin, plan.end, plan.strides))]
    assert plan.is_identity == all(whole)
    assert plan.is_simple_slice == (set(plan.strides) <= {1})
    assert plan.slice_dim0 == (plan.strides[:1] in ((), (1,)) and all(whole[1:]))
    assert not plan.is_identity or np.array_equal(expected.ravel(), x.ravel())


maybe = st.none() | st.integers(-6, 6)
items = st.builds(slice, maybe, maybe, st.none() | strides) | st.integers(-4, 4) | st.sampled_from([None, ...])


@seeded(400)
@given(shapes, st.lists(items, max_size=4).map(tuple))
def test_subscripts_are_numpys(shape, index):
    x = numbered(shape)
    try:
        expected = x[index]
    except IndexError:
        with pytest.raises(ShapeError):
            constant(x)[index]
        return
    term = constant(x)[index]
    assert term.shape == expected.shape
    assert np.array_equal(term.kind.compute([arg.value for arg in term.args], term.params)[0], expected)


def with_hiding(values):
    return st.tuples(values, st.sampled_from([False, False, False, True]))


symbolic_sizes = st.sampled_from([S, S, T, S + T, S - 2, dims.minimum(S, 3), 0, 1, 4])
symbolic_bounds = bounds | st.sampled_from([S, T, S - 1, S - 2, -S, -S - 1, S // 2, S + T])


@seeded(600)
@given(st.lists(with_hiding(symbolic_sizes), min_size=1, max_size=2), specs(with_hiding(symbolic_bounds), most=2))
def test_claims_about_unknown_dimensions_and_bounds_hold_at_every_size(shape, spec):
    lists, rest = (shape, *spec[:2]), spec[2:]
    seen = [[None if hidden else dim for dim, hidden in part] for part in lists]
    try:
        plan = strided_slice(*seen, *rest)
    except ShapeError:
        plan = None
    for sizes in assignments("ST", (0, 1, 2, 5)):
        try:
            actual = strided_slice(*[[dims.substitute(dim, sizes) for dim, _ in part] for part in lists], *rest)
        except ShapeError:
            continue
        assert plan is not None
        for field in ("processing_shape", "final_shape", "begin", "end", "strides"):
            assert holds(getattr(plan, field), getattr(actual, field), sizes), (field, sizes)
        assert all(getattr(actual, flag) for flag in FLAGS if getattr(plan, flag))


@pytest.mark.parametrize(
    ("index", "length"),
    [
        (np.s_[:], "S"),
        (np.s_[::-1], "S"),
        (np.s_[: 2**31 - 1], "S"),
        (np.s_[1:], "max(0,S-1)"),
        (np.s_[:-1], "max(0,S-1)"),
        (np.s_[-3:], "min(3,S)"),
        (np.s_[:3], "min(3,S)"),
        (np.s_[::2], "(S+1)//2"),
    ],
)
def test_lengths_are_simple_formulas(index, length):
    assert str(given_input("S")[index].shape[0]) == length


def test_an_unknown_axis_is_whole_only_if_that_is_proven():
    assert strided_slice([None, 3], [0], [0], [1], end_mask=1).is_identity
    assert strided_slice([None, 3], None, None, [1], begin_mask=1, end_mask=1).is_identity
    assert strided_slice(["S"], [0], ["S"], [1]).is_identity
    assert not strided_slice([None, 3], [0], [5], [1]).is_identity
    assert not strided_slice([3], [0], None, [1]).is_identity
    assert not strided_slice([3, 4], None, None, [1, 2], begin_mask=3, end_mask=3).slice_dim0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([2, 3], [0, 3], [1, 4], [1, 1], 0, 0, 0, 0, 2), "3 is out of range for axis 1"),
        (([2, 3], [0, 0], [1, 1], [1, 0]), "stride for axis 1"),
        (([2], [0], [1], [-1], 0, 0, 0, 0, 1), "axis 0 needs a positive stride"),
        (([2], [0, 0], [1, 1], [1, 1]), "indexes axis 1"),
        (([2], [0, 0], [1, 1], [1, 1], 0, 0, 3), "one ellipsis"),
        (([2], [0], [1, 1], [1]), "equally long"),
        (([2], [0] * 32, [1] * 32, [1] * 32), "at most 31"),
        (([2], [0], [1], [None]), "strides must be known"),
        (([2], [0.5], [1], [1]), "not 0.5"),
        (([2], 0, [1], [1]), "`begin` is a list"),
        (([2], [0], [1], [1], [1]), "`begin_mask` is an int"),
        ((None, [0], [1], [1]), "known rank"),
    ],
)
def test_errors_say_what_is_wrong(arguments, message):
    with pytest.raises(ShapeError, match=message):
        strided_slice(*arguments)


@pytest.mark.parametrize("index", [[0, 1], 1.5, True, "a", np.s_[0.5:]])
def test_other_subscripts_are_refused(index):
    with pytest.raises(ShapeError, match="made of ints"):
        given_input(4)[index]

"""The elementwise kinds: dtypes, traits, and the corners of their kernels."""

import math

import numpy as np
import pytest
from sizes import computed, given_input

from vizopt import ops
from vizopt.errors import ShapeError
from vizopt.ir import dtypes
from vizopt.ir.types import UNKNOWN, Type, f32, i32
from vizopt.ops import arithmetic, arrange, functions, logic, shapes, slicing

KINDS = [getattr(ops, name) for family in (arithmetic, functions, logic) for name in family.__all__]
PLAIN = [kind for kind in KINDS if kind.elementwise and kind not in (ops.Cast, ops.Where)]
FLOATS = np.array([-np.inf, -3e38, -90, -2.5, -1, -0.5, -1e-30, 0, 0.5, 1, 1.5, 2.5, 90, 3e38, np.inf], "f")


def run(kind, *arrays, **params):
    return kind.compute([np.asarray(array) for array in arrays], {**kind.defaults, **params})[0]


def samples(kind):
    return {ops.Not: np.array([False, True]), ops.Invert: np.arange(-3, 3)}.get(kind, FLOATS)


@pytest.mark.parametrize("kind", PLAIN, ids=str)
def test_the_kernel_gives_the_inferred_type(kind):
    count = kind.arity.start or 3
    accepted = 0
    for dtype in sorted(dtypes.PLAIN):
        for operand_shapes in [("S", 1), (3,), ()], [(), (), ()]:
            try:
                term = kind(*[given_input(*shape, dtype=dtype) for shape in operand_shapes[:count]])
            except ShapeError:
                continue
            computed(term, {"S": 2})
            computed(term, {"S": 0})
            accepted += 1
    assert accepted


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.slope], ids=str)
def test_slopes_hold_out_to_infinity(kind):
    values = run(kind, FLOATS) * kind.slope
    assert (values[1:] >= values[:-1]).all()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.involution or kind.idempotent], ids=str)
def test_applying_twice(kind):
    x = samples(kind)
    assert np.array_equal(run(kind, run(kind, x)), x if kind.involution else run(kind, x))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.commutative], ids=str)
def test_commutative_kinds_commute(kind):
    x = np.array([False, True]) if kind in (ops.And, ops.Or, ops.Xor) else np.append(FLOATS, np.nan)
    np.testing.assert_array_equal(run(kind, x[:, None], x), run(kind, x, x[:, None]))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (ops.Div, [3, -3, -3, 3]),
        (ops.TruncateDiv, [3, -3, -3, 3]),
        (ops.FloorDiv, [3, -4, -4, 3]),
        (ops.Mod, [1, 1, -1, -1]),
        (ops.FMod, [1, -1, 1, -1]),
    ],
    ids=str,
)
def test_integer_division(kind, expected):
    assert run(kind, [7, -7, 7, -7], [2, 2, -2, -2]).tolist() == expected
    with pytest.raises(ZeroDivisionError):
        run(kind, [1, 2], [1, 0])
    assert kind(np.array(1), np.array(0)).value is None


def test_large_integers_stay_exact():
    large = 2**62 + 1
    assert run(ops.Div, [large, -large], 1).tolist() == [large, -large]
    assert run(ops.Floor, large) == run(ops.Clip, large, low=0.0, high=math.inf) == large


def test_float_floor_division_rounds_the_quotient_first():
    assert run(ops.FloorDiv, 1.0, 0.1) == 10  # numpy's `//` gives 9


def test_values_that_naive_formulas_miss():
    assert run(ops.Softplus, np.float32(200)) == 200
    assert run(ops.Sigmoid, np.float32(-100)) > 0
    assert run(ops.Round, [0.5, 1.5, 2.5]).tolist() == [0, 2, 2]
    assert np.isnan(run(ops.Relu, np.nan))
    assert run(ops.Clip, [0.0, 5.0], low=3, high=1).tolist() == [1, 1]


def test_casts():
    assert run(ops.Cast, [1.9, -1.9], to="int32").tolist() == [1, -1]
    assert computed(ops.CastLike(given_input(2), given_input(5, dtype="bfloat16")), {}).tolist() == [1, 2]
    x = given_input("S", 3)
    as_bytes = ops.Bitcast(x, to="uint8")
    assert as_bytes.shape[1:] == (3, 4)
    assert np.array_equal(computed(ops.Bitcast(as_bytes, to="float32"), {"S": 2}), computed(x, {"S": 2}))


def test_add_n_does_not_broadcast():
    assert ops.Add(given_input("S", 3), given_input(2, None), broadcasts=False).shape == (2, 3)
    with pytest.raises(ShapeError, match="must be equal"):
        ops.Add(given_input(2, 3), given_input(3), broadcasts=False)


def test_a_sum_of_three_costs_two_additions():
    assert ops.Add.count_flops(f32(2, 3), *[f32(2, 3)] * 3, broadcasts=True) == 12


@pytest.mark.parametrize(
    ("kind", "types", "message"),
    [
        (ops.Mul, [f32(2), i32(2)], "float32 and int32"),
        (ops.Mul, [f32(2), f32(3)], "axis 0"),
        (ops.Mul, [f32(2)], "2 operands, not 1"),
        (ops.Neg, [f32(2), f32(2)], "1 operand, not 2"),
        (ops.Add, [], "at least one"),
        (ops.Add, [Type("string", ())] * 2, "not string"),
        (ops.Exp, [i32(2)], "takes floats"),
        (ops.And, [f32(2), f32(2)], "takes booleans"),
        (ops.Where, [f32(2)] * 3, "must be boolean"),
    ],
)
def test_bad_operands(kind, types, message):
    with pytest.raises(ShapeError, match=message):
        kind.result_types(types, kind.bind(types, {}))


REQUIRED = {
    "to": "int32", "axis": 1, "axes": (1,), "pads": ((1, 0), (0, 2)), "block": 2, "strides": (1,), "number": 1,
    "count": 2, "tensor": ops.Shape(given_input(2)).type.value,
}  # fmt: skip
ODD_TYPES = [
    UNKNOWN, Type("float32"), Type(None, (2,)), Type("sequence"), Type("string", (1,)), f32(), f32(0, "S"),
    f32(None, None), i32(), i32(2), i32("S"), i32(100), i32(2, 2), i32(2).holding([-1, None]), i32().holding([-3]),
]  # fmt: skip


@pytest.mark.parametrize(
    "kind",
    KINDS + [getattr(ops, name) for family in (shapes, arrange, slicing) for name in family.__all__],
    ids=str,
)
def test_odd_operands_give_a_type_or_a_shape_error(kind):
    code = kind.infer.__code__
    names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    params = {name: REQUIRED[name] for name in names if name not in kind.defaults or name == "count"}
    typed = 0
    for first in ODD_TYPES:
        for other in ODD_TYPES:
            types = [first, other, other][: kind.arity.start or 2]
            try:
                typed += len(kind.result_types(types, kind.bind(types, params)))
            except ShapeError:
                continue
    assert typed

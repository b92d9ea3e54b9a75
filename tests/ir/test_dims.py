"""Symbolic dimensions mean what their formulas mean, at every size."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sizes import assignments, seeded

from vizopt.ir import dims

A, B = dims.symbol("A"), dims.symbol("B")
SIZES = assignments("AB", (0, 1, 2, 3, 7, 12))
ON_DIMS = {min: dims.minimum, max: dims.maximum}


def grown(parts):
    total = st.sampled_from([operator.add, operator.sub, operator.mul, min, max])
    partial = st.sampled_from([operator.floordiv, operator.mod])
    divisors = st.sampled_from([1, 2, 3, 4, -2, (operator.add, "A", 1)])
    return st.tuples(total, parts, parts) | st.tuples(partial, parts, divisors)


formulas = st.recursive(st.sampled_from("AB") | st.integers(-3, 6), grown, max_leaves=6)


def as_dim(formula):
    if isinstance(formula, tuple):
        return ON_DIMS.get(formula[0], formula[0])(*map(as_dim, formula[1:]))
    return dims.symbol(formula) if isinstance(formula, str) else formula


def value(formula, sizes):
    if isinstance(formula, tuple):
        return formula[0](*(value(part, sizes) for part in formula[1:]))
    return sizes.get(formula, formula)


@seeded(400)
@given(formulas)
def test_simplifying_keeps_the_value(formula):
    dim = as_dim(formula)
    for sizes in SIZES:
        assert dims.substitute(dim, sizes) == value(formula, sizes)


@seeded(200)
@given(formulas)
def test_the_text_is_python_with_the_same_value(formula):
    """The text of an atom is its identity, so it must not be ambiguous."""
    code = compile(str(as_dim(formula)), "dim", "eval")
    for sizes in SIZES:
        assert eval(code, {}, sizes) == value(formula, sizes)


@seeded(200)
@given(formulas, formulas)
def test_a_formula_can_stand_in_for_a_symbol(outer, inner):
    dim = dims.substitute(as_dim(outer), {"B": as_dim(inner) * as_dim(inner)})
    for sizes in SIZES[::5]:
        assert dims.substitute(dim, sizes) == value(outer, {**sizes, "B": value(inner, sizes) ** 2})


@seeded(350)
@given(formulas, formulas)
def test_every_claim_holds_at_every_size(first, second):
    a, b = as_dim(first), as_dim(second)
    pairs = [(value(first, sizes), value(second, sizes)) for sizes in SIZES]
    assert not dims.is_nonnegative(a) or all(x >= 0 for x, _ in pairs)
    assert not dims.at_least(a, b) or all(x >= y for x, y in pairs)
    assert not dims.differ(a, b) or all(x != y for x, y in pairs)
    assert a != b or all(x == y for x, y in pairs)


@seeded(100)
@given(formulas, formulas, formulas)
def test_a_total_is_the_sum(first, second, third):
    a, b, c = map(as_dim, (first, second, third))
    parts = [dims.minimum(a, b), dims.maximum(a - b, 0), c]
    for sizes in SIZES[::5]:
        assert dims.substitute(dims.total(parts), sizes) == dims.substitute(sum(parts), sizes)


@seeded(200)
@given(formulas, formulas)
def test_exact_division_undoes_multiplication(first, second):
    a, b = as_dim(first), as_dim(second)
    assert dims.exact_div(a * b, b) == (None if b == 0 else a)
    assert (quotient := dims.exact_div(a, b)) is None or quotient * b == a


@pytest.mark.parametrize(
    ("dim", "simplest"),
    [
        (A * (B + 1) - A, A * B),
        ((A + B) - A - B, 0),
        (A * 6 // 3, A * 2),
        ((A * 2 + 1) // 2, A),
        (A // 2 // 2, A // 4),
        ((A * 2 + 1) // 4, A // 2),
        (A * 4 % 2, 0),
        (A + (4 - A % 4) % 4, dims.ceil_div(A, 4) * 4),
        (dims.total([dims.maximum(A - 2, 0), B, dims.minimum(A, 2)]), A + B),
        (dims.ceil_div(dims.ceil_div(A, 2), 2), dims.ceil_div(A, 4)),
        (dims.minimum(A, dims.ENDLESS), A),
        (dims.minimum(A, A // 2), A // 2),
        (dims.minimum(dims.minimum(A, 5), A), dims.minimum(5, A)),
        (dims.maximum(A - dims.minimum(A, 1), 0), A - dims.minimum(A, 1)),
    ],
)
def test_equal_formulas_get_one_form(dim, simplest):
    assert dim == simplest


def test_what_can_be_proven():
    assert dims.at_least(A, A // 2)
    assert dims.at_least(2, A % 3)
    assert dims.at_least(A + 1, dims.maximum(A - 1, 0))
    assert dims.differ(A, -1)
    assert dims.differ(A * 2, 1)
    assert not dims.differ(A, B)
    assert not dims.at_least(A, 1)


def test_symbols_are_found_inside_formulas():
    dim = dims.minimum(A // 2, dims.unknown("n")) + B
    assert dims.symbols_in(dim) == {"A", "B", "?n"}
    assert dims.unknowns_in(dim) == {"?n"}


def test_a_formula_that_doubles_at_each_step_stays_short():
    def grown():
        size = dims.symbol("n")
        for step in range(60):
            size = dims.minimum(size // 3, size // 2 - dims.symbol(f"m{step}"))
        return size

    assert len(repr(grown())) < 3 * dims.MAX_FORMULA
    assert grown() == grown() and dims.unknowns_in(grown())

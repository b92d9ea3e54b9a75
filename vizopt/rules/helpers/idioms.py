"""Recognizes layers that are spelled out in arithmetic.

Every exporter orders and groups the same formula differently. Multiplied out, the spellings are all alike.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vizopt import ops
from vizopt.engine.value import Value
from vizopt.ir.tensor import Array

FLOATS = ("float16", "float32", "float64")
MAX_DEPTH, MAX_TERMS, MAX_COEFFICIENTS = 6, 4, 1 << 16
"""No idiom is larger. They bound the work on a graph that is all arithmetic."""

_EXPONENTS = {ops.Square: 2.0, ops.Sqrt: 0.5, ops.Rsqrt: -0.5, ops.Reciprocal: -1.0}
Factor = tuple[Value, float]


class Monomial(NamedTuple):
    """A constant times values, each with an exponent of 1, 1/2, -1/2 or -1. A square is two factors."""

    coefficient: Array
    factors: tuple[Factor, ...] = ()

    def is_product_of(self, *values: Value) -> bool:
        return Counter(self.factors) == Counter((value, 1.0) for value in values)

    def has_coefficient(self, number: float, like: Value) -> bool:
        """Is it one number, and this one up to the rounding of a few constants of the dtype of `like`?"""
        if self.coefficient.size != 1 or self.coefficient.ndim > (like.rank or 0):
            return False
        return math.isclose(self.coefficient.item(), number, rel_tol=2 * float(np.finfo(str(like.dtype)).eps))


def _plain(value: Value, exponent: float = 1.0) -> list[Monomial]:
    return [Monomial(np.ones(()), ((value, exponent),))]


def expanded(value: Value) -> list[Monomial]:
    """As a sum of products. A value that is used twice stays whole: an idiom's operand is one such."""
    with np.errstate(all="ignore"):
        return _expanded(value, MAX_DEPTH)


def _expanded(value: Value, depth: int) -> list[Monomial]:
    if value.is_constant and value.value is not None and value.dtype in FLOATS:
        is_small = value.value.size <= MAX_COEFFICIENTS
        return [Monomial(value.value.astype(np.float64))] if is_small else _plain(value)
    kind = value.kind
    if not depth or not kind.elementwise or value.dtype not in FLOATS or (depth < MAX_DEPTH and value.is_shared):
        return _plain(value)
    args = value.args
    exponent = _EXPONENTS.get(kind)
    if kind is ops.Pow and args[1].rank == 0 and args[1].value is not None:
        exponent = float(args[1].value)
    if exponent in (0.5, -0.5):
        return _plain(args[0], exponent)
    terms = None
    if exponent in (2, 3):
        terms = [Monomial(np.ones(()), ((args[0], 1.0),) * int(exponent))]
    elif exponent == -1:
        terms = _inverse(_expanded(args[0], depth - 1))
    elif kind is ops.Neg:
        terms = _negated(_expanded(args[0], depth - 1))
    elif kind in (ops.Add, ops.Sub, ops.Mul, ops.Div) and len(args) == 2:
        left, right = (_expanded(arg, depth - 1) for arg in args)
        if kind in (ops.Add, ops.Sub):
            terms = left + (right if kind is ops.Add else _negated(right))
        elif kind is ops.Mul and args[0] == args[1]:
            terms = [Monomial(np.ones(()), ((args[0], 1.0),) * 2)]
        else:
            terms = _times(left, right if kind is ops.Mul else _inverse(right) or _plain(args[1], -1.0))
    return terms if terms and len(terms) <= MAX_TERMS else _plain(value)


def _negated(terms: list[Monomial]) -> list[Monomial]:
    return [Monomial(-term.coefficient, term.factors) for term in terms]


def _inverse(terms: list[Monomial]) -> list[Monomial] | None:
    if len(terms) > 1:
        return None
    coefficient, factors = terms[0]
    return [Monomial(1 / coefficient, tuple([(value, -exponent) for value, exponent in factors]))]


def _times(left: list[Monomial], right: list[Monomial]) -> list[Monomial]:
    return [Monomial(a.coefficient * b.coefficient, a.factors + b.factors) for a in left for b in right]


def equals(value: Value, *wanted: tuple[Any, ...]) -> bool:
    """Is it the sum of exactly these products? Each is a number followed by values."""
    terms = expanded(value)
    return len(terms) == len(wanted) and all(
        any(term.is_product_of(*values) and term.has_coefficient(number, value) for term in terms)
        for number, *values in wanted
    )


def downstream(value: Value) -> Iterator[Value]:
    """The nearest elementwise ops on one path down from a value. An idiom that holds it ends at one of them."""
    for _ in range(MAX_DEPTH):
        users = value.users
        if not users or not users[0].kind.elementwise:
            return
        value = users[0]
        yield value


def _pairs(terms: list[Monomial]) -> Iterator[tuple[Factor, Factor]]:
    """The factors of each product of two, in both orders."""
    for term in terms:
        if len(term.factors) == 2:
            first, second = term.factors
            yield from ((first, second), (second, first))


def gelu_at(end: Value) -> tuple[Value, bool] | None:
    """The operand of the Gelu that ends here, and whether it is the approximation by tanh."""
    root, slope = math.sqrt(0.5), math.sqrt(2 / math.pi)
    for (x, _), (curve, _) in _pairs(expanded(end)):
        if curve.kind is ops.Erfc and equals(end, (0.5, x, curve)) and equals(curve.args[0], (-root, x)):
            return x, False
        if curve.kind in (ops.Erf, ops.Tanh) and equals(end, (0.5, x), (0.5, x, curve)):
            if curve.kind is ops.Erf and equals(curve.args[0], (root, x)):
                return x, False
            if curve.kind is ops.Tanh and equals(curve.args[0], (slope, x), (slope * 0.044715, x, x, x)):
                return x, True
    return None


@dataclass(frozen=True)
class Norm:
    """`x / sqrt(mean(x²) + epsilon) * scale + bias`. If `is_centered`, x loses its mean first."""

    x: Value
    is_centered: bool
    axes: tuple[int, ...]
    epsilon: float
    scale: Array
    bias: Array | None


def is_mean(value: Value) -> bool:
    return value.kind is ops.ReduceMean and value.keepdims and value.rank is not None


def squared(value: Value) -> Value | None:
    """x, for any spelling of x²."""
    first, *others = expanded(value)
    base = first.factors[0][0] if len(first.factors) == 2 and not others else None
    return base if base is not None and equals(value, (1, base, base)) else None


def _is_mean_of(mean: Value, x: Value, axes: Any) -> bool:
    return is_mean(mean) and mean.args[0] == x and mean.axes == axes


def centered(value: Value, axes: Any) -> Value | None:
    """x, for `x - mean(x)`."""
    return value.args[0] if value.kind is ops.Sub and _is_mean_of(value.args[1], value.args[0], axes) else None


def _spread(variance: Value) -> tuple[Value, bool, Any] | None:
    """x, whether it is centered, and the axes, for a variance or a mean of squares."""
    if not is_mean(variance):
        return None
    (squares,), axes = variance.args, variance.axes
    if squares.kind is ops.SquaredDifference:
        orders = (squares.args, squares.args[::-1])
        return next(((x, True, axes) for x, mean in orders if _is_mean_of(mean, x, axes)), None)
    if (base := squared(squares)) is None:
        return None
    x = centered(base, axes)
    return (base, False, axes) if x is None else (x, True, axes)


def _opened(terms: list[Monomial]) -> list[Monomial]:
    """`x * k - mean * k` uses k twice, so `expanded` left it whole."""
    if len(terms) != 2 or len(common := set(terms[0].factors) & set(terms[1].factors)) != 1:
        return terms
    ((shared, exponent),) = common
    rests = [Monomial(term.coefficient, tuple(f for f in term.factors if f not in common)) for term in terms]
    is_once = all(len(rest.factors) == len(term.factors) - 1 for rest, term in zip(rests, terms))
    return _times(rests, expanded(shared)) if exponent == 1 and is_once else terms


def norm_at(end: Value) -> Norm | None:
    """The layer normalization or RMS normalization that ends here."""
    terms = expanded(end)
    biases = [term.coefficient for term in terms if not term.factors]
    terms = _opened([term for term in terms if term.factors])
    root = next((factor for term in terms for factor in term.factors if factor[1] == -0.5), None)
    if root is None or len(biases) > 1 or any(len(t.factors) != 2 or root not in t.factors for t in terms):
        return None
    floor, *rest = sorted(expanded(root[0]), key=lambda term: len(term.factors))
    if floor.factors or floor.coefficient.size != 1 or len(rest) != 1 or len(rest[0].factors) != 1:
        return None
    variance = rest[0].factors[0][0]
    if not equals(root[0], (floor.coefficient.item(),), (1, variance)) or not (spread := _spread(variance)):
        return None
    x, is_centered, axes = spread
    scale = _scale_of({term.factors[term.factors[0] == root]: term.coefficient for term in terms}, *spread)
    if scale is None or len(terms) > 1 + is_centered or len({term.factors for term in terms}) < len(terms):
        return None
    axes = tuple(range(x.rank or 0)) if axes is None else axes
    return Norm(x, is_centered, axes, floor.coefficient.item(), scale, biases[0] if biases else None)


def _scale_of(tops: dict[Factor, Array], x: Value, is_centered: bool, axes: Any) -> Array | None:
    """k, if these terms add up to `k * x`, or for a centered x to `k * (x - mean)`."""
    if any(exponent != 1 for _, exponent in tops):
        return None
    if not is_centered:
        return tops.get((x, 1.0))
    if len(tops) == 1:
        (((top, _), scale),) = tops.items()
        return scale if centered(top, axes) == x else None
    own = tops.get((x, 1.0))
    of_mean = next((k for (top, _), k in tops.items() if _is_mean_of(top, x, axes)), None)
    return own if own is not None and of_mean is not None and np.array_equal(own, -of_mean) else None

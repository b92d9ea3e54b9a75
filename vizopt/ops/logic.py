"""Comparisons, boolean algebra and selection."""

from typing import Any

import numpy as np

from vizopt.ir import dims
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.elementwise import (
    BOOLEANS,
    COMPARABLE,
    FLOATS,
    REALS,
    Domain,
    Formula,
    binary,
    each,
    joined,
    on_sizes,
    unary,
)
from vizopt.ops.core.kind import Kind, check, kind
from vizopt.ops.inference.broadcast import broadcast_shapes
from vizopt.ops.inference.operands import shared_dtype

__all__ = [
    "And", "Equal", "Greater", "GreaterEqual", "IsFinite", "IsInf", "IsNaN", "Less", "LessEqual", "Not",
    "NotEqual", "Or", "Where", "Xor",
]  # fmt: skip


# Comparisons of dimensions have three answers: True, False, and None for "that depends".
def _equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if dims.differ(a, b) else None


def _less(a: Dim, b: Dim) -> bool | None:
    return True if dims.at_least(b, a + 1) else False if dims.at_least(a, b) else None


def _not(a: bool | None) -> bool | None:
    return None if a is None else not a


def _and(a: bool | None, b: bool | None) -> bool | None:
    return False if False in (a, b) else a and b


def _comparison(name: str, sign: str, domain: Domain, run: Formula, on_dims: Formula) -> Kind:
    def infer(x: Type, y: Type) -> Type:
        return Type("bool", joined(domain, x, y).shape)

    infer.__qualname__ = name
    traits: dict[str, Any] = {
        "elementwise": True,
        "exact": True,
        "discontinuous": True,
        "commutative": sign in ("==", "!="),
    }
    return Kind(name, infer, f"x {sign} y.", "logic", sign, run=run, run_symbolic=on_sizes(on_dims), **traits)


Equal = _comparison("Equal", "==", COMPARABLE, np.equal, _equal)
NotEqual = _comparison("NotEqual", "!=", COMPARABLE, np.not_equal, lambda a, b: _not(_equal(a, b)))
Less = _comparison("Less", "<", REALS, np.less, _less)
LessEqual = _comparison("LessEqual", "<=", REALS, np.less_equal, lambda a, b: _not(_less(b, a)))
Greater = _comparison("Greater", ">", REALS, np.greater, lambda a, b: _less(b, a))
GreaterEqual = _comparison("GreaterEqual", ">=", REALS, np.greater_equal, lambda a, b: _not(_less(a, b)))

And = binary("And", "x and y.", "logic", BOOLEANS, np.logical_and, sign="&", commutative=True, exact=True)
Or = binary("Or", "x or y.", "logic", BOOLEANS, np.logical_or, sign="|", commutative=True, exact=True)
Xor = binary("Xor", "x or y, but not both.", "logic", BOOLEANS, np.logical_xor, commutative=True, exact=True)
Not = unary("Not", "Not x.", "logic", BOOLEANS, np.logical_not, sign="~", involution=True, exact=True)

And.symbolic(lambda x, y: each(_and, x, y))
Or.symbolic(lambda x, y: each(lambda a, b: _not(_and(_not(a), _not(b))), x, y))
Not.symbolic(lambda x: each(_not, x))


def _test(name: str, doc: str, run: Formula) -> Kind:
    def infer(x: Type) -> Type:
        return Type("bool", joined(FLOATS, x).shape)

    infer.__qualname__ = name
    return Kind(name, infer, doc, "logic", elementwise=True, exact=True, run=run)


IsNaN = _test("IsNaN", "Is x not a number?", np.isnan)
IsFinite = _test("IsFinite", "Is x neither infinite nor NaN?", np.isfinite)


@kind("logic", elementwise=True, exact=True)
def IsInf(x: Type, *, negative: bool = True, positive: bool = True) -> Type:
    """Is x infinite, with one of these signs?"""
    return Type("bool", joined(FLOATS, x).shape)


@IsInf.kernel
def _(x: Array, *, negative: bool, positive: bool) -> Array:
    return np.isinf(x) & np.where(x < 0, bool(negative), bool(positive))


@kind("logic", elementwise=True, run=np.where, exact=True)
def Where(condition: Type, a: Type, b: Type) -> Type:
    """`a` where the condition holds, and `b` elsewhere."""
    check(condition.dtype in ("bool", None), "the condition must be boolean")
    return Type(shared_dtype((a, b)), broadcast_shapes(condition.shape, a.shape, b.shape))


@Where.symbolic
def _(*operands: Type) -> list[Any] | None:
    return each(lambda holds, a, b: a if holds or a == b else None if holds is None else b, *operands)

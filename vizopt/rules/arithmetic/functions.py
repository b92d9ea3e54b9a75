"""Functions of one value: those that undo, repeat or bound each other, and those that have an op of their own."""

from math import inf, isnan
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.engine.pattern import rewrite, symbols
from vizopt.engine.proposal import Edit, Proposal, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import f32
from vizopt.ops import Abs, Clip, Concat, Exp, Expm1, Log, Log1p, Maximum, Minimum, Relu, Split, Square, Stack, Unstack
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Term
from vizopt.ops.inference.broadcast import stretches
from vizopt.rules.helpers.facts import is_nonnegative, require_unfused, require_unshared

x, y = symbols("x y")

_KINDS = [kind for kind in vars(ops).values() if isinstance(kind, Kind)]
_REARRANGING = {ops.Transpose, ops.Reverse, ops.DepthToSpace, ops.SpaceToDepth}


@rule(*(kind for kind in _KINDS if kind.idempotent), numerics=EXACT, summary="repeated {op} removed")
def remove_idempotent(outer: Value) -> Proposal:
    """f(f(x)) -> f(x): Relu, Abs, Sign and the roundings leave their own results as they are."""
    (inner,) = outer.args
    return inner if inner.kind is outer.kind else None


remove_idempotent.example(Exp(Relu(Relu(x))), becomes=Exp(Relu(x)))


@rule(*(kind for kind in _KINDS if kind.involution), numerics=EXACT, summary="{op} pair cancelled")
def cancel_involution(outer: Value) -> Proposal:
    """f(f(x)) -> x: Neg, Not, Invert and Conj undo themselves, even if the elements are rearranged in between."""
    chain, inner = [], outer.args[0]
    while inner.kind.reshapes or inner.kind in _REARRANGING:
        chain.append(inner)
        inner = inner.args[0]
    if inner.kind is not outer.kind:
        return None
    result: Term = inner.args[0]
    for link in reversed(chain):
        require_unshared(link)
        result = link.reading({link.args[0]: result})
    return result


_turned = (-x).T
cancel_involution.example(Exp(-(-x)), becomes=Exp(x))
cancel_involution.example(-(-x).T, becomes=x.T)
cancel_involution.example((-_turned, _turned), declines="needed elsewhere")

use_log1p = rewrite(
    "use_log1p",
    Log(x + 1),
    Log1p(x),
    explanation="One op instead of two, and more accurate: it keeps the digits of a small x that 1 + x rounds away.",
)
use_log1p.example(Log(1 + x), becomes=Log1p(x))


@rule(ops.Sub)
def use_expm1(difference: Value) -> Proposal:
    """Exp(x) - 1 -> Expm1(x): one op instead of two, and more accurate where Exp(x) is close to 1."""
    power, one = difference.args
    if power.kind is not Exp or not one.is_all(1):
        return None
    require(not stretches(power.shape, one.shape), "the ones may stretch the result", one)
    require_unshared(power)
    return Expm1(*power.args)


_power = Exp(x)
use_expm1.example(Exp(x) - 1, becomes=Expm1(x))
use_expm1.example(Exp(x) - [1.0, 1.0], declines="stretch", inputs=f32(1))
use_expm1.example((_power - 1, _power), declines="needed elsewhere")


def _is_integer_bound(bound: float | None, dtype: Any) -> bool:
    return bound is None or (isinstance(bound, int) and np.iinfo(dtype).min <= bound <= np.iinfo(dtype).max)


def _as_clip(op: Value) -> tuple[Value, float, float] | None:
    """Any op that only holds a value between two numbers, as (the value, low, high)."""
    if op.kind is Relu:
        return op.args[0], 0, inf
    if op.kind is Clip:
        low, high = -inf if op.low is None else op.low, inf if op.high is None else op.high
        is_typed = op.is_float or (op.is_integer and all(_is_integer_bound(n, op.dtype) for n in (op.low, op.high)))
        return (op.args[0], low, high) if is_typed and low <= high else None
    if op.kind in (Maximum, Minimum) and len(args := op.args) == 2:
        for source, limit in (args, args[::-1]):
            bound = None if limit.type.value is None else limit.type.value.uniform
            if bound is not None and not isnan(bound) and not stretches(source.shape, limit.shape):
                return (source, bound, inf) if op.kind is Maximum else (source, -inf, bound)
    return None


@rule(Relu, Clip, Maximum, Abs, numerics=EXACT, summary="idle {op} removed")
def remove_idle_clip(op: Value) -> Proposal:
    """Relu(Square(x)) -> Square(x): what is never negative needs no Relu, no Abs and no Maximum with 0."""
    source, low, high = (op.args[0], 0, inf) if op.kind is Abs else _as_clip(op) or (op, inf, inf)
    return source if low <= 0 and high == inf and is_nonnegative(source) else None


remove_idle_clip.example(Log(Relu(Square(x))), becomes=Log(Square(x)))
remove_idle_clip.example(Log(Maximum(Exp(x) + Abs(y), 0)), becomes=Log(Exp(x) + Abs(y)))


@rule(Relu, Clip, Maximum, Minimum, numerics=EXACT, summary="bounds merged")
def merge_clips(op: Value) -> Proposal:
    """Minimum(Relu(x), 6) -> Clip(x, 0, 6): bounds upon bounds are one pair of bounds."""
    if (outer := _as_clip(op)) is None or (inner := _as_clip(outer[0])) is None:
        return None
    (middle, floor, ceiling), (source, *bounds) = outer, inner
    low, high = (min(max(bound, floor), ceiling) for bound in bounds)
    if [low, high] == bounds:
        return middle
    require_unshared(middle)
    if high == inf:
        return Relu(source) if low == 0 else Maximum(source, low)
    return Minimum(source, high) if low == -inf else Clip(source, low=low, high=high)


_positive = Relu(x)
merge_clips.example(Minimum(Relu(x), 6), becomes=Clip(x, low=0, high=6.0))
merge_clips.example(Clip(Clip(x, low=0, high=1), low=2, high=3), becomes=Clip(x, low=2, high=2))
merge_clips.example((Minimum(_positive, 6), _positive), declines="needed elsewhere")

use_relu = rewrite(
    "use_relu",
    Maximum(x, 0),
    Relu(x),
    numerics=EXACT,
    explanation="Relu needs no constant, and runtimes can apply it within the layer before it.",
)
use_relu.example(Maximum(x, 0), becomes=Relu(x))


def _is_same_function(values: list[Value]) -> bool:
    """Do they all apply one function to each element, and keep its dtype?"""
    first = values[0]
    if not first.kind.elementwise or first.kind.passes_through or not first.kind.is_pure or len(set(values)) < 2:
        return False
    return all(
        each.kind is first.kind
        and each.params == first.params
        and len(each.args) == 1
        and each.args[0].dtype == first.dtype is not None
        for each in values
    )


@rule(Concat, Stack, numerics=EXACT, summary="function applied once")
def apply_after_concat(joined: Value) -> Proposal:
    """Concat(f(x), f(y)) -> f(Concat(x, y)): f works on each element alone, so one op serves all the parts."""
    parts = list(joined.args)
    if not parts[0].kind.elementwise or not _is_same_function(parts):
        return None
    require(len(set(parts)) == len(parts), "a part is repeated, so its elements would be computed twice")
    for part in parts:
        require_unshared(part)
        require_unfused(part)
    return parts[0].op(joined.op(*(part.args[0] for part in parts)))


apply_after_concat.example(Concat(Exp(x), Exp(y), axis=0), becomes=Exp(Concat(x, y, axis=0)))
apply_after_concat.example(Concat(_power, _power, Exp(y), axis=0), declines="repeated")
apply_after_concat.example((Concat(_power, Exp(y), axis=0), _power), declines="needed elsewhere")
apply_after_concat.example(Concat(Relu(x @ y), Relu(y), axis=0), declines="for free", inputs=f32(2, 2))


@rule(Split, Unstack, numerics=EXACT, summary="function applied once")
def apply_before_split(split: Value) -> Proposal:
    """f(Split(x)[0]), f(Split(x)[1]) -> Split(f(x)): f works on each element alone, so one op serves all the
    parts."""
    users = [part.user for part in split.outputs]
    functions = [user for user in users if user is not None]
    if not functions or len(functions) < len(users) or not _is_same_function(functions):
        return None
    require(not any(each.is_output for each in functions), "an output would need an op to keep its name")
    return Edit(replace=dict(zip(functions, split.op(functions[0].op(split.args[0])).outputs)))


_parts, _powers = Split(x, axis=0, count=2), Split(Exp(x), axis=0, count=2)
apply_before_split.example(Exp(_parts) - Exp(_parts.output(1)), becomes=_powers - _powers.output(1))
apply_before_split.example((Exp(_parts), Exp(_parts.output(1))), declines="keep its name")

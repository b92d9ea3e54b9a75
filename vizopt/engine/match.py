"""Finds a pattern in the graph.

First the shape of the pattern has to be there: its kinds, its numbers, and one value wherever a symbol is repeated.
If it is, a constant or a parameter that is not as the pattern says makes a near miss, which has a reason.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from vizopt.engine.pattern import KindSet, is_op, kinds_of
from vizopt.engine.proposal import decline, require
from vizopt.engine.value import Value
from vizopt.errors import ShapeError, VizoptError
from vizopt.ir import dtypes
from vizopt.ops.core.term import Expr, Port, Starred, Symbol, Term

MAX_WAYS = 32
"""How many ways of fitting a pattern to one node are tried."""
_SPELLING = "broadcasts"
"""`a + b` matches AddN too, which only this parameter tells from Add."""


class Match(NamedTuple):
    """One way in which the shape of a pattern is there."""

    parts: Mapping[str, Any]
    """What each name stands for: a value, or a tuple of them for `*xs`."""
    ops: tuple[tuple[Expr, Value], ...] = ()
    """Each op of the pattern with its value in the graph, the outer ones first."""
    roots: tuple[Value, ...] = ()

    def binding(self, name: str, value: Any) -> list[Match]:
        if name not in self.parts:
            return [Match({**self.parts, name: value}, self.ops, self.roots)]
        return [self] if self.parts[name] == value else []

    def with_parameters(self) -> Match:
        """With the symbols that stand for parameters, too. Declines if it is a near miss."""
        parts = dict(self.parts)
        for op, value in self.ops:
            _require_operands(op, value, parts)
            if value.params:
                _bind_parameters(op, value, parts)
        return Match(parts, self.ops, self.roots)

    def built(self, op: Expr, args: list[Any], params: dict[str, Any]) -> Expr:
        """An op of the right side. `f(x)` and `Conv(x, w, ...)` keep the parameters that they had on the left."""
        if isinstance(op.kind, KindSet):
            return self.parts[op.kind.name](*args, **params)
        if not op.is_open:
            return Expr.of(op.kind, args, params)
        alike = [value for left, value in self.ops if left.is_open and value.kind.parameters == op.kind.parameters]
        if not alike:
            raise VizoptError(f"the `...` of {op.kind} on its right side has none on its left side to copy")
        first, *others = [value for value in alike if value.kind is op.kind] or alike
        for other in others:
            _require_alike(first, other, params)
        return first(*args, **params) if first.kind is op.kind else op.kind(*args, **{**first.params, **params})


def matches(roots: Sequence[Term], value: Value) -> Iterator[Match]:
    """Each way to fit the first root to this value, and the others to values that share a symbol with it."""
    ways: Iterator[Match] = iter(_at(roots[0], value, Match({}, (), (value,))))
    for root in roots[1:]:
        ways = _with_root(root, ways)
    return islice(ways, MAX_WAYS)


def _with_root(root: Term, ways: Iterator[Match]) -> Iterator[Match]:
    for way in ways:
        for value in _below(root, way.parts) or ():
            if value not in way.roots:
                yield from _at(root, value, way._replace(roots=(*way.roots, value)))


def _below(pattern: Any, parts: Mapping[str, Any]) -> list[Value] | None:
    """The values that the pattern may match, found by walking down from a symbol. None if it has no bound one."""
    if isinstance(pattern, Symbol):
        return [parts[pattern.name]] if isinstance(parts.get(pattern.name), Value) else None
    for arg in pattern.args if is_op(pattern) else ():
        if (operands := _below(arg, parts)) is not None:
            users = (user for operand in operands for user in operand.users if user.kind in kinds_of(pattern))
            return [output for user in islice(users, MAX_WAYS) for output in user.outputs]
    return None


# The shape of the pattern


def _at(pattern: Any, value: Any, way: Match) -> list[Match]:
    if isinstance(pattern, Symbol):
        return way.binding(pattern.name, value)
    if not is_op(pattern):
        return [way] if _equals(value, pattern.value if isinstance(pattern, Term) else pattern) else []
    op, port = (pattern.expr, pattern.port) if isinstance(pattern, Port) else (pattern, 0)
    if value.kind not in kinds_of(op) or value.port != port:
        return []
    way = Match(way.parts, (*way.ops, (op, value)), way.roots)
    if isinstance(op.kind, KindSet):
        way = way._replace(parts={op.kind.name: value, **way.parts})
        if way.parts[op.kind.name].kind is not value.kind:
            return []
    found: list[Match] = []
    for operands in _arrangements(op.args, value):
        ways = way.binding(op.label, value) if op.label else [way]
        for part, operand in zip(op.args, operands):
            ways = [more for each in ways for more in _at(part, operand, each)]
        found += ways
    return found


def _arrangements(parts: Sequence[Any], value: Value) -> list[tuple[Any, ...]]:
    """The ways to deal the operands out to the parts of an op. Two operands that commute come in both orders."""
    args, stars = value.args, [isinstance(part, Starred) for part in parts]
    orders = (args, args[::-1]) if value.kind.commutative and len(args) == 2 and sum(stars) < 2 else (args,)
    if any(stars):
        return [way for order in orders for way in islice(_dealt(parts, order, 0, sum(stars) > 1), MAX_WAYS)]
    return [order for order in orders if len(order) == len(parts) and all(map(_looks_like, parts, order))]


def _dealt(parts: Sequence[Any], args: tuple[Value, ...], start: int, is_search: bool) -> Iterator[tuple[Any, ...]]:
    """Between two stars a part is searched for, so there a symbol for a constant passes over all that is none."""
    if not parts:
        yield from [()] if start == len(args) else []
    elif isinstance(parts[0], Starred):
        for end in range(start if parts[1:] else len(args), len(args) + 1):
            yield from ((args[start:end], *rest) for rest in _dealt(parts[1:], args, end, is_search))
    elif start < len(args):
        part, arg = parts[0], args[start]
        if arg.is_constant if is_search and _wants_constant(part) else _looks_like(part, arg):
            yield from ((arg, *rest) for rest in _dealt(parts[1:], args, start + 1, is_search))


def _looks_like(part: Any, value: Value) -> bool:
    """A quick first look, which is all that most nodes need."""
    if isinstance(part, Symbol):
        return True
    return value.kind in kinds_of(part) if is_op(part) else value.type.value is not None


def _wants_constant(part: Any) -> bool:
    return isinstance(part, Symbol) and part.wants_constant


def _equals(value: Value, literal: Any) -> bool:
    if value.type.value is None:
        return False
    if np.ndim(literal):
        return np.array_equal(value.type.value.array, literal)
    if value.is_float:  # 0.1 means the nearest float of that width
        literal = np.asarray(literal, dtypes.to_numpy(value.dtype)).item()
    return value.is_all(literal)


# What makes a near miss


def _require_operands(op: Expr, value: Value, parts: Mapping[str, Any]) -> None:
    for part in op.args:
        if _wants_constant(part):
            for arg in parts[part.name] if isinstance(part, Starred) else [parts[part.name]]:
                if not arg.is_constant:
                    decline(f"{arg} is not a constant", arg)
        elif value.rank is None and isinstance(part, int | float):  # else the engine sees that the type changes
            is_scalar = all(arg.rank == 0 for arg in value.args if _equals(arg, part))
            require(is_scalar, "the rank is not known, so the constant may stretch the result", value)


def _bind_parameters(op: Expr, value: Value, parts: dict[str, Any]) -> None:
    given = {
        key: parts.setdefault(param.name, value.params.get(key)) if isinstance(param, Symbol) else param
        for key, param in op.params.items()
    }
    if isinstance(op.kind, KindSet):
        _require_alike(parts[op.kind.name], value, given)
    if op.is_open or isinstance(op.kind, KindSet):
        given = {**value.params, **given}
    elif _SPELLING in value.params:
        given.setdefault(_SPELLING, value.params[_SPELLING])
    if given == value.params:
        return
    try:
        wanted = value.kind.bind([arg.type for arg in value.args], given)
    except (ShapeError, TypeError):
        decline(f"{value} has other parameters than the pattern has", value)
    for key, param in wanted.items():
        if param != value.params.get(key):
            decline(f"{value} has {key}={value.params.get(key)}, where {param} is needed", value)


def _require_alike(first: Value, second: Value, free: Mapping[str, Any]) -> None:
    for key, param in first.params.items():
        if key not in free and key != _SPELLING and param != second.params[key]:
            decline(f"{first} and {second} differ in {key}", second)

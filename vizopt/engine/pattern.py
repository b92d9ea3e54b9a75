"""Rules written as equations: `rewrite("double_negation", -(-x), x)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from vizopt.engine.proposal import require
from vizopt.engine.rule import ROUNDING, Rule
from vizopt.engine.value import Value
from vizopt.errors import Decline, ShapeError, VizoptError, WrongType, brief, expect
from vizopt.ir import dtypes
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import same_shape
from vizopt.ops import BroadcastTo, Input, Shape
from vizopt.ops.core.term import Expr, Port, Symbol, Term, constant, formula, is_pattern

Bindings = dict[str, Any]
Condition = Callable[..., object]


def symbols(names: str) -> Any:
    """Pattern variables: `x, y = symbols("x y")`. One name gives one symbol."""
    expect(names, str, 'Symbols are named in one string, as in symbols("x y")')
    made = tuple(Symbol(name) for name in names.replace(",", " ").split())
    if not made or len({symbol.name for symbol in made}) < len(made):
        raise VizoptError(f'Each symbol needs a name of its own, as in symbols("x y"), not {names!r}.')
    return made[0] if len(made) == 1 else made


def rewrite(
    name: str,
    before: Term,
    after: Any,
    *,
    when: Condition | Mapping[str, Condition] | None = None,
    numerics: str = ROUNDING,
    aggressive: bool = False,
    explanation: str = "",
) -> Rule:
    """A rule from an equation over symbols.

    A condition in `when` is a function whose arguments are named after symbols: `lambda x: x.is_float`. In a
    dict, each key is the reason to give when its condition fails.
    """
    expect(name, str, 'A rule needs a name first, as in rewrite("double_negation", -(-x), x)')
    if not isinstance(before, Expr) or not is_pattern(before):
        raise VizoptError(
            f"The left side of {name!r} must be an op on vizopt.symbols, such as `x + 0`, not {brief(before)}."
        )
    _check_side(name, "left", before)
    _check_side(name, "right", after)
    known = symbols_of(before)
    conditions = when if isinstance(when, Mapping) else {} if when is None else {"its condition does not hold": when}
    for test in conditions.values():
        if not callable(test):
            raise WrongType(f"A condition is a function, as in when=lambda x: x.is_float, not {brief(test)}.")
    asks = {reason: list(inspect.signature(test).parameters) for reason, test in conditions.items()}
    for symbol in (*symbols_of(after), *(symbol for names in asks.values() for symbol in names)):
        if symbol not in known:
            raise VizoptError(f"Rule {name!r} uses {symbol!r}, which is not on its left side, {before!r}.")

    def instance(value: Value, bound: Bindings) -> Any:
        for reason, test in conditions.items():
            require(test(**{symbol: bound[symbol] for symbol in asks[reason]}), reason)
        if not isinstance(after, Term):
            return filled(value, after)
        return substitute(after, bound)

    def propose(value: Value) -> Any:
        missed = None
        for bound in _matches(before, value, {}):
            try:
                return instance(value, bound)
            except Decline as decline:
                missed = missed or decline
        if missed:
            raise missed
        return None

    equation = f"{formula(before)} -> {formula(after)}"
    sides, kinds = (before, after), (before.kind,)
    return Rule(
        name, kinds, propose, equation, explanation, numerics, aggressive, pattern=sides, reasons=(*conditions,)
    )


def _check_side(name: str, side: str, part: Any) -> None:
    part = part.expr if isinstance(part, Port) else part
    if isinstance(part, Expr):
        if part.kind is Input:
            raise VizoptError(f"The {side} side of {name!r} has the placeholder {part}. Use vizopt.symbols in a rule.")
        for arg in part.args:
            _check_side(name, side, arg)
    elif not isinstance(part, Term | Tensor) and not _is_numeric(part):
        raise WrongType(f"The {side} side of {name!r} is made of symbols, ops and numbers, not of {brief(part)}.")


def _is_numeric(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return all(map(_is_numeric, part))
    return isinstance(part, int | float | complex | np.ndarray | np.generic)


def filled(value: Value, number: Any) -> Term:
    """`number` in the dtype and shape of `value`."""
    require(value.dtype in dtypes.PLAIN, "its dtype is not a plain number")
    scalar = constant(number, value.dtype)
    require(value.is_float or np.array_equal(scalar.value, number), f"{value.dtype} cannot hold {number}")  # type: ignore[arg-type]
    if value.type.is_static:
        return constant(Tensor.of(np.broadcast_to(scalar.type.value.array, value.shape)))  # type: ignore[arg-type, union-attr]
    like = next((arg for arg in value.args if same_shape(arg.type, value.type)), None)
    require(like is not None, "no operand is known to have the result's shape")
    return BroadcastTo(scalar, Shape(like))


def symbols_of(term: Any) -> list[str]:
    """The names of the symbols in a pattern, in order of appearance."""
    if isinstance(term, Symbol):
        return [term.name]
    term = term.expr if isinstance(term, Port) else term
    if not isinstance(term, Expr):
        return []
    parts = (*term.args, *term.params.values(), *term.awaits)
    return list(dict.fromkeys(name for part in parts for name in symbols_of(part)))


def substitute(pattern: Any, bound: Mapping[str, Any], memo: dict[Term, Any] | None = None) -> Any:
    """The pattern with a term, or a parameter's value, for each symbol. What was shared stays shared."""
    memo = {} if memo is None else memo
    if isinstance(pattern, Symbol):
        return bound[pattern.name]
    if isinstance(pattern, Port):
        return substitute(pattern.expr, bound, memo).output(pattern.port)
    if not isinstance(pattern, Expr) or not (is_pattern(pattern) or pattern.awaits):
        return pattern
    if pattern not in memo:
        args = [substitute(arg, bound, memo) for arg in pattern.args]
        params = {key: substitute(value, bound, memo) for key, value in pattern.params.items()}
        expr = memo[pattern] = Expr.of(pattern.kind, args, params)
        expr.label = pattern.label
        expr.awaits = tuple(substitute(other, bound, memo) for other in pattern.awaits)
    return memo[pattern]


def _matches(pattern: Any, value: Value, bound: Bindings) -> Iterator[Bindings]:
    """Each way to bind the pattern's symbols, trying both orders of a commutative op."""
    if isinstance(pattern, Symbol):
        if bound.get(pattern.name, value) == value:
            yield {**bound, pattern.name: value}
        return
    if not isinstance(pattern, Term) or pattern.kind.is_source:
        if _is_constant(value, pattern.value if isinstance(pattern, Term) else pattern):
            yield bound
        return
    port = pattern.port if isinstance(pattern, Port) else 0
    if value.kind is not pattern.kind or value.port != port or len(pattern.args) != len(value.node.operands):
        return
    args = value.args
    for order in (args, args[::-1]) if value.kind.commutative and len(args) == 2 else (args,):
        if not all(map(_looks_like, pattern.args, order)):
            continue
        with_params = _match_params(pattern, value, bound)
        ways = [] if with_params is None else [with_params]
        for part, arg in zip(pattern.args, order):
            ways = [more for way in ways for more in _matches(part, arg, way)]
        for way in ways:
            if value.rank is not None or all(arg.rank == 0 for arg in _literal_args(pattern.args, order)):
                yield way


def _looks_like(pattern: Any, value: Value) -> bool:
    """A quick first look, which is all that most nodes need."""
    if isinstance(pattern, Symbol):
        return True
    is_op = isinstance(pattern, Term) and not pattern.kind.is_source
    return value.kind is pattern.kind if is_op else value.type.value is not None


def _literal_args(parts: Iterable[Any], args: Iterable[Value]) -> Iterator[Value]:
    """Where the rank is unknown, the engine cannot see that a constant of all ones stretches the result."""
    return (arg for part, arg in zip(parts, args) if isinstance(part, int | float))


def _is_constant(value: Value, literal: Any) -> bool:
    if value.type.value is None:
        return False
    if np.ndim(literal):
        return np.array_equal(value.type.value.array, literal)
    if value.is_float:  # 0.1 means the nearest float of that width
        literal = np.asarray(literal, dtypes.to_numpy(value.dtype)).item()
    return value.is_all(literal)


def _match_params(pattern: Term, value: Value, bound: Bindings) -> Bindings | None:
    wanted = dict(pattern.params)
    for key, param in pattern.params.items():
        if isinstance(param, Symbol):
            wanted[key] = bound.get(param.name, value.params.get(key))
            bound = {**bound, param.name: wanted[key]}
    if not wanted and not value.params:
        return bound
    if "broadcasts" in value.params:  # `a + b` matches AddN too
        wanted.setdefault("broadcasts", value.params["broadcasts"])
    try:
        return bound if value.kind.bind([arg.type for arg in value.args], wanted) == value.params else None
    except (ShapeError, TypeError):
        return None

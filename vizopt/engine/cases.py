"""A rule that starts from a pattern: it matches, tests its conditions, and builds the right side."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vizopt.engine import source
from vizopt.engine.match import Match, matches
from vizopt.engine.pattern import is_op, kind_sets_of, kinds_of, substitute, walk
from vizopt.engine.proposal import Edit, decline, require
from vizopt.engine.value import Value
from vizopt.errors import Decline, VizoptError
from vizopt.ir import dtypes
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import same_shape
from vizopt.ops import BroadcastTo, Const, Shape
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Port, Starred, Symbol, Term, constant, formula

ROOT = "root"
"""The name of the value at which a pattern matched, or of the tuple of them if it has several roots."""


@dataclass(frozen=True, eq=False)
class OfParts:
    """A function whose arguments are named after the parts of a pattern."""

    function: Callable[..., Any]

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    def __call__(self, parts: Mapping[str, Any]) -> Any:
        return self.function(**{name: parts[name] for name in self.parameters if name in parts})


@dataclass(frozen=True, eq=False)
class Case:
    """One `before -> after`. The right side is a pattern, a number or a function."""

    before: Term | tuple[Term, ...]
    after: Any

    @cached_property
    def roots(self) -> tuple[Term, ...]:
        return self.before if isinstance(self.before, tuple) else (self.before,)

    @cached_property
    def operand_kinds(self) -> list[tuple[Kind, ...]]:
        """For each operand of the first root that is more than any value, the kinds that it may have."""
        args = [arg for arg in self.roots[0].args if not isinstance(arg, Starred)]
        return [
            kinds_of(arg) if is_op(arg) else (Const,)
            for arg in args
            if not isinstance(arg, Symbol) or arg.wants_constant
        ]

    @cached_property
    def variables(self) -> list[str]:
        """If it asks for a constant, its other operands. Were they all constants, `x / c -> x * (1 / c)` would loop."""
        args = [arg for part in walk(self.before) for arg in part.args if isinstance(arg, Symbol)]
        has_constants = any(arg.wants_constant for arg in args)
        return [arg.name for arg in args if has_constants and not arg.wants_constant and not isinstance(arg, Starred)]


@dataclass(frozen=True, eq=False)
class Cases:
    """What `Rule.propose` is for a rule with a pattern. The first case that applies makes the proposal."""

    cases: tuple[Case, ...]
    conditions: Mapping[str, OfParts]
    """By the reason to give when one fails."""
    allow_shared: bool

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(kind for case in self.cases for kind in kinds_of(case.roots[0])))

    def may_fire(self, kind: Kind, operands: Collection[Kind]) -> bool:
        """At a node with operands of these kinds? Const stands for any operand whose value is known."""
        return any(
            kind in kinds_of(case.roots[0]) and all(any(k in operands for k in kinds) for kinds in case.operand_kinds)
            for case in self.cases
        )

    def __call__(self, value: Value) -> Edit | None:
        nearest: tuple[bool, str, str | None] | None = None
        for case in self.cases:
            for way in matches(case.roots, value):
                match = None
                try:
                    match = way.with_parameters()
                    return self._edit(case, match)
                except Decline as miss:
                    if nearest is None or (match is not None and not nearest[0]):
                        nearest = match is not None, miss.reason, miss.culprit
        if nearest:
            decline(*nearest[1:])
        return None

    def _edit(self, case: Case, match: Match) -> Edit:
        roots = match.roots
        if case.variables and all(match.parts[name].is_constant for name in case.variables):
            decline("all its operands are constants, so it can be computed now")
        parts = {ROOT: roots if isinstance(case.before, tuple) else roots[0], **match.parts}
        for reason, test in self.conditions.items():
            require(test(parts), reason)
        if isinstance(case.after, OfParts):
            proposal = case.after(parts)
            require(proposal is not None, "its function has no result here")
        else:
            proposal = case.after if next(walk(case.after), None) is not None else filled(roots[0], case.after)
        edit = proposal if isinstance(proposal, Edit) else Edit(result=proposal)
        results = _instances(edit.result, match)
        if not self.allow_shared:
            _require_unshared(match, [*results, *edit.replace.values(), *edit.change.values()])
        letters = {name: part.ref for name, part in match.parts.items() if isinstance(part, Value)}
        if len(roots) > 1 and results:
            return replace(edit, result=None, replace={**_dealt_out(roots, results), **edit.replace}, parts=letters)
        return replace(edit, result=results[0] if len(results) == 1 else results or None, parts=letters)

    @cached_property
    def equation(self) -> str:
        case = self.cases[0]
        if not isinstance(case.after, OfParts):
            return f"{_text(case.before)} -> {_text(case.after)}"
        named = {part.label: part for part in walk(case.before) if is_op(part) and part.label}
        return f"{_text(case.before)} -> {source.returned(case.after.function, {ROOT: case.roots[0], **named})}"

    @property
    def fine_print(self) -> str:
        lefts = tuple(case.before for case in self.cases)
        constants = {part.name: None for part in walk(lefts) if isinstance(part, Symbol) and part.wants_constant}
        clauses = [f"{name} is {_any_of(kinds.members)}" for name, kinds in kind_sets_of(lefts).items()]
        clauses += (
            [f"{_listed(constants, 'and')} {'are' if len(constants) > 1 else 'is'} constant"] if constants else []
        )
        others = [
            _text(case.before) + ("" if isinstance(case.after, OfParts) else f" -> {_text(case.after)}")
            for case in self.cases[1:]
        ]
        return " ".join(f"{word} {'; '.join(items)}." for word, items in (("Here", clauses), ("Also", others)) if items)


def _any_of(kinds: Sequence[Kind]) -> str:
    names = [kind.name for kind in kinds]
    return _listed([*names[:4], f"one of {len(names) - 4} more"] if len(names) > 8 else names, "or")


def _listed(words: Iterable[str], conjunction: str) -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def _text(side: Any) -> str:
    return ", ".join(map(formula, side)) if isinstance(side, tuple) else formula(side)


def _instances(result: Any, match: Match) -> list[Any]:
    """The terms of a right side. An op of the left side stands for the node that it matched."""
    memo: dict[Term, Any] = dict(match.ops)
    terms = result if isinstance(result, tuple | list) else [] if result is None else [result]
    return [substitute(term, match.parts, memo, match.built) for term in terms]


def _dealt_out(roots: Sequence[Value], results: Sequence[Any]) -> dict[Value, Any]:
    terms = results[0].outputs if len(results) == 1 and isinstance(results[0], Expr) else results
    if len(terms) != len(roots):
        raise VizoptError(f"its pattern has {len(roots)} roots, so its right side needs as many results")
    return dict(zip(roots, terms))


def _require_unshared(match: Match, results: Iterable[Any]) -> None:
    """New ops save nothing if the ops that they stand for have to be computed anyway."""
    inside = {value.name: value for _, value in match.ops}
    kept, is_new, stack = set(), False, list(results)
    while stack:
        term = stack.pop()
        if isinstance(term, Value) and term.name in inside and term.name not in kept:
            kept.add(term.name)
            stack += term.args
        elif isinstance(term, Expr | Port) and not term.kind.is_source:
            is_new = True
            stack += term.args
    for value in inside.values() if is_new else ():
        is_inner = value not in match.roots and value.name not in kept
        if is_inner and any(output.is_needed_outside(inside) for output in value.outputs):
            decline(f"{value} is needed elsewhere, so it would be computed anyway", value)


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

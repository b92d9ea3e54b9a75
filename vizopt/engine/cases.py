"""What a rule with a pattern does at a node: it matches, tests its conditions, and builds the right side."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from vizopt.engine.match import Found, Matcher
from vizopt.engine.pattern import is_op, kind_sets_of, kinds_of, substitute, symbols_of, walk
from vizopt.engine.proposal import SEVERAL, Edit, decline, require
from vizopt.engine.value import Value
from vizopt.errors import Decline, Mismatch, ShapeError, VizoptError
from vizopt.ir import dtypes
from vizopt.ir.frozen import FrozenDict, Immutable
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import same_shape
from vizopt.ops import BroadcastTo, Shape
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Port, Starred, Symbol, Term, constant, is_pattern

ROOT = "root"
"""The name of the value at which a pattern matched, or of the tuple of them if it has several roots."""
_MISSES = -1
"""Where a search notes its near misses."""
_EDITS = -2
"""And where it gathers its edits, if it goes on past the first."""


@dataclass(frozen=True, eq=False)
class OfParts(Immutable):
    """A function whose arguments are named after the parts of a pattern."""

    function: Callable[..., Any]

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    def __call__(self, found: Found) -> Any:
        return self.function(**{name: found[name] for name in self.parameters if name in found})


class Parts(FrozenDict[str, str]):
    """The node that each letter of a pattern matched. `case` says which of its rule's patterns that was."""

    __slots__ = ("case",)

    def __init__(self, nodes: Mapping[str, str], case: int) -> None:
        super().__init__(nodes)
        self.case = case

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, (dict(self), self.case)


@dataclass(frozen=True, eq=False)
class Case(Immutable):
    """One `before -> after`. The right side is a pattern, a number or a function."""

    before: Term | tuple[Term, ...]
    after: Any
    conditions: Mapping[str, OfParts]
    """By the reason to give when one fails."""
    allow_shared: bool
    number: int = 0
    """Its place among those of its rule."""

    @cached_property
    def roots(self) -> tuple[Term, ...]:
        return self.before if isinstance(self.before, tuple) else (self.before,)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.roots, self._attempt)

    @property
    def is_reversible(self) -> bool:
        """Is its right side a pattern that tells all that the left side needs? That of `x * 1 -> x` is none."""
        left, right = ({*symbols_of(side), *kind_sets_of(side)} for side in (self.before, self.after))
        return is_op(self.after) and left == right

    @cached_property
    def _variables(self) -> list[str]:
        """If it asks for a constant, its other operands. Were they all constants, `x / c -> x * (1 / c)` would loop."""
        args = [arg for part in walk(self.before) for arg in part.args if isinstance(arg, Symbol)]
        has_constants = any(arg.wants_constant for arg in args)
        return [arg.name for arg in args if has_constants and not arg.wants_constant and not isinstance(arg, Starred)]

    @cached_property
    def _dropped(self) -> list[str]:
        """The operands of an elementwise equation that its right side lacks. They may have stretched the result."""
        parts = [*walk(self.before)]
        if self._is_filled or not all(kind.elementwise for op in filter(is_op, parts) for kind in kinds_of(op)):
            return []
        kept = symbols_of(self.after)
        operands = [arg for part in parts for arg in part.args if isinstance(arg, Symbol)]
        return [arg.name for arg in operands if arg.name not in kept and not isinstance(arg, Starred)]

    @cached_property
    def _is_filled(self) -> bool:
        """Is the right side a number, with which the root's shape is filled?"""
        return next(walk(self.after), None) is None

    def may_fire(self, value: Value) -> bool:
        """Judges only by the kinds of the node and of its operands, and by which of those have a known value."""
        root, args = self.roots[0], value.args
        if value.kind not in kinds_of(root):
            return False
        fixed = [part for part in root.args if not isinstance(part, Starred)]
        if len(fixed) == len(root.args) and len(args) != len(fixed):
            return False
        if value.kind.commutative or any(isinstance(part, Starred) for part in root.args[:-1]):
            return all(any(_may_be(part, arg) for arg in args) for part in fixed)
        return all(map(_may_be, fixed, args))

    def every(self, value: Value) -> list[Edit]:
        """For each way in which the pattern fits. One in which the right side would be ill-typed is none."""
        edits: list[Edit] = []
        self._collector.search({0: value, _MISSES: None, _EDITS: edits})
        return edits

    @cached_property
    def _collector(self) -> Matcher:
        def collect(found: Found) -> None:
            with suppress(ShapeError):
                found[_EDITS] += filter(None, [self._attempt(found)])

        return Matcher(self.roots, collect)

    def _attempt(self, found: Found) -> Edit | None:
        complete = None
        try:
            complete = self.matcher.completed(found)
            return self._edit(complete)
        except Decline as miss:
            if (misses := found[_MISSES]) is not None:
                misses.append((complete is None, miss.reason, miss.culprit))
        return None

    def _edit(self, found: Found) -> Edit:
        matcher = self.matcher
        if not isinstance(self.before, tuple):
            roots = [found[0]]
            found.setdefault(ROOT, found[0])
        else:
            roots = [found[slot] for slot in matcher.roots]
            found.setdefault(ROOT, tuple(roots))
            for operand in (found[name] for name in symbols_of(self.before) if found[name] in roots):
                decline(f"{operand} is an operand too, so it would depend on itself", operand)
        if self._variables and all(found[name].is_constant for name in self._variables):
            decline("all its operands are constants, so it can be computed ahead of time")
        for reason, test in self.conditions.items():
            require(test(found), reason)
        if isinstance(self.after, OfParts):
            proposal = self.after(found)
            if proposal is None:
                decline("its function has no result here")
        else:
            for lost in (found[name] for name in self._dropped if roots[0].rank is None):
                require(lost.rank == 0, f"the rank is not known, so {lost} may stretch the result", lost)
            proposal = filled(roots[0], self.after) if self._is_filled else self.after
        edit = proposal if isinstance(proposal, Edit) else Edit(result=proposal)
        edit.parts = Parts(_letters(matcher.names, found, edit.parts), self.number)
        if isinstance(edit.result, Value) and len(roots) == 1:
            return edit
        results = self._instances(edit.result, found)
        if not self.allow_shared and len(matcher.ops) > len(roots):
            inner = [found[slot] for _, slot in matcher.ops if slot not in matcher.roots]
            _require_unshared(roots, inner, [*results, *edit.replace.values(), *edit.change.values()])
        if len(roots) > 1 and results:
            edit.result, edit.replace = None, {**_dealt_out(roots, results), **edit.replace}
        elif results:
            edit.result = results[0] if len(results) == 1 else results
        return edit

    def _instances(self, result: Any, found: Found) -> Sequence[Any]:
        """The terms of a right side. An op of the left side stands for the node that it matched."""
        terms = result if isinstance(result, SEVERAL) else [] if result is None else [result]
        if not any(map(is_pattern, terms)):
            return terms
        memo: dict[Term, Any] = {op: found[slot] for op, slot in self.matcher.ops}
        return [substitute(term, found, memo, partial(self.matcher.built, found)) for term in terms]


class Cases(tuple[Case, ...]):
    """What `Rule.propose` is for a rule with a pattern. The first case that applies makes the proposal."""

    __slots__ = ()

    def __call__(self, value: Value) -> Edit | None:
        misses: list[tuple[bool, str, str | None]] = []
        if (edit := self.attempt(value, misses)) is None and misses:
            is_mismatch, reason, culprit = min(misses, key=itemgetter(0))  # the first of those that got furthest
            raise (Mismatch if is_mismatch else Decline)(reason, culprit)
        return edit

    def attempt(self, value: Value, misses: list[Any] | None = None) -> Edit | None:
        """Gives None for a near miss too, and at most notes it in `misses`."""
        for case in self:
            if (edit := case.matcher.search({0: value, _MISSES: misses})) is not None:
                return edit
        return None

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(kind for case in self for kind in kinds_of(case.roots[0])))


def _letters(names: Iterable[str], found: Found, own: Mapping[str, str]) -> dict[str, str]:
    """With their nodes, after the rule's `own`. `*b` counts if it stands for one operand."""
    nodes = dict(own)
    for name in names:
        if type(value := found[name]) is Value:
            nodes[name] = value.name
        elif len(value) == len(name) == 1:
            nodes[name] = value[0].name
    return nodes


def _may_be(part: Any, value: Value) -> bool:
    if is_op(part):
        return value.kind in kinds_of(part)
    return value.type.value is not None or (isinstance(part, Symbol) and not part.wants_constant)


def _dealt_out(roots: Sequence[Value], results: Sequence[Any]) -> dict[Value, Any]:
    terms = results[0].outputs if len(results) == 1 and isinstance(results[0], Expr) else results
    if len(terms) != len(roots):
        raise VizoptError(f"its pattern has {len(roots)} roots, so its right side needs as many results")
    return dict(zip(roots, terms))


def _require_unshared(roots: Sequence[Value], inner: Sequence[Value], results: Iterable[Any]) -> None:
    """New ops save nothing if the ops that they stand for have to be computed anyway."""
    inside = {value.name for value in (*roots, *inner)}
    needed = [value for value in inner if any(output.is_needed_outside(inside) for output in value.outputs)]
    kept, is_new, stack = {root.name for root in roots}, False, list(results) if needed else []
    while stack:
        term = stack.pop()
        if isinstance(term, Value) and term.name in inside and term.name not in kept:
            kept.add(term.name)
            stack += term.args
        elif isinstance(term, Expr | Port) and not term.kind.is_source:
            is_new = True
            stack += term.args
    for value in needed:
        if is_new and value.name not in kept:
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

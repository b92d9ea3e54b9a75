"""Which rules are equations that an e-graph can take, and what one of them makes of a term."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from vizopt.engine.cases import ROOT, Case, OfParts, filled
from vizopt.engine.match import Found, Matcher
from vizopt.engine.pattern import is_op, kinds_of, substitute, walk
from vizopt.engine.rule import Rule
from vizopt.engine.value import Value
from vizopt.errors import Decline, VizoptError, unforeseen
from vizopt.ir.types import same_shape
from vizopt.ops.core.term import Port, Starred, Term
from vizopt.runs.options import Choice, Options, pipeline_of
from vizopt.searching.egraph.egraph import ByRule
from vizopt.searching.egraph.terms import Terms, Tree

_OF_A_NODE = {name for name in dir(Value) if not hasattr(Tree, name)}
"""What a condition can ask of a node in a graph, but not of a term: `is_shared`, `users` and the like."""


def obstacle(rule: Rule) -> str:
    """Why an e-graph cannot take the rule. Empty if it can."""
    if not rule.cases or any(isinstance(case.after, OfParts) for case in rule.cases):
        return "it is a function that inspects one graph, and not an equation from vizopt.rewrite"
    for case in rule.cases:
        parts = list(walk((case.before, case.after)))
        has_several = isinstance(case.before, tuple) or isinstance(case.after, tuple | list)
        if has_several or any(isinstance(arg, Port) for part in (case.after, *parts) for arg in _with_args(part)):
            return "it has several results, and an e-class is one value"
        if any(isinstance(part, Starred) for part in parts):
            return "it takes any number of operands, and e-matching here takes a fixed number"
        if any(part.awaits or not all(kind.is_pure for kind in kinds_of(part)) for part in filter(is_op, parts)):
            return "it has a random op, a side effect or a control edge, and an e-graph holds only formulas"
        for test in case.conditions.values():
            for name in _OF_A_NODE.intersection(getattr(getattr(test.function, "__code__", None), "co_names", ())):
                return f"its condition asks for `{name}`, which a node has in one graph, and an e-graph holds many"
    return ""


def _with_args(part: Any) -> tuple[Any, ...]:
    return (part, *part.args) if isinstance(part, Term) else ()


def choose(choices: Iterable[Choice] | Choice) -> tuple[list[Rule], dict[str, str]]:
    """The rules to take, and why each other rule of a pass is left out. A rule that is asked for has to be taken."""
    options = Options(only=() if choices is None else choices)  # type: ignore[arg-type]
    pipeline = pipeline_of(options)
    obstacles = {rule: obstacle(rule) for rule in pipeline.active}
    for rule, reason in obstacles.items():
        if reason and any(choice is rule or choice == rule.name for choice in options.only or ()):
            raise VizoptError(f"An e-graph cannot take the rule {rule.name!r}: {reason}. vizopt.search takes any rule.")
    taken = [rule for rule, reason in obstacles.items() if not reason]
    if not taken:
        why = "".join(f" It cannot take {rule.name}: {reason}." for rule, reason in [*obstacles.items()][:1])
        raise VizoptError(f"An e-graph needs at least one equation from vizopt.rewrite, or the name of one.{why}")
    return taken, {rule.name: reason for rule, reason in obstacles.items() if reason}


def equations_of(rules: Iterable[Rule], terms: Terms) -> Iterator[Equation]:
    """Each from left to right, and also from right to left if its right side says all that its left side needs."""
    for rule in rules:
        for case in rule.cases:
            yield (forwards := Equation(ByRule(rule), case, terms))
            if case.is_reversible:
                yield Equation(ByRule(rule, is_reversed=True), case, terms, forwards)


class Equation:
    """One equation, read in one direction."""

    def __init__(self, reason: ByRule, case: Case, terms: Terms, forwards: Equation | None = None) -> None:
        self.reason, self._case, self._terms, self._forwards = reason, case, terms, forwards
        sides: Any = (case.after, case.before) if forwards else (case.before, case.after)
        self.pattern, self._result = sides
        self._matches: list[Found] = []
        self._matcher = Matcher([self.pattern], lambda found: self._matches.append(dict(found)))
        self._known: dict[Tree, list[Tree]] = {}

    def rewrites(self, term: Tree) -> list[Tree]:
        """The terms that it says are equal to this one. With commutative ops, a pattern may fit in several ways."""
        if term not in self._known:
            self._matches.clear()
            self._matcher.search({0: term})
            results = dict.fromkeys(self._rewritten(term, found) for found in self._matches)
            self._known[term] = [result for result in results if result is not None and result is not term]
        return self._known[term]

    def _rewritten(self, term: Tree, found: Found) -> Tree | None:
        with suppress(Decline):
            found = {ROOT: term, **self._matcher.completed(found)}
            if (self._forwards or self._holds(found)) and (result := self._built(term, found)) is not None:
                # Conditions are written for the left side, so the way back counts only if the way there does.
                return result if not self._forwards or term in self._forwards.rewrites(result) else None
        return None

    def _holds(self, found: Found) -> bool:
        try:
            return all(test(found) for test in self._case.conditions.values())
        except Decline:
            raise
        except Exception as error:
            name = self.reason.rule.name
            raise VizoptError(f"The condition of {name!r} failed on {found[0]}. {unforeseen(error)}.") from error

    def _built(self, term: Tree, found: Found) -> Tree | None:
        """None if a shape function refuses it, or if it may have another dtype or shape, as `x * ones` to `x` may."""
        matched: dict[Term, Any] = {op: found[slot] for op, slot in self._matcher.ops}
        try:
            if isinstance(self._result, Term):
                result = substitute(self._result, found, matched, partial(self._matcher.built, found))
            else:
                result = filled(term, self._result)  # type: ignore[arg-type]
        except VizoptError:
            return None
        is_alike = term.dtype is not None and result.dtype == term.dtype and same_shape(result.type, term.type)
        return self._terms.of(result) if is_alike else None

"""A step that a rule made, judged on one set of inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from vizopt import ops
from vizopt.check.change import change_of
from vizopt.check.inputs import Feed
from vizopt.check.numerics import Severity, Side, compare, is_float
from vizopt.check.rules.generation import COMPARISONS
from vizopt.check.rules.numbers import has_few_digits
from vizopt.check.steps import Finding, Judge
from vizopt.check.values import Values
from vizopt.engine.history import Snapshot
from vizopt.engine.step import Step
from vizopt.ir import dtypes
from vizopt.ir.node import Node, Ref

_THRESHOLDS = (*COMPARISONS, ops.Ceil, ops.Floor, ops.Round, ops.Sign)


class Domain(Enum):
    """What a rule was tried on. One that is right on paper often fails in just one of the last two."""

    FLOATS = auto()
    NOT_MATRICES = auto()
    """Floats, where an operand of a product is a vector or a batch."""
    INTEGERS = auto()


class Case(NamedTuple):
    step: Step
    finding: Finding

    @property
    def level(self) -> Severity:
        return self.finding.level or Severity.SAME

    @property
    def domain(self) -> Domain:
        root, graph = self.step.old.get(self.step.root), self.step.history.base
        nodes = [root, *(self.step.old.get(name) for name, _ in root.args[:1])] if root else []
        found = {type.dtype for node in nodes if node for type in node.types}
        if found & dtypes.INTEGERS and not found & dtypes.FLOATS:
            return Domain.INTEGERS
        ranks = {graph.type_of(ref).rank for node in graph if node.kind is ops.MatMul for ref in node.args}
        return Domain.NOT_MATRICES if ranks - {2} else Domain.FLOATS


def judged(judge: Judge, feed: Feed) -> Iterator[Case]:
    """Those of its steps of which these inputs show something."""
    for step, finding in zip(judge.steps, judge.findings(feed)):
        if finding.level == Severity.ROUNDED and _is_wrong_at_a_threshold(step, feed):
            yield Case(step, finding._replace(level=Severity.WRONG))
        elif finding.level is not None:
            yield Case(step, finding)


def _is_wrong_at_a_threshold(step: Step, feed: Feed) -> bool:
    """A judge takes any tipped threshold for rounding, which would excuse `x >= 0.5` for `x > 0.5`.

    That is no excuse where nothing was rounded, or only the threshold might have been.
    """
    if step.scope or not any(node.kind in _THRESHOLDS for node in (*step.before, *step.after)):
        return False
    change = change_of(step)
    old, new = change.replaced_nodes(), change.fresh
    compared = {ref.node for node in (*old, *new) if node.kind in COMPARISONS for ref in node.args}

    def side(nodes: Sequence[Node], result: Ref, snapshot: Snapshot) -> Side:
        values = Values(snapshot, feed.arrays)
        inexact = [node for node in nodes if node.kind is not ops.Const or node.name not in compared]
        return Side(inexact, result, values.__getitem__, values.model)

    def is_wrong(claim: tuple[Ref, Ref]) -> bool:
        sides = side(old, claim[0], step.old), side(new, claim[1], step.new)
        before, after = (each.given(each.result) for each in sides)
        if not isinstance(before, np.ndarray):
            return False
        level = compare(before, after, lambda: sides, strict=False).level
        return level == Severity.WRONG or (level == Severity.ROUNDED and all(map(_is_unrounded, sides)))

    return any(map(is_wrong, change.claims))


def _is_unrounded(side: Side) -> bool:
    """Does it only do arithmetic on numbers with so few digits that no result loses any?"""
    if not all(node.kind.is_source or node.kind.exact or node.kind.correctly_rounded for node in side.nodes):
        return False
    values = (side.given(ref) for node in side.nodes for ref in (*node.args, Ref(node.name)))
    return all(map(has_few_digits, filter(is_float, values)))

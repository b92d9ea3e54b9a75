"""Optimizing by hand, apart from any widget: the rewrites that are possible in a graph, and where each leads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from vizopt.engine.history import History, Place
from vizopt.engine.pipeline import Pipeline
from vizopt.engine.rewriter import Rewriter
from vizopt.engine.rule import PRUNE, Rule
from vizopt.engine.step import Step, site_name
from vizopt.engine.value import value_at
from vizopt.ir.graph import Graph
from vizopt.runs.why import opportunities


@dataclass(frozen=True, repr=False)
class Move:
    """A rewrite that is possible."""

    rule: Rule
    root: str
    """The node at which the rule fires. Empty for `prune`."""
    scope: tuple[str, ...] = ()
    """The way down to its subgraph or function, as in `Step.scope`."""

    @property
    def site(self) -> str:
        """ "rule@node", as in `Step.site`."""
        return site_name(self.rule, self.scope, self.root)

    def __repr__(self) -> str:
        return f"<Move {self.site}>"


@dataclass(frozen=True, eq=False)
class Position:
    """A graph and the steps that led to it. A move gives another position, so previews and undo need no care."""

    graph: Graph
    pipeline: Pipeline
    """Its enabled rules are the ones on offer."""
    steps: tuple[Step, ...] = ()
    stems: Mapping[str, str] = field(default_factory=dict)
    """As in a workspace, for the nodes that the steps made. It keeps new names short, and used ones taken."""

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        """Producers first, and pruning last."""
        rules = [rule for rule in self.pipeline.rules if rule in self.pipeline.enabled]
        moves = []
        for graph, place in _graphs(self.graph):
            scope = self._scope(graph, place)
            moves += [Move(rule, plan.root.name, scope.history.scope) for rule, plan in opportunities(scope, rules)]
            if PRUNE in rules and scope.prune(""):
                moves.append(Move(PRUNE, "", scope.history.scope))
        return tuple(move for move in moves if move.site not in self.pipeline.skipped_sites)

    def after(self, move: Move) -> Position:
        """`move` is one of `moves`."""
        graph, place = next(pair for pair in _graphs(self.graph) if History(*pair).scope == move.scope)
        scope, pass_name = self._scope(graph, place), self.pipeline.pass_of(move.rule).name
        if move.rule is PRUNE:
            scope.prune(pass_name)
        else:
            plan = scope.plan(move.rule, pass_name, value_at(scope.workspace, move.root))
            assert plan is not None, "a rule is pure"
            scope.step(move.rule, pass_name, plan)
        return replace(self, graph=scope.steps[-1].after, steps=tuple(scope.steps), stems=scope.workspace.stems)

    def _scope(self, graph: Graph, place: Place | None) -> Rewriter:
        scope = Rewriter(graph, list(self.steps), place, self.graph.functions)
        scope.workspace.stems.update(self.stems)
        scope.workspace.taken.update(self.stems)
        return scope


def _graphs(graph: Graph, place: Place | None = None) -> Iterator[tuple[Graph, Place | None]]:
    """A graph, and each live subgraph and each function inside it."""
    yield graph, place
    around = History(graph, place).now
    for node in graph:
        for key, body in node.bodies.items():
            if around.is_live(node.name):
                yield from _graphs(body, Place(around, node.name, key))
    for name, function in graph.functions.items():
        yield from _graphs(function, Place(around, None, name))

"""The graphs that rules can reach, and the moves between them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from vizopt.engine.index import index_of
from vizopt.engine.plan import Plan
from vizopt.engine.rewriter import Rewriter, functions_behind
from vizopt.engine.rule import Rule
from vizopt.engine.value import value_at
from vizopt.ir.graph import Graph
from vizopt.ir.order import back_edges, reachable, topological
from vizopt.runs.matching import Fingerprints


@dataclass(frozen=True, eq=False)
class State:
    """A graph without dead nodes, and the move that first led to it."""

    graph: Graph
    cost: float
    parent: State | None = None
    rule: Rule | None = None
    plan: Plan | None = None
    depth: int = 0

    @property
    def path(self) -> list[State]:
        """From the start to here."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path[::-1]


class Moves:
    """Makes every move that some rules allow. `passes` has the name of each rule's pass."""

    def __init__(self, start: Graph, passes: Mapping[Rule, str]) -> None:
        self.start, self.passes = start, passes
        self._index = index_of(tuple(passes), False)
        self._back_edges = back_edges(start.nodes)

    def at(self, state: State) -> Iterator[tuple[Rule, Plan]]:
        """A pattern may fit one node in several ways, as `(a + b) + c` does. Each is a move."""
        rewriter = Rewriter(state.graph, [])
        workspace = rewriter.workspace
        workspace.inherit({name: stem for each in state.path if each.plan for name, stem in each.plan.stems.items()})
        workspace.taken.update(self.start.nodes)
        for node in state.graph:
            value = value_at(workspace, node.name)
            for rule, _ in self._index.at(value):
                for plan in rewriter.plans(rule, self.passes[rule], value):
                    yield rule, plan

    def after(self, graph: Graph, plan: Plan | None = None) -> Graph:
        """The graph with the plan carried out, and without the nodes and functions that nothing needs."""
        nodes = {**graph.nodes, **plan.changes} if plan else graph.nodes
        if plan and plan.outputs:
            graph = replace(graph, outputs={name: plan.outputs.get(ref, ref) for name, ref in graph.outputs.items()})
        live = reachable(nodes, graph.roots)
        ordered, _ = topological({name: node for name, node in nodes.items() if name in live}, self._back_edges)
        called = functions_behind(graph.functions, ordered, graph.keep) if graph.functions else ()
        functions = {name: function for name, function in graph.functions.items() if name in called}
        return replace(graph, nodes={node.name: node for node in ordered}, functions=functions)


class Keys:
    """Equal for two graphs that differ only in their inner names, and in the order of commutative operands.

    If they are `ordered`, the ops must also run in the same order.
    """

    def __init__(self, *, ordered: bool) -> None:
        self._ordered = ordered
        self._prints = Fingerprints()
        self._formulas: dict[Hashable, int] = {}

    def of(self, graph: Graph) -> Hashable:
        """What the outputs compute, and how often each part of that is computed and read."""
        formulas: dict[str, int] = {name: self._number(name) for name in graph.inputs}
        readers: dict[str, list[int]] = {name: [] for name in graph.nodes}
        for node in graph:
            if node.name not in formulas:
                operands = [(formulas.get(name, -1), port) for name, port in node.edges]
                operands = sorted(operands) if node.kind.commutative else operands
                formulas[node.name] = self._number((self._prints.own(node, graph), *operands))
            for name, _ in node.edges:
                readers[name].append(formulas[node.name])
        uses = sorted((formulas[name], *sorted(users)) for name, users in readers.items())
        if self._ordered:
            uses.append(tuple(formulas[node.name] for node in graph if not node.kind.is_source))
        return tuple((formulas[name], port) for name, port in graph.outputs.values()), tuple(uses)

    def _number(self, formula: Hashable) -> int:
        return self._formulas.setdefault(formula, len(self._formulas))

"""What became of one node in a run, and how to find nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vizopt.builder.bodies import body_of
from vizopt.engine.history import Snapshot
from vizopt.engine.step import Step
from vizopt.engine.touched import needed_until
from vizopt.errors import VizoptError, suggest
from vizopt.ir.graph import Graph, Scope
from vizopt.ir.names import SourceLine
from vizopt.ir.node import Node
from vizopt.ops import Cast, Const, Dequantize
from vizopt.runs.run import Run
from vizopt.runs.why import WhyNot

LONGEST_READ = 4
"""A weight is looked for behind so many ops."""


class Event(NamedTuple):
    verb: str
    """ "made", "changed", "left dead" or "deleted"."""
    step: Step

    def __repr__(self) -> str:
        return f"{self.verb} by {self.step.rule.name} (steps[{self.step.index}])"


@dataclass(frozen=True, repr=False)
class Provenance:
    """A node, the steps that touched it, and why no further rule does."""

    node: Node
    scope: Scope
    history: tuple[Event, ...]
    origins: tuple[str, ...]
    """The nodes of the original graph whose work it took over."""
    why_not: WhyNot | None
    """None if the node is not in the result, or the run is a diff."""
    constants: tuple[Node, ...] = ()
    """Those that it reads. For a constant, itself."""
    line: SourceLine | None = None
    """Where the user wrote it, or the node that it stands for."""
    is_in_body: bool = False

    def __repr__(self) -> str:
        origins = [f"from {', '.join(self.origins)}"] if self.origins else []
        why_not = [] if self.why_not is None else [repr(self.why_not)]
        return "\n  ".join([repr(self.node), *map(repr, self.history), *origins, *why_not])


class Found(NamedTuple):
    name: str
    op: str
    scope: Scope
    is_in_result: bool


class Located(str):
    """A node's name that knows which subgraph it is in."""

    scope: Scope

    def __new__(cls, name: str, scope: Scope = ()) -> Located:
        located = super().__new__(cls, name)
        located.scope = scope
        return located


class Catalogue:
    """Every node that a run ever had."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.before, self.after = dict(run.before.scopes()), dict(run.after.scopes())
        self.bodies: dict[Scope, Graph] = {}
        self.nodes: dict[tuple[Scope, str], Node] = {}
        """The last version of each."""
        for scope, graph in self.before.items():
            self.nodes.update(((scope, node.name), node) for node in graph)
        for step in run.steps:
            self.nodes.update(((step.scope, name), node) for name, node in step.entry.changes.items() if node)
        for scope, graph in self.after.items():
            self.nodes.update(((scope, node.name), node) for node in graph)

    def find(self, text: str) -> list[Found]:
        """The nodes whose name or op holds every word. Exact matches come first, then those in the result."""
        words = text.casefold().split()
        found = [
            Found(name, node.op, scope, name in self.after.get(scope, ()))
            for (scope, name), node in self.nodes.items()
            if words and scope not in self.bodies and all(word in f"{name} {node.op}".casefold() for word in words)
        ]
        whole = " ".join(words)
        return sorted(found, key=lambda f: (f.name.casefold() != whole, f.op.casefold() != whole, not f.is_in_result))

    def locate(self, name: str, scope: Scope | None = None) -> tuple[Scope, str]:
        """Without a scope, the outermost node of this name, or the one that computes the tensor of this name."""
        if scope is None and ((), name) not in self.nodes:
            name = ref.node if (ref := self.run.after.value_named(name) or self.run.before.value_named(name)) else name
        if scope:
            self._open_bodies(scope)
        keys = [key for key in self.nodes if key[1] == name and scope in (None, key[0])]
        if not keys:
            raise VizoptError(f"This run has no node {name!r}.{suggest(name, (key[1] for key in self.nodes))}")
        return min(keys, key=lambda key: len(key[0]))

    def _open_bodies(self, scope: Scope) -> None:
        """A picture can show the body of an op. Its nodes are listed only once one of them is asked for."""
        if scope[1:] and scope not in self.before and scope not in self.after and scope not in self.bodies:
            outer, (name, kind) = scope[:-2], scope[-2:]
            self._open_bodies(outer)
            for graph in filter(None, (each.get(outer) for each in (self.before, self.after, self.bodies))):
                if (node := graph.nodes.get(name)) and node.kind.body and node.kind.name == kind:
                    self.bodies[scope] = body_of(node, [*map(graph.type_of, node.args)])
            self.nodes.update(((scope, node.name), node) for node in self.bodies.get(scope, ()))

    def last_seen(self, scope: Scope, name: str) -> Graph | Snapshot:
        """The last graph in which the node is alive, if it ever was."""
        if scope in self.bodies:
            return self.bodies[scope]
        history = list(self._history(scope, name))
        if end := next((step for verb, step in history if verb in ("left dead", "deleted")), None):
            return end.old
        if name in self.after.get(scope, ()):
            return self.after[scope]
        return history[-1].step.new if history else self.before[scope]

    def provenance(self, scope: Scope, name: str, at: Step | None = None) -> Provenance:
        """The node is given as it is after the step `at`, or else at its last."""
        node = self._node(scope, name, at)
        history = tuple(self._history(scope, name))
        is_gone = any(verb in ("left dead", "deleted") for verb, _ in history)
        asked = self.run.toggles and name in self.after.get(scope, ()) and not is_gone
        why_not = self.run.why_not(name, scope) if asked else None
        origins, constants = self._origins(scope, name), self._constants(scope, node, at)
        line = self.run.before.dialect.line_of(node)
        return Provenance(node, scope, history, origins, why_not, constants, line, scope in self.bodies)

    def _node(self, scope: Scope, name: str, at: Step | None) -> Node:
        return (at.new.get(name) if at and at.scope == scope else None) or self.nodes[scope, name]

    def _constants(self, scope: Scope, node: Node, at: Step | None) -> tuple[Node, ...]:
        """Also behind the ops that only hand a stored weight on, or widen it."""
        found = {}
        for each in [self._node(scope, name, at) for name, _ in node.inputs if name] or [node]:
            for _ in range(LONGEST_READ):
                if each.args and (each.kind.passes_through or each.kind in (Cast, Dequantize)):
                    each = self._node(scope, each.args[0].node, at)
            if each.kind is Const:
                found[each.name] = each
        return tuple(found.values())

    def _history(self, scope: Scope, name: str) -> Iterator[Event]:
        for step in self.run.steps:
            changes, died, _ = step.entry
            if step.scope != scope or (name not in changes and name not in died):
                continue
            if name in died:
                yield Event("left dead", step)
            elif changes[name] is None:
                yield Event("deleted", step)
            elif step.old.get(name) is None:
                yield Event("made", step)
            elif name in step.changed:
                yield Event("changed", step)

    def _origins(self, scope: Scope, name: str) -> tuple[str, ...]:
        """Goes back in time. A node comes from all that the steps which made or rewrote it removed."""
        ancestors = {name: None}
        for step in reversed(self.run.steps):
            if step.scope == scope and any(
                each in ancestors and (each == step.root or step.old.get(each) is None)
                for each, node in step.entry.changes.items()
                if node
            ):
                ancestors.update(dict.fromkeys([step.root, *needed_until(step)]))
        original = self.before.get(scope, ())
        return tuple(each for each in ancestors if each != name and each in original)

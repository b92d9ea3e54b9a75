"""Terms that are stored once, so that two which are written alike are one object.

The order of the operands of a commutative op does not count: `a + b` is `b + a`, in the order that was seen first.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vizopt.builder.building import build
from vizopt.engine.proposal import require
from vizopt.errors import VizoptError
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.order import reachable
from vizopt.ir.types import Type
from vizopt.ops import Input
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, formula

LONGEST = 200
"""The size of the largest term that is written out."""


class Tree(Expr):
    """A stored term. Its operands are stored terms too."""

    __slots__ = ("number", "op", "tree_size")
    args: tuple[Tree, ...]
    op: Hashable
    """All that it is besides its operands: its kind, its parameters, and the name of an input."""
    number: int
    """Older terms have lower ones."""
    tree_size: int
    """Its ops and leaves when written out, where what is used twice is there twice."""
    port = 0

    @property
    def name(self) -> str:
        if self.kind is not Input:
            raise AttributeError("in an e-graph only an input has a name")
        return str(self.label)

    @property
    def commutes(self) -> bool:
        return _commutes(self.kind, self.args)

    def __call__(self, *args: Any, **params: Any) -> Expr:
        """The same op on other operands, which is what the `f` of a pattern `f(x)` stands for."""
        return Expr.of(self.kind, args, params, self.params)

    def __repr__(self) -> str:
        return formula(self, LONGEST if self.tree_size <= LONGEST else 3)


def _commutes(kind: Kind, args: Sequence[Tree]) -> bool:
    return kind.commutative and len(args) == 2  # the order of three floats would change their sum


class Terms:
    """The store."""

    def __init__(self) -> None:
        self._stored: dict[Hashable, Tree] = {}

    def of(self, term: Any) -> Tree:
        """Declines an op that has several results."""
        if isinstance(term, Tree):
            return term
        require(len(term.types) == 1, f"{term.kind} has several results")
        return self.make(term.kind, [self.of(arg) for arg in term.args], term.params, term.type)

    def with_args(self, term: Tree, args: Sequence[Tree]) -> Tree:
        """The same op on operands that are equal to its own, so it has the same type."""
        return term if tuple(args) == term.args else self._find(term, term.op, args)

    def make(self, kind: Kind, args: Sequence[Tree], params: Mapping[str, Any], type: Type, name: str = "") -> Tree:
        # Inference knows that 2.0 / 2.0 is 1, and a pattern's 1 would match it. Here that takes an equation.
        is_computed = type.dtype in dtypes.FLOATS and not kind.is_source
        model = Expr(kind, (), params, (type.plain if is_computed else type,))
        model.label = name or None
        return self._find(model, (kind, frozenset(params.items()), name if kind is Input else ""), args)

    def _find(self, model: Expr, op: Hashable, args: Sequence[Tree]) -> Tree:
        key = op, frozenset(args) if _commutes(model.kind, args) else tuple(args)
        if key not in self._stored:
            tree = self._stored[key] = Tree(model.kind, tuple(args), model.params, model.types)
            tree.op, tree.label, tree.number = op, model.label, len(self._stored)
            tree.tree_size = 1 + sum(arg.tree_size for arg in args)
        return self._stored[key]


def read(graph: Graph, terms: Terms) -> dict[str, Tree]:
    """A term for each input and for each node that an output needs, by name, operands first."""
    needed = reachable(graph.nodes, [*graph.inputs, *(ref.node for ref in graph.outputs.values())])
    found: dict[str, Tree] = {}
    for node in graph:
        if node.name in needed:
            if obstacle := _obstacle(node):
                raise VizoptError(
                    f"An e-graph holds only formulas, and the {node.op} named {node.name!r} {obstacle}."
                    " vizopt.search takes any graph."
                )
            # A small constant is clearer as its elements than as its name.
            is_named = node.kind is Input or (node.kind.is_source and not _is_few(node.types[0]))
            args = [found[ref.node] for ref in node.args]
            found[node.name] = terms.make(node.kind, args, node.params, node.types[0], node.name * is_named)
    return found


def _is_few(type: Type) -> bool:
    return type.value is not None and type.value.size <= 4


def _obstacle(node: Node) -> str:
    if not node.kind.is_pure:
        return "is random" if node.kind.is_random else "is not understood, or may have side effects"
    if len(node.types) != 1:
        return "does not have exactly one result"
    return "has a control edge" if node.controls else ""


def written(like: Graph, inputs: Iterable[Tree], outputs: Mapping[str, Tree]) -> Graph:
    """A graph of these terms, with all the inputs, even those that they no longer need."""
    graph = build(**{**{str(each.label): each for each in inputs}, **outputs})
    return replace(graph, name=like.name, outputs={name: graph.outputs[name] for name in outputs})

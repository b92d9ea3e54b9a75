"""Graphs written in Python, and their translation into a framework's dialect."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from vizopt.builder.emit import Emitter
from vizopt.errors import Decline, ShapeError, VizoptError, brief
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref
from vizopt.ir.types import Type, as_shape
from vizopt.ops import Forward, Identity, Input
from vizopt.ops.core.dialect import FRAMEWORK_NEUTRAL, Dialect
from vizopt.ops.core.term import Expr, Placed, Term, dtype_name


def placeholder(name: str, shape: Iterable[Any] | None, dtype: Any = "float32") -> Expr:
    """An input. Each dimension is a size, a name such as "batch", or None. A shape of None has unknown rank."""
    if not isinstance(name, str) or not name:
        raise VizoptError(f"A placeholder needs a name first, as in placeholder('x', [2, 3]), not {name!r}.")
    return input_of(name, Type(dtype_name(dtype), as_shape(shape)))


def input_of(name: str, declared: Type) -> Expr:
    return Expr.of(Input, (), {"declared": declared}).named(name)


def build(*terms: Term, **outputs: Term) -> Graph:
    """The graph that computes these terms. `build(y=a + b)` names the output; `build(a + b)` finds a name."""
    for term in (*terms, *outputs.values()):
        if isinstance(term, Mapping | list | tuple):
            raise VizoptError("`build` takes its outputs one by one, as in build(y=a, z=b) or build(**outputs).")
        if not isinstance(term, Term):
            raise VizoptError(f"{brief(term)} is not a value. A graph is built from placeholders and constants.")
    named: dict[str, Term] = {}
    for index, term in enumerate(terms):
        label = term.label if isinstance(term, Expr) and term.kind is not Input else None
        named[label or ("out" if len(terms) == 1 else f"out{index + 1}")] = term
    if len({**named, **outputs}) < len(terms) + len(outputs):
        raise VizoptError("Two outputs have the same name.")
    if not (named := named | outputs):
        raise VizoptError("A graph needs an output, as in build(y=a + b).")
    names = _Names(named)
    emitter = Emitter(FRAMEWORK_NEUTRAL, names)
    for name, term in named.items():
        if emitter.emit(term) != Ref(name):  # an input, or a value that has another name
            emitter.emit(Identity(term).named(name))
    inputs = tuple(name for name, node in emitter.nodes.items() if node.kind is Input)
    return Graph(emitter.nodes, inputs, {name: Ref(name) for name in named}, FRAMEWORK_NEUTRAL)


class _Names:
    """A term's label, the name of the output that it is, or else its kind and a number."""

    def __init__(self, outputs: Mapping[str, Term]) -> None:
        self.outputs = {
            term: name
            for name, term in reversed(list(outputs.items()))
            if isinstance(term, Expr) and len(term.types or ()) == 1
        }
        self.reserved = set(outputs)
        self.given: set[str] = set()
        self.counts: Counter[str] = Counter()

    def __call__(self, expr: Expr) -> str:
        name = expr.label or self.outputs.get(expr)
        if name in self.given:
            raise VizoptError(f"Two different values are named {name!r}.")
        while not name or name in self.given:
            stem = expr.kind.name.lower()
            self.counts[stem] += 1
            name = stem if self.counts[stem] == 1 else f"{stem}_{self.counts[stem]}"
            name = None if name in self.reserved else name
        self.given.add(name)
        return name


def translate(graph: Graph, dialect: Dialect) -> Graph:
    """A graph that was built in Python, in a framework's ops. Inputs and outputs keep their names."""
    names = _Names({})
    names.reserved = set(graph.nodes)
    emitter = Emitter(dialect, names, decomposes=True)
    moved: dict[Ref, Ref] = {}

    def placed(ref: Ref) -> Placed:
        name, port = moved[ref]
        return Placed(emitter.nodes[name], port)

    for node in graph:
        kind = Identity if node.kind is Forward else node.kind
        expr = Expr.of(kind, [placed(ref) for ref in node.inputs], node.params).named(node.name)
        if dialect.has_control_edges:
            expr = expr.after(*(placed(Ref(name)) for name in node.controls))
        try:
            for port, term in enumerate(expr.outputs or (expr,)):
                moved[Ref(node.name, port)] = emitter.emit(term)
            if node.name in graph.outputs and node.name not in emitter.nodes:
                moved[Ref(node.name)] = emitter.emit(Identity(placed(Ref(node.name))).named(node.name))
        except Decline as problem:
            raise VizoptError(f"Node {node.name!r} cannot be saved: {problem}.") from None
        except ShapeError as error:  # the ops that would stand for it do not take these operands
            raise VizoptError(f"Node {node.name!r} cannot be saved as {dialect.name} ops. {error}") from None
    outputs = {name: moved[ref] for name, ref in graph.outputs.items()}
    return replace(graph, nodes=emitter.nodes, outputs=outputs, dialect=dialect)

"""Turns terms into the nodes of a dialect."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from vizopt.analysis.infer import resolve
from vizopt.errors import Decline, VizoptError
from vizopt.ir.graph import type_in
from vizopt.ir.node import ABSENT, EMPTY, Node, Ref
from vizopt.ir.tensor import Tensor
from vizopt.ops import Const, Forward, Opaque
from vizopt.ops.core.dialect import FRAMEWORK_NEUTRAL, Dialect, Written
from vizopt.ops.core.term import Expr, Placed, Port, Term, constant

Emitted = dict[Expr, tuple[Ref, ...] | str]
"""Terms, each with the name of its node, or with its results if it was decomposed."""


class Emitter:
    """Collects new nodes, producers first. Raises Decline for a term that the dialect cannot spell."""

    def __init__(
        self,
        dialect: Dialect,
        name_for: Callable[[Expr], str],
        existing: Mapping[str, Node] = EMPTY,
        *,
        decomposes: bool = False,
    ) -> None:
        self.dialect, self.name_for, self.decomposes = dialect, name_for, decomposes
        self.nodes: dict[str, Node] = {}
        self.leaves: dict[Ref, None] = {}
        """The existing values that the terms read."""
        self.site: Node | None = None
        """The node that is being replaced. New nodes get its device."""
        self.reuse: Callable[[Node], str | None] = lambda constant: None
        """Finds an existing node for a constant that only holds a parameter."""
        self.done: Emitted = {}
        self._existing = existing

    def emit(self, term: Term) -> Ref:
        stack = [term]
        while stack:  # a graph built in a loop is too deep for recursion
            expr = _expr_of(stack[-1])
            if expr is None or expr in self.done:
                stack.pop()
                continue
            needs = [_expr_of(arg) for arg in (*expr.args, *expr.awaits) if arg is not None]
            waiting = [arg for arg in reversed(needs) if arg is not None and arg not in self.done]
            if waiting:
                stack += waiting
            else:
                self.done[expr] = self._emit_one(expr)
                stack.pop()
        return self._ref(term)

    def _ref(self, term: Term | None) -> Ref:
        if term is None:
            return ABSENT
        if isinstance(term, Placed):
            ref = term.ref
            self.leaves[ref] = None
            return ref
        expr = _expr_of(term)
        assert expr is not None
        port, done = term.port if isinstance(term, Port) else 0, self.done[expr]
        return Ref(done, port) if isinstance(done, str) else done[port]

    def _emit_one(self, expr: Expr) -> tuple[Ref, ...] | str:
        node = None if self.decomposes and self.dialect.needs_decomposition(expr) else self._spell(expr)
        if node is not None:
            self.nodes[node.name] = node
            return node.name
        other = self._decomposition(expr) if self.decomposes else None
        if other is None:
            types = ", ".join(repr(arg.type) for arg in expr.args)
            raise Decline(f"this {self.dialect.name} graph has no op for {expr.kind}({types}) as needed here")
        if isinstance(other, tuple):
            return tuple(map(self.emit, other))
        return (self.emit(other.named(expr.label) if isinstance(other, Expr) and expr.label else other),)

    def _decomposition(self, expr: Expr) -> Term | tuple[Term, ...] | None:
        return expr.kind.body(*expr.args, **expr.params) if expr.kind.body else self.dialect.decomposition(expr)

    def _spell(self, expr: Expr) -> Node | None:
        args = [self._ref(arg) for arg in expr.args]
        controls = tuple([self._ref(other).node for other in expr.awaits])
        if expr.verbatim:
            assert expr.like is not None
            node = expr.like._replace(name=self.name_for(expr), inputs=tuple(args), controls=controls)
            return self._resolved(node)
        written = spelling_of(expr, self.dialect)
        if written is None:
            return None
        inputs = tuple(
            [ABSENT if i is None else args[i] if isinstance(i, int) else self._hold(i) for i in written.inputs]
        )
        ports = len(expr.types or ())
        device, model = self.site.device if self.site else "", expr.like or self.site
        origin = None if model is None or expr.kind is Const else model.source or model.origin
        name = self.name_for(expr)
        node = Node(name, written.op, inputs, controls, written.attrs, ports, device, origin=origin, kind=expr.kind)
        node = self._resolved(node)
        if node.kind is Opaque and not self.decomposes:
            raise Decline(f"the new {node.op} would not be understood")
        return node

    def _hold(self, parameter: Tensor) -> Ref:
        node = self._spell(constant(parameter))
        if node is None:
            raise Decline(f"this {self.dialect.name} graph cannot hold a {parameter.dtype} constant")
        if (name := self.reuse(node)) is not None:
            return Ref(name)
        self.nodes[node.name] = node
        return Ref(node.name)

    def _resolved(self, node: Node) -> Node:
        types = [type_in(self.nodes if ref.node in self.nodes else self._existing, ref) for ref in node.inputs]
        return resolve(node, types, self.dialect)


def spelling_of(expr: Expr, dialect: Dialect) -> Written | None:
    """A Forward and a custom op stay neutral in any graph, until that is saved."""
    return (FRAMEWORK_NEUTRAL if expr.kind is Forward or expr.kind.is_custom else dialect).write(expr)


def leaves_of(term: Term) -> set[Ref]:
    """The existing values that a term reads."""
    queue, seen = [term], {term}
    for each in queue:
        if (expr := _expr_of(each)) is not None:
            news = [arg for arg in dict.fromkeys((*expr.args, *expr.awaits)) if arg is not None and arg not in seen]
            seen.update(news)
            queue += news
    return {each.ref for each in queue if isinstance(each, Placed)}


def _expr_of(term: object) -> Expr | None:
    """None for a term that has a node already."""
    if isinstance(term, Placed):
        return None
    expr = term.expr if isinstance(term, Port) else term
    if not isinstance(expr, Expr) or expr.types is None:
        raise VizoptError(f"{term!r} is not a value. A graph is built from placeholders and constants.")
    return expr

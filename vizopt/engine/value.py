"""How a rule sees the graph: as terms that it can walk, up through `args` and down through `users`."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from itertools import islice
from typing import Any

from vizopt.builder.emit import spelling_of
from vizopt.engine.workspace import EFFECTS, FREE, Workspace
from vizopt.errors import Decline
from vizopt.ir.dims import Dim
from vizopt.ir.graph import Graph
from vizopt.ir.node import CONTROL, Node, Ref
from vizopt.ir.types import UNKNOWN
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.target import Target
from vizopt.ops.core.term import Expr, Placed, Term


class Value(Placed):
    """One output of a live node, read-only. Get one with `value_at`. It follows its node through commits."""

    __slots__ = ("_args", "_workspace")
    __eq__, __hash__ = object.__eq__, object.__hash__  # there is only one for each output, and these are quicker

    def __init__(self, workspace: Workspace, node: Node, port: int) -> None:
        self._workspace, self.name, self.port, self.ref = workspace, node.name, port, Ref(node.name, port)
        self.follow(node)

    def follow(self, node: Node) -> None:
        self.node, self.kind, self.params = node, node.kind, node.params
        self.type = node.types[self.port] if self.port < len(node.types) else UNKNOWN
        self._args: tuple[Value, ...] | None = None

    @property
    def args(self) -> tuple[Value, ...]:
        """The operands, without those that an opaque op leaves empty."""
        if self._args is None:  # every rule tried at this node asks
            workspace, inputs = self._workspace, self.node.inputs
            self._args = tuple([value_at(workspace, *inputs[i]) for i in self.node.operands if inputs[i][0]])
        return self._args

    @property
    def has_constant_args(self) -> bool:
        return reads_only_constants(self.node, self._workspace.nodes)

    @property
    def inputs(self) -> tuple[Value | None, ...]:
        """The operands, and the inputs that hold parameters or captures. None for an empty one."""
        return tuple(self._at(*ref) if ref.node else None for ref in self.node.inputs)

    @property
    def outputs(self) -> tuple[Value, ...]:
        """All the outputs of the same node."""
        return tuple([value_at(self._workspace, self.name, port) for port in range(len(self.node.types))])

    @property
    def users(self) -> tuple[Value, ...]:
        """The nodes that read this value. There may be thousands: ask `is_shared` or `user` if that will do."""
        return tuple(map(self._at, self._readers(self.port)))

    @property
    def user(self) -> Value | None:
        """The only node that reads it, unless it is shared."""
        readers = self._readers(self.port)
        return self._at(next(iter(readers))) if readers and not self.is_shared else None

    @property
    def has_readers(self) -> bool:
        """Does any node read any output of its node, rather than only wait for it?"""
        return any(port != CONTROL for port in self._workspace.readers.get(self.node.name, ()))

    @property
    def is_output(self) -> bool:
        """Does something outside the graph need its node, by name?"""
        return self.node.name in self._workspace.pinned

    @property
    def is_shared(self) -> bool:
        """Is it an output, or read by more than one node? Then it outlives a rewrite of one of its users."""
        return len(self._readers(self.port)) > 1 or self.is_output

    def is_needed_outside(self, names: Container[str]) -> bool:
        """Is it an output, or read by a node that is none of these?"""
        return self.is_output or any(name not in names for name in self._readers(self.port))

    @property
    def depth(self) -> int:
        """Roughly how many ops lie above it."""
        return self._workspace.depth[self.name]

    @property
    def target(self) -> Target:
        """What is known of the runtime that the graph is for."""
        return self._workspace.dialect.target

    @property
    def twin(self) -> Value | None:
        """An earlier node of the same kind, with the same inputs and parameters."""
        name = self._workspace.twin(self.node)
        return None if name is None or name == self.node.name else self._at(name)

    @property
    def controls(self) -> tuple[Value, ...]:
        """The nodes that it waits for."""
        return tuple(map(self._at, self.node.controls))

    @property
    def waiters(self) -> tuple[Value, ...]:
        """The nodes that wait for it."""
        return tuple(map(self._at, self._readers(CONTROL)))

    @property
    def follows_effects(self) -> bool:
        """Is it, or does it come after, a side effect or a branch? If not, waiting for it changes nothing."""
        return self._workspace.upstream.get(self.node.name, FREE) >= EFFECTS

    def body(self, name: str) -> Graph | None:
        """The subgraph or function of this name."""
        if name in self.node.bodies:
            return self.node.bodies[name]
        function = self._workspace.functions.get(name)
        return None if function is None else self._workspace.dialect.called(self.node, function)

    def is_only_caller(self, function: str) -> bool:
        """Does nothing else in the model need this function? Inside a subgraph or function, one cannot tell."""
        workspace = self._workspace
        if function not in workspace.graph.functions or function in workspace.graph.keep:
            return False
        calls = (name for name in workspace.calls() if name == function)
        return len(list(islice(calls, 2))) == 1

    def input_with(self, size: Dim) -> Value | None:
        """The graph's first input that has an axis of this symbolic size."""
        name = self._workspace.input_sizes.get(size)
        return None if name is None else self._at(name)

    def op(self, *args: Any, **params: Any) -> Expr:
        """The same op on other operands, with the given parameters changed."""
        expr = Expr.of(self.kind, args, params, self.params)
        expr.like = self.node
        return expr

    __call__ = op

    def reading(self, swaps: Mapping[Value, Term]) -> Expr:
        """An exact copy of its node that reads other values of the same dtypes and ranks."""
        return copy_of(self.node, [arg and swaps.get(arg, arg) for arg in self.inputs])

    def can_write(self, term: Term) -> bool:
        """Has the graph's dialect an op for the outermost node of `term`? For a rule that has a second choice."""
        return isinstance(term, Expr) and spelling_of(term, self._workspace.dialect) is not None

    def format_lacks(self, kind: Kind) -> bool:
        """Has no version of the graph's format such an op? Then a long search for a place for it is in vain."""
        return self._workspace.dialect.lacks(kind)

    def require_op(self, kind: Kind) -> None:
        """Declines if the graph can have no op of this kind, so that a rule need not work out one in vain."""
        if reason := self._workspace.dialect.why_lacks(kind):
            raise Decline(reason, self)

    def is_spelled_as(self, term: Term) -> bool:
        """Would the outermost node of `term` be the same op of the dialect as its own node is?"""
        written = spelling_of(term, self._workspace.dialect) if isinstance(term, Expr) else None
        return written is not None and written.op == self.node.op

    def _at(self, name: str, port: int = 0) -> Value:
        return value_at(self._workspace, name, port)

    def _readers(self, port: int) -> Mapping[str, None]:
        return self._workspace.readers.get(self.node.name, {}).get(port, {})


def reads_only_constants(node: Node, nodes: Mapping[str, Node]) -> bool:
    inputs = node.inputs
    for i in node.operands:  # asked of every node, so it makes no Values
        producer = nodes[inputs[i][0]]
        if not producer.kind.is_source or producer.types[0].value is None:
            return False
    return True


def value_at(workspace: Workspace, name: str, port: int = 0) -> Value:
    """Always the same object, since every pass walks the same nodes."""
    ports = workspace.values[name]
    if (value := ports.get(port)) is None:
        value = ports[port] = Value(workspace, workspace.nodes[name], port)
    return value


def copy_of(node: Node, inputs: Sequence[Term | None]) -> Expr:
    """A term for any node, an opaque one too, with other inputs. Its control inputs are not copied."""
    expr = Expr(node.kind, tuple(inputs), node.params, node.types)
    expr.like, expr.verbatim = node, True
    return expr

"""What each node costs.

A multiplication and an addition are two FLOPs, and any other elementwise op is one per element. An op moves
the bytes that it reads plus those that it writes; one that only renames or reshapes a tensor moves none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from vizopt import ops
from vizopt.analysis.cost.memory import Memory, greatest, memory_of
from vizopt.analysis.infer import capture, infer
from vizopt.cancellation import checkpoint
from vizopt.ir import dims, dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Shape, Type
from vizopt.limits import MAX_NESTING
from vizopt.ops.core.body import opened

UNKNOWN_SHAPE = "unknown shape or element size"
_FEW = 4
_INDICES = dtypes.INTEGERS - {"int8", "uint8"} | {"bool"}


class NodeCost(NamedTuple):
    """The figures of one node, with its subgraphs. A weight belongs to its constant, not to its users."""

    ops: int = 0
    flops: Dim = 0
    weight_bytes: int = 0
    bytes_moved: Dim = 0
    uncounted: str = ""
    """Why the figures are too low, if they are."""
    parameters: int = 0


class _Inner(NamedTuple):
    """What it takes to run a subgraph or a function once."""

    flops: Dim = 0
    bytes_moved: Dim = 0
    peak_bytes: Dim = 0
    uncounted: str = ""


def total(formulas: Iterable[Dim]) -> Dim:
    """Adding formulas is slow, and a model's layers repeat them."""
    return sum(formula * count for formula, count in Counter(formulas).items())


def stored_in(nodes: Iterable[Node]) -> int:
    """The bytes of the constants, and of the inputs' stored defaults."""
    return sum(tensor.nbytes for tensor in _tensors(nodes))


def parameters_in(nodes: Iterable[Node]) -> int:
    return parameters_among(_tensors(nodes))


def parameters_among(tensors: Iterable[Tensor]) -> int:
    """The elements of those that look learnt: no indices, masks or sizes, and more than a few numbers."""
    return sum(tensor.size for tensor in tensors if tensor.dtype not in _INDICES and tensor.size > _FEW)


def held_in_bodies(model: Graph) -> set[Tensor]:
    """The constants inside its custom ops."""
    customs = ((node, graph) for _, graph in model.scopes() for node in graph if node.kind.is_custom)
    return {tensor for node, graph in customs for tensor in _held_by(node, graph)}


def _held_by(node: Node, graph: Graph) -> list[Tensor]:
    body = opened(node.kind, [*map(graph.type_of, node.args)], node.params)
    return list(dict.fromkeys(op.params["tensor"] for op in body.flattened if op.kind is ops.Const))


def _tensors(nodes: Iterable[Node]) -> list[Tensor]:
    held = (node.params.get("tensor") or node.params.get("default") for node in nodes if node.kind.is_source)
    return [tensor for tensor in held if tensor is not None]


def count(graph: Graph, named: Mapping[str, Dim]) -> tuple[dict[str, NodeCost], Memory]:
    """`named` has a symbol for some of the graph's unknown sizes. What depends on another is left out."""

    def known(formula: Dim) -> Dim | None:
        unknowns = dims.unknowns_in(formula)
        return formula if not unknowns else dims.substitute(formula, named) if unknowns <= named.keys() else None

    return _Counting(graph, _Calls(graph.functions), known).all()


class _Counting:
    """Counts one graph. `known` gives a formula in the symbols that hold outside that graph, or None."""

    def __init__(self, graph: Graph, calls: _Calls, known: Callable[[Dim], Dim | None]) -> None:
        self.graph, self.calls = graph, calls
        self.known = cache(lambda formula: None if formula is None else known(formula))
        self.tensor_bytes, self.sum = cache(self._tensor_bytes), cache(sum)
        self.inner_peaks: dict[str, Dim] = {}
        self.held: set[Tensor] = set()

    def all(self) -> tuple[dict[str, NodeCost], Memory]:
        nodes = {node.name: self.node(node) for node in self.graph}
        return nodes, memory_of(self.graph, self.bytes_of, self.inner_peaks)

    def node(self, node: Node) -> NodeCost:
        checkpoint()
        if node.kind.is_source:
            return NodeCost(weight_bytes=stored_in([node]), parameters=parameters_in([node]))
        operands = [*map(self.graph.type_of, node.args)]
        work = self.nested(node, operands) if node.kind in (ops.Call, ops.If) else self.own(node, operands)
        if not node.bodies:
            return work
        inner = [inner for body in node.bodies.values() for inner in body.walk()]
        ops_inside = sum(not each.kind.is_source for each in inner)
        return work._replace(ops=1 + ops_inside, weight_bytes=stored_in(inner), parameters=parameters_in(inner))

    def nested(self, node: Node, operands: Sequence[Type]) -> NodeCost:
        """An If costs its dearer branch."""
        if node.kind is ops.Call:
            runs = [self.calls.call(node.params["function"], operands)]
        else:
            runs = [
                self.calls.body(node.bodies[key]) if key in node.bodies else self.calls.call(key, operands[1:])
                for key in node.params["branches"]
            ]
        flops = self.known(dims.maximum(runs[0].flops, runs[-1].flops))
        moved = self.known(dims.maximum(runs[0].bytes_moved, runs[-1].bytes_moved))
        if peak := self.known(greatest(*(run.peak_bytes for run in runs))):
            self.inner_peaks[node.name] = peak
        return _costing(flops, moved, runs[0].uncounted or runs[-1].uncounted)

    def own(self, node: Node, operands: Sequence[Type]) -> NodeCost:
        kind = node.kind
        if kind.is_flow:
            return _costing(0, 0, "v1 control flow (each branch and loop body counts once)")
        if kind.is_custom:
            return self.custom(node, operands)
        if kind is ops.Opaque:
            return self.opaque(node, operands)
        read = [type for i, type in enumerate(operands) if i not in kind.typed_operands]
        if kind.picks:
            read[:1] = node.types
        moved = 0 if kind.aliases else self.bytes_of(*read, *node.types)
        reason = "" if kind.has_cost else f"no cost is known for {node.op}"
        return _costing(
            self.known(kind.flops_of(node.types[0], operands, node.params) if node.types else 0), moved, reason
        )

    def custom(self, node: Node, operands: Sequence[Type]) -> NodeCost:
        """Only what enters and leaves the body is moved. The constants in it are weights of the first such node."""
        body, held = opened(node.kind, operands, node.params), _held_by(node, self.graph)
        moved = self.bytes_of(*operands, *node.types, *(Type.of(tensor) for tensor in held if tensor.size > _FEW))
        reason = next((f"no cost is known for {op.kind}" for op in body.computing if not op.kind.has_cost), "")
        news = [tensor for tensor in held if tensor not in self.held]
        self.held.update(news)
        work = _costing(self.known(body.flops), moved, reason)
        return work._replace(weight_bytes=sum(tensor.nbytes for tensor in news), parameters=parameters_among(news))

    def opaque(self, node: Node, operands: Sequence[Type]) -> NodeCost:
        if node.bodies or node.calls:
            return _costing(0, 0, f"loop or subgraph of {node.op}")
        if work := self.graph.dialect.work(node, operands):
            return _costing(self.known(work.flops), self.bytes_of(*work.moved))
        given = (type for ref, type in zip(node.args, operands) if ref.node)
        return _costing(0, self.bytes_of(*given, *node.types), f"opaque op {node.op}")

    def bytes_of(self, *types: Type) -> Dim | None:
        sizes = [
            self.tensor_bytes(type.dtype, type.shape) if type.items is None else self.bytes_of(*type.items)
            for type in types
        ]
        return None if None in sizes else sizes[0] if len(sizes) == 1 else self.sum(tuple(sizes))

    def _tensor_bytes(self, dtype: str | None, shape: Shape | None) -> Dim | None:
        size, width = Type(dtype, shape).size, dtypes.itemsize(dtype)
        return None if size is None or width is None else self.known(size * width)


class _Calls:
    """Follows calls, and remembers each so that nested ones take no exponential time."""

    def __init__(self, functions: Mapping[str, Graph]) -> None:
        self.functions = functions
        self.seen: dict[tuple[str, tuple[Type, ...]], _Inner] = {}
        self.running: list[str] = []

    def body(self, graph: Graph) -> _Inner:
        nodes, memory = _Counting(graph, self, dims.handed_out).all()
        costs = nodes.values()
        flops, moved = total(own.flops for own in costs), total(own.bytes_moved for own in costs)
        reason = next((own.uncounted for own in costs if own.uncounted), "")
        return _Inner(flops, moved, greatest(*memory.live.values()), reason)

    def call(self, name: str, arguments: Sequence[Type]) -> _Inner:
        """A function may leave its shapes open, so it is inferred again for these arguments."""
        if name not in self.functions:
            return _Inner(uncounted=f"unknown function {name}")
        if name in self.running or len(self.running) >= MAX_NESTING:
            return _Inner(uncounted="recursive or deeply nested call")
        types = tuple(type if type.is_small else type.plain for type in arguments)  # hashing decodes a value
        if (name, types) not in self.seen:
            function = self.functions[name]
            given = {arg: capture(arg, type.with_dims(dims.handed_in)) for arg, type in zip(function.inputs, types)}
            bound = replace(function, nodes=infer({**function.nodes, **given}.values(), function.dialect))
            self.running.append(name)
            self.seen[name, types] = self.body(bound)
            self.running.pop()
        return self.seen[name, types]


def _costing(flops: Dim | None, moved: Dim | None, reason: str = "") -> NodeCost:
    return NodeCost(1, flops or 0, 0, moved or 0, reason or UNKNOWN_SHAPE * (flops is None or moved is None))

"""Finds the tensors that may change after they are computed.

A v1 variable is changed in place, and so is the first operand of an in-place op. Many ops can hand on their
operand's memory instead of a copy, so their results change along with it. Who reads such a tensor, and when, matters.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from vizopt import ops
from vizopt.engine.plan import Plan
from vizopt.formats.tensorflow.calls import CallGraph, calls_of
from vizopt.formats.tensorflow.nodes import parse_edges
from vizopt.formats.tensorflow.signatures import registered
from vizopt.formats.tensorflow.spellings import TABLE
from vizopt.formats.tensorflow.tensors import REF
from vizopt.ir.names import short_name

_IN_PLACE = frozenset({"InplaceAdd", "InplaceSub", "InplaceUpdate", "_ParallelConcatUpdate"})
_FED = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_COPYING = {
    ops.Snapshot, ops.Shape, ops.Size, ops.Rank, ops.MatMul, ops.Conv, ops.ConvTranspose, ops.BatchNorm, ops.Gather,
    ops.FillLike,
}  # fmt: skip


class Mutable(NamedTuple):
    nodes: set[str]
    functions: set[str]
    """Those that get, give or change such a tensor. All their nodes count as mutable."""


@cache
def _may_share(op: str) -> bool:
    """Can a result be an operand's memory? So can that of a sum of one term, or of a Cast to the same dtype."""
    if op == "DeepCopy":
        return False
    if op not in TABLE.by_op or op in ("AddN", "Bitcast", "Cast", "Conj", "Select"):
        return True
    kind = TABLE.by_op[op][0].kind
    return kind not in _COPYING and (kind.passes_through or not kind.elementwise)


@cache
def _gives_reference(op: str) -> bool:
    signature = registered(op)
    return signature is not None and any(output.suffix == REF for output in signature.outputs)


def find_mutable(protos: Sequence[Any], call_graph: CallGraph) -> Mutable:
    """For the NodeDefs of a graph, and its library."""
    changing: set[str] = set()
    for name in call_graph.callees_first:
        changes = any(node.op in _IN_PLACE or _gives_reference(node.op) for node in call_graph.protos[name].node_def)
        if changes or not all(map(changing.isdisjoint, call_graph.calls[name])):
            changing.add(name)
    if not changing and not any(op in _IN_PLACE or _gives_reference(op) for op in {proto.op for proto in protos}):
        return Mutable(set(), set())

    by_name = {proto.name: proto for proto in protos}
    operands = {
        name: [ref.node for ref in parse_edges(p.input)[0] if ref.node in by_name] for name, p in by_name.items()
    }
    calls = {name: calls_of(proto, call_graph.protos) for name, proto in by_name.items()}
    readers: dict[str, list[str]] = {name: [] for name in by_name}
    for name, producers in operands.items():
        for producer in producers:
            readers[producer].append(name)

    def upwards(name: str) -> list[str]:
        op = by_name[name].op
        return operands[name][:1] if op in _IN_PLACE else operands[name] if _may_share(op) else []

    def downwards(name: str) -> list[str]:  # an input stays an input, so its readers must stand in for it
        return [reader for reader in readers[name] if by_name[name].op in _FED or _may_share(by_name[reader].op)]

    writers = [name for name, proto in by_name.items() if proto.op in _IN_PLACE or changing.intersection(calls[name])]
    variables = [name for name, proto in by_name.items() if _gives_reference(proto.op)]
    nodes = _closure([*_closure(writers, upwards), *variables], downwards)
    return Mutable(nodes, call_graph.reachable([*changing, *(callee for name in nodes for callee in calls[name])]))


def late_reader(plan: Plan) -> str | None:
    """Why a plan must not be carried out, if it gives a mutable tensor a new reader."""
    nodes = plan.workspace.nodes
    for name, node in plan.changes.items():
        old = nodes.get(name)
        before = old.inputs if node and old and old.source is node.source else ()
        for producer, _ in sorted(set(node.inputs).difference(before)) if node else ():
            if (source := plan.node(producer).source) is not None and source.is_mutable:
                return f"{short_name(producer)} may be changed in place, so it matters who reads it and when"
    return None


def _closure(names: Iterable[str], neighbours: Callable[[str], list[str]]) -> set[str]:
    found = set(names)
    queue = list(found)
    for name in queue:
        news = set(neighbours(name)) - found
        found |= news
        queue += news
    return found

"""Raises a model's opset: the result runs and means the same, or it is refused.

onnx's own converter is not used. It changes the meaning of several ops, and drops metadata.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from onnx import GraphProto, ModelProto, NodeProto, checker, inliner

from vizopt.errors import VizoptError
from vizopt.formats.onnx import schemas
from vizopt.formats.onnx.functions import specialized
from vizopt.formats.onnx.op_changes import CHANGES, Obstacle, Respelling
from vizopt.formats.onnx.reader import read_model
from vizopt.formats.onnx.records import domain_of, nested_nodes, op_name, subgraphs, unused
from vizopt.formats.onnx.runtime import abilities, faults, quantized_moves
from vizopt.formats.onnx.writer import write_model
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.types import Type


class _Refusal(Exception):
    def __init__(self, reason: str, since: int) -> None:
        super().__init__(reason)
        self.since = since
        """No opset from this one up to the one that was tried would work."""


def with_opset(graph: Graph, opset: int) -> Graph:
    """The messages hold only stubs of the large weights, so the two graphs share them."""
    schemas.check_opset(opset)
    current = cast(Any, graph.dialect).opset
    if opset == current:
        return graph
    if opset < current and _names_an_opset(graph):
        raise VizoptError(f"{graph.name} has opset {current}, which can be raised but not lowered to {opset}.")
    try:
        return _raised(graph, current, opset)
    except _Refusal as refusal:
        best = _best_below(graph, current, refusal.since)
        advice = f"Opset {best} would work." if best else f"Leave it at opset {current}."
        raise VizoptError(f"{graph.name} cannot be raised to opset {opset}: {refusal}. {advice}") from None


def _names_an_opset(graph: Graph) -> bool:
    """A model without standard ops need not."""
    model = graph.source and graph.source.model
    return not model or any(not domain_of(o) for holder in (model, *model.functions) for o in holder.opset_import)


def _best_below(graph: Graph, current: int, limit: int) -> int | None:
    while limit - 1 > current and limit > schemas.OLDEST_OPSET:
        try:
            _raised(graph, current, limit - 1)
        except _Refusal as refusal:
            limit = refusal.since
        else:
            return limit - 1
    return None


def _raised(graph: Graph, current: int, opset: int) -> Graph:
    if opset > abilities.NEWEST_OPSET:
        raise _Refusal("onnxruntime does not load that yet", abilities.NEWEST_OPSET + 1)
    model, weights = write_model(graph)
    if model.functions:  # how a node is respelled depends on its types and attributes, which each call gives
        model = _inlined(model, graph)
    typed = read_model(model, weights)
    _Raiser(current, opset, set(_names_in(model.graph)), model.ir_version).raise_graph(typed, model.graph)
    for standard in [o for o in model.opset_import if not domain_of(o)] or [model.opset_import.add(domain="")]:
        standard.version = opset
    model.ir_version = max(model.ir_version, schemas.ir_version(opset))
    raised = replace(read_model(model, weights), name=graph.name)
    if current < quantized_moves.FAILS_FROM <= opset and (node := quantized_moves.failing_in_graph(raised)):
        reason = f"onnxruntime's own optimizer would fail at node {node.name!r}, a {node.op} of dequantized int8"
        raise _Refusal(reason, quantized_moves.FAILS_FROM)
    if current < faults.FUSES_TRANSPOSES_FROM <= opset and (node := faults.product_with_ignored_transpose(raised)):
        reason = f"onnxruntime would ignore the Transpose before node {node.name!r}, a MatMul with a vector"
        raise _Refusal(reason, faults.FUSES_TRANSPOSES_FROM)
    return raised


def _inlined(model: ModelProto, graph: Graph) -> ModelProto:
    """onnx's inliner ignores default attributes, so each call first gets a function with its own filled in."""
    generic = {op_name(function): function for function in model.functions}
    holders = [model.graph]
    for holder in holders:
        for node, _ in nested_nodes(holder):
            if (name := op_name(node)) in generic:
                if graph.functions.get(name, graph).dialect is not graph.dialect:  # that of a custom op is new
                    raise _Refusal(f"the function {name!r} has an opset of its own", 0)
                function = specialized(generic[name], node)
                function.name = node.op_type = f"{function.name}_{len(holders)}"
                holders.append(function)
    model.ClearField("functions")
    model.functions.extend(holders[1:])
    opsets = {domain_of(o): o.version for o in model.opset_import} | dict(cast(Any, graph.dialect).opsets)
    for holder in (model, *model.functions):  # the inliner passes over a function whose imports differ
        holder.ClearField("opset_import")
        for domain, version in opsets.items():
            holder.opset_import.add(domain=domain, version=version)
    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, checker.ValidationError) as error:
        raise _Refusal(f"its functions cannot be inlined: {error}", 0) from None


def _names_in(graph: GraphProto) -> Iterator[str]:
    yield from (item.name for item in (*graph.input, *graph.initializer, *graph.value_info))
    yield from (sparse.values.name for sparse in graph.sparse_initializer)
    for node in graph.node:
        yield from (node.name, *node.output)
        for attribute in node.attribute:
            for body in subgraphs(attribute).values():
                yield from _names_in(body)


@dataclass
class _Raiser:
    """Changes the messages that a graph was read from. The graph supplies the types."""

    current: int
    target: int
    taken: set[str]
    ir_version: int

    def fresh(self, wanted: str) -> str:
        self.taken.add(name := unused(wanted, self.taken))
        return name

    def raise_graph(self, graph: Graph, holder: GraphProto) -> None:
        if self.ir_version < 4:  # from version 4 on, a listed initializer could be overridden
            stored = {tensor.name for tensor in holder.initializer}
            for i in reversed([i for i, info in enumerate(holder.input) if info.name in stored]):
                del holder.input[i]
        protos: list[NodeProto] = []
        for node in graph:
            if node.source and isinstance(node.source.proto, NodeProto):
                for body in node.bodies.values():
                    self.raise_graph(body, body.source.proto)
                protos += self._raise_node(node, [graph.type_of(ref) for ref in node.inputs], holder)
        if len(protos) > len(holder.node):
            holder.ClearField("node")
            holder.node.extend(protos)

    def _raise_node(self, node: Node, types: Sequence[Type], holder: GraphProto) -> list[NodeProto]:
        proto = node.source.proto
        if domain_of(proto):
            return [proto]
        protos = self._respelled(Respelling(proto, node, types, holder, self.target, self.fresh), self.current)
        if schemas.version(proto.op_type, self.target) != schemas.version(node.op, self.current):
            self._check_form(node)
        elif schemas.schema(node.op, self.current) is None and self.target >= 10 > self.current:
            raise _Refusal(f"node {node.name!r} is the nonstandard {node.op}, which opset 10 may lack", 10)
        self._check_kernel(node, types)
        return protos

    def _respelled(self, edit: Respelling, current: int) -> list[NodeProto]:
        """The node and those that it needs, each taken through every later version of its op."""
        before: list[NodeProto] = []
        after: list[NodeProto] = []
        if current < 6:
            edit.take("consumed_inputs")  # a hint about memory
        for opset in range(current + 1, self.target + 1):
            if change := CHANGES.get((edit.proto.op_type, opset)):
                try:
                    change(edit)
                except Obstacle as obstacle:
                    raise _Refusal(f"node {edit.node.name!r} {obstacle}", opset) from None
                except (AttributeError, LookupError, TypeError, ValueError):
                    raise _Refusal(f"node {edit.node.name!r} is not a valid {edit.node.op}", opset) from None
                for added, protos in ((edit.before, before), (edit.after, after)):
                    while added:
                        protos += self._respelled(replace(edit, proto=added.pop(0), before=[], after=[]), opset)
        return [*before, edit.proto, *after]

    def _check_form(self, node: Node) -> None:
        proto = node.source.proto
        found = schemas.schema(proto.op_type, self.target)
        attributes = {attribute.name for attribute in proto.attribute}
        required = {name for name, attribute in found.attributes.items() if attribute.required}
        if not (required <= attributes <= set(found.attributes) and len(proto.input) <= found.max_input):
            raise _Refusal(f"node {node.name!r} is in a form that a later {proto.op_type} lacks", found.since_version)

    def _check_kernel(self, node: Node, types: Sequence[Type]) -> None:
        """What did not run before need not run afterwards."""
        op, position = node.source.proto.op_type, abilities.data_position(node.op)
        dtype = types[position].dtype if position < len(types) else None
        if abilities.is_implemented(node.op, self.current) and not abilities.is_implemented(op, self.target):
            raise _Refusal(f"onnxruntime has no {op} in that opset, for node {node.name!r}", self.target)
        for takes in (abilities.is_allowed, abilities.is_runnable):
            if dtype and takes(node.op, self.current, dtype) and not takes(op, self.target, dtype):
                raise _Refusal(f"a later {op} does not take the {dtype} of node {node.name!r}", self.target)

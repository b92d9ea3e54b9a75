"""What a loaded node and a loaded graph remember of their file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from vizopt.ir.node import Node, Ref

_HOLD_MESSAGES = {code for name, code in AttributeProto.AttributeType.items() if "TENSOR" in name or "GRAPH" in name}


@dataclass(frozen=True, eq=False, slots=True)
class NodeRecord:
    """A node's `source`."""

    proto: Any
    """A NodeProto, an initializer, or None for an input that has none."""
    declared: Mapping[str, ValueInfoProto]
    """The types that its graph declares, by value name."""


@dataclass(frozen=True, eq=False)
class GraphRecord:
    """The `source` of a graph, a subgraph or a function."""

    model: ModelProto
    proto: Any
    """A GraphProto or a FunctionProto."""
    nodes: Mapping[str, Node]
    """As they were loaded."""
    values: Mapping[str, Ref]
    """The file's name for each value that is made here."""
    outputs: Mapping[str, str]
    """The value name behind each key of `Graph.outputs`. They differ where one value is listed twice."""


@dataclass(frozen=True, repr=False)
class Reference:
    """In a function, an attribute whose value each call gives."""

    name: str

    def __repr__(self) -> str:
        return f"@{self.name}"


def domain_of(proto: Any) -> str:
    """The standard domain has two names."""
    return "" if proto.domain == "ai.onnx" else proto.domain


def op_name(proto: Any) -> str:
    """ "Relu" or "com.microsoft.Gelu", for a node and for the function that it calls alike."""
    name = proto.op_type if isinstance(proto, NodeProto) else proto.name
    if proto.domain and domain_of(proto):
        name = f"{proto.domain}.{name}"
    return f"{name}:{proto.overload}" if proto.overload else name


def unused(name: str, *taken: Any) -> str:
    """`name`, with a number if any of the collections holds it."""
    candidate, number = name, 0
    while any(candidate in names for names in taken):
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def subgraphs(attribute: AttributeProto) -> dict[str, Any]:
    """The graphs in an attribute, by their keys in `Node.bodies`."""
    if attribute.HasField("g"):
        return {attribute.name: attribute.g}
    return {f"{attribute.name}[{i}]": graph for i, graph in enumerate(attribute.graphs)}


def nested_nodes(holder: Any, depth: int = 0) -> Iterator[tuple[NodeProto, int]]:
    """The nodes of a graph or function and of its subgraphs, each with its depth."""
    for node in holder.node:
        yield node, depth
        for attribute in node.attribute:
            if attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                for graph in subgraphs(attribute).values():
                    yield from nested_nodes(graph, depth + 1)


def graphs_in(model: ModelProto) -> Iterator[tuple[Any, list[AttributeProto]]]:
    """Every graph, subgraph and function, also those for training, with its attributes that hold messages."""
    pending = [model.graph, *model.functions]
    pending += [graph for info in model.training_info for graph in (info.initialization, info.algorithm)]
    for holder in pending:
        lists = chain([getattr(holder, "attribute_proto", ())], (node.attribute for node in holder.node))
        attributes = [each for listed in lists if listed for each in listed[:] if each.type in _HOLD_MESSAGES]
        yield holder, attributes
        pending += [graph for attribute in attributes for graph in subgraphs(attribute).values()]


def tensors_in(model: ModelProto, *, dense_only: bool = False) -> Iterator[TensorProto]:
    for holder, attributes in graphs_in(model):
        yield from getattr(holder, "initializer", ())
        sparse = list(getattr(holder, "sparse_initializer", ()))
        for attribute in attributes:
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
            sparse += [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
        for tensor in () if dense_only else sparse:
            yield from (tensor.values, tensor.indices)


def has_references(node: Node) -> bool:
    return Reference in map(type, node.attrs.values())

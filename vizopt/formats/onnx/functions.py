"""Calls of a model's local functions."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, cast

from onnx import FunctionProto, NodeProto

from vizopt.formats.onnx.inference import as_called, results_of
from vizopt.formats.onnx.records import has_references, nested_nodes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.types import UNKNOWN, Type

if TYPE_CHECKING:
    from vizopt.formats.onnx.dialect import OnnxDialect


def is_generic(name: str, dialect: OnnxDialect) -> bool:
    """Does the function take attributes from its calls?"""
    if name not in dialect.memo:
        dialect.memo[name] = any(map(has_references, dialect.functions[name].walk()))
    return dialect.memo[name]


def is_inlinable(call: Node, dialect: OnnxDialect) -> bool:
    """Does the call pass every input and take every output, of a function in the caller's opsets?"""
    function = dialect.functions[call.op]
    passes_all = len(call.inputs) == len(function.inputs) and all(ref.node for ref in call.inputs)
    return passes_all and call.ports == len(function.outputs) and function.dialect is dialect and not call.bodies


def bound(call: Node, dialect: OnnxDialect) -> Graph:
    """The function as this call sees it: with its attributes, and without the inputs that it leaves out."""
    function = dialect.functions[call.op]
    scope = function.source
    passed = {name for name, ref in zip(scope.proto.input, call.inputs) if ref.node}
    omitted = frozenset(scope.proto.input) - passed
    if not omitted and not is_generic(call.op, dialect):
        return function
    key = call.op, omitted, tuple(a.SerializeToString() for a in call.source.proto.attribute)
    if key not in dialect.memo:
        proto = specialized(scope.proto, call.source.proto, omitted)
        dialect.memo[key] = dialect.read_function(proto, scope.model, cast("OnnxDialect", function.dialect))
    return dialect.memo[key]


def specialized(function: FunctionProto, call: NodeProto, omitted: Container[str] = ()) -> FunctionProto:
    """A copy with the call's attributes, or their defaults, in place of the references."""
    proto = FunctionProto()
    proto.CopyFrom(function)
    values = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    for node, _ in list(nested_nodes(proto)):
        node.input[:] = ["" if name in omitted else name for name in node.input]
        _bind_attributes(node, values)
    return proto


def _bind_attributes(node: Any, values: dict[str, Any]) -> None:
    """A reference to an attribute that the call omits leaves the op's default."""
    for i, attribute in reversed(list(enumerate(node.attribute))):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in values:
            attribute.CopyFrom(values[reference])
            attribute.name = name
        elif reference:
            del node.attribute[i]


def as_called_by(call: Node, types: Sequence[Type], dialect: OnnxDialect) -> Graph | None:
    """The function, inferred for this call's attributes and arguments."""
    return None if call.bodies or has_references(call) else as_called(bound(call, dialect), types, dialect.memo)


def call_types(call: Node, types: Sequence[Type], dialect: OnnxDialect) -> tuple[Type, ...]:
    function = as_called_by(call, types, dialect)
    return (*(results_of(function, types) if function else ()), *[UNKNOWN] * call.ports)[: call.ports]

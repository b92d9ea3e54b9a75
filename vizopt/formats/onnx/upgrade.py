"""Raises a model's opset."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from onnx import ModelProto, NodeProto, checker, helper, inliner, numpy_helper, shape_inference, version_converter

from vizopt import ops
from vizopt.errors import VizoptError
from vizopt.formats.onnx import schemas
from vizopt.formats.onnx.functions import specialized
from vizopt.formats.onnx.reader import read_model
from vizopt.formats.onnx.records import domain_of, nested_nodes, op_name
from vizopt.formats.onnx.writer import write_model
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node

_FAILURES = (
    RuntimeError, ValueError, version_converter.ConvertError, checker.ValidationError,
    shape_inference.InferenceError,
)  # fmt: skip


def with_opset(graph: Graph, opset: int) -> Graph:
    """The converter sees only stubs of the large weights, so the two graphs share them."""
    schemas.check_opset(opset)
    current = cast(Any, graph.dialect).opset
    if opset == current:
        return graph
    if opset < current:
        raise VizoptError(f"{graph.name} has opset {current}, which can be raised but not lowered to {opset}.")
    model, weights = write_model(graph)
    if current < 13 <= opset:
        _mark_last_axes(model, graph)
    try:
        flat = _inlined(model) if model.functions else model  # the converter does not convert functions
        converted = version_converter.convert_version(flat, opset)
    except _FAILURES as error:
        raise VizoptError(f"{graph.name} cannot be converted from opset {current} to {opset}: {error}") from None
    _adopt(model, converted, opset)
    if current < 11 <= opset:
        _mend_opset_11(read_model(model, weights), current)
    return replace(read_model(model, weights), name=graph.name)


def _inlined(model: ModelProto) -> ModelProto:
    """onnx's inliner ignores default attributes, so each call first gets a function with its own filled in."""
    generic = {op_name(function): function for function in model.functions}
    holders = [model.graph]
    for holder in holders:
        for node, _ in nested_nodes(holder):
            if op_name(node) in generic:
                function = specialized(generic[op_name(node)], node)
                function.name = node.op_type = f"{function.name}_{len(holders)}"
                holders.append(function)
    model.ClearField("functions")
    model.functions.extend(holders[1:])
    return inliner.inline_local_functions(model)


def _mark_last_axes(model: ModelProto, graph: Graph) -> None:
    """Unless it sees that a Softmax is over the last axis, the converter wraps it in Flatten and Reshape."""
    written = [node for node in graph if node.op in ("Softmax", "LogSoftmax")]
    protos = [p for p in model.graph.node if p.op_type in ("Softmax", "LogSoftmax") and not domain_of(p)]
    for node, proto in zip(written, protos):
        rank = node.types[0].rank
        if node.kind is not ops.Opaque and rank and node.params["axis"] == rank - 1:
            proto.ClearField("attribute")
            proto.attribute.append(helper.make_attribute("axis", -1))


def _mend_opset_11(graph: Graph, old_opset: int) -> None:
    """Changes the messages that `graph` was read from, where the converter left them invalid or meaning otherwise."""
    for node in graph:
        for body in node.bodies.values():
            _mend_opset_11(body, old_opset)
        if node.op in ("Clip", "Pad"):
            _set_attributes(node.source.proto, value=None)
            for ref in node.inputs[1 if node.op == "Clip" else 2 :]:
                if ref.node:
                    _retype(graph.nodes[ref.node], graph.type_of(node.inputs[0]).dtype)
        elif node.op == "Resize":
            _set_attributes(node.source.proto, coordinate_transformation_mode="asymmetric")
            if node.attrs.get("mode", "nearest") == "nearest":
                _set_attributes(node.source.proto, nearest_mode=_rounding(node, graph) if old_opset == 10 else "floor")


def _set_attributes(proto: Any, **values: Any) -> None:
    """None removes one."""
    for i in reversed(range(len(proto.attribute))):
        if proto.attribute[i].name in values:
            del proto.attribute[i]
    proto.attribute.extend(helper.make_attribute(*item) for item in values.items() if item[1] is not None)


def _retype(constant: Node, dtype: str | None) -> None:
    """An attribute that became an input is a float32, whatever the op works on."""
    if dtype in ("float16", "float64"):
        proto = constant.source.proto
        tensor = proto.attribute[0].t if isinstance(proto, NodeProto) else proto
        with np.errstate(over="ignore"):
            tensor.CopyFrom(numpy_helper.from_array(constant.params["tensor"].array.astype(dtype), tensor.name))


def _rounding(resize: Node, graph: Graph) -> str:
    """In opset 10, a place is rounded up on an axis that shrinks and down on one that grows."""
    scales = graph.type_of(resize.inputs[2]).value
    if scales is None or scales.array.min() < 1 < scales.array.max():
        raise VizoptError(
            f"The opset cannot be raised from 10: node {resize.name!r} may shrink one axis and enlarge another, "
            "which a later Resize rounds differently."
        )
    return "ceil" if scales.array.min() < 1 else "floor"


def _adopt(model: ModelProto, converted: ModelProto, opset: int) -> None:
    """Takes the converted nodes, and keeps the declarations and the metadata, which the converter alters."""
    stored = {tensor.name for tensor in model.graph.initializer}
    if model.ir_version < 4:  # from version 4 on, a listed initializer could be overridden
        for i in reversed(range(len(model.graph.input))):
            if model.graph.input[i].name in stored:
                del model.graph.input[i]
    model.graph.ClearField("node")
    model.graph.node.extend(converted.graph.node)
    model.graph.initializer.extend(t for t in converted.graph.initializer if t.name not in stored)
    model.ClearField("functions")
    model.ClearField("opset_import")
    model.opset_import.extend(converted.opset_import)
    model.ir_version = max(model.ir_version, schemas.ir_version(opset))

"""Graphs that onnxruntime's own optimizer gets wrong. It is on by default."""

from collections.abc import Callable

from vizopt import ops
from vizopt.engine.plan import Plan
from vizopt.formats.onnx.runtime import quantized_moves
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.ir.types import Type

FUSES_TRANSPOSES_FROM = 9
"""An opset."""
_PADDING = ("AveragePool", "Conv", "MaxPool")


def objection(plan: Plan, opset: int) -> str | None:
    if opset >= quantized_moves.FAILS_FROM and (move := quantized_moves.failing_in_plan(plan)):
        return f"onnxruntime's own optimizer would fail at a {move.op} of dequantized int8"
    for node in filter(None, plan.changes.values()):
        if node.kind is ops.MatMul and _multiplies_a_transpose_by_a_vector(node, plan.node, plan.type_of):
            return "onnxruntime would fuse a Transpose into a MatMul with a vector, and then ignore it"
        if node.kind is ops.Forward and _outputs_what_is_padded(plan, node):
            return "onnxruntime would fuse a Pad and drop an Identity beside it, and then miss their operand"
        if quantized_moves.quantizes_an_output(plan, node):
            return "onnxruntime would quantize an output that is moved and then quantized"
    return None


def product_with_ignored_transpose(graph: Graph) -> Node | None:
    products = ((scope, node) for _, scope in graph.scopes() for node in scope if node.kind is ops.MatMul)
    return next((n for g, n in products if _multiplies_a_transpose_by_a_vector(n, g.__getitem__, g.type_of)), None)


def _multiplies_a_transpose_by_a_vector(
    product: Node, node_of: Callable[[str], Node], type_of: Callable[[Ref], Type]
) -> bool:
    has_vector = any(type_of(ref).rank == 1 for ref in product.inputs)
    return has_vector and any(node_of(name).kind is ops.Transpose for name, _ in product.inputs)


def _outputs_what_is_padded(plan: Plan, forward: Node) -> bool:
    workspace, source = plan.workspace, forward.inputs[0].node
    if forward.name not in workspace.outputs or plan.node(source).kind.is_source:
        return False
    if workspace.nodes[forward.name].op == "Identity":  # it came with the model
        return False
    pads = [user for user in workspace.users(source) if workspace.nodes[user].op == "Pad"]
    return any(workspace.nodes[user].op in _PADDING for pad in pads for user in workspace.users(pad))

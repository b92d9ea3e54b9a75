"""Graphs that onnxruntime's own optimizer gets wrong. It is on by default."""

from vizopt import ops
from vizopt.engine.plan import Plan
from vizopt.formats.onnx.runtime import quantized_moves
from vizopt.ir.node import Node

_PADDING = ("AveragePool", "Conv", "MaxPool")


def objection(plan: Plan, opset: int) -> str | None:
    if opset >= quantized_moves.FAILS_FROM and (move := quantized_moves.failing_in_plan(plan)):
        return f"onnxruntime's own optimizer would fail at a {move.op} of dequantized int8"
    for node in filter(None, plan.changes.values()):
        if node.kind is ops.MatMul and _multiplies_a_transpose_by_a_vector(plan, node):
            return "onnxruntime would fuse a Transpose into a MatMul with a vector, and then ignore it"
        if node.kind is ops.Forward and _outputs_what_is_padded(plan, node):
            return "onnxruntime would fuse a Pad and drop an Identity beside it, and then miss their operand"
        if quantized_moves.quantizes_an_output(plan, node):
            return "onnxruntime would quantize an output that is moved and then quantized"
    return None


def _multiplies_a_transpose_by_a_vector(plan: Plan, product: Node) -> bool:
    has_vector = any(plan.type_of(ref).rank == 1 for ref in product.inputs)
    return has_vector and any(plan.node(name).kind is ops.Transpose for name, _ in product.inputs)


def _outputs_what_is_padded(plan: Plan, forward: Node) -> bool:
    workspace, source = plan.workspace, forward.inputs[0].node
    if forward.name not in workspace.outputs or plan.node(source).kind.is_source:
        return False
    if workspace.nodes[forward.name].op == "Identity":  # it came with the model
        return False
    pads = [user for user in workspace.users(source) if workspace.nodes[user].op == "Pad"]
    return any(workspace.nodes[user].op in _PADDING for pad in pads for user in workspace.users(pad))

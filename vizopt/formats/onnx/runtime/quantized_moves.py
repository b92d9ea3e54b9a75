"""Two faults of onnxruntime's own optimizer, which quantizes the other side of an op that only moves quantized data.

Going down, it adds a QuantizeLinear behind a move of dequantized int8, and then turns the pair into uint8. From opset
21 on it forgets an attribute as it does so, and refuses the model. Going up, it quantizes the operand of a move, even
if that is an output.
"""

from collections.abc import Callable, Container, Iterable

from vizopt.engine.plan import Plan
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.ir.types import Type

FAILS_FROM = 21
_MOVES = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_LONGEST = 8
_HANDING_ON = (*_MOVES, "Dropout", "Forward", "Identity")


def _moves_int8(node: Node, node_named: Callable[[str], Node], type_of: Callable[[Ref], Type]) -> bool:
    if node.op not in _MOVES:
        return False
    while node.op in _HANDING_ON and node.inputs and node.inputs[0].node:
        node = node_named(node.inputs[0].node)
    if node.op != "DequantizeLinear" or len(node.inputs) != 3:
        return False
    data, scale, zero = map(type_of, node.inputs)
    return zero.dtype == "int8" and data.value is None and scale.value is not None and scale.value.size == 1


def _ends_as_floats(name: str, readers: Callable[[str], Iterable[Node]], outputs: Container[str]) -> bool:
    """Does what this node gives reach an output or another op, and no QuantizeLinear?"""
    queue = [name]
    for current in queue:
        users = list(readers(current))
        if all(user.op != "QuantizeLinear" for user in users):
            if current in outputs or any(user.op not in _HANDING_ON for user in users):
                return True
            queue += [user.name for user in users]
    return False


def failing_in_graph(graph: Graph) -> Node | None:
    """An op on which it fails, here or in a subgraph."""
    readers: dict[str, list[Node]] = {name: [] for name in ("", *graph.nodes)}
    for node in graph:
        for name, _ in node.inputs:
            readers[name].append(node)
    outputs = graph.roots
    moves = (node for node in graph if _moves_int8(node, graph.nodes.__getitem__, graph.type_of))
    own = next((node for node in moves if _ends_as_floats(node.name, readers.__getitem__, outputs)), None)
    return own or next(filter(None, (failing_in_graph(body) for node in graph for body in node.bodies.values())), None)


def failing_in_plan(plan: Plan) -> Node | None:
    """A new or rewired op on which it would fail."""
    moves = (node for node in plan.changes.values() if node and _moves_int8(node, plan.node, plan.type_of))
    return next((node for node in moves if _ends_as_floats(node.name, plan.users, plan.workspace.outputs)), None)


def quantizes_an_output(plan: Plan, node: Node) -> bool:
    """Is this node part of a path from an output, through moves, to a QuantizeLinear?"""
    for _ in range(_LONGEST):
        if node.name in plan.workspace.outputs and not node.kind.is_source and _is_moved_to_quantize(plan, node):
            return True
        if node.op not in (*_MOVES, "QuantizeLinear") or not (node.inputs and node.inputs[0].node):
            break
        node = plan.node(node.inputs[0].node)
    return False


def _is_moved_to_quantize(plan: Plan, node: Node) -> bool:
    moves = [user for user in plan.users(node.name) if user.op in _MOVES]
    for move in moves:
        users = plan.users(move.name)
        if any(user.op == "QuantizeLinear" for user in users):
            return True
        moves += [user for user in users if user.op in _MOVES and len(moves) < _LONGEST]
    return False

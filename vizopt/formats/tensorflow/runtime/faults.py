"""Graphs that TensorFlow refuses or gets wrong, although it runs each op in them.

Most of them trip Grappler, its own optimizer.
"""

from collections import Counter

import numpy as np

from vizopt import ops
from vizopt.engine.plan import Plan
from vizopt.engine.value import short_name
from vizopt.ir import dims, dtypes
from vizopt.ir.node import Node

_FUSED_AWAY = ("Mul", "Sigmoid", "Softplus", "Tanh")
"""Grappler fuses these with their readers into an activation, even if the caller fetches them."""
_RELUS = ("Relu", "Relu6")
_LAYERS = (ops.Conv, ops.MatMul, ops.BatchNorm, ops.Call, ops.If)
"""Or what may end in one."""
_EXTREMES = (ops.ArgMax, ops.ArgMin, ops.MaxPool, ops.ReduceMax, ops.ReduceMin)
_SUMS = (ops.ReduceSum, ops.ReduceMean, ops.ReduceL2, ops.CumSum)
_SHORT_SUM = 64
_NEARBY = 16


def objection(plan: Plan, *, is_compiled: bool) -> str | None:
    """`is_compiled` says that XLA compiles the function that is being rewritten."""
    old = plan.workspace.nodes
    for name, node in plan.changes.items():
        if node is None:
            continue
        if fetched := _fused_away(plan, node):
            return f"TensorFlow might fuse the output {short_name(fetched)} into its reader, and then not find it"
        if node.kind is ops.Opaque and (name not in old or old[name].kind is not ops.Opaque):
            return f"TensorFlow might then see that the operands of {short_name(name)} do not fit, and refuse the graph"
        if _repeats_a_branch_value(plan, node) or _maximizes_a_later_output(plan, node):
            return f"TensorFlow would simplify {short_name(name)}, and then read the wrong output of a node above it"
        if node.kind is ops.Mul and _scales_a_convolution_hugely(plan, node):
            return "TensorFlow would fold so large a factor into the convolution's weights, which may overflow"
        if node.source is not None or (name in old and old[name].attrs is node.attrs):
            continue  # it is only copied, or reads other nodes
        if node.op in _RELUS and _hides_nan(plan, node):
            return f"TensorFlow would fuse a {node.op} into the layer before it, and make 0 of a NaN"
        if node.kind in _SUMS and _is_long_half_sum(plan, node):
            return "TensorFlow's sum of many 16-bit floats depends on how they are laid out"
        if is_compiled and node.op == "Conv2DBackpropInput" and plan.type_of(node.inputs[0]).size != 4:
            return "XLA compiles this function, and needs all four sizes of a transposed convolution's result"
    return None


def _fused_away(plan: Plan, node: Node) -> str | None:
    """An output, this node or an operand, that could be fused away after the plan and could not before."""
    workspace = plan.workspace
    if workspace.is_nested:
        return None
    for name in (node.name, *(producer for producer, _ in node.inputs)):
        if name in workspace.outputs and (op := plan.node(name).op) in _FUSED_AWAY:
            had_readers = name in workspace.readers
            if (had_readers or name != node.name) and not (had_readers and workspace.nodes[name].op == op):
                return name
    return None


def _maximizes_a_later_output(plan: Plan, node: Node) -> bool:
    """Grappler moves a maximum above a monotone function, and then reads output 0 whichever the function read."""
    if node.kind in _EXTREMES:
        function = plan.node(node.inputs[0].node)
    elif node.kind.elementwise and len(node.operands) == 1:
        function = node
    else:
        return False
    if not function.kind.elementwise or function.kind.passes_through or len(function.operands) != 1:
        return False
    name, port = function.inputs[0]
    if not port and not (plan.workspace.is_nested and plan.node(name).kind is ops.Input):
        return False
    return node is not function or any(plan.node(u).kind in _EXTREMES for u in plan.workspace.users(node.name))


def _repeats_a_branch_value(plan: Plan, total: Node) -> bool:
    """Grappler joins nested sums, and makes 2 * x of x + x. If x is a Switch's, it ties the 2 to the wrong branch.

    The argument of a function may become a Switch, when an If is lowered.
    """
    workspace = plan.workspace
    if total.kind is not ops.Add or not (workspace.is_nested or workspace.upstream):
        return False
    wholes = [total]
    for whole in wholes:
        if len(wholes) < _NEARBY:
            users = map(plan.node, workspace.users(whole.name)[:_NEARBY])
            wholes += [user for user in users if user.kind is ops.Add]
        terms = list(whole.args)
        for name, _ in terms:
            if plan.node(name).kind is ops.Add and len(terms) < 4 * _NEARBY:
                terms += plan.node(name).args
        repeated = [plan.node(name).kind for (name, _), count in Counter(terms).items() if count > 1]
        if ops.Switch in repeated or (workspace.is_nested and ops.Input in repeated):
            return True
    return False


def _scales_a_convolution_hugely(plan: Plan, product: Node) -> bool:
    if not any(plan.node(name).kind is ops.Conv for name, _ in product.inputs):
        return False
    factors = [tensor.array for ref in product.inputs if (tensor := plan.type_of(ref).value) and tensor.size]
    return any(not np.isfinite(ops.Square.compute([abs(factor).max()], {})).all() for factor in factors)


def _hides_nan(plan: Plan, relu: Node) -> bool:
    """Does the plan bring in a Relu, where there was none, that may come to stand next to a layer?"""
    workspace, operand = plan.workspace, relu.inputs[0].node
    is_moved = not plan.root.kind.elementwise or plan.root.op == relu.op
    had_one = any(workspace.nodes[user].op in _RELUS for user in workspace.users(operand)[:_NEARBY])
    if is_moved or had_one or relu.types[0].dtype not in dtypes.FLOATS:
        return False
    above = [operand]
    for name in above:
        node = plan.node(name)
        if node.kind in _LAYERS or (node.kind is ops.Input and workspace.is_nested):
            return True
        if len(above) < _NEARBY:
            above += [producer for producer, _ in node.args if plan.node(producer).kind is not ops.Const]
    return False


def _is_long_half_sum(plan: Plan, total: Node) -> bool:
    """Down a column it adds in 16 bits, where 2048 + 1 is 2048. Along a row it does better."""
    x = plan.type_of(total.args[0])
    if x.dtype not in dtypes.HALVES:
        return False
    axes = total.params.get("axes", (total.params.get("axis"),))
    return x.shape is None or not dims.at_least(_SHORT_SUM, dims.product([x.shape[axis] for axis in axes]))

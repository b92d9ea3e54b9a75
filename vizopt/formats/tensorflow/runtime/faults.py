"""Graphs that TensorFlow refuses or gets wrong, although it runs each op in them.

Most of them trip Grappler, its own optimizer.
"""

from collections import Counter
from weakref import WeakKeyDictionary

import numpy as np

from vizopt import ops
from vizopt.engine.plan import Plan
from vizopt.ir import dims, dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.names import short_name
from vizopt.ir.node import Node, Ref

_FUSED_AWAY = ("Mul", "Sigmoid", "Softplus", "Tanh")
"""Grappler fuses these with their readers into an activation, even if the caller fetches them."""
_RELUS = ("Relu", "Relu6")
_LAYERS = (ops.Conv, ops.MatMul, ops.BatchNorm, ops.Call, ops.If)
"""Or what may end in one."""
_EXTREMES = (ops.ArgMax, ops.ArgMin, ops.MaxPool, ops.ReduceMax, ops.ReduceMin)
_FIRSTS = frozenset({ops.Conv, ops.Sub, ops.Bitcast})
_SECONDS = frozenset({*_EXTREMES, ops.Mul, ops.Square, ops.Bitcast})
_CHOICES = ("Case", "If", "StatelessCase", "StatelessIf")
_SQUARED_DIFFERENCES = dtypes.FLOATS | {"int32", "int64"}
_SUMS = (ops.ReduceSum, ops.ReduceMean, ops.ReduceL2, ops.CumSum)
_SHORT_SUM = 64
_NEARBY = 16
_FUSES_AN_OUTPUT = "TensorFlow might fuse the output {} into its reader, and then not find it"
_NEEDS_READERS: WeakKeyDictionary[Graph, bool] = WeakKeyDictionary()


def objection(plan: Plan, *, is_compiled: bool) -> str | None:
    """`is_compiled` says that XLA compiles the function that is being rewritten."""
    workspace, old = plan.workspace, plan.workspace.nodes
    may_branch = workspace.is_nested or bool(workspace.upstream)
    for name, node in plan.changes.items():
        if node is None:
            continue
        if fetched := _fused_away(plan, node):
            return _FUSES_AN_OUTPUT.format(short_name(fetched))
        if node.kind is ops.Opaque and (name not in old or old[name].kind is not ops.Opaque):
            return f"TensorFlow might then see that the operands of {short_name(name)} do not fit, and refuse the graph"
        if (node.op in _CHOICES and _repeats_an_argument(plan, node)) or (
            may_branch and _repeats_a_branch_value(plan, node)
        ):
            return f"TensorFlow might simplify a sum at {short_name(name)}, and then take the wrong branch"
        if plan.root.kind is ops.Call and any(plan.node(each).op == "Merge" for each in _new_controls(plan, node)):
            return "TensorFlow skips the branch whose value this function ignores, but its nodes would wait for it"
        for first, second in _neighbours(plan, node):
            if reason := _bad_pair(plan, first, second):
                return reason
        if node.source is not None or (name in old and old[name].attrs is node.attrs):
            continue  # it is only copied, or reads other nodes
        if node.op in _RELUS and _hides_nan(plan, node):
            return f"TensorFlow would fuse a {node.op} into the layer before it, and make 0 of a NaN"
        if node.kind in _SUMS and _is_long_half_sum(plan, node):
            return "TensorFlow's sum of many 16-bit floats depends on how they are laid out"
        if is_compiled and node.op == "Conv2DBackpropInput" and plan.type_of(node.inputs[0]).size != 4:
            return "XLA compiles this function, and needs all four sizes of a transposed convolution's result"
    return _last_other_reader(plan) if _may_need_readers(workspace.graph) else None


def _may_need_readers(graph: Graph) -> bool:
    """Few graphs do, and the others need not work out what each plan leaves dead."""
    if graph not in _NEEDS_READERS:
        _NEEDS_READERS[graph] = any(map(_starts_a_bad_fusion, graph))
    return _NEEDS_READERS[graph]


def _starts_a_bad_fusion(node: Node) -> bool:
    return node.op == "Softplus" or (node.kind is ops.Sub and node.types[0].dtype not in _SQUARED_DIFFERENCES)


def _last_other_reader(plan: Plan) -> str | None:
    """Grappler fuses a node only into its sole reader, so a second one may be all that keeps a graph running."""
    workspace, doomed = plan.workspace, {node.name for node in plan.doomed()}
    gone = (workspace.nodes[name] for name in (*plan.changes, *doomed) if name in workspace.nodes)
    for name in dict.fromkeys(name for node in gone for name, _ in node.inputs):
        if name in doomed or not _starts_a_bad_fusion(first := plan.node(name)) or len(workspace.users(name)) < 2:
            continue
        match [user for user in plan.users(name) if user.name not in doomed]:
            case [second] if first.kind is ops.Sub and (reason := _bad_pair(plan, first, second)):
                return reason
            case [second] if first.op == "Softplus" and second.op == "Tanh" and _is_fetched_and_read(plan, second):
                return _FUSES_AN_OUTPUT.format(short_name(second.name))
    return None


def _is_fetched_and_read(plan: Plan, node: Node) -> bool:
    return not plan.workspace.is_nested and node.name in plan.workspace.outputs and bool(plan.users(node.name))


def _fused_away(plan: Plan, node: Node) -> str | None:
    """An output, this node or an operand, that could be fused away after the plan and could not before."""
    workspace = plan.workspace
    if workspace.is_nested:
        return None
    is_freed = not node.controls and node.name in workspace.nodes and bool(workspace.nodes[node.name].controls)
    for name, _ in ((node.name, 0), *node.inputs):
        if name in workspace.outputs and (op := plan.node(name).op) in _FUSED_AWAY:
            had_readers = name in workspace.readers
            could_be_fused = had_readers and workspace.nodes[name].op == op and not is_freed
            if (had_readers or name != node.name) and not could_be_fused:
                return name
    return None


def _neighbours(plan: Plan, node: Node) -> list[tuple[Node, Node]]:
    """A changed node with those of its operands and readers with which it may make a bad pair."""
    kind, pairs = node.kind, []
    for name, _ in node.inputs[:2]:
        if (first := plan.node(name)).kind is ops.Bitcast or kind in _SECONDS:
            pairs.append((first, node))
    if kind in _FIRSTS or (kind.elementwise and _is_function_of_a_later_output(plan, node)):
        users = map(plan.node, plan.workspace.users(node.name)[:_NEARBY])
        pairs += [(node, user) for user in users if user.kind in _SECONDS or kind is ops.Bitcast]
    return pairs


def _bad_pair(plan: Plan, first: Node, second: Node) -> str | None:
    """What Grappler gets wrong if `second` reads `first`."""
    if second.kind in _EXTREMES and _is_function_of_a_later_output(plan, first):
        return f"TensorFlow would move the {second.op} above the {first.op}, and then read the wrong output there"
    if first.kind is ops.Conv and second.kind is ops.Mul and _has_huge_constant(plan, second):
        return "TensorFlow would fold so large a factor into the convolution's weights, which may overflow"
    if first.kind is ops.Sub and second.kind is ops.Square and second.types[0].dtype not in _SQUARED_DIFFERENCES:
        return f"TensorFlow would fuse a SquaredDifference, which it lacks for {second.types[0].dtype}"
    if ops.Bitcast in (first.kind, second.kind) and any(_is_second_bitcast(plan, each) for each in (first, second)):
        return "TensorFlow would merge two Bitcasts into one of another shape"
    return None


def _is_function_of_a_later_output(plan: Plan, function: Node) -> bool:
    """The argument of a function may become the later output of a Switch, when an If is lowered."""
    if not function.kind.elementwise or function.kind.passes_through or len(function.operands) != 1:
        return False
    name, port = function.inputs[0]
    return port > 0 or (plan.workspace.is_nested and plan.node(name).kind is ops.Input)


def _has_huge_constant(plan: Plan, product: Node) -> bool:
    factors = [tensor.array for ref in product.inputs if (tensor := plan.type_of(ref).value) and tensor.size]
    return any(not np.isfinite(ops.Square.compute([abs(factor).max()], {})).all() for factor in factors)


def _is_second_bitcast(plan: Plan, node: Node) -> bool:
    """Of two that each change the rank."""
    if node.kind is not ops.Bitcast or (first := plan.node(node.inputs[0].node)).kind is not ops.Bitcast:
        return False
    return len({plan.type_of(first.inputs[0]).rank, first.types[0].rank, node.types[0].rank}) == 3


def _new_controls(plan: Plan, node: Node) -> set[str]:
    old = plan.workspace.nodes.get(node.name)
    return set(node.controls).difference(plan.root.controls, old.controls if old else ())


def _repeats_an_argument(plan: Plan, node: Node) -> bool:
    """Two equal arguments become one Switch, and a branch may add them."""
    old = plan.workspace.nodes.get(node.name)
    return old is not None and len(set(node.inputs[1:])) < len(set(old.inputs[1:]))


def _terms(plan: Plan, node: Node) -> tuple[Ref, ...]:
    """Grappler makes sums of differences and negations too, and looks through ops that do nothing."""
    if node.kind.reshapes or node.kind is ops.BroadcastTo:
        return node.args[:1] if plan.type_of(node.args[0]).shape == node.types[0].shape else ()
    return node.args if node.kind in (ops.Add, ops.Sub, ops.Neg) or node.kind.passes_through else ()


def _repeats_a_branch_value(plan: Plan, node: Node) -> bool:
    """Grappler joins nested sums, and makes 2 * x of x + x. If x is a Switch's, it ties the 2 to the wrong branch."""
    workspace, wholes = plan.workspace, [node]
    old = workspace.nodes.get(node.name)
    if not _terms(plan, node) or (node.kind.passes_through and old and old.inputs == node.inputs):
        return False
    for whole in wholes:
        if len(wholes) < _NEARBY:
            wholes += [user for user in map(plan.node, workspace.users(whole.name)[:_NEARBY]) if _terms(plan, user)]
        terms = list(_terms(plan, whole))
        for name, _ in terms:
            if len(terms) < 4 * _NEARBY:
                terms += _terms(plan, plan.node(name))
        repeated = [plan.node(name).kind for (name, _), count in Counter(terms).items() if count > 1]
        if ops.Switch in repeated or (workspace.is_nested and ops.Input in repeated):
            return True
    return False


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

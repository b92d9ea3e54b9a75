"""Hints for answers that can be wrong in several ways. Each names what is wrong with the answer at hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.analysis.evaluate import trace
from vizopt.check.inputs import feeds_for
from vizopt.ir.graph import Graph
from vizopt.ir.order import reachable
from vizopt.ops.inference.strided import SlicePlan
from vizopt.runs.optimizing import optimize
from vizopt.runs.run import Run


def why_ops_are_left(run: Run) -> str:
    if off := next((rule for rule in run.would_fire() if rule.aggressive), None):
        return f"The rule `{off.name}` would go on, but it is aggressive, and so it is off."
    if twins := _equal_nodes(run.after):
        first, second = twins
        return f"`{second}` comes to the same as `{first}`, but no rule that is on sees that. Try other ops."
    return f"No rule shortens {_op_counts(run.after)}. All but one op must change nothing, or undo another."


def _equal_nodes(graph: Graph) -> tuple[str, str] | None:
    """Two whose values agree, up to rounding, on every finite sample."""
    feeds = (feed.arrays for feed in feeds_for(graph, None, 0))
    finite = (arrays for arrays in feeds if all(np.isfinite(array).all() for array in arrays.values()))
    samples = [{node.name: values[0] for node, values in trace(graph, arrays)} for arrays in finite]

    def agree(a: Any, b: Any) -> bool:
        return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-4, atol=1e-4, equal_nan=True)

    pairs = combinations((node.name for node in graph if node.kind is not ops.Const), 2)
    return next(((a, b) for a, b in pairs if all(agree(each[a], each[b]) for each in samples)), None)


def _op_counts(graph: Graph) -> str:
    return " and ".join(f"{count} {op}" for op, count in graph.ops.items())


def why_transposed(graph: Graph) -> str:
    """About the first Transpose, by what it turns."""
    turned = graph[next(node for node in graph if node.op == "Transpose").inputs[0].node]
    if turned.name == "x":
        return "It turns `x`. Which axis of x is x.T's axis 0?"
    if "x" in reachable(graph.nodes, [turned.name]):
        return f"It turns the result of {turned.op}. Compute that the right way round to begin with."
    return "It only gives an operand its shape. A `None` in an index puts a new axis wherever you want it."


def why_polynomial_is_long(graph: Graph) -> str:
    run = optimize(graph)
    if any(step.rule.name == "hoist_common_factor" for step in run.steps):
        return "Which terms still share a factor?"
    if graph.ops["Pow"] or graph.ops["Square"]:
        return "Write the powers as products, to see which terms share a factor."
    return f"It has {_op_counts(graph)}, where 3 Mul and 2 Add are enough."


def why_quotients_agree(a: int, b: int, x: int) -> str:
    if abs(x) == 1:
        return f"Division by {x} leaves no remainder to drop."
    first, second = np.fmod([a, b], x)
    return f"The remainders are {first} and {second}. Choose two that add up to {abs(x)} or more."


def why_order_fails(graph: Graph, order: Sequence[str], passes: Sequence[str]) -> str:
    """From the passes that have work to do on the graph that the order left."""
    ready = [name for name in passes if optimize(graph, only=[name, "prune"]).steps]
    if missing := [name for name in ready if name not in order]:
        return f"`{missing[0]}` is missing, and would have work to do."
    return f"`{ready[0]}` ran too early, and has work to do now: what must go before it?" if ready else ""


def why_cells_differ(found: np.ndarray, wanted: np.ndarray, columns: int) -> str:
    """Each cell holds its own number, counted row by row."""
    yours, right = found.ravel().tolist(), wanted.ravel().tolist()
    if not yours:
        return "It takes no cell: a stride must lead from the begin towards the end."
    if {cell // columns for cell in yours} != {cell // columns for cell in right}:
        return "The cells that you want all stand in the last row."
    if sorted(yours) != sorted(right):
        return "The row is right, but not the columns. You want every second one, from the last."
    if yours != right:
        return "Those are the cells, in another order. A negative stride goes backwards."
    if found.ndim == wanted.ndim:
        return "The cells are right, but the axis of size 1 comes last: an int drops an axis, and `None` adds one."
    return f"The cells are right. {'`None` adds' if found.ndim < wanted.ndim else 'An int drops'} an axis."


def why_span_differs(arguments: Mapping[str, Any], plan: SlicePlan, axis: int, wanted: range) -> str:
    """Names the one argument to change, for an axis of `x[1:, ::-2]`."""
    ellipsis = arguments.get("ellipsis_mask", 0)
    spans = [entry for entry in range(len(arguments["strides"])) if not ellipsis >> entry & 1]
    if len(spans) != len(plan.strides):
        return "`begin`, `end` and `strides` need an entry for each of the two axes."
    entry = spans[axis]
    if plan.strides[axis] != wanted.step:
        return f"`strides[{entry}]` is {plan.strides[axis]}, and should be the step from one to the next."
    if plan.begin[axis] == wanted.start:
        return f"It stops in the wrong place. Bit {entry} of `end_mask` leaves that end open."
    if arguments.get("begin_mask", 0) >> entry & 1:
        return f"Bit {entry} of `begin_mask` is set, so `begin[{entry}]` is ignored."
    if wanted.step < 0:
        return f"It should start at the last, whatever the size. Bit {entry} of `begin_mask` leaves that begin open."
    return f"`begin[{entry}]` is {arguments['begin'][entry]}, and should be the first one that is taken."

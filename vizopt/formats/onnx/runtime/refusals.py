"""What makes onnxruntime refuse a whole model, although it runs each op in it.

It checks every node with onnx's shape inference as it loads the model, even in a branch that never runs. The more
constants and shapes it can see, the more that check finds.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from vizopt import ops
from vizopt.formats.onnx import functions, inference, schemas
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.types import Type

if TYPE_CHECKING:
    from vizopt.engine.plan import Plan
    from vizopt.formats.onnx.dialect import OnnxDialect

_HOLDS_MISFIT: WeakKeyDictionary[Graph, bool] = WeakKeyDictionary()


def objection(plan: Plan, dialect: OnnxDialect) -> str | None:
    workspace = plan.workspace
    for name, node in plan.changes.items():
        if node is None:
            continue
        is_new_constant = node.kind is ops.Const and node is not workspace.nodes.get(name)
        if is_new_constant and workspace.is_nested and dialect.opset < 9 and node.types[0].dtype not in dtypes.FLOATS:
            return "before opset 9, a constant in a function or subgraph must be a float"
        if node.kind is ops.Range:
            bounds = [plan.node(bound) for bound, _ in node.inputs]
            if all(bound.kind is ops.Const for bound in bounds) and any(bound.types[0].rank for bound in bounds):
                return "onnxruntime refuses a Range of constants unless they are scalars"
        is_sequence = node.kind is ops.Forward and node.types[0].dtype == "sequence"
        if is_sequence and not schemas.accepts("Identity", dialect.opset, ["sequence"]):
            return f"{name} would be an Identity, which takes no sequence in opset {dialect.opset}"
    return None


def is_fragile(node: Node, types: Sequence[Type], dialect: OnnxDialect, *, is_nested: bool) -> bool:
    """Is it, or does it hold, a node that may never run and whose operands do not fit?"""
    if node.bodies:
        bodies = (inference.as_loaded(node, body, types, dialect.opset) for body in node.bodies.values())
        return any(_holds_misfit(body, dialect) for body in bodies)
    if node.calls:
        function = functions.as_called_by(node, types, dialect)
        return function is not None and _holds_misfit(function, dialect)
    return is_nested and node.kind is ops.Opaque and inference.is_rejected(node, types, dialect.opsets)


def _holds_misfit(body: Graph, dialect: OnnxDialect) -> bool:
    if body not in _HOLDS_MISFIT:
        suspects = (node for node in body if node.kind.has_effects)
        typed = ((node, [body.type_of(ref) for ref in node.inputs]) for node in suspects)
        _HOLDS_MISFIT[body] = any(is_fragile(node, types, dialect, is_nested=True) for node, types in typed)
    return _HOLDS_MISFIT[body]

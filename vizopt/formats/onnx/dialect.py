"""The dialect of one ONNX model: its opsets, its functions and its weights."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from onnx import AttributeProto, NodeProto

from vizopt import ops
from vizopt.analysis.evaluate import Evaluation
from vizopt.engine.plan import Plan
from vizopt.engine.value import Value
from vizopt.formats.onnx import evaluation, functions, inference, schemas
from vizopt.formats.onnx.decompositions import decomposition, needs_decomposition
from vizopt.formats.onnx.forms import single
from vizopt.formats.onnx.modules import noted_modules
from vizopt.formats.onnx.opaque.table import work
from vizopt.formats.onnx.records import has_references
from vizopt.formats.onnx.runtime import abilities, faults, refusals, shapes, usual_forms
from vizopt.formats.onnx.spellings import FORMS
from vizopt.formats.onnx.types import CODES
from vizopt.formats.onnx.weights import WeightStore
from vizopt.formats.spelling import Spellings, Unspellable, written_source
from vizopt.ir.dtypes import FLOATS
from vizopt.ir.graph import Graph
from vizopt.ir.names import Module, name_scopes
from vizopt.ir.node import EMPTY, Node, Ref
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type
from vizopt.ops.core.custom import CustomKind
from vizopt.ops.core.dialect import Dialect, Reading, Work, Written
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Term

_LITERALS = {"value_float": "float32", "value_int": "int64", "value_string": "string"}
_SEVERAL_OUTPUTS = (ops.Split, ops.TopK, ops.Attention)
_BRANCHES = ("then_branch", "else_branch")


@cache
def _table(opset: int) -> Spellings:
    return Spellings(form for form in FORMS if opset in form.opsets)


@cache
def _first_opset(kind: Kind) -> int | None:
    forms = [form for form in FORMS if form.kind is kind]
    opsets = range(schemas.OLDEST_OPSET, schemas.NEWEST_OPSET + 1)
    return next((n for n in opsets for form in forms if n in form.opsets and schemas.schema(form.op, n)), None)


@dataclass(eq=False, repr=False)
class OnnxDialect(Dialect):
    """Reads and writes the standard ops of one opset."""

    opsets: Mapping[str, int]
    """By domain. The standard one is ""."""
    weights: WeightStore
    read_function: Callable[..., Graph]
    functions: dict[str, Graph] = field(default_factory=dict)
    """As they were loaded. Rewriting one does not change what it computes."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """What has been worked out about calls."""

    name = "onnx"
    has_control_edges = False
    target = abilities.TARGET

    @property
    def opset(self) -> int:
        return self.opsets[""]

    def __repr__(self) -> str:
        return f"<ONNX opset {self.opset}>"

    def read(self, node: Node, types: Sequence[Type]) -> Reading:
        if node.op == "Input" and not _is_op(node):
            return Reading(ops.Input, (), node.attrs)
        if node.op == "Constant" and (tensor := _constant(node.attrs)) is not None:
            return Reading(ops.Const, (), {"tensor": tensor})
        if node.attrs and has_references(node):
            return self.opaque(node, types)
        if node.calls and functions.is_inlinable(node, self):
            results = functions.call_types(node, types, self)
            return Reading(ops.Call, tuple(range(len(types))), {"function": node.op}, results)
        signature = schemas.signature(node.op, self.opset)
        if signature is None or node.calls or len(types) - len(node.captures) not in signature.counts:
            return self.opaque(node, types)
        if node.op == "If" and _has_branches(node):
            return Reading(ops.If, (0,), {"branches": _BRANCHES}, inference.if_types(node, types))
        if not _is_well_formed(node, signature) or shapes.has_mismatch(node, types):
            return self.opaque(node, types)
        try:
            reading = _table(self.opset).read(node, types)
        except TypeError:  # a parameter input has the wrong rank
            reading = None
        if reading is None or (node.ports != 1 and reading.kind not in _SEVERAL_OUTPUTS):
            return self.opaque(node, types)
        return reading

    def opaque(self, node: Node, types: Sequence[Type]) -> Reading:
        results = (functions.call_types if node.calls else inference.opaque_types)(node, types, self)
        return Reading(ops.Opaque, tuple(range(len(types))), EMPTY, results)

    def value_names(self, graph: Graph) -> Mapping[str, Ref]:
        loaded = graph.source.values if graph.source else {}
        present = {name: ref for name, ref in loaded.items() if ref.node in graph and ref.port < graph[ref.node].ports}
        return {**present, **graph.outputs}

    def modules_of(self, node: Node) -> tuple[Module, ...]:
        return noted_modules(node) or name_scopes(node.name)

    def called(self, node: Node, function: Graph) -> Graph:
        return functions.bound(node, self) if functions.is_generic(node.op, self) else function

    def write(self, expr: Expr) -> Written | None:
        if expr.kind in (ops.Input, ops.Const):
            return written_source(expr, CODES)
        for form in _table(self.opset).candidates(expr):
            try:
                return self._checked(form.write(expr), expr)
            except (Unspellable, OverflowError):
                continue
        return None

    def _checked(self, written: Written, expr: Expr) -> Written:
        """`written` with float32 attributes, if the opset allows it and onnxruntime runs it."""
        op, inputs, attrs = written
        held = [expr.args[item] if isinstance(item, int) else item for item in inputs]
        dtypes = [None if item is None else item.dtype for item in held]
        signature = schemas.signature(op, self.opset)
        if not (signature and attrs.keys() <= signature.attributes.keys() and schemas.accepts(op, self.opset, dtypes)):
            raise Unspellable
        dtype = dtypes[op == "Where"]
        like = expr.like
        is_proven = like is not None and like.op == op and like.types[0].dtype == expr.dtype == dtype
        if not (is_proven or abilities.is_runnable(op, self.opset, dtype)):
            raise Unspellable
        if dtype is None and not is_proven and not schemas.accepts_any_number(op, self.opset, int(op == "Where")):
            raise Unspellable
        rounded = {name: single(value) for name, value in attrs.items()}
        if dtype == "float64" and rounded != attrs and "epsilon" not in attrs:
            raise Unspellable
        return Written(op, inputs, rounded)

    def objection(self, plan: Plan) -> str | None:
        return refusals.objection(plan, self) or faults.objection(plan, self.opset)

    def idiom_at(self, value: Value) -> str | None:
        return usual_forms.idiom_at(value, self.opset)

    def is_fragile(self, node: Node, types: Sequence[Type], *, is_nested: bool) -> bool:
        return refusals.is_fragile(node, types, self, is_nested=is_nested)

    def recipe(self, node: Node) -> Hashable:
        """No standard op has state, and the random ones have a seed."""
        signature = schemas.signature(node.op, self.opset)
        if not (signature and _is_op(node)) or node.calls or "seed" in signature.attributes:
            return None
        is_plain = _is_well_formed(node, signature) and all(node.source.proto.output[: node.ports])
        return (node.op, frozenset(node.attrs.items())) if is_plain else None

    def work(self, node: Node, types: Sequence[Type]) -> Work | None:
        return work(node, types, self)

    def stored_bytes(self, tensor: Tensor) -> int:
        return tensor.nbytes

    def why_lacks(self, kind: Kind) -> str | None:
        if kind is ops.Attention and self.opset >= abilities.ATTENTION_EXPANDED_FROM:
            return f"onnxruntime runs the Attention of opset {self.opset} slower than these ops: use opset 23 or 24"
        if (since := _first_opset(kind)) is None or since <= self.opset:
            return None
        return f"ONNX has {kind} from opset {since}, and this model has opset {self.opset}"

    def own_op_for(self, kind: Kind) -> str | None:
        return kind.onnx if isinstance(kind, CustomKind) else None

    def why_no_function(self, body: Graph) -> str | None:
        if self.opset < 9 and any(node.kind is ops.Const and node.types[0].dtype not in FLOATS for node in body):
            return "before opset 9, a constant in a function must be a float"
        return None

    def needs_decomposition(self, expr: Expr) -> bool:
        return needs_decomposition(expr)

    def decomposition(self, expr: Expr) -> Term | tuple[Term, ...] | None:
        return decomposition(expr)

    def run(self, node: Node, arrays: Sequence[Any], within: Evaluation) -> list[Any]:
        return evaluation.run(node, arrays, self, within)

    def with_opset(self, graph: Graph, opset: int) -> Graph:
        from vizopt.formats.onnx.upgrade import with_opset  # it reads a model, which needs this module

        return with_opset(graph, opset)


def _is_op(node: Node) -> bool:
    return node.source is not None and isinstance(node.source.proto, NodeProto)


def _constant(attrs: Mapping[str, Any]) -> Tensor | None:
    for name, value in attrs.items():
        if isinstance(value, Tensor):
            return value
        if name.removesuffix("s") in _LITERALS and isinstance(value, int | float | str | tuple):
            try:
                return Tensor.of(value, _LITERALS[name.removesuffix("s")])
            except (TypeError, ValueError):
                return None
    return None


def _has_branches(node: Node) -> bool:
    bodies = [node.bodies.get(key) for key in _BRANCHES]
    return all(body is not None and len(body.outputs) == node.ports and not body.inputs for body in bodies)


_PYTHON_TYPES = {
    AttributeProto.FLOAT: float, AttributeProto.INT: int, AttributeProto.STRING: str,
    AttributeProto.TENSOR: Tensor, AttributeProto.FLOATS: tuple, AttributeProto.INTS: tuple,
}  # fmt: skip


def _is_well_formed(node: Node, signature: schemas.Signature) -> bool:
    """An attribute that the opset lacks may mean anything."""
    for name, value in node.attrs.items():
        if not isinstance(value, _PYTHON_TYPES.get(signature.attributes.get(name, 0), ())):
            return False
    return not node.bodies and all(ref.node for ref in node.inputs[: min(signature.counts.start, 1)])

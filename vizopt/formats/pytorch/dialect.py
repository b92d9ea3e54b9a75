"""The dialect of ATen, PyTorch's library of ops, as torch.export leaves them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vizopt import ops
from vizopt.errors import CannotEvaluate, ShapeError, VizoptError
from vizopt.formats.pytorch.aten import PLAIN, gives_sizes, has_known_sizes
from vizopt.formats.pytorch.decompositions import decomposition
from vizopt.formats.pytorch.runtime.abilities import TARGET
from vizopt.formats.pytorch.runtime.allowed import refused_op
from vizopt.formats.pytorch.spellings import TABLE
from vizopt.formats.pytorch.work import work
from vizopt.formats.spelling import Unspellable, written_source
from vizopt.ir import dims
from vizopt.ir.graph import Graph
from vizopt.ir.names import Module, SourceLine, short_name
from vizopt.ir.node import EMPTY, Node
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import UNKNOWN, Shape, Type
from vizopt.ops.core.dialect import Dialect, Reading, Work, Written
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Term

if TYPE_CHECKING:
    from vizopt.analysis.evaluate import Evaluation
    from vizopt.engine.plan import Plan


class PyTorchDialect(Dialect):
    name = "pytorch"
    has_control_edges = False
    target = TARGET

    def read(self, node: Node, types: Sequence[Type]) -> Reading:
        if node.op == "Input":
            return Reading(ops.Input, (), node.attrs)
        if node.op == "Constant":
            return Reading(ops.Const, (), {"tensor": node.attrs["value"]})
        record = node.source
        reading = None if record and record.is_fixed else TABLE.read(node, types)
        if reading is None:
            return self.opaque(node, types)
        kind, operands, params, _ = reading
        params, results = kind.typed([types[index] for index in operands], params)
        if record and [(t.dtype, t.rank) for t in results] != [(t.dtype, t.rank) for t in record.types]:
            return self.opaque(node, types)  # torch has promoted a dtype, or has more results
        return Reading(kind, operands, params, results)

    def opaque(self, node: Node, types: Sequence[Type]) -> Reading:
        results = node.source.types if node.source else (UNKNOWN,) * node.ports
        return Reading(ops.Opaque, tuple(range(len(types))), EMPTY, results)

    def example_sizes(self, graph: Graph) -> Mapping[str, int]:
        return graph.source.example_sizes if graph.source else {}

    def check_input(self, graph: Graph, name: str, shape: Shape) -> None:
        """The export has followed Python's branches for the sizes that it was told of, and left no trace of others."""
        example = graph.source.examples.get(name) if graph.source else None
        for was, now in zip(example.declared, shape) if example else ():
            if isinstance(was, int) and now != was:
                raise VizoptError(f"The export has fixed the size {was} of {name!r}. Open it with `dynamic_shapes`.")
            least, most = graph.source.ranges.get(dims.as_atom(was), (0, None))
            if isinstance(now, int) and (now < least > 2 or (most is not None and now > most)):
                raise VizoptError(f"The export holds for {was} from {least} to {most or 'any size'}, and not {now}.")

    def caption(self, node: Node) -> str:
        """That `linear` transposes its weights goes without saying."""
        return "" if node.op == "linear" else super().caption(node)

    def modules_of(self, node: Node) -> tuple[Module, ...]:
        return record.modules if (record := node.source or node.origin) else ()

    def line_of(self, node: Node) -> SourceLine | None:
        return record.line if (record := node.source or node.origin) else None

    def write(self, expr: Expr) -> Written | None:
        if expr.kind in (ops.Input, ops.Const):
            return written_source(expr, PLAIN)
        if not all(map(has_known_sizes, expr.args)):
            return None
        for spelling in TABLE.candidates(expr):
            try:
                return spelling.write(expr)
            except (Unspellable, ShapeError):
                continue
        return None

    def objection(self, plan: Plan) -> str | None:
        for old, new in plan.replaced:
            was, now = plan.workspace.nodes[old.node], plan.node(new.node)
            if now.kind is not ops.Const and now.kind is not ops.Forward and gives_sizes(was) != gives_sizes(now):
                return (
                    f"in PyTorch a size is no tensor, so {short_name(now.name)} cannot stand for {short_name(was.name)}"
                )
        return None

    def recipe(self, node: Node) -> Hashable:
        """As text, since Python takes 1, 1.0 and True for equal, and torch does not."""
        return (node.op, repr(dict(node.attrs))) if node.source and node.source.is_pure else None

    def work(self, node: Node, types: Sequence[Type]) -> Work | None:
        return work(node, types)

    def stored_bytes(self, tensor: Tensor) -> int:
        return tensor.nbytes

    def lacks(self, kind: Kind) -> bool:
        return kind not in TABLE.by_kind and not kind.is_custom

    def decomposition(self, expr: Expr) -> Term | tuple[Term, ...] | None:
        return decomposition(expr)

    def run(self, node: Node, arrays: Sequence[Any], within: Evaluation) -> list[Any]:
        from vizopt.formats.pytorch.eager import run_one  # torch takes seconds to import

        if (self.recipe(node) is None and node.ports) or refused_op([node]):
            raise CannotEvaluate(f"There is no numpy kernel for {node.op} (node {node.name!r}).")
        return run_one(node, arrays)

"""A value at one moment of a run, as a formula over the values that a step leaves alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from vizopt import ops
from vizopt.engine.history import Snapshot
from vizopt.engine.letters import Letters
from vizopt.ir.names import short_name
from vizopt.ir.node import Node, Ref
from vizopt.ir.types import UNKNOWN, Type
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Symbol, Term, formula
from vizopt.ops.slicing import index_text

if TYPE_CHECKING:
    from vizopt.engine.step import Step

OPEN_END = 2**31 - 1
"""Exporters write "to the end" as the largest int32 or int64."""
MOST_OPERANDS = 6
LONGEST_OP = 32


@dataclass(frozen=True)
class Formulas:
    step: Step
    side: Snapshot
    inside: Collection[str]
    """The nodes that are spelled out."""
    letters: Letters | None
    """Without them, values go by their names."""
    has_signs: bool = True
    """Is a sum "x + y"? Otherwise it is called by its op, as in "BiasAdd(x, y)"."""

    def text(self, value: Ref) -> str:
        """What is nested too deeply is a name, or "…"."""
        depth = 4 if self.letters else 3
        return formula(self._term(value, depth), depth).replace(str(2**63 - 1), "end")

    def _term(self, value: Ref, depth: int, word: str = "") -> Term:
        node = self.side.get(value.node)
        assert node is not None
        if node.kind is ops.Const and (node.name in self.inside or node.params["tensor"].size <= 4):
            return self._constant(node, word)
        if node.name not in self.inside or node.kind.is_source:
            return Symbol(self.letters.of(value) if self.letters else _name_of(value))
        if not depth:
            return Symbol("…" if self.letters else _name_of(value))
        if index := slice_text(node, types_at(self.side)):
            return Symbol(formula(self._term(node.args[0], depth - 1), nested=True) + index)
        operands = zip(node.args[:MOST_OPERANDS], chain(_operand_words(node.kind), repeat("")))
        args = tuple(self._term(arg, depth - 1, word) for arg, word in operands if arg.node)
        expr = Expr(node.kind, args, node.params, node.types)
        return self._as_drawn(expr, op_text(node)) if self.letters else expr.output(value.port)

    def _as_drawn(self, expr: Expr, op: str) -> Term:
        """By the op on its box, unless the kind's name can be read in that, as Conv can in Conv2D."""
        text, kind = formula(expr), expr.kind.name
        if not self.has_signs:
            return Symbol(f"{op}({', '.join(map(formula, expr.args))})")
        return Symbol(op + text.removeprefix(kind)) if text.startswith(f"{kind}(") and kind not in op else expr

    def _constant(self, node: Node, word: str) -> Term:
        """Its elements if they are few and the equation has no letter for it."""
        constant, tensor = Expr(ops.Const, (), node.params, node.types), node.params["tensor"]
        is_long = tensor.size > (4 if constant.is_float else 8) and not tensor.is_splat
        if self.letters is None:
            new = "new " * (self.step.old.get(node.name) is None)
            return constant.named(f"<{tensor.size:,} {new}values>") if is_long else constant
        is_weight = constant.is_float and tensor.size > 1 and not tensor.is_splat
        if is_long or is_weight or (constant.is_float and node.name in self.step.parts.values()):
            return Symbol(self.letters.of(Ref(node.name), word))
        return constant


def op_text(node: Node, limit: int = LONGEST_OP) -> str:
    """A long op that holds the name of its kind goes by that: BatchNorm for _native_batch_norm_legit_no_training."""
    is_long = len(node.op) > limit and node.kind.name.lower() in node.op.lower().replace("_", "")
    return node.kind.name if is_long else node.op


def _operand_words(kind: Kind) -> tuple[str, ...]:
    """What a kind with many operands calls them, as BatchNorm does its mean. Mere letters would not tell them apart."""
    return kind.operands if kind.arity.start > 3 else ()


def _name_of(value: Ref) -> str:
    return repr(value._replace(node=short_name(value.node)))


def with_brief_sizes(text: str) -> str:
    """In its shapes, "batch_size" is "batch", and a first size that the model left open is "?", also in "32*?"."""

    def brief(shape: re.Match[str]) -> str:
        sizes = re.sub(r"(?<=[a-z]{3})_(size|length)\b", "", shape[0])
        return re.sub(r"\bunk__\d+|\w+\[0\]", "?", sizes)

    return re.sub(r"\[(?:[^][]|\[\d+\])*\]", brief, text)


def types_at(side: Snapshot) -> Callable[[Ref], Type]:
    """Like `graph.type_of`."""

    def type_of(ref: Ref) -> Type:
        node = side.get(ref.node)
        return node.types[ref.port] if node and ref.port < len(node.types) else UNKNOWN

    return type_of


def slice_text(node: Node, type_of: Callable[[Ref], Type]) -> str | None:
    """A slice as Python writes it, if the node is one and its bounds are known."""
    if node.kind not in (ops.StridedSlice, ops.Slice, ops.Crop):
        return None
    first, second = (type_of(ref).elements for ref in node.args[1:3])
    if first is None or second is None:
        return None
    if node.kind is ops.StridedSlice:
        return f"[{index_text(first, second, node.params['strides'], node.params)}]"
    if node.kind is ops.Crop:
        ends = [OPEN_END if n == -1 else None if None in (a, n) else a + n for a, n in zip(first, second)]
        return f"[{', '.join(_span(a, b, 1) for a, b in zip(first, ends))}]"
    axes, steps = node.params["axes"], node.params["steps"]
    if not axes or not steps or min(axes) < 0:
        return None
    spans = dict(zip(axes, map(_span, first, second, steps)))
    return f"[{', '.join(spans.get(axis, ':') for axis in range(max(axes) + 1))}]"


def _span(start: Any, end: Any, step: int) -> str:
    def bound(value: Any) -> str:
        return "?" if value is None else "" if isinstance(value, int) and abs(value) >= OPEN_END else str(value)

    return f"{'' if start == 0 and step > 0 else bound(start)}:{bound(end)}{'' if step == 1 else f':{step}'}"

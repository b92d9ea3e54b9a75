"""How an op reads when its operand has not been transposed yet, and whether a transpose is worth moving."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vizopt import ops
from vizopt.engine.value import Value
from vizopt.limits import FOLD_GROWTH_BYTES
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Term, constant
from vizopt.ops.reduce import REDUCTIONS
from vizopt.ops.transpose import Perm, compose, inverse, is_identity

LOOKAHEAD = 48
"""How many ops are followed in search of a transpose to cancel."""


class Pending(NamedTuple):
    """A value in its old layout: the real one is `Transpose(term, perm)`."""

    term: Term
    perm: Perm

    def applied(self) -> Term:
        return self.term if is_identity(self.perm) else ops.Transpose(self.term, perm=self.perm)


def pending_in(value: Value) -> Pending | None:
    return Pending(value.args[0], value.perm) if value.kind is ops.Transpose and value.perm else None


def _one_axis(op: Value, perm: Perm, args: list[Term]) -> Expr:
    return op.op(*args, axis=None if op.axis is None else perm[op.axis])


def _some_axes(op: Value, perm: Perm, args: list[Term]) -> Expr:
    return op.op(*args, axes=None if op.axes is None else [perm[axis] for axis in op.axes])


def _slice(op: Value, perm: Perm, args: list[Term]) -> Expr | None:
    return None if op.axes is None else _some_axes(op, perm, args)


def _pad(op: Value, perm: Perm, args: list[Term]) -> Expr:
    return op.op(*args, pads=[op.pads[axis] for axis in inverse(perm)])


def _vectors(op: Value, perm: Perm, args: list[Term]) -> Expr | None:
    """Its other operands have one entry for each axis."""
    vectors = [arg.value for arg in args[1:] if arg.value is not None]
    return op.op(args[0], *(v[list(inverse(perm))] for v in vectors)) if len(vectors) == len(args) - 1 else None


RESPELL: Mapping[Kind, Callable[[Value, Perm, list[Term]], Expr | None]] = {
    **dict.fromkeys([ops.Concat, ops.Split, ops.Softmax, ops.LogSoftmax, ops.CumSum, ops.BatchNorm], _one_axis),
    **dict.fromkeys([ops.ArgMax, ops.ArgMin, ops.Quantize, ops.Dequantize], _one_axis),
    **dict.fromkeys([*REDUCTIONS, ops.Squeeze, ops.Reverse], _some_axes),
    ops.Slice: _slice,
    ops.Pad: _pad,
    ops.Tile: _vectors,
    ops.Crop: _vectors,
}
"""The ops that name axes, and how to name the same ones before the transpose."""


def data_operands(op: Value) -> tuple[Value, ...]:
    """The operands that have the op's layout."""
    return op.args if op.kind.elementwise or op.kind is ops.Concat else op.args[:1]


def untransposed(operand: Value, perm: Perm) -> Term | None:
    """A broadcasting operand in the old layout, if that takes no op: it is a constant, or has one element."""
    if operand.shape is None or len(operand.shape) > len(perm):
        return None
    if not operand.shape:
        return operand
    if operand.kind is ops.Dequantize and operand.axis is None and operand.has_constant_args:
        stored, *grid = operand.args  # a quantized constant, which is never folded
        moved = None if operand.is_shared else untransposed(stored, perm)
        return None if moved is None else operand.op(moved, *grid)
    tensor = operand.type.value
    if tensor is None or (operand.is_shared and tensor.nbytes > FOLD_GROWTH_BYTES):
        return operand if operand.type.size == 1 else None
    return constant(np.expand_dims(tensor.array, tuple(range(len(perm) - len(tensor.shape)))).transpose(inverse(perm)))


def measured(shape: Value, pending: Pending) -> Term:
    """What a Shape of the transposed value gives, read from the value in its old layout."""
    axes = np.array(pending.perm[shape.start : shape.end], shape.to)
    return ops.Gather(ops.Shape(pending.term, to=shape.to), axes)


def sunk(op: Value, perm: Perm, pending: Mapping[Value, Pending]) -> list[Pending] | None:
    """The op's outputs when it works in the old layout. None if it cannot, or an operand is not in that layout."""
    if not op.kind.elementwise and op.kind not in RESPELL:
        return None
    data = data_operands(op)
    args: list[Any] = [
        pending[x].term if x in pending and pending[x].perm == perm else untransposed(x, perm) for x in data
    ]
    if None in args or not any(x in pending for x in data) or op.rank is None:
        return None
    args += op.args[len(data) :]
    expr = op.op(*args) if op.kind.elementwise else RESPELL[op.kind](op, perm, args)
    if expr is None or not op.can_write(expr):
        return None
    if op.rank == len(perm):
        return [Pending(output, perm) for output in expr.outputs]
    dropped = (op.axis,) if "axis" in op.params else op.axes
    if dropped is None and op.rank:
        return None
    left = [source for axis, source in enumerate(perm) if dropped is not None and axis not in dropped]
    return [Pending(expr, tuple(sorted(left).index(source) for source in left))]


@dataclass
class Region:
    """The ops after a transpose that can work in the old layout, as far as it takes to save a transpose."""

    pending: dict[Value, Pending] = field(default_factory=dict)
    inside: set[str] = field(default_factory=set)
    merged: dict[Value, Term] = field(default_factory=dict)
    """The transposes and the Shape ops at its end, and what each becomes."""

    @property
    def exits(self) -> list[Value]:
        """The values that something outside the region reads, or that anything waits for."""
        return [
            value
            for value in self.pending
            if value.is_output or value.waiters or any(user.name not in self.inside for user in value.users)
        ]

    @property
    def saving(self) -> int:
        before = sum(value.kind is ops.Transpose for value in (*self.merged, *self.pending))
        after = sum(not is_identity(self.pending[value].perm) for value in self.exits)
        return before - after - sum(isinstance(t, Expr) and t.kind is ops.Transpose for t in self.merged.values())

    def absorb(self, op: Value, perm: Perm) -> bool:
        if op.kind is ops.Transpose and op.perm:
            self.merged[op] = Pending(self.pending[op.args[0]].term, compose(perm, op.perm)).applied()
        elif op.kind is ops.Shape:
            self.merged[op] = measured(op, self.pending[op.args[0]])
        else:
            if any(arg in self.pending for arg in op.args[len(data_operands(op)) :]):
                return False
            joining = {x: own for x in data_operands(op) if x not in self.merged and (own := pending_in(x))}
            results = sunk(op, perm, {**joining, **self.pending})
            if results is None:
                return False
            self.pending.update({x: own for x, own in joining.items() if x not in self.pending and own.perm == perm})
            self.pending.update(zip(op.outputs, results))
        self.inside.add(op.name)
        return True


def region_after(transpose: Value) -> Region | None:
    """The smallest region found whose rewriting leaves fewer transposes."""
    start = pending_in(transpose)
    if start is None:
        return None
    region = Region({transpose: start})
    while len(region.inside) < LOOKAHEAD:
        waiting = [
            (user, pending.perm)
            for value, pending in region.pending.items()
            if not is_identity(pending.perm)
            for user in value.users[:LOOKAHEAD]
            if user.name not in region.inside
        ]
        if not any(region.absorb(user, perm) for user, perm in waiting):
            break
        if region.saving > 0:
            return region
    return None

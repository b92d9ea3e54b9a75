"""Moving transposes down until they meet and cancel. Converters wrap every convolution in a pair of them."""

import numpy as np

from vizopt import ops
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, because, decline, require
from vizopt.engine.rule import EXACT, ROUNDING, rule
from vizopt.engine.value import Value
from vizopt.ir.types import f32
from vizopt.ops import Concat, Dequantize, Pad, Quantize, ReduceMean, Relu, Sigmoid, Softmax, Transpose
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Term
from vizopt.ops.reduce import REDUCTIONS
from vizopt.ops.transpose import inverse
from vizopt.rules.helpers.axis_order import RESPELL, data_operands, measured, owed_by, region_after, sunk, untransposed

x, y = symbols("x y")
_wide = {"x": f32(2, 3), "y": f32(3, 2)}

ELEMENTWISE = [kind for kind in vars(ops).values() if isinstance(kind, Kind) and kind.elementwise]
SUMMING = [*REDUCTIONS, ops.Softmax, ops.LogSoftmax, ops.CumSum, ops.BatchNorm]
"""In another layout, a runtime may add up their terms in another order."""
QUANTIZING = [Quantize, Dequantize]


def _sink(op: Value) -> Term | None:
    """The op in the old layout, and then the transpose, provided that this makes no more transposes."""
    owed = {arg: own for arg in data_operands(op) if (own := owed_by(arg))}
    if not owed or any(own.term.kind is Transpose for own in owed.values()):
        return None  # adjacent transposes are merged first
    transpose = next((arg for arg in owed if not arg.is_shared), next(iter(owed)))
    require(not transpose.is_shared, f"{transpose} is needed elsewhere, so this would add a transpose", transpose)
    perm = transpose.perm
    for arg in data_operands(op):
        follows = arg in owed and owed[arg].perm == perm
        require(follows or untransposed(arg, perm) is not None, f"{arg} is not transposed in the same way", arg)
    results = sunk(op, perm, owed)
    if results is None or len(results) > 1:
        decline(f"this {op.node.op} cannot simply work in the other layout")
    costs_nothing = op.kind.elementwise and op.type[:2] == transpose.type[:2]
    require(costs_nothing or region_after(transpose), "it would not cancel further down, so it may as well stay")
    return results[0].paid()


@rule(*ELEMENTWISE, numerics=EXACT, aggressive=True, summary="transpose sunk through {op}")
def sink_transpose(op: Value) -> Proposal:
    """f(Transpose(x), c) -> Transpose(f(x, c')): an elementwise op works in any layout, once its constants are
    laid out to match. Further down, the transpose may meet its inverse."""
    return _sink(op)


_row = np.array([1, 2], np.float32)
sink_transpose.example(Relu(x.T), becomes=Relu(x).T)
sink_transpose.example(x.T * _row, becomes=(x * _row[:, None]).T)
sink_transpose.example(x.T + y.T, becomes=(x + y).T)
sink_transpose.example(x.T + y, declines="not transposed in the same way", inputs=_wide)
_turned = x.T
sink_transpose.example((Relu(_turned), _turned), declines="needed elsewhere")
sink_transpose.example(x.T.astype("float64"), declines="would not cancel")


@rule(
    *(kind for kind in RESPELL if kind not in SUMMING + QUANTIZING),
    numerics=EXACT,
    aggressive=True,
    summary="transpose sunk through {op}",
)
def sink_transpose_past_axes(op: Value) -> Proposal:
    """Concat(Transpose(x, p), axis=a) -> Transpose(Concat(x, axis=p[a]), p): an op that names axes can name the
    same ones before the transpose. So too Pad, Slice, Tile and their like."""
    return _sink(op)


sink_transpose_past_axes.example(Concat(x.T, y.T, axis=0), becomes=Concat(x, y, axis=1).T)
sink_transpose_past_axes.example(Pad(x.T, pads=[[1, 1], [0, 0]]).T, becomes=Pad(x, pads=[[0, 0], [1, 1]]).T.T)
sink_transpose_past_axes.example(Pad(x.T, pads=[[1, 1], [0, 0]]), declines="would not cancel")
sink_transpose_past_axes.example(ops.Split(x.T, axis=1, count=2), declines="cannot simply work")


@rule(*SUMMING, numerics=ROUNDING, aggressive=True, summary="transpose sunk through {op}")
def sink_transpose_past_reduction(op: Value) -> Proposal:
    """Reduce(Transpose(x, p), axes) -> Transpose(Reduce(x, p[axes])): it reduces the same axes under their old
    numbers. If the axes that remain are in order, no transpose remains."""
    return _sink(op)


sink_transpose_past_reduction.example(
    ReduceMean(x.transpose(0, 2, 3, 1), axes=[1, 2]), becomes=ReduceMean(x, axes=[2, 3]), inputs=f32(2, 3, 4, 4)
)
sink_transpose_past_reduction.example(Softmax(x.T, axis=0).T, becomes=Softmax(x, axis=1).T.T)
sink_transpose_past_reduction.example(Softmax(x.T), declines="would not cancel")


@rule(*QUANTIZING, numerics=EXACT, aggressive=True, summary="transpose sunk through {op}")
def sink_transpose_past_quantization(op: Value) -> Proposal:
    """Quantize(Transpose(x)) -> Transpose(Quantize(x)): each element is scaled on its own, and a scale per channel
    follows its axis. So too Dequantize."""
    return _sink(op)


def _requantized(term: Term) -> Term:
    return Dequantize(Quantize(term, np.float32(0.5), np.uint8(8)), np.float32(0.5), np.uint8(8))


sink_transpose_past_quantization.example(_requantized(x.T).T, becomes=_requantized(x).T.T)
_stored = np.array([1, 2], np.int8)
sink_transpose.example(
    x.T * Dequantize(_stored, np.float32(0.5)), becomes=(x * Dequantize(_stored[:, None], np.float32(0.5))).T
)


@rule(Transpose, numerics=ROUNDING, aggressive=True, summary="transpose sunk through a branching region")
def sink_transpose_through_branches(transpose: Value) -> Proposal:
    """g(f(Transpose(x)), Transpose(x)) -> Transpose(g(f(x), x)): where the graph branches, one step at a time would
    add transposes, so all the branches change layout together."""
    splits = transpose.user is not None and transpose.user.kind is ops.Split
    if not (transpose.is_shared or splits) or transpose.args[0].kind is Transpose:
        return None
    if not any(user.kind.elementwise or user.kind in RESPELL for user in transpose.users):
        return None
    region = region_after(transpose)
    if region is None:
        decline("changing the layout of its branches would not leave fewer transposes")
    exits = {value: region.owed[value].paid() for value in region.exits if value.kind is not Transpose}
    count = len(region.inside) - len(region.merged)
    return because(Edit(replace=exits | region.merged), f"{count} ops after {transpose} now work in the old layout.")


sink_transpose_through_branches.example(Relu((_turned * Sigmoid(_turned)).T), becomes=Relu(x * Sigmoid(x)))
sink_transpose_through_branches.example((Relu(_turned), Sigmoid(_turned)), declines="would not leave fewer")
sink_transpose_through_branches.example(
    (Sigmoid(Relu(_turned).T), -ops.Shape(_turned)),
    becomes=(Sigmoid(Relu(x)), -ops.Gather(ops.Shape(x), [1, 0])),
    inputs=f32("batch", 3),
)


@rule(ops.Shape, numerics=EXACT, summary="Transpose only measured")
def measure_before_transpose(shape: Value) -> Proposal:
    """Shape(Transpose(x, p)) -> Shape(x)[p]: only the sizes need to be reordered, and not the elements."""
    (transpose,) = shape.args
    if (owed := owed_by(transpose)) is None:
        return None
    require(not transpose.is_shared, f"{transpose} is needed elsewhere, so it would be computed anyway", transpose)
    return measured(shape, owed)


measure_before_transpose.example(ops.Shape(x.T), becomes=ops.Gather(ops.Shape(x), [1, 0]), inputs=f32("batch", 3))
measure_before_transpose.example((ops.Shape(_turned), _turned), declines="needed elsewhere", inputs=f32("batch", 3))


@rule(Transpose, numerics=EXACT, aggressive=True, summary="two transposes traded for one")
def move_transpose_to_operand(second: Value) -> Proposal:
    """Transpose(Transpose(x) + y) -> x + Transpose(y): one transpose on the other operand does the work of two."""
    (op,) = second.args
    if not op.kind.elementwise or len(op.node.operands) != 2 or not second.perm:
        return None
    undone = [arg for arg in op.args if arg.kind is Transpose and arg.perm == inverse(second.perm)]
    other = [arg for arg in op.args if arg.kind is not Transpose and not arg.is_constant and arg.rank == op.rank]
    if not undone or not other or op.rank is None:
        return None
    for inner in (op, *undone):
        require(not inner.is_shared, f"{inner} is needed elsewhere, so no transpose would be saved", inner)
    return op.op(*(arg.args[0] if arg in undone else second.op(arg) for arg in op.args))


move_transpose_to_operand.example((x.T + y).T, becomes=x + y.T, inputs=_wide)
move_transpose_to_operand.example(((_turned + y).T, _turned), declines="needed elsewhere", inputs=_wide)

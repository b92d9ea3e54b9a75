"""Ops that join, split, repeat and pad: those that do nothing, undo each other, or can be done as one."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from vizopt import ops
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import f32, i32, same_shape, shape_text
from vizopt.limits import FOLD_GROWTH_BYTES
from vizopt.ops import (
    BroadcastTo,
    Concat,
    ConstantOfShape,
    Fill,
    Pad,
    Relu,
    Reverse,
    Shape,
    Split,
    Stack,
    Tile,
    Unsqueeze,
    Unstack,
)
from vizopt.ops.core.term import Expr, Term, constant
from vizopt.rules.helpers.simplest_reshape import reshaped

x, y, z = symbols("x y z")


@rule(BroadcastTo, numerics=EXACT, summary="idle {op} removed")
def remove_noop_broadcast(broadcast: Value) -> Proposal:
    """BroadcastTo(x, shape of x) -> x: no axis is repeated. If it only adds axes of size 1, it is a reshape."""
    source, shape = broadcast.args[0], broadcast.shape
    if shape is None or source.shape is None or shape != (1,) * (len(shape) - len(source.shape)) + source.shape:
        return None
    result = reshaped(source, broadcast)
    return result and because(result, f"{shape_text(source.shape)} already fills {shape_text(shape)}.")


remove_noop_broadcast.example(Relu(BroadcastTo(x, Shape(x))), becomes=Relu(x), inputs=f32("batch", 3))
remove_noop_broadcast.example(BroadcastTo(x, [1, 2, 3]), becomes=Unsqueeze(x, axes=[0]))

_BROADCASTING = (
    ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Maximum, ops.Minimum, ops.And, ops.Or, ops.Where, ops.Equal,
    ops.NotEqual, ops.Less, ops.LessEqual, ops.Greater, ops.GreaterEqual,
)  # fmt: skip
MAX_BROADCAST_RANK = 5
"""Some runtimes broadcast no more axes than this within an elementwise op."""


def _repeated(op: Value) -> tuple[Term, Term] | None:
    """What it makes copies of, and its target shape."""
    if op.kind is ConstantOfShape:
        return constant(op.tensor.array.reshape(())), op.args[0]
    if op.kind is BroadcastTo or op.kind is Fill:
        first, second = op.args
        return (first, second) if op.kind is BroadcastTo else (second, first)
    return None


def _without_copies(op: Value) -> Iterator[tuple[Value, Term, Expr]]:
    """For each operand that is made of copies: it, its target shape, and the op on the original instead."""
    args = op.args
    if op.rank is None or op.rank > MAX_BROADCAST_RANK or not op.params.get("broadcasts", True):
        return
    for i, arg in enumerate(args):
        if (repeated := _repeated(arg)) is not None:
            yield arg, repeated[1], op.op(*args[:i], repeated[0], *args[i + 1 :])


@rule(*_BROADCASTING, numerics=EXACT, summary="implied broadcast removed")
def remove_implied_broadcast(op: Value) -> Proposal:
    """BroadcastTo(x, shape) + y -> x + y: the op broadcasts x to that shape anyway, without making the copies."""
    choices = [direct for _, _, direct in _without_copies(op)]
    if not choices:
        return None
    fitting = [direct for direct in choices if direct.shape == op.shape]
    require(fitting, "without it the result might be smaller")
    return fitting[0]


_row = {"x": f32(3), "y": f32(2, 3)}
remove_implied_broadcast.example(BroadcastTo(x, [2, 3]) * y, becomes=x * y, inputs=_row)
remove_implied_broadcast.example(BroadcastTo(x, [2, 3]) * y, declines="smaller", inputs=f32(3))


@rule(*_BROADCASTING, ops.Cast, ops.Neg, ops.Not, numerics=EXACT, summary="broadcast delayed")
def delay_broadcast(op: Value) -> Proposal:
    """BroadcastTo(x, shape) * y -> BroadcastTo(x * y, shape): compute each distinct element once, and copy last.
    The next op may then not need the copies at all."""
    for copies, target, direct in _without_copies(op):
        if target.type.elements == op.shape != direct.shape:
            require(not copies.is_shared, f"{copies} is needed elsewhere", copies)
            require(op.is_float or op.kind is not ops.Div, "with no copies at all, it would not divide by zero")
            ways = [BroadcastTo(direct, target, both_ways=each) for each in (False, True)]
            return next(filter(op.can_write, ways), ways[0])
    return None


_copies = BroadcastTo(x, [2, 3])
delay_broadcast.example(_copies * y, becomes=BroadcastTo(x * y, [2, 3]), inputs=f32(3))
delay_broadcast.example((_copies * y, _copies), declines="needed elsewhere", inputs=f32(3))
delay_broadcast.example(_copies / y, declines="divide by zero", inputs=i32(3))


@rule(BroadcastTo, numerics=EXACT, summary="broadcasts merged")
def merge_broadcasts(outer: Value) -> Proposal:
    """BroadcastTo(BroadcastTo(x, a), b) -> BroadcastTo(x, b): copies of copies are copies."""
    inner, target = outer.args
    if inner.kind is not BroadcastTo:
        return None
    merged = outer.op(inner.args[0], target)
    require(not outer.both_ways or same_shape(outer.type, merged.type), "the first repeats other axes", inner)
    return merged


merge_broadcasts.example(
    BroadcastTo(BroadcastTo(x, [2, 3]), [4, 2, 3]), becomes=BroadcastTo(x, [4, 2, 3]), inputs=f32(3)
)
merge_broadcasts.example(
    BroadcastTo(BroadcastTo(x, [2, 3]), [4, 1, 1], both_ways=True), declines="other axes", inputs=f32(3)
)


def _moves_nothing(op: Value) -> bool:
    source = op.args[0]
    if op.kind is Tile:
        return op.args[1].is_all(1) or same_shape(source.type, op.type)
    if op.kind is Pad:
        return not any(map(any, op.pads))
    if op.kind is Reverse:
        return all(source.shape and source.shape[axis] == 1 for axis in op.axes)
    return len(op.args) == len(op.node.types) == 1


@rule(Tile, Pad, Reverse, Concat, Split, Stack, Unstack, numerics=EXACT, summary="idle {op} removed")
def remove_noop_arrangement(op: Value) -> Proposal:
    """Tile(x, [1, 1]) -> x: nothing moves. The same goes for padding by 0, reversing axes of size 1, and joining
    or splitting with just one part."""
    if not _moves_nothing(op):
        return None
    return reshaped(op.args[0], op) if op.kind in (Stack, Unstack) else op.args[0]


remove_noop_arrangement.example(Relu(Tile(x, [1, 1])), becomes=Relu(x))
remove_noop_arrangement.example(Relu(Pad(x, pads=[[0, 0], [0, 0]])), becomes=Relu(x))
remove_noop_arrangement.example(Relu(Reverse(x, axes=[0])), becomes=Relu(x), inputs=f32(1, 3))
remove_noop_arrangement.example(Relu(Split(x, count=1)), becomes=Relu(x))
remove_noop_arrangement.example(Stack(x, axis=1), becomes=Unsqueeze(x, axes=[1]))


def _joined(concat: Value, parts: list[Term] | list[Value]) -> Term:
    return concat.op(*parts) if len(parts) > 1 else parts[0]


@rule(Concat, numerics=EXACT, summary="concats merged")
def merge_concats(outer: Value) -> Proposal:
    """Concat(Concat(x, y), z) -> Concat(x, y, z): each element is copied once instead of twice."""
    args = outer.args
    nested = [arg for arg in args if arg.kind is Concat and arg.axis == outer.axis]
    if not nested:
        return None
    private = {arg for arg in nested if not arg.is_shared and nested.count(arg) == 1}
    require(private, f"{nested[0]} is needed more than once", nested[0])
    return outer.op(*[part for arg in args for part in (arg.args if arg in private else [arg])])


_pair = Concat(x, y, axis=0)
merge_concats.example(Concat(_pair, z, axis=0), becomes=Concat(x, y, z, axis=0))
merge_concats.example((Concat(_pair, z, axis=0), _pair), declines="more than once")


@rule(Concat, numerics=EXACT, summary="empty part dropped")
def drop_empty_parts(concat: Value) -> Proposal:
    """Concat(x, empty) -> x: a part of length 0 adds nothing."""
    parts = [arg for arg in concat.args if arg.shape is None or arg.shape[concat.axis] != 0]
    return _joined(concat, parts) if 0 < len(parts) < len(concat.args) else None


drop_empty_parts.example(Relu(_pair), becomes=Relu(x), inputs={"x": f32(2, 3), "y": f32(0, 3)})


@rule(Concat, numerics=EXACT, summary="constant parts joined")
def join_constant_parts(concat: Value) -> Proposal:
    """Concat(x, [1], [2]) -> Concat(x, [1, 2]): neighbouring constants can be joined now."""
    parts: list[Term] = []
    for is_constant, group in groupby(concat.args, lambda arg: arg.is_constant):
        run = list(group)
        tensors = [arg.type.value for arg in run if arg.type.value is not None]
        if is_constant and len(run) > 1 and sum(tensor.nbytes for tensor in tensors) <= FOLD_GROWTH_BYTES:
            parts.append(constant(np.concatenate([tensor.array for tensor in tensors], concat.axis)))
        else:
            parts += run
    return concat.op(*parts) if 1 < len(parts) < len(concat.args) else None


join_constant_parts.example(Concat(x, [1.0], [2.0], axis=0), becomes=Concat(x, [1.0, 2.0], axis=0), inputs=f32(3))


@rule(Concat, numerics=EXACT, summary="Concat made Stack")
def concat_to_stack(concat: Value) -> Proposal:
    """Concat(Unsqueeze(x), Unsqueeze(y)) -> Stack(x, y): Stack adds the axis itself."""
    args = concat.args
    if len(args) < 2 or not all(arg.kind is Unsqueeze and arg.axes == (concat.axis,) for arg in args):
        return None
    return Stack(*[arg.args[0] for arg in args], axis=concat.axis)


concat_to_stack.example(Concat(Unsqueeze(x, axes=[0]), Unsqueeze(y, axes=[0]), axis=0), becomes=Stack(x, y))


@rule(Concat, Stack, numerics=EXACT, summary="split and join cancelled")
def cancel_split_join(join: Value) -> Proposal:
    """Concat(Split(x)) -> x: the parts are put back where they came from, as they are by Stack after Unstack."""
    first = join.args[0]
    if first.kind is not (Split if join.kind is Concat else Unstack) or first.axis != join.axis:
        return None
    require(join.args == first.outputs, "it does not join exactly the parts, in their order", first)
    return first.args[0]


_halves = Split(x, count=2)
cancel_split_join.example(Relu(Concat(_halves, _halves.output(1), axis=0)), becomes=Relu(x))
cancel_split_join.example(Concat(_halves.output(1), _halves, axis=0), declines="in their order")


@rule(Split, Unstack, numerics=EXACT, summary="join and split cancelled")
def cancel_join_split(split: Value) -> Proposal:
    """Split(Concat(x, y)) -> x, y: it cuts where the parts were joined, as Unstack does after Stack."""
    (join,) = split.args
    if join.kind is not (Concat if split.kind is Split else Stack) or join.axis != split.axis:
        return None
    parts, pieces = join.args, split.outputs
    fits = len(parts) == len(pieces) and (
        split.kind is Unstack or all(same_shape(part.type, piece.type) for part, piece in zip(parts, pieces))
    )
    require(fits, "it cuts elsewhere than where the parts were joined", join)
    return parts


_even, _uneven = Split(_pair, count=2), Split(_pair, sizes=[1, 3])
cancel_join_split.example(_even - _even.output(1), becomes=x - y)
cancel_join_split.example(_uneven - _uneven.output(1), declines="cuts elsewhere")


@rule(Pad, numerics=EXACT, summary="pads merged")
def merge_pads(outer: Value) -> Proposal:
    """Pad(Pad(x, a), b) -> Pad(x, a + b): two borders of one number are one wider border."""
    (inner,) = outer.args
    if inner.kind is not Pad:
        return None
    alike = inner.mode == outer.mode == "constant" and inner.fill == outer.fill
    require(alike, "they do not pad with one and the same number", inner)
    require(np.min([inner.pads, outer.pads], initial=0) >= 0, "a negative amount removes elements")
    return outer.op(*inner.args, pads=np.add(inner.pads, outer.pads))


_padded, _vector = Pad(x, pads=[[1, 0]]), f32(3)
merge_pads.example(Pad(_padded, pads=[[1, 2]]), becomes=Pad(x, pads=[[2, 2]]), inputs=_vector)
merge_pads.example(Pad(_padded, pads=[[1, 2]], fill=1.0), declines="same number", inputs=_vector)
merge_pads.example(Pad(Pad(x, pads=[[-1, 0]]), pads=[[1, 0]]), declines="removes elements", inputs=_vector)


@rule(Tile, numerics=EXACT, summary="tiles merged")
def merge_tiles(outer: Value) -> Proposal:
    """Tile(Tile(x, a), b) -> Tile(x, a * b): b copies of a copies."""
    inner, second = outer.args
    if inner.kind is not Tile or (first := inner.args[1].value) is None or second.value is None:
        return None
    return outer.op(inner.args[0], first.astype(np.int64) * second.value)


merge_tiles.example(Tile(Tile(x, [2, 1]), [3, 2]), becomes=Tile(x, [6, 2]))


@rule(Reverse, numerics=EXACT, summary="reversals merged")
def merge_reversals(outer: Value) -> Proposal:
    """Reverse(Reverse(x, a), b) -> Reverse(x, a xor b): an axis that is reversed twice is as it was."""
    (inner,) = outer.args
    if inner.kind is not Reverse or (outer.rank is None and inner.axes != outer.axes):
        return None
    axes = sorted({*inner.axes} ^ {*outer.axes})
    return outer.op(*inner.args, axes=axes) if axes else inner.args[0]


merge_reversals.example(Reverse(Reverse(x, axes=[0, 1]), axes=[0]), becomes=Reverse(x, axes=[1]))

"""Ops that keep the elements in their order. Of several in a row, only the last shape matters."""

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir import dims
from vizopt.ir.types import Shape as Sizes
from vizopt.ir.types import f32, same_shape, shape_text
from vizopt.ops import (
    Dequantize,
    Flatten,
    Gather,
    LogSoftmax,
    Quantize,
    Relu,
    Reshape,
    Shape,
    Softmax,
    Squeeze,
    Transpose,
    Unsqueeze,
)
from vizopt.ops.core.term import Term
from vizopt.rules.helpers.simplest_reshape import reshaped

x = symbols("x")
RESHAPES = (Reshape, Flatten, Squeeze, Unsqueeze)
_tokens = f32("batch", "length", 6)


@rule(*RESHAPES, numerics=EXACT, summary="idle {op} removed")
def remove_noop_reshape(reshape: Value) -> Proposal:
    """Reshape(x, shape of x) -> x: it has that shape already."""
    source = reshape.args[0]
    if not same_shape(source.type, reshape.type):
        return None
    return because(source, f"{source} is already {shape_text(source.shape)}.")


remove_noop_reshape.example(Relu(x.reshape(-1, 3)), becomes=Relu(x), inputs=f32("batch", 3))


def _keeps_order(op: Value) -> bool:
    """Is it a reshape, or a Transpose that amounts to one since it only moves axes of size 1?"""
    if op.kind is not Transpose or op.shape is None:
        return op.kind.reshapes
    long_axes = [axis for axis, size in zip(op.perm, op.shape) if size != 1]
    return long_axes == sorted(long_axes)


def _instead(outer: Value, source: Term) -> Term:
    """The elements of `source` in the shape that `outer` gives."""
    result = reshaped(source, outer) or _with_same_target(outer, source)
    require(result, f"no single op makes {shape_text(outer.shape)} of {shape_text(source.shape)} for every size")
    assert result is not None
    return result


def _with_same_target(outer: Value, source: Term) -> Term | None:
    """A computed target fits any operand, unless a 0 in it copies a size."""
    if outer.kind is not Reshape:
        return None
    inner, target = outer.args
    if not outer.zero_copies:
        return outer.op(source, target)
    sizes = target.type.elements
    if sizes is None:
        return None
    old, new = inner.shape or (), source.shape or ()
    copying = [axis for axis, size in enumerate(sizes) if size is None or not dims.differ(size, 0)]
    if all(axis < len(old) and old[axis : axis + 1] == new[axis : axis + 1] for axis in copying):
        return outer.op(source, target)
    if sizes == outer.shape and outer.can_write(literal := outer.op(source, target, zero_copies=False)):
        return literal
    return None


@rule(*RESHAPES, Transpose, numerics=EXACT, summary="reshapes merged")
def merge_reshapes(outer: Value) -> Proposal:
    """Reshape(Reshape(x, a), b) -> Reshape(x, b): the elements never change their order, so the shape in between
    does not matter. Squeeze, Unsqueeze, Flatten and a Transpose that only moves axes of size 1 count too."""
    inner = outer.args[0]
    if not (_keeps_order(inner) and _keeps_order(outer)) or inner.kind is outer.kind is Transpose:
        return None
    return _instead(outer, inner.args[0])


merge_reshapes.example(x.reshape(6).reshape(3, 2), becomes=x.reshape(3, 2))
merge_reshapes.example(Unsqueeze(Unsqueeze(x, axes=[0]), axes=[2]), becomes=Unsqueeze(x, axes=[0, 2]))
merge_reshapes.example(x.transpose(0, 2, 1).reshape(6), becomes=x.reshape(6), inputs=f32(2, 1, 3))
merge_reshapes.example(
    Unsqueeze(Reshape(x, Gather(Shape(x), [1, 0, 2])), axes=[0]), declines="no single op", inputs=_tokens
)


def _ignores_shape(op: Value) -> bool:
    """Does it treat each element of its first operand alike, wherever that stands?"""
    kind = op.kind
    # Runtimes look for the quantizing pair on either side of an op.
    if not kind.elementwise or not kind.is_pure or kind in (Quantize, Dequantize):
        return False
    return all(arg.rank == 0 for arg in op.args[1:])


@rule(*RESHAPES, numerics=EXACT, summary="reshapes merged across elementwise ops")
def merge_reshapes_across(outer: Value) -> Proposal:
    """Reshape(f(Reshape(x))) -> Reshape(f(x)): an elementwise op works in any shape, so the first reshape is not
    needed."""
    chain = []
    inner = outer.args[0]
    while _ignores_shape(inner):
        chain.append(inner)
        inner = inner.args[0]
    if not chain or not inner.kind.reshapes:
        return None
    for link in (*chain, inner):
        require(not link.is_shared, f"{link} is needed in this shape elsewhere", link)
    result: Term = inner.args[0]
    for link in reversed(chain):
        result = link.op(result, *link.args[1:])
    return _instead(outer, result)


_flat = Relu(x.reshape(6))
merge_reshapes_across.example(_flat.reshape(3, 2), becomes=Relu(x).reshape(3, 2))
merge_reshapes_across.example((_flat.reshape(3, 2), _flat), declines="needed in this shape")


@rule(*RESHAPES, numerics=EXACT, summary="Softmax unwrapped")
def unwrap_softmax(outer: Value) -> Proposal:
    """Reshape(Softmax(Flatten(x))) -> Softmax(x): it works on each row of the last axis, however the rows are
    arranged."""
    softmax = outer.args[0]
    if softmax.kind not in (Softmax, LogSoftmax) or not (inner := softmax.args[0]).kind.reshapes:
        return None
    source = inner.args[0]
    if not source.shape or not inner.shape or softmax.axis != len(inner.shape) - 1:
        return None
    require(source.shape[-1] == inner.shape[-1], "the reshape changes the length of the rows", inner)
    require(not softmax.is_shared, f"{softmax} is needed in this shape elsewhere", softmax)
    return _instead(outer, softmax.op(source, axis=len(source.shape) - 1))


_cube, _rows = f32(2, 3, 4), Softmax(x.reshape(6, 4), axis=-1)
unwrap_softmax.example(_rows.reshape(2, 3, 4), becomes=Softmax(x, axis=-1), inputs=_cube)
unwrap_softmax.example((_rows.reshape(2, 3, 4), _rows), declines="needed in this shape", inputs=_cube)
unwrap_softmax.example(Softmax(x.reshape(2, 12), axis=-1).reshape(2, 3, 4), declines="length", inputs=_cube)


def _merged_axes(fine: Sizes, coarse: Sizes) -> list[range] | None:
    """For each axis of `coarse`, the neighbouring axes of `fine` that make it up."""
    groups, start = [], 0
    for size in coarse:
        ends = (end for end in range(len(fine), start - 1, -1) if dims.product(fine[start:end]) == size)
        if (end := next(ends, None)) is None:
            return None
        groups.append(range(start, end))
        start = end
    return groups if start == len(fine) else None


@rule(Reshape, numerics=EXACT, aggressive=True, summary="Transpose unwrapped")
def unwrap_transpose(outer: Value) -> Proposal:
    """Reshape(Transpose(Reshape(x))) -> Transpose(x): the first reshape joins axes and the second parts them again.
    They can just as well move side by side."""
    transpose = outer.args[0]
    if transpose.kind is not Transpose or not (inner := transpose.args[0]).kind.reshapes:
        return None
    source = inner.args[0]
    if not source.shape or not inner.shape or (groups := _merged_axes(source.shape, inner.shape)) is None:
        return None
    perm = tuple(axis for group in transpose.perm for axis in groups[group])
    if tuple(source.shape[axis] for axis in perm) != outer.shape:
        return None
    require(not transpose.is_shared, f"{transpose} is needed elsewhere, so this would add a transpose", transpose)
    return Transpose(source, perm=perm)


_heads, _keys = f32("batch", 2, 3, 4), x.reshape(-1, 3, 4).transpose(0, 2, 1)
unwrap_transpose.example(_keys.reshape(-1, 2, 4, 3), becomes=x.transpose(0, 1, 3, 2), inputs=_heads)
unwrap_transpose.example((_keys.reshape(-1, 2, 4, 3), _keys), declines="needed elsewhere", inputs=_heads)

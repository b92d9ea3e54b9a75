"""One op in the place of a roundabout way that an exporter takes to rearrange a tensor, or a list of sizes."""

import numpy as np

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir import dims
from vizopt.ir.types import Shape as Sizes
from vizopt.ir.types import f32, shape_text
from vizopt.ops import Cast, Concat, Gather, Reshape, Shape, Slice, Squeeze, Stack, Transpose, Unsqueeze
from vizopt.ops.elementwise import INDICES

x = symbols("x")

DEPTH = 5
"""How many ops in a row a way round may have."""


def _holds_sizes(value: Value) -> bool:
    contents = value.type.contents
    return contents is not None and None not in contents and value.dtype in INDICES and value.kind.is_pure


def _lists_above(op: Value) -> list[Value]:
    """The vectors of sizes from which it is computed, the nearest first."""
    found: dict[Value, None] = {}
    level = [op]
    for _ in range(DEPTH):
        level = list(dict.fromkeys(arg for value in level for arg in value.args if _holds_sizes(arg)))
        found.update(dict.fromkeys(level))
    return [value for value in found if value.rank == 1]


def _spared(op: Value, source: Value, depth: int = DEPTH) -> int:
    """How many ops only serve to make `op` of `source`, itself included."""
    private = {arg for arg in op.args if arg != source and not arg.is_shared and _holds_sizes(arg)} if depth else ()
    return 1 + sum(_spared(arg, source, depth - 1) for arg in private if len(arg.node.types) == 1)


@rule(Reshape, Squeeze, Unsqueeze, Concat, Stack, Slice, Gather, Cast, numerics=EXACT, summary="sizes picked at once")
def gather_sizes(op: Value) -> Proposal:
    """Stack(s[2], s[0]) -> Gather(s, [2, 0]): however they were cut out and put together, these sizes all stand in
    one list further up."""
    sizes = op.type.contents
    if sizes is None or op.rank not in (0, 1) or not _holds_sizes(op):
        return None
    sources = [s for s in _lists_above(op) if s.dtype == op.dtype and set(sizes) <= set(s.type.contents or ())]
    source = max(sources, key=lambda each: _spared(op, each), default=None)
    if source is None or _spared(op, source) < 2:
        return None
    places = np.array([(source.type.contents or ()).index(size) for size in sizes], op.dtype)
    return because(Gather(source, places if op.rank else places[0]), f"It always holds {shape_text(sizes)}.")


_shape, _image = Shape(x), f32("batch", "height", "width")
gather_sizes.example(Stack(_shape[2], _shape[0]), becomes=Gather(_shape, [2, 0]), inputs=_image)
gather_sizes.example(Unsqueeze(Gather(_shape, 1), axes=[0]), becomes=Gather(_shape, [1]), inputs=_image)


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

"""Arithmetic on sizes, which exporters leave for the runtime although inference can do most of it now."""

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import f32, shape_text
from vizopt.ops import Concat, Gather, Range, Reshape, Shape, Size
from vizopt.ops.core.term import Term, constant
from vizopt.rules.helpers.simplest_reshape import reshaped

x = symbols("x")
_batch, _tokens = f32("batch", 2, 3), f32("batch", "length", 6)


@rule(numerics=EXACT, summary="known size folded")
def fold_known_sizes(op: Value) -> Proposal:
    """Shape(x)[1] -> 3: it reads only what is the same on every run, even if other sizes of x vary."""
    types, kind = op.node.types, op.kind
    if not types or any(type.value is None for type in types) or kind.is_source or not kind.is_pure:
        return None
    if all(arg.type.value is not None for arg in op.args):  # constant folding decides on these
        return None
    return [constant(type.value) for type in types]


fold_known_sizes.example(-Shape(x), becomes=lambda: -constant([2, 3]))
fold_known_sizes.example(Size(x) * Gather(Shape(x), 2), becomes=Size(x) * 3, inputs=_batch)


@rule(Range, numerics=EXACT, summary="Range bounds made scalars")
def fold_range_bounds(steps: Value) -> Proposal:
    """Range(0, [n], 1) -> Range(0, n, 1): a runtime takes a vector of one number for a bound only as long as that
    is no constant, so a known bound becomes a scalar."""
    bounds = [arg.type.value for arg in steps.args]
    if all(arg.rank == 0 for arg in steps.args) or None in bounds:
        return None
    return steps.op(*(bound.array.reshape(()) for bound in bounds if bound))


fold_range_bounds.example(Range(0, Shape(x, end=1) * 50, 1), becomes=lambda: Range(0, 100, 1))


@rule(Reshape, numerics=EXACT, summary="Reshape target made constant")
def fold_reshape_target(reshape: Value) -> Proposal:
    """Reshape(x, [Shape(x)[0], 6]) -> Reshape(x, [-1, 6]): a target can say -1 for "what is left over", and in
    some formats 0 for "as it was", so it need not be computed."""
    source, target = reshape.args
    if target.is_constant or reshape.shape is None:
        return None
    result = reshaped(source, reshape)
    require(result, f"no constant target means {shape_text(reshape.shape)} for every size, 0 included", target)
    return because(result, f"The target is always {shape_text(reshape.shape)}.")


def _leading(tensor: Term, count: int, *rest: Term | list[int]) -> Term:
    return Concat(Gather(Shape(tensor), list(range(count))), *rest, axis=0)


fold_reshape_target.example(Reshape(x, _leading(x, 1, [6])), becomes=x.reshape(-1, 6), inputs=_batch)
fold_reshape_target.example(
    Reshape(x, _leading(x, 2, [2, 3])), becomes=Reshape(x, [0, 0, 2, 3], zero_copies=True), inputs=_tokens
)
fold_reshape_target.example(Reshape(x, Gather(Shape(x), [1, 0, 2])), declines="no constant target", inputs=_tokens)

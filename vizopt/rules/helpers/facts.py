"""What the arithmetic rules can prove about a value, and the guards that they share."""

from vizopt import ops
from vizopt.engine.proposal import decline, require
from vizopt.engine.value import Value
from vizopt.ir import dtypes
from vizopt.limits import FOLD_GROWTH_BYTES
from vizopt.ops.core.term import Term

_NEVER_NEGATIVE = {ops.Abs, ops.Exp, ops.Relu, ops.Sqrt, ops.SquaredDifference}
_KEEPS_NONNEGATIVE = {ops.Add, ops.Mul, ops.Minimum, ops.ReduceSum, ops.ReduceMean}
_LINEAR = {ops.Conv, ops.ConvTranspose, ops.MatMul, ops.Gemm, ops.BatchNorm}
_AFFINE = {ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Transpose}

OPPOSITES = {
    ops.Less: ops.GreaterEqual,
    ops.LessEqual: ops.Greater,
    ops.Greater: ops.LessEqual,
    ops.GreaterEqual: ops.Less,
}
"""Of two numbers that are not NaN, exactly one comparison of each pair holds."""

SMALL = "a stored result needs a small shape that is known in advance"


def is_storable(x: Term) -> bool:
    """May a constant of its type be added to the model? Not every format can store one number for them all."""
    size = x.type.size
    return isinstance(size, int) and size * (dtypes.itemsize(x.dtype) or 1) <= FOLD_GROWTH_BYTES


def require_unshared(inner: Value) -> None:
    if inner.is_shared:
        decline(f"{inner} is needed elsewhere, so it would be computed anyway", inner)


def squared_in(square: Term) -> Term | None:
    """x, if it is Square(x), x * x or x ** 2."""
    kind = square.kind
    if kind is ops.Mul or kind is ops.Pow:
        x, other = square.args
        is_square = x == other if kind is ops.Mul else other.rank == 0 and other.is_all(2)
        return x if is_square else None
    return square.args[0] if kind is ops.Square else None


def is_nonnegative(x: Term, depth: int = 4) -> bool:
    """Is no element below zero, whatever the inputs? It may be NaN. Integers wrap around, so floats only."""
    kind = x.kind
    if not x.is_float:
        return False
    if kind in _NEVER_NEGATIVE or squared_in(x) is not None:
        return True
    if x.type.value is not None:
        tensor = x.type.value
        return not ((tensor.array.flat[:1] if tensor.is_splat else tensor.array) < 0).any()
    if kind is ops.Clip:
        return x.low is not None and x.low >= 0 and (x.high is None or x.high >= 0)
    if depth and (kind is ops.Maximum or kind in _KEEPS_NONNEGATIVE):
        return (any if kind is ops.Maximum else all)(is_nonnegative(arg, depth - 1) for arg in x.args)
    return False


def require_unfused(function: Value) -> None:
    """Declines to move an activation away from a layer, with whatever scale and bias stand between them."""
    if function.kind.family != "activation":
        return
    above = [function.args[0]]
    for _ in range(6):
        fused = any(value.kind in _LINEAR for value in above)
        require(not fused, "runtimes apply it for free within the convolution or product before it", function)
        above = [arg for value in above if value.kind in _AFFINE for arg in value.args[:2]]


def as_offset(total: Value) -> tuple[int, Value, int, Value] | None:
    """A sum or difference of a value and a constant, as (its sign, the value, its sign, the constant)."""
    if total.kind not in (ops.Add, ops.Sub) or len(args := total.args) != 2:
        return None
    (left, right), sign = args, 1 if total.kind is ops.Add else -1
    if left.is_constant == right.is_constant:
        return None
    return (1, left, sign, right) if right.is_constant else (sign, right, 1, left)


def require_mergeable(first: Value, second: Value, merged: Term) -> None:
    """One constant is to stand for two, and must not make the model larger."""
    sizes = [value.type.size or 0 for value in (first, second) if not value.is_shared]
    fits = is_storable(merged) or merged.type.size in sizes
    require(fits, "the merged constant would make the model larger")


def with_constants_regrouped(total: Value) -> Term | None:
    """(x + a) + b as x + (a + b), for constants a and b and any signs. Folding then computes a + b."""
    args = total.args
    if len(args) > 2:
        constants = [arg for arg in args if arg.is_constant]
        if not 2 <= len(constants) < len(args):
            return None
        require_mergeable(constants[0], constants[1], merged := constants[0] + constants[1])
        return total.op(*(arg for arg in args if not arg.is_constant), merged, *constants[2:])
    if (outer := as_offset(total)) is None or (inner := as_offset(outer[1])) is None:
        return None
    (flip, middle, b_sign, b), (x_sign, x, a_sign, a) = outer, inner
    require_unshared(middle)
    x_sign, a_sign = flip * x_sign, flip * a_sign
    merged = a + b if a_sign == b_sign else a - b if a_sign > 0 else b - a
    require_mergeable(a, b, merged)
    if x_sign < 0:  # then a or b is added
        return merged - x
    return x - merged if a_sign == b_sign == -1 else x + merged

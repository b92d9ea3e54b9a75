"""Products, quotients and powers."""

import numpy as np

from vizopt import ops
from vizopt.engine.pattern import rewrite, symbols
from vizopt.engine.proposal import Proposal, decline, require
from vizopt.engine.rule import EXACT, ROUNDING, rule
from vizopt.engine.value import Value
from vizopt.ir.tensor import Array, Tensor
from vizopt.ir.types import f32, i32
from vizopt.ops import Abs, Div, Erf, Floor, Mul, Reciprocal, Rsqrt, Sqrt, Square, SquaredDifference, Sub
from vizopt.ops.core.term import Term, constant
from vizopt.rules.helpers.facts import is_nonnegative, require_mergeable, require_unshared

x, y = symbols("x y")

_NOT_NEGATIVE = {"x may be -inf, whose power is a number but whose square root is NaN": lambda x: is_nonnegative(x)}

square_product = rewrite(
    "square_product", x * x, Square(x), numerics=EXACT, explanation="Square reads x once instead of twice."
)
square_product.example(x * x, becomes=Square(x))

square_power = rewrite(
    "square_power", x**2, Square(x), explanation="One multiplication is much cheaper than a general power."
)
square_power.example(x**2, becomes=Square(x))
square_power.example(x ** np.full(3, 2, np.float32), declines="would be f32[1]", inputs=f32(1))

use_square_root = rewrite(
    "use_square_root",
    x**0.5,
    Sqrt(x),
    when=_NOT_NEGATIVE,
    explanation="A square root is much cheaper than a general power.",
)
use_square_root.example(Abs(x) ** 0.5, becomes=Sqrt(Abs(x)))
use_square_root.example(x**0.5, declines="-inf")

use_inverse_square_root = rewrite(
    "use_inverse_square_root",
    x**-0.5,
    Rsqrt(x),
    when=_NOT_NEGATIVE,
    explanation="Rsqrt is much cheaper than a general power.",
)
use_inverse_square_root.example(Abs(x) ** -0.5, becomes=Rsqrt(Abs(x)))
use_inverse_square_root.example(x**-0.5, declines="-inf")

invert_power = rewrite(
    "invert_power",
    x**-1,
    Reciprocal(x),
    when={"integers have no reciprocals": lambda x: x.is_float},
    explanation="One division is much cheaper than a general power.",
)
invert_power.example(x**-1, becomes=Reciprocal(x))
invert_power.example(x ** np.float32(-1), declines="integers", inputs=i32(2, 3))

cancel_reciprocals = rewrite(
    "cancel_reciprocals",
    Reciprocal(Reciprocal(x)),
    x,
    explanation="The second undoes the first, apart from rounding.",
)
cancel_reciprocals.example(Abs(Reciprocal(Reciprocal(x))), becomes=Abs(x))


@rule(Square, numerics=ROUNDING)
def fuse_squared_difference(square: Value) -> Proposal:
    """Square(x - y) -> SquaredDifference(x, y): one pass over the data instead of two."""
    (difference,) = square.args
    if difference.kind is not Sub or not (square.is_float or square.is_integer):
        return None
    require_unshared(difference)
    return SquaredDifference(*difference.args)


_difference = x - y
fuse_squared_difference.example(Square(x - y), becomes=SquaredDifference(x, y))
fuse_squared_difference.example((Square(_difference), _difference), declines="needed elsewhere")


@rule(Div, Reciprocal, numerics=ROUNDING)
def multiply_by_inverse_root(quotient: Value) -> Proposal:
    """x / Sqrt(y) -> x * Rsqrt(y): a multiplication is cheaper than a division, and Rsqrt costs what Sqrt does."""
    *top, root = quotient.args
    if root.kind is not Sqrt or not quotient.is_float:
        return None
    require_unshared(root)
    return top[0] * Rsqrt(*root.args) if top else Rsqrt(*root.args)


_root = Sqrt(y)
multiply_by_inverse_root.example(x / Sqrt(y), becomes=x * Rsqrt(y))
multiply_by_inverse_root.example(Reciprocal(Sqrt(y)), becomes=Rsqrt(y))
multiply_by_inverse_root.example((x / _root, _root), declines="needed elsewhere")


@rule(Mul, numerics=ROUNDING)
def divide_directly(product: Value) -> Proposal:
    """x * Reciprocal(y) -> x / y: one op instead of two."""
    args = product.args
    other, reciprocal = args if args[1].kind is Reciprocal else args[::-1]
    if reciprocal.kind is not Reciprocal or other == reciprocal or not product.is_float:
        return None
    require_unshared(reciprocal)
    return other / reciprocal.args[0]


_reciprocal = Reciprocal(y)
divide_directly.example(x * Reciprocal(y), becomes=x / y)
divide_directly.example((x * _reciprocal, _reciprocal), declines="needed elsewhere")

_STEPS = {
    ops.Floor, ops.Ceil, ops.Round, ops.Mod, ops.FMod, ops.FloorDiv, ops.TruncateDiv,
    ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual, ops.Greater, ops.GreaterEqual,
}  # fmt: skip


def _require_no_step(value: Value) -> None:
    """Floor(49 / 49) is 1, but Floor(49 * (1 / 49)) is 0 in float64."""
    below = [value]
    for _ in range(3):
        below = list(dict.fromkeys(user for each in below for user in each.users if user.kind.elementwise))
        for user in below:
            if user.kind in _STEPS or (user.kind is ops.Cast and not user.is_float):
                decline(f"{user} would turn a difference in the last bit into a whole step", user)


def _as_scaled(product: Value) -> tuple[Value, Value, int] | None:
    """x * c or x / c, as (x, the constant c, its exponent)."""
    if product.kind is Mul or (product.kind is Div and product.is_float):
        left, right = product.args
        if right.is_constant and not left.is_constant:
            return left, right, 1 if product.kind is Mul else -1
        if left.is_constant and not right.is_constant and product.kind is Mul:
            return right, left, 1
    return None


def _elements(factor: Value) -> Array:
    """A splat's one number stands for them all."""
    tensor = factor.type.value
    assert tensor is not None
    return tensor.array.flat[:1].reshape(()) if tensor.is_splat else tensor.array


def _factor(like: Term, *powers: tuple[Value, int]) -> Term:
    """The product of float constants, each to the power 1 or -1, as a constant of the type of `like`."""
    wide: Array = np.ones((), np.float64)
    with np.errstate(all="ignore"):
        for factor, exponent in powers:
            wide = wide * _elements(factor) if exponent > 0 else wide / _elements(factor)
        narrow = np.asarray(wide).astype(_elements(powers[0][0]).dtype)
        error = np.abs(narrow.astype(np.float64) - wide)
    smallest = np.finfo(np.float32 if like.dtype == "bfloat16" else narrow.dtype).tiny
    fits = np.isfinite(error) & (np.abs(wide) >= smallest)
    require(fits.all(), "the new constant would be zero, infinite or too small to keep its precision")
    return constant(Tensor.of(np.broadcast_to(narrow, like.shape or ())))


@rule(Mul, Div, numerics=ROUNDING, summary="constant factors merged")
def merge_constant_factors(product: Value) -> Proposal:
    """(x * a) * b -> x * (a * b): the product of the constants can be computed now. So can their quotient."""
    if (outer := _as_scaled(product)) is None or (inner := _as_scaled(outer[0])) is None:
        return None
    (middle, b, b_exponent), (source, a, a_exponent) = outer, inner
    if not (product.is_float or product.is_integer):
        return None
    require_unshared(middle)
    require_mergeable(a, b, merged := a * b)
    if product.is_integer:
        return source * merged
    _require_no_step(product)
    return source * _factor(merged, (a, a_exponent), (b, b_exponent))


_double = x * 2
merge_constant_factors.example(x * 2 * 3, becomes=x * 6)
merge_constant_factors.example(3 * (x / 2), becomes=x * 1.5)
merge_constant_factors.example(x * 1e30 * 1e30, declines="infinite")
merge_constant_factors.example(Floor(x * 3 / 7), declines="whole step")
merge_constant_factors.example((_double * 3, _double), declines="needed elsewhere")


@rule(Div, numerics=ROUNDING)
def multiply_by_reciprocal(quotient: Value) -> Proposal:
    """x / c -> x * (1 / c): a multiplication is cheaper than a division, and 1 / c can be computed now."""
    if (scaled := _as_scaled(quotient)) is None:
        return None
    source, divisor, _ = scaled
    require(all(user.kind is not Erf for user in quotient.users), "runtimes recognize Gelu by this division")
    require_mergeable(divisor, divisor, divisor)
    _require_no_step(quotient)
    return source * _factor(divisor, (divisor, -1))


multiply_by_reciprocal.example(x / 4, becomes=x * 0.25)
multiply_by_reciprocal.example(x / 0, declines="infinite")
multiply_by_reciprocal.example(Floor(x / 49), declines="whole step")
multiply_by_reciprocal.example(Erf(x / 2**0.5), declines="Gelu")

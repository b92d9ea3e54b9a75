"""Signs and sums."""

from functools import reduce

import numpy as np

from vizopt.engine.pattern import rewrite, symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import EXACT, ROUNDING, rule
from vizopt.engine.value import Value
from vizopt.ir.types import Shape, f16, f32, i32, shape_text
from vizopt.ops import Abs, Add, Conv, Cos, Cosh, Div, Mul, Neg, Square, Sub
from vizopt.ops.core.term import Term, constant
from vizopt.ops.inference.broadcast import broadcast_shapes, stretches
from vizopt.rules.helpers.facts import require_mergeable, require_unshared, with_constants_regrouped

x, y, z = symbols("x y z")

remove_added_negation = rewrite(
    "remove_added_negation", x + -y, x - y, numerics=EXACT, explanation="Adding the opposite is subtracting."
)
remove_added_negation.example(-y + x, becomes=x - y)

remove_subtracted_negation = rewrite(
    "remove_subtracted_negation", x - -y, x + y, numerics=EXACT, explanation="Subtracting the opposite is adding."
)
remove_subtracted_negation.example(x - -y, becomes=x + y)

cancel_negated_factors = rewrite(
    "cancel_negated_factors", -x * -y, x * y, numerics=EXACT, explanation="Minus times minus is plus."
)
cancel_negated_factors.example(-x * -y, becomes=x * y)


@rule(Neg, numerics=EXACT)
def reverse_difference(negation: Value) -> Proposal:
    """-(x - y) -> y - x: subtracting the other way round gives the other sign."""
    (difference,) = negation.args
    if difference.kind is not Sub:
        return None
    require_unshared(difference)
    return difference.op(*reversed(difference.args))


_difference = x - y
reverse_difference.example(-(x - y), becomes=y - x)
reverse_difference.example((-_difference, _difference), declines="needed elsewhere")


@rule(Mul, Div, numerics=EXACT, summary="sign moved into a constant")
def negate_constant(product: Value) -> Proposal:
    """(-x) * c -> x * (-c): a constant can change its sign now, once."""
    args = product.args
    negation, factor = args if args[0].kind is Neg else args[::-1]
    if negation.kind is not Neg or not factor.is_constant or negation.has_constant_args or not product.is_float:
        return None
    require_unshared(negation)
    require_mergeable(factor, factor, factor)
    return product.op(*(-factor if arg == factor else negation.args[0] for arg in args))


_negation = -x
negate_constant.example(-x * 0.5, becomes=x * -constant(0.5))
negate_constant.example(2 / -x, becomes=-constant(2.0) / x)
negate_constant.example((_negation * 0.5, _negation), declines="needed elsewhere")


@rule(Abs, Square, Cos, Cosh, numerics=EXACT, summary="sign before {op} dropped")
def drop_unused_sign(even: Value) -> Proposal:
    """f(-x) -> f(x): Abs, Square, Cos and Cosh give the same for either sign, so they need no Abs before them
    either."""
    (signed,) = even.args
    return even.op(*signed.args) if signed.kind in (Neg, Abs) and even.is_float else None


drop_unused_sign.example(Square(-x), becomes=Square(x))
drop_unused_sign.example(Cos(Abs(x)), becomes=Cos(x))


@rule(Add, Sub, numerics=EXACT, summary="constants regrouped")
def regroup_integer_constants(total: Value) -> Proposal:
    """(x + a) + b -> x + (a + b): integers add up to the same in any order, and a + b can be computed now."""
    regrouped = with_constants_regrouped(total)
    require(regrouped is None or total.is_integer, "with floats, a large constant could swallow a small epsilon")
    return regrouped


_offset = x + 1
regroup_integer_constants.example((x + 5) - 2, becomes=x + (constant(5, "int32") - 2), inputs=i32(2, 3))
regroup_integer_constants.example((1 - x) + 1e-8, declines="epsilon")
regroup_integer_constants.example((_offset + 2, _offset), declines="needed elsewhere", inputs=i32(2, 3))
regroup_integer_constants.example(
    lambda: x + np.ones((200, 1), np.int32) + np.ones(200, np.int32), declines="model larger", inputs=i32()
)


@rule(Add, numerics=ROUNDING)
def count_repeated_terms(total: Value) -> Proposal:
    """x + x + x -> x * 3: one multiplication instead of several additions."""
    terms = total.args
    if len(terms) < 2 or any(term != terms[0] for term in terms) or not (total.is_float or total.is_integer):
        return None
    require(len(terms) > 2, "one addition costs no more than one multiplication")
    require(len(terms) < 128 or total.dtype in ("float32", "float64"), "the count may not fit the dtype")
    return terms[0] * len(terms)


count_repeated_terms.example(Add(x, x, x), becomes=x * 3)
count_repeated_terms.example(x + x, declines="costs no more")
count_repeated_terms.example(Add(*[x] * 128), declines="may not fit", inputs=f16(2))


def _is_plain_sum(value: Value) -> bool:
    """Runtimes add one term within a convolution for free, so such a sum is left alone too."""
    return value.kind is Add and not any(term.value is not None or term.kind is Conv for term in value.args)


def _terms(total: Value) -> tuple[list[Value], int]:
    """The leaves of a tree of sums from left to right, and the number of sums."""
    terms, sums, stack = [], 1, list(reversed(total.args))
    while stack:
        term = stack.pop()
        if _is_plain_sum(term) and _is_read_once(term):
            sums += 1
            stack += reversed(term.args)
        else:
            terms.append(term)
    return terms, sums


def _is_read_once(term: Value) -> bool:
    return term.user is not None and term.user.args.count(term) == 1


@rule(Add, numerics=ROUNDING, summary="sums merged")
def merge_sums(total: Value) -> Proposal:
    """(x + y) + z -> Add(x, y, z): one op adds all the terms of one shape, and stores no partial sums. Smaller
    shapes are added first. A sum with a constant stays as it is written, since that may be an epsilon."""
    if not any(term.kind is Add for term in total.args) or not _is_plain_sum(total):
        return None
    if _is_read_once(total) and _is_plain_sum(total.user):  # type: ignore[arg-type]
        return None  # the whole tree is merged at its root
    terms, sums = _terms(total)
    if sums == 1:
        return None
    groups: dict[Shape, list[Term]] = {}
    for term in terms:
        require(term.shape is not None, f"the shape of {term} is not known", term)
        groups.setdefault(term.shape or (), []).append(term)
    needed = sum(len(group) > 1 for group in groups.values()) + len(groups) - 1
    require(needed < sums, "only terms of provably equal shape share an op, and that would save nothing")
    ordered = [groups[shape] for shape in sorted(groups, key=_bulk)]
    return reduce(Add, (Add(*group, broadcasts=False) if len(group) > 1 else group[0] for group in ordered))


def _bulk(shape: Shape) -> float:
    """A guess at the number of elements, only to choose an order."""
    return float(np.prod([size if isinstance(size, int) else 64 for size in shape], dtype=float))


_mixed = {"x": f32(2, 3), "y": f32(3), "z": f32(3)}
merge_sums.example(x + y + z, becomes=Add(x, y, z, broadcasts=False))
merge_sums.example(x + y + z, declines="would save nothing", inputs=_mixed)
merge_sums.example(x + y + z, declines="is not known", inputs=f32()._replace(shape=None))


@rule(Add, Mul, numerics=ROUNDING, summary="small operands combined first")
def minimize_broadcasts(outer: Value) -> Proposal:
    """(x + small) + tiny -> x + (small + tiny): the small operands meet first, so only one op has the full size.
    Products are regrouped in the same way. Constants stay where they are."""
    args = outer.args
    if len(args) != 2 or outer.rank is None:
        return None
    for inner, second in (args, args[::-1]):
        if inner.kind is not outer.kind or len(pair := inner.args) != 2:
            continue
        if any(operand.value is not None for operand in (*pair, second)):
            continue
        for large, first in (pair, pair[::-1]):
            small = broadcast_shapes(first.shape, second.shape)
            if not stretches(large.shape, small) and _is_smaller(small, large.shape):
                require_unshared(inner)
                regrouped = outer.kind(large, outer.kind(first, second))
                return because(regrouped, f"{first} and {second} only make a {shape_text(small)}.")
    return None


def _is_smaller(small: Shape | None, large: Shape | None) -> bool:
    """Is it repeated along an axis of `large`?"""
    if small is None or large is None:
        return False
    return any(a == 1 and b != 1 for a, b in zip((1,) * (len(large) - len(small)) + small, large))


_product = x * y
minimize_broadcasts.example(x + y + z, becomes=x + (y + z), inputs=_mixed)
minimize_broadcasts.example((_product * z, _product), declines="needed elsewhere", inputs=_mixed)

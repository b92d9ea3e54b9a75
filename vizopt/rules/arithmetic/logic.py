"""Boolean algebra, and choosing with Where."""

import numpy as np

from vizopt.engine.pattern import rewrite, symbols
from vizopt.engine.proposal import Proposal, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import boolean, f32, i32
from vizopt.ops import And, Equal, Maximum, Minimum, Not, NotEqual, Or, Relu, Where
from vizopt.ops.inference.broadcast import stretches
from vizopt.rules.helpers.facts import OPPOSITES, SMALL, is_storable, require_unshared

c, d, x, y = symbols("c d x y")

_FLAGS = boolean(2, 3)
_CHOICE = {"c": _FLAGS, "x": f32(2, 3), "y": f32(2, 3)}

remove_and_true = rewrite("remove_and_true", c & True, c, numerics=EXACT, explanation="Only c decides.")
remove_and_true.example(~(c & True), becomes=~c, inputs=_FLAGS)

remove_or_false = rewrite("remove_or_false", c | False, c, numerics=EXACT, explanation="Only c decides.")
remove_or_false.example(~(c | False), becomes=~c, inputs=_FLAGS)

_STORABLE = {SMALL: lambda c: is_storable(c)}

fold_and_false = rewrite(
    "fold_and_false", c & False, False, when=_STORABLE, numerics=EXACT, explanation="It is false whatever c is."
)
fold_and_false.example(d | (c & False), becomes=d | np.zeros((2, 3), bool), inputs=_FLAGS)
fold_and_false.example(c & False, declines="known in advance", inputs=boolean("batch"))

fold_or_true = rewrite(
    "fold_or_true", c | True, True, when=_STORABLE, numerics=EXACT, explanation="It is true whatever c is."
)
fold_or_true.example(d & (c | True), becomes=d & np.ones((2, 3), bool), inputs=_FLAGS)
fold_or_true.example(c | True, declines="known in advance", inputs=boolean("batch"))


@rule(And, Or, Maximum, Minimum, numerics=EXACT, summary="idle {op} removed")
def remove_repeated_operand(op: Value) -> Proposal:
    """c & c -> c, (c & d) & d -> c & d: asking twice gives the same answer. So it is for Or, Maximum and Minimum."""
    args = op.args
    if len(args) != 2:
        return None
    for first, second in (args, args[::-1]):
        if first == second or (first.kind is op.kind and second in first.args):
            return first
    return None


remove_repeated_operand.example(~(c & c), becomes=~c, inputs=_FLAGS)
remove_repeated_operand.example(Relu(Maximum(Maximum(x, y), y)), becomes=Relu(Maximum(x, y)))


@rule(Not, numerics=EXACT)
def invert_equality(negation: Value) -> Proposal:
    """~(x == y) -> x != y: exactly one of the two holds, even for NaN."""
    (test,) = negation.args
    if test.kind not in (Equal, NotEqual):
        return None
    require_unshared(test)
    return (NotEqual if test.kind is Equal else Equal)(*test.args)


_equal = Equal(x, y)
invert_equality.example(~Equal(x, y), becomes=NotEqual(x, y))
invert_equality.example((~_equal, _equal), declines="needed elsewhere")


@rule(Not, numerics=EXACT)
def invert_integer_comparison(negation: Value) -> Proposal:
    """~(x < y) -> x >= y: of two integers, one is either less than the other or at least as large."""
    (test,) = negation.args
    if test.kind not in OPPOSITES:
        return None
    require(test.args[0].is_integer, "a float may be NaN, which is neither less nor greater nor equal", test)
    require_unshared(test)
    return OPPOSITES[test.kind](*test.args)


_less = x < y
invert_integer_comparison.example(~(x < y), becomes=x >= y, inputs=i32(2, 3))
invert_integer_comparison.example(~(x < y), declines="NaN")
invert_integer_comparison.example((~_less, _less), declines="needed elsewhere", inputs=i32(2, 3))

swap_choices = rewrite(
    "swap_choices",
    Where(~c, x, y),
    Where(c, y, x),
    numerics=EXACT,
    explanation="Swapping the choices does the work of the Not.",
)
swap_choices.example(Where(~c, x, y), becomes=Where(c, y, x), inputs=_CHOICE)

use_condition = rewrite(
    "use_condition",
    Where(c, True, False),
    c,
    numerics=EXACT,
    explanation="It is true where c is true and false where c is false.",
)
use_condition.example(~Where(c, np.True_, np.False_), becomes=~c, inputs=_FLAGS)


@rule(Where, numerics=EXACT, summary="known choice made")
def make_known_choice(where: Value) -> Proposal:
    """Where(true, x, y) -> x, Where(c, x, x) -> x: every element comes from the same operand."""
    condition, first, second = args = where.args
    chosen = first if first == second or condition.is_all(True) else second if condition.is_all(False) else None
    if chosen is None:
        return None
    for other in args:
        require(other == chosen or not stretches(chosen.shape, other.shape), f"{other} may stretch the result", other)
    return chosen


make_known_choice.example(Relu(Where(np.True_, x, y)), becomes=Relu(x))
make_known_choice.example(Relu(Where(c, x, x)), becomes=Relu(x), inputs=_CHOICE)
make_known_choice.example(Where(np.True_, x, y), declines="stretch", inputs={"x": f32(3), "y": f32(2, 3)})


@rule(Where, numerics=EXACT, summary="repeated choice skipped")
def skip_repeated_choice(where: Value) -> Proposal:
    """Where(c, Where(c, x, y), z) -> Where(c, x, z): where the outer one reads the inner one, c is already known."""
    condition, *choices = where.args
    for side, inner in enumerate(choices):
        if inner.kind is Where and inner.args[0] == condition:
            choices[side], unread = inner.args[1 + side], inner.args[2 - side]
            direct = where.op(condition, *choices)
            require(not stretches(direct.shape, unread.shape), f"{unread} may stretch the result", unread)
            return direct
    return None


skip_repeated_choice.example(Where(c, Where(c, x, y), 0), becomes=Where(c, x, 0), inputs=_CHOICE)
skip_repeated_choice.example(Where(c, Where(c, x, y), 0), declines="stretch", inputs={**_CHOICE, "y": f32(4, 2, 3)})

"""Boolean algebra, and choosing with Where."""

import numpy as np

from vizopt.engine.define import rewrite, rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, require
from vizopt.engine.rule import EXACT
from vizopt.engine.value import Value
from vizopt.ir.types import boolean, f32, i32
from vizopt.ops import And, Equal, Maximum, Minimum, NotEqual, Or, Relu, Where
from vizopt.ops.core.term import constant
from vizopt.ops.inference.broadcast import stretches
from vizopt.rules.helpers.facts import SMALL, floats, is_storable

c, d, x, y, z, xs = symbols("c d x y z xs")
a, b, k = symbols("a b k", constant=True)
f = symbols("f", kinds=[And, Or, Maximum, Minimum])

OPPOSITES = {~(x < y): x >= y, ~(x <= y): x > y, ~(x > y): x <= y, ~(x >= y): x < y}
"""They hold for all numbers but NaN."""

_FLAGS = boolean(2, 3)
_CHOICE = {"c": _FLAGS, "x": f32(2, 3), "y": f32(2, 3)}

remove_and_true = rewrite("remove_and_true", c & True, c, numerics=EXACT, explanation="Only c decides.")
remove_and_true.example(~(c & True), becomes=~c, inputs=_FLAGS)

remove_or_false = rewrite("remove_or_false", c | False, c, numerics=EXACT, explanation="Only c decides.")
remove_or_false.example(~(c | False), becomes=~c, inputs=_FLAGS)

_STORABLE = {SMALL: lambda c: is_storable(c)}

fold_and_false = rewrite(
    "fold_and_false",
    c & False,
    False,
    when=_STORABLE,
    numerics=EXACT,
    explanation="If its shape is small and known, the result can be stored: it is false whatever c is.",
)
fold_and_false.example(d | (c & False), becomes=d | np.zeros((2, 3), bool), inputs=_FLAGS)
fold_and_false.example(c & False, declines="known in advance", inputs=boolean("batch"))

fold_or_true = rewrite(
    "fold_or_true",
    c | True,
    True,
    when=_STORABLE,
    numerics=EXACT,
    explanation="If its shape is small and known, the result can be stored: it is true whatever c is.",
)
fold_or_true.example(d & (c | True), becomes=d & np.ones((2, 3), bool), inputs=_FLAGS)
fold_or_true.example(c | True, declines="known in advance", inputs=boolean("batch"))


@rule(f(x, x), f(f(*xs).named("x"), y), numerics=EXACT, summary="idle {op} removed")
def remove_repeated_operand(x: Value, y: Value | None = None) -> Proposal:
    """Asking twice gives the same answer: c & c is c, and (c & d) & d is c & d."""
    require(y is None or y in x.args, "no operand comes twice")
    return x


remove_repeated_operand.example(~(c & c), becomes=~c, inputs=_FLAGS)
remove_repeated_operand.example(Relu(Maximum(Maximum(x, y), y)), becomes=Relu(Maximum(x, y)))

invert_equality = rewrite(
    "invert_equality",
    {~Equal(x, y): NotEqual(x, y), ~NotEqual(x, y): Equal(x, y)},
    allow_shared=False,
    numerics=EXACT,
    explanation="Exactly one of the two holds, even for NaN.",
)
_equal = Equal(x, y)
invert_equality.example(~Equal(x, y), becomes=NotEqual(x, y))
invert_equality.example((~_equal, _equal), declines="needed elsewhere")

invert_integer_comparison = rewrite(
    "invert_integer_comparison",
    OPPOSITES,
    when={"a float may be NaN, which is neither less nor greater nor equal": lambda x: x.is_integer},
    allow_shared=False,
    numerics=EXACT,
    explanation="If they are integers, neither is NaN, so one is either less than the other or at least as large.",
)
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


@rule(Where(True, x, y), Where(False, y, x), Where(c, x, x), numerics=EXACT, summary="known choice made")
def make_known_choice(root: Value, x: Value) -> Proposal:
    """Every element comes from the same operand."""
    for other in root.args:
        require(other == x or not stretches(x.shape, other.shape), f"{other} may stretch the result", other)
    return x


make_known_choice.example(Relu(Where(np.True_, x, y)), becomes=Relu(x))
make_known_choice.example(Relu(Where(c, x, x)), becomes=Relu(x), inputs=_CHOICE)
make_known_choice.example(Where(np.True_, x, y), declines="stretch", inputs={"x": f32(3), "y": f32(2, 3)})

skip_repeated_choice = rewrite(
    "skip_repeated_choice",
    {Where(c, Where(c, x, y), z): Where(c, x, z), Where(c, z, Where(c, y, x)): Where(c, z, x)},
    when={"y may stretch the result": lambda c, x, y, z: not stretches(Where(c, x, z).shape, y.shape)},
    numerics=EXACT,
    summary="repeated choice skipped",
    explanation="If y does not stretch the result, it can go: where the outer one reads the inner one, c is already"
    " known.",
)
skip_repeated_choice.example(Where(c, Where(c, x, y), 0), becomes=Where(c, x, 0), inputs=_CHOICE)
skip_repeated_choice.example(Where(c, Where(c, x, y), 0), declines="stretch", inputs={**_CHOICE, "y": f32(4, 2, 3)})


@rule(Where(c, a, b) * k, numerics=EXACT, summary="choices scaled in advance")
def scale_choices(c: Value, a: Value, b: Value, k: Value) -> Proposal:
    """If a, b and k are single numbers, both products can be computed in advance."""
    require(all(each.type.size == 1 for each in (a, b, k)), "a, b and k are not all single numbers")
    return Where(c, a * k, b * k)


_two, _three, _five = (constant(number, "float32") for number in (2, 3, 5))
scale_choices.example(Where(c, _two, _three) * _five, becomes=Where(c, _two * _five, _three * _five), inputs=_FLAGS)
scale_choices.example(Where(c, _two, floats(1, 2, 3)) * _five, declines="single numbers", inputs=_FLAGS)

RULES = (
    remove_and_true, remove_or_false, fold_and_false, fold_or_true, remove_repeated_operand, invert_equality,
    invert_integer_comparison, swap_choices, use_condition, make_known_choice, skip_repeated_choice, scale_choices,
)  # fmt: skip

"""Taking what the terms of a sum have in common out of the sum."""

from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import ROUNDING
from vizopt.engine.value import Value
from vizopt.ir.types import f32, i32, same_shape
from vizopt.ops import Add, Div, FloorDiv, Mul, TruncateDiv

x, a, b, c = symbols("x a b c")


@rule(Add, numerics=ROUNDING, summary="common factor hoisted")
def hoist_common_factor(total: Value) -> Proposal:
    """x*a + x*b -> x*(a + b), a/x + b/x -> (a + b)/x: one multiplication or division instead of several."""
    terms = total.args
    first = terms[0]
    if first.kind not in (Mul, Div, FloorDiv, TruncateDiv) or len(set(terms)) < 2:
        return None
    if any(term.kind is not first.kind for term in terms):
        return None
    pairs = [term.args for term in terms]
    if first.kind is Mul:
        shared = next((factor for factor in pairs[0] if all(factor in pair for pair in pairs)), None)
        require(shared is not None, "the products have no factor in common")
        rest = [right if left == shared else left for left, right in pairs]
    else:
        rest, shared = [top for top, _ in pairs], pairs[0][1]
        hint = ": a shared numerator cannot be hoisted" if len(set(rest)) == 1 else ""
        require(all(bottom == shared for _, bottom in pairs), f"the denominators differ{hint}")
        require(first.kind is Div and total.is_float, "this division rounds each term to a whole number", first)
    require(
        total.broadcasts or same_shape(*(term.type for term in rest)),
        "AddN does not broadcast, and the shapes of the remaining operands are not provably equal",
    )
    for term in terms:
        require(not term.is_shared, f"{term} is needed elsewhere, so it would be computed anyway", term)
    if first.kind is Mul:
        return because(first.op(shared, total.op(*rest)), f"Every term is multiplied by {shared}.")
    return because(first.op(total.op(*rest), shared), f"Every term is divided by {shared}.")


_product = x * a
hoist_common_factor.example(x * a + b * x, becomes=x * (a + b))
hoist_common_factor.example(a / x + b / x, becomes=(a + b) / x)
hoist_common_factor.example(Add(x * a, x * b, x * c, broadcasts=False), becomes=x * Add(a, b, c, broadcasts=False))
hoist_common_factor.example(x * a + b * c, declines="no factor in common")
hoist_common_factor.example(x / a + x / b, declines="shared numerator")
hoist_common_factor.example(a / x + b / x, declines="rounds each term", inputs=i32(2, 3))
hoist_common_factor.example(
    Add(x * a, x * b, broadcasts=False),
    declines="AddN does not broadcast",
    inputs={"x": f32(2, 3), "a": f32(2, 3), "b": f32(1, 3)},
)
hoist_common_factor.example((_product + x * b, _product), declines="needed elsewhere")

RULES = (hoist_common_factor,)

"""Control edges that order nothing, or nothing that is not ordered already."""

from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, require
from vizopt.engine.rule import EXACT
from vizopt.engine.value import Value
from vizopt.ops import CheckNumerics, Exp, Neg, NoOp, Relu

x, y = symbols("x y")
_check = CheckNumerics(y)

SEARCH = 200
"""How many ancestors are searched for a longer path."""


def _listed(values: list[Value]) -> str:
    return ", ".join(map(repr, values[:3])) + (f" and {len(values) - 3:,} more" if len(values) > 3 else "")


@rule(numerics=EXACT, summary="needless control edges dropped")
def drop_needless_control_edges(node: Value) -> Proposal:
    """f(x, ^c) -> f(x): if no side effect or branch comes before c, waiting for it changes nothing."""
    if not node.node.controls:
        return None
    controls = node.controls
    needless = [control for control in controls if not control.follows_effects]
    require(needless, f"it waits for a side effect or a branch, through {controls[0]}", controls[0])
    needed = [control for control in controls if control.follows_effects]
    return Edit(controls={node: needed}, note=f"{node} need not wait for {_listed(needless)}.")


drop_needless_control_edges.example(Relu(x).after(Exp(y)), becomes=Relu(x))
drop_needless_control_edges.example(Relu(x).after(_check), declines="waits for a side effect")


@rule(numerics=EXACT, summary="implied control edges dropped")
def drop_implied_control_edges(node: Value) -> Proposal:
    """f(g(c), ^c) -> f(g(c)): another path already makes it wait for c."""
    if not node.node.controls or node.kind.is_flow:
        return None
    controls = node.controls
    earlier = {value.name for value in node.inputs if value}
    queue = [value for value in (*node.inputs, *controls) if value]
    for value in queue:
        if len(queue) < len(controls) + SEARCH and not value.kind.is_flow:  # a Merge does not wait for all its inputs
            above = [v for v in (*value.inputs, *value.controls) if v and v.name not in earlier]
            earlier.update(v.name for v in above)
            queue += above
    implied = [control for control in controls if control.name in earlier]
    if not implied:
        return None
    needed = [control for control in controls if control.name not in earlier]
    return Edit(controls={node: needed}, note=f"{node} already runs after {_listed(implied)}.")


drop_implied_control_edges.example(Relu(Neg(_check)).after(_check), becomes=Relu(Neg(_check)))


@rule(numerics=EXACT, summary="{op} that only orders bypassed")
def bypass_ordering_node(node: Value) -> Proposal:
    """f(x, ^NoOp(^c)) -> f(x, ^c): nothing reads the node in between, so it only passes an ordering on."""
    if not node.follows_effects or not node.kind.is_pure or node.is_output or node.has_readers:
        return None
    waiters = node.waiters
    before = [value for value in (*node.inputs, *node.controls) if value and value.follows_effects]
    require(not any(v.kind.is_flow for v in (*before, *waiters)), "it ties its waiters to a branch or a loop")
    require(len(before) * len(waiters) <= len(before) + len(waiters), "it saves edges by gathering them")
    controls = {waiter: [*(c for c in waiter.controls if c != node), *before] for waiter in waiters}
    return Edit(controls=controls, note=f"{_listed(list(waiters))} can wait for {_listed(before)} directly.")


bypass_ordering_node.example(Relu(x).after(NoOp().after(_check)), becomes=Relu(x).after(_check))
_gate = NoOp().after(_check, CheckNumerics(x))
bypass_ordering_node.example(tuple(f(x).after(_gate) for f in (Relu, Neg, Exp)), declines="saves edges")

RULES = (drop_needless_control_edges, drop_implied_control_edges, bypass_ordering_node)

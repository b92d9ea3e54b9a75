"""Checks two graphs from any source against each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from vizopt.check.inputs import Given, feeds_for, has_default
from vizopt.check.outputs import Tolerance, compare_outputs
from vizopt.check.report import NOT_CHECKED, Fault, Report, Verdict
from vizopt.check.reproducer import cut
from vizopt.check.values import Values
from vizopt.engine.history import History
from vizopt.errors import VizoptError
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref
from vizopt.ir.order import reachable


def check_graphs(
    a: Graph, b: Graph, pairs: Sequence[tuple[Ref, Ref]], inputs: Given = None, *, seed: int = 0
) -> Report:
    """Compares the outputs, and if they differ names the first of `pairs`, given producers first, that does."""
    feeds = feeds_for(a, inputs, seed)
    extra = [name for name in b.inputs if name not in a.inputs and not has_default(b[name])]
    if extra and a.outputs.keys() <= b.outputs.keys():
        reason = f"The second graph needs the input {extra[0]!r}, which the first does not have."
        return Report((), Verdict(NOT_CHECKED, reason=reason))
    outputs, fault = compare_outputs(a, b, feeds)
    if fault and fault.reproducer and (first := _first_divergence(a, b, pairs, fault.tensor, fault.inputs)):
        reason = f"{outputs.reason} The first tensor that diverges is {first.tensor}."
        return Report((), replace(outputs, reason=reason), first)
    return Report((), outputs, fault)


def _first_divergence(
    a: Graph, b: Graph, pairs: Sequence[tuple[Ref, Ref]], output: str, arrays: Mapping[str, Any]
) -> Fault | None:
    """A pair was only mismatched, and is passed over, if all the later pairs that it leads to agree again."""
    old, new = (Values(History(g).now, {name: x for name, x in arrays.items() if name in g.inputs}) for g in (a, b))
    tolerance, upstream = Tolerance.of(a), reachable(a.nodes, [a.outputs[output].node])
    faults: dict[Ref, Fault | None] = {}
    for first, second in pairs:
        try:
            if first.node in upstream:
                faults[first] = tolerance.judge(repr(first), old[first], new[second])[1]
        except VizoptError:
            continue
    blamed = {a.outputs[output]}
    for node in reversed(list(a)):
        ports = [Ref(node.name, port) for port in range(node.ports)]
        if any(ref in blamed and faults.get(ref, True) for ref in ports):
            blamed.update(node.inputs)
    found = [(ref, fault) for ref, fault in faults.items() if fault and ref in blamed]
    if not found:
        return None
    # A constant that was folded differs in shape or scale from its match, and is no fault by itself.
    computed = [pair for pair in found if not a[pair[0].node].kind.is_source]
    ref, fault = (computed or found)[0]
    try:
        piece, given = cut(a, {ref.node}, [ref], old)
    except (VizoptError, KeyError):
        return replace(fault, inputs=arrays, reproducer=a)
    return replace(fault, inputs=given, reproducer=piece)

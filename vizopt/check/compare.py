"""`diff.check()`: a verdict on the outputs of two graphs from any source, and on each place where they differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vizopt.check import coverage
from vizopt.check.drift import Comparison
from vizopt.check.graphs import Graphs
from vizopt.check.inputs import Given, feeds_for
from vizopt.check.outputs import compare_outputs
from vizopt.check.places.judging import Place
from vizopt.check.report import IDENTICAL, NOT_CHECKED, ROUNDING, WRONG, Report, Verdict
from vizopt.check.tolerance import Limit, bounds_of
from vizopt.engine.step import Step
from vizopt.runs.diff import Diff


def check_diff(diff: Diff, inputs: Given = None, *, seed: int = 0, rtol: Limit = None, atol: Limit = None) -> Report:
    graphs = Graphs(diff.before, diff.given, diff.names, diff.renamed_inputs)
    bounds = bounds_of(graphs.old, rtol, atol)
    comparison = compare_outputs(graphs, feeds_for(graphs.old, inputs, seed), bounds)
    doubts = list(comparison.doubts)
    if comparison.feeds and not comparison.fault:
        doubts += coverage.hidden_overflow(comparison)
        doubts += [place.reason for place in comparison.places if place.reason and not place.tensor.is_wrong]
        doubts += [] if bounds else coverage.unfelt_constants(comparison)
        doubts += coverage.unread_rows(comparison)
        doubts += coverage.untaken_branches(comparison)
    # Other tools do not promise what a row of nothing but padding gives, so that is told, and is no doubt.
    outputs = replace(comparison.verdict, reason=f"{comparison.verdict.reason} {comparison.fully_masked}".rstrip())
    return Report(_verdicts(diff.steps, comparison), outputs, comparison.fault, tuple(doubts), comparison)


def _verdicts(steps: Sequence[Step], comparison: Comparison) -> tuple[Verdict, ...]:
    """A step is as good as the worst place that it touches. A wrong place blames one step."""
    if not comparison.places:
        return tuple(Verdict(NOT_CHECKED, reason="The two graphs were not both run.", step=step) for step in steps)
    names = comparison.graphs.names
    step_of = {name: step for step in steps for name in step.entry.changes}
    verdicts: dict[Step, Verdict] = {}
    for place in comparison.places:
        nodes = [*sorted(names.get(name, name) for name in place.new), *sorted(place.old)]
        touched = list(dict.fromkeys(step_of[name] for name in nodes if name in step_of))
        if place.tensor.is_wrong and comparison.fault and touched:
            blamed = _blamed(place, comparison, step_of) or touched[0]
            if blamed not in verdicts or verdicts[blamed].status != WRONG:
                verdicts[blamed] = Verdict(WRONG, place.tensor.added, place.reason, blamed)
        for step in touched:
            verdicts.setdefault(step, _verdict(step, place, is_fault=bool(comparison.fault)))
    return tuple(verdicts.get(step) or Verdict(IDENTICAL, step=step) for step in steps)


def _blamed(place: Place, comparison: Comparison, step_of: dict[str, Step]) -> Step | None:
    """That of the constant at fault, or else of the node."""
    graphs, fault = comparison.graphs, place.fault
    node = graphs.new.nodes[fault.node if fault else place.tensor.node]
    constants = [ref.node for ref in node.inputs if fault and ref.node in fault.constants]
    names = (graphs.names.get(name, name) for name in (*constants, node.name))
    return next((step_of[name] for name in names if name in step_of), None)


def _verdict(step: Step, place: Place, *, is_fault: bool) -> Verdict:
    added = place.tensor.added
    if not place.tensor.is_wrong:
        return Verdict(ROUNDING if added else IDENTICAL, added, step=step)
    if is_fault:
        return Verdict(NOT_CHECKED, reason="It cannot be told apart from a wrong step beside it.", step=step)
    if place.tensor.overflows:
        return Verdict(NOT_CHECKED, reason="It overflows, which the outputs do not show.", step=step)
    return Verdict(ROUNDING, added, f"{place.reason} The outputs are within their allowance.", step)

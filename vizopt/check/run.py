"""`run.check()`: a verdict on every step, and then on the outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vizopt.check.graphs import Graphs
from vizopt.check.inputs import Given, feeds_for
from vizopt.check.numerics import Severity
from vizopt.check.outputs import compare_outputs
from vizopt.check.report import IDENTICAL, NOT_CHECKED, ROUNDING, WRONG, Report, Verdict
from vizopt.check.reproducer import with_reproducer
from vizopt.check.steps import Finding, Judge, is_wrong
from vizopt.check.tolerance import Limit, bounds_of
from vizopt.engine.step import Step
from vizopt.errors import counted
from vizopt.progress import progress

if TYPE_CHECKING:
    from vizopt.runs.run import Run


def check_run(run: Run, inputs: Given = None, *, seed: int = 0, rtol: Limit = None, atol: Limit = None) -> Report:
    bounds, feeds = bounds_of(run.before, rtol, atol), feeds_for(run.before, inputs, seed)
    graphs = Graphs(run.before, run.after)
    graphs.start()
    with progress("Checking", "steps", len(feeds) * len(run.steps)) as advance:
        findings = Judge(run.steps).worst(feeds, advance)
    bad = next((pair for pair in zip(run.steps, findings) if is_wrong(*pair)), None)
    comparison = compare_outputs(graphs, feeds, bounds, steps_hold=bad is None)
    verdicts = tuple(map(_verdict, run.steps, findings))
    doubts = (*comparison.doubts, *filter(None, [comparison.fully_masked]), *_unreached(run, verdicts))
    return Report(verdicts, comparison.verdict, with_reproducer(*bad) if bad else comparison.fault, doubts, comparison)


def _unreached(run: Run, verdicts: Sequence[Verdict]) -> Iterator[str]:
    """A step that was not checked by itself shows in the outputs, unless it lies where the inputs may not lead."""
    has_branches = any(node.kind.is_flow for node in run.before)
    unchecked = [each.step for each in verdicts if each.step and each.status == NOT_CHECKED]
    if steps := [step for step in unchecked if step.scope or has_branches]:
        yield (
            f"The outputs may not show {counted(len(steps), 'unchecked step')} in branches, loops or functions. "
            f"To do without the first, pass disable=[{steps[0].site!r}]."
        )


def _verdict(step: Step, finding: Finding) -> Verdict:
    if finding.level is None:
        return Verdict(NOT_CHECKED, 0.0, finding.reason, step)
    if is_wrong(step, finding):
        seen = f" Seen on {finding.feed.style}." if finding.feed and finding.results[0] is not None else ""
        return Verdict(WRONG, finding.error, finding.reason + seen, step)
    return Verdict(IDENTICAL if finding.level == Severity.SAME else ROUNDING, finding.error, finding.reason, step)

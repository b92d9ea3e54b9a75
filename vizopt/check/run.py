"""`run.check()`: a verdict on every step, and then on the outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vizopt.check.inputs import Given, feeds_for
from vizopt.check.numerics import Severity
from vizopt.check.outputs import compare_outputs
from vizopt.check.report import IDENTICAL, NOT_CHECKED, ROUNDING, WRONG, Report, Verdict
from vizopt.check.reproducer import with_reproducer
from vizopt.check.steps import Finding, Judge, is_wrong
from vizopt.engine.step import Step
from vizopt.progress import progress

if TYPE_CHECKING:
    from vizopt.runs.run import Run


def check_run(run: Run, inputs: Given = None, *, seed: int = 0) -> Report:
    feeds = feeds_for(run.before, inputs, seed)
    with progress("Checking", "steps", len(feeds) * len(run.steps)) as advance:
        findings = Judge(run.steps).worst(feeds, advance)
    outputs, fault = compare_outputs(run.before, run.after, feeds)
    if bad := next((pair for pair in zip(run.steps, findings) if is_wrong(*pair)), None):
        fault = with_reproducer(*bad)
    return Report(tuple(map(_verdict, run.steps, findings)), outputs, fault)


def _verdict(step: Step, finding: Finding) -> Verdict:
    if finding.level is None:
        return Verdict(NOT_CHECKED, 0.0, finding.reason, step)
    if is_wrong(step, finding):
        seen = f" Seen on {finding.feed.style}." if finding.feed and finding.results[0] is not None else ""
        return Verdict(WRONG, finding.error, finding.reason + seen, step)
    return Verdict(IDENTICAL if finding.level == Severity.SAME else ROUNDING, finding.error, finding.reason, step)

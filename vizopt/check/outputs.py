"""Compares two graphs end to end. Our evaluator shares our rules' assumptions, so a real runtime goes first."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from vizopt import ops
from vizopt.check.drift import Comparison, Drift, broken
from vizopt.check.graphs import Graphs, Results, succeeded
from vizopt.check.inputs import GIVEN, ORDINARY, Feed, has_default, with_masked_row
from vizopt.check.report import NOT_CHECKED, SUPPLY_INPUTS, WRONG, Fault, Verdict
from vizopt.check.steps import is_random
from vizopt.check.tolerance import Bound, Tolerance
from vizopt.errors import CannotEvaluate, VizoptError
from vizopt.formats.runtime import Arrays, Refusal
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ops.core.budget import SAMPLING
from vizopt.progress import waiting
from vizopt.worker import Failure


def compare_outputs(
    graphs: Graphs, feeds: Sequence[Feed], bounds: Mapping[str, Bound], *, steps_hold: bool = False
) -> Comparison:
    """Only on ordinary inputs: runtimes differ among themselves in what their ops make of NaN."""
    old, new = graphs.old, graphs.new
    if missing := [name for name in old.outputs if name not in new.outputs]:
        return Comparison(graphs, Verdict(WRONG, np.inf, f"The output {missing[0]!r} is gone."), Fault(missing[0]))
    if huge := next((node for graph in (old, new) for node in graph.walk() if _is_huge(node)), None):
        return _unchecked(graphs, f"The result of {huge.name!r} is too large to compute. Pin smaller shapes.")
    feeds = list(takewhile(lambda feed: feed.style in (GIVEN, ORDINARY), feeds))
    drawn = [{node.name for node in graph.walk() if is_random(node)} for graph in (old, new)]
    extra = [name for name in new.inputs if graphs.inputs.get(name, name) not in old.inputs]
    with waiting("Comparing the outputs"):
        if extra := [name for name in extra if not has_default(new[name])]:
            reason = f"The second graph needs the input {extra[0]!r}, which the first does not have."
            return _refused_result(graphs) or _unchecked(graphs, reason)
        if drawn[0] and drawn[1] - drawn[0]:
            reason = "Its random ops have other names now, so they draw other numbers."
            return _refused_result(graphs) or _unchecked(graphs, reason)
        try:
            if graphs.is_translated and drawn[0]:
                raise CannotEvaluate("Only numpy draws the same numbers for a graph that was built in Python.")
            return _compared(graphs, feeds, bounds, steps_hold)
        except Refusal as refusal:
            return _unchecked(graphs, str(refusal))
        except VizoptError as error:
            obstacle = str(error).rstrip(".") + "."
        if refused := _refused_result(graphs):
            return refused
        try:
            found = _compared(replace(graphs, is_in_numpy=True), feeds, bounds, steps_hold)
        except VizoptError as error:
            return _unchecked(graphs, f"{obstacle} {error}" + f" {SUPPLY_INPUTS}" * (feeds[0].style != GIVEN))
    return replace(found, verdict=replace(found.verdict, reason=f"{found.verdict.reason} {obstacle}"))


def _unchecked(graphs: Graphs, reason: str) -> Comparison:
    return Comparison(graphs, Verdict(NOT_CHECKED, reason=reason))


def _is_huge(node: Node) -> bool:
    """Weights are as large as their file, so only what is made from next to nothing counts."""
    is_stored = node.kind.is_source and not getattr(node.params.get("tensor"), "is_splat", False)
    if is_stored or node.kind.passes_through or node.kind is ops.Transpose:
        return False
    return any(type.is_static and type.size > SAMPLING.elements for type in node.types)  # type: ignore[operator]


def _refused_result(graphs: Graphs) -> Comparison | None:
    """Even if no outputs can be compared, the runtime must load the result if it loads the original."""
    with suppress(Failure, VizoptError):
        if not graphs.is_translated:
            graphs.run(graphs.old, [])
            try:
                graphs.run(graphs.new, [])
            except Failure as failure:
                return Comparison(
                    graphs, *broken(graphs, f"{graphs.runtime} loads the original, but not the result: {failure}")
                )
    return None


def _compared(graphs: Graphs, feeds: Sequence[Feed], bounds: Mapping[str, Bound], steps_hold: bool) -> Comparison:
    """Raises VizoptError if the original runs on none of the feeds."""
    name = graphs.runtime
    masked = [arrays for feed in feeds[:1] if feed.style != GIVEN and (arrays := with_masked_row(feed.arrays))]

    def run(graph: Graph, inputs: Callable[[Arrays], Arrays]) -> tuple[list[Results], Results | None]:
        """For each feed, and where a mask hides a whole row."""
        results = graphs.run(graph, [*map(inputs, [*(feed.arrays for feed in feeds), *masked])])
        return results[: len(feeds)], results[-1] if masked else None

    try:
        outcomes, masked_before = run(graphs.old, dict)
    except Failure as failure:
        raise CannotEvaluate(f"{name} cannot run the original: {failure}") from failure
    feeds = [feed for feed, outcome in zip(feeds, outcomes) if not isinstance(outcome, Failure)]
    befores = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
    if not feeds:
        raise CannotEvaluate(f"{name} cannot run the original on these inputs: {outcomes[-1]}")
    try:
        outcomes, masked_after = run(graphs.new, graphs.for_new)
        afters = [*map(succeeded, outcomes)]
    except Failure as failure:
        if graphs.is_translated and not graphs.is_in_numpy:
            raise CannotEvaluate(str(failure)) from failure
        return Comparison(graphs, *broken(graphs, f"{name} runs the original, but not the result: {failure}", feeds[0]))
    tolerance = Tolerance.of((graphs.old, graphs.new), bounds)
    return Drift(graphs, tolerance, feeds, befores, afters, steps_hold, masked_before, masked_after).comparison()

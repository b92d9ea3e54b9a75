"""`optimize`: the built-in passes, a user's options and the engine, put together."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from vizopt.engine.driver import drive
from vizopt.engine.growth import Growth
from vizopt.engine.history import Snapshot
from vizopt.engine.pipeline import Pipeline
from vizopt.engine.precedent import Record
from vizopt.engine.rewriter import Rewriter
from vizopt.engine.rule import PRUNE, Rule
from vizopt.engine.step import Step
from vizopt.errors import VizoptError, expect, suggest
from vizopt.formats.files import as_graph
from vizopt.ir.graph import Graph, Scope
from vizopt.progress import progress
from vizopt.runs.options import Choices, Options, pipeline_of
from vizopt.runs.run import Run
from vizopt.runs.toggles import Toggles
from vizopt.runs.why import Reason, WhyNot, opportunities, why_not


@dataclass(frozen=True, eq=False, repr=False)
class Optimization(Run):
    """A run that rules made."""

    pipeline: Pipeline
    options: Options
    _growth: Growth
    _record: Record

    @staticmethod
    def of(
        graph: Graph,
        pipeline: Pipeline,
        options: Options,
        on_step: Callable[[Step], object] | None = None,
        like: Run | None = None,
    ) -> Optimization:
        earlier = like._record if isinstance(like, Optimization) and like.before is graph else None
        steps, end, error, growth, record = drive(graph, pipeline, options.opset, on_step, earlier)
        return Optimization(graph, steps, end, pipeline, options, growth, record, error=error)

    @property
    def toggles(self) -> Toggles:
        return Toggles(self.options, self.pipeline)

    @property
    def categories(self) -> list[str]:
        usual = [each.name for each in pipeline_of(Options()).passes]
        own = {each.name for each in self.pipeline.passes} | {step.pass_name for step in self.steps}
        return [*usual, *sorted(own.difference(usual))]

    def is_housekeeping(self, step: Step) -> bool:
        root = step.old.get(step.root)
        is_of_constant = root is not None and root.kind.is_source and step.rule not in self.pipeline.own
        return is_of_constant or any(
            each.is_housekeeping and each.name == step.pass_name for each in self.pipeline.passes
        )

    def category(self, step: Step) -> str:
        return step.pass_name

    def with_steps(self, steps: tuple[Step, ...], end: Snapshot) -> Run:
        return replace(self, steps=steps, end=end, error=None)

    def would_fire(self) -> Counter[Rule]:
        off = [rule for rule in self.pipeline.rules if rule not in self.pipeline.enabled]
        counts: Counter[Rule] = Counter()
        for path, graph in self.after.scopes() if off else ():
            rewriter = Rewriter(graph, [], None, self.after.functions if path else None)
            counts.update(rule for rule, _ in opportunities(rewriter, off))
            if PRUNE in off and rewriter.workspace.dead:
                counts[PRUNE] += 1
        return counts

    def near_misses(self) -> list[Reason]:
        reasons = (reason for node in self.after for reason in self.why_not(node.name, ()) if reason.root == node.name)
        return sorted((r for r in reasons if r.rule in self.pipeline.enabled), key=lambda reason: reason.is_mismatch)

    @cached_property
    def _rewriters(self) -> dict[Scope, Rewriter]:
        """One for each graph of the result that has been asked about."""
        return {}

    def why_not(self, node: str, scope: Scope | None = None) -> WhyNot:
        """Without a `scope`, it asks about the outermost node of this name."""
        expect(node, str, "`why_not` takes a node's name")
        ref = (self.after.value_named(node) or self.before.value_named(node)) if scope is None else None
        name = ref.node if ref and (node in self.after.outputs or node not in self.before) else node
        homes = [(path, graph) for path, graph in self.after.scopes() if name in graph and scope in (None, path)]
        for path, graph in homes:
            if path not in self._rewriters:
                self._rewriters[path] = Rewriter(graph, [], None, self.after.functions if path else None)
            if self._rewriters[path].workspace.is_live(name):
                return why_not(self._rewriters[path], self.pipeline, name, path, self._growth)
        if step := next((step for step in self.steps if name in step.removed and scope in (None, step.scope)), None):
            return WhyNot(name, (), f"Step {step.index} ({step.rule.name}) removed it: {step.explanation}")
        if homes:
            return WhyNot(name, (), "It is dead: no output needs it, and `prune` would delete it.")
        if any(rule.name == node for each in self.pipeline.passes for rule in each.rules):
            raise VizoptError(f"{node!r} is a rule. `why_not` takes the name of a node at which you expected it.")
        known = [node.name for graph in (self.before, self.after) for node in graph.walk()]
        raise VizoptError(f"This run has no node {node!r}.{suggest(node, known)}")


def optimize(
    graph: Any,
    *,
    aggressive: bool = False,
    enable: Choices = (),
    disable: Choices = (),
    only: Choices | None = None,
    exact: bool = False,
    opset: int | None = None,
    order: Iterable[str] = (),
) -> Optimization:
    """Rewrites a graph until no rule fires, and records every step.

    Args:
        graph: A graph, a term, or anything that `load` takes.
        aggressive: Also run the aggressive rules, which cancel and move transposes across other ops.
        enable: Rule names, pass names or your own rules, to run as well. `{"my_pass": [rule]}` makes a pass of
            your own, and may also stand in the list, or in `only` or `disable`.
        disable: Rule names, pass names, rules, or sites ("rule@node"), not to run. This beats the others.
        only: Run exactly these. Dead nodes then stay unless "prune" is among them.
        exact: Leave out the rules that may change how floats round.
        opset: Raise an ONNX model to this opset, so that rules may use its newer ops.
        order: Pass names. These passes trade places so as to run in this order. One of your own joins its
            neighbour in the list.
    """
    options = Options(aggressive, enable, disable, only, exact, opset, order)  # type: ignore[arg-type]
    with progress("Optimizing", "steps") as advance:
        run = run_with(graph, options, advance)
    for message in stray_sites(run):
        warnings.warn(message, stacklevel=2)
    if run.error:
        warnings.warn(f"{run.error} The steps so far are kept.", stacklevel=2)
    return run


def run_with(
    graph: Any, options: Options, on_step: Callable[[Step], object] | None = None, like: Run | None = None
) -> Optimization:
    """Like `optimize`, but silent. `on_step` may raise to cancel. It resumes from `like`, a run of the same graph."""
    return Optimization.of(as_graph(graph), pipeline_of(options), options, on_step, like)


def run_of(graph: Any, options: Options) -> Run:
    """For a widget, which takes a run, or else what `optimize` takes."""
    if not isinstance(graph, Run):
        return optimize(graph, **vars(options))
    if options != Options():
        raise VizoptError("A run has its options already. Pass its graph, run.before, to give others.")
    return graph


def stray_sites(run: Optimization) -> list[str]:
    """A warning for each site in `disable` whose node this run never had."""
    if not run.pipeline.skipped_sites:
        return []
    known = {node.name for node in run.before.walk()} | {name for step in run.steps for name in step.entry.changes}
    nodes = {site: site.partition("@")[2].rpartition(" > ")[2] for site in sorted(run.pipeline.skipped_sites)}
    return [
        f"Disabling {site!r} did nothing, since this run has no such node.{suggest(node, sorted(known))}"
        for site, node in nodes.items()
        if node and node not in known
    ]

"""The result of `optimize`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from vizopt.engine.growth import Growth
from vizopt.engine.history import Snapshot
from vizopt.engine.pipeline import Options, Pipeline
from vizopt.engine.rule import Rule
from vizopt.engine.site import Scope
from vizopt.engine.step import Step
from vizopt.engine.why import WhyNot, why_not
from vizopt.errors import VizoptError, counted, expect, printable, suggest
from vizopt.ir.graph import Graph
from vizopt.ir.shown import Shown

if TYPE_CHECKING:
    from vizopt.check.report import Report


class Group(NamedTuple):
    """The steps of one rule on one op."""

    rule: Rule
    op: str
    steps: list[Step]

    @property
    def title(self) -> str:
        if self.rule.summary:
            return self.rule.summary.replace("{op}", self.op)
        return self.rule.name.replace("_", " ") + (f" ({self.op})" if self.op else "")

    def __repr__(self) -> str:
        return f"{self.title} x{len(self.steps)}"


def grouped(steps: Iterable[Step]) -> list[Group]:
    """The largest groups first."""
    groups: dict[tuple[Rule, str], Group] = {}
    for step in steps:
        op = step.op if "{op}" in step.rule.summary or not step.rule.summary else ""
        groups.setdefault((step.rule, op), Group(step.rule, op, [])).steps.append(step)
    return sorted(groups.values(), key=lambda group: -len(group.steps))


@dataclass(frozen=True, eq=False, repr=False)
class Run(Shown):
    """A graph, every rewrite that was made to it, and the result. `print(run)` gives a summary."""

    before: Graph
    steps: tuple[Step, ...]
    end: Snapshot
    pipeline: Pipeline
    options: Options
    error: VizoptError | None = None
    """Why it stopped early, if a rule raised, looped or built an invalid graph. The steps so far are kept."""
    _growth: Growth | None = None

    @cached_property
    def after(self) -> Graph:
        return self.end.model()

    @cached_property
    def groups(self) -> list[Group]:
        return grouped(self.steps)

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.after, [])

    def why_not(self, node: str) -> WhyNot:
        """Which rules declined at a node of the result, and why; and which would fire but are off."""
        expect(node, str, "`why_not` takes a node's name")
        name = self.after.outputs[node].node if node in self.after.outputs else node
        if self._scope.workspace.is_live(name):
            return why_not(self._scope, self.pipeline, name, (), self._growth)
        for path, graph in _nested(self.after):
            if name in graph and (scope := Scope(graph, [], None, self.after.functions)).workspace.is_live(name):
                return why_not(scope, self.pipeline, name, path, self._growth)
        if step := next((step for step in self.steps if name in step.removed), None):
            return WhyNot(name, (), f"Step {step.index} ({step.rule.name}) removed it: {step.explanation}")
        if name in self.after:
            return WhyNot(name, (), "It is dead: no output needs it, and `prune` would delete it.")
        known = [node.name for graph in (self.before, self.after) for node in graph.walk()]
        raise VizoptError(f"This run has no node {node!r}.{suggest(node, known)}")

    def check(self, inputs: Mapping[str, Any] | str | PathLike[str] | None = None, *, seed: int = 0) -> Report:
        """A verdict on every step, and on the outputs. `inputs` is a dict or an .npz file; else they are made."""
        from vizopt.check.run import check_run

        return check_run(self, inputs, seed=seed)

    @property
    def headline(self) -> str:
        ops = f"{self.before.ops.total():,} -> {counted(self.after.ops.total(), 'op')}"
        return f"{self.before.name}: {ops} in {counted(len(self.steps), 'step')}"

    def __repr__(self) -> str:
        return printable(f"<Run {self.headline}{', stopped early' if self.error else ''}>")

    def __str__(self) -> str:
        stopped = [f"Stopped early. {self.error}"] if self.error else []
        return "\n".join([*map(printable, [self.headline, *(f"  {group}" for group in self.groups)]), *stopped])


def stray_sites(run: Run) -> list[str]:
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


def _nested(graph: Graph, path: tuple[str, ...] = ()) -> Iterable[tuple[tuple[str, ...], Graph]]:
    inner = [((*path, node.name, key), body) for node in graph for key, body in node.bodies.items()]
    for place, body in (*inner, *(((name,), function) for name, function in graph.functions.items())):
        yield place, body
        yield from _nested(body, place)

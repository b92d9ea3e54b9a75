"""Runs a pipeline until no rule fires.

Each pass runs until it has nothing to do. Then the earliest pass with work goes next, so that later passes always
see a tidy graph. Edits put their neighbours on the worklists, and a last sweep over every node confirms the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

from vizopt.collector import paused_gc
from vizopt.engine.growth import Growth
from vizopt.engine.history import History, Place, Snapshot, difference
from vizopt.engine.index import RuleIndex, index_of
from vizopt.engine.pipeline import Admits, Pass, Pipeline
from vizopt.engine.plan import Plan
from vizopt.engine.precedent import Precedent, Record
from vizopt.engine.restraints import restrain
from vizopt.engine.rewriter import Rewriter, Stop, blamed, functions_behind
from vizopt.engine.rule import PRUNE, RAISE_OPSET, Propose, Rule
from vizopt.engine.step import Step, site_name
from vizopt.engine.value import Value, value_at
from vizopt.engine.workspace import FLOW
from vizopt.errors import Decline, FileChanged
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ops import Call, If

MAX_AGE = 40
"""How often one site may be rewritten without the graph getting smaller."""
FUEL_PER_NODE = 100
CROWD = 16
"""The users of a node with more users than this are left to the confirming sweep, as are wide nodes."""


class Trace(NamedTuple):
    """All that the driver did to a graph."""

    steps: tuple[Step, ...]
    end: Snapshot
    error: Stop | None
    growth: Growth
    record: Record


def drive(
    graph: Graph,
    pipeline: Pipeline,
    opset: int | None = None,
    on_step: Callable[[Step], object] | None = None,
    earlier: Record | None = None,
) -> Trace:
    """`on_step` sees each step as it is made, and may raise to cancel the run.

    An `earlier` run of the same graph only saves time: the steps are the same without it.
    """
    if earlier and earlier.opset == opset:
        start, precedent = earlier.start, Precedent(earlier, pipeline)
    else:
        start, precedent = graph if opset is None else graph.dialect.with_opset(graph, opset), None
    size = sum(len(each) for _, each in graph.scopes())
    driver = _Driver(Record(start, opset, pipeline), precedent, on_step, FUEL_PER_NODE * (10 + size), Growth(graph))
    if start is not graph:
        history = History(graph)
        history.record(difference(graph, start), (), start)
        note = f"Every node is spelled for opset {opset}."
        driver.steps.append(Step(0, RAISE_OPSET, RAISE_OPSET.name, "", history, 1, note=note))
    with paused_gc():
        rewriter, error = Rewriter(start, driver.steps), None
        try:
            driver.optimize(rewriter)
        except Stop as stop:
            error, driver.record.stopped = stop, driver.epoch - 1
        end = driver.steps[-1].new if error and driver.steps else rewriter.history.now
        del rewriter  # so that the collector, once awake, need not walk the workspace
    return Trace(tuple(driver.steps), end, error, driver.growth, driver.record)


@dataclass
class _Worklist:
    """One pass's rules, and how much of the log of touched nodes it has seen."""

    name: str
    orders_only: bool
    admits: Admits | None
    index: RuleIndex
    seen: int = 0

    @staticmethod
    def of(source: Pass, pipeline: Pipeline) -> _Worklist:
        rules = tuple(rule for rule in source.rules if rule in pipeline.enabled and rule is not PRUNE)
        return _Worklist(source.name, source.orders_only, source.admits, index_of(rules, source.ops_only))


class _Driver:
    def __init__(
        self,
        record: Record,
        precedent: Precedent | None,
        on_step: Callable[[Step], object] | None,
        fuel: int,
        growth: Growth,
    ) -> None:
        self.record, self.precedent, self.epoch = record, precedent, 0
        self.pipeline = pipeline = record.pipeline
        if precedent:  # the rules that it spares are not seen being held back
            record.restrained, record.skipped = precedent.record.restrained, precedent.record.skipped
        self.on_step, self.fuel, self.growth = on_step, fuel, growth
        self.steps: list[Step] = []
        self.worklists = [each for each in (_Worklist.of(p, pipeline) for p in pipeline.passes) if each.index.rules]
        self.finished: set[Graph] = set()
        self.frozen_functions: set[str] = set()
        self.ages: dict[tuple[History, str], tuple[int, tuple[str, ...]]] = {}

    def optimize(self, rewriter: Rewriter) -> None:
        self.settle(rewriter)
        while self.descend(rewriter):
            self.settle(rewriter)
        if PRUNE in self.pipeline.enabled and self.is_allowed(PRUNE, rewriter, ""):
            step = rewriter.prune(self.pipeline.pass_of(PRUNE).name)
            if step and self.on_step:
                self.on_step(step)
        rewriter.workspace.values.clear()  # they refer back to it, and the collector is paused

    def is_allowed(self, rule: Rule, rewriter: Rewriter, root: str) -> bool:
        if not (skipped := self.pipeline.skipped_sites):
            return True
        names = (root, rewriter.workspace.ancestors.get(root, root))
        return all(site_name(rule, rewriter.history.scope, name) not in skipped for name in names)

    def next_epoch(self) -> None:
        self.epoch += 1
        if self.precedent and self.precedent.ends <= self.epoch:
            self.precedent = None

    # One graph

    def settle(self, rewriter: Rewriter) -> None:
        workspace = rewriter.workspace
        while True:
            self.next_epoch()
            count = len(self.steps)
            nodes = workspace.live()
            if rewriter.history.entries and workspace.upstream:
                nodes = [node for node in rewriter.history.now.graph() if workspace.is_live(node.name)]
                workspace.refresh_upstream(nodes)
            touched = [node.name for node in nodes]
            for worklist in self.worklists:
                worklist.seen = 0
            while due := [worklist for worklist in self.worklists if worklist.seen < len(touched)]:
                if not due[0].seen:  # its first turn, so the log may be mostly of nodes that have died since
                    touched = list(filterfalse(workspace.dead.__contains__, dict.fromkeys(touched)))
                    for worklist in self.worklists:
                        worklist.seen = worklist.seen and len(touched)
                self.run_pass(rewriter, due[0], touched)
            if len(self.steps) == count:
                return

    def run_pass(self, rewriter: Rewriter, worklist: _Worklist, touched: list[str]) -> None:
        workspace = rewriter.workspace
        nodes, dead, index, admits = workspace.nodes, workspace.dead, worklist.index, worklist.admits
        candidates = workspace.upstream if worklist.orders_only else nodes
        stack: dict[str, None] = {}
        while True:
            if worklist.seen < len(touched):
                for name in filter(candidates.__contains__, reversed(dict.fromkeys(touched[worklist.seen :]))):
                    if name not in dead and index[nodes[name].kind]:
                        stack[name] = None
                worklist.seen = len(touched)
            if not stack:
                return
            name, _ = stack.popitem()
            if name in dead or name not in nodes:
                continue
            if self.precedent:
                self.follow(self.precedent, rewriter, worklist, name, touched)
            elif admits is None or admits(nodes[name], nodes):
                value = value_at(workspace, name)
                if found := self.first_plan(rewriter, worklist.name, value, index.at(value)):
                    self.fire(rewriter, worklist.name, *found, touched)

    def follow(
        self, precedent: Precedent, rewriter: Rewriter, worklist: _Worklist, name: str, touched: list[str]
    ) -> None:
        """Visits a node, and asks only the rules whose answer the precedent does not tell."""
        workspace, admits = rewriter.workspace, worklist.admits
        if step := precedent.step_at(self.epoch, worklist.name, name):
            rules = precedent.rules_at(self.epoch, step, workspace, worklist.index)
        elif worklist.name in precedent.unknown and (admits is None or admits(workspace.nodes[name], workspace.nodes)):
            rules = precedent.unknown[worklist.name].at(value_at(workspace, name))
        else:
            return
        found = self.first_plan(rewriter, worklist.name, value_at(workspace, name), rules)
        if (found and found[0]) is not (step and step.rule):
            self.precedent = None
        if found:
            self.fire(rewriter, worklist.name, *found, touched)

    def first_plan(
        self, rewriter: Rewriter, pass_name: str, value: Value, rules: Iterable[tuple[Rule, Propose]]
    ) -> tuple[Rule, Plan] | None:
        for rule, propose in rules:
            try:
                if (proposal := propose(value)) is None:  # by far the most common answer
                    continue
                plan = proposal if type(proposal) is Plan else rewriter.planned(rule, pass_name, value, proposal)
            except Decline:
                continue
            except FileChanged:
                raise
            except Exception as error:
                raise blamed(error, rule, value) from error
            if self.may_fire(rule, rewriter, plan):
                return rule, plan
        return None

    def may_fire(self, rule: Rule, rewriter: Rewriter, plan: Plan) -> bool:
        record = self.record
        if self.pipeline.skipped_sites and not self.is_allowed(rule, rewriter, plan.root.name):
            record.skipped = min(record.skipped, self.epoch)
            return False
        try:
            restrain(plan, rule, self.pipeline, self.growth)
        except Decline:
            record.restrained = min(record.restrained, self.epoch)
            return False
        return True

    def fire(self, rewriter: Rewriter, pass_name: str, rule: Rule, plan: Plan, touched: list[str]) -> None:
        workspace = rewriter.workspace
        nodes, readers, dead, wide = workspace.nodes, workspace.readers, workspace.dead, workspace.wide
        edges = _weight(plan.changes.values()) - _weight(map(nodes.get, plan.changes))
        self.growth.before_commit(plan)
        step = rewriter.step(rule, pass_name, plan)
        self.record.note(self.epoch, step, plan)
        self.next_epoch()
        if died := [nodes[name] for name in step.entry.died]:
            self.growth.after_commit(died)
            edges -= _weight(died)
        # A node that lost a reader may now be unshared, which is news for its other users.
        for name in dict.fromkeys([plan.root.name, *plan.changes, *rewriter.loosened]):
            if name not in dead and name in nodes and name not in wide:
                touched.append(name)
                for users in readers[name].values() if name in readers else ():
                    if len(users) <= CROWD:
                        touched += [user for user in users if user not in wide] if wide else users
        self.age(rewriter, step, plan, shrank=edges < 0)
        if self.on_step:
            self.on_step(step)

    def age(self, rewriter: Rewriter, step: Step, plan: Plan, *, shrank: bool) -> None:
        age, lineage = self.ages.get((rewriter.history, step.root), (0, ()))
        if age or not shrank:
            age, lineage = age + (not shrank), (*lineage[-7:], step.rule.name)
            for name in (step.root, *plan.stems):
                self.ages[rewriter.history, name] = age, lineage
        if age > MAX_AGE:
            raise Stop(
                f"{_named(lineage)} rewrote node {rewriter.workspace.stems.get(step.root, step.root)!r} over {MAX_AGE} "
                "times without making the graph smaller. This looks like a loop, so the run stopped there."
            )
        if len(self.steps) > self.fuel:
            recent = tuple(step.rule.name for step in self.steps[-50:])
            raise Stop(f"{_named(recent)} kept firing for {self.fuel:,} steps, so the run stopped there.")

    # Subgraphs and functions

    def descend(self, rewriter: Rewriter) -> bool:
        """Optimizes each nested graph that is new. Did any change?"""
        count, workspace = len(self.steps), rewriter.workspace
        # A rewrite inside these would reveal as much as one outside. Only an If's branches see all that it sees.
        frozen = workspace.before_fragile().union(n for n in workspace.fragile if workspace.nodes[n].kind is not If)
        # Once TensorFlow has inlined a call, only the edges in the function tie its results to a v1 branch.
        in_branches = (n for n, level in workspace.upstream.items() if level == FLOW and workspace.is_live(n))
        callers = [*frozen, *(name for name in in_branches if workspace.nodes[name].kind is Call)]
        self.frozen_functions.update(functions_behind(workspace.functions, map(workspace.nodes.__getitem__, callers)))
        for name in [node.name for node in workspace.live() if node.bodies and node.name not in frozen]:
            for key in workspace.nodes[name].bodies:
                node = workspace.nodes[name]
                if workspace.is_live(name) and (body := self.nested(rewriter, name, key, node.bodies[key])):
                    plan = Plan(workspace, node)
                    plan.update(_with_body(node, key, body))
                    plan.propagate()
                    rewriter.commit(plan)
        functions = workspace.functions
        for name in rewriter.called_functions():
            if name in self.frozen_functions:
                continue
            if (function := self.nested(rewriter, None, name, workspace.functions[name])) is not None:
                rewriter.set_functions({**workspace.functions, name: function})
        if workspace.functions is not functions:  # a callee may have become small enough to inline
            self.finished = {graph for graph in self.finished if not any(node.calls for node in graph.walk())}
        return len(self.steps) > count

    def nested(self, around: Rewriter, node: str | None, key: str, graph: Graph) -> Graph | None:
        """The optimized graph, if it differs."""
        if graph in self.finished:
            return None
        self.precedent = None  # which graphs are finished goes by their identity, and that differs from run to run
        rewriter = Rewriter(graph, self.steps, Place(around.history.now, node, key), around.workspace.functions)
        self.optimize(rewriter)
        result = rewriter.history.now.graph()
        self.finished.add(result)
        return None if result is graph else result


def _with_body(node: Node, key: str, body: Graph) -> Node:
    """The node with a new body, and without the captures that no body reads any more."""
    bodies = {**node.bodies, key: body}
    own = len(node.inputs) - len(node.captures)
    kept = {name: ref for name, ref in zip(node.captures, node.inputs[own:]) if any(name in b for b in bodies.values())}
    return node._replace(bodies=bodies, captures=tuple(kept), inputs=(*node.inputs[:own], *kept.values()))


def _weight(nodes: Iterable[Node | None]) -> int:
    total = 0
    for node in nodes:
        if node:
            total += 1 + len(node.inputs) + len(node.controls)
    return total


def _named(rules: tuple[str, ...]) -> str:
    names = [repr(name) for name in dict.fromkeys(rules)]
    return f"Rule {names[0]}" if len(names) == 1 else f"Rules {', '.join(names[:-1])} and {names[-1]}"

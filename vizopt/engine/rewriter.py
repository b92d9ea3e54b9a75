"""Tries one rule at one node, and records it if it fires."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from vizopt.engine.history import History, Place
from vizopt.engine.plan import Plan
from vizopt.engine.proposal import Proposal
from vizopt.engine.rule import PRUNE, Rule
from vizopt.engine.step import Step
from vizopt.engine.value import Value, value_at
from vizopt.engine.workspace import Workspace
from vizopt.errors import Decline, FileChanged, VizoptError
from vizopt.ir.graph import Graph
from vizopt.ir.names import short_name
from vizopt.ir.node import Node
from vizopt.ir.order import reachable
from vizopt.ops import Opaque
from vizopt.ops.core.kind import Kind


class Stop(VizoptError):
    """A rule is at fault, and the run ends where it is."""


def blamed(error: Exception, rule: Rule, value: Value) -> Stop:
    what = "built an invalid graph" if isinstance(error, VizoptError) else f"raised {type(error).__name__}"
    return Stop(f"Rule {rule.name!r} {what} at node {value.name!r}: {str(error).rstrip('.')}.")


def applies_to(rule: Rule, kind: Kind) -> bool:
    return kind in rule.kinds if rule.kinds else (kind is not Opaque or rule.takes_opaque) and rule is not PRUNE


class Rewriter:
    """One graph, subgraph or function that is being rewritten: its present and its past."""

    def __init__(
        self,
        graph: Graph,
        steps: list[Step],
        place: Place | None = None,
        functions: Mapping[str, Graph] | None = None,
    ) -> None:
        self.workspace = Workspace(graph, functions)
        self.history = History(graph, place)
        self.steps = steps
        self.loosened: list[str] = []
        """The nodes that lost a reader in the latest commit."""

    def plan(self, rule: Rule, pass_name: str, value: Value) -> Plan | None:
        """What the rule would do here. Raises Decline for a near miss, and Stop for a faulty rule."""
        try:
            proposal = rule.propose(value)
            return None if proposal is None else self.planned(rule, pass_name, value, proposal)
        except (Decline, FileChanged):
            raise
        except Exception as error:
            raise blamed(error, rule, value) from error

    def plans(self, rule: Rule, pass_name: str, value: Value) -> list[Plan]:
        """One for each way in which the rule applies here. Raises Stop for a faulty rule."""
        plans = []
        try:
            with suppress(Decline):
                edits = (edit for case in rule.cases for edit in case.every(value))
                for proposal in edits if rule.cases else [rule.propose(value)]:
                    with suppress(Decline):
                        plans += [] if proposal is None else [self.planned(rule, pass_name, value, proposal)]
        except FileChanged:
            raise
        except Exception as error:
            raise blamed(error, rule, value) from error
        return plans

    def planned(self, rule: Rule, pass_name: str, value: Value, proposal: Proposal) -> Plan:
        return Plan.of(self.workspace, value, proposal, _prefix(pass_name, rule.name))

    def attempts(
        self, rules: Iterable[Rule], node: Node, vet: Callable[[Rule, Plan], None] | None = None
    ) -> Iterator[tuple[Rule, Plan | Decline | Stop]]:
        """The outcome of each rule whose pattern is at this node. Nothing is changed. `vet` may raise Decline."""
        value = value_at(self.workspace, node.name)
        for rule in rules:
            if applies_to(rule, node.kind):
                try:
                    if plan := self.plan(rule, "", value):
                        if vet:
                            vet(rule, plan)
                        yield rule, plan
                except (Decline, Stop) as miss:
                    yield rule, miss

    def commit(self, plan: Plan) -> None:
        """Carries out a plan, without making a step of it."""
        workspace = self.workspace
        for name, stem in plan.stems.items():
            if name in plan.changes:
                workspace.stems[name] = stem
                workspace.depth[name] = workspace.depth[plan.root.name]
        for name, moved in plan.ancestors.items():
            workspace.ancestors[name] = workspace.ancestors.get(moved, moved)
        shell, unpinned = None, []
        if plan.outputs:
            shell = self.history.now.shell
            shell = replace(shell, outputs={key: plan.outputs.get(ref, ref) for key, ref in shell.outputs.items()})
            for old, new in plan.outputs.items():
                workspace.move_output(old, new)
                unpinned.append(old.node)
        died, self.loosened = workspace.commit(plan.changes, unpinned)
        self.history.record(plan.changes, died, shell)

    def step(self, rule: Rule, pass_name: str, plan: Plan) -> Step:
        self.commit(plan)
        return self._note(rule, pass_name, plan.root.name, tuple(plan.replaced), plan.note, plan.parts)

    def set_functions(self, functions: Mapping[str, Graph]) -> None:
        self.workspace.functions = functions
        self.history.record({}, (), replace(self.history.now.shell, functions=functions))

    def called_functions(self) -> list[str]:
        """The functions that live nodes can reach, and those that are known from outside."""
        shell = self.history.now.shell
        if not shell.functions:
            return []
        return functions_behind(self.workspace.functions, self.workspace.live(), sorted(shell.keep))

    def prune(self, pass_name: str) -> Step | None:
        """Deletes all that no output needs, in one step."""
        workspace, shell = self.workspace, self.history.now.shell
        needed = reachable(workspace.nodes, workspace.pinned)
        gone = [name for name in workspace.nodes if name not in needed]
        changes: dict[str, Node | None] = dict.fromkeys(gone)
        workspace.commit(changes)
        called = set(self.called_functions())
        unused = [name for name in shell.functions if name not in called]
        if not gone and not unused:
            return None
        if unused:
            shell = replace(shell, functions={name: f for name, f in shell.functions.items() if name in called})
        self.history.record(changes, (), shell)
        notes = [_deleted(names, what) for names, what in ((gone, "node"), (unused, "function")) if names]
        return self._note(PRUNE, pass_name, "", (), " ".join(notes))

    def _note(self, rule: Rule, pass_name: str, root: str, *details: Any) -> Step:
        step = Step(len(self.steps), rule, pass_name, root, self.history, len(self.history.entries), *details)
        self.steps.append(step)
        return step


def functions_behind(functions: Mapping[str, Graph], nodes: Iterable[Node], others: Iterable[str] = ()) -> list[str]:
    """The `others`, those that these nodes call, and all that they call in turn."""
    names = dict.fromkeys([*others, *_calls(nodes)])
    queue = [name for name in names if name in functions]
    for name in queue:
        for callee in _calls(functions[name]):
            if callee in functions and callee not in names:
                names[callee] = None
                queue.append(callee)
    return queue


def _calls(nodes: Iterable[Node]) -> Iterator[str]:
    for node in nodes:
        yield from node.calls
        for body in node.bodies.values():
            yield from _calls(body)


def _deleted(names: list[str], what: str) -> str:
    listed = ", ".join(map(short_name, names[:4])) + (", …" if len(names) > 4 else "")
    count = f"1 {what}, so it is" if len(names) == 1 else f"{len(names):,} {what}s, so they are"
    return f"No output needs {count} deleted: {listed}."


@cache
def _prefix(pass_name: str, rule_name: str) -> str:
    return "/".join(name.title().replace("_", "") for name in (pass_name, rule_name))

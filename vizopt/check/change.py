"""What a step claims, and which nodes must be computed anew to test the claim."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from vizopt.check.values import in_order
from vizopt.engine.history import Snapshot
from vizopt.engine.step import Step
from vizopt.engine.touched import differ_in_rank
from vizopt.ir.node import Node, Ref

REACH = 8
"""How far above its root a rule is taken to have looked."""


@dataclass(frozen=True)
class Change:
    """The part of a step's check that is the same for every set of inputs."""

    step: Step
    claims: list[tuple[Ref, Ref]]
    """Values that must be equal before and after, and are not so by their very spelling."""
    fresh: list[Node]
    """The nodes, after the step, whose values are new. Producers first."""

    def replaced_nodes(self) -> list[Node]:
        """The nodes, before the step, that the fresh ones stand for. Producers first."""
        old, fresh = self.step.old, {node.name for node in self.fresh}
        read = {ref.node for node in self.fresh for ref in node.inputs} | {new.node for _, new in self.claims}
        edge = {name for name in read - fresh if name}
        roots = [ref.node for ref, _ in self.claims]
        inside = {*roots, *self.step.entry.died, *fresh}
        near = dict.fromkeys(roots, 0)
        queue = list(near)
        for name in queue:
            if near[name] < REACH and name not in edge:
                for source, _ in _at(old, name).inputs:
                    if source and source not in near:
                        near[source] = near[name] + 1
                        queue.append(source)
        # A node that the rule looked through lives on if it is shared. It lies between the root and the edge.
        moving = {name for name in edge if _at(old, name).types[0].value is None}
        for node in in_order(old, roots, lambda name: name in near and name not in edge):
            if any(name in moving for name, _ in node.inputs):
                moving.add(node.name)
                inside.add(node.name)
        return in_order(old, roots, inside.__contains__)


def change_of(step: Step) -> Change:
    old, new, changes = step.old, step.new, step.entry.changes
    if not step.root:  # the whole graph was respelled
        pairs = [(ref, new.shell.outputs[name]) for name, ref in old.shell.outputs.items()]
        return Change(step, pairs, in_order(new, [ref.node for _, ref in pairs], lambda name: True))
    moved = dict(step.replaced)
    added, altered = set(), []
    for name, node in changes.items():
        if node is not None and (was := old.get(name)) is None:
            added.add(name)
        elif node is not None and was is not None and not _is_only_rewired(was, node, moved):
            altered.append(name)
    claims = list(step.replaced)
    claimed = {ref.node for pair in claims if pair[0].node in changes for ref in pair[:1]}
    fresh = added | set(altered)
    if unclaimed := [name for name in altered if name not in claimed]:
        middle, exposed = _spread(step, unclaimed)
        fresh |= middle | exposed.keys()
        claims += [(Ref(name, port),) * 2 for name, ports in exposed.items() for port in range(ports)]
    claims = [(a, b) for a, b in claims if _source(old, a, ()) != _source(new, b, fresh)]
    return Change(step, claims, in_order(new, [ref.node for _, ref in claims], fresh.__contains__))


def _at(snapshot: Snapshot, name: str) -> Node:
    node = snapshot.get(name)
    assert node is not None
    return node


def _is_only_rewired(was: Node, now: Node, moved: Mapping[Ref, Ref]) -> bool:
    """Does it do the same as before, to values that the step claims to be the same?"""
    if (was.op, len(was.inputs)) != (now.op, len(now.inputs)) or was.attrs is not now.attrs:
        return False
    return not differ_in_rank(was, now) and all(b in (a, moved.get(a)) for a, b in zip(was.inputs, now.inputs))


def _spread(step: Step, altered: Iterable[str]) -> tuple[set[str], dict[str, int]]:
    """Follows nodes that were changed in place down to the claimed values.

    Gives the middle, whose values may change, and the nodes beside it that see such a value and must not change.
    """
    old, new = step.old, step.new
    above = {node.name for node in in_order(new, [ref.node for _, ref in step.replaced], lambda name: True)}
    ends = {a.node for a, b in step.replaced if a == b}
    roots = new.shell.roots
    middle: set[str] = set()
    exposed: dict[str, int] = {}
    stack = list(altered)
    while stack:
        name = stack.pop()
        if name in middle or name in ends or not new.is_live(name):
            continue
        was = old.get(name)
        if was is not None and (name not in above or name in roots):
            exposed[name] = len(was.types)
        if name in above:
            middle.add(name)
            for user in new.users(name):
                earlier = old.get(user.name) or user
                if user.name in above or any(ref.node == name for ref in earlier.inputs):
                    stack.append(user.name)
    return middle, exposed


def _source(snapshot: Snapshot, ref: Ref, fresh: Collection[str]) -> Ref | None:
    """The value that `ref` only hands on. None if that is a fresh one."""
    for _ in range(REACH):
        node = _at(snapshot, ref.node)
        if not node.kind.passes_through or ref.port:
            return None if ref.node in fresh else ref
        ref = node.args[0]
    return None if fresh else ref

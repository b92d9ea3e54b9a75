"""A whole graph or run, one level at a time: groups open into smaller groups, nodes, subgraphs and functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from vizopt import ops
from vizopt.engine.step import Step
from vizopt.errors import VizoptError, counted
from vizopt.ir.graph import Graph
from vizopt.ir.node import CONTROL
from vizopt.ir.order import topological
from vizopt.view.content.folding import fold
from vizopt.view.content.labels import op_counts, tail
from vizopt.view.content.scene import CHANGED, GROUP, Box, Cast, Ends, Fold, Line, Link, Scene
from vizopt.view.drawing.text import clip

WITH_CONSTANTS = 24
"""A graph of up to this many nodes has boxes for its constants."""
UNFOLDED = {"low": 40, "medium": 40, "high": 300}
"""By detail: more boxes than this are folded."""
MOST_ENDS = 4
"""Inputs, and outputs, that stay outside the groups."""


class Door(NamedTuple):
    """The way into a subgraph or function."""

    owner: str
    title: str
    level: Level


@dataclass(frozen=True)
class Level:
    """A graph before and after, or a group of its nodes."""

    before: Graph
    after: Graph
    steps: Sequence[Step]
    detail: str
    title: str
    functions: tuple[Mapping[str, Graph], Mapping[str, Graph]]
    scope: tuple[str, ...] = ()
    part: Sequence[str] | None = None
    """The anchors of the group. None for the whole graph."""

    @cached_property
    def anchors(self) -> dict[str, str]:
        """For each node of either side, the node of `before` whose group it shares."""
        graph, roots = self.before, self.before.roots
        # Walking back from the outputs puts the preparation of a weight beside its use.
        ordered, _ = topological(dict(reversed(list(graph.nodes.items()))))
        anchors = {n.name: n.name for n in ordered if n.kind is not ops.Const or n.controls or n.name in roots}
        fallback = next(reversed(anchors), "")
        for node in ordered:
            for name, _ in node.edges:
                anchors.setdefault(name, anchors.get(node.name, fallback))
        for step in self.steps:
            if step.scope == self.scope and step.root in anchors:
                for name in step.entry.changes:
                    anchors.setdefault(name, anchors[step.root])
        for node in (*graph, *self.after):
            near = (anchors[name] for name, _ in node.edges if name in anchors)
            if node.name not in anchors:
                anchors[node.name] = next(near, fallback)
        return anchors

    @cached_property
    def steps_at(self) -> dict[str, list[int]]:
        """By anchor. A step in a subgraph or function counts for the node that runs it."""
        callers = {function: node.name for node in self.before for function in node.calls}
        found: dict[str, list[int]] = {}
        for step in self.steps:
            if step.scope[: len(self.scope)] == self.scope:
                name = (*step.scope, step.root)[len(self.scope)]
                if anchor := self.anchors.get(name) or callers.get(name):
                    found.setdefault(anchor, []).append(step.index)
        return found

    @cached_property
    def _contents(self) -> tuple[list[str], dict[str, tuple[str, list[str]]]]:
        """The anchors that stand alone, and each group's title and anchors by key."""
        anchors = [name for name, anchor in self.anchors.items() if name == anchor]
        if self.part is not None:
            inside = set(self.part)
            anchors = [name for name in anchors if name in inside]
        if len(anchors) <= UNFOLDED[self.detail]:
            return anchors, {}
        groups = [self.before.inputs, [ref.node for ref in self.before.outputs.values()]]
        ends = {name for names in groups if len(names) <= MOST_ENDS for name in names}
        parts = fold([name for name in anchors if name not in ends], self.before.nodes)
        alone = ends | {part.names[0] for part in parts if len(part.names) == 1}
        folds = {f"group {i}": (part.title, part.names) for i, part in enumerate(parts) if len(part.names) > 1}
        return [name for name in anchors if name in alone], folds

    @cached_property
    def cast(self) -> Cast:
        if self.part is None and len(self.anchors) <= (WITH_CONSTANTS if self.detail != "high" else 100):
            return Cast(list({**self.before.nodes, **self.after.nodes}))
        members: dict[str, list[str]] = {}
        for name, anchor in self.anchors.items():
            if name in self.before or name in self.after:
                members.setdefault(anchor, []).append(name)
        alone, groups = self._contents
        roots = self.before.roots | self.after.roots

        def needs_box(name: str) -> bool:
            nodes = [graph.nodes[name] for graph in (self.before, self.after) if name in graph]
            return name in roots or any(node.kind is not ops.Const or node.controls for node in nodes)

        folds = [
            Fold(key, title, [name for anchor in anchors for name in members[anchor]], len(self.changes[key]))
            for key, (title, anchors) in groups.items()
        ]
        return Cast([name for anchor in alone for name in members[anchor] if needs_box(name)], folds)

    @cached_property
    def changes(self) -> dict[str, list[int]]:
        """The numbers of the steps in each group and at each node."""
        alone, groups = self._contents
        found = {name: self.steps_at[name] for name in alone if name in self.steps_at}
        for key, (_, anchors) in groups.items():
            found[key] = sorted(index for anchor in anchors for index in self.steps_at.get(anchor, ()))
        return found

    @property
    def inner_steps(self) -> list[int]:
        return [step.index for step in self.steps if step.scope[: len(self.scope)] == self.scope]

    @cached_property
    def doors(self) -> dict[str, Door]:
        return {f"inner {index}": door for index, door in enumerate(self._doors())}

    def _doors(self) -> Iterator[Door]:
        for name in self.cast.names:
            nodes = [graph.nodes.get(name) for graph in (self.before, self.after)]
            for key in dict.fromkeys(key for node in nodes if node for key in node.bodies):
                bodies = [node.bodies.get(key) if node else None for node in nodes]
                yield Door(name, key, self._inner(bodies, key, (*self.scope, name, key)))
            for key in dict.fromkeys(key for node in nodes if node for key in node.calls):
                if any(key in functions for functions in self.functions):
                    yield Door(name, key, self._inner([each.get(key) for each in self.functions], key, (key,)))

    def _inner(self, graphs: Sequence[Graph | None], title: str, scope: tuple[str, ...]) -> Level:
        nothing = Graph({}, (), {}, self.before.dialect)
        before, after = (nothing if graph is None else graph for graph in graphs)
        return replace(self, before=before, after=after, title=title, scope=scope, part=None)

    def open(self, key: str) -> Level:
        """By its key, or by the title that it is drawn with."""
        titles = {door.title: each for each, door in self.doors.items()}
        titles |= {title: each for each, (title, _) in self._contents[1].items()}
        key = key if key in titles.values() else titles.get(key, key)
        if key in self._contents[1]:
            title, anchors = self._contents[1][key]
            return replace(self, title=title, part=anchors)
        if key in self.doors:
            return self.doors[key].level
        there = f" It has {', '.join(map(repr, titles))}." if titles else ""
        raise VizoptError(f"{self.title} has no group {key!r}.{there}")

    def add_doors(self, scene: Scene, is_after: bool) -> None:
        for key, (owner, title, level) in self.doors.items():
            graph = level.after if is_after else level.before
            if f"node {owner}" in scene.boxes and len(graph):
                lines = [Line(clip(op_counts(n for n in graph if not n.kind.is_source), 48), "muted")]
                if changes := len(level.inner_steps):
                    lines.append(Line(counted(changes, "change"), CHANGED))
                size, shown = counted(graph.ops.total(), "op"), tuple(line for line in lines if line.text)
                scene.boxes[key] = Box(GROUP, key, tail(title, 32), size, shown, tooltip=clip(title, 400))
                scene.links[Ends(key, f"node {owner}", CONTROL)] = Link()

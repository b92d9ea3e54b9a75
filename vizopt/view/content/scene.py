"""What a picture shows: boxes and links, with no positions and no colours."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from vizopt import ops
from vizopt.engine.history import Snapshot
from vizopt.errors import counted
from vizopt.ir.node import CONTROL, Node
from vizopt.view.content import labels
from vizopt.view.drawing.text import clip
from vizopt.view.options import Style

REMOVED, ADDED, CHANGED, DEAD = "removed", "added", "changed", "dead"
SIGNS = {REMOVED: "−", ADDED: "+", CHANGED: "~"}
NODE, STUB, GROUP = "node", "stub", "group"
MOST_CONSTANTS = 5
"""Lines for constants inside one box."""
MOST_PARALLEL = 8
"""More edges between the same two boxes are drawn as one."""
MOST_WAITS = 3
"""Control edges from folded groups into one box. More would run the length of the picture."""


class Line(NamedTuple):
    text: str
    colour: str = "ink"


class Box(NamedTuple):
    sort: str
    ident: str
    """The node's name, the name of what a stub hangs on, or the key that opens a group."""
    title: str
    name: str = ""
    lines: tuple[Line, ...] = ()
    grid: labels.Grid = ()
    end: str = ""
    """Starts with "input" or "output", if it is one."""
    family: str = "other"
    state: str = ""
    is_highlighted: bool = False
    tooltip: str = ""


class Ends(NamedTuple):
    """The keys of two boxes, and the output of the first."""

    source: str
    target: str
    port: int = 0


class Link(NamedTuple):
    operands: str = ""
    """Which operands of the target it is, counted from 1, where that matters."""
    state: str = ""


@dataclass(frozen=True)
class Scene:
    boxes: dict[str, Box] = field(default_factory=dict)
    links: dict[Ends, Link] = field(default_factory=dict)
    note: str = ""
    """Says what is left out."""

    def respelled(self, spell: Callable[[str], str]) -> Scene:
        def box(old: Box) -> Box:
            return old._replace(
                title=spell(old.title),
                name=spell(old.name),
                end=spell(old.end),
                lines=tuple(Line(spell(text), colour) for text, colour in old.lines),
                grid=tuple(tuple(map(spell, row)) for row in old.grid),
            )

        return Scene({key: box(old) for key, old in self.boxes.items()}, self.links, spell(self.note))


class Fold(NamedTuple):
    """Nodes that are drawn as one box."""

    key: str
    title: str
    members: Sequence[str]
    changes: int = 0


class Cast(NamedTuple):
    """Who appears. A constant that does not is written inside its consumer, and any other neighbour is a stub."""

    names: Sequence[str]
    folds: Sequence[Fold] = ()


def is_inlined(node: Node, side: Snapshot) -> bool:
    """Can it be written inside its consumers with nothing lost?"""
    if node.kind is not ops.Const or node.controls:
        return False
    return all(ref.node != node.name for ref in side.shell.outputs.values())


def stage(side: Snapshot, cast: Cast, states: Mapping[str, str], style: Style, values: Mapping[str, Any]) -> Scene:
    """The cast at one moment. `states` says which nodes are removed, added or changed."""
    return _Stage(side, cast, states, style, values).scene


def with_link_states(before: Scene, after: Scene) -> tuple[Scene, Scene]:
    """Marks the links that only one side has."""

    def marked(scene: Scene, other: Scene, state: str) -> Scene:
        links = dict(scene.links)
        for ends, link in links.items():
            twin = other.links.get(ends)
            is_gone = twin is None or twin.state == DEAD
            if scene.boxes[ends.target].state == state or (is_gone and link.state != DEAD):
                links[ends] = link._replace(state=state)
        return replace(scene, links=links)

    return marked(before, after, REMOVED), marked(after, before, ADDED)


class _Stage:
    def __init__(
        self, side: Snapshot, cast: Cast, states: Mapping[str, str], style: Style, values: Mapping[str, Any]
    ) -> None:
        self.side, self.states, self.style, self.values = side, states, style, values
        self.scene = Scene()
        self.outputs = {ref.node: name for name, ref in reversed(list(side.shell.outputs.items()))}
        self.inputs = set(side.shell.inputs)
        self.key_of: dict[str, str] = {}
        members: dict[str, list[Node]] = {}
        for name in cast.names:
            if node := side.get(name):
                self.key_of[name], members[f"node {name}"] = f"node {name}", [node]
        for fold in cast.folds:
            nodes = [node for node in map(side.get, fold.members) if node and side.is_live(node.name)]
            if nodes := [node for node in nodes if not self.is_inside(node)]:
                members[f"group {fold.key}"] = nodes
                self.key_of.update((node.name, f"group {fold.key}") for node in nodes)
        for name in cast.names:
            if name in self.key_of:
                self.scene.boxes[f"node {name}"] = self.node_box(members[f"node {name}"][0])
        for fold in cast.folds:
            if (key := f"group {fold.key}") in members:
                self.scene.boxes[key] = self.fold_box(fold, members[key])
        self.users = _all_users(side).__getitem__ if cast.folds else side.users
        for key, nodes in members.items():
            self.link_producers(key, nodes)
            self.stub_users(key, nodes)

    def is_inside(self, node: Node) -> bool:
        if node.kind is not ops.Const or node.controls:
            return False
        return node.name not in self.key_of and node.name not in self.outputs

    def node_box(self, node: Node) -> Box:
        name, detail = node.name, self.style.detail
        end = "input" if name in self.inputs else ""
        if name in self.outputs:
            end = "output" if self.outputs[name] == name else f"output {labels.tail(self.outputs[name], 20)}"
        lines = []
        if detail != "low":
            lines = [Line(labels.caption(node, self.side)), *self.constant_lines(node), *self.output_lines(node)]
            lines += [
                Line(node.device if detail == "high" else "", "muted"),
                Line(labels.types_text(node, is_brief=detail != "high"), "muted"),
            ]
        longest = 80 if detail == "high" else 40
        title, subtitle = clip(node.op, 32), labels.tail(node.name, 60 if detail == "high" else 22)
        if name == node.op and not end:
            subtitle = ""
        if name in self.inputs:  # known by its name, and tagged as what it is
            title, subtitle = subtitle, "" if node.op == "Input" else title
        return Box(
            NODE,
            name,
            title,
            subtitle if detail != "low" or name in self.outputs else "",
            tuple(Line(clip(text, longest), colour) for text, colour in lines if text),
            labels.grid(self.values[name]) if name in self.values and not labels.lists_elements(node) else (),
            end,
            node.kind.family,
            self.states.get(name) or ("" if self.side.is_live(name) else DEAD),
            name in self.style.highlight,
            labels.tooltip(node, self.side),
        )

    def output_lines(self, node: Node) -> list[Line]:
        """Which results of a node with several are outputs."""
        if node.ports < 2 or node.name not in self.outputs:
            return []
        named = [(name, ref.port) for name, ref in self.side.shell.outputs.items() if ref.node == node.name]
        lines = [Line(f"{labels.tail(name, 20)} is its {labels.ordinal(port + 1)} result") for name, port in named[:3]]
        return [*lines, *[Line(f"{len(named) - 3:,} more outputs", "muted")] * (len(named) > 3)]

    def constant_lines(self, node: Node) -> list[Line]:
        """The caption already tells of parameters, and of a slice's bounds."""
        operands = node.operands[:1] if labels.slice_text(node, self.side) else node.operands
        producers = ((index, self.side.get(node.inputs[index].node)) for index in operands)
        inside = [(index, producer) for index, producer in producers if producer and self.is_inside(producer)]
        lines: list[Line] = []
        for index, producer in inside:
            state = self.states.get(producer.name, "")
            # Weights that follow the data need no number, but x - 1 and 1 - x do.
            is_telling = node.kind.elementwise or index != node.operands[len(node.operands) - len(inside) + len(lines)]
            place = f" ({labels.ordinal(index + 1)})" if _is_ordered(node) and is_telling else ""
            text = f"{SIGNS.get(state, '')} const {labels.constant_text(producer)}{place}"
            lines.append(Line(text.strip(), state or "ink"))
        if len(lines) > MOST_CONSTANTS:
            lines[MOST_CONSTANTS - 1 :] = [Line(f"{len(lines) - MOST_CONSTANTS + 1:,} more constants", "muted")]
        return lines

    def fold_box(self, fold: Fold, nodes: Sequence[Node]) -> Box:
        counted_ops = [node for node in nodes if not node.kind.is_source]
        size = counted(len(counted_ops), "op") if counted_ops else counted(len(nodes), "node")
        lines = [] if self.style.detail == "low" else [Line(labels.op_counts(counted_ops or nodes, 2), "muted")]
        ends = {"input": self.inputs, "output": {node.name for node in counted_ops} & self.outputs.keys()}
        held = [counted(n, end) for end, names in ends.items() if (n := sum(node.name in names for node in nodes))]
        lines += [Line(f"holds {' and '.join(held)}", "muted")] * bool(held)
        lines += [Line(counted(fold.changes, "change"), CHANGED)] * bool(fold.changes)
        return Box(
            GROUP,
            fold.key,
            clip(fold.title, 48),
            size,
            tuple(lines),
            is_highlighted=not {*self.style.highlight}.isdisjoint(fold.members),
            tooltip=f"{clip(fold.title, 400)}\n{labels.op_counts(nodes, 12)}",
        )

    def link_producers(self, key: str, nodes: Sequence[Node]) -> None:
        box = self.scene.boxes[key]
        found: dict[Ends, list[int]] = {}
        hidden: dict[str, None] = {}
        stub = f"above {key}"
        for node in nodes:
            numbers = {*node.operands} if box.sort == NODE else set()
            waits = [(-1, (name, CONTROL)) for name in node.controls]
            folded_waits = {self.key_of.get(name, "") for name in node.controls} - {"", key}
            is_crowded = sum(source.startswith(GROUP) for source in folded_waits) > MOST_WAITS
            for index, (name, port) in [*enumerate(node.inputs), *waits]:
                producer, source = self.side.get(name), self.key_of.get(name)
                if producer is None or (port != CONTROL and self.is_inside(producer)):
                    continue
                if source is None or (port == CONTROL and is_crowded and source != key):
                    source, hidden[name] = stub, None
                if source != key or box.sort == NODE:
                    port = port if source.startswith(NODE) else min(port, 0)
                    found.setdefault(Ends(source, key, port), []).extend([index + 1] * (index in numbers))
        if hidden:
            self.add_stub(stub, box, list(hidden))
        numbered = [number for numbers in found.values() for number in numbers]
        parallel = Counter(ends.source for ends in found if ends.port != CONTROL)
        for ends, places in found.items():
            if ends.port != CONTROL and (count := parallel[ends.source]) > MOST_PARALLEL:
                self.scene.links[ends._replace(port=0)] = Link(f"{count:,} edges", DEAD if box.state == DEAD else "")
                continue
            if ends.port == CONTROL and ends._replace(port=0) in found and not ends.source.startswith(NODE):
                continue
            matters = len(places) > 1 or (len(numbered) > 1 and _is_ordered(nodes[0]))
            text = ",".join(map(str, places)) if matters and len(places) <= 3 else ""
            self.scene.links[ends] = Link(text, DEAD if box.state == DEAD else "")

    def stub_users(self, key: str, nodes: Sequence[Node]) -> None:
        hidden: dict[str, None] = {}
        carries_data = False
        for node in nodes:
            for user in self.users(node.name):
                if user.name not in self.key_of and self.side.is_live(user.name):
                    hidden[user.name] = None
                    carries_data = carries_data or node.name not in user.controls
        if hidden:
            self.add_stub(f"below {key}", self.scene.boxes[key], list(hidden))
            self.scene.links[Ends(key, f"below {key}", 0 if carries_data else CONTROL)] = Link()

    def add_stub(self, key: str, near: Box, names: Sequence[str]) -> None:
        listed = [clip(name, 80) for name in names[:8]] + ["…"] * (len(names) > 8)
        self.scene.boxes[key] = Box(
            STUB,
            near.ident if near.sort == NODE else names[0],
            f"{len(names):,} more",
            state=DEAD if near.state == DEAD else "",
            tooltip="\n".join(listed),
        )


def _all_users(side: Snapshot) -> dict[str, list[Node]]:
    """One pass. Asking for each node's users would read a node of 10,000 inputs 10,000 times."""
    users: dict[str, list[Node]] = defaultdict(list)
    for node in side.graph():
        for name, _ in node.edges:
            users[name].append(node)
    return users


def _is_ordered(node: Node) -> bool:
    return len(node.operands) > 1 and not node.kind.commutative

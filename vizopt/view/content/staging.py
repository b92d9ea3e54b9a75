"""Makes a scene of some nodes of a graph at one moment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from vizopt import ops
from vizopt.engine.formulas import LONGEST_OP, op_text, slice_text, types_at
from vizopt.engine.history import Snapshot
from vizopt.engine.letters import by_node
from vizopt.ir.frozen import FrozenDict
from vizopt.ir.node import CONTROL, EMPTY, Node, Ref
from vizopt.view.content import labels
from vizopt.view.content.scene import ADDED, CHANGED, DEAD, GROUP, NODE, REMOVED, Box, Ends, Line, Link, Scene
from vizopt.view.content.stubs import ABOVE, BELOW, stub_box
from vizopt.view.drawing.text import clip
from vizopt.view.options import Style

MOST_CONSTANTS = 5
"""Lines for constants inside one box."""
MOST_PARALLEL = 8
"""More edges between the same two boxes are drawn as one."""
MOST_WAITS = 3
"""Control edges from folded groups into one box. More would run the length of the picture."""
AGES = {REMOVED: "old", ADDED: "new", CHANGED: "changed"}
"""For a constant inside a box, where a sign would read as arithmetic."""


class Fold(NamedTuple):
    """Nodes that are drawn as one box."""

    box: Box
    members: Sequence[str]


class Cast(NamedTuple):
    """Who appears. A constant that does not is written inside its consumer, and any other neighbour is a stub."""

    names: Sequence[str]
    folds: Mapping[str, Fold] = EMPTY
    """By the key of the box."""
    stand_in: Callable[[str, str], str] | None = None
    """For an edge from one node to another, the node to draw it from, or "" to leave it out. It rules out stubs."""
    letters: Mapping[Ref, str] = FrozenDict()
    is_close_up: bool = False
    """Of a step in a large graph. An op on sizes then shows those, since what they come from is out of view."""
    is_brief: bool = False
    """Most nodes take a single row."""
    gone: Collection[str] = ()
    """These are not drawn, but the others are still told apart from them, as on the other side."""
    reordered: Collection[str] = ()
    """These have the same operands on both sides, but in another order. So that is shown, even for a sum."""
    typed: Collection[str] = ()
    """The change is about their shapes, so even a brief box shows that."""
    reworded: Collection[str] = ()
    """These have other parameters on each side, so a brief box has more room for them."""


def is_inlined(node: Node, side: Snapshot) -> bool:
    """Can it be written inside its consumers with nothing lost?"""
    if node.kind is not ops.Const or node.controls:
        return False
    return all(ref.node != node.name for ref in side.shell.outputs.values())


def stage(side: Snapshot, cast: Cast, states: Mapping[str, str], style: Style, values: Mapping[str, Any]) -> Scene:
    """The cast at one moment. `states` says which nodes are removed, added or changed."""
    return _Stage(side, cast, states, style, values).scene


def tell_apart(scenes: Sequence[Scene], sides: Sequence[Snapshot]) -> None:
    """Marks the brief boxes that look alike in one scene. A node has the same mark in each."""
    alike: dict[tuple[str, str], list[tuple[int, str, Node]]] = {}
    for index, (scene, side) in enumerate(zip(scenes, sides)):
        for key, box in scene.boxes.items():
            if box.sort == NODE and not box.letter and box.end != "input" and (node := side.get(box.ident)):
                alike.setdefault((box.title, box.name), []).append((index, key, node))
    for (_, text), group in alike.items():
        if len({index for index, _, _ in group}) < len(group):
            nodes = {node.name: node for _, _, node in group}
            texts = labels.told_apart([*nodes.values()], text, sides[0].shell.dialect)
            for index, key, node in group:
                scenes[index].boxes[key] = scenes[index].boxes[key]._replace(name=texts[node.name])


class _Stage:
    def __init__(
        self, side: Snapshot, cast: Cast, states: Mapping[str, str], style: Style, values: Mapping[str, Any]
    ) -> None:
        self.side, self.cast, self.states, self.style, self.values = side, cast, states, style, values
        self.scene = Scene()
        self.outputs = {ref.node: name for name, ref in reversed(list(side.shell.outputs.items()))}
        self.letters = by_node(cast.letters)
        self.inputs = set(side.shell.inputs)
        self.names = labels.distinct_names(cast.names, 60 if style.detail == "high" else 22)
        nodes = [node for node in map(side.get, cast.names) if node and node.name not in cast.gone]
        members = {f"node {node.name}": [node] for node in nodes}
        members |= {key: [*filter(None, map(side.get, fold.members))] for key, fold in cast.folds.items()}
        self.key_of = {node.name: key for key, nodes in members.items() for node in nodes}
        if cast.is_brief:
            self.names |= {node.name: self.brief_text(node) for node in nodes if node.name not in self.inputs}
        for key, nodes in members.items():
            self.scene.boxes[key] = cast.folds[key].box if key in cast.folds else self.node_box(nodes[0])
        for key, nodes in members.items():
            self.link_producers(key, nodes)
            if not cast.stand_in:
                self.stub_users(key, nodes)

    def is_inside(self, node: Node) -> bool:
        if node.kind is not ops.Const or node.controls:
            return False
        return node.name not in self.key_of and node.name not in self.outputs

    def shows_order(self, node: Node) -> bool:
        return len(node.operands) > 1 and (not node.kind.commutative or node.name in self.cast.reordered)

    def node_box(self, node: Node) -> Box:
        name, detail = node.name, self.style.detail
        end = "input" if name in self.inputs else ""
        if name in self.outputs:
            own = self.outputs[name]
            end = "output" if own in (name, "output") else f"output {labels.tail(own, 20)}"
        lines = []
        if detail != "low":
            lines = [Line(labels.caption(node, self.side)), *self.constant_lines(node), *self.output_lines(node)]
            lines += [*self.result_lines(node), Line(node.device if detail == "high" else "", "muted")]
            lines.append(Line(self.value_text(node), "muted"))
        longest = 80 if detail == "high" else 40
        title, subtitle = clip(op_text(node), LONGEST_OP), self.names[name]
        if name == node.op and not end:
            subtitle = ""
        if name in self.inputs:  # known by its name, and tagged as what it is
            title, subtitle = subtitle, "" if node.op == "Input" else title
        if self.cast.is_brief and name not in self.inputs:
            lines = self.brief_lines(node)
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
            self.letters.get(name, ""),
        )

    def result_lines(self, node: Node) -> list[Line]:
        """Which results of a node with several have letters."""
        own = [(ref.port, letter) for ref, letter in self.cast.letters.items() if ref.node == node.name]
        return [Line(f"{letter} is its {labels.ordinal(port + 1)} result") for port, letter in own if node.ports > 1]

    def brief_lines(self, node: Node) -> list[Line]:
        """Only what the caption speaks of, and the weights that changed in a node that stays."""
        inside = [each for ref in node.args if (each := self.side.get(ref.node)) and self.is_inside(each)]
        is_changed = self.states.get(node.name) == CHANGED
        has_new_weights = is_changed and any(e.name in self.states and not labels.lists_elements(e) for e in inside)
        is_told = has_new_weights or any(each.name in self.letters for each in inside)
        lines = self.constant_lines(node) if is_told else []
        if node.name in self.letters or node.name in self.cast.typed:
            lines += [*self.result_lines(node), Line(self.value_text(node), "muted")]
        return lines

    def value_text(self, node: Node) -> str:
        """Its type, and perhaps the sizes in it."""
        sizes = labels.sizes_text(node) if self.cast.is_close_up else ""
        return f"{labels.types_text(node, is_brief=self.style.detail != 'high')} {sizes}".strip()

    def brief_text(self, node: Node) -> str:
        """Its parameter and its small constants, as far as they fit."""
        inlined = (each for ref in node.args if (each := self.side.get(ref.node)) and self.is_inside(each))
        small = [each for each in inlined if labels.lists_elements(each) and each.name not in self.letters]
        words = [labels.caption(node, self.side).removeprefix("perm=")]
        words += [] if self.is_slice(node) else map(labels.constant_text, small)
        is_subject = self.states.get(node.name) in (ADDED, REMOVED) or node.name in self.cast.reworded
        return labels.clipped_list(", ".join(filter(None, words)), 32 if is_subject else 20)

    def is_slice(self, node: Node) -> bool:
        return slice_text(node, types_at(self.side)) is not None

    def output_lines(self, node: Node) -> list[Line]:
        """Which results of a node with several are outputs."""
        if node.ports < 2 or node.name not in self.outputs:
            return []
        named = [(name, ref.port) for name, ref in self.side.shell.outputs.items() if ref.node == node.name]
        lines = [Line(f"{labels.tail(name, 20)} is its {labels.ordinal(port + 1)} result") for name, port in named[:3]]
        return [*lines, *[Line(f"{len(named) - 3:,} more outputs", "muted")] * (len(named) > 3)]

    def constant_lines(self, node: Node) -> list[Line]:
        """The caption already tells of parameters, and of a slice's bounds."""
        operands = node.operands[:1] if self.is_slice(node) else node.operands
        producers = ((index, self.side.get(node.inputs[index].node)) for index in operands)
        inside = [(index, producer) for index, producer in producers if producer and self.is_inside(producer)]
        lines: list[Line] = []
        for index, producer in inside:
            state = self.states.get(producer.name, "")
            letter = self.letters.get(producer.name)
            what = f"{letter} =" if letter else "" if self.letters else labels.weight_name(producer)
            # Weights that follow the data need no number, but x - 1 and 1 - x do.
            follows = index == node.operands[len(node.operands) - len(inside) + len(lines)]
            is_telling = not follows or (node.kind.elementwise and not what)
            place = f"operand {index + 1}:" if self.shows_order(node) and is_telling else ""
            age = "" if letter or state == self.states.get(node.name) else AGES.get(state, "")
            words = age, place, what or "const" * (not place), labels.constant_text(producer)
            lines.append(Line(" ".join(filter(None, words)), state or "ink"))
        if len(lines) > MOST_CONSTANTS:
            lines[MOST_CONSTANTS - 1 :] = [Line(f"{len(lines) - MOST_CONSTANTS + 1:,} more constants", "muted")]
        return lines

    def link_producers(self, key: str, nodes: Sequence[Node]) -> None:
        box, is_node = self.scene.boxes[key], key not in self.cast.folds
        found: dict[Ends, list[int]] = {}
        hidden: dict[str, None] = {}
        stub = f"{ABOVE} {key}"
        for node in nodes:
            numbers = {*node.operands} if is_node else set()
            waits = [(-1, (name, CONTROL)) for name in node.controls]
            folded_waits = {self.key_of.get(name, "") for name in node.controls} - {"", key}
            is_crowded = sum(source.startswith(GROUP) for source in folded_waits) > MOST_WAITS
            for index, (name, port) in [*enumerate(node.inputs), *waits]:
                name = self.cast.stand_in(name, node.name) if self.cast.stand_in else name
                producer, source = self.side.get(name), self.key_of.get(name)
                if producer is None or (port != CONTROL and self.is_inside(producer)):
                    continue
                if source is None or (port == CONTROL and is_crowded and source != key):
                    source, hidden[name] = stub, None
                if source != key or is_node:
                    port = port if source.startswith(NODE) else min(port, 0)
                    found.setdefault(Ends(source, key, port), []).extend([index + 1] * (index in numbers))
        if hidden:
            self.scene.boxes[stub] = stub_box(ABOVE, box, list(hidden), self.side)
        numbered = [number for numbers in found.values() for number in numbers]
        parallel = Counter(ends.source for ends in found if ends.port != CONTROL)
        for ends, places in found.items():
            if ends.port != CONTROL and (count := parallel[ends.source]) > MOST_PARALLEL:
                self.scene.links[ends._replace(port=0)] = Link(f"{count:,} edges", DEAD if box.state == DEAD else "")
                continue
            if ends.port == CONTROL and ends._replace(port=0) in found and not ends.source.startswith(NODE):
                continue
            matters = len(places) > 1 or (len(numbered) > 1 and self.shows_order(nodes[0]))
            matters = matters and list(found) != [Ends(stub, key)]  # all that it reads is hidden
            text = ",".join(map(str, places)) if matters and len(places) <= 3 else ""
            self.scene.links[ends] = Link(text, DEAD if box.state == DEAD else "")

    def stub_users(self, key: str, nodes: Sequence[Node]) -> None:
        hidden: dict[str, None] = {}
        carries_data = False
        for node in nodes:
            for user in self.side.users(node.name):
                if user.name not in self.key_of and self.side.is_live(user.name):
                    hidden[user.name] = None
                    carries_data = carries_data or node.name not in user.controls
        if hidden:
            self.scene.boxes[stub := f"{BELOW} {key}"] = stub_box(BELOW, self.scene.boxes[key], list(hidden), self.side)
            self.scene.links[Ends(key, stub, 0 if carries_data else CONTROL)] = Link()

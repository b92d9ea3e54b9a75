"""Which blocks of one graph a picture shows, and which of them are open."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from vizopt import ops
from vizopt.analysis.blocks.block import Block
from vizopt.analysis.blocks.parts import ASIDE, MODULE, OP, REPEAT, STRETCH
from vizopt.errors import counted
from vizopt.ir.graph import Graph
from vizopt.view.content import labels
from vizopt.view.content.block_boxes import block_box, title_of, variants
from vizopt.view.content.gates import add_gates
from vizopt.view.content.scene import GROUP, MAIN, NODE, SIDE, SKIP, STUB, Box, Cluster, Ends, Link, Scene
from vizopt.view.content.staging import Cast, Fold
from vizopt.view.drawing.text import clip

MOST_ENDS = 4
"""Inputs, and outputs, that have a box of their own."""
MOST_BOXES = 300
OPEN_BY_DEFAULT = 32
"""Large blocks are drawn open for as long as there are no more boxes than this."""
SHARES = {REPEAT: 0.1, MODULE: 0.4}
"""With more than this share of the ops, a block would say too little as one box."""


class Entry(NamedTuple):
    """A block, under a key that the same block has after a run, and in each copy of what holds it."""

    key: str
    block: Block
    copy: Block
    """The one that is drawn if it opens."""


def _numbered(blocks: Sequence[Block]) -> list[str]:
    seen: Counter[str] = Counter()
    keys = []
    for block in blocks:
        seen[block.name] += 1
        keys.append(f"{block.name.replace('/', ' ')} {seen[block.name]}")
    return keys


def _aligned(blocks: Sequence[Block], others: Sequence[Block]) -> list[str]:
    """Each takes the key of its counterpart among the others, if it has one. A repeat is known by its count."""
    keys, known = [f"new {key}" for key in _numbered(blocks)], _numbered(others)
    old, new = (
        [f"×{len(block.inside)}" if block.sort == REPEAT else block.name for block in each] for each in (others, blocks)
    )
    for theirs, own, count in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        keys[own : own + count] = known[theirs : theirs + count]
    return keys


class Outline:
    """`opened` is the key of the innermost block that is open. With `alone`, only its inside is drawn.

    `copies` says, by key, which copy of a repeated block to draw. `before` is the outline of the graph before a run.
    """

    def __init__(
        self,
        graph: Graph,
        opened: str,
        alone: bool,
        copies: Mapping[str, int],
        depth: int | None,
        before: Outline | None = None,
    ) -> None:
        self.graph, self.opened, self.alone, self.copies, self.before = graph, opened, alone, copies, before
        self.folded: list[Entry] = []
        self.open: list[Entry] = []
        self.names: list[str] = []
        """The ops that have a box of their own."""
        self.members: dict[str, list[str]] = {}
        self.roles = graph.blocks.roles
        self._room = OPEN_BY_DEFAULT - len(graph.blocks)
        if not alone:
            self._add(graph.blocks, "", depth)
        elif entry := self.find(opened):
            self._open(entry, depth)

    def entries(self, blocks: Sequence[Block], outer: str) -> Iterator[Entry]:
        """For the blocks inside the one with the key `outer`."""
        others = None
        if self.before:
            others = self.before.graph.blocks if not outer else (was := self.before.find(outer)) and was.copy.blocks
        for own, block in zip(_aligned(blocks, others) if others else _numbered(blocks), blocks):
            index = self.copies.get(key := f"{outer}{own}/", len(block.repeats))
            yield Entry(key, block, block.repeats[index] if index < len(block.repeats) else block.typical)

    def find(self, key: str) -> Entry | None:
        entry, blocks = None, tuple(self.graph.blocks)
        while (entry.key if entry else "") != key:
            inside = self.entries(blocks, entry.key if entry else "")
            if (entry := next((each for each in inside if key.startswith(each.key)), None)) is None:
                return None
            blocks = entry.copy.blocks
        return entry

    def _add(self, blocks: Sequence[Block], outer: str, depth: int | None) -> None:
        for entry in self.entries(blocks, outer):
            key, block, copy = entry
            size = len(copy.blocks or copy.ops)
            if depth is None:
                is_large = len(block.ops) > SHARES.get(block.sort, 1) * len(self.roles.ops)
                is_open = is_large and bool(copy.blocks) and size <= self._room
            else:
                is_open = depth > 1 and size > 1 and len(self.folded) + len(self.names) + size < MOST_BOXES
            if is_open or self.opened.startswith(key):
                self._room -= size
                self._open(entry, depth and depth - 1)
            else:
                self.folded.append(entry)
            self.members.setdefault(outer, []).append(_scene_key(key))

    def _open(self, entry: Entry, depth: int | None) -> None:
        self.open.append(entry)
        if entry.copy.blocks:
            self._add(entry.copy.blocks, entry.key, depth)
        else:
            self.names += entry.copy.ops
            self.members[entry.key] = [f"node {name}" for name in entry.copy.ops]

    # What the stage needs

    def cast(self, detail: str, highlight: Sequence[str]) -> Cast:
        was = {key: block for key, block, _ in self.before.folded} if self.before else {}
        folds = {
            _scene_key(key): Fold(block_box(key, block, was.get(key), detail), block.ops)
            for key, block, _ in self.folded
        }
        marked = {self.boxes_by_op.get(path[-1].ops[0]) for path in map(self.graph.blocks.path_of, highlight) if path}
        for key, (box, members) in folds.items():
            folds[key] = Fold(box._replace(is_highlighted=box.ident in marked), members)
        if self.alone:
            return Cast(self.names, folds | self._neighbours, self._stand_in)
        families = _families([name for name in self.graph.inputs if self._is_read(name)])
        for title, names in families.items():
            if len(names) > 1:
                box = Box(NODE, names[0], title, counted(len(names), "input"), end="input", family="input")
                folds[f"{GROUP} inputs {title}"] = Fold(box._replace(tooltip="\n".join(names[:20])), names)
        inputs = [names[0] for names in families.values() if len(names) == 1]
        return Cast([*inputs, *self.names], folds, self._stand_in)

    def _is_read(self, name: str) -> bool:
        return bool(self.roles.readers[name]) or any(ref.node == name for ref in self.graph.outputs.values())

    @cached_property
    def _inside(self) -> frozenset[str]:
        """The ops of a block that is drawn alone."""
        return self.open[0].copy.copies[0] if self.open else frozenset()

    @property
    def _repeats(self) -> list[Entry]:
        """The open blocks whose other copies are hidden within the picture."""
        return [entry for entry in self.open[self.alone :] if entry.block.sort == REPEAT]

    @cached_property
    def _drawn(self) -> dict[str, str]:
        """For each op that is in the picture, the key of its box."""
        folded = {name: _scene_key(key) for key, block, _ in self.folded for name in block.ops}
        return folded | {name: f"node {name}" for name in self.names}

    @property
    def single_ops(self) -> list[str]:
        """Those that have a box to themselves."""
        return [*self.names, *(block.ops[0] for _, block, _ in self.folded if block.sort == OP and len(block.ops) == 1)]

    @cached_property
    def boxes_by_op(self) -> dict[str, str]:
        """What a click on the box that stands for an op gives: the key of a block, or a node's name."""
        own = {name: key for key, block, _ in self.folded for name in block.ops} | {n: n for n in self.single_ops}
        return {name: own[each] for name in self._counterparts if (each := self._drawn_for(name)) in own} | own

    def _drawn_for(self, name: str) -> str:
        while name in self._counterparts:
            name = self._counterparts[name]
        return name

    @cached_property
    def _counterparts(self) -> dict[str, str]:
        """For each op of a copy that is not drawn, one in the same place of the copy that is."""
        found: dict[str, str] = {}
        for _, block, shown in reversed(self._repeats):
            places = {key: _last_op(each) for key, each in zip(_numbered(shown.blocks), shown.blocks)}
            for copy in block.repeats:
                inside = [*zip(_aligned(copy.blocks, shown.blocks), copy.blocks)][:-1] if copy is not shown else []
                found.update(dict.fromkeys(copy.ops if copy is not shown else (), _last_op(shown)))
                found.update({name: places[key] for key, each in inside if key in places for name in each.ops})
        return found

    @cached_property
    def _entrances(self) -> list[tuple[frozenset[str], set[str], dict[bool, str]]]:
        """For each open repeat: the drawn copy, the others, and what the first reads on the main path and off it."""
        found = []
        for _, block, shown in self._repeats:
            first, roles = block.repeats[0], block.roles
            if shown is not first:
                read = {name for op in first.ops for name in roles.producers[op]} - block.copies[0]
                read = {name for name in read if roles.role[name] == roles.top or not roles.is_plumbing(name)}
                entrance = {
                    roles.role[name] == roles.top: name for name in sorted(read, key=roles.position.__getitem__)
                }
                found.append((frozenset(shown.ops), set(block.ops) - set(shown.ops), entrance))
        return found

    def _stand_in(self, producer: str, reader: str) -> str:
        """Edges that only carry sizes or weights are left out between folded blocks."""
        roles, drawn = self.roles, self._drawn
        if producer not in self.graph:
            return ""
        is_plumbing = producer in roles.needs and roles.is_plumbing(producer)
        if not drawn.get(reader, "").startswith(NODE) and (is_plumbing or roles.is_plumbing(reader)):
            return ""
        if self.alone and reader not in drawn and producer not in self._inside:
            return ""
        for shown, others, entrance in reversed(self._entrances):
            if reader in shown and producer in others:
                producer = entrance.get(producer in roles.main, "")
        return self._drawn_for(producer)

    @cached_property
    def _neighbours(self) -> dict[str, Fold]:
        """For a block that is drawn alone, a stub for each block or input that it reads, and for all that read it."""
        roles, blocks, drawn = self.roles, self.graph.blocks, self._drawn
        sources: dict[str, list[str]] = {}
        inside = self._inside
        edges = ((name, reader) for name in sorted(inside) for reader in roles.readers[name] if reader not in inside)
        readers = {reader: None for name, reader in edges if self._stand_in(name, reader)}
        for reader in drawn:
            for name in filter(None, (self._stand_in(producer, reader) for producer in roles.producers[reader])):
                is_constant = "tensor" in self.graph.nodes[name].params and self.graph.nodes[name].kind.is_source
                if name not in inside and not is_constant:
                    path = [block.name for block in blocks.paths.get(name, ()) if block.sort not in (OP, STRETCH)]
                    is_data = name in roles.main and not roles.is_plumbing(name)
                    title = "in" if is_data else path[-1] if path else labels.tail(name, 24)
                    shape = f" {labels.types_text(self.graph.nodes[name], is_brief=True)}" * is_data
                    sources.setdefault(clip(title + shape, 44), []).append(name)
        stubs = {**sources, **({"out": list(readers)} if readers else {})}
        return {f"{GROUP} near {title}": Fold(Box(STUB, names[0], title), names) for title, names in stubs.items()}

    # What is added to the scene

    def finished(self, scene: Scene) -> Scene:
        """With frames around the open blocks, boxes for the outputs, and a role for each link."""
        repeats = [entry for entry in self.open if entry.block.sort == REPEAT]
        notes = [variants(block, copy, len(repeats) > 1) for _, block, copy in repeats]
        clusters = {
            _scene_key(key): Cluster(
                key,
                title_of(block),
                _size_of(block, copy, len(notes) > 1),
                tuple(self.members[key]),
                block.sort == REPEAT,
            )
            for key, block, copy in self.open
        }
        scene = Scene(scene.boxes, self._with_roles(scene.links), " ".join(notes[:2]), clusters)
        if not self.alone:
            self._add_outputs(scene)
        for key, block, copy in reversed(self.open):
            add_gates(scene, _scene_key(key), copy if self.alone and key == self.opened else block, copy)
        return scene

    def _with_roles(self, links: Mapping[Ends, Link]) -> dict[Ends, Link]:
        """Of several ways into a block, that from the latest block is the main path."""
        blocks = {_scene_key(key): block for key, block, _ in self.folded}
        if not blocks:
            return dict(links)
        position = self.roles.position
        order = {key: position[_last_op(block)] for key, block in blocks.items() if block.sort != ASIDE}
        order |= {f"node {name}": -1 for name in self.graph.inputs[:1]}
        order |= {key: -1 for key in self._neighbours if key.startswith(f"{GROUP} near in ")} if self.alone else {}
        latest: dict[str, int] = {}
        for source, target, _ in links:
            latest[target] = max(latest.get(target, -1), order.get(source, -1))

        def role(ends: Ends) -> str:
            if ends.target not in order or ends.source not in order:
                is_aside = any(end in blocks and end not in order for end in ends[:2])
                return SIDE if is_aside and (ends.target not in order or latest[ends.target] >= 0) else ""
            if order[ends.source] == latest[ends.target]:
                return MAIN
            is_join = ends.target in blocks and blocks[ends.target].lead.kind in (ops.Add, ops.Concat)
            return SKIP if is_join and _has_detour(ends, links) else ""

        return {ends: link._replace(role=role(ends)) for ends, link in links.items()}

    def _add_outputs(self, scene: Scene) -> None:
        outputs = {name: ref for name, ref in self.graph.outputs.items() if ref.node not in self.names}
        for title, names in _families(list(outputs)).items():
            key, node = f"{GROUP} outputs {title}", self.graph[outputs[names[0]].node]
            count = counted(len(names), "output") if len(names) > 1 else ""
            scene.boxes[key] = Box(NODE, node.name, title, count, end="output", family="input")
            for name in names:
                producer = self._drawn_for(outputs[name].node)
                source = self._drawn.get(producer, f"node {producer}")
                if source in scene.boxes:
                    scene.links[Ends(source, key)] = Link(role=MAIN if len(names) == 1 else SIDE)


def _has_detour(skip: Ends, links: Iterable[Ends]) -> bool:
    """Does a longer way lead to the same box?"""
    reached = {skip.source}
    while more := {ends.target for ends in links if ends.source in reached and ends[:2] != skip[:2]} - reached:
        reached |= more
    return skip.target in reached


def _scene_key(key: str) -> str:
    return f"{GROUP} {key}"


def _last_op(block: Block) -> str:
    return next((name for name in reversed(block.ops) if name in block.roles.main), block.ops[-1])


def _size_of(block: Block, copy: Block, has_company: bool) -> str:
    is_even = block.sort == REPEAT and all(len(each.ops) == len(copy.ops) for each in block.repeats)
    owner = copy.module.rpartition("/")[0] if block.sort == REPEAT and has_company else ""
    return f"{owner[-16:]} · " * bool(owner) + counted(len(copy.ops), "op") + " each" * is_even


def _families(names: Sequence[str]) -> dict[str, list[str]]:
    """Where there are many, those that differ only in a number share a box, as "past.0.key" and "past.1.key" do."""
    if len(names) <= MOST_ENDS:
        return {title: [name] for name, title in labels.distinct_names(names, 28).items()}
    stems: dict[str, list[str]] = {}
    for name in names:
        stems.setdefault(re.sub(r"\d.*", "*", name, flags=re.DOTALL), []).append(name)
    found = {labels.tail(stem if len(group) > 1 else group[0], 28): group for stem, group in stems.items()}
    if len(found) <= MOST_ENDS + 1:
        return found
    kept = dict(list(found.items())[: MOST_ENDS - 1])
    return kept | {"others": [name for title, group in found.items() if title not in kept for name in group]}

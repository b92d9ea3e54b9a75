"""Which blocks of one graph a picture shows, and which of them are open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from vizopt.analysis.blocks.block import Block
from vizopt.analysis.blocks.parts import MODULE, OP, REPEAT
from vizopt.ir.graph import Graph
from vizopt.view.content.scene import GROUP

MOST_BOXES = 300
OPEN_BY_DEFAULT = 32
"""Large blocks are drawn open for as long as there are no more boxes than this."""
SHARES = {REPEAT: 0.1, MODULE: 0.4}
"""With more than this share of the ops, a block would say too little as one box."""
SAME_BLOCK = 0.6
"""After a run, at least this share of the ops that a block has kept were in its counterpart."""


class Entry(NamedTuple):
    """A block, under a key that the same block has after a run, and in each copy of what holds it."""

    key: str
    block: Block
    copy: Block
    """The one that is drawn if it opens."""


def scene_key(key: str) -> str:
    """Of a block's box or frame."""
    return f"{GROUP} {key}"


def numbered(blocks: Sequence[Block]) -> list[str]:
    """A key for each, as in "attention 1"."""
    seen: Counter[str] = Counter()
    keys = []
    for block in blocks:
        seen[block.name] += 1
        keys.append(f"{block.name.replace('/', ' ')} {seen[block.name]}")
    return keys


def aligned(blocks: Sequence[Block], others: Sequence[Block]) -> list[str]:
    """Each takes the key of its counterpart among the others, if it has one. A repeat is known by its count.

    Two are no counterparts if much of the one lay in other blocks than the other.
    """
    keys, known = [f"new {key}" for key in numbered(blocks)], numbered(others)
    old, new = (
        [f"×{len(block.inside)}" if block.sort == REPEAT else block.name for block in each] for each in (others, blocks)
    )
    owner = {name: place for place, block in enumerate(others) for name in block.ops if name in block.roles.main}
    for theirs, own, count in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        for place, other in zip(range(own, own + count), range(theirs, theirs + count)):
            origins = [owner[name] for name in blocks[place].ops if name in owner]
            if origins.count(other) >= SAME_BLOCK * len(origins):
                keys[place] = known[other]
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
        for own, block in zip(aligned(blocks, others) if others else numbered(blocks), blocks):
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
            self.members.setdefault(outer, []).append(scene_key(key))

    def _open(self, entry: Entry, depth: int | None) -> None:
        self.open.append(entry)
        if entry.copy.blocks:
            self._add(entry.copy.blocks, entry.key, depth)
        else:
            self.names += entry.copy.ops
            self.members[entry.key] = [f"node {name}" for name in entry.copy.ops]

    @cached_property
    def drawn(self) -> dict[str, str]:
        """For each op that is in the picture, the key of its box."""
        folded = {name: scene_key(key) for key, block, _ in self.folded for name in block.ops}
        return folded | {name: f"node {name}" for name in self.names}

    @cached_property
    def inside(self) -> frozenset[str]:
        """The ops of a block that is drawn alone."""
        return self.open[0].copy.copies[0] if self.open else frozenset()

    @property
    def single_ops(self) -> list[str]:
        """Those that have a box to themselves."""
        return [*self.names, *(block.ops[0] for _, block, _ in self.folded if block.sort == OP and len(block.ops) == 1)]

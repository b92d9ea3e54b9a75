"""The copies of a repeated block that are not drawn, and where their edges go instead."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from vizopt.analysis.blocks.block import Block
from vizopt.analysis.blocks.parts import REPEAT
from vizopt.analysis.blocks.roles import Roles
from vizopt.view.content.outline import Outline, aligned, numbered


class _Entrance(NamedTuple):
    """The way into a row of copies, of which a later one than the first is drawn."""

    shown: frozenset[str]
    hidden: set[str]
    sources: dict[bool, str]
    """What the first copy reads, by whether that is on the main path."""
    sides: dict[str, str]
    """An op that a hidden copy computes for all, such as the keys from an encoder -> what it computes that from."""


class HiddenCopies:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        within = outline.open[outline.alone :]
        repeats = [(block, shown) for _, block, shown in reversed(within) if block.sort == REPEAT]
        self._entrances = [_entrance(block, shown) for block, shown in repeats if shown is not block.repeats[0]]
        self._counterparts = {name: own for pair in repeats for name, own in _counterparts(*pair).items()}

    def drawn_for(self, name: str) -> str:
        """The op itself, or one in the same place of the copy that is drawn."""
        while name in self._counterparts:
            name = self._counterparts[name]
        return name

    def source(self, producer: str, reader: str) -> str:
        """The op to draw an edge from, if any. The copy that is drawn reads what the first one does."""
        for shown, hidden, sources, sides in self._entrances:
            if reader in shown and producer in hidden:
                producer = sides.get(producer) or sources.get(producer in self.outline.roles.main, "")
        return self.drawn_for(producer)

    def boxes_by_op(self) -> dict[str, str]:
        """What a click on the box that stands for an op gives: the key of a block, or a node's name."""
        own = {name: key for key, block, _ in self.outline.folded for name in block.ops}
        own |= {name: name for name in self.outline.single_ops}
        return {name: own[each] for name in self._counterparts if (each := self.drawn_for(name)) in own} | own


def _counterparts(block: Block, shown: Block) -> dict[str, str]:
    found: dict[str, str] = {}
    places = {key: each.last_op for key, each in zip(numbered(shown.blocks), shown.blocks)}
    for copy in block.repeats:
        if copy is not shown:
            inside = [*zip(aligned(copy.blocks, shown.blocks), copy.blocks)][:-1]
            found |= dict.fromkeys(copy.ops, shown.last_op)
            found |= {name: places[key] for key, each in inside if key in places for name in each.ops}
            found |= _surplus(copy, shown)
    return found


def _surplus(copy: Block, shown: Block) -> dict[str, str]:
    """Where a copy has more blocks of a name, as with a convolution on its skip, each goes with the most similar."""
    more = Counter(each.name for each in copy.blocks) - Counter(each.name for each in shown.blocks)
    found: dict[str, str] = {}
    for place, each in enumerate(copy.blocks[:-1]):
        alike = [
            (abs(len(other.ops) - len(each.ops)), abs(index - place), other.last_op)
            for index, other in enumerate(shown.blocks if each.name in more else ())
            if other.name == each.name
        ]
        found |= dict.fromkeys(each.ops, min(alike)[-1]) if alike else {}
    return found


def _entrance(block: Block, shown: Block) -> _Entrance:
    roles, hidden = block.roles, set(block.ops) - set(shown.ops)
    read = {name for op in block.repeats[0].ops for name in roles.producers[op]} - block.copies[0]
    read = {name for name in read if roles.role[name] == roles.top or not roles.is_plumbing(name)}
    handed = {name for op in shown.ops for name in roles.producers[op] if roles.role[name] == roles.top}
    origins = {name: _origins(name, hidden, roles) for name in handed & hidden}
    sides = {name: min(own) for name, own in origins.items() if any(set() < own < each for each in origins.values())}
    ranked = sorted(read, key=lambda name: (name not in handed and name not in sides.values(), roles.position[name]))
    sources = {roles.role[name] == roles.top: name for name in ranked}
    return _Entrance(frozenset(shown.ops), hidden, sources, sides)


def _origins(name: str, inside: set[str], roles: Roles) -> set[str]:
    """The ops of the main path, outside these, from which it is computed."""
    seen, stack = {name}, [name]
    while stack:
        above = {each for each in roles.producers[stack.pop()] if roles.role[each] == roles.top} - seen
        seen |= above
        stack += above & inside
    return seen - inside

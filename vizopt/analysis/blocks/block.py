"""Blocks: what `graph.blocks` gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from vizopt.analysis.blocks.helpers import with_helpers
from vizopt.analysis.blocks.hierarchy import hierarchy, narrow_cuts
from vizopt.analysis.blocks.idioms import BATCH_NORM, LAYERS, batch_norm_in
from vizopt.analysis.blocks.naming import heaviest, name_of
from vizopt.analysis.blocks.parts import ASIDE, IDIOM, MODULE, OP, REPEAT, STRETCH, Part, passing
from vizopt.analysis.blocks.roles import Roles
from vizopt.collector import paused_gc
from vizopt.errors import counted, printable
from vizopt.ir.graph import Graph
from vizopt.ir.names import module_text
from vizopt.ir.node import Node
from vizopt.ir.shown import Shown
from vizopt.ops import Const

if TYPE_CHECKING:
    from vizopt.analysis.cost import Cost
    from vizopt.view.picture import Picture

MOST_OPS = 40
"""A block of more ops has blocks inside it."""


@dataclass(frozen=True, eq=False, repr=False)
class Block(Shown):
    """A piece of a model, such as a layer, the attention in it, or a single op. It may come several times in a row."""

    name: str
    module: str
    """Where the model's own names put it. Empty if they do not say."""
    sort: str
    lead: Node
    """The op that says most about it."""
    roles: Roles
    inside: tuple[Block, ...] = ()
    """Its copies if it repeats, and else its blocks."""
    own_ops: tuple[str, ...] = ()
    """Of a block with none inside it."""
    activation: str = ""
    typical_index: int = 0
    """Which of its copies is the first of the most common form."""

    @property
    def repeats(self) -> tuple[Block, ...]:
        """Each copy as a block of its own."""
        return self.inside if self.sort == REPEAT else (self,)

    @cached_property
    def copies(self) -> tuple[frozenset[str], ...]:
        """The names of the ops in each repetition."""
        return tuple(frozenset(each.ops) for each in self.repeats)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """What is inside it, in order. If it repeats, that is the inside of its most typical copy."""
        return self.typical.inside

    @property
    def typical(self) -> Block:
        return self.repeats[self.typical_index]

    @cached_property
    def ops(self) -> tuple[str, ...]:
        """The names of the ops in all its copies."""
        return self.own_ops or tuple(name for block in self.inside for name in block.ops)

    @property
    def last_op(self) -> str:
        """The name of the op that gives its result."""
        return next((name for name in reversed(self.ops) if name in self.roles.main), self.ops[-1])

    @property
    def weights(self) -> list[Node]:
        """The constants that its ops read, other than those ops that are only waited for."""
        roles, nodes = self.roles, self.roles.graph.nodes
        working = (name for name in self.ops if not roles.is_only_awaited(name))
        read = dict.fromkeys(producer for name in working for producer in roles.producers[name])
        return [nodes[name] for name in read if nodes[name].kind is Const]

    @cached_property
    def batch_norm(self) -> set[str]:
        """If it is a layer with weights, the ops of its batch norm."""
        return batch_norm_in(self.ops, self.roles) if self.name in LAYERS else set()

    @property
    def counted(self) -> list[str]:
        """The nodes that its cost is of."""
        return [*self.ops, *(node.name for node in self.weights)]

    @cached_property
    def cost(self) -> Cost:
        """That of all its copies, with the weights that they read."""
        return self.roles.graph.cost.of(self.counted)

    def called(self, copy: Block) -> str:
        """What tells one of its copies from the others."""
        return self._callings[self.inside.index(copy)]

    @cached_property
    def _callings(self) -> list[str]:
        choices = [each.module.rpartition("/")[2] for each in self.inside], [each.module for each in self.inside]
        numbered = [f"{self.name} {index + 1}" for index in range(len(self.inside))]
        return next((names for names in choices if len({*names} - {""}) == len(names)), numbered)

    def draw(self, **options: Any) -> Picture:
        """What is inside it. The options are those of `graph.draw`."""
        return self.roles.graph.draw(**{"block": self, **options})

    def __repr__(self) -> str:
        times = f" ×{len(self.inside)}" if self.sort == REPEAT else ""
        where = f" ({self.module})" if self.module else ""
        return printable(f"<Block {self.name}{times}{where}: {counted(len(self.ops), 'op')}>")


class Blocks(tuple[Block, ...]):
    """The top level of a graph."""

    roles: Roles

    @cached_property
    def paths(self) -> Mapping[str, tuple[Block, ...]]:
        """For each op, the blocks that hold it, the outermost first. A repeated block is followed by its copy."""
        return {name: path for path in self.walk() for name in path[-1].own_ops}

    def path_of(self, name: str) -> tuple[Block, ...]:
        """A constant or an input lies with the first op that reads it."""
        readers = self.roles.readers.get(name, ())
        return next((self.paths[each] for each in (name, *readers) if each in self.paths), ())

    def idiom_of(self, name: str) -> str:
        """What a node is part of, such as "attention" or "batch norm". Empty if that was not recognized."""
        idiom = next((block for block in self.path_of(name) if block.sort == IDIOM), None)
        return "" if idiom is None else BATCH_NORM if name in idiom.batch_norm else idiom.name

    def place_of(self, name: str) -> str:
        """A few words on where a node is: "In layer.0 › attention", "In the embeddings", "After layer.5"."""
        words, path, is_in_copy = [], self.path_of(name), False
        for outer, block in zip((None, *path), path):
            if outer and outer.sort == REPEAT:
                words, is_in_copy = [outer.called(block)], True
            elif block.sort not in (OP, REPEAT, STRETCH):
                words.append(self._called(block) if outer is None else block.name)
        if words:
            is_top = not is_in_copy and path[0].sort in (IDIOM, ASIDE)
            return f"In {'the ' * is_top}{' › '.join(map(_shortened, words[:2]))}"
        if not path or all(block.sort in (OP, STRETCH, ASIDE) for block in self):
            return ""
        above = next((block for block in self[: self.index(path[0])][::-1] if block.sort not in (OP, ASIDE)), None)
        if above is None:
            return "At the start"
        called = above.called(above.inside[-1]) if above.sort == REPEAT else f"the {self._called(above)}"
        return f"After {_shortened(called)}"

    def _called(self, block: Block) -> str:
        """A block at the top may be the first or the last of several with its name."""
        alike = [each for each in self if any(inner.name == block.name for inner in (each, *each.blocks))]
        if len(alike) > 1 and block in (alike[0], alike[-1]):
            return f"{'first' if block is alike[0] else 'last'} {block.name}"
        return block.name

    def walk(self) -> Iterator[tuple[Block, ...]]:
        """The way to each block and each copy, level by level."""
        paths: list[tuple[Block, ...]] = [(block,) for block in self]
        for path in paths:
            yield path
            paths += [(*path, block) for block in path[-1].inside]

    def __repr__(self) -> str:
        lines = (
            line
            for block in self
            for line in (repr(block), *(f"  {inner!r}" for inner in block.blocks if block.sort == REPEAT))
        )
        return "\n".join(lines) or "()"


def _shortened(word: str) -> str:
    return word if len(word) <= 36 else f"…{word[-35:]}"


@paused_gc()
def blocks_of(graph: Graph) -> Blocks:
    roles = Roles(graph)
    blocks = Blocks(_block(part, roles) for part in with_helpers(hierarchy(roles), roles))
    blocks.roles = roles
    return blocks


def _block(part: Part, roles: Roles, *, is_copy: bool = False) -> Block:
    inside = tuple(_block(child, roles, is_copy=part.sort == REPEAT) for child in part.children)
    module = module_text(part.modules)
    if part.sort == REPEAT:
        index, ends = _typical_index(inside), [module_text(part.children[end].modules, 1) for end in (0, -1)]
        module = f"{inside[0].module} – {ends[1]}" if all(ends) and ends[0] != ends[1] else module
        return Block(inside[index].name, module, REPEAT, inside[index].lead, roles, inside, typical_index=index)
    name = name_of(part, roles, is_copy=is_copy)
    if inside:
        is_led = part.sort not in (STRETCH, MODULE)
        lead = part.lead if is_led else heaviest([block.lead for block in inside if block.sort != ASIDE], roles)
        return Block(name, module, part.sort, lead, roles, inside, activation=part.activation)
    names = sorted([*part.ops, *part.helpers], key=roles.position.__getitem__)
    return replace(_leaf(name, module, part.sort, part.lead, names, roles), activation=part.activation)


def _leaf(name: str, module: str, sort: str, lead: Node, names: Sequence[str], roles: Roles) -> Block:
    """One with too many ops for a picture is cut where few values pass."""
    if len(names) <= MOST_OPS:
        return Block(name, module, sort, lead, roles, own_ops=tuple(names))
    place = {each: index for index, each in enumerate(names)}
    spans = [(at, max((place.get(user, at) for user in roles.readers[op]), default=at)) for op, at in place.items()]
    pieces = []
    for start, end in pairwise(narrow_cuts(passing(spans, len(names)))):
        own = heaviest([roles.graph.nodes[each] for each in names[start:end]], roles)
        title, piece = (own.op, OP) if end == start + 1 else (f"{own.op} group", STRETCH)
        pieces.append(_leaf(title, "", piece, own, names[start:end], roles))
    return Block(name, module, sort, lead, roles, tuple(pieces))


def _typical_index(copies: Sequence[Block]) -> int:
    forms = [tuple(block.name for block in copy.inside) for copy in copies]
    sizes = [(form, len(copy.ops)) for form, copy in zip(forms, copies)]
    by_form, by_size = Counter(forms), Counter(sizes)
    return max(range(len(copies)), key=lambda i: (by_form[forms[i]], by_size[sizes[i]], -i))

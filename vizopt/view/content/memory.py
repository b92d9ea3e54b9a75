"""What a plot of live memory shows of one graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from vizopt import ops
from vizopt.analysis.cost import Cost, amount
from vizopt.analysis.cost.sizes import evaluated
from vizopt.errors import counted
from vizopt.ir import dims, dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.names import short_name
from vizopt.ir.node import Node
from vizopt.ir.types import Type
from vizopt.ops.core.body import opened

OPS_WITH_LABELS = 16
"""The axis of a longer graph names its blocks."""
MOST_HELD, MOST_SOURCES = 3, 4


class Usage(NamedTuple):
    """Of a graph, at some sizes. Each tuple has an item for each op, in the order in which they run."""

    ops: tuple[Node, ...]
    live: tuple[int, ...]
    inside: tuple[int, ...]
    """The largest tensor inside a fused op. Whether that is ever stored is up to the runtime."""
    held: tuple[str, ...]
    """The tensors that are live at the peak, and where they come from."""
    stretches: tuple[tuple[int, int, str], ...]
    """The start, the end and the name of each op or block on the axis."""

    @property
    def peak(self) -> int:
        return max(self.live, default=0)

    @property
    def place(self) -> int:
        """Of the first op that reaches the peak."""
        return self.live.index(self.peak)

    @property
    def unfused(self) -> list[int]:
        return [live + inside for live, inside in zip(self.live, self.inside)]

    @property
    def headline(self) -> str:
        if not self.ops:
            return "no ops"
        node = self.ops[self.place]
        name = "" if node.name.lower() == node.op.lower() else f" {node.name!r}"
        ties = self.live.count(self.peak) - 1
        later = f" and {counted(ties, 'later op')}" if ties else ""
        return f"peak {amount(self.peak, 'bytes')} at {node.op}{name}{later}"

    @property
    def caveat(self) -> str:
        if (most := max(self.unfused, default=0)) <= self.peak:
            return ""
        node = self.ops[self.unfused.index(most)]
        return f"{amount(most, 'bytes')} if the runtime stores the largest tensor inside the fused {node.op}"


def usage_of(graph: Graph, cost: Cost) -> Usage:
    """`cost` is the graph's, with numbers for its sizes."""
    memory: Any = cost._memory
    nodes, live = tuple(graph[name] for name in memory.ops), tuple(memory.live.values())
    inside = tuple(_largest_inside(node, graph, cost.sizes) for node in nodes)
    usage = Usage(nodes, live, inside, (), tuple(_stretches(graph, nodes)))
    return usage._replace(held=_held(graph, cost, usage.place)) if nodes else usage


def _at(type: Type, sizes: Mapping[str, int]) -> Type:
    def number(size: Any) -> Any:
        if size is None or dims.unknowns_in(size):
            return None
        return evaluated(size, {name: sizes.get(name, 1) for name in dims.symbols_in(size)})

    return Type(type.dtype, type.shape and tuple(map(number, type.shape)))


def _largest_inside(node: Node, graph: Graph, sizes: Mapping[str, int]) -> int:
    if not node.kind.body:
        return 0
    body = opened(node.kind, [*map(graph.type_of, node.args)], node.params)
    types: Any = [_at(type, sizes) for type in body.intermediates]
    return max(((type.size or 0) * (dtypes.itemsize(type.dtype) or 0) for type in types), default=0)


def _held(graph: Graph, cost: Cost, place: int) -> tuple[str, ...]:
    """Tensors of one type are counted together, and the largest come first."""
    groups = defaultdict[tuple[str, Any], list[str]](list)
    outputs = set(graph.outputs.values())
    for size, first, last, value in cost._memory.lifetimes:
        if size and first <= place <= last:
            what = repr(_at(graph.type_of(value), cost.sizes)) if value else "a subgraph's tensors"
            is_kept = value in outputs and first < place
            groups[what, size].append(_source(graph[value.node if value else cost._memory.ops[place]], is_kept))
    ranked = sorted(groups.items(), key=lambda item: -item[0][1] * len(item[1]))
    parts = [_group(what, size, sources) for (what, size), sources in ranked[:MOST_HELD]]
    rest = sum(len(sources) for _, sources in ranked[MOST_HELD:])
    return (*parts, counted(rest, "other tensor")) if rest else tuple(parts)


def _source(node: Node, is_kept: bool) -> str:
    if node.kind is ops.Input:
        return f"input {short_name(node.name)}"
    return f"{node.op} (kept for the output)" if is_kept else node.op


def _group(what: str, size: int, sources: Sequence[str]) -> str:
    n, named = len(sources), [*dict.fromkeys(sources)]
    origins = ", ".join([*named[:MOST_SOURCES], *["…"] * bool(named[MOST_SOURCES:])])
    return f"{f'{n} × ' * (n > 1)}{what} = {amount(n * size, 'bytes')} from {origins}"


def _stretches(graph: Graph, nodes: tuple[Node, ...]) -> Iterator[tuple[int, int, str]]:
    if len(nodes) <= OPS_WITH_LABELS:
        yield from ((place, place + 1, node.op) for place, node in enumerate(nodes))
        return
    owners = {
        name: (copy, block.name if copy is block else block.called(copy))
        for block in graph.blocks
        for copy in block.repeats
        for name in copy.ops
    }
    main, current, along = graph.blocks.roles.main, None, []
    for node in nodes:  # a helper may run in the middle of another block
        current = owners[node.name] if current is None or node.name in main else current
        along.append(current)
    start = 0
    for (_, name), members in groupby(along):
        yield start, (start := start + len([*members])), name

"""Every version of every node of one graph, so that any moment of a run can be looked at without a copy."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from threading import Lock
from typing import NamedTuple

from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.order import back_edges, reachable, topological

_INDEXING = Lock()
"""Several threads may draw the steps of one run."""


class Entry(NamedTuple):
    changes: Mapping[str, Node | None]
    """Name -> the new version, or None for a node that is deleted."""
    died: Sequence[str]
    """The nodes that nothing needs from here on."""
    shell: Graph
    """Supplies all but the nodes: outputs, functions, dialect."""


class Place(NamedTuple):
    """Where a nested graph sits: in a body of a node, or without a node among the functions."""

    around: Snapshot
    node: str | None
    key: str


class History:
    """Position 0 is the graph as it came, and position n is the graph after n entries."""

    def __init__(self, base: Graph, place: Place | None = None) -> None:
        self.base, self.place = base, place
        self.entries: list[Entry] = []
        self._indexed = 0
        self._versions: dict[str, list[tuple[int, Node | None]]] = {}
        self._deaths: dict[str, int] = {}
        self._readers: dict[str, dict[str, None]] = {}
        self._origins: dict[str, str] = {}

    def record(self, changes: Mapping[str, Node | None], died: Sequence[str] = (), shell: Graph | None = None) -> int:
        """Gives the position after the entry."""
        if shell is None:
            shell = self.entries[-1].shell if self.entries else self.base
        self.entries.append(Entry(changes, died, shell))
        return len(self.entries)

    def at(self, position: int) -> Snapshot:
        return Snapshot(self, position)

    @property
    def now(self) -> Snapshot:
        return Snapshot(self, len(self.entries))

    @cached_property
    def scope(self) -> tuple[str, ...]:
        """The way down to this graph: empty for the model itself."""
        if self.place is None:
            return ()
        around, node, key = self.place
        return (*around.history.scope, *([] if node is None else [node]), key)

    def origin_of(self, name: str) -> str:
        """The node of the original graph in whose place this one was made."""
        self._index()
        return self._origins.get(name, name)

    @cached_property
    def back_edges(self) -> set[str]:
        return back_edges(self.base.nodes)

    @cached_property
    def _base_live(self) -> set[str]:
        return reachable(self.base.nodes, self.base.roots)

    @cached_property
    def _base_readers(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = {}
        for node in self.base:
            for name, _ in node.edges:
                readers.setdefault(name, []).append(node.name)
        return readers

    def _index(self) -> None:
        """Only those who look at steps pay for the index."""
        if self._indexed < len(self.entries):
            with _INDEXING:
                for position in range(self._indexed + 1, len(self.entries) + 1):
                    changes, died, _ = self.entries[position - 1]
                    self._deaths.update(dict.fromkeys(died, position))
                    known = (n for n in (*died, *changes) if n in self.base.nodes or n in self._origins)
                    site = next(known, "")
                    for name, node in changes.items():
                        if name not in self.base.nodes:
                            self._origins.setdefault(name, self._origins.get(site, site))
                        self._versions.setdefault(name, []).append((position, node))
                        for producer, _ in node.edges if node else ():
                            self._readers.setdefault(producer, {})[name] = None
                    self._indexed = position


@dataclass(frozen=True)
class Snapshot:
    """One graph at one moment. Looking at a node or its neighbours costs the same however large the graph is."""

    history: History
    position: int

    def get(self, name: str) -> Node | None:
        """None if the node is not there yet, or has been pruned."""
        self.history._index()
        versions = self.history._versions.get(name, ())
        count = bisect_right(versions, self.position, key=itemgetter(0))
        return versions[count - 1][1] if count else self.history.base.nodes.get(name)

    def is_live(self, name: str) -> bool:
        history = self.history
        if self.get(name) is None or (name in history.base.nodes and name not in history._base_live):
            return False
        return history._deaths.get(name, self.position + 1) > self.position

    def users(self, name: str) -> list[Node]:
        """The nodes that read this one or wait for it, dead ones included."""
        history = self.history
        history._index()
        ever = dict.fromkeys([*history._base_readers.get(name, ()), *history._readers.get(name, ())])
        return [node for node in map(self.get, ever) if node and any(ref.node == name for ref in node.edges)]

    @property
    def shell(self) -> Graph:
        """For its inputs, outputs, functions and dialect. Its nodes are of another moment."""
        return self.history.entries[self.position - 1].shell if self.position else self.history.base

    def graph(self) -> Graph:
        """This graph, built whole. For a nested history that is the subgraph or function alone."""
        if not self.position:
            return self.history.base
        versions: dict[str, Node | None] = dict(self.history.base.nodes)
        for entry in self.history.entries[: self.position]:
            versions.update(entry.changes)
        ordered, _ = topological({name: node for name, node in versions.items() if node}, self.history.back_edges)
        return replace(self.shell, nodes={node.name: node for node in ordered})

    def model(self) -> Graph:
        """The outermost graph at this moment."""
        graph, place = self.graph(), self.history.place
        while place is not None:
            around = place.around.graph()
            if place.node is None:
                graph = replace(around, functions={**around.functions, place.key: graph})
            else:
                node = around.nodes[place.node]
                node = node._replace(bodies={**node.bodies, place.key: graph})
                graph = replace(around, nodes={**around.nodes, node.name: node})
            place = place.around.history.place
        return graph


def difference(before: Graph, after: Graph) -> dict[str, Node | None]:
    """The changes, by name, that turn one graph into the other."""
    gone: dict[str, Node | None] = {name: None for name in before.nodes if name not in after}
    return gone | {name: node for name, node in after.nodes.items() if node is not before.nodes.get(name)}

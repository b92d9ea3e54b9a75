"""The one mutable thing: the current nodes of a graph that is being rewritten, and who reads them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from vizopt.ir.dims import Dim, Poly
from vizopt.ir.graph import Graph, type_in
from vizopt.ir.node import Node, Ref
from vizopt.ir.order import reachable
from vizopt.ops import Opaque

if TYPE_CHECKING:
    from vizopt.engine.value import Value

FREE, CONTROLLED, EFFECTS, FLOW = range(4)
"""What lies upstream of a node, itself included: nothing, a control edge, a side effect, or v1 control flow."""


class Workspace:
    """Dead nodes stay in `nodes` until they are pruned, but are in no other index: they never count as users."""

    def __init__(self, graph: Graph, functions: Mapping[str, Graph] | None = None) -> None:
        self.graph = graph
        self.dialect = graph.dialect
        self.is_nested = functions is not None
        self.functions = graph.functions if functions is None else functions
        self.nodes = dict(graph.nodes)
        self.pinned = graph.roots
        self.outputs: dict[str, set[int]] = {}
        """Node -> the ports that are outputs of the graph."""
        for name, port in graph.outputs.values():
            self.outputs.setdefault(name, set()).add(port)
        live = reachable(self.nodes, self.pinned)
        self.dead = {name: None for name in self.nodes if name not in live}
        self.readers: dict[str, dict[int, dict[str, None]]] = {}
        """Node -> port -> the live nodes that read it. Dicts keep an order that no hash seed changes."""
        self.ghosts: dict[str, list[str]] = {}
        """Node -> the dead nodes that read it."""
        self.taken = {*self.nodes, *graph.outputs}
        """Every name that there has been."""
        self.stems: dict[str, str] = {}
        """A new node -> the original node after which it is named."""
        self.ancestors: dict[str, str] = {}
        """A node that rules have moved -> the one that it was at first."""
        self.depth: dict[str, int] = {}
        """Roughly topological: a new node gets the depth of the one that it replaces."""
        self.upstream: dict[str, int] = {}
        self.wide: set[str] = set()
        """The live nodes with very many inputs or outputs. Most graphs have none."""
        self.values: dict[str, dict[int, Value]] = defaultdict(dict)
        """Node -> port -> how rules see it, once one has looked."""
        self.fragile: dict[str, None] = {}
        """The nodes about whose inputs the runtime must learn nothing new."""
        self._unjudged: dict[str, None] = {}
        self._before_fragile: set[str] | None = None
        self._twins: dict[Hashable, dict[str, None]] = {}
        self._recipes: dict[str, Hashable] = {}
        self._unsorted: dict[str, None] = {}
        self._suffixes: dict[str, int] = {}
        depth = self.depth
        for node in graph:
            deepest = 0
            for name, _ in node.edges:
                if depth.get(name, 0) > deepest:
                    deepest = depth[name]
            depth[node.name] = deepest + 1
            if node.name in live:
                self._relink(node.name, None, node, [])
            else:
                self._haunt(node)

    def inherit(self, stems: Mapping[str, str]) -> None:
        """For a graph in which an earlier workspace made these nodes. Of two twins, the older stays the first."""
        self.stems.update(stems)
        self.taken.update(stems)
        for name in filter(self.is_live, stems):
            self._unsorted[name] = self._unsorted.pop(name)

    def live(self) -> list[Node]:
        """The live nodes, roughly producers first."""
        return [node for name, node in self.nodes.items() if name not in self.dead]

    def is_live(self, name: str) -> bool:
        return name in self.nodes and name not in self.dead

    def users(self, name: str) -> list[str]:
        """The live nodes that read any output of a node, or wait for it."""
        return [user for readers in self.readers.get(name, {}).values() for user in readers]

    @cached_property
    def input_sizes(self) -> Mapping[Dim, str]:
        """A symbolic size -> the first input that has an axis of that size."""
        shapes = [(name, type_in(self.nodes, Ref(name)).shape or ()) for name in reversed(self.graph.inputs)]
        return {size: name for name, shape in shapes for size in shape if isinstance(size, Poly)}

    def calls(self) -> Iterator[str]:
        """A function's name for each place that calls it, here or in a function that can be reached from here."""
        graphs: list[Iterable[Node]] = [(node for name, node in self.nodes.items() if name not in self.dead)]
        seen = set()
        for nodes in graphs:
            for node in nodes:
                graphs += node.bodies.values()
                for name in node.calls:
                    yield name
                    if name in self.functions and name not in seen:
                        seen.add(name)
                        graphs.append(self.functions[name])

    def fresh_name(self, wanted: str, reserved: Mapping[str, object]) -> str:
        """`wanted`, with a number if there ever was a node of that name."""
        if wanted not in self.taken and wanted not in reserved:
            return wanted
        number = self._suffixes.get(wanted, 1)
        while f"{wanted}_{number}" in self.taken:
            number += 1
        self._suffixes[wanted] = number
        while (name := f"{wanted}_{number}") in self.taken or name in reserved:
            number += 1
        return name

    def twin(self, node: Node) -> str | None:
        """The first live node that computes the same thing in the same way, which may be `node` itself."""
        for name in self._unsorted:  # put off until now, since most versions of a node are never asked about
            if self.is_live(name) and (recipe := self._recipe(self.nodes[name])) is not None:
                self._recipes[name] = recipe
                self._twins.setdefault(recipe, {})[name] = None
        self._unsorted.clear()
        twins = self._twins.get(self._recipes[node.name] if node.name in self._recipes else self._recipe(node))
        return next(iter(twins)) if twins else None

    def _recipe(self, node: Node) -> Hashable:
        """Equal for two nodes that differ only in name. None for a node that is one of a kind."""
        kind, args = node.kind, node.args
        params: Hashable = frozenset(node.params.items()) if node.params else None
        if kind.is_custom:  # its body may tell 1 from 1.0 and from True
            params = params, repr(sorted(node.params.items()))
        if kind is Opaque:
            if (params := self.dialect.recipe(node)) is None:
                return None
        elif not kind.is_pure or (kind.is_source and "tensor" not in node.params):
            return None
        if kind.commutative and len(args) == 2 and args[1] < args[0]:
            args = args[::-1]
        return kind, args, params, node.controls and frozenset(node.controls), node.ports, node.device

    def before_fragile(self) -> set[str]:
        """The nodes that a fragile node's inputs are computed from."""
        for name in self._unjudged:
            node = self.nodes[name] if self.is_live(name) else None
            types = [type_in(self.nodes, ref) for ref in node.inputs] if node else []
            if node and self.dialect.is_fragile(node, types, is_nested=self.is_nested):
                self.fragile[name], self._before_fragile = None, None
            elif name in self.fragile:
                del self.fragile[name]
                self._before_fragile = None
        self._unjudged.clear()
        if self._before_fragile is None:
            read = [name for fragile in self.fragile for name, _ in self.nodes[fragile].edges]
            self._before_fragile = reachable(self.nodes, read)
        return self._before_fragile

    def move_output(self, old: Ref, new: Ref) -> None:
        """`old` is the only output of its node."""
        del self.outputs[old.node]
        self.pinned.remove(old.node)
        self.outputs.setdefault(new.node, set()).add(new.port)
        self.pinned.add(new.node)

    def commit(self, changes: Mapping[str, Node | None], unpinned: Iterable[str] = ()) -> tuple[list[str], list[str]]:
        """Adds, changes and deletes nodes. Gives those that nothing needs any more, and those that lost a reader."""
        nodes, dead, readers = self.nodes, self.dead, self.readers
        loosened = list(unpinned)
        for name, node in changes.items():
            if name not in dead:
                self._relink(name, nodes.get(name), node, loosened)
            elif node is not None:
                self._relink(name, None, node, loosened)
            if node is None:
                del nodes[name]
                dead.pop(name, None)
                self.ghosts.pop(name, None)
                self.values.pop(name, None)
                self.upstream.pop(name, None)
            else:
                if name not in nodes:
                    self.taken.add(name)
                    loosened.append(name)  # such as the constant for an output that nothing reads
                nodes[name] = node
                for value in self.values[name].values() if name in self.values else ():
                    value.follow(node)
        died = []
        for name in loosened:
            if name not in readers and name not in self.pinned and name in nodes and name not in dead:
                dead[name] = None
                died.append(name)
                self.values.pop(name, None)
                self._relink(name, nodes[name], None, loosened)
                self._haunt(nodes[name])
        return died, loosened

    def refresh_upstream(self, ordered: Iterable[Node]) -> None:
        """Commits never lower what is recorded further down. This does, given nodes with producers first."""
        self.upstream.clear()
        for node in ordered:
            self._note_upstream(node)

    def _note_upstream(self, node: Node) -> None:
        upstream, kind = self.upstream, node.kind
        level = FLOW if kind.is_flow else EFFECTS if kind.has_effects else CONTROLLED if node.controls else FREE
        if upstream:
            level = max(level, max([upstream.get(name, FREE) for name, _ in node.edges], default=FREE))
        if level:
            upstream[node.name] = level
        else:
            upstream.pop(node.name, None)

    def _relink(self, user: str, old: Node | None, new: Node | None, loosened: list[str]) -> None:
        """Updates the indexes for one node. Notes in `loosened` the nodes that it no longer reads."""
        readers = self.readers
        dropped: Sequence[Ref] = old.edges if old else ()
        added: Sequence[Ref] = new.edges if new else ()
        if dropped == added:
            dropped = added = ()
        elif dropped and added:  # usually all but one stay, and there may be thousands
            was, now = set(dropped), set(added)
            dropped, added = sorted(was - now), sorted(now - was)
        for name, port in added:
            if name not in readers:
                readers[name] = {port: {user: None}}
            else:
                readers[name].setdefault(port, {})[user] = None
        for name, port in dict.fromkeys(dropped) if len(dropped) > 1 else dropped:
            ports = readers[name]
            del ports[port][user]
            loosened.append(name)
            if not ports[port]:
                del ports[port]
                if not ports:
                    del readers[name]
        if old and user in self._recipes:
            recipe = self._recipes.pop(user)
            twins = self._twins[recipe]
            del twins[user]
            if not twins:
                del self._twins[recipe]
        if user in self.fragile:
            self._unjudged[user] = None
        self.wide.discard(user)
        if new:
            self._unsorted.pop(user, None)  # so that the order of twins does not depend on when one was asked for
            self._unsorted[user] = None
            if new.kind.has_effects:  # it is opaque, or runs other nodes
                self._unjudged[user] = None
            if new.is_wide:
                self.wide.add(user)
            if self.dialect.has_control_edges and (self.upstream or new.controls or new.kind.has_effects):
                self._note_upstream(new)

    def _haunt(self, node: Node) -> None:
        for name, _ in node.edges:
            self.ghosts.setdefault(name, []).append(node.name)

"""Chooses the name of each value in a file.

Our edges refer to nodes, and ONNX's to named values. A value keeps the name that it was loaded with where it can,
and no name in a subgraph may hide one around it.
"""

from __future__ import annotations

from collections.abc import Mapping

from onnx import NodeProto

from vizopt.errors import VizoptError
from vizopt.formats.onnx.records import GraphRecord, unused
from vizopt.ir.graph import Graph
from vizopt.ir.node import ABSENT, Node, Ref
from vizopt.ops import Capture


class Names:
    """The value names of one graph. `captured` gives the outer name behind each of its Capture nodes.

    With `is_read_by_name`, the op around it may look for its inputs and outputs by name, as GreedySearch does.
    With `is_moved`, that op was copied here from a function or a branch.
    """

    def __init__(
        self,
        graph: Graph,
        outer: Names | None = None,
        captured: Mapping[str, str] | None = None,
        *,
        is_read_by_name: bool = False,
        is_moved: bool = False,
    ) -> None:
        scope: GraphRecord | None = graph.source
        self.untouched = _untouched(graph)
        self.of: dict[Ref, str] = {ABSENT: "", **{Ref(n): value for n, value in (captured or {}).items()}}
        self.outputs: dict[str, str] = {}
        """The value name for each key of `graph.outputs`."""
        self.copies: dict[str, Ref] = {}
        """The outputs that need an Identity, because their value has another name."""
        self._own = set(self.of.values())
        self._around: list[Names] = [outer, *outer._around] if outer else []
        self._as_ever: list[Names] = []
        """The graphs around it that are as loaded. A clash with those came with the file, and is not ours to mend."""
        if outer and not is_moved:
            self._as_ever = [*outer._as_ever, *[outer] * outer.is_as_loaded]
        self.is_as_loaded: bool = scope is not None and len(self.untouched) == len(graph) == len(scope.nodes)
        loaded = {ref: value for value, ref in scope.values.items()} if scope else {}

        self._exempt = (
            {*(loaded[Ref(name)] for name in graph.inputs), *scope.outputs.values()}
            if scope and is_read_by_name
            else set()
        )
        """The names that stay even if they hide one around them."""

        for name in graph.inputs:
            self.of[Ref(name)] = self._keep(loaded.get(Ref(name), name))
        self._name_outputs(graph, scope.outputs if scope else {}, is_fixed=captured is None)
        unnamed = [ref for node in graph for ref in results(node) if ref not in self.of]
        for ref in unnamed:
            if ref in loaded and self._is_free(loaded[ref]):
                self.of[ref] = self._keep(loaded[ref])
        for ref in unnamed:
            if ref not in self.of:
                wanted = f"{ref.node}_{ref.port}" if ref.port else ref.node
                self.of[ref] = "" if _is_omitted(graph.nodes[ref.node], ref.port) else self._invent(wanted)

    def _name_outputs(self, graph: Graph, listed: Mapping[str, str], *, is_fixed: bool) -> None:
        bearers = {self.of[Ref(name)]: Ref(name) for name in graph.inputs}
        for key, ref in graph.outputs.items():
            name = listed.get(key, key)
            if bearers.get(name) != ref:
                if is_fixed and name in bearers:
                    if name == key:
                        raise VizoptError(f"In ONNX, an output cannot share the name {name!r} with another value.")
                    name = key
                name = self._keep(name)
                bearers[name] = ref
                if self.of.setdefault(ref, name) != name:
                    self.copies[name] = ref
            self.outputs[key] = name

    def _is_free(self, name: str) -> bool:
        hides = name not in self._exempt and any(name in o._own for o in self._around if o not in self._as_ever)
        return name not in self._own and not hides

    def _keep(self, name: str) -> str:
        if not self._is_free(name):
            return self._invent(name)
        self._own.add(name)
        return name

    def _invent(self, wanted: str) -> str:
        name = unused(wanted, self._own, *[outer._own for outer in self._around])
        self._own.add(name)
        return name


def results(node: Node) -> list[Ref]:
    """The outputs that the node has in a file, by-products included."""
    proto = node.source and node.source.proto
    count = len(proto.output) if isinstance(proto, NodeProto) else node.ports
    return [Ref(node.name, port) for port in range(count)]


def _is_omitted(node: Node, port: int) -> bool:
    proto = node.source and node.source.proto
    return isinstance(proto, NodeProto) and not proto.output[port]


def _untouched(graph: Graph) -> set[str]:
    """The nodes that are as they were loaded, and so is all that they depend on."""
    loaded = graph.source.nodes if graph.source else {}
    names = {ABSENT.node}
    for node in graph:
        old = loaded.get(node.name)
        if old is None or old.source is not node.source or old.inputs != node.inputs:
            continue
        if (node.source or node.kind is Capture) and all(ref.node in names for ref in node.inputs):
            names.add(node.name)
    return names - {ABSENT.node}

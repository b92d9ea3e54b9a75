"""A BiasAdd is saved as an AddV2 where a rewrite has put it in a place at which Grappler breaks it.

Declining such a rewrite would not do: folding a batch normalization passes through these states.
"""

from collections.abc import Mapping
from dataclasses import replace

from vizopt import ops
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node


def with_safe_biases(graph: Graph, loaded: Mapping[str, Node]) -> Graph:
    nodes = graph.nodes
    if nodes is loaded:
        return graph
    plain = {}
    for second in graph:
        for name, _ in second.inputs if second.kind is ops.Add else ():
            first = nodes[name]
            bias = _endangered(graph, first, second)
            if bias and not (_is_as_loaded(first, loaded) and _is_as_loaded(second, loaded)):
                plain[bias.name] = bias._replace(op="AddV2", attrs={"T": bias.attrs["T"]}, source=None)
    return replace(graph, nodes={**nodes, **plain}) if plain else graph


def _endangered(graph: Graph, first: Node, second: Node) -> Node | None:
    """The BiasAdd among a node and a sum that reads it, if Grappler would break it."""
    if second.op == "BiasAdd" and first.op == "Conv2D" and _may_have_groups(graph, first):
        return second  # without oneDNN, it fuses the two into an op that takes no groups
    constants = [type for type in map(graph.type_of, second.inputs) if type.value is not None]
    if first.op == "BiasAdd" and first.kind is ops.Add and any((type.rank or 0) > 1 for type in constants):
        return first  # it joins the two constants, and the result is no vector
    return None


def _may_have_groups(graph: Graph, conv: Node) -> bool:
    image, filters = (graph.type_of(ref).shape for ref in conv.inputs)
    return not (image and filters) or image[-1 if conv.params.get("channels_last", True) else 1] != filters[-2]


def _is_as_loaded(node: Node, loaded: Mapping[str, Node]) -> bool:
    return node.name in loaded and node.is_written_like(loaded[node.name])

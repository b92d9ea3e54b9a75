"""An output such as `-reshape(-x)` is saved behind an Identity, since Grappler would give it the wrong sign.

An involution is its own inverse. Grappler cancels two across ops that only move data: it takes out the first, and has
the readers of the second skip that one. A caller who fetches the second by name still gets it.
"""

from dataclasses import replace
from itertools import count

from vizopt import ops
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref

_INVOLUTIONS = ("Conj", "Invert", "LogicalNot", "Neg", "Reciprocal")


def with_safe_involutions(graph: Graph) -> Graph:
    endangered = {name for name in graph.roots if _undoes_an_earlier_one(graph, graph.nodes[name])}
    nodes = {}
    for node in graph if endangered else ():
        if node.name in endangered:
            inner = next(name for n in count(1) if (name := f"{node.name}_{n}") not in graph and name not in nodes)
            nodes[inner] = node._replace(name=inner)
            node = Node(node.name, "Forward", (Ref(inner),), kind=ops.Forward, operands=(0,), types=node.types)
        nodes[node.name] = node
    return replace(graph, nodes=nodes) if endangered else graph


def _undoes_an_earlier_one(graph: Graph, second: Node) -> bool:
    if second.op not in _INVOLUTIONS:
        return False
    first = operand = graph.nodes[second.inputs[0].node]
    while first.inputs and (first.kind.moves_data or first.kind.passes_through):
        first = graph.nodes[first.inputs[0].node]
    return first is not operand and first.op == second.op

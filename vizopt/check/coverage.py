"""What a comparison of the outputs has not shown: changes that the inputs did not reach, and hidden overflows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from vizopt import ops
from vizopt.check.drift import Comparison
from vizopt.check.numerics import as_numbers
from vizopt.check.places.probes import Probed
from vizopt.check.tolerance import Tolerance
from vizopt.errors import VizoptError
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.ir.order import reachable
from vizopt.ir.tensor import Array
from vizopt.runs.matching import Fingerprints
from vizopt.worker import Failure

_TAKE_IT = "Give `inputs` that take it."


def hidden_overflow(comparison: Comparison) -> Iterator[str]:
    """A CPU runtime computes float16 in float32, so that the outputs come out right."""
    if place := next((place for place in comparison.places if place.tensor.overflows), None):
        yield (
            f"{place.reason} The outputs do not show it in {comparison.graphs.runtime}, which may compute in float32. "
            "Keep that node in float32, or compare the outputs on your own device."
        )


def unfelt_constants(comparison: Comparison) -> Iterator[str]:
    """The outputs of an untrained or saturated model may hardly depend on a weight."""
    if place := next((place for place in comparison.places if place.fault and place.fault.constants), None):
        yield f"{place.reason} The outputs do not show it on these inputs. Compare an earlier tensor with `outputs`."


def unread_rows(comparison: Comparison) -> Iterator[str]:
    """A lookup reads only some rows of its table, so the tables themselves are compared."""
    old, new = comparison.graphs.old, comparison.graphs.new
    drift = Tolerance.of((old, new), {}).drift
    for place in comparison.places:
        originals = _tables(old, place.old).values()
        for name, table in _tables(new, place.new).items():
            if rows := min(
                (_rows_apart(each, table, drift) for each in originals if each.shape == table.shape), default=0
            ):
                yield (
                    f"The table {name!r} differs from the original's in {rows:,} rows, which these inputs do not show. "
                    "Give `inputs` that read them."
                )


def _tables(graph: Graph, names: frozenset[str]) -> dict[str, Array]:
    read = [node.args[0] for name in sorted(names) if (node := graph.nodes[name]).kind is ops.Gather]
    tensors = {ref.node: graph.type_of(ref).value for ref in read}
    return {name: each.array for name, each in tensors.items() if each and each.dtype in dtypes.FLOATS and each.size}


def _rows_apart(before: Array, after: Array, drift: float) -> int:
    if np.array_equal(before, after):
        return 0
    a, b = (as_numbers(table).reshape(len(table), -1) for table in (before, after))
    with np.errstate(all="ignore"):
        is_apart = (np.abs(a - b) > drift * np.abs(a).max(axis=1, keepdims=True) + 1e-7) | (np.isnan(a) != np.isnan(b))
    return int(is_apart.any(axis=1).sum())


def untaken_branches(comparison: Comparison) -> Iterator[str]:
    """A branch that only one graph has must have been taken on some set of inputs."""
    graphs, prints = comparison.graphs, Fingerprints()
    sides = graphs.old, graphs.new
    if any(node.kind.is_flow for graph in sides for node in graph) and len({prints.whole(g, g) for g in sides}) > 1:
        yield "With Switch and Merge, vizopt cannot tell whether the inputs reached each change."
    branches = [{prints.whole(body, graph) for _, _, body in _branches(graph)} for graph in sides]
    for graph, others in zip(sides, reversed(branches)):
        live = reachable(graph.nodes, graph.roots)
        changed = [(node, side) for node, side, body in _branches(graph) if prints.whole(body, graph) not in others]
        changed = [
            (node, side) for node, side in changed if node.name in live or node is not graph.nodes.get(node.name)
        ]
        conditions = [node.args[0] for node, _ in changed if node is graph.nodes.get(node.name)]
        taken = _taken(comparison, graph, conditions) if conditions else set()
        for node, side in changed:
            if node is not graph.nodes.get(node.name):
                yield f"The If {node.name!r} in a subgraph has changed, and vizopt cannot tell which branches were run."
                return
            if (node.args[0], side) not in taken:
                name = node.params["branches"][not side]
                yield f"The branch {name!r} of {node.name!r} has changed, but was never taken. {_TAKE_IT}"
                return


def _branches(graph: Graph) -> Iterator[tuple[Node, bool, Graph]]:
    """Each If, with a value of its condition and the branch for that. One that can never be taken is left out."""
    for _, scope in graph.scopes():
        for node, side in product((node for node in scope if node.kind is ops.If), (True, False)):
            key, known = node.params["branches"][not side], scope.type_of(node.args[0]).value
            if (known is None or bool(known.array.all()) == side) and (key in node.bodies or key in graph.functions):
                yield node, side, node.bodies[key] if key in node.bodies else graph.functions[key]


def _taken(comparison: Comparison, graph: Graph, conditions: list[Ref]) -> set[tuple[Ref, bool]]:
    graphs = comparison.graphs
    asked = replace(graph, outputs={repr(ref): ref for ref in conditions if ref.node not in graph.inputs})
    taken = set()
    for feed in comparison.feeds:
        arrays = graphs.for_new(feed.arrays) if graph is graphs.new else feed.arrays
        values = {Ref(name): value for name, value in arrays.items()}
        try:
            values |= Probed(graphs, asked, arrays, looks_inside=False).run({}) if asked.outputs else {}
        except (Failure, VizoptError):
            continue
        taken |= {(ref, bool(values[ref].all())) for ref in conditions if ref in values}
    return taken

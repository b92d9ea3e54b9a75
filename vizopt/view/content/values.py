"""The tensors that flow through a graph, to write on its nodes."""

from collections.abc import Mapping
from typing import Any
from zlib import crc32

import numpy as np

from vizopt.analysis.evaluate import checked_inputs, trace
from vizopt.engine.history import Snapshot
from vizopt.errors import VizoptError
from vizopt.ir import dims, dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref

UNKNOWN_SIZE = 2
MOST_ELEMENTS = 4_000_000


def node_values(side: Snapshot, inputs: Mapping[str, Any] | bool | None, names: set[str]) -> dict[str, Any]:
    """The first output of each of the named nodes. Inside a subgraph or function there is no one value."""
    if inputs is None or inputs is False or side.history.scope:
        return {}
    graph = side.graph()
    arrays = checked_inputs(graph, _seeded(graph) if inputs is True else inputs)
    return {node.name: results[0] for node, results in trace(graph, arrays) if node.name in names and results}


def _seeded(graph: Graph) -> dict[str, Any]:
    """Small whole numbers, so that a reader can do the sums. Each input has its own, whatever the others are."""
    arrays = {}
    for name in graph.inputs:
        type = graph.type_of(Ref(name))
        shape = [size if isinstance(size, int) else UNKNOWN_SIZE for size in type.shape or ()]
        if type.dtype not in dtypes.PLAIN or dims.product(shape) > MOST_ELEMENTS:  # type: ignore[operator]
            raise VizoptError(f"`values=True` cannot make up the input {name!r}, {type}. Pass a dict of inputs.")
        rng = np.random.default_rng(crc32(name.encode(errors="replace")))
        arrays[name] = rng.integers(0, 2, shape) if type.dtype == "bool" else rng.integers(1, 7, shape)
    return arrays

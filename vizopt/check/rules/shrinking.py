"""Makes a counterexample small enough to verify by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from vizopt import ops
from vizopt.check.rules.mutation import as_input, edited, is_editable, reshaped, resized, retyped, sources
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref

T = TypeVar("T")

MAX_TRIES = 200
MAX_ELEMENTS = 48
_USUAL = {"float16": "float32", "float64": "float32", "uint8": "int32", "int64": "int32"}
_PLAIN_NUMBERS = (1, 2, 0, 3, -1, 5, -2, 0.5, 10, 0.1)
"""The plainest first."""


def smallest(graph: Graph, found: T, test: Callable[[Graph], T | None]) -> T:
    """What `test` finds on the smallest graph on which it still finds something."""
    tries = MAX_TRIES if is_editable(graph) else 0
    while tries:
        for candidate in islice(smaller_graphs(graph), tries):
            tries -= 1
            if (result := test(candidate)) is not None:
                graph, found = candidate, result
                break
        else:
            break
    return found


def _weight(graph: Graph) -> tuple[int, ...]:
    types = [node.types[0] for node in sources(graph)]
    sizes = [[size if isinstance(size, int) else 9 for size in type.shape or ()] for type in types]
    unusual = sum(type.dtype in _USUAL for type in types)
    return graph.ops.total(), len(graph.outputs), unusual, sum(int(np.prod(s)) + sum(s) for s in sizes)


def smaller_graphs(graph: Graph) -> Iterator[Graph]:
    weight = _weight(graph)
    return (other for other in _simplified(graph) if other and _weight(other) < weight)


def _simplified(graph: Graph) -> Iterator[Graph | None]:
    inner = [node for node in graph if not node.kind.is_source and node.types]
    for node in inner:
        yield edited(graph, {}, {node.name: Ref(node.name)})
    for name in graph.outputs if len(graph.outputs) > 1 else ():
        yield edited(graph, {}, {key: ref for key, ref in graph.outputs.items() if key != name})
    for node in reversed(inner):
        if len(node.types) == 1 and node.types[0].is_static and node.name not in graph.outputs:
            yield edited(graph, {node.name: as_input(node.name, node.types[0])})
    for dtype, usual in _USUAL.items():
        yield edited(graph, retyped(graph, dtype, usual))
    data = [node for node in sources(graph) if node.kind is ops.Input or node.types[0].dtype in dtypes.FLOATS]
    yield edited(graph, {node.name: reshaped(node, ()) for node in data})
    yield edited(graph, {node.name: reshaped(node, (node.types[0].shape or ())[1:]) for node in data})
    for size in dict.fromkeys(size for node in data for size in node.types[0].shape or ()):
        yield from (edited(graph, resized(graph, size, less)) for less in (1, 2))
    for node in data:
        shape = node.types[0].shape or ()
        yield edited(graph, {node.name: reshaped(node, shape[1:])})
        for axis in range(len(shape)):
            yield edited(graph, {node.name: reshaped(node, (*shape[:axis], 1, *shape[axis + 1 :]))})


def plainest(arrays: Mapping[str, Any], found: T, test: Callable[[Mapping[str, Any]], T | None]) -> T:
    """What `test` finds when each element is as plain a number as it can be."""
    places = [(name, place) for name, array in arrays.items() if array.dtype != object for place in range(array.size)]
    for name, place in places[:MAX_ELEMENTS]:
        value = arrays[name].flat[place].item()
        for number in (*_PLAIN_NUMBERS, float(f"{value:.1g}"), float(f"{value:.2g}")):
            if number == value:
                break
            array = arrays[name].copy()
            with np.errstate(all="ignore"):
                array.flat[place] = np.array(number).astype(array.dtype)
            is_held = array.dtype.kind == "f" or array.flat[place] == number
            if is_held and (result := test({**arrays, name: array})) is not None:
                arrays, found = {**arrays, name: array}, result
                break
    return found

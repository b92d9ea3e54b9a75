"""The inputs on which an answer is compared with a formula, and how close it must come on each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from ml_dtypes import finfo

from vizopt.analysis.evaluate import trace
from vizopt.errors import VizoptError
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref

WHOLE = [(1, 4), (0, 4), (0, 4), (-4, 4)]
"""These come first, since they make a counterexample that can be followed by eye."""
HALVES = [(-4, 4)] * 12
"""They tell one way of rounding from another."""
ORDINARY = [(-3, 3)] * 14 + [(0, 1)] * 4
LARGE = [(-10, 10), (-100, 100), (-1000, 1000)] * 4
"""They tell Relu from a Relu that is capped."""
CLOSENESS = 1e-4


@dataclass(frozen=True)
class Sample:
    inputs: Mapping[str, Any]
    wanted: Any
    slack: Any
    """How far each element may be off."""
    is_large: bool

    def answer(self, graph: Graph, output: str) -> Any:
        """None if large numbers overflow or underflow on the way, as they may in a right answer."""
        return _value(graph, output, self.inputs, must_stay_in_range=self.is_large)

    def accepts(self, found: Any) -> bool:
        if not _is_float(self.wanted):
            return np.array_equal(found, self.wanted)
        is_defined = np.isfinite(self.wanted)
        with np.errstate(invalid="ignore"):
            return bool((abs(found.astype(float) - self.wanted.astype(float)) <= self.slack)[is_defined].all())


@lru_cache(maxsize=32)
def samples(given: Graph, output: str) -> list[Sample]:
    """Those on which some of the output has a finite value. They are seeded."""
    found = [each for each in _values(given, output) if np.isfinite(each[1]).any()]
    if not found or not _is_float(found[0][1]):
        return [Sample(inputs, wanted, 0, is_large) for inputs, wanted, is_large in found]
    closeness = max(CLOSENESS, 8 * float(finfo(found[0][1].dtype).eps))
    # Where terms cancel, the error is small only beside the size that results usually have.
    sizes = abs(np.concatenate([[0], *(wanted.astype(float).ravel() for _, wanted, large in found if not large)]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    usual, rng, made = np.median(sizes) if sizes.size else 0.01, np.random.default_rng(1), []
    for inputs, wanted, is_large in found:
        with np.errstate(all="ignore"):
            slack = closeness * (abs(wanted.astype(float)) + usual)
            slack = slack + 2 * _own_error(given, output, inputs, wanted)
            if is_large:  # a result is no more certain than a change in its inputs' last digits leaves it
                for _ in range(3):
                    nudged = {name: _nudged(array, closeness / 10, rng) for name, array in inputs.items()}
                    moved = abs(_value(given, output, nudged).astype(float) - wanted.astype(float))
                    slack = slack + np.nan_to_num(moved, nan=np.inf)
        made.append(Sample(inputs, wanted, slack, is_large))
    return made


def _own_error(given: Graph, output: str, inputs: Mapping[str, Any], wanted: Any) -> Any:
    """How far rounding has taken the formula itself. Where its terms cancel, that is all of its result."""
    wide: dict[str, Any] = {}
    name, port = given.outputs[output]
    try:
        for node, results in trace(given, inputs):  # the nodes after it read this very list
            wide[node.name] = results[:] = [each.astype(float) if _is_float(each) else each for each in results]
        return np.nan_to_num(abs(wide[name][port] - wanted.astype(float)), posinf=0)
    except (VizoptError, ValueError):  # such as a Bitcast, whose shape goes by the dtype
        return 0


def _values(given: Graph, output: str) -> Iterator[tuple[dict[str, Any], Any, bool]]:
    rng = np.random.default_rng(0)
    for ranges, step in ((WHOLE, 1), (ORDINARY, 0), (LARGE, 0), (HALVES, 0.5)):
        for low, high in ranges:
            inputs = {name: _random(given, name, low, high, step, rng) for name in given.inputs}
            with suppress(VizoptError):  # an integer was divided by zero, or an index is out of range
                if (wanted := _value(given, output, inputs, must_stay_in_range=ranges is LARGE)) is not None:
                    yield inputs, wanted, ranges is LARGE


def _random(given: Graph, name: str, low: int, high: int, step: float, rng: np.random.Generator) -> Any:
    """Floats are multiples of `step`, unless that is 0."""
    declared: Any = given.type_of(Ref(name))
    if declared.dtype == "bool":  # a fair coin would hardly ever make ReduceAll true
        few = 1 / max(declared.size, 2)
        numbers = rng.random(declared.shape) < rng.choice([0, few, 0.5, 0.5, 1 - few, 1])
    elif declared.dtype not in dtypes.FLOATS:
        numbers = rng.integers(low, high + 1, declared.shape)
    elif step:
        numbers = step * rng.integers(int(low / step), int(high / step) + 1, declared.shape)
    else:
        numbers = rng.uniform(low, high, declared.shape)
    return np.asarray(numbers).astype(dtypes.to_numpy(declared.dtype))


def _nudged(array: Any, by: float, rng: np.random.Generator) -> Any:
    return np.asarray(array * rng.uniform(1 - by, 1 + by, array.shape), array.dtype) if _is_float(array) else array


def _value(graph: Graph, output: str, inputs: Mapping[str, Any], *, must_stay_in_range: bool = False) -> Any:
    values = {node.name: results for node, results in trace(graph, {name: inputs[name] for name in graph.inputs})}
    computed = (each for name, results in values.items() if not graph[name].kind.is_source for each in results)
    if must_stay_in_range and not all(map(_is_in_range, computed)):
        return None
    name, port = graph.outputs[output]
    return np.asarray(values[name][port])


def _is_float(array: Any) -> bool:
    return getattr(array, "dtype", None) is not None and array.dtype.name in dtypes.FLOATS


def _is_in_range(array: Any) -> bool:
    """Is each number one that keeps all its digits?"""
    return not _is_float(array) or bool(
        (np.isfinite(array) & ((array == 0) | (abs(array) >= finfo(array.dtype).tiny))).all()
    )

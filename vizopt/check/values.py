"""The values in a graph for one set of inputs: computed when asked for, and kept current as the steps go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf
from typing import Any
from zlib import crc32

import numpy as np

from vizopt import ops
from vizopt.analysis.evaluate import Evaluation, run_node
from vizopt.cancellation import checkpoint
from vizopt.engine.history import Snapshot
from vizopt.errors import CannotEvaluate, VizoptError
from vizopt.ir import dims, dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.ir.types import Type
from vizopt.ops.core.budget import SAMPLING

CACHE_BYTES = 1 << 28
"""Of values that no computation under way needs. Older ones are let go, and computed again if they are asked for."""


class Values:
    """A float that comes from an op that we cannot run, such as a variable's, is made up like an input."""

    def __init__(
        self, snapshot: Snapshot, arrays: Mapping[str, Any], around: Values | None = None, effort: float = inf
    ) -> None:
        self.snapshot, self.arrays, self.around = snapshot, arrays, around
        self.effort = effort
        """The elements that may still be computed."""
        self.sizes: dict[str, int] = dict(around.sizes) if around else {}
        for name, array in arrays.items():
            for dim, size in zip(self.node(name).types[0].shape or (), getattr(array, "shape", ())):
                if atom := dims.as_atom(dim):
                    self.sizes[atom] = size
        self.made_up: set[str] = set()
        self._known: dict[str, list[Any] | VizoptError] = {}
        self._held: dict[str, int] = {}
        self._bytes = 0
        self._evicted: set[str] = set()

    @property
    def model(self) -> Graph:
        """For its dialect and functions."""
        return self.around.model if self.around else self.snapshot.shell

    def node(self, name: str) -> Node:
        node = self.snapshot.get(name)
        assert node is not None
        return node

    def __getitem__(self, ref: Ref) -> Any:
        """Raises the VizoptError that kept it, or something before it, from being computed."""
        if not ref.node:
            return None
        if ref.node not in self._known:
            self._compute(ref.node)
        results = self._known[ref.node]
        if isinstance(results, VizoptError):
            raise results.with_traceback(None)
        if ref.port >= len(results):
            raise CannotEvaluate(f"There is no value for {ref}.")
        return results[ref.port]

    def _compute(self, wanted: str) -> None:
        order = in_order(self.snapshot, [wanted], lambda name: name not in self._known)
        uses = Counter([wanted, *(name for node in order for name, _ in node.inputs)])
        for node in order:
            checkpoint()
            try:
                self.store(node.name, self._results(node))
            except VizoptError as error:
                self._known[node.name] = error
            uses.subtract(name for name, _ in node.inputs)
            if self._bytes > CACHE_BYTES:
                self._evict(uses)

    def _results(self, node: Node) -> list[Any]:
        if node.name in self.arrays:
            return [self.arrays[node.name]]
        self.expect_effort()
        try:
            if node.kind.is_flow:
                raise CannotEvaluate("The numpy evaluator does not run v1 control flow.")
            return run_safely(node, [self[ref] for ref in node.inputs], self.model)
        except CannotEvaluate:
            if not node.kind.has_effects or node.kind.passes_through:
                raise
            results = [self._make_up(node.name, port, type) for port, type in enumerate(node.types)]
            while results and results[-1] is None:
                results.pop()
            if not results or any(result is None for result in results):
                raise
            self.made_up.add(node.name)
            return results

    def expect_effort(self) -> None:
        if self.effort < 0:
            raise CannotEvaluate("On generated inputs, it takes too much work to get this far. Give real inputs.")

    def _make_up(self, name: str, port: int, type: Type) -> Any:
        shape: list[Any] = [dims.substitute(dim, self.sizes) for dim in type.shape or ()]
        if type.dtype not in dtypes.FLOATS or type.shape is None or not all(isinstance(n, int) for n in shape):
            return None
        if dims.product(shape) > SAMPLING.elements:  # type: ignore[operator]
            return None
        rng = np.random.default_rng([crc32(name.encode()), port])
        lowest = -1 if len(shape) > 1 else 0.1  # a vector may be a variance
        return np.asarray(rng.uniform(lowest, 1, shape)).astype(dtypes.to_numpy(type.dtype))

    # Keeping them

    def store(self, name: str, results: list[Any]) -> None:
        self.drop([name])
        self._known[name] = results
        if not self.node(name).kind.is_source:  # the model holds those anyway
            self._held[name] = sum(getattr(result, "nbytes", 0) for result in results)
            self._bytes += self._held[name]
            self.effort -= sum(getattr(result, "size", 0) for result in results)

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self._known.pop(name, None)
            self._evicted.discard(name)
            self._bytes -= self._held.pop(name, 0)

    def _evict(self, needed: Mapping[str, int]) -> None:
        for name in [name for name in self._held if not needed.get(name)]:
            if self._bytes < CACHE_BYTES * 0.75:
                return
            self.drop([name])
            self._evicted.add(name)

    def forget(self, names: Iterable[str], sparing: Collection[str] = ()) -> None:
        """These values are out of date, and so is all that was computed from them."""
        stack = list(names)
        while stack:
            name = stack.pop()
            if name not in sparing and (name in self._known or name in self._evicted):
                self.drop([name])
                stack += [user.name for user in self.snapshot.users(name)]

    def advance(self, position: int) -> None:
        """Moves on over changes that were not checked one by one, such as a new body for a node."""
        history = self.snapshot.history
        while self.snapshot.position < position:
            entry = history.entries[self.snapshot.position]
            self.snapshot = history.at(self.snapshot.position + 1)
            self.forget(entry.changes)


def in_order(snapshot: Snapshot, roots: Iterable[str], is_wanted: Any) -> list[Node]:
    """The wanted roots and the wanted nodes that they read, producers first."""
    done: dict[str, Node] = {}
    entered: set[str] = set()
    stack = [name for name in roots if is_wanted(name)]
    while stack:
        node = snapshot.get(stack[-1])
        assert node is not None
        if node.name in entered or node.kind.is_flow:  # never run, so its loop is not followed
            done.setdefault(stack.pop(), node)
        else:
            entered.add(node.name)
            stack += [name for name, _ in node.inputs if name and name not in entered and is_wanted(name)]
    return list(done.values())


def run_safely(node: Node, arrays: Sequence[Any], model: Graph) -> list[Any]:
    """`run_node` on values that may be made up."""
    is_unfed = node.kind in (ops.Input, ops.Capture) and not arrays
    if is_unfed and node.params.get("default") is None and node.types[0].value is None:
        raise CannotEvaluate(f"No value could be made for the input {node.name!r}, which is {node.types[0]}.")
    try:
        return run_node(node, arrays, Evaluation(model, SAMPLING))
    except TypeError as error:  # a kernel may not take the dtype of a made-up value
        raise CannotEvaluate(f"{node.op} (node {node.name!r}) cannot be computed: {error}") from error

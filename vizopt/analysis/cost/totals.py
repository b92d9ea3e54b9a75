"""What `graph.cost` gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from vizopt.analysis.cost.amounts import amount
from vizopt.analysis.cost.counting import (
    NodeCost,
    count,
    held_in_bodies,
    parameters_among,
    parameters_in,
    stored_in,
    total,
)
from vizopt.analysis.cost.memory import Memory, greatest
from vizopt.analysis.cost.sizes import LARGE, data_sizes, evaluated, whole_name
from vizopt.collector import paused_gc
from vizopt.errors import VizoptError, expect, printable, suggest
from vizopt.ir import dims
from vizopt.ir.dims import Dim, Poly
from vizopt.ir.frozen import Immutable
from vizopt.ir.graph import Graph
from vizopt.ir.node import EMPTY, Ref

METRICS = {
    "ops": ("ops", ""),
    "flops": ("FLOPs", "count"),
    "weight_bytes": ("weights", "bytes"),
    "bytes_moved": ("moved", "bytes"),
    "peak_bytes": ("peak", "bytes"),
}
"""Each figure's label and unit."""

WORDS = {name: label for name, (label, _) in METRICS.items()} | {
    "bytes_moved": "bytes moved",
    "peak_bytes": "peak memory",
    "parameters": "parameters",
}
"""Longer labels, for where there is room."""

MOST_LISTED = 5


@dataclass(frozen=True, repr=False)
class Cost(Immutable):
    """A graph's ops, FLOPs, parameters, and bytes stored, moved and live at once. A figure may be a formula: see `at`.

    A function adds its ops and weights once, and its work at every call. An If costs its dearer branch.
    """

    ops: int
    flops: Dim
    weight_bytes: int
    bytes_moved: Dim
    parameters: int
    nodes: Mapping[str, NodeCost]
    _memory: Memory
    """That of the whole graph, also in the share of some nodes."""
    symbols: tuple[str, ...] = ()
    """The sizes that `at` takes."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The sizes that `at` was given."""
    assumed: tuple[str, ...] = ()
    """The sizes that `at` took to be 1."""
    _of_data: tuple[str, ...] = ()
    """The sizes that depend on the values of the inputs."""
    _formulas: Cost | None = field(default=None, compare=False)
    """The cost that `at` made this one of."""
    _graph: Graph | None = field(default=None, compare=False)
    """For its blocks, if this is the cost of all of it."""

    @cached_property
    def peak_bytes(self) -> Dim:
        """The most memory that inputs and results take at once, when the ops run in order. Weights come on top."""
        return greatest(*self._live_bytes.values())

    @property
    def _live_bytes(self) -> dict[str, Dim]:
        """The memory in use while each of its ops runs."""
        live = self._memory.live
        return {name: live[name] for name in self.nodes if name in live}

    @cached_property
    def _shown(self) -> dict[str, Dim]:
        """The figures by name, for showing them."""
        figures = {name: getattr(self, name) for name in WORDS if name != "peak_bytes"}
        return figures | {"peak_bytes": self._memory.rough_peak(self.nodes, self.symbols)}

    @property
    def uncounted(self) -> dict[str, str]:
        """The nodes whose work is missing from the figures, each with the reason."""
        return {name: own.uncounted for name, own in self.nodes.items() if own.uncounted}

    def at(self, sizes: Mapping[str, int] = EMPTY, /, **named: int) -> Cost:
        """The figures as numbers: `cost.at(batch=8)`. A size that is not given counts as 1."""
        expect(sizes, Mapping, "Sizes are given by name, as in at(batch=8)")
        given = {**sizes, **named}
        given = {whole_name(name, self.symbols, given): size for name, size in given.items()}
        for name, size in given.items():
            if name not in self.symbols:
                known = ", ".join(self.symbols) or "none"
                raise VizoptError(f"There is no size {name!r} (sizes: {known}).{suggest(name, self.symbols)}")
            if not isinstance(size, int | np.integer) or size < 0:
                raise VizoptError(f"The size {name!r} must be a whole number of 0 or more, but is {size!r}.")
        if not self.symbols:
            return self
        number_for = self._numbers(given)
        nodes = {
            name: NodeCost(ops, number_for(flops), stored, number_for(moved), reason, parameters)
            for name, (ops, flops, stored, moved, reason, parameters) in self.nodes.items()
        }
        flops, moved = sum(own.flops for own in nodes.values()), sum(own.bytes_moved for own in nodes.values())
        assumed = tuple(name for name in self.symbols if name not in given)
        filled = replace(self, flops=flops, bytes_moved=moved, nodes=nodes, _memory=self._memory.at(number_for))
        return replace(filled, symbols=(), sizes=given, assumed=assumed, _formulas=self)

    def _numbers(self, sizes: Mapping[str, int]) -> Callable[[Dim], int]:
        return cache(partial(evaluated, sizes={name: int(sizes.get(name, 1)) for name in self.symbols}))

    def _figures_at(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Only the totals of `at`, which are quicker to get. They are kept, as every toggle starts from one graph."""
        if (key := frozenset(sizes.items())) not in self._figures:
            number_for = self._numbers(sizes)
            flops, moved = (sum(number_for(formula) * n for formula, n in each.items()) for each in self._counts)
            peak = replace(self, _memory=self._memory.at(number_for)).peak_bytes
            self._figures[key] = dict(zip(METRICS, (self.ops, flops, self.weight_bytes, moved, peak)))
        return self._figures[key]

    @cached_property
    def _figures(self) -> dict[frozenset[tuple[str, int]], Any]:
        return {}

    @cached_property
    def _counts(self) -> tuple[Counter[Dim], Counter[Dim]]:
        """How many nodes have each formula for their FLOPs, and for their bytes moved."""
        costs = self.nodes.values()
        return Counter(own.flops for own in costs), Counter(own.bytes_moved for own in costs)

    def of(self, names: Iterable[str]) -> Cost:
        """The share of some nodes. Its peak is the most that the whole graph holds while one of them runs."""
        nodes = {name: self.nodes[name] for name in names}
        added = ("ops", "flops", "weight_bytes", "bytes_moved", "parameters")
        sums: Any = {figure: total(getattr(own, figure) for own in nodes.values()) for figure in added}
        return replace(self, nodes=nodes, _formulas=None, _graph=None, **sums)

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know: the sizes that they hold for, and what is missing."""
        notes = []
        if self.sizes:
            notes.append(f"at {', '.join(f'{name}={size}' for name, size in self.sizes.items())}")
        if self.assumed:
            notes.append(
                f"taking {_listed(self.assumed)} as 1" + ", which leaves some tensors empty" * self._is_too_small
            )
        if open_sizes := [name for name in self._of_data if name not in self.sizes]:
            notes.append(f"the data decides {_listed(open_sizes)}")
        if reasons := Counter(self.uncounted.values()).most_common():
            notes.append(f"not counted: {_listed([f'{why} ×{n}' if n > 1 else why for why, n in reasons])}")
        return list(map(printable, notes))

    @property
    def _is_too_small(self) -> bool:
        """As where an image of 1×1 is smaller than a filter."""
        formulas = self._formulas or self
        small, large = (formulas._numbers(dict.fromkeys(self.assumed, n) | dict(self.sizes)) for n in (1, LARGE))
        return any(large(each.size) and not small(each.size) for each in formulas._memory.lifetimes)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle of a few figures should not hold the model."""
        return super().__getstate__() | {"_graph": None}

    def __repr__(self) -> str:
        numbers, formulas = [], []
        for name, (label, unit) in METRICS.items():
            if isinstance(figure := self._shown[name], Poly):
                formulas.append(f"{label} = {amount(figure, unit)}")
            else:
                numbers.append(f"{amount(figure, unit)} {label}")
        return f"<Cost: {'; '.join([', '.join(numbers), *formulas, *self.notes])}>"

    def __str__(self) -> str:
        from vizopt.analysis.cost.tables import as_text  # it needs blocks, which need this module

        return as_text(self)

    def _repr_html_(self) -> str:
        from vizopt.analysis.cost.tables import as_html

        return as_html(self)


def _listed(words: Sequence[str]) -> str:
    rest = len(words) - MOST_LISTED
    return ", ".join(words[:MOST_LISTED]) + f" and {rest:,} more" * (rest > 0)


@paused_gc()
def cost(graph: Graph) -> Cost:
    """Counts a graph. No weight is decoded."""
    named = data_sizes(graph)
    nodes, memory = count(graph, named)
    flops, moved = [own.flops for own in nodes.values()], [own.bytes_moved for own in nodes.values()]
    formulas = {size for name in graph.inputs for size in graph.type_of(Ref(name)).shape or ()}
    formulas.update(flops, moved, (each.size for each in memory.lifetimes))
    symbols = {str(name) for formula in formulas for name in dims.symbols_in(formula)}
    uses = Counter(str(name) for formula in flops for name in dims.symbols_in(formula)) if named else Counter()
    of_data = tuple(sorted((name for name in map(str, named.values()) if name in symbols), key=lambda n: -uses[n]))
    everything, held = list(graph.walk()), held_in_bodies(graph)
    stored = stored_in(everything) + sum(tensor.nbytes for tensor in held)
    figures = graph.ops.total(), total(flops), stored, total(moved), parameters_in(everything) + parameters_among(held)
    ordered = (*sorted(symbols.difference(of_data)), *of_data)
    return Cost(*figures, nodes, memory, ordered, _of_data=of_data, _graph=graph)

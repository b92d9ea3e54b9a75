"""Judges each place from its edge.

A place is the part of a graph that computes a matched tensor from the matched tensors before it, which are its edge.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np

from vizopt import ops
from vizopt.check.graphs import Graphs
from vizopt.check.numerics import EPSILON, as_numbers, is_float, unequal, worst
from vizopt.check.places import blame
from vizopt.check.places.aligning import Alignment, above, align
from vizopt.check.places.distance import cosine, distance, is_numeric, norm, overflows
from vizopt.check.places.matching import FEWEST_ELEMENTS, Match
from vizopt.check.places.probes import Tensors as Arrays
from vizopt.check.places.tensors import MatchedTensor, Tensors, error_text
from vizopt.check.report import Fault
from vizopt.check.reproducer import cut
from vizopt.check.tolerance import REQUANTIZED, Tolerance, is_quantized, narrowest
from vizopt.errors import VizoptError
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.worker import Failure

QUANTIZING = 0.5
"""What a place may add that is quantized on one side only. Without VNNI, an x86's int8 sums saturate."""
GAIN = 0.05
"""By how much it may be too large or too small as a whole."""
FLIPPED = 0.01
"""The share of whole numbers, such as an ArgMax's, that rounding in their place may tip over."""
MARGIN = 8
"""How much further than a nudge of its edge a place may move its result."""
SMALL_GRAPH = 60
"""Nodes. In a larger graph, a report says in which block a place lies."""
EXPLAINED = 3
"""How many of the worst places a report explains."""


class Place(NamedTuple):
    tensor: MatchedTensor
    old: frozenset[str]
    new: frozenset[str]
    """Its nodes on each side."""
    reason: str = ""
    """What is wrong with it, or else why it may be although it agrees."""
    fault: Fault | None = None


class Places(tuple[Place, ...]):
    """The worst first."""

    @property
    def tensors(self) -> Tensors:
        return Tensors(place.tensor for place in self)

    @property
    def wrong(self) -> list[Place]:
        return [place for place in self if place.tensor.is_wrong]


def is_quantizing(old: Sequence[Node], new: Sequence[Node]) -> bool:
    return is_quantized(old) != is_quantized(new)


def judge_places(graphs: Graphs, arrays: Any) -> Places:
    """Empty if either graph does not run."""
    nodes = [*graphs.old.walk()], [*graphs.new.walk()]
    is_noisy = is_quantizing(*nodes)  # its errors pile up until values tell nothing, but quantizers keep names
    within = QUANTIZING / 2 if is_noisy else Tolerance.of((graphs.old, graphs.new), {}).drift
    try:
        alignment = align(graphs, arrays, within, trusts_names=is_noisy)
    except (Failure, VizoptError):
        return Places()
    judge = _Judge(alignment, narrowest([*nodes[0], *nodes[1]]))
    sites = [_Site(judge, match, depth) for depth, match in enumerate(alignment.matches)]
    sites.sort(key=lambda site: (not site.tensor.is_wrong, -site.tensor.added, not site.tensor.error))
    return Places(site.place(is_explained=rank < EXPLAINED) for rank, site in enumerate(sites))


@dataclass(eq=False)
class _Judge:
    """What all the places share."""

    alignment: Alignment
    epsilon: float

    @cached_property
    def old_edges(self) -> set[Ref]:
        return {match.old for match in self.alignment.edges.values()}

    @cached_property
    def overflowing(self) -> set[Ref]:
        """The tensors of the result whose dtype cannot hold the original's value."""
        olds, free = self.alignment.olds, self.alignment.free
        return {match.new for match in self.alignment.matches if overflows(olds[match.old], free[match.new])}

    @cached_property
    def nudged(self) -> Arrays:
        """The original's tensors when the edge of each place changes in its last digits."""
        old, olds, rng = self.alignment.old, self.alignment.olds, np.random.default_rng(0)

        def nudge(value: Any) -> Any:
            if not is_float(value):
                return value
            with np.errstate(all="ignore"):
                return np.asarray(value * (1 + self.epsilon * rng.uniform(-2, 2, value.shape))).astype(value.dtype)

        try:
            edges = {ref: nudge(value) for ref, value in olds.items() if ref in self.old_edges}
            return old.run(edges, {name: nudge(value) for name, value in old.arrays.items()})
        except (Failure, VizoptError):
            return olds


class _Site:
    """One place, with the values that it is judged by."""

    def __init__(self, judge: _Judge, match: Match, depth: int) -> None:
        self.judge, self.match, self.depth, self.alignment = judge, match, depth, judge.alignment
        alignment = judge.alignment
        self.old = self._nodes(alignment.old.graph, above(alignment.old.graph, [match.old], judge.old_edges), False)
        self.new = self._nodes(alignment.new.graph, above(alignment.new.graph, [match.new], alignment.edges), True)
        self.value, self.free = alignment.forced[match.new], alignment.free[match.new]

    def _nodes(self, graph: Graph, names: set[str], is_new: bool) -> list[Node]:
        order = (self.alignment.new if is_new else self.alignment.old).order
        return [graph.nodes[name] for name in sorted(names, key=order.__getitem__)]

    @property
    def wanted(self) -> Any:
        return self.match.wanted(self.alignment.olds)

    @cached_property
    def tensor(self) -> MatchedTensor:
        match, wanted, free, overflowing = self.match, self.wanted, self.free, self.judge.overflowing
        added, error, inherited = distance(wanted, self.value), distance(wanted, free), distance(self.value, free)
        if any(ref in overflowing and ref in self.alignment.edges for node in self.new for ref in node.inputs):
            added, inherited = 0.0, max(error, inherited)  # it was given infinities, which are not its fault
        elif match.new in overflowing:
            added = np.inf
        finite = as_numbers(free).real[np.isfinite(free)] if is_numeric(free) else np.zeros(0)
        is_comparable = is_numeric(free) and is_numeric(wanted) and free.shape == wanted.shape
        return MatchedTensor(
            self.alignment.new.names[match.new],
            match.new.node,
            self.alignment.new.graph.nodes[match.new.node].op,
            match.old.node,
            self.depth,
            added,
            inherited,
            error,
            1.0 if not error else cosine(wanted, free) if is_comparable else np.nan,
            (float(finite.min()), float(finite.max())) if finite.size else (np.nan, np.nan),
            free.size - finite.size if is_numeric(free) else 0,
            match.new in overflowing,
            added > 0 and self._is_wrong(added, error),
        )

    @cached_property
    def allowance(self) -> float:
        if is_quantizing(self.old, self.new):
            return QUANTIZING
        if is_quantized(self.new):
            return REQUANTIZED
        epsilon = narrowest([*self.old, *self.new]) or EPSILON["float32"] * is_float(self.value)
        return (8 if epsilon > EPSILON["float32"] else 128) * epsilon

    def _is_wrong(self, added: float, error: float) -> bool:
        wanted, value = self.wanted, self.value
        if self.match.new in self.judge.overflowing:
            return True
        if not (is_numeric(wanted) and is_numeric(value)) or wanted.shape != value.shape:
            return added > self.allowance
        if not is_float(value) and value.dtype.kind != "c":
            if not self.allowance or unequal(wanted, value).mean() <= FLIPPED:
                return not self.allowance
            if self.allowance < REQUANTIZED:
                return not self._is_unstable(added)
        if error < added / 2:  # the result by itself comes closer, so the fault lies with the matches at the edge
            return False
        return bool(self.gain) or (added > self.allowance and not self._is_unstable(added))

    @cached_property
    def gain(self) -> float | None:
        """The factor by which it is off, if that is most of its error. Quantizing adds noise, but no factor."""
        wanted, value = self.wanted, self.value
        if not (is_float(wanted) and is_float(value)) or wanted.shape != value.shape or wanted.size < FEWEST_ELEMENTS:
            return None
        if not GAIN < (added := distance(wanted, value)) < np.inf or not norm(wanted) or not norm(value):
            return None
        factor = cosine(wanted, value) * norm(value) / norm(wanted)
        return factor if distance(wanted, as_numbers(value) / factor) < min(added, 1) / 3 else None

    def _is_unstable(self, added: float) -> bool:
        """Does rounding at the edge move the original as far? That never makes it much larger or smaller."""
        usual, nudged = self.alignment.olds[self.match.old], self.judge.nudged[self.match.old]
        if not added <= MARGIN * distance(usual, nudged) or not is_numeric(nudged):
            return False
        size, moved, other = (log(norm(each) + np.finfo(float).tiny) for each in (usual, nudged, self.value))
        edge = [self._given(ref) for node in self.old for ref in node.inputs]
        largest = max((norm(value) / value.size**0.5 for value in edge if is_float(value) and value.size), default=0)
        is_noise = max(norm(usual), norm(self.value)) / usual.size**0.5 <= self.allowance * largest
        return is_noise or abs(other - size) <= 0.25 + 4 * abs(moved - size)

    def _given(self, ref: Ref) -> Any:
        """The original's value, if it lies at the edge."""
        if ref in self.judge.old_edges:
            return self.alignment.olds[ref]
        return self.alignment.old.arrays.get(ref.node)

    def place(self, *, is_explained: bool) -> Place:
        place = Place(self.tensor, frozenset(n.name for n in self.old), frozenset(n.name for n in self.new))
        if not self.tensor.is_wrong:
            return place._replace(reason=self._doubt())
        fault = self._fault() if is_explained else None
        found = blame.suspects(fault.reproducer, self.new) if fault and fault.reproducer else []
        factors = [each for each in found if self.gain and each.is_factor]
        found = [] if self.tensor.overflows else factors or found
        graph, constants = self.alignment.new.graph, {each.node.name for each in found[:1]}
        readers = [node for node in self.new if any(ref.node in constants for ref in node.inputs)]
        node = (readers or self.new[-1:])[0]
        own = {ref.node: name for name, ref in graph.dialect.value_names(graph).items()} if found else {}
        names = tuple(own.get(each.node.name, each.node.name) for each in found)
        reason = f"{self._finding(node, is_explained)} {blame.sentence(found, [*map(repr, names)])}".strip()
        return place._replace(reason=reason, fault=fault and replace(fault, node=node.name, constants=names))

    def _doubt(self) -> str:
        """Whole numbers, such as a class, stay the same under many changes of the floats that they come from."""
        weights = [node for node in self.new if node.kind is ops.Const and node.types[0].dtype in dtypes.FLOATS]
        if is_float(self.value) or all(node.types[0].is_small for node in weights):
            return ""
        found = blame.suspects(self._fault().reproducer or self.alignment.old.graph, self.new)
        if not found or found[0].standing == blame.REARRANGED:
            return ""
        return (
            f"The constant {found[0].node.name!r} has changed, and the only tensor after it that could be compared is "
            f"{self.tensor.name!r}, which holds no floats. Load both models with `outputs` that end before that."
        )

    def _finding(self, node: Node, says_where: bool) -> str:
        tensor, original = self.tensor, self.alignment.old.graph
        first = next((n.name for n in self.old if n.inputs and n.name in self.alignment.old.activations), "")
        first = node.name if any(each.name == node.name for each in self.old) else first
        where = original.blocks.place_of(first) if first and says_where and len(original) > SMALL_GRAPH else ""
        subject = f"{node.op} {node.name!r}" + f" ({where[:1].lower()}{where[1:]})" * bool(where)
        if tensor.overflows:
            largest = np.abs(self.wanted).max(initial=0, where=np.isfinite(self.wanted))
            return f"{subject} overflows {self.value.dtype}: the original reaches {largest:.3g} there."
        if node.name != tensor.node:
            subject = f"The place from {subject} to {tensor.op} {tensor.node!r}"
        if not np.isfinite(tensor.added):
            return f"{subject} gives another shape, or other NaN or infinities, on the original's values."
        if self.gain:
            return f"{subject} gives {self.gain:.3g} times the original's values, an error of {tensor.added:.1e}."
        allowed = f"{error_text(self.allowance)} is allowed" if is_float(self.value) else "none is allowed"
        return f"{subject} adds an error of {tensor.added:.1e}, where {allowed}."

    def _fault(self) -> Fault:
        old, wanted, value = self.alignment.old, self.wanted, self.value
        fault = Fault(repr(self.match.old), inputs=old.arrays, reproducer=old.graph)
        if is_numeric(wanted) and is_numeric(value) and wanted.shape == value.shape and value.size:
            index = worst(as_numbers(wanted), as_numbers(value), unequal(wanted, value))
            usual = self.alignment.olds[self.match.old]
            flat = self.match.layout.arranged(np.arange(usual.size).reshape(usual.shape))[index]
            own = tuple(map(int, np.unravel_index(flat, usual.shape)))
            fault = replace(fault, index=own, before=wanted.item(index), after=value.item(index))
        try:
            piece, given = cut(old.graph, [node.name for node in self.old], [self.match.old], self._given, old.graph)
        except VizoptError:
            return fault
        return replace(fault, inputs=given, reproducer=piece)

"""Which tensor of the result is which of the original: by their values, with names and structure as hints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from vizopt.check.numerics import is_float
from vizopt.check.places.distance import distance, is_numeric, saturated
from vizopt.check.places.layouts import Layout, layouts
from vizopt.check.places.probes import Probed, Tensors
from vizopt.ir.node import Ref
from vizopt.ir.tensor import Array

SAMPLES = 1024
"""Elements by which a tensor is compared with all others of its size."""
FEWEST_ELEMENTS = 16
"""A smaller tensor may be like another by chance, so it is matched only on a hint."""
MOST_PAIRS = 1 << 22
"""Among tensors of one size. More are matched only on hints."""
MASKED = -9900
"""Attention masks add -10,000 or less."""
CORRELATED = 0.3


class Match(NamedTuple):
    old: Ref
    new: Ref
    layout: Layout = Layout()

    def wanted(self, olds: Tensors) -> Any:
        """The original's value, arranged like the result's."""
        return self.layout.arranged(olds[self.old])

    def distance(self, olds: Tensors, news: Tensors) -> float:
        """An overflow that the result's dtype forces on it does not count."""
        return distance(*saturated(self.wanted(olds), news[self.new]))


def hints(old: Probed, new: Probed) -> dict[Ref, list[Ref]]:
    """For tensors of the result, those of the original that have their name or their place. The likeliest first."""
    by_name, names = {name: ref for ref, name in old.names.items()}, new.graphs.names
    found = {ref: [by_name[name]] if name in by_name else [] for ref, name in new.names.items()}
    for node in new.graph:
        twin = old.graph.nodes.get(names.get(node.name, node.name))
        if twin and (twin.op, len(twin.inputs)) == (node.op, len(node.inputs)):
            for was, now in zip(twin.inputs, node.inputs):
                found.get(now, []).append(was)
    for ref, others in found.items():
        others.append(Ref(names.get(ref.node, ref.node), ref.port))
    return {ref: [other for other in dict.fromkeys(others) if other in old.names] for ref, others in found.items()}


def can_be_edge(value: Any) -> bool:
    """A mask's huge values would hide any difference in the scores that it is added to."""
    if not is_numeric(value) or not value.size or value.dtype.kind == "c":
        return False
    if not is_float(value):
        return True
    with np.errstate(invalid="ignore"):
        lowest = float(value.min())
        return not (lowest <= MASKED and float(value.max()) < min(-lowest / 100, -MASKED))


def agreeing(olds: Tensors, news: Tensors, hinted: Mapping[Ref, Sequence[Ref]], within: float) -> list[Match]:
    """Those of `news` that are that close to a tensor of the original, and of which none is closer to it."""
    found: dict[Match, float] = {}
    for ref in news:
        for match in _options(ref, hinted.get(ref, ()), olds, news):
            if not match.distance(olds, news):
                found[match] = 0
                break
    done = {match.new for match in found}
    rest = {ref: value for ref, value in news.items() if ref not in done}
    nearest = _nearest(olds, rest, within, is_standardized=False)
    for ref, value in rest.items():
        options = [*_options(ref, hinted.get(ref, ()), olds, news), *([nearest[ref]] if ref in nearest else [])]
        gaps = {match: match.distance(olds, news) for match in dict.fromkeys(options)}
        least = min(gaps.values(), default=np.inf)
        if least <= (within if is_float(value) else 0):
            best = next(match for match, gap in gaps.items() if _is_about(gap, least))
            found[best] = gaps[best]
    closest: dict[Ref, float] = {}
    for match, gap in found.items():
        closest[match.old] = min(gap, closest.get(match.old, gap))
    return [match for match, gap in found.items() if _is_about(gap, closest[match.old])]


def likely(olds: Tensors, news: Tensors, hinted: Mapping[Ref, Sequence[Ref]]) -> dict[Ref, Match]:
    """For tensors that agree with none: the one that each is hinted to be, or else the one that it correlates with."""
    found = _nearest(olds, news, (2 - 2 * CORRELATED) ** 0.5, is_standardized=True)
    for ref in news:
        if options := [*_options(ref, hinted.get(ref, ()), olds, news)]:
            gaps = {match: match.distance(olds, news) for match in options if match.old == options[0].old}
            found[ref] = next(match for match, gap in gaps.items() if gap <= 1.1 * min(gaps.values()))
    return found


def _is_about(gap: float, least: float) -> bool:
    return gap <= 1.05 * least


def _options(ref: Ref, others: Sequence[Ref], olds: Tensors, news: Tensors) -> Iterator[Match]:
    for other in others:
        if other in olds and is_float(olds[other]) == is_float(news[ref]):
            yield from (Match(other, ref, layout) for layout in layouts(olds[other].shape, news[ref].shape))


def _nearest(olds: Tensors, news: Tensors, within: float, *, is_standardized: bool) -> dict[Ref, Match]:
    """By a sample of their elements. Standardized, a tensor's offset and scale do not count."""
    found: dict[Ref, tuple[float, Match]] = {}
    old_groups = _by_shape(olds)
    for shape, refs in _by_shape(news).items():
        places = np.random.default_rng(0).integers(prod(shape), size=SAMPLES)
        own = _samples([news[ref] for ref in refs], places, is_standardized)
        for (old_shape, others), layout in (
            (group, layout) for group in old_groups.items() for layout in layouts(group[0], shape)
        ):
            if len(refs) * len(others) > MOST_PAIRS:
                continue
            sources = layout.arranged(np.arange(1, prod(old_shape) + 1).reshape(old_shape)).flat[places] - 1
            gaps = _gaps(own, _samples([olds[other] for other in others], sources, is_standardized))
            for ref, row in zip(refs, gaps):
                gap = row.min() * (1 if layout == Layout() else 1.001) + 1e-7 * (layout != Layout())
                if gap <= 1.5 * within + 1e-6 and gap < found.get(ref, (np.inf,))[0]:
                    found[ref] = gap, Match(others[row.argmin()], ref, layout)
    return {ref: match for ref, (gap, match) in found.items() if not is_standardized or gap <= within}


def _by_shape(tensors: Tensors) -> dict[tuple[int, ...], list[Ref]]:
    groups: dict[tuple[int, ...], list[Ref]] = {}
    for ref, value in tensors.items():
        if is_float(value) and value.size >= FEWEST_ELEMENTS:
            groups.setdefault(value.shape, []).append(ref)
    return groups


def _samples(arrays: Sequence[Array], places: Array, is_standardized: bool) -> Array:
    """A row for each. The place -1 is padding. A row of equal elements could be anything, and becomes NaN."""
    rows = np.stack([array.flat[places] for array in arrays]).astype(np.float64)
    rows[~np.isfinite(rows) | (places < 0)] = 0
    with np.errstate(all="ignore"):
        rows[rows.min(axis=1) == rows.max(axis=1)] = np.nan
        return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True) if is_standardized else rows


def _gaps(news: Array, olds: Array) -> Array:
    """The distance of each row from each other."""
    with np.errstate(all="ignore"):
        sizes = (olds**2).sum(axis=1)
        squares = (news**2).sum(axis=1)[:, None] + sizes - 2 * news @ olds.T
        return np.nan_to_num(np.sqrt(np.maximum(squares, 0) / sizes), nan=np.inf, posinf=np.inf)

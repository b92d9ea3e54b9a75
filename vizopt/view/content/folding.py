"""Divides many nodes into a few groups: by name scope, by numbered block, or where few edges cross."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from statistics import median_high
from typing import NamedTuple

from vizopt.ir.names import short_name
from vizopt.ir.node import Node

MOST_PARTS = 10
DOMINANT = 0.45
"""A scope with more than this share of the nodes is opened, since as one box it would say nothing."""
_BLOCK = re.compile(r".*?\d+[a-z]?(?=[_.]|$)")


class Part(NamedTuple):
    title: str
    names: list[str]
    depth: int | None = None
    """How many leading scopes its names share. None if it is not one scope."""


def fold(names: Sequence[str], nodes: Mapping[str, Node]) -> list[Part]:
    """At least two parts. `names` has producers first."""
    position = {name: index for index, name in enumerate(names)}

    def middle(part: Part) -> int:
        computed = [name for name in part.names if not nodes[name].kind.is_source]
        return median_high(position[name] for name in computed or part.names)

    parts = [Part("", list(names), 0)]
    while True:
        largest = max(parts, key=lambda part: len(part.names))
        if largest.depth is None or len(largest.names) <= DOMINANT * len(names):
            return parts
        room = max(MOST_PARTS - len(parts) + 1, 8)
        inner = _scopes(largest.names, largest.depth)
        if len(inner) > room:
            inner = _blocks(inner)
        inner.sort(key=middle)
        joined = _loose_together(inner, len(names) // MOST_PARTS)
        inner = joined if len(joined) <= room else _stretches(inner, room, nodes)
        taken = {part.title for part in parts if part is not largest}
        inner = [p._replace(title=f"{largest.title}/{p.title}") if p.title in taken else p for p in inner]
        at = parts.index(largest)
        parts[at : at + 1] = inner


def _scopes(names: Sequence[str], depth: int) -> list[Part]:
    parts: dict[tuple[bool, str], Part] = {}
    for name in names:
        # A node that a rule made belongs where the one that it replaced was.
        path = short_name(name, len(name)).lstrip("/").split("/", depth + 1)
        is_scoped = len(path) > depth + 1
        part = Part(path[depth], [], depth + 1 if is_scoped else None)
        parts.setdefault((is_scoped, path[depth] if is_scoped else name), part).names.append(name)
    return list(parts.values())


def _blocks(parts: Sequence[Part]) -> list[Part]:
    """Joins "block_1_expand" and "block_1_project", as Keras names the layers of a block."""
    blocks: dict[str, list[Part]] = {}
    for part in parts:
        match = _BLOCK.match(part.title[:200]) if part.depth else None
        blocks.setdefault(match[0] if match else f"/{part.names[0]}", []).append(part)
    if len(blocks) == 1:
        return list(parts)
    return [_joined(stem, members) for stem, members in blocks.items()]


def _loose_together(parts: Sequence[Part], most: int) -> list[Part]:
    """Joins the short runs of single nodes that lie between scopes."""
    joined = []
    for is_loose, group in groupby(parts, key=lambda part: len(part.names) == 1):
        run = list(group)
        joined += [_joined(_span(run), run)] if is_loose and 2 < len(run) <= most else run
    return joined


def _stretches(parts: Sequence[Part], count: int, nodes: Mapping[str, Node]) -> list[Part]:
    """Runs of about the same size. Few values cross between repeated blocks, so the cuts tend to fall there."""
    place = {name: index for index, part in enumerate(parts) for name in part.names}
    last_use = dict(place)
    for name, index in place.items():
        for producer, _ in nodes[name].inputs:
            if producer in place:
                last_use[producer] = max(last_use[producer], index)
    deltas = [0] * (len(parts) + 1)
    for name, last in last_use.items():
        deltas[place[name] + 1] += 1
        deltas[last + 1] -= 1
    crossing, stride = list(accumulate(deltas)), len(parts) / count
    cuts = {0, len(parts)}
    for ideal in (stride * k for k in range(1, count)):
        near = range(max(1, round(ideal - stride / 2)), min(len(parts) - 1, round(ideal + stride / 2)) + 1)
        cuts.add(min(near, key=lambda cut: (crossing[cut], abs(cut - ideal))))
    runs = [parts[start:end] for start, end in pairwise(sorted(cuts))]
    return [_joined(_span(run), run) for run in runs]


def _span(parts: Sequence[Part]) -> str:
    titles = [part.title for part in parts]
    return titles[0] if len(titles) == 1 else f"{_ends(titles[0])} – {_ends(titles[-1])}"


def _ends(title: str) -> str:
    """A layer's number is at the end of its name."""
    return title if len(title) <= 20 else f"{title[:12]}…{title[-7:]}"


def _joined(title: str, parts: Sequence[Part]) -> Part:
    return parts[0] if len(parts) == 1 else Part(title, [name for part in parts for name in part.names])

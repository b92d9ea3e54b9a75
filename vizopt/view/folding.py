"""Divides many nodes into a few groups: by name scope, by numbered block, or where few edges cross."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from vizopt.ir.node import Node
from vizopt.view.labels import tail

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
    parts = [Part("", list(names), 0)]
    while True:
        largest = max(parts, key=lambda part: len(part.names))
        if largest.depth is None or len(largest.names) <= DOMINANT * len(names):
            return parts
        room = max(MOST_PARTS - len(parts) + 1, 6)
        inner = _scopes(largest.names, largest.depth)
        if len(inner) > room:
            inner = _blocks(inner)
        if len(inner) > room:
            inner = _stretches(sorted(inner, key=lambda part: position[part.names[-1]]), room, nodes)
        at = parts.index(largest)
        parts[at : at + 1] = inner


def _scopes(names: Sequence[str], depth: int) -> list[Part]:
    parts: dict[tuple[bool, str], Part] = {}
    for name in names:
        path = name.lstrip("/").split("/", depth + 1)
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
    bounds = sorted(cuts)
    runs = [parts[start:end] for start, end in zip(bounds, bounds[1:])]  # noqa: RUF007
    return [_joined(_span(run), run) for run in runs]


def _span(parts: Sequence[Part]) -> str:
    titles = [part.title for part in parts if len(part.names) > 1] or [part.title for part in parts]
    return titles[0] if len(titles) == 1 else f"{tail(titles[0], 22)} … {tail(titles[-1], 22)}"


def _joined(title: str, parts: Sequence[Part]) -> Part:
    return parts[0] if len(parts) == 1 else Part(title, [name for part in parts for name in part.names])

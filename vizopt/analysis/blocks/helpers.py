"""Finds a place for each op that is not on the main path.

One that prepares weights or sizes goes with the first op that needs it. What several parts need and has a meaning of
its own, such as a mask, steps aside into a part before them.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from math import inf

from vizopt.analysis.blocks.parts import ASIDE, REPEAT, Part
from vizopt.analysis.blocks.roles import Roles

Slot = tuple[int, float]
"""The number of an op of the main path, and the depth at which something stands before it. Infinite for with it."""


def with_helpers(top: list[Part], roles: Roles) -> list[Part]:
    rank = {name: index for index, name in enumerate(op for part in top for op in part.ops)}

    def holding(parts: Sequence[Part], op: int) -> Part:
        return parts[bisect_right(parts, op, key=lambda part: rank[part.ops[0]]) - 1]

    def slot_for(first: int, last: int, after: int) -> Slot:
        """The outermost place that comes after the op `after`, and serves the ops from `first` to `last`."""
        parts, depth, is_row = top, 0, False
        while parts:
            part = holding(parts, first)
            start = rank[part.ops[0]]
            served = holding(part.children, first) if part.sort == REPEAT else part
            if last > rank[served.ops[-1]] and after < start and not is_row:
                return start, depth
            parts, depth, is_row = part.children, depth + 1, part.sort == REPEAT
        return first, inf

    spans: dict[str, tuple[int, int]] = {name: (index, index) for name, index in rank.items()}
    slots: dict[str, Slot] = {name: (index, inf) for name, index in rank.items()}
    placed: dict[Slot, list[str]] = {}
    for name in reversed([name for name in roles.ops if name not in rank]):
        readers = roles.readers[name]
        spans[name] = min(spans[each][0] for each in readers), max(spans[each][1] for each in readers)
        slot = min(slots[each] for each in readers)
        if not roles.is_plumbing(name):
            slot = min(slot, slot_for(*spans[name], max((rank[each] for each in roles.needs[name]), default=-1)))
        slots[name] = slot
        placed.setdefault(slot, []).append(name)
    return _filled(top, 0, placed, rank, roles)


def _filled(
    parts: Sequence[Part], depth: int, placed: dict[Slot, list[str]], rank: dict[str, int], roles: Roles
) -> list[Part]:
    found = []
    for part in parts:
        if aside := placed.get((rank[part.ops[0]], depth)):
            found.append(Part(ASIDE, "", [], roles.graph.nodes[aside[0]], helpers=aside))
        if part.children:
            part.children = _filled(part.children, depth + 1, placed, rank, roles)
        else:
            part.helpers = [name for op in part.ops for name in placed.get((rank[op], inf), ())]
        found.append(part)
    return found

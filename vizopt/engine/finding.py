"""`graph.find`: the places where a pattern stands in a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from vizopt.collector import paused_gc
from vizopt.engine.define import check_pattern
from vizopt.engine.match import Found, Matcher
from vizopt.engine.pattern import kinds_of, names_of
from vizopt.engine.value import Value, value_at
from vizopt.engine.workspace import Workspace
from vizopt.errors import Decline, WrongType, brief, printable
from vizopt.ir.frozen import FrozenDict
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Term

MOST_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Match:
    """One place where a pattern stands."""

    root: Node | tuple[Node, ...]
    """The node of the pattern's outermost op. For a tuple of patterns, one for each."""
    parts: Mapping[str, Any]
    """By name: a node, a tuple of nodes for `*xs`, or the value of a parameter."""

    def __repr__(self) -> str:
        parts = ", ".join(f"{name}={_text(part)}" for name, part in self.parts.items())
        return printable(f"<Match at {_text(self.root)}: {parts}>")


@paused_gc()
def find(graph: Graph, pattern: Any) -> list[Match]:
    """In the order of their roots. Of several ways to match the same roots, as `x + y` has, the first counts."""
    _require_pattern(pattern)
    roots = pattern if isinstance(pattern, tuple) else (pattern,)
    names, kinds = names_of(pattern), frozenset(kinds_of(roots[0]))
    matches: dict[frozenset[str], Match] = {}

    def note(found: Found) -> bool | None:
        nodes = tuple(found[slot].node for slot in matcher.roots)
        place = frozenset(node.name for node in nodes)
        if place in matches:
            return None
        try:
            found = matcher.completed(found)
        except Decline:
            return None
        parts = FrozenDict({name: _plain(found[name]) for name in names if name in found})
        matches[place] = Match(nodes if isinstance(pattern, tuple) else nodes[0], parts)
        return None if roots[1:] else True  # the first root may have other partners

    matcher = Matcher(roots, note)
    workspace = Workspace(replace(graph, keep=frozenset(graph.nodes)))  # also the nodes that no output needs
    for node in graph:
        if node.kind in kinds:
            matcher.search({0: value_at(workspace, node.name)})
    return list(matches.values())


def _require_pattern(pattern: Any) -> None:
    if isinstance(pattern, Kind):
        raise WrongType(f"{pattern} needs its operands to be a pattern, as in {pattern}(*xs, ...).")
    if not isinstance(pattern, Term | tuple):
        hint = f" For a node by its name, use graph[{brief(pattern)}]." if isinstance(pattern, str) else ""
        raise WrongType(
            f"`find` takes a pattern of vizopt.symbols, as in ops.Relu(x + y), or a tuple of them, "
            f"not {brief(pattern)}.{hint}"
        )
    check_pattern("The pattern", pattern)


def _plain(part: Any) -> Any:
    if isinstance(part, Value):
        return part.node
    return tuple(map(_plain, part)) if type(part) is tuple else part


def _text(part: Any) -> str:
    if isinstance(part, Node):
        return part.name
    if type(part) is not tuple:
        return repr(part)
    items = [*map(_text, part[:MOST_SHOWN]), *["…"] * (len(part) > MOST_SHOWN)]
    return f"({', '.join(items)}{',' * (len(part) == 1)})"

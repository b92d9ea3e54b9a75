"""`search`: tries every move from the cheapest graph that is waiting, even if that is dearer than the best so far."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush
from math import isfinite
from numbers import Integral, Real
from time import monotonic
from typing import Any

from vizopt.collector import paused_gc
from vizopt.engine.rule import Rule
from vizopt.errors import VizoptError, WrongType, brief, expect, suggest
from vizopt.formats.files import as_graph
from vizopt.ir.dims import Poly
from vizopt.ir.graph import Graph
from vizopt.progress import progress
from vizopt.runs.options import Choice, Options, pipeline_of
from vizopt.searching.result import Measure, Search
from vizopt.searching.reversing import reversed_rules
from vizopt.searching.states import Keys, Moves, State

MEASURES = {
    "ops": Measure("ops", "", lambda graph: graph.ops.total()),
    "flops": Measure("FLOPs", "count", lambda graph: graph.cost.at().flops),
    "bytes": Measure("bytes moved", "bytes", lambda graph: graph.cost.at().bytes_moved),
    "peak_bytes": Measure("peak memory", "bytes", lambda graph: graph.cost.at().peak_bytes),
}


def search(
    graph: Any,
    rules: Iterable[Choice] | Choice,
    cost: str | Callable[[Graph], float] = "ops",
    *,
    states: int = 1000,
    seconds: float = 10,
) -> Search:
    """Looks for the cheapest graph that the rules can reach, also by way of dearer ones.

    Args:
        graph: A graph, a term, or anything that `load` takes.
        rules: Your own rules, and names of rules or passes. An equation is used in both directions.
        cost: "ops", "flops", "bytes", "peak_bytes", or a function from a graph to a number.
        states: It stops when it has seen so many graphs.
        seconds: Or when so much time has passed.
    """
    for name, limit in (("states", states), ("seconds", seconds)):
        expect(limit, Real, f"`{name}` is a number")
        if not limit > 0:
            raise VizoptError(f"`{name}` is a number above 0, not {limit!r}.")
    start, measure = as_graph(graph), _measure(cost)
    moves, deadline = Moves(start, _both_ways(rules)), monotonic() + seconds
    keys = Keys(ordered=measure is MEASURES["peak_bytes"])
    with progress("Searching", "states") as advance, paused_gc():
        tried, exhausted = _best_first(moves, keys, partial(_cost, measure), states, deadline, advance)
    return Search.of(start, tried, exhausted, moves.passes, measure)


def _best_first(
    moves: Moves, keys: Keys, cost: Callable[[Graph], float], most: int, deadline: float, advance: Callable[[], None]
) -> tuple[list[State], set[State]]:
    """The states that it has seen, and those of them whose every move it has tried."""
    first = moves.after(moves.start)
    tried, seen, exhausted = [State(first, cost(first))], {keys.of(first)}, set[State]()
    waiting = [(tried[0].cost, 0, 0)]
    while waiting:
        state = tried[heappop(waiting)[-1]]
        for rule, plan in moves.at(state):
            graph = moves.after(state.graph, plan)
            is_new = (key := keys.of(graph)) not in seen
            if (is_new and len(tried) >= most) or monotonic() > deadline:
                return tried, exhausted
            if is_new:
                seen.add(key)
                tried.append(new := State(graph, cost(graph), state, rule, plan, state.depth + 1))
                heappush(waiting, (new.cost, new.depth, len(tried) - 1))
                advance()
        exhausted.add(state)
    return tried, exhausted


def _cost(measure: Measure, graph: Graph) -> float:
    found: Any = measure.of(graph)
    if not isinstance(found, Real) or not isfinite(found):
        hint = " Give its open sizes, as in graph.cost.at(batch=8).flops." * isinstance(found, Poly)
        raise WrongType(f"`cost` must give a finite number, not {brief(found)}.{hint}")
    return int(found) if isinstance(found, Integral) else float(found)


def _measure(cost: str | Callable[[Graph], float]) -> Measure:
    if callable(cost):
        return Measure("cost", "", cost)
    if not isinstance(cost, str) or cost not in MEASURES:
        hint = suggest(cost, MEASURES) if isinstance(cost, str) else ""
        raise VizoptError(f"`cost` is {', '.join(map(repr, MEASURES))} or a function, not {brief(cost)}.{hint}")
    return MEASURES[cost]


def _both_ways(choices: Any) -> dict[Rule, str]:
    """With the name of the pass of each."""
    pipeline = pipeline_of(Options(only=() if choices is None else choices))
    if not (rules := pipeline.active):
        raise VizoptError('A search needs rules: your own, or names such as "hoist_common_factor".')
    return {each: pipeline.pass_of(rule).name for rule in rules for each in (rule, *reversed_rules(rule))}

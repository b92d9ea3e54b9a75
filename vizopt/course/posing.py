"""Exercises that need no judge of their own: an equal formula, or a sound rule, within a cost."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from vizopt import errors, ops
from vizopt.builder.building import build, placeholder
from vizopt.builder.tracing import bound, trace
from vizopt.course.answers import expect_form, expect_same_result, expect_sound_rule
from vizopt.course.exercise import Exercise, Mistake, expect
from vizopt.course.samples import samples
from vizopt.errors import VizoptError, counted, expect_count, suggest, unforeseen
from vizopt.formats.files import as_graph
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Term, is_pattern

Hint = str | Callable[[Graph], str]
COSTS = {
    "flops": ("flops", "FLOPs"),
    "bytes": ("bytes_moved", "bytes moved"),
    "peak_bytes": ("peak_bytes", "bytes at its peak"),
}
"""Each one's name in `graph.cost`, and in words."""
KINDS = {name: kind for name, kind in vars(ops).items() if isinstance(kind, Kind)}
EQUAL = "It gave the same on every input that was tried."
SOUND = "The search found no counterexample. That is evidence, and not a proof."


def posed(
    name: str,
    task: Any,
    *,
    equals: Any = None,
    rule_for: Any = None,
    at_most: Mapping[str, int] | None = None,
    hint: Hint = "",
    explanation: str = "",
) -> Exercise:
    """As `teach.exercise` describes it. Raises VizoptError for one that could not be judged, or asks for nothing."""
    for text in (name, task):
        errors.expect(text, str, "An exercise of your own starts with its name and its task, as text")
    errors.expect(hint, str | Callable, "`hint` is a text, or a function from a graph to one")
    errors.expect(explanation, str, "`explanation` is a text")
    if (equals is None) == (rule_for is None):
        raise VizoptError("Give one of `equals`, to ask for a formula, and `rule_for`, to ask for a rule.")
    given = as_graph(rule_for if equals is None else equals)
    if equals is not None:
        _require_samples(given)
    limits = _limits(given, at_most)

    def judge(answer: Any) -> str:
        if equals is None:
            graph, praise = expect_sound_rule(answer, given), "No counterexample was found, but after your rule"
        else:
            graph, praise = _formula(answer, given), "The result is right, but"
            expect_same_result(graph, given)
        if excess := _excess(graph, given, limits):
            advice = hint if isinstance(hint, str) else hint(graph)
            raise Mistake(f"{praise} {excess}. {advice}".strip(), graph.draw(title=False, legend=False))
        return explanation or (SOUND if equals is None else EQUAL)

    return Exercise(name, task, judge, lambda: given)


def _require_samples(given: Graph) -> None:
    for name in given.inputs:
        declared = given.type_of(Ref(name))
        if not declared.is_static or declared.dtype not in dtypes.PLAIN:
            raise VizoptError(f"Answers are tried on numbers of fixed shapes, and `{name}` is {declared}.")
    for name in given.outputs:
        if not samples(given, name):
            raise VizoptError(f"No answer could be checked: numpy finds no finite value for the output `{name}`.")


def _limits(given: Graph, at_most: Mapping[str, int] | None) -> dict[str, int]:
    errors.expect(at_most, Mapping | None, '`at_most` is a dict, such as {"ops": 5}')
    limits = dict(at_most or {"ops": max(given.ops.total() - 1, 0)})
    known = ["ops", *COSTS, *KINDS, *(node.kind.name for node in given.walk())]
    for cost, limit in limits.items():
        if cost not in known:
            advice = suggest(cost, known) or f" It takes ops, {', '.join(COSTS)}, or a kind such as Mul."
            raise VizoptError(f"`at_most` knows no cost {cost!r}.{advice}")
        expect_count(f"at_most[{cost!r}]", limit)
        if cost in COSTS and not _is_countable(given):
            raise VizoptError(f"`at_most` cannot limit {cost}, as a size or the work of an op in the task is unknown.")
    if not _excess(given, given, limits):
        raise VizoptError(f"The task itself is within {limits}, so there is nothing to do. Lower `at_most`.")
    return limits


def _formula(answer: Any, given: Graph) -> Graph:
    if isinstance(answer, Graph):
        return answer
    if isinstance(answer, Term) and not is_pattern(answer):
        return build(answer)
    is_function = callable(answer) and not isinstance(answer, Term)
    expect_form(is_function, f"a formula in the placeholders {', '.join(given.inputs)}, or a function of them", answer)
    try:
        bound(answer, dict.fromkeys(given.inputs))
    except errors.WrongType:
        raise Mistake(f"Your function's arguments must be named as in the task: {', '.join(given.inputs)}.") from None
    types = {name: given.type_of(Ref(name)) for name in given.inputs}
    try:
        return trace(answer, **{name: placeholder(name, each.shape, each.dtype) for name, each in types.items()})
    except VizoptError:
        raise
    except Exception as error:
        raise Mistake(f"Your function raises {unforeseen(error)}.") from error


def _is_countable(graph: Graph) -> bool:
    return not graph.cost.symbols and not graph.cost.uncounted


def _excess(graph: Graph, given: Graph, limits: Mapping[str, int]) -> str:
    """The first limit that the graph passes, in words."""
    kinds = [node.kind for node in graph.walk() if not node.kind.is_source]
    allowed = {*KINDS.values(), *(node.kind for node in given.walk())}
    for cost, limit in limits.items():
        if cost in COSTS:
            expect(_is_countable(graph), "Its cost cannot be counted, as a size or the work of an op is unknown.")
            attribute, words = COSTS[cost]
            amount = getattr(graph.cost, attribute)
            taken = f"{amount:,} {words}"
        else:
            for kind in kinds:
                expect(kind in allowed, f"{kind.name} is an op of your own, which hides others. Write those out.")
            amount = sum(cost in ("ops", kind.name) for kind in kinds)
            taken = counted(amount, "op" if cost == "ops" else f"{cost} op")
            if amount and not limit and cost != "ops":
                return f"{'an' if cost[0] in 'AEIOU' else 'a'} {cost} is left"
        if amount > limit:
            return f"it takes {taken}, where the limit is {limit:,}"
    return ""

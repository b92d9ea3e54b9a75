"""A rule's examples as graphs and runs."""

from collections.abc import Mapping
from typing import Any

from vizopt.builder.building import build, input_of
from vizopt.engine.pattern import substitute, symbols_of
from vizopt.engine.pipeline import Pass, Pipeline
from vizopt.engine.rewriter import Rewriter
from vizopt.engine.rule import Example, Rule
from vizopt.errors import Decline, VizoptError
from vizopt.ir.graph import Graph
from vizopt.ops.core.term import Expr, Term, constant
from vizopt.runs.optimizing import Optimization
from vizopt.runs.options import Options


def graph_of(example: Example) -> Graph:
    """The graph on which the rule is tried."""
    return _built(example.before, example)


def expected_of(example: Example) -> Graph:
    """What the rule alone should make of it."""
    return _built(example.becomes, example)


def run_alone(rule: Rule, graph: Graph, pass_name: str = "example") -> Optimization:
    """Runs one rule until it has nothing to do. Dead nodes stay."""
    return Optimization.of(graph, Pipeline((Pass(pass_name, (rule,)),), frozenset([rule])), Options(only=(rule,)))


def near_misses(rule: Rule, graph: Graph) -> list[tuple[str, Decline]]:
    """Each node at which the rule declines, and why."""
    rewriter = Rewriter(graph, [])
    outcomes = (
        (node.name, outcome) for node in rewriter.workspace.live() for _, outcome in rewriter.attempts([rule], node)
    )
    return [(name, outcome) for name, outcome in outcomes if isinstance(outcome, Decline)]


def _built(terms: Any, example: Example) -> Graph:
    if isinstance(terms, Graph):
        return terms
    if callable(terms) and not isinstance(terms, Term):  # for a graph that takes more than a line, or time to make
        return _built(terms(), example)
    terms = terms if isinstance(terms, tuple) else (terms,)
    inputs = {}
    for name in (name for term in terms for name in symbols_of(term)):
        if isinstance(example.inputs, Mapping) and name not in example.inputs:
            raise VizoptError(f"The example gives no type for {name!r}.")
        inputs[name] = input_of(name, example.inputs[name] if isinstance(example.inputs, Mapping) else example.inputs)
    memo: dict[Term, Expr] = {}
    return build(*(substitute(term, inputs, memo) if isinstance(term, Term) else constant(term) for term in terms))

"""A rule that fires on inputs of unknown rank must hold for any shapes that they turn out to have."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import vizopt
from vizopt import VizoptError
from vizopt.ir.types import Type
from vizopt.ops.core.term import Term
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import graph_of, run_alone

RULES = [rule for each in PASSES for rule in each.rules if rule.numerics != "unsafe"]


def loosened(example):
    """The example's graph with one input, or all, of unknown rank. Also the types that they had, and their names."""
    plain = graph_of(example)
    types = {name: plain.nodes[name].types[0] for name in plain.inputs}
    for count in {1, len(types)}:
        for names in combinations(types, count):
            try:
                yield graph_of(replace(example, inputs=types | {n: Type(types[n].dtype) for n in names})), types, names
            except VizoptError:  # an op of it needs the rank
                continue


def feeds(types, rankless):
    """One of the rankless inputs gets another shape."""
    rng = np.random.default_rng(0)
    shapes = {name: [size if isinstance(size, int) else 2 for size in each.shape or ()] for name, each in types.items()}
    for name in rankless:
        own = shapes[name]
        for shape in ([], [1], own[1:], [1, *own], [2, *own], [1, *own[1:]], [*own[:-1], 1]):
            sizes = shapes | {name: shape}
            yield {key: rng.integers(1, 4, sizes[key]).astype(each.dtype) for key, each in types.items()}


def differences(rule):
    for example in (each for each in rule.examples if isinstance(each.before, Term | tuple)):
        for graph, types, rankless in loosened(example):
            run = run_alone(rule, graph)
            for inputs in feeds(types, rankless) if run.steps else ():
                try:
                    before = graph.evaluate(inputs)
                except VizoptError:
                    continue
                try:
                    after = run.after.evaluate(inputs)
                except VizoptError as error:
                    yield f"{graph} on {[x.shape for x in inputs.values()]}: {error}"
                    continue
                for was, now in zip(before.values(), after.values()):
                    if was.shape != now.shape or not np.allclose(was, now, rtol=1e-3, atol=1e-5, equal_nan=True):
                        yield f"{graph} on {[x.shape for x in inputs.values()]}: {was.shape} became {now.shape}"


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_holds_for_the_shapes_that_an_unknown_rank_allows(rule):
    assert next(differences(rule), None) is None


def test_a_function_that_drops_a_stretching_operand_is_caught():
    x, y = vizopt.symbols("x y")

    @vizopt.rule((x + y) - y)
    def cancel(x):
        return x

    cancel.example((x + y) - y, becomes=x)
    assert next(differences(cancel), None)

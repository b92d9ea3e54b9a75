"""Every rule's examples are its tests, in every dialect."""

import pytest
import runtimes
from graphtools import feed, structure

from vizopt import VizoptError
from vizopt.builder.building import translate
from vizopt.engine.rule import PRUNE
from vizopt.formats.onnx import ONNX
from vizopt.formats.tensorflow import TENSORFLOW
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import expected_of, graph_of, near_misses, run_alone

RULES = [rule for each in PASSES for rule in each.rules if rule is not PRUNE]
NEWEST_OPSET = 23


def cases(fires):
    return [
        pytest.param(rule, example, id=f"{rule.name}-{number}")
        for rule in RULES
        for number, example in enumerate(rule.examples)
        if (example.declines is None) == fires
    ]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_has_an_equation_an_explanation_and_an_example_that_fires(rule):
    assert "->" in rule.equation
    assert rule.explanation
    assert any(example.declines is None for example in rule.examples)


def test_rules_and_passes_have_distinct_names():
    names = [rule.name for rule in RULES] + [each.name for each in PASSES]
    assert sorted(names) == sorted(set(names))


@pytest.mark.parametrize(("rule", "example"), cases(fires=True))
def test_it_becomes(rule, example):
    run = run_alone(rule, graph_of(example))
    assert run.error is None
    assert run.steps, near_misses(rule, run.before)
    assert structure(run.after) == structure(expected_of(example))
    assert all(step.explanation for step in run.steps)


@pytest.mark.parametrize(("rule", "example"), cases(fires=False))
def test_it_declines(rule, example):
    graph = graph_of(example)
    assert not run_alone(rule, graph).steps
    assert example.declines in " | ".join(decline.reason for _, decline in near_misses(rule, graph))


@pytest.mark.parametrize(("rule", "example"), cases(fires=True))
def test_the_real_runtimes_agree(rule, example, tmp_path):
    """A dialect may lack an op of the example, and then has nothing to say. Numpy always has."""
    neutral = graph_of(example)
    inputs = feed(neutral)
    runtimes.assert_same(neutral.evaluate(inputs).values(), run_alone(rule, neutral).after.evaluate(inputs).values())
    for suffix, dialect in (
        (".onnx", ONNX.dialect(NEWEST_OPSET)),
        (".pb", TENSORFLOW.dialect()),
    ):
        try:
            graph = translate(neutral, dialect)
        except VizoptError:
            continue
        run = run_alone(rule, graph)
        assert run.error is None
        paths = [tmp_path / f"{name}{suffix}" for name in ("before", "after")]
        run.before.save(paths[0])
        run.after.save(paths[1])
        runtimes.assert_same(*(runtimes.run(path, graph.outputs, inputs) for path in paths))

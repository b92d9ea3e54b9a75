"""Reading a student's answer, and comparing it with what was asked for."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from reprlib import repr as brief
from typing import Any

import numpy as np

from vizopt.builder.building import build
from vizopt.course.exercise import Mistake, expect
from vizopt.engine.rule import Rule
from vizopt.errors import counted
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref
from vizopt.ops.core.term import Term, is_pattern
from vizopt.runs.optimizing import optimize

TRIALS = 20


def expect_form(is_met: object, form: str, answer: Any) -> None:
    expect(is_met, f"The answer is {form}, not `{brief(answer)}`.")


def is_list_of(kind: Any, answer: Any) -> bool:
    items = answer.tolist() if isinstance(answer, np.ndarray) else answer
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def as_ints(answer: Any, form: str) -> tuple[int, ...]:
    expect_form(is_list_of(Integral, answer), form, answer)
    return tuple(map(int, answer))


def fits(number: Any, dtype: Any) -> bool:
    """Is it finite once rounded to the dtype?"""
    if np.issubdtype(dtype, np.integer):
        return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)
    try:
        with np.errstate(over="ignore"):
            return bool(np.isfinite(dtype(number)))
    except OverflowError:
        return False


def as_graph(answer: Any) -> Graph:
    is_term = isinstance(answer, Term) and not is_pattern(answer)
    expect_form(is_term or isinstance(answer, Graph), "a formula over placeholders, such as `x + 1`", answer)
    graph = build(answer) if is_term else answer
    expect(len(graph.outputs) == 1, f"The answer has one output, and yours has {len(graph.outputs)}.")
    return graph


def shown(array: Any) -> str:
    return " ".join(np.array2string(np.asarray(array), separator=", ", formatter={"all": "{:.4g}".format}).split())


def result(graph: Graph, inputs: Mapping[str, Any]) -> Any:
    (value,) = graph.evaluate({name: inputs[name] for name in graph.inputs}).values()
    return value


def expect_inputs(graph: Graph, given: Graph) -> None:
    for name in graph.inputs:
        expect(name in given.inputs, f"The task has no input `{name}`. Use only {', '.join(given.inputs)}.")
        wanted, found = given.type_of(Ref(name)), graph.type_of(Ref(name))
        expect(wanted == found, f"In the task `{name}` is {wanted}, and yours is {found}. Run the cell that makes it.")


def expect_same_result(graph: Graph, given: Graph) -> None:
    """Small whole numbers come first, since they make a counterexample that can be followed by eye."""
    expect_inputs(graph, given)
    rng = np.random.default_rng(0)
    for trial in range(TRIALS):
        inputs = {}
        for name in given.inputs:
            shape: Any = given.type_of(Ref(name)).shape
            numbers = rng.uniform(-3, 3, shape) if trial > 2 else rng.integers(0 if trial else 1, 5, shape)
            inputs[name] = numbers.astype(np.float32)
        wanted, found = result(given, inputs), result(graph, inputs)
        expect(wanted.shape == found.shape, f"Its shape is {list(found.shape)}, and should be {list(wanted.shape)}.")
        if not np.allclose(found, wanted, rtol=1e-4, atol=1e-4):
            values = ", ".join(f"{name} = {shown(array)}" for name, array in inputs.items())
            raise Mistake(
                f"With {values}, the original gives {shown(wanted)}, and yours gives {shown(found)}.",
                graph.draw(values={name: inputs[name] for name in graph.inputs}, title=False, legend=False),
            )


def expect_sound_rule(answer: Any, given: Graph) -> None:
    """It must make `given` smaller, and the search must find no counterexample, not even for integers."""
    expect_form(isinstance(answer, Rule), "a rule, from `vizopt.rewrite` or `vizopt.rule`", answer)
    run = optimize(given, only=[answer, "prune"])
    expect(not run.error, str(run.error))
    if not any(step.rule is answer for step in run.steps):
        reasons = [each.text for node in given for each in run.why_not(node.name) if each.rule is answer]
        why = f"It declines: {reasons[0]}." if reasons else "Its left side does not match."
        raise Mistake(f"Your rule does not fire on this graph. {why}", given.draw(title=False, legend=False))
    report = answer.check()
    if example := report.counterexample:
        raise Mistake(" ".join([str(example), *report.notes]), example.step.draw(values=example.inputs, title=False))
    expect(report.ok, " ".join([report.summary, *report.notes]))
    expect(run.check().ok, "Your rule changes the result of the graph in the task.")
    before, after = given.ops.total(), run.after.ops.total()
    expect(after < before, f"Your rule is sound, but it turns {counted(before, 'op')} into {after}. Make it fewer.")

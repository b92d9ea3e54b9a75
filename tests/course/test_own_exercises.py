"""Exercises that a teacher poses."""

import numpy as np
import pytest
from onnx_models import parse

import vizopt
from vizopt import VizoptError, build, ops, placeholder, rewrite, teach

a, b, c = (placeholder(name, [3]) for name in "abc")
i, j = (placeholder(name, [3], "int32") for name in "ij")
x, y, z = vizopt.symbols("x y z")
FACTOR = teach.exercise("factor", "Save a Mul.", equals=a * b + a * c, at_most={"Mul": 1}, hint="Look at `a`.")
BOTH = teach.exercise("both", "Share work.", equals=build(p=ops.Exp(a) + b, q=ops.Exp(a) * b))
RULE = teach.exercise("logs", "Save an op.", rule_for=ops.Exp(a) * ops.Exp(b))
OPAQUE = parse("g (float[3] a) => (float[3] y) { y = com.example.Mystery(a) }")


def equal(formula, answer):
    """With an op to spare, so that only the values count."""
    limits = {"Identity": 0}
    return teach.exercise("equal", "Write it otherwise.", equals=ops.Identity(formula), at_most=limits).check(answer)


@pytest.mark.parametrize("answer", [a * (b + c), build(any_name=(c + b) * a), lambda a, b, c: np.add(b, c) * a])
def test_a_formula_a_graph_and_a_function_are_answers(answer):
    assert FACTOR.check(answer)


def test_a_function_may_take_its_arguments_by_position():
    assert FACTOR.check(lambda a, b, /, c: a * (b + c))


def test_it_shows_its_task_its_graph_and_its_words():
    assert "Save a Mul." in FACTOR._repr_html_() and FACTOR.given.ops == {"Mul": 2, "Add": 1}
    assert FACTOR.check(a * b + c * a).text.endswith("it takes 2 Mul ops, where the limit is 1. Look at `a`.")
    assert teach.exercise("e", "Do.", equals=a * 1 + a, explanation="Well done.").check(a + a).text == "Well done."


@pytest.mark.parametrize(
    ("exercise", "answer", "words"),
    [
        (FACTOR, placeholder("A", [3]) * (b + c), "no input `A`"),
        (FACTOR, placeholder("a", [1]) * (b + c), "yours is f32[1]"),
        (FACTOR, b * (a + c), "the original gives"),
        (FACTOR, lambda a, b, d: a * (b + d), "named as in the task: a, b, c"),
        (FACTOR, x * (y + z), "a formula in the placeholders a, b, c"),
        (BOTH, lambda a, b: {"p": (e := np.exp(a)) + b, "r": e * b}, "outputs p, q, and yours has p, r"),
        (BOTH, lambda a, b: {"q": (e := np.exp(a)) + b, "p": e * b}, "for `p`"),
        (BOTH, ops.Exp(a) + b, "outputs p, q"),
        (RULE, rewrite("prune", ops.Exp(x) * ops.Exp(y), ops.Exp(x + y)), "Rename one"),
        (RULE, "merge_exps", "a rule, from"),
    ],
)
def test_a_misnamed_answer_fails(exercise, answer, words):
    feedback = exercise.check(answer)
    assert not feedback and words in feedback.text


@pytest.mark.parametrize("exercise", [FACTOR, BOTH, RULE], ids=repr)
def test_an_empty_answer_fails(exercise):
    @vizopt.rule(ops.Mul)
    def idle(product):
        return None

    for answer in (..., None, "", [], {}, a[:0], lambda a, b, c=0: None, lambda a, b, c=0: {}, idle):
        assert not exercise.check(answer), answer


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (vizopt.load(OPAQUE), "cannot be checked"),
        (ops.Sqrt(-abs(a) - 1), "yours gives [nan, nan, nan]"),
        (a / 0, "yours gives [inf"),
        (lambda a, b, c: a * sum_of(b, c), "NameError"),  # noqa: F821
        (ops.Cast(a * (b + c), to="float64"), "dtype is float64"),
    ],
)
def test_an_uncheckable_formula_fails(answer, words):
    feedback = FACTOR.check(answer)
    assert not feedback and words in feedback.text


def test_an_op_of_one_s_own_may_save_bytes_but_not_hide_ops():
    whole = vizopt.op("Whole", lambda a, b, c: a * b + a * c)(a, b, c)
    assert not (feedback := FACTOR.check(whole)) and "Whole is an op of your own" in feedback.text
    assert teach.exercise("fuse", "Move less.", equals=a * b + a * c, at_most={"bytes": 48}).check(whole)


def test_an_uncheckable_rule_fails():
    @vizopt.rule(ops.Exp(x) * ops.Exp(y))
    def only_here(root, x, y):
        vizopt.require(x.name == "a" and root.name == "product", "it is another graph")
        return ops.Exp(x + y)

    @vizopt.rule(ops.Mul)
    def raising(product):
        raise KeyError("oops")

    exercise = teach.exercise("logs", "Save an op.", rule_for=build(product=ops.Exp(a) * ops.Exp(b)))
    assert "could not be checked" in exercise.check(only_here).text
    assert not exercise.check(raising) and "oops" in exercise.check(raising).text


def test_a_rule_must_be_sound_fire_and_pay():
    assert RULE.check(rewrite("r", ops.Exp(x) * ops.Exp(y), ops.Exp(x + y)))
    for after, words in ((ops.Exp(x * y), "With x ="), (ops.Exp(x) / ops.Exp(-y), "it takes 4 ops")):
        feedback = RULE.check(rewrite("r", ops.Exp(x) * ops.Exp(y), after))
        assert not feedback and words in feedback.text
    assert not RULE.check(rewrite("r", ops.Exp(x) * ops.Exp(y), ops.Exp(x), numerics="unsafe"))


half = placeholder("h", [4], "float16")
ALIKE = [
    (ops.Log(a) + ops.Log(b), ops.Log(a * b)),
    (ops.Softplus(a), ops.Log(1 + ops.Exp(a))),
    (ops.Sin(a * b + a * c), ops.Sin(a * (b + c))),
    ((a + b) * (a - b), a * a - b * b),
    (ops.Tanh(a), 2 * ops.Sigmoid(2 * a) - 1),
    (ops.Softmax(a), ops.Exp(a) / ops.ReduceSum(ops.Exp(a), axes=[0])),
    ((a - b) * (a - b) * (a - b), a * a * a - 3 * a * a * b + 3 * a * b * b - b * b * b),
    (half * 3 + half, half * 4),
    (i * j + i, i * (j + 1)),
    (i / j * 1, i / j),
]
UNLIKE = [
    (ops.Relu(a), ops.Minimum(ops.Relu(a), 6)),
    (ops.Minimum(a, 200), a + 0),
    (a * 1e-8, a * 0),
    (a * 1.001, a + 0),
    (ops.Log(a * b), ops.Log(a) + ops.Log(b)),
    (a > b, a >= b),
    (i / 2 + j / 2, (i + j) / 2),
]


@pytest.mark.parametrize(("formula", "answer"), ALIKE, ids=repr)
def test_rounding_overflow_and_a_wider_domain_are_forgiven(formula, answer):
    assert (feedback := equal(formula, answer)), feedback


@pytest.mark.parametrize(("formula", "answer"), UNLIKE, ids=repr)
def test_a_small_or_distant_difference_is_found(formula, answer):
    assert "the original gives" in equal(formula, answer).text


@pytest.mark.parametrize("cost", ["flops", "bytes", "peak_bytes"])
def test_each_cost_is_a_limit(cost):
    u, v = placeholder("u", [8, 1]), placeholder("v", [1, 8])
    good, figure = u @ (v @ u), {"bytes": "bytes_moved"}.get(cost, cost)
    limit = getattr(build(good).cost, figure)
    assert teach.exercise("e", "Do.", equals=u @ v @ u, at_most={cost: limit}).check(good)
    assert "the limit is" in teach.exercise("e", "Do.", equals=u @ v @ u, at_most={cost: limit - 1}).check(good).text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give one of"),
        ({"equals": -a, "rule_for": -a}, "Give one of"),
        ({"equals": -a, "task": None}, "its name and its task"),
        ({"equals": -a, "at_most": 3}, "is a dict"),
        ({"equals": -a, "at_most": {"flop": 1}}, "Did you mean 'flops'"),
        ({"equals": -a, "at_most": {"transpose": 0}}, "Did you mean 'Transpose'"),
        ({"equals": -a, "at_most": {"ops": -1}}, "0 or more"),
        ({"equals": -a, "at_most": {"ops": 1}}, "nothing to do"),
        ({"equals": -a, "hint": 3}, "`hint` is a text"),
        ({"equals": -placeholder("n", ["batch"])}, "fixed shapes"),
        ({"equals": ops.Sqrt(-abs(a) - 1)}, "No answer could be checked"),
        ({"equals": -a[:0]}, "No answer could be checked"),
        ({"equals": OPAQUE}, "No answer could be checked"),
        ({"equals": x + 1}, "built from placeholders"),
        ({"rule_for": -placeholder("n", ["batch"]), "at_most": {"flops": 0}}, "cannot limit flops"),
    ],
)
def test_a_teachers_mistake_is_explained_at_once(arguments, message):
    with pytest.raises(VizoptError, match=message):
        teach.exercise("mine", **{"task": "Do.", **arguments})


def test_an_answer_that_differs_only_at_halves_fails():
    assert not equal(ops.Floor(a + 0.5), ops.Round(a))
    assert equal(ops.Floor(a + 0.5), -ops.Ceil(-0.5 - a))


@pytest.mark.parametrize(
    ("formula", "answer"),
    [
        ((a + b) * (a + b) - a * a - 2 * a * b - b * b, a * 0),
        (ops.Sin(a) * ops.Sin(a) + ops.Cos(a) * ops.Cos(a) - 1, a * 0),
        ((a - a.mean()).sum(), a.sum() * 0),
        (ops.Atanh(ops.Tanh(a)), a * 1),
    ],
)
def test_the_rounding_of_the_task_is_not_held_against_an_answer(formula, answer):
    assert equal(formula, answer)
    assert not equal(formula, answer + 0.001)


@pytest.mark.parametrize("size", [8, 64])
def test_booleans_are_tried_all_true_and_all_false_too(size):
    p, q = (placeholder(name, [size], "bool") for name in "pq")
    assert equal(~ops.ReduceAny(~p), ops.ReduceAll(p))
    assert not equal(~ops.ReduceAny(~p), ops.ReduceAll(~p))
    assert not equal(ops.ReduceAny(p) | ops.ReduceAny(q), ops.ReduceAny(p))
    assert not equal(ops.ReduceAll(p) & ops.ReduceAll(q), ops.ReduceAll(p))

"""`rule.check()` needs no graph."""

import numpy as np
import pytest

from vizopt import VizoptError, ops, require, rewrite, rule, symbols
from vizopt.check.rules import numbers
from vizopt.engine.rule import PRUNE
from vizopt.ops import Concat, Conv, Equal, Exp, Log, Relu, Sqrt, Transpose, Where
from vizopt.ops.core.term import Term
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import graph_of

x, y, z, a, b, p = symbols("x y z a b p")
c = symbols("c", constant=True)
LIMIT = 41.5


@pytest.mark.parametrize(
    "builtin", [rule for each in PASSES for rule in each.rules if rule is not PRUNE], ids=lambda rule: rule.name
)
def test_a_built_in_rule_keeps_its_declared_class(builtin):
    report = builtin.check(trials=100)
    assert report.ok, str(report)
    assert builtin.numerics == "unsafe" or report.counterexample is None, str(report)
    assert not any(note.startswith("Example") for note in report.notes), str(report)


@pytest.mark.parametrize(
    ("before", "after", "observed"),
    [
        (ops.Neg(-x), x, "exact"),
        (~~x, x, "exact"),
        (x * a + x * b, x * (a + b), "rounding"),
        (Exp(a) * Exp(b), Exp(a + b), "rounding"),
        ((x + a) + b, x + (a + b), "rounding"),
        (x * 0, 0, "unsafe"),
        (~(a < b), a >= b, "unsafe"),
        (Exp(Log(x)), x, "unsafe"),
        ((1 - x) + 1e-8, (1 + 1e-8) - x, "unsafe"),
        (x / a + x / b, x / (a + b), "wrong"),
        (a <= b, a < b, "wrong"),
        (a @ b, b @ a, "wrong"),
        (~(a & b), ~a & ~b, "wrong"),
        (Transpose(Transpose(x, perm=p), perm=p), x, "wrong"),
    ],
    ids=str,
)
def test_it_reports_the_class_that_it_observed(before, after, observed):
    report = rewrite("mine", before, after).check(trials=200)
    assert report.observed == observed
    assert report.ok == (observed in ("exact", "rounding"))
    assert report.ok or report.counterexample is not None


def test_ok_goes_by_the_declared_class():
    assert rewrite("mine", x * 0, 0, numerics="unsafe").check(trials=50).ok
    assert not rewrite("mine", x / 3, x * (1 / 3), numerics="exact").check(trials=50).ok
    assert not rewrite("mine", x + 1, x, numerics="unsafe").check(trials=50).ok


def test_it_never_says_proved():
    report = rewrite("mine", ops.Neg(-x), x).check(trials=40)
    assert f"no counterexample in {report.trials} trials" in str(report) and 40 <= report.trials < 45
    assert "prove" not in str(report)


def test_a_counterexample_can_be_verified_by_hand():
    example = rewrite("mine", x / a + x / b, x / (a + b)).check().counterexample
    assert {name: array.tolist() for name, array in example.inputs.items()} == {"x": 1, "a": 1, "b": 1}
    assert (example.before, example.after) == (2, 0.5)
    assert list(example.step.before.evaluate(example.inputs).values()) == [2]
    assert list(example.step.after.evaluate(example.inputs).values()) == [0.5]


def test_it_shows_itself_with_the_values_on_the_nodes():
    report = rewrite("mine", x / a + x / b, x / (a + b)).check()
    drawn, _ = report.counterexample.step.draw(values=report.counterexample.inputs)._repr_mimebundle_()
    assert ">0.5<" in drawn["image/svg+xml"] and drawn["image/png"] in report._repr_mimebundle_()["text/html"]


def test_it_says_when_only_integers_fail():
    report = rewrite("mine", a / x + b / x, (a + b) / x).check()
    assert report.ok
    assert "fails for integers only" in str(report)
    assert report.counterexample.before.dtype == np.int32
    guarded = rewrite("mine", a / x + b / x, (a + b) / x, when=lambda x: x.is_float)
    assert guarded.check().counterexample is None


def test_it_says_when_only_special_values_fail():
    report = rewrite("mine", x - x, 0).check(trials=50)
    assert "only where an input or a result is NaN" in str(report)
    assert np.isnan(report.counterexample.before)


def test_it_says_when_the_shape_would_change():
    assert "can change the dtype or shape" in str(rewrite("mine", (x + a) - a, x).check())


def test_a_function_without_examples_is_tried_on_grown_graphs():
    @rule(ops.Add)
    def common_numerator(total):
        left, right = total.args[:2]
        if left.kind is not ops.Div or right.kind is not ops.Div or len(total.args) > 2:
            return None
        require(left.args[0] == right.args[0], "the numerators differ")
        return left.args[0] / (left.args[1] + right.args[1])

    @rule(Relu, numerics="exact")
    def once_is_enough(outer):
        return outer.args[0] if outer.args[0].kind is Relu else None

    assert common_numerator.check().observed == "wrong"
    assert once_is_enough.check(trials=100).ok


def test_a_rule_that_never_fires_is_not_ok():
    @rule(Sqrt)
    def shy(root):
        require(False, "it is too shy")

    report = shy.check()
    assert (report.ok, report.observed, report.trials) == (False, None, 0)
    assert report.summary.startswith("shy could not be checked") and "too shy" in str(report)


def test_a_rule_that_raises_or_loops_is_named():
    @rule(Sqrt)
    def clumsy(root):
        return root.args[1]

    report = clumsy.check()
    assert not report.ok and report.summary.startswith("clumsy is broken")
    assert "'clumsy' raised IndexError" in str(report)
    assert "looks like a loop" in str(rewrite("swap", a + b, b + a).check(trials=8))


def test_the_number_of_trials_must_make_sense():
    with pytest.raises(VizoptError, match="trials"):
        rewrite("mine", x + 0, x).check(trials=0)


# The rule's own numbers


@pytest.mark.parametrize(
    ("before", "after", "refutes"),
    [
        (Where(Equal(x, 37), y, x), x, lambda x: x == 37),
        (Where(Equal(x, 0.37), y + 1, x), x, lambda x: x == x.dtype.type(0.37)),
        (Where(Equal(-x, 37), y, x), x, lambda x: x == -37),
        (Where(Equal(x + 5, 37), y, x), x, lambda x: x == 32),
        (Where(Equal(x, 37) & Equal(y, 91), y, x), x, lambda x: x == 37),
        (Where((x > 37) & (x < 38), y, x), x, lambda x: (x > 37) & (x < 38)),
        (x > 37, x >= 37, lambda x: x == 37),
        (x > 0.37, x >= 0.37, lambda x: x == x.dtype.type(0.37)),
        (x > 37, x > 38, lambda x: (x > 37) & (x <= 38)),
        (ops.Minimum(x, 1e9), x, lambda x: x > 1e9),
        (ops.Clip(x, low=0, high=50_000), Relu(x), lambda x: x > 50_000),
    ],
    ids=lambda part: str(part) if isinstance(part, Term) else "",
)
def test_it_tries_the_numbers_of_a_pattern_as_inputs(before, after, refutes):
    report = rewrite("mine", before, after).check()
    assert (report.ok, report.observed) == (False, "wrong")
    assert refutes(report.counterexample.inputs["x"]).any()


def test_a_threshold_that_is_off_by_one_is_told_from_a_right_one():
    def for_integers(threshold):
        return rewrite("mine", x > 37, x >= threshold, when=lambda x: x.is_integer).check(trials=100)

    assert [for_integers(threshold).ok for threshold in (37, 38, 39)] == [False, True, False]

    def from_constant(least):
        shifted = ops.Maximum(x, c) - 37
        return rewrite("mine", Relu(shifted), shifted, when=lambda c: (c.value >= least).all()).check(trials=150)

    assert [from_constant(least).ok for least in (36, 37)] == [False, True]


def test_rounding_may_still_tip_a_comparison():
    assert rewrite("mine", x / 3 > 0.7, x * (1 / 3) > 0.7, when=lambda x: x.is_float).check().ok


def is_limit(value):
    return value.is_all(LIMIT)


@pytest.mark.parametrize(
    ("when", "number"),
    [
        (lambda c: c.is_all(1) or c.is_all(37), "37"),
        (lambda c: c.is_all(1) or is_limit(c), "41.5"),
        (lambda c: any(map(c.is_all, (1, 91))), "91"),
    ],
)
def test_it_tries_the_numbers_of_a_rule_s_code_as_constants(when, number):
    assert f"x * {number} becomes x" in str(rewrite("mine", x * c, x, when=when).check().counterexample)


def test_it_tries_them_as_parameters():
    leaky = rewrite("mine", ops.LeakyRelu(x, ...), Relu(x), when=lambda root: root.alpha in (0, 0.37))
    assert "alpha=0.37" in str(leaky.check().counterexample)


def test_a_rule_s_numbers_are_those_of_its_pattern_its_code_and_its_examples():
    mine = rewrite("mine", ops.LeakyRelu(x * 5, alpha=0.5), x * 7, when=lambda x: x.rank < 9)
    mine.example(ops.LeakyRelu(x * 5, alpha=0.5) + 11)
    assert set(numbers.of_rule(mine, map(graph_of, mine.examples))) == {5, 0.5, 7, 9, 11}


@pytest.mark.parametrize(("before", "after"), [(Relu(x) * 1e-20, abs(x) * 1e-20), (Relu(x), ops.Maximum(x, 1e-11))])
def test_a_zero_that_becomes_a_tiny_number_is_not_merely_unsafe(before, after):
    assert rewrite("mine", before, after, numerics="unsafe").check().observed == "wrong"


# Products and convolutions


def are_matrices(x, y, z=None):
    return all(operand is None or operand.rank == 2 for operand in (x, y, z))


def are_alike(a, b):
    return a.shape == b.shape


@pytest.mark.parametrize(
    ("before", "after", "when"),
    [
        ((x @ y) @ z, x @ (y @ z), are_matrices),
        (x @ y + x @ z, x @ (y + z), are_matrices),
        ((x @ y).T, y.T @ x.T, are_matrices),
        (y.T @ x.T, (x @ y).T, are_matrices),
        (Concat(x @ y, x @ z, axis=1), x @ Concat(y, z, axis=1), are_matrices),
        ((x @ y, x @ z), ops.Split(x @ Concat(y, z, axis=1), axis=1, count=2), are_matrices),
        (Conv(x, a) + Conv(x, b), Conv(x, a + b), are_alike),
        (Conv(x, a, ...) + Conv(x, b, ...), Conv(x, a + b, ...), are_alike),
        (Conv(Conv(-x, a), b), -Conv(Conv(x, a), b), None),
        (Conv(-x, a, groups=2), -Conv(x, a, groups=2), None),
        (Conv(-x, a, b, strides=[2]), Conv(x, -a, b, strides=[2]), None),
    ],
    ids=lambda part: str(part) if isinstance(part, Term | tuple) else "",
)
def test_it_finds_shapes_for_a_right_rule_of_layers(before, after, when):
    shapes = []

    def noting(root):
        roots = root if isinstance(root, tuple) else (root,)
        shapes.append(roots[0].shape)
        return True

    conditions = {"it does not hold": when} if when else {}
    report = rewrite("mine", before, after, when={**conditions, "never": noting}).check(trials=150)
    assert report.ok and report.trials >= 150 and not report.counterexample, str(report)
    assert len({shape for shape in shapes if len(set(shape) - {1}) > 1}) >= 3


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (x @ y, y @ x),
        ((x @ y).T, x.T @ y.T),
        (Conv(Relu(x), a), Relu(Conv(x, a))),
        (Conv(Concat(x, y, axis=1), a), Conv(Concat(y, x, axis=1), a)),
    ],
    ids=str,
)
def test_it_refutes_a_wrong_rule_of_layers(before, after):
    assert rewrite("mine", before, after).check().summary == "mine is wrong: it changes the result."


@pytest.mark.parametrize(
    ("before", "after"), [((x @ y) @ z, x @ (y @ z)), (x @ y + x @ z, x @ (y + z)), ((x @ y).T, y.T @ x.T)], ids=str
)
def test_a_law_of_matrices_does_not_hold_for_vectors_and_batches(before, after):
    report = rewrite("mine", before, after).check()
    assert not report.ok and "though it held for matrices" in report.summary
    example = report.counterexample
    results = [graph.evaluate(example.inputs)["out"] for graph in (example.step.before, example.step.after)]
    assert not np.allclose(*results)


# Examples


@pytest.mark.parametrize(
    ("before", "becomes", "note"),
    [
        (Relu(ops.Neg(-x)), Relu(x), None),
        (ops.Neg(-x), x, None),
        (ops.Neg(-x) + y, y + x, None),
        (ops.Neg(-x) * (1 / 3), x * 0.3333, None),
        (ops.Neg(-x), None, None),
        (Relu(ops.Neg(-x)), Exp(x), "Example 1 becomes Relu(x), and not Exp(x) as it says."),
        (ops.Neg(-x) - y, y - x, "Example 1 becomes x - y, and not y - x as it says."),
        (ops.Neg(-x) * 2, x * 3, "Example 1 becomes x * 2, and not x * 3 as it says."),
        (ops.Softmax(ops.Neg(-x), axis=0), ops.Softmax(x), "Example 1 becomes Softmax(x, axis=0), and not Softmax("),
        (ops.Neg(-x), (x, -x), "Example 1 becomes x, and not x, -x as it says."),
        (ops.Neg(-x), x @ x, "Example 1 cannot become what it says. MatMul"),
    ],
    ids=str,
)
def test_an_example_is_held_to_what_it_becomes(before, becomes, note):
    mine = rewrite("mine", ops.Neg(-x), x)
    mine.example(before, becomes=becomes)
    report = mine.check(trials=4)
    assert report.ok
    assert [each[: len(note or "")] for each in report.notes] == ([note] if note else [])
    assert ("passed" in report.summary) == (note is None)


def test_a_number_stands_for_a_constant_that_an_example_becomes():
    zero = rewrite("zero", x - x, 0, numerics="unsafe")
    zero.example(x - x, becomes=0)
    zero.example(x - x, becomes=1)
    assert [note[:9] for note in zero.check(trials=4).notes if note.startswith("Example")] == ["Example 2"]


# The verdict


@pytest.mark.parametrize(
    ("mine", "ok", "verdict"),
    [
        (rewrite("r", ops.Neg(-x), x, numerics="exact"), True, "r passed: no counterexample"),
        (rewrite("r", x * 0, 0, numerics="unsafe"), True, "r is unsafe, as declared"),
        (rewrite("r", a / x + b / x, (a + b) / x), True, "r kept its promise on floats, but not on integers"),
        (rewrite("r", a + b, b + a), True, "r can loop for ever"),
        (rewrite("r", x * 0, 0), False, "r promises too much"),
        (rewrite("r", x / 3, x * (1 / 3), numerics="exact"), False, "r promises too much"),
        (rewrite("r", x + 1, x, numerics="unsafe"), False, "r is wrong"),
        (rewrite("r", ops.Neg(-x), x, when=lambda x: x.shape[1] != 0), False, "r can stop the run with an error"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_it_gives_one_verdict(mine, ok, verdict):
    report = mine.check(trials=200)
    assert report.ok == ok and str(report).startswith(verdict)
    assert verdict in report._repr_mimebundle_()["text/html"]
    assert "passed" not in report.summary or not report.counterexample


def test_another_way_of_rounding_halves_is_no_rounding_error():
    report = rewrite("mine", ops.Round(x), ops.Floor(x + 0.5), when=lambda x: x.is_float).check()
    assert report.observed == "wrong" and abs(report.counterexample.inputs["x"]) % 1 == 0.5

"""`rule.check()` needs no graph."""

import numpy as np
import pytest

from vizopt import VizoptError, ops, require, rewrite, rule, symbols
from vizopt.engine.rule import PRUNE
from vizopt.ops import Exp, Log, Relu, Sqrt, Transpose
from vizopt.rules.passes import PASSES

x, a, b, p = symbols("x a b p")


@pytest.mark.parametrize(
    "builtin", [rule for each in PASSES for rule in each.rules if rule is not PRUNE], ids=lambda rule: rule.name
)
def test_a_built_in_rule_keeps_its_declared_class(builtin):
    report = builtin.check(trials=100)
    assert report.ok, str(report)
    assert builtin.numerics == "unsafe" or report.counterexample is None, str(report)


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
    assert "no counterexample in 40 trials" in str(report)
    assert "prove" not in str(report)


def test_a_counterexample_can_be_verified_by_hand():
    example = rewrite("mine", x / a + x / b, x / (a + b)).check().counterexample
    assert {name: array.tolist() for name, array in example.inputs.items()} == {"x": 1, "a": 1, "b": 1}
    assert (example.before, example.after) == (2, 0.5)
    assert list(example.step.before.evaluate(example.inputs).values()) == [2]
    assert list(example.step.after.evaluate(example.inputs).values()) == [0.5]


def test_it_shows_itself_with_the_values_on_the_nodes():
    html = rewrite("mine", x / a + x / b, x / (a + b)).check()._repr_mimebundle_()["text/html"]
    assert "0.5" in html[html.index("<svg") :]


def test_it_says_when_only_integers_fail():
    report = rewrite("mine", a / x + b / x, (a + b) / x).check()
    assert report.ok
    assert "fails for integers only" in str(report)
    assert report.counterexample.before.dtype == np.int32
    guarded = rewrite("mine", a / x + b / x, (a + b) / x, when=lambda x: x.is_float)
    assert guarded.check().counterexample is None


def test_it_says_when_only_special_values_fail():
    report = rewrite("mine", x - x, 0).check(trials=50)
    assert "only for special values" in str(report)
    assert np.isnan(report.counterexample.before)


def test_it_says_when_the_shape_would_change():
    assert "can change the type" in str(rewrite("mine", (x + a) - a, x).check())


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
    assert "too shy" in str(report)


def test_a_rule_that_raises_or_loops_is_named():
    @rule(Sqrt)
    def clumsy(root):
        return root.args[1]

    assert not clumsy.check().ok
    assert "'clumsy' raised IndexError" in str(clumsy.check())
    assert "looks like a loop" in str(rewrite("swap", a + b, b + a).check(trials=8))


def test_the_number_of_trials_must_make_sense():
    with pytest.raises(VizoptError, match="trials"):
        rewrite("mine", x + 0, x).check(trials=0)

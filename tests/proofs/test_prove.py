"""`rule.prove()` on users' rules. Above all, nothing false is ever proved."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from wrong_rules import WRONG

import vizopt
from vizopt import VizoptError, ops, rewrite, teach
from vizopt.check.proofs import solvers
from vizopt.check.proofs.proving import solved
from vizopt.engine.rule import Example
from vizopt.ops import Equal, Exp, Log, Relu, Sqrt, Square, Where
from vizopt.worker import Worker

x, y, z, xs = vizopt.symbols("x y z xs")
c = vizopt.symbols("c", constant=True)
FLOATS, INTEGERS = (lambda x: x.is_float), (lambda x: x.is_integer)
PATIENT = 300
"""Seconds, so that a busy machine changes no verdict."""


def exact(before, after, when=None):
    return rewrite("r", before, after, when=when, numerics="exact")


def rounding(before, after, when=None):
    return rewrite("r", before, after, when=when)


def with_example(rule, term, **options):
    rule.example(term, **options)
    return rule


def named(rule):
    return f"{rule.equation} ({rule.numerics})"


def assert_replays(found):
    results = [list(graph.evaluate(dict(found.inputs)).values()) for graph in (found.step.before, found.step.after)]
    with pytest.raises(AssertionError):
        np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    "rule",
    [
        exact(Where(Equal(x, 37), y, x), x),
        rounding(x / y + x / z, x / (y + z)),
        exact((x + y) + z, x + (y + z)),
        rounding(y / x + z / x, (y + z) / x, INTEGERS),
        rounding((x @ y).T, x.T @ y.T),
        exact(x / c, x * (1 / c), FLOATS),
        exact((x * 2) / 2, x, FLOATS),  # overflow
        exact((x + y) / 2, x / 2 + y / 2, FLOATS),  # subnormals
        exact(abs(x) >= 0, True, INTEGERS),  # wrapping around
        exact(x / 0, x * np.inf, FLOATS),  # the 0 also matches -0
        exact(1 / (x + 0), 1 / x, FLOATS),  # -0 + 0 is 0
        exact(x + 2049 > x + 2048, x + 1 > x, lambda x: x.dtype == "float16"),
        rounding((x / 2.0) * 2.0, x),  # the 2.0 also matches an integer
        rounding(x * 0, 0),  # true of the reals, but it hides a NaN
        rounding(Square(Sqrt(x)), x),
        rounding(Exp(Log(x)), x),
        exact(ops.Add(x, y, *xs), x + y, INTEGERS),  # right if there are only two terms
        rewrite("r", {-(-x): x, abs(-x): x}, numerics="exact"),  # only its second case is wrong
        with_example(exact(abs(x), x), abs(Relu(x))),  # its example is right
        with_example(exact(x / y, x // y), x / y, inputs="uint8"),
    ],
    ids=named,
)
def test_the_solver_refutes_it_with_values_that_numpy_confirms(rule):
    proof = solved(rule, PATIENT)
    assert proof.status == "refuted" and not proof
    assert_replays(proof.counterexample)


@pytest.mark.parametrize("name", WRONG)
def test_no_wrong_rule_is_proved_and_the_solver_refutes_nearly_all(name):
    rule, terms = WRONG[name]
    proof = solved(replace(rule, examples=(Example(vizopt.build(*terms)),)), PATIENT)
    beyond_it = {"cast_through_half", "twin_draws"}
    assert proof.status == ("unknown" if name in beyond_it else "refuted")


@pytest.mark.parametrize("name", [name for name, (rule, _) in WRONG.items() if rule.cases])
def test_no_wrong_equation_is_proved_without_its_example(name):
    assert not WRONG[name][0].prove(seconds=PATIENT)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (exact(x + x, x * 2), ["for every shape, for IEEE floats and integers", "float64", "a zero's sign"]),
        (exact(x / 2, x * 0.5, FLOATS), ["for every shape, for IEEE floats."]),
        (exact((x + y) - y, x, INTEGERS), ["for every shape, for integers.", "does not cover float32"]),
        (exact(~(x & y), ~x | ~y), ["for every shape, for booleans."]),
        (exact(ops.Cosh(-x), ops.Cosh(x)), ["uninterpreted", "Cosh (even)"]),
        (exact(ops.Add(0, x, *xs), ops.Add(x, *xs), INTEGERS), ["up to 2 operands"]),
        (rounding(Exp(x) * Exp(y), Exp(x + y)), ["for the reals.", "Exp (positive", "overflow"]),
        (rounding(x / 3, x * (1 / 3), FLOATS), ["stands for 1/3"]),
        (rounding(x / z - y / z, (x - y) / z, FLOATS), ["does not divide by zero"]),
        (exact((x * 0) / y, x * 0, INTEGERS), ["no integer is divided by zero"]),
        (
            rounding((x @ y) @ z, x @ (y @ z), lambda x, y, z: x.rank == y.rank == z.rank == 2),
            ["only on samples of its pattern, for the reals", "x of f32[", "Other shapes"],
        ),
        (
            with_example(exact(abs(x), x, lambda x: x.kind is Relu), abs(Relu(x))),
            ["only on its examples", "without its conditions"],
        ),
        (with_example(exact(x.T.T, x), x.T.T, inputs=["batch", 3]), ["only on its examples", "x of f32[2, 3]"]),
    ],
    ids=lambda value: named(value) if isinstance(value, vizopt.Rule) else "",
)
def test_a_proof_says_what_it_covers(rule, words):
    proof = solved(rule, PATIENT)
    assert proof and proof.status == "proved" and proof.counterexample is None
    assert [word for word in words if word not in str(proof)] == []


@vizopt.rule(ops.Neg)
def raising(negation):
    raise KeyError("oops")


@vizopt.rule(ops.Neg)
def without_examples(negation):
    return negation.args[0].args[0] if negation.args[0].kind is ops.Neg else None


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (exact(-(-x), x, lambda x: False), "fired on no graph"),
        (rounding(ops.Add(x * y, x * z, ...), x * ops.Add(y, z, ...)), "may not broadcast"),
        (exact(x * 1, ops.CheckNumerics(x), FLOATS), "side effect"),
        (without_examples, "fired on no graph"),
        (with_example(raising, -x), "error"),
        (with_example(exact(x.T.T, x), x.T.T, inputs=[0, 3]), "empty"),
        (exact(x / (y - y), x, INTEGERS), "never has a value"),
        (rounding(x * 1, x * x / x, FLOATS), "does not confirm"),  # the right side divides by zero
        (rounding(Where(Equal(x, 0), 5, 1 / x), 1 / x, FLOATS), "does not confirm"),  # the left side does not
        (rounding(x * (ops.Sin(x) ** 2 + ops.Cos(x) ** 2), x), "too little of Cos and Sin"),
        (with_example(exact(x.T.T, x), x.T.T, inputs=[1000, 1000]), "too large"),
        (with_example(exact(x.T.T, x), x.T.T, inputs="complex64"), "no complex64"),
    ],
    ids=lambda value: value if isinstance(value, str) else named(value),
)
def test_unknown_gives_its_reason_and_passes_for_neither_verdict(rule, reason):
    proof = solved(rule, PATIENT)
    assert proof.status == proof.standing == "unknown" and not proof and proof.counterexample is None
    assert reason in str(proof) and "is proved" not in str(proof) and "is refuted" not in str(proof)


def test_a_right_side_that_may_divide_an_integer_by_zero_is_refuted():
    assert solved(exact(x * 0, 0 / x, INTEGERS), PATIENT).counterexample.inputs["x"] == 0


def test_an_op_after_the_rewrite_neither_hides_a_fault_nor_makes_one():
    @vizopt.rule(ops.Neg, numerics="exact")
    def drop_sign(negation):
        return negation.args[0]

    @vizopt.rule(ops.Add, numerics="exact")
    def drop_zero(total):
        return total.args[0] if total.args[1].is_all(0) else None

    assert solved(with_example(drop_sign, abs(-x)), PATIENT).status == "refuted"
    assert solved(with_example(drop_zero, 1 / (x + 0)), PATIENT).status == "proved"


def test_a_rule_that_is_right_only_on_its_examples_is_refuted_by_the_tests():
    rule = with_example(rounding((x @ y).T, x.T @ y.T), (x @ y).T, inputs=[1, 1])
    assert solved(rule, PATIENT).standing == "proved only on its examples, for the reals"
    proof = rule.prove(seconds=PATIENT)
    assert proof.status == "refuted" and "check()" in str(proof)
    assert_replays(proof.counterexample)


def test_a_proof_passes_on_what_else_the_tests_notice():
    proof = exact(x & y, y & x).prove(seconds=PATIENT)
    assert proof and "loop" in str(proof)


def test_an_op_of_ones_own_is_proved_through_its_body():
    DenseRelu = vizopt.op("DenseRelu", lambda x, w, b: Relu(x @ w + b))
    types = {"x": [2, 3], "y": [3, 4], "z": [4]}
    right, wrong = (
        with_example(exact(left, DenseRelu(x, y, z)), left, inputs=types) for left in (Relu(x @ y + z), x @ y + z)
    )
    assert right.prove(seconds=PATIENT).standing == "proved only on its examples, for IEEE floats"
    assert_replays(solved(wrong, PATIENT).counterexample)


def test_a_refutation_is_drawn_with_its_values_and_a_proof_shows_its_words():
    refuted = exact(abs(x) >= 0, True, INTEGERS).prove(seconds=PATIENT)
    shown, found = refuted._repr_mimebundle_(), refuted.counterexample
    drawn, _ = found.step.draw(values=found.inputs)._repr_mimebundle_()
    assert "r is refuted" in shown["text/plain"]
    assert ">-128<" in drawn["image/svg+xml"] and drawn["image/png"] in shown["text/html"]
    proof = exact(~~x, x).prove(seconds=PATIENT)
    assert repr(proof) == "<Proof: r is proved for every shape, for booleans.>"
    assert proof.summary in proof._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("name", ["control_edge_dropped", "unequal_addn"])
def test_a_refutation_that_has_no_values_to_show_is_drawn_too(name):
    rule, terms = WRONG[name]
    proof = replace(rule, examples=(Example(vizopt.build(*terms)),)).prove(seconds=PATIENT)
    assert "<img" in proof._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(("body", "reason"), [("time.sleep(1000)", "took more than"), ("os._exit(1)", "crashed")])
def test_a_solver_that_hangs_or_crashes_gives_unknown(body, reason, tmp_path, monkeypatch):
    script = tmp_path / "solver.py"
    script.write_text(f"import os, time\ndef z3(*_): {body}\nbitwuzla = z3")
    monkeypatch.setattr(solvers, "WORKER", worker := Worker(script))
    monkeypatch.setattr(solvers, "GRACE", 0.1 if "sleep" in body else PATIENT)
    started = time.monotonic()
    proof = exact(x & (x | y), x).prove(seconds=PATIENT)
    assert proof.status == "unknown" and reason in str(proof)
    assert time.monotonic() - started < PATIENT and worker.process is None


def test_it_gives_up_when_its_time_is_over():
    proof = exact(x // y * y + x % y, x, INTEGERS).prove(seconds=1)
    assert proof.status == "unknown" and "time" in str(proof)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "3", None, True])
def test_seconds_must_be_a_positive_number(seconds):
    with pytest.raises(VizoptError, match="`seconds` is a number above 0"):
        exact(-(-x), x).prove(seconds=seconds)


def test_without_the_solvers_it_says_what_to_install_and_cards_still_show_their_standing():
    program = """
import sys
sys.modules["z3"] = sys.modules["bitwuzla"] = None
import vizopt
from vizopt.rules.arithmetic.sums import reverse_difference
assert "proved for every shape" in reverse_difference._repr_mimebundle_()["text/html"]
reverse_difference.prove()
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.strip().endswith('pip install "vizopt[prove]"')


def test_the_gallery_shows_standings_but_gives_none_to_a_users_rule():
    def card(gallery):
        return gallery.widget.children[0].state.parts["card"]

    assert "<b>Proof:</b> refuted." in card(teach.gallery("fold_zero_product"))
    assert "<b>Proof:</b> proved only on its examples, for the reals." in card(teach.gallery("fuse_layer_norm"))
    assert "Proof" not in rewrite("reverse_difference", -x, x)._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("slip_past_tests", exact(abs(x), x), "The tests catch it"),
        ("slip_past_tests", exact(~~x, x), "It is not wrong"),
        ("slip_past_tests", exact(~~x, x, lambda x: False), "could not be checked"),
        ("proved_exact", exact(Relu(x) - Relu(-x), x), "integers"),
        ("proved_exact", rounding(Relu(x) - Relu(-x), x, FLOATS), "reals only"),
        ("proved_exact", exact(Relu(x) - Relu(-x), x * 1, FLOATS), "leaves 1"),
    ],
)
def test_the_lessons_exercises_explain_a_wrong_answer(name, answer, words):
    feedback = teach.exercise(name).check(answer)
    assert not feedback and words in feedback.text


def test_a_proof_for_the_reals_does_not_read_as_one_for_floats():
    u, v = vizopt.symbols("u v")
    for numerics in ("exact", "rounding"):
        proof = vizopt.rewrite("twice_negated", -(-u) + v, u + v, numerics=numerics).prove()
        assert proof and ("taken to be reals" in str(proof)) == (numerics == "rounding")


def test_numbers_that_fit_any_dtype_are_not_proved_for_every_one():
    rule = exact(Where(x, 100, 7) - 50 < 0, ~x)  # 7 - 50 wraps around in uint8
    assert rule.prove(seconds=PATIENT).standing.startswith("proved only on samples")
    rule.example(Where(x, *map(vizopt.constant, np.uint8([100, 7]))) - 50 < 0, inputs="bool")
    assert rule.prove(seconds=PATIENT).status == "refuted"


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 255)])
def test_a_bound_that_some_integer_dtypes_cannot_hold(low, high):
    rule = exact(ops.Clip(Relu(x), low=low, high=high), ops.Clip(x, low=0, high=high))
    assert rule.prove(seconds=PATIENT).standing == "proved for every shape, for IEEE floats and integers"


def test_a_dtype_that_cannot_be_stated_hides_nothing_about_the_others():
    proof = rounding(x**-1, 1 / x).prove(seconds=PATIENT)
    assert proof.status == "unknown" and proof.notes[-1].startswith("No doubt is left for float32")
    assert solved(rounding(x**-1, 2 / x), PATIENT).status == "refuted"


def test_log_sum_exp_has_its_formula_over_the_reals():
    assert rounding(ops.ReduceLogSumExp(x), Log(ops.ReduceSum(Exp(x))), FLOATS).prove(seconds=PATIENT)
    assert not rounding(ops.ReduceLogSumExp(x), ops.ReduceSum(x), FLOATS).prove(seconds=PATIENT)

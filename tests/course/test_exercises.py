"""Each exercise takes any right answer, and meets a wrong one with a counterexample or a hint."""

import numpy as np
import pytest

import vizopt
from vizopt import ops, placeholder, rewrite
from vizopt.course.exercises import EXERCISES, exercise

m, s = placeholder("x", [2, 2]), placeholder("s", [2])
n, a, b, c = (placeholder(name, []) for name in "xabc")
grid = placeholder("x", [4, 6])
x, y, z = vizopt.symbols("x y z")
MASKS = {"begin": [1, 0], "end": [0, 0], "strides": [1, -2], "begin_mask": 0b10, "end_mask": 0b11}
FIGURE = {"around": "layer1/softmax", "radius": 1, "theme": "print", "direction": "right", "title": False}
ROOT, QUOTIENTS = ops.Sqrt(x * x), x / z - y / z


@vizopt.rule(ops.Sub)
def as_a_function(difference):
    left, right = difference.args
    if left.kind is not ops.Div or right.kind is not ops.Div or left.args[1] != right.args[1]:
        return None
    vizopt.require(difference.is_float, "integers")
    return (left.args[0] - right.args[0]) / left.args[1]


WRONG = [
    ("much_ado", m.T.T, "It has 2 ops"),
    ("much_ado", ops.Exp(ops.Sin(m.T.T + 0)), "2 ops are left"),
    ("much_ado", -(-(-(-(-vizopt.constant(1.0))))), "only constants"),
    ("undo_transpose", [2, 0, 3, 1], "That gives f32[5, 4, 3, 2]"),
    ("undo_transpose", [1, 2, 3, 4], "each of the axes"),
    ("no_transposes", ops.Softmax(m, axis=1) * s, "the original gives"),
    ("no_transposes", ops.Softmax(m, axis=0) * s[:, None], "the original gives"),
    ("no_transposes", (ops.Softmax(m.T, axis=0) * s).T, "a Transpose is left"),
    ("no_transposes", s, "Its shape is [2]"),
    ("no_transposes", grid, "yours is f32[4, 6]"),
    ("no_transposes", m * a, "no input `a`"),
    ("polynomial", n * (a + b + c), "the original gives"),
    ("polynomial", n * (a * n * n + b * n + c), "takes 6 ops"),
    ("polynomial", ((a * n + b) * n + c) * abs(n), "the original gives"),
    ("integer_division", (4, 2, 2), "Both sides are 3"),
    ("integer_division", (1, 1, 0), "x is 0"),
    ("integer_division", (1.5, 1, 2), "three int32 numbers"),
    ("integer_division", (2**40, 1, 2), "fit int32"),
    ("float_hoisting", (3e38, 3e38, 2), "is inf, and x*(a + b) is inf"),
    ("float_hoisting", (1, -1, np.inf), "must be finite"),
    ("pass_order", ["canonicalize", "cleanup", "transposes", "duplicates", "arithmetic_optimizer"], "`transposes`"),
    ("pass_order", ["canonicalize", "cleanup"], "missing"),
    ("pass_order", ["cleanup", "cleanup"], "only once"),
    ("pass_order", ["transpose"], "Did you mean 'transposes'"),
    ("gradient_axes", ([4, 1, 5], [3]), "do not broadcast"),
    ("gradient_axes", ([4, 1, 5], [3, 5]), "the axes [1] and [0]"),
    ("gradient_axes", ([4, 1], [3]), "They broadcast to [4, 3]"),
    ("pick_cells", grid[-1, ::-2], "[23, 21, 19], of shape [3]"),
    ("pick_cells", grid[-1:, ::-2].T, "one `x[...]`"),
    ("slice_masks", MASKS | {"begin_mask": 0b01}, "takes the rows [0, 1, 2, 3], not [1, 2, 3]"),
    ("slice_masks", MASKS | {"end": [100, 0], "end_mask": 0b10}, "[1, …, 99]"),
    ("slice_masks", MASKS | {"stride": [1, 1]}, "not the arguments"),
    ("slice_masks", MASKS | {"end_mask": [1, 1]}, "`end_mask` is an int"),
    ("root_of_square", rewrite("r", ROOT, x), "With x = -1"),
    ("root_of_square", rewrite("r", ROOT, ops.Maximum(x, -x)), "Make it fewer"),
    ("root_of_square", rewrite("r", -(-x), x), "does not match"),
    ("root_of_square", rewrite("r", ROOT, ROOT), "it would change nothing"),
    ("root_of_square", rewrite("r", ROOT, ops.Sqrt(*ROOT.args) * 1), "loop"),
    ("shared_denominator", rewrite("r", QUOTIENTS, (x - y) / z), "integers"),
    ("shared_denominator", rewrite("r", QUOTIENTS, (x - y) / z, when={"no": lambda z: z.is_integer}), "declines: no"),
    ("bad_steps", ["drop_abs@layer3/abs"], "leaves 1 wrong step"),
    ("bad_steps", [f"drop_abs@layer{i}/abs" for i in range(1, 9)], "layer1/abs` is right"),
    ("bad_steps", ["layer3/abs"], "Did you mean 'drop_abs@layer3/abs'"),
    ("paper_figure", FIGURE | {"radius": 2}, "`radius`"),
    ("paper_figure", FIGURE | {"theme": "grey"}, "'print'"),
]
UNLIKE_THE_SOLUTION = [
    ("much_ado", vizopt.build(y=ops.Exp(m.T.T.T.T))),
    ("undo_transpose", np.argsort([2, 0, 3, 1])),
    ("no_transposes", s.reshape(2, 1) * ops.Exp(m) / ops.ReduceSum(ops.Exp(m), axes=[1], keepdims=True)),
    ("polynomial", n * (c + n * (b + n * a))),
    ("integer_division", [5, 7, 4]),
    ("float_hoisting", (3e38, 3e38, 0.1)),
    ("gradient_axes", ((4, 1, 5), (1, 3, 1))),
    ("pick_cells", grid[3, 5:0:-2, None]),
    ("slice_masks", MASKS | {"begin": [1, -1], "begin_mask": 0}),
    ("shared_denominator", as_a_function),
    ("bad_steps", ("drop_abs@layer6/abs", "drop_abs@layer3/abs")),
]


def first(case):
    return case if isinstance(case, str) and case in EXERCISES else ""


@pytest.mark.filterwarnings("ignore:.*looks like a loop")
@pytest.mark.parametrize(("name", "answer", "hint"), WRONG, ids=first)
def test_a_wrong_answer_fails_with_a_hint(name, answer, hint):
    feedback = exercise(name).check(answer)
    assert not feedback
    assert hint in feedback.text


def test_every_exercise_has_a_wrong_answer_here():
    assert {name for name, _, _ in WRONG} == set(EXERCISES)


@pytest.mark.parametrize(("name", "answer"), UNLIKE_THE_SOLUTION, ids=first)
def test_meaning_counts_and_not_spelling(name, answer):
    assert exercise(name).check(answer)


@pytest.mark.parametrize("name", EXERCISES)
def test_an_answer_of_the_wrong_sort_gets_feedback_and_no_exception(name):
    for answer in (None, 3, "x", [], {}, [[1], None], {1: 2}, np.array(1), np.zeros((2, 2)), x + 1, print):
        assert repr(exercise(name).check(answer)).startswith("Not yet."), answer


@pytest.mark.parametrize("blank", [..., (1, ..., 2), {"around": ...}], ids=repr)
def test_a_blank_is_not_right_and_not_scolded(blank):
    feedback = exercise("root_of_square").check(blank)
    assert not feedback
    assert repr(feedback).startswith("Your turn.")


def test_a_counterexample_is_drawn_and_an_answer_stays_text():
    assert "<img" in exercise("polynomial").check(n * (a + b + c))._repr_html_()
    html = exercise("polynomial").check("<b>x</b>")._repr_html_()
    assert "&lt;b&gt;x" in html and "<img" not in html


def test_an_exercise_shows_its_task_and_its_graph():
    html = exercise("polynomial")._repr_html_()
    assert "<code>a*x*x*x + b*x*x + c*x</code>" in html and "<img" in html


def test_the_optimizer_finds_horners_method_as_the_feedback_says():
    assert exercise("polynomial").check(vizopt.optimize(exercise("polynomial").given).after)


def test_the_right_figure_is_shown():
    assert "<img" in exercise("paper_figure").check(FIGURE)._repr_html_()


def test_a_mistyped_name():
    with pytest.raises(vizopt.VizoptError, match="Did you mean 'polynomial'"):
        exercise("polynominal")

"""Each exercise takes any right answer, and meets a wrong one with a counterexample or a hint."""

from itertools import permutations

import numpy as np
import pytest

import vizopt
from vizopt import ops, placeholder, rewrite
from vizopt.course import exercises
from vizopt.course.catalogue import catalogue, exercise

EXERCISES = catalogue()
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
    ("gradient_axes", ([4, 1, 5], [3, 5]), "second is summed over the axes [0], not [0, 2]"),
    ("gradient_axes", ([4, 1], [3]), "They broadcast to [4, 3]"),
    ("pick_cells", grid[-1, ::-2], "[23, 21, 19], of shape [3]"),
    ("pick_cells", grid[-1:, ::-2].T, "one `x[...]`"),
    ("slice_masks", MASKS | {"begin_mask": 0b01}, "takes the rows [0, 1, 2, 3], not [1, 2, 3]"),
    ("slice_masks", MASKS | {"end": [100, 0], "end_mask": 0b10}, "[1, …, 99]"),
    ("slice_masks", MASKS | {"stride": [1, 1]}, "not the arguments"),
    ("slice_masks", MASKS | {"end_mask": [1, 1]}, "`end_mask` is an int"),
    ("root_of_square", rewrite("r", ROOT, x), "With x = -1"),
    ("root_of_square", rewrite("r", ROOT, ops.Maximum(x, -x)), "it takes 2 ops, where the limit is 1"),
    ("root_of_square", rewrite("r", -(-x), x), "does not match"),
    ("root_of_square", rewrite("r", ROOT, ROOT), "it would change nothing"),
    ("root_of_square", rewrite("r", ROOT, ops.Sqrt(*ROOT.args) * 1), "loop"),
    ("shared_denominator", rewrite("r", QUOTIENTS, (x - y) / z), "integers"),
    ("shared_denominator", rewrite("r", QUOTIENTS, (x - y) / z, when={"no": lambda z: z.is_integer}), "declines: no"),
    ("bad_steps", ["drop_abs@layer3/abs"], "leaves 1 wrong step"),
    ("bad_steps", [f"drop_abs@layer{i}/abs" for i in range(1, 9)], "layer1/abs` is right"),
    ("bad_steps", ["layer3/abs"], "Did you mean 'drop_abs@layer3/abs'"),
    ("fewer_flops", lambda x, w: np.sum(x @ w, -1), "takes 120 FLOPs"),
    ("fewer_flops", lambda x, w: x @ w.mean(1), "the original gives"),
    ("fewer_flops", lambda x: x, "named as in the task: x, w"),
    ("paper_figure", FIGURE | {"radius": 2}, "`radius`"),
    ("paper_figure", FIGURE | {"theme": "grey"}, "'print'"),
]
WRONG_IN_ONE_WAY = [
    ("much_ado", m + 1 - 1 + 1 - 1 + 1, "`sub` comes to the same as `x`"),
    ("much_ado", ops.Exp(ops.Sin(ops.Relu(m.T.T))), "No rule shortens 1 Relu and 1 Sin and 1 Exp"),
    ("much_ado", ops.Exp(m.T * 1 + 0).T, "is aggressive"),
    ("undo_transpose", [1, 3, 2, 0], "Where did the 4 go?"),
    ("undo_transpose", [3, 1, 0, 2], "Where did the 2 go?"),
    ("undo_transpose", [1, 3, -1, 2], "lacks 0"),
    ("undo_transpose", [1, 3, 0, 2, 4], "names 5"),
    ("no_transposes", ops.Softmax(m, axis=1) * s[None].T, "only gives an operand its shape"),
    ("no_transposes", (ops.Softmax(m.T, axis=0) * s).T, "It turns `x`"),
    ("no_transposes", (ops.Softmax(m, axis=1).T * s).T, "the result of Softmax"),
    ("polynomial", n * (a * n * n + b * n + c), "still share a factor"),
    ("polynomial", ((a * n + b) * n + c) * n * 1, "It has 4 Mul and 2 Add"),
    ("polynomial", a * n**3 + (b * n + c) * n, "Write the powers as products"),
    ("integer_division", (5, 6, -20), "are 5 and 6. Choose two that add up to 20"),
    ("integer_division", (5, 6, 1), "no remainder"),
    ("integer_division", (-(2**31), 0, -1), "no remainder"),
    ("float_hoisting", (1, 2, 3), "Nothing overflows"),
    ("float_hoisting", (3e38, 3e38, 0.9), "The result itself is too large"),
    ("float_hoisting", (1, 3.5e38, 1), "`b` must be finite"),
    ("float_hoisting", (10**400, 1, 1), "`a` must be finite"),
    ("pass_order", ["cleanup", "arithmetic_optimizer", "transposes", "duplicates"], "`canonicalize` is missing"),
    ("gradient_axes", ([4, 1, 1], [3, 5]), "first is summed over the axes [1, 2], not [1]. That shape is stretched"),
    ("gradient_axes", ([4, 1, 5], [4, 3, 1]), "is not stretched along axis 0"),
    ("pick_cells", grid[0, ::-2, None], "the last row"),
    ("pick_cells", grid[-1, ::2, None], "not the columns"),
    ("pick_cells", grid[-1, 1::2, None], "A negative stride"),
    ("pick_cells", grid[-1, 0:5:-2, None], "no cell"),
    ("pick_cells", grid[-1, ::-2], "right. `None` adds"),
    ("pick_cells", grid[-1:, ::-2, None], "right. An int drops"),
    ("pick_cells", grid[-1:, ::-2], "comes last"),
    ("pick_cells", grid[-1, ::-2, None] + 1, "no other op"),
    ("slice_masks", MASKS | {"strides": [1, 2]}, "`strides[1]` is 2"),
    ("slice_masks", MASKS | {"begin": [2, 0]}, "`begin[0]` is 2"),
    ("slice_masks", MASKS | {"begin_mask": 0b11}, "Bit 0 of `begin_mask` is set"),
    ("slice_masks", MASKS | {"begin": [1, 5], "begin_mask": 0}, "Bit 1 of `begin_mask` leaves"),
    ("slice_masks", MASKS | {"end_mask": 0b10}, "Bit 0 of `end_mask`"),
    ("slice_masks", MASKS | {"end_mask": 0b01}, "Bit 1 of `end_mask`"),
    ("slice_masks", MASKS | {"shrink_axis_mask": 1}, "`shrink_axis_mask` is 0"),
    ("slice_masks", MASKS | {"begin": [1], "end": [0], "strides": [1]}, "each of the two axes"),
    ("bad_steps", [], "The run's `.check()`"),
    ("paper_figure", FIGURE | {"radius": 0}, "no neighbours"),
]
UNLIKE_THE_SOLUTION = [
    ("much_ado", vizopt.build(y=ops.Exp(m.T.T.T.T))),
    ("undo_transpose", np.argsort([2, 0, 3, 1])),
    ("no_transposes", s.reshape(2, 1) * ops.Exp(m) / ops.ReduceSum(ops.Exp(m), axes=[1], keepdims=True)),
    ("polynomial", n * (c + n * (b + n * a))),
    ("undo_transpose", [1, -1, 0, 2]),
    ("integer_division", [5, 7, 4]),
    ("integer_division", [-(2**31), -1, 3]),
    ("float_hoisting", (3.4028235e38, 3.4028235e38, 0.5)),
    ("float_hoisting", (3e38, 3e38, 0.1)),
    ("gradient_axes", ((4, 1, 5), (1, 3, 1))),
    ("pick_cells", grid[3, 5:0:-2, None]),
    ("slice_masks", MASKS | {"begin": [1, -1], "begin_mask": 0}),
    ("shared_denominator", as_a_function),
    ("bad_steps", ("drop_abs@layer6/abs", "drop_abs@layer3/abs")),
    ("bad_steps", {"drop_abs@layer6/abs", "drop_abs@layer3/abs"}),
]


def first(case):
    return case if isinstance(case, str) and case in EXERCISES else ""


@pytest.mark.parametrize(("name", "answer", "hint"), WRONG + WRONG_IN_ONE_WAY, ids=first)
def test_a_wrong_answer_fails_with_a_hint(name, answer, hint):
    feedback = exercise(name).check(answer)
    assert not feedback
    assert hint in feedback.text


def test_with_every_pass_in_the_order_the_hint_names_one_that_would_help():
    check = exercise("pass_order").check
    for order in permutations(["arithmetic_optimizer", "cleanup", "duplicates", "transposes"]):
        if not (feedback := check(["canonicalize", *order])):
            early = feedback.text.split("`")[1]
            assert "too early" in feedback.text and early in order[:-1]


def test_every_exercise_of_the_first_nine_lessons_has_a_wrong_answer_here():
    assert {name for name, _, _ in WRONG} == EXERCISES.keys() & vars(exercises).keys()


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


def test_no_built_in_rule_sums_before_the_product_as_the_feedback_says():
    assert not exercise("fewer_flops").check(vizopt.optimize(exercise("fewer_flops").given, aggressive=True).after)


def test_the_right_figure_is_shown():
    assert "<img" in exercise("paper_figure").check(FIGURE)._repr_html_()


def test_a_mistyped_name():
    with pytest.raises(vizopt.VizoptError, match="Did you mean 'polynomial'"):
        exercise("polynominal")

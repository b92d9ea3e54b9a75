"""`run.check()` finds each wrong step, and no other."""

import json

import numpy as np
import pytest
import runtimes
from wrong_rules import WRONG, A, B, X

import vizopt
from vizopt import VizoptError, build, constant, ops, optimize, placeholder, rewrite, symbols
from vizopt.check import values
from vizopt.check.inputs import feeds_for
from vizopt.engine.proposal import Edit

x, a, b = symbols("x a b")
TRAPS = runtimes.GRAPHS / "traps"
CASES = json.loads((TRAPS / "cases.json").read_text())


def statuses(report):
    return [verdict.status for verdict in report.verdicts]


def wrong_run(name):
    """With sound steps before and after the wrong one."""
    rule, terms = WRONG[name]
    graph = build(*terms, other=ops.Relu(ops.Identity(placeholder("u", [2]))))
    return optimize(graph, only=["canonicalize_identity", rule, "remove_forward", "prune"])


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_is_traced_to_its_step(name):
    run = wrong_run(name)
    report = run.check()
    assert not report.ok
    assert report.first_bad is next(step for step in run.steps if step.rule.name == name)
    assert {verdict.step.rule.name for verdict in report.verdicts if verdict.status == "wrong"} == {name}
    assert report.first_bad.site in str(report)

    small = report.fault.reproducer
    assert "u" not in small
    assert optimize(small, only=[WRONG[name][0]]).check(report.fault.inputs).first_bad is not None


def test_the_fault_is_the_worst_element():
    ones = np.ones((3, 3))
    spiked = ones.copy()
    spiked[2, 1] = 8
    fault = wrong_run("common_numerator").check({"x": spiked, "a": ones, "b": ones, "u": [1, 1]}).fault
    assert (fault.tensor, fault.index, fault.before, fault.after) == ("out", (2, 1), 16, 4)


@pytest.mark.parametrize("file", ["hoist_common_numerator.onnxtxt", "tf_hoist_common_numerator.pbtxt"])
def test_the_reproducer_saves_as_a_model_that_shows_the_fault(file, tmp_path):
    rule = WRONG["common_numerator"][0]
    report = optimize(vizopt.load(TRAPS / file), enable=[rule]).check()
    assert report.outputs.status == "wrong"
    fault, suffix = report.fault, ".onnx" if "onnx" in file else ".pb"
    fault.reproducer.save(tmp_path / f"before{suffix}")
    optimize(tmp_path / f"before{suffix}", only=[rule]).after.save(tmp_path / f"after{suffix}")
    for name, expected in (("before", fault.before), ("after", fault.after)):
        (result,) = runtimes.run(tmp_path / f"{name}{suffix}", fault.reproducer.outputs, fault.inputs)
        assert result[fault.index] == pytest.approx(expected, rel=1e-4)


def test_the_reproducer_of_a_deep_graph_is_only_the_site():
    deep = X
    for _ in range(30):
        deep = ops.Tanh(deep @ A)
    report = optimize(ops.Exp(deep / A + deep / B), only=[WRONG["common_numerator"][0]]).check()
    assert report.fault.reproducer.ops == {"Div": 2, "Add": 1, "Identity": 1}


@pytest.mark.parametrize("file", CASES)
def test_the_traps_raise_no_false_alarm(file):
    report = optimize(vizopt.load(TRAPS / file, outputs=CASES[file]["outputs"]), aggressive=True).check()
    assert report.ok, str(report)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_rounding_is_not_wrong_though_it_cancels_or_meets_infinity(dtype):
    u, v, w = (placeholder(name, [40, 40], dtype) for name in "uvw")
    report = optimize(build(u * v + u * (w * 0.001 - v)), only=["hoist_common_factor"]).check()
    assert statuses(report) == ["rounding"]
    assert report.verdicts[0].error > 0
    assert report.ok


@pytest.mark.parametrize("rounded", [ops.Floor, lambda v: ops.Quantize(v, constant(1.0), constant(0, "int8"))])
def test_rounding_may_tip_a_whole_number_over(rounded):
    v = placeholder("v", [400])
    rule = rewrite("by_reciprocal", rounded(x / 0.3), rounded(x * (1 / 0.3)))
    report = optimize(rounded(v / 0.3), only=[rule]).check({"v": np.arange(400) * 0.15})
    assert statuses(report) == ["rounding"]
    assert report.ok, str(report)


def test_a_small_error_is_not_taken_for_rounding():
    rule = rewrite("nearly", (x @ a) * 2, x @ (a * 2.0002))
    assert statuses(optimize((X @ A) * 2, only=[rule]).check()) == ["wrong"]


def test_an_exact_rule_may_reorder_a_sum():
    u, v = placeholder("u", [300, 7]), placeholder("v", [300, 1])
    rule = rewrite("reversed_sum", ops.ReduceSum(x * a), ops.ReduceSum(ops.Reverse(x * a, axes=(0,))), numerics="exact")
    assert statuses(optimize(ops.ReduceSum(u * v), only=[rule]).check()) == ["rounding"]


def test_a_chain_may_change_the_values_in_its_middle():
    graph = vizopt.load(runtimes.GRAPHS / "reference" / "transposes_through_chain.pbtxt")
    run = optimize(graph, only=["cancel_transpose_chain"])
    assert statuses(run.check()) == ["identical"]


def test_steps_after_a_wrong_one_see_the_new_values():
    rules = [rewrite("sign_lost", ops.Neg(x), x + 0), rewrite("abs_of_relu", abs(ops.Relu(x)), ops.Relu(x))]
    run = optimize(abs(ops.Relu(ops.Tanh(-X))), only=rules)
    assert statuses(run.check()) == ["wrong", "identical"]


def test_values_that_were_let_go_are_computed_again(monkeypatch):
    monkeypatch.setattr(values, "CACHE_BYTES", 100)
    deep = X
    for _ in range(10):
        deep = ops.Tanh(deep * A + deep * B) + deep
    report = optimize(deep / A + deep / B, enable=[WRONG["common_numerator"][0]]).check()
    assert statuses(report).count("wrong") == 1
    assert statuses(report).count("rounding") == 10


@pytest.mark.parametrize(
    "body",
    [
        """y = If(flag) <then_branch = yes () => (float[2] t) { n = Neg(x) t = Exp(n) },
                         else_branch = no () => (float[2] e) { e = Exp(x) }> }""",
        """turns = Constant<value = int64 {3}>()
           y = Loop(turns, flag, x) <body = turn (int64 i, bool go, float[2] v) => (bool on, float[2] t) {
               on = Identity(go) n = Neg(v) t = Exp(n) }> }""",
        """y = own.f(x) } <domain: "own", opset_import: ["": 18]> f (v) => (t) { n = Neg(v) t = Exp(n) }""",
    ],
    ids=["branch", "loop", "function"],
)
def test_a_wrong_step_in_a_nested_graph(body, tmp_path):
    header = '<ir_version: 9, opset_import: ["": 18, "own": 1]> g (float[2] x, bool flag) => (float[2] y) {'
    (tmp_path / "model.onnxtxt").write_text(header + body)
    report = optimize(tmp_path / "model.onnxtxt", only=[rewrite("sign_lost", ops.Neg(x), x)]).check()
    assert report.first_bad.scope
    report.fault.reproducer.save(tmp_path / "small.onnx")
    assert vizopt.load(tmp_path / "small.onnx").ops == {"Neg": 1, "Identity": 1}


def test_control_edges_may_go_while_the_side_effect_still_comes_first():
    checked = ops.CheckNumerics(A)
    run = optimize(build(ops.Exp(X).after(ops.NoOp().after(checked), ops.Relu(B))))
    assert len(run.steps) > 1
    assert set(statuses(run.check())) == {"identical"}


def test_the_anchor_of_a_branch_is_an_ordering():
    @vizopt.rule(ops.Const)
    def set_free(value):
        return Edit(controls={value: []}) if value.controls else None

    report = optimize(vizopt.load(TRAPS / "tf_switch_identity_anchor.pbtxt"), only=[set_free]).check()
    assert "no longer waits for" in report.verdicts[0].reason


def test_a_random_op_draws_the_same_numbers_in_the_real_runtimes():
    for file, runtime in (("cse_random.onnxtxt", "onnxruntime"), ("tf_cse_random.pbtxt", "TensorFlow")):
        outputs = optimize(TRAPS / file).check().outputs
        assert outputs.status == "identical"
        assert f"Compared in {runtime}" in outputs.reason


@pytest.mark.parametrize("in_function", [False, True])
def test_an_op_that_writes_a_file_is_not_run(in_function, tmp_path):
    import tensorflow as tf

    def write(v):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "written"), "text")]):
            return tf.identity(v) + 0.0

    inner = tf.function(write) if in_function else write
    graph = vizopt.load(tf.function(lambda v: inner(v)).get_concrete_function(tf.TensorSpec([2])))
    report = optimize(graph).check()
    assert report.outputs.status == "not checked"
    assert "WriteFile" in report.outputs.reason
    assert not (tmp_path / "written").exists()


def test_what_is_not_checked_is_counted_and_explained(tmp_path):
    (tmp_path / "model.onnxtxt").write_text(
        """<ir_version: 9, opset_import: ["": 18, "own": 1]> g (int64[2] x) => (int64[2] y) <int64[2] m>
        { m = own.Mystery(x) a = Neg(m) b = Neg(a) y = Abs(b) }"""
    )
    report = optimize(tmp_path / "model.onnxtxt", only=[rewrite("twice", ops.Neg(-x), x)]).check()
    assert report.ok
    assert report.summary == "INCONCLUSIVE. Nothing could be checked."
    assert "Mystery" in report.verdicts[0].reason
    assert "Mystery" in report._repr_html_()


def test_raising_the_opset_is_checked():
    run = optimize(TRAPS / "transpose_softmax_between.onnxtxt", opset=23, only=[])
    assert statuses(run.check()) == ["identical"]


def test_generated_inputs_are_seeded_valid_and_of_several_sizes():
    ids, mask = placeholder("ids", ["B", "S"], "int64"), placeholder("attention_mask", ["B", "S"], "int64")
    graph = build(ops.Gather(constant(np.zeros(5, np.float32)), ids) * mask.astype("float32"))
    feeds = feeds_for(graph, None, 0)
    assert {feed.arrays["ids"].shape for feed in feeds} == {(2, 3), (1, 1), (1, 64)}
    assert all(set(feed.arrays["ids"].flat) <= set(range(5)) for feed in feeds)
    assert all(set(feed.arrays["attention_mask"].flat) <= {0, 1} for feed in feeds)
    assert np.array_equal(feeds[0].arrays["ids"], feeds_for(graph, None, 0)[0].arrays["ids"])
    assert not np.array_equal(feeds[0].arrays["ids"], feeds_for(graph, None, 1)[0].arrays["ids"])


def test_a_number_that_divides_is_not_generated_near_zero():
    graph = build(X / placeholder("speed", [1]))
    speeds = [feeds_for(graph, None, seed)[0].arrays["speed"].item() for seed in range(20)]
    assert min(map(abs, speeds)) >= 1
    assert min(speeds) < 0 < max(speeds)


def test_symbolic_sizes_grow_until_the_graph_is_valid():
    graph = build(ops.Conv(placeholder("image", ["B", 1, "H", "W"]), np.ones((1, 1, 7, 7), np.float32)))
    assert {feed.arrays["image"].shape for feed in feeds_for(graph, None, 0)} == {(1, 1, 32, 32), (2, 1, 64, 64)}


def test_inputs_come_from_a_file_and_mistakes_are_named(tmp_path):
    run = optimize(X * 0 + A, only=[WRONG["zero_product"][0]])
    np.savez(tmp_path / "inputs.npz", x=np.ones((3, 3)), a=np.ones((3, 3)))
    assert run.check(tmp_path / "inputs.npz").ok
    assert not run.check().ok
    for inputs, message in (({"x": np.ones((3, 3))}, "input 'a'"), (tmp_path / "none.npz", "npz"), ([1], "dict")):
        with pytest.raises(VizoptError, match=message):
            run.check(inputs)


def test_names_stay_text_in_html():
    report = optimize((X / A + X / B).named("<b onclick=x>"), only=[WRONG["common_numerator"][0]]).check()
    assert "<b onclick" not in report._repr_html_() + report.fault._repr_html_()

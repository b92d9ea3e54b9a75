"""A check passes only if all of the change was compared, and is within a bounded allowance."""

import json

import numpy as np
import onnx
import pytest
from layertools import in_onnx
from onnx_models import floats, parse

import vizopt
from vizopt import VizoptError, build, constant, diff, ops, optimize, placeholder, rewrite, symbols
from vizopt.check import inputs
from vizopt.check.graphs import Graphs
from vizopt.cli import main
from vizopt.rules.cleanup.branches import inline_call
from vizopt.runs.examples import graph_of

x = placeholder("x", [4, 8])


def own(body, head="(float[4] x) => (float[4] y)"):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18, "own" : 1]> g {head} {{ {body} }}')


def assert_inconclusive(report, words):
    assert (report.status, report.ok, bool(report)) == ("inconclusive", True, True)
    assert report.summary.startswith("INCONCLUSIVE.")
    assert words in str(report)


def test_a_sound_run_passes_at_both_of_the_runtimes_settings():
    report = optimize(vizopt.examples.convnet()).check()
    assert (report.status, report.summary[:7]) == ("passed", "Passed.")
    assert "holds at onnxruntime's default settings" in report.outputs.reason


def test_an_op_that_cannot_be_run_is_inconclusive():
    assert_inconclusive(diff(own("y = own.Secret(x)"), own("y = own.Other(x)")).check(), "own.Secret")


def test_a_result_that_does_not_load_is_wrong_though_the_original_does_not_run():
    head = "(float[4] x) => (float[1] y) <int64[1] far = {9}, int64[1] zero = {0}>"
    failing = "s = Shape(x) i = Add(s, far) u = Gather(x, i) "
    assert_inconclusive(diff(own(failing + "y = Neg(u)", head), own(failing + "y = Abs(u)", head)).check(), "--inputs")
    report = diff(own(failing + "y = Neg(u)", head), own(failing + "y = Add(u, zero)", head)).check()
    assert report.status == "wrong"
    assert "loads the original, but not the result" in report.outputs.reason


def test_an_output_that_is_all_nan_shows_nothing():
    a, b = (build(y=ops.Sqrt(-1 - abs(x)) * factor) for factor in (2, 3))
    assert_inconclusive(diff(a, b).check(), "all NaN")


def test_a_changed_branch_must_be_taken():
    def choice(op):
        branches = f"""then_branch = a () => (float[4] t) {{ t = Neg(x) }},
                       else_branch = b () => (float[4] e) {{ e = {op}(x) }}"""
        head = "(float[4] x) => (float[4] y) <float limit = {100}>"
        return own(f"s = ReduceSum<keepdims=0>(x) c = Less(s, limit) y = If(c) <{branches}>", head)

    difference = diff(choice("Exp"), choice("Abs"))
    assert_inconclusive(difference.check(), "'else_branch' of")
    assert difference.check({"x": [30] * 4}).status == "wrong"
    assert diff(choice("Exp"), choice("Exp")).check().status == "passed"


def test_an_unchecked_step_in_a_branch_is_inconclusive():
    body = """y = If(flag) <then_branch = a () => (float[4] t) { t = Abs(x) }, else_branch = b () => (float[4] e) {
        s = Shape(x) k = Compress(s, keep) unranked = Reshape(x, k)
        g = com.microsoft.Gelu(unranked) n = Neg(g) m = Neg(n) e = Abs(m) }>"""
    header = """<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[4] x, bool flag, bool[1] keep) => (float[4] y)"""
    v = symbols("v")
    run = optimize(onnx.parser.parse_model(f"{header} {{ {body} }}"), only=[rewrite("twice", ops.Neg(-v), v)])
    assert_inconclusive(run.check({"x": np.ones(4), "flag": True, "keep": [True]}), "1 unchecked step")


def test_rows_of_a_table_that_no_input_reads_are_compared():
    table = floats(100, 8)
    other = table.copy()
    other[90:] = 0
    a, b = (
        build(y=ops.Gather(constant(each, name="table"), placeholder("i", [2], "int64"))) for each in (table, other)
    )
    assert_inconclusive(diff(a, b).check({"i": [1, 2]}), "'table' differs from the original's in 10 rows")
    assert diff(a, b).check({"i": [1, 95]}).fault.constants == ("table",)


def test_an_equal_class_does_not_vouch_for_changed_weights():
    weights = floats(8, 16)
    a, b = (
        build(y=ops.ArgMax(x @ constant(w, name="w"), axis=1))
        for w in (weights, weights + 0.001 * floats(8, 16, seed=1))
    )
    assert_inconclusive(diff(a, b).check({"x": floats(4, 8, seed=2)}), "The constant 'w' has changed")


def test_the_user_sets_a_tolerance_for_each_output():
    difference = diff(build(p=x, q=-x), build(p=x * 1.01, q=-x * 1.00001))
    assert not difference.check().ok
    assert difference.check(rtol=0.02).status == "passed"
    assert difference.check(rtol={"p": 0.02}).status == "passed"
    assert difference.check(atol=0.1).status == "passed"
    strict = difference.check(rtol={"p": 0.02, "q": 1e-6})
    assert strict.status == "wrong"
    assert "q[" in strict.outputs.reason
    assert "beyond rtol=1e-06" in strict.outputs.reason


def test_a_tolerance_holds_where_only_rounding_is_added():
    difference = diff(build(y=x / 3), build(y=x * (1 / 3)))
    assert (difference.check().status, difference.check(rtol=0).status) == ("passed", "wrong")


@pytest.mark.parametrize(("given", "message"), [({"rtol": -1}, "0 or more"), ({"atol": {"z": 1}}, "no output")])
def test_a_bad_tolerance_is_refused(given, message):
    with pytest.raises(VizoptError, match=message):
        optimize(build(y=-x)).check(**given)


@pytest.mark.parametrize(("spoiled", "status", "words"), [("new", "wrong", "Only at"), ("both", "passed", "runtime's")])
def test_a_difference_at_the_default_settings_is_the_runtimes_if_the_original_shows_it(
    spoiled, status, words, monkeypatch
):
    run = Graphs.run

    def faulty(self, graph, feeds, *, optimized=False):
        is_hit = optimized and (spoiled == "both" or graph is self.new)
        return [{key: value + is_hit for key, value in each.items()} for each in run(self, graph, feeds)]

    monkeypatch.setattr(Graphs, "run", faulty)
    report = diff(build(y=x + x), build(y=x * 2)).check()
    assert report.status == status
    assert words in report.outputs.reason


@pytest.mark.parametrize("suffix", [".onnx", ".pb"])
def test_the_default_settings_turn_the_runtimes_own_optimizer_on(suffix, tmp_path):
    """It folds the factors into the weights or into each other, which rounds differently."""
    image = placeholder("x", [1, 4, 6, 6])
    build(y=ops.Conv(image, floats(4, 4, 1, 1)) * 0.3 * 0.7).save(path := tmp_path / f"model{suffix}")
    graph, feed = vizopt.load(path), {"x": floats(1, 4, 6, 6)}
    (plain,), (default,) = (Graphs(graph, graph).run(graph, [feed], optimized=each) for each in (False, True))
    assert 0 < np.abs(plain["y"] - default["y"]).max() < 1e-5


def test_a_step_that_overflows_into_nan_is_blamed():
    v = symbols("v")
    naive = rewrite("naive", ops.Softmax(v), ops.Exp(v) / ops.ReduceSum(ops.Exp(v), axes=[-1], keepdims=True))
    run = optimize(build(y=ops.Softmax(placeholder("x", [50]))), only=[naive])
    report = run.check({"x": np.arange(100, 150)})
    assert report.first_bad is run.steps[0]
    assert "overflows" in report.verdicts[0].reason
    assert "overflows" in run.check().verdicts[0].reason


def test_an_optional_sequence_is_compared():
    text = "g (float[2] x) => (optional(seq(float[2])) y) { items = SequenceConstruct(x) y = Optional(items) }"
    assert optimize(parse(text, opset=16), opset=18).check().status == "passed"


def test_generated_inputs_take_a_bounded_effort(monkeypatch):
    monkeypatch.setattr(inputs, "MAIN_EFFORT", 100)
    monkeypatch.setattr(inputs, "OTHER_EFFORT", 100)
    h = x
    for _ in range(8):
        h = ops.Tanh(-ops.Neg(h * 2) * 3 * 4)
    run = optimize(h)
    assert "too much work" in str(run.check())
    assert "not checked" not in str(run.check({"x": floats(4, 8)}))


# The interface


def test_swapped_outputs_are_a_change():
    text = "g (float[4] x) => (float[4] p, float[4] q) { %s = Relu(x) %s = Tanh(x) }"
    difference = diff(parse(text % ("p", "q")), parse(text % ("q", "p")))
    assert [step.title for step in difference.steps] == ["outputs changed"]
    assert difference.check().first_bad is difference.steps[0]


def test_a_renamed_input_is_a_change_and_gets_the_same_values():
    a, b = placeholder("a", [3]), placeholder("b", [3])
    difference = diff(build(y=-a), build(y=-b))
    assert ([step.title for step in difference.steps], difference.after.inputs) == (["input renamed"], ("b",))
    assert difference.check().status == "passed"
    assert diff(build(y=ops.Exp(a)), build(y=-b)).check().status == "wrong"


def test_renamed_inputs_are_paired_by_their_place_in_the_graph():
    a = parse("g (float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")
    b = parse("g (float[2] q, float[2] p) => (float[2] y) { y = Sub(p, q) }")
    assert diff(a, b).check().status == "passed"


# The command line


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(own("i = Identity(x) y = own.Secret(i)"), "secret.onnx")
    onnx.save(own("y = MatMul(x, x)", "(float[4,4] x) => (float[4,4] y)"), "plain.onnx")
    onnx.save(own("y = own.Product(x, x)", "(float[4,4] x) => (float[4,4] y)"), "private.onnx")
    build(y=x).save("a.onnx")
    build(y=x * 1.01).save("b.onnx")
    return tmp_path


def test_strict_holds_an_inconclusive_model_back(files, capsys):
    assert main(["optimize", "secret.onnx", "-o", "out.onnx", "--strict"]) == 3
    assert not (files / "out.onnx").exists()
    assert "inconclusive" in capsys.readouterr().err
    assert main(["optimize", "secret.onnx", "-o", "out.onnx", "--check"]) == 0
    assert (files / "out.onnx").exists()
    assert main(["optimize", "plain.onnx", "--strict"]) == 0
    assert main(["diff", "plain.onnx", "private.onnx", "--strict"]) == 3
    assert main(["diff", "a.onnx", "b.onnx", "--strict"]) == 1


def test_tolerances_and_tensors_on_the_command_line(files, capsys):
    assert main(["diff", "a.onnx", "b.onnx", "--rtol", "1e-9", "--rtol", "y=0.02", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["check"]
    assert found["status"] == "passed"
    assert found["tensors"][0]["added"] == pytest.approx(0.01, rel=1e-3)
    assert main(["diff", "a.onnx", "b.onnx", "--heat", "-o", "errors.svg"]) == 1
    assert "WRONG: adds relative error 0.01" in (files / "errors.svg").read_text()
    assert "inherited" in capsys.readouterr().out


def test_the_summary_is_printed_before_the_check_starts(files, capsys, monkeypatch):
    seen, check = [], vizopt.Run.check
    monkeypatch.setattr(vizopt.Run, "check", lambda *a, **k: seen.append(capsys.readouterr().out) or check(*a, **k))
    assert main(["optimize", "plain.onnx", "--check"]) == 0
    assert "FLOPs" in seen[0]
    assert capsys.readouterr().out.startswith("Passed.")


def test_work_that_is_not_counted_is_no_saving(files, capsys):
    assert main(["diff", "plain.onnx", "private.onnx"]) == 0
    assert "128 -> at least 0 (not comparable)" in capsys.readouterr().out


def by_distance(farthest):
    tokens = placeholder("tokens", ["batch", "length"], "int64")
    places = ops.Range(np.int64(0), ops.Shape(tokens)[1], np.int64(1))
    return build(y=ops.Gather(np.float32([1, 2, 3]), tokens) * ops.Minimum(places, farthest).astype("float32"))


def test_a_model_of_tokens_is_tried_on_a_longer_text_too():
    assert diff(by_distance(16), by_distance(17)).check().status == "wrong"
    assert diff(by_distance(16), by_distance(17)).check({"length": 8}).status == "passed"


def test_outputs_that_differ_only_where_a_whole_row_is_masked():
    mask = placeholder("mask", [4, 8], "bool")
    added, replaced = x + ops.Where(mask, 0.0, -200.0), ops.Where(mask, x, -200.0)
    report = diff(build(y=ops.Softmax(added)), build(y=ops.Softmax(replaced))).check()
    assert report.status == "passed" and "Where a mask hides a whole row, the outputs differ: y[0, " in str(report)


def test_a_result_that_fails_only_where_a_whole_row_is_masked():
    mask, table = placeholder("mask", [4, 8], "bool"), np.float32([0, 1])
    count = ops.ReduceSum(mask.astype("int64"), axes=[1])
    is_seen, beyond = ops.Minimum(count, 1), ops.Where(count > 0, np.int64(1), np.int64(2))
    report = diff(*(in_onnx(ops.Gather(table, each).named("y")) for each in (is_seen, beyond))).check()
    assert "Where a mask hides a whole row, the original runs, but not the result" in str(report)


def test_a_run_promises_what_a_fully_masked_row_gives():
    """The step holds in numpy. Only onnxruntime takes the lowest float for -inf."""
    q, mask = placeholder("q", [1, 2, 4, 8]), placeholder("mask", [1, 1, 4, 4], "bool")
    bias = ops.Where(mask, 0.0, np.finfo("float32").min)
    a, b = symbols("a b")
    spelled = ops.Softmax(a @ a.transpose(0, 1, 3, 2) + b) @ a
    careless = rewrite("careless", spelled, ops.Attention(a, a, a, b, scale=1.0))
    graph = in_onnx(ops.Softmax(q @ q.transpose(0, 1, 3, 2) + bias) @ q)
    assert_inconclusive(optimize(graph, only=[careless], opset=23).check(), "Where a mask hides a whole row")
    assert optimize(graph, opset=23).check().status == "passed"


def test_a_long_mask_is_padded_at_its_end():
    graph = build(y=-placeholder("attention_mask", ["batch", "length"], "int64"))
    (row,) = inputs.feeds_for(graph, None, 0)[2].arrays["attention_mask"].tolist()
    assert row == sorted(row, reverse=True) and row[32] and not row[-1]


def test_a_call_of_a_missing_function_is_inconclusive():
    assert_inconclusive(optimize(graph_of(inline_call.examples[-1])).check(), "which is no function of the model")


@pytest.mark.parametrize(("length", "pad"), [(6, 1), ("length", 0)])
def test_generated_tokens_end_with_the_one_that_pads(length, pad):
    ids = placeholder("ids", [2, length], "int32")
    found = ops.Gather(np.linspace(1, 2, 10_000, dtype="float32"), ids)
    masked, careless = build(y=found * ops.NotEqual(ids, pad).astype("float32")), build(y=found)
    assert diff(masked, careless).check().status == "wrong"
    assert diff(careless, masked).check().status == ("wrong" if length == "length" else "passed")


def test_a_changed_weight_that_the_outputs_hardly_feel_is_a_doubt():
    weights = np.random.default_rng(0).normal(size=(8, 8)).astype("float32")
    a, b = (build(y=ops.Tanh(x @ constant(w, name="w")) * 1e-4 + 1) for w in (weights, -weights))
    assert_inconclusive(diff(a, b).check(), "The outputs do not show it")

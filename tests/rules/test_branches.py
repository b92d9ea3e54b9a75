"""Inlining in the frameworks' own models, judged by their runtimes."""

import numpy as np
import onnx.parser
import pytest
import runtimes

import vizopt

X = np.array([[-1, 2, 3], [4, -5, 6]], np.float32)
HEADER = '<ir_version: 9, opset_import: ["": 18, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def optimized(path, outputs, name="x"):
    run = vizopt.optimize(vizopt.load(path, outputs=outputs))
    assert run.error is None
    assert not vizopt.optimize(run.after).steps
    run.after.save(after := path.with_stem("after"))
    runtimes.assert_same(*(runtimes.run(each, outputs, {name: X}) for each in (path, after)))
    return run.after


@pytest.fixture
def from_onnx(tmp_path):
    def load(text, outputs=("y",)):
        onnx.save(onnx.parser.parse_model(HEADER + text), tmp_path / "before.onnx")
        return optimized(tmp_path / "before.onnx", list(outputs))

    return load


@pytest.fixture
def from_tensorflow(tmp_path):
    import tensorflow as tf

    def load(function):
        traced = tf.function(lambda x: tf.identity(function(x), name="y"), autograph=False)
        graph = traced.get_concrete_function(tf.TensorSpec([None, 3], name="x")).graph
        (tmp_path / "before.pb").write_bytes(graph.as_graph_def().SerializeToString())
        return optimized(tmp_path / "before.pb", ["y"])

    return tf, load


@pytest.mark.parametrize(("width", "left"), [(3, {"Relu": 1, "Sin": 1, "Mul": 1}), (4, {"Abs": 1, "Mul": 1})])
def test_a_branch_on_a_known_size_is_taken(from_onnx, width, left):
    text = f"""g (float[B, 3] x) => (float[B, 3] y) <int64[1] width = {{{width}}}> {{
        size = Shape<start = 1>(x)
        same = Equal(size, width)
        u, v = If(same) <
            then_branch = a () => (float[B, 3] p, float[B, 3] q) {{ p = Relu(x) q = Sin(p) }},
            else_branch = b () => (float[B, 3] p, float[B, 3] q) {{ p = Abs(x) q = Identity(x) }} >
        y = Mul(u, v) }}"""
    assert from_onnx(text).ops == left


def test_an_inner_branch_keeps_what_it_captures(from_onnx):
    text = """g (float[2, 3] x) => (float[2, 3] y) <bool yes = {1}> {
        y = If(yes) <
            then_branch = a () => (float[2, 3] p) {
                inner = Exp(x)
                sum = ReduceSum<keepdims = 0>(x)
                varies = Cast<to = 9>(sum)
                p = If(varies) <
                    then_branch = c () => (float[2, 3] r) { r = Sub(inner, x) },
                    else_branch = d () => (float[2, 3] r) { r = Neg(inner) } > },
            else_branch = b () => (float[2, 3] p) { p = Abs(x) } > }"""
    ops = from_onnx(text).ops
    assert (ops["If"], ops["Abs"]) == (1, 0)


def test_each_call_brings_its_own_attributes(from_onnx):
    text = f"""g (float[2, 3] x) => (float[2, 3] y) {{
            a = local.leak<slope = 0.5>(x)
            b = local.leak<slope = 0.25>(x)
            y = Sub(a, b) }}
        {FUNCTION} leak <slope> (v) => (w) {{ w = LeakyRelu<alpha: float = @slope>(v) }}"""
    after = from_onnx(text)
    assert (after.ops, dict(after.functions)) == ({"LeakyRelu": 2, "Sub": 1}, {})


@pytest.mark.parametrize(("body", "stays"), [("y = local.f(x)", False), ("t = local.f(x) y = local.f(t)", True)])
def test_a_large_function_is_not_copied_twice(from_onnx, body, stays):
    chain = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(40))
    after = from_onnx(f"g (float[2, 3] x) => (float[2, 3] y) {{ {body} }} {FUNCTION} f (v0) => (v40) {{ {chain} }}")
    assert (after.ops["Sin"], bool(after.functions)) == (40, stays)


def test_calls_that_double_at_each_level_are_not_all_unfolded(from_onnx):
    levels = "".join(f"{FUNCTION} f{i + 1} (v) => (w) {{ t = local.f{i}(v) w = local.f{i}(t) }}" for i in range(8))
    text = f"g (float[2, 3] x) => (float[2, 3] y) {{ y = local.f8(x) }} {FUNCTION} f0 (v) => (w) {{ w = Sin(v) }}"
    assert from_onnx(text + levels).ops.total() < 2**7


def test_tensorflow_calls_and_conditions_are_inlined(from_tensorflow):
    tf, load = from_tensorflow
    inner = tf.function(lambda v: (tf.sin(v), tf.cos(v)), autograph=False)

    def model(x):
        sine, cosine = inner(x)
        return tf.cond(tf.equal(tf.size(x[0]), tf.constant(3)), lambda: sine - cosine, lambda: tf.exp(x))

    after = load(model)
    assert (after.ops, dict(after.functions)) == ({"Sin": 1, "Cos": 1, "Sub": 1}, {})


def test_a_function_that_asserts_keeps_asserting(from_tensorflow):
    tf, load = from_tensorflow

    def checked(v):
        tf.raw_ops.Assert(condition=tf.reduce_max(v) < 100, data=[v])
        return tf.sin(v)

    after = load(tf.function(checked, autograph=False))
    assert (after.ops["Assert"], after.ops["StatefulPartitionedCall"]) == (1, 1)

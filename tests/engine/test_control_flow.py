"""Rewriting inside TensorFlow's branches, loops and functions, and ONNX's subgraphs, judged by the runtimes."""

import numpy as np
import onnx.parser
import pytest
import runtimes

import vizopt
from vizopt import ops, rewrite, symbols

x = symbols("x")
needs_a_constant = rewrite("needs_a_constant", ops.Abs(x), ops.Maximum(x, x * -1), numerics="exact")


def messy(tf, v):
    """Something for many rules: Identities, constants to fold, transposes, duplicates, a shape, a common factor."""
    v = tf.transpose(tf.identity(tf.transpose(v))) * (tf.constant(0.25) + tf.constant(0.25))
    v = tf.reshape(tf.abs(v), tf.shape(v)) * 1.0
    return tf.sin(v) * v + tf.sin(v) * 0.5 + tf.cast(tf.size(v), tf.float32)


def branch(tf, v, flag):
    return tf.cond(flag, lambda: messy(tf, v), lambda: tf.zeros_like(v) + tf.constant(1.0) * 3.0)


def loop(tf, v, flag):
    return tf.while_loop(lambda i, _: i < 1 + 2, lambda i, w: (tf.identity(i) + 1, messy(tf, w) + -(-v)), [0, v])[1]


def branch_in_loop(tf, v, flag):
    return tf.while_loop(lambda i, _: i < 3, lambda i, w: (i + 1, branch(tf, w, (i > 0) & flag)), [0, v])[1]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("body", [branch, loop, branch_in_loop])
def test_tensorflow_control_flow(body, version, tmp_path):
    import tensorflow as tf

    v1 = tf.compat.v1
    (v1.disable_control_flow_v2 if version == 1 else v1.enable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            y = body(tf, v1.placeholder(tf.float32, [2, 3], "x"), v1.placeholder(tf.bool, [], "flag"))
            tf.identity(y, "y")
    finally:
        v1.enable_control_flow_v2()
    before, after = tmp_path / "before.pb", tmp_path / "after.pb"
    before.write_bytes(graph.as_graph_def().SerializeToString())
    run = vizopt.optimize(vizopt.load(before), aggressive=True, enable=[needs_a_constant])
    assert run.error is None
    assert not {"Transpose", "Abs"} & run.after.ops.keys()
    assert any(step.scope for step in run.steps) == (version == 2)
    assert not vizopt.optimize(run.after, aggressive=True).steps
    for result in (run.after, run.steps[len(run.steps) // 2].after):
        result.save(after)
        for flag in (True, False):
            feed = {"x": np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3), "flag": flag}
            runtimes.assert_same(runtimes.run(before, ["y"], feed), runtimes.run(after, ["y"], feed))


NESTED = """<ir_version: 8, opset_import: ["" : 18]>
nested (float[2,3] x, bool flag) => (float[2,3] y)
<int64 count = {3}, bool yes = {1}, float one = {1}> {
  alias = Identity (x)
  y = Loop (count, yes, x) <body = body (int64 i, bool go, float[2,3] v) => (bool again, float[2,3] w) {
    again = Identity (go)
    w = If (flag) <
      then_branch = a () => (float[2,3] p) {
        t = Transpose (alias)
        u = Transpose (t)
        s = Mul (u, one)
        p = Add (s, v)
      },
      else_branch = b () => (float[2,3] q) { q = Identity (v) }>
  }>
}"""


def test_every_moment_of_a_run_in_nested_subgraphs_is_a_valid_model(tmp_path):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    before.write_bytes(onnx.parser.parse_model(NESTED).SerializeToString())
    run = vizopt.optimize(before)
    (step,) = [step for step in run.steps if step.rule.name == "cancel_transposes"]
    assert step.scope == ("y", "body", "w", "then_branch")
    assert "one" not in run.after
    assert vizopt.optimize(before, disable=[step.site]).after.ops["Transpose"] == 2
    for graph in (*(step.after for step in run.steps), run.after):
        graph.save(after)
        for flag in (True, False):
            feed = {"x": np.ones((2, 3), np.float32), "flag": np.array(flag)}
            runtimes.assert_same(runtimes.run(before, ["y"], feed), runtimes.run(after, ["y"], feed))

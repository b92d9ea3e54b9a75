"""Models on which a plausible assumption about ONNX or onnxruntime is false. onnxruntime judges."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import assert_same, floats, parse, run, saved

import vizopt
from vizopt.builder.building import translate
from vizopt.formats.onnx import ONNX


def optimized(text, feeds, opset=18, *, at_defaults=True):
    """The run, once its result has given the original's outputs with the runtime's optimizations off and on."""
    model = parse(text, opset) if isinstance(text, str) else text
    result = vizopt.optimize(model, aggressive=True)
    assert result.error is None
    after, expected = saved(result.after, check=False), run(model, feeds)
    assert_same(run(after, feeds), expected)
    if at_defaults:
        assert_same(onnxruntime.InferenceSession(after.SerializeToString()).run(None, feeds), expected)
    return result


MISFIT = """g (float[2,3] x, bool wide) => (float[A,B] y, float[2,3] z) <float[4,2] w = {{1, 2, 3, 4, 5, 6, 7, 8}}> {{
    s = Shape (x)  target = Abs (s)  v = Reshape (x, target)  n = Neg (x)  z = Neg (n)  {condition}
    y = If (c) <then_branch = t () => (float[A,B] a) {{ {misfit} }},
        else_branch = e () => (float[A,B] b) {{ b = Neg (v) }}>
}}
<domain: "local", opset_import: ["" : 18]> product (p, q) => (r) {{ r = MatMul (p, q) }}"""


@pytest.mark.parametrize(
    "misfit",
    [
        "a = MatMul (v, w)",
        "a = local.product (v, w)",
        "a = If (c) <then_branch = t () => (float[A,B] p) { p = Add (v, w) }, "
        "else_branch = e () => (float[A,B] q) { q = Abs (v) }>",
    ],
)
def test_a_shape_that_a_branch_does_not_fit_stays_hidden(misfit):
    text = MISFIT.format(condition="c = And (wide, wide)", misfit=misfit)
    result = optimized(text, {"x": floats(2, 3), "wide": np.array(False)}, at_defaults=False)
    assert "do not fit" in str(result.why_not("target"))
    assert "n" not in result.after


@pytest.mark.parametrize(
    "hidden",
    [
        "local.reshaped (x)",
        "Reshape (x, sizes)",
        "If (wide) <then_branch = t () => (float[A,B] p) { p = local.reshaped (x) }, "
        "else_branch = e () => (float[A,B] q) { u = Shape (x)  k = Abs (u)  q = Reshape (x, k) }>",
    ],
)
def test_nor_does_a_function_or_a_subgraph_reveal_it(hidden):
    text = MISFIT.format(condition="c = And (wide, wide)", misfit="a = MatMul (v, w)")
    text += """<domain: "local", opset_import: ["" : 18]> reshaped (p) => (r) {
        s = Shape (p)  a = Abs (s)  b = Abs (a)  r = Reshape (p, b) }
    <domain: "local", opset_import: ["" : 18]> twice (p) => (r) { a = Abs (p)  r = Abs (a) }"""
    text = text.replace("target = Abs (s)", "sizes = local.twice (s)" if "sizes" in hidden else "")
    result = optimized(
        text.replace("Reshape (x, target)", hidden), {"x": floats(2, 3), "wide": np.array(False)}, at_defaults=False
    )
    assert not any(step.scope for step in result.steps)


HIDDEN_INSIDE = """s = Shape (p)  target = Identity (s)  v = Reshape (p, target)
    w = Constant <value = float[3] {1, 2, 3}> ()
    r = If (c) <then_branch = t () => (float[] a) { a = Add (v, w) },
                else_branch = e () => (float[] b) { b = Neg (v) }>"""


@pytest.mark.parametrize(
    "outside",
    [
        f'y = local.f (x, c) }} <domain: "local", opset_import: ["" : 18]> f (p, c) => (r) {{ {HIDDEN_INSIDE}',
        f"y = Scan <num_scan_inputs = 1, body = b (float[] p) => (float[A] r) {{ {HIDDEN_INSIDE} }}> (x)",
    ],
)
def test_nor_does_one_that_only_misfits_for_its_arguments(outside):
    text = f"g (float[2,2] x, bool c) => (float[A,B] y) {{ {outside} }}"
    result = optimized(text, {"x": floats(2, 2), "c": np.array(False)}, at_defaults=False)
    assert not any(step.scope for step in result.steps)


def test_a_subgraph_is_saved_without_the_if_whose_branch_was_taken():
    text = """g (float[2] x, bool c) => (float[2] y) <bool yes = {1}> { y = If (c) <
        else_branch = e () => (float[2] b) { b = Neg (x) }, then_branch = t () => (float[2] r) { z = If (yes) <
            then_branch = t () => (float[2] p) { p = Sin (x) }, else_branch = e () => (float[2] q) { q = Cos (x) }>
        r = Abs (z) }> }"""
    (outer,) = saved(vizopt.optimize(parse(text), disable=["prune"]).after).graph.node
    assert [node.op_type for node in outer.attribute[1].g.node] == ["Sin", "Abs"]


def test_an_inlined_branch_does_not_repeat_a_name_from_far_outside():
    text = """g (float[2,2] x, bool c) => (float[2,2] y) { taken = Abs (x)
        y = Scan <num_scan_inputs = 1, body = b (float[2] row) => (float[2] r) { r = local.f (row, c) }> (taken) }
    <domain: "local", opset_import: ["" : 18]> f (p, q) => (s) { s = If (q) <
        then_branch = t () => (float[2] taken) { taken = Sin (p) },
        else_branch = e () => (float[2] n) { n = Neg (p) }> }"""
    assert not optimized(text, {"x": floats(2, 2), "c": np.array(True)}).after.functions


def test_no_transpose_comes_to_meet_a_product_with_a_vector():
    text = """g (float[2,2] x) => (float[2] y) <float[2] v = {1, 2}> {
        t = Transpose <perm = [1, 0]> (x)  a = Abs (t)  y = MatMul (a, v) }"""
    assert "MatMul with a vector" in str(optimized(text, {"x": floats(2, 2)}).why_not("a"))


def test_no_identity_comes_to_stand_beside_a_pad_that_the_runtime_fuses():
    model = parse("""g (float[1,1,3] x) => (float[1,1,3] y, float[1,1,5] z)
        <int64[6] pads = {0, 0, 1, 0, 0, 1}, float[1,1,1] w = {2}> {
        a = Abs (x)  y = Relu (a)  p = Pad (a, pads)  z = Conv (p, w) }""")
    result, feeds = vizopt.optimize(model, only=["remove_idle_clip"]), {"x": floats(1, 1, 3)}
    session = onnxruntime.InferenceSession(saved(result.after).SerializeToString())
    assert_same(session.run(None, feeds), run(model, feeds))
    assert vizopt.optimize(model).after.ops == {"Abs": 1, "Conv": 1}


def test_an_output_does_not_come_to_be_quantized():
    text = """g (float[1,3] x) => (float[1,3] y, uint8[3,1] z)
        <float s = {0.5}, uint8 zero = {8}, int64[2] to = {3, 1}> {
        n = Neg (x)  y = Identity (n)  r = Reshape (n, to)  z = QuantizeLinear (r, s, zero) }"""
    assert "would quantize an output" in str(optimized(text, {"x": floats(1, 3)}).why_not("y"))


def test_an_old_function_gets_no_integer_constant():
    text = """g (float[2,3] x) => (int64[2] y) { y = local.f (x) }
    <domain: "local", opset_import: ["" : 8]> f (p) => (r) { t = Transpose <perm = [1, 0]> (p)  r = Shape (t) }"""
    result = vizopt.optimize(parse(text, 8), disable=["inline_call"])
    assert run(saved(result.after), {"x": floats(2, 3)})[0].tolist() == [3, 2]


def test_that_shape_is_folded_once_the_branch_is_gone():
    text = MISFIT.format(condition="k = Size (x)  c = Less (k, k)", misfit="a = MatMul (v, w)")
    result = vizopt.optimize(parse(text))
    assert not {"If", "Reshape", "Shape"} & result.after.ops.keys()


def test_a_range_with_a_vector_for_a_bound_is_still_folded():
    text = """g (float[3] x) => (int64[N] y) <int64 zero = {0}, int64 one = {1}, int64[1] many = {100}> {
        s = Shape (x)  limit = Mul (s, many)  y = Range (zero, limit, one) }"""
    assert not optimized(text, {"x": floats(3)}).after.ops


def test_a_scan_still_loads_when_the_runtime_cannot_infer_its_new_body():
    text = """g (int32[3] x, int32 k) => (bool[3] y) { y = Scan <num_scan_inputs = 1,
        body = b (int32 e) => (bool[] r) { l = Less (e, k)  r = Not (l) }> (x) }"""
    feeds = {"x": np.array([1, 2, 3], np.int32), "k": np.array(2, np.int32)}
    assert optimized(text, feeds, 14).after.ops == {"Scan": 1, "GreaterOrEqual": 1}


def test_a_size_in_a_scan_is_not_that_of_an_outer_input_of_the_same_name():
    text = """g (float[?] e, float[2,?] x) => (bool[2,1] y) { outer = Shape (e)  y = Scan <num_scan_inputs = 1,
        body = b (float[?] e) => (bool[1] r) { inner = Shape (e)  r = Equal (inner, outer) }> (x) }"""
    assert "Equal" in optimized(text, {"e": floats(3), "x": floats(2, 4)}).after.ops


def test_an_op_of_the_runtime_finds_its_subgraphs_inputs_by_name():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (int32[batch,length] input_ids, int32[1] limit) => (int32[batch,total] logits) {
      copied = Identity (limit)
      logits = com.microsoft.GreedySearch (input_ids, copied) <eos_token_id = 0, pad_token_id = 0, decoder = step (
          int32[batch,new] input_ids, int32[batch,new] position_ids, int32[batch,all] attention_mask,
          float[2,batch,1,old,3] past_0) => (float[batch,new,3] logits, float[2,batch,1,all,3] present_0)
          <float[3,3] next = {0,1,0, 0,0,1, 0,1,0}, int64[2] axes = {0, 2}> {
        logits = Gather (next, input_ids)
        half = Unsqueeze (logits, axes)
        both = Concat <axis = 0> (half, half)
        present_0 = Concat <axis = 3> (past_0, both)
      }>
    }""")
    feeds = {"input_ids": np.array([[1]], np.int32), "limit": np.array([4], np.int32)}
    assert "Identity" not in optimized(model, feeds).after.ops


@pytest.mark.parametrize(("opset", "left"), [(20, 0), (21, 1)])
def test_dequantized_int8_does_not_come_to_be_transposed(opset, left):
    text = """g (float[2,3] x) => (float[3,2] y) <float s = {0.5}, int8 z = {0}> { q = QuantizeLinear (x, s, z)
        d = DequantizeLinear (q, s, z)  n = Neg (d)  m = Neg (n)  y = Transpose (m) }"""
    assert bool(optimized(text, {"x": floats(2, 3)}, opset).after.ops["Neg"]) == left


def test_an_unknown_update_is_not_taken_for_false():
    text = "g (bool x) => (bool[1] y) <bool[1] d = {1}, int64[1] i = {0}> { y = ScatterND (d, i, x) }"
    assert "ScatterND" in optimized(text, {"x": np.array(True)}).after.ops


def test_an_open_side_of_a_new_float16_clip_is_written_out():
    x = vizopt.placeholder("x", [2], "float16")
    graph = translate(vizopt.build(y=vizopt.ops.Clip(x, low=1)), ONNX.dialect(18))
    assert graph["y"].params == {"low": 1, "high": None}
    assert run(saved(graph), {"x": np.array([np.inf, 0], np.float16)})[0].tolist() == [np.inf, 1]


OLD_MEANINGS = {
    "Softmax": (12, "y = Softmax <axis = 1> (x)"),
    "LogSoftmax": (9, "y = LogSoftmax (x)"),
    "Hardmax": (11, "y = Hardmax <axis = -2> (x)"),
    "RoiAlign": (10, "r = Constant <value = float[1,4] {0, 0, 2, 3}> ()  "
                     "b = Constant <value = int64[1] {0}> ()  y = RoiAlign (x, r, b)"),
    "in a Scan": (12, "y = Scan <num_scan_inputs = 1, "
                      "body = b (float[2,4,4] e) => (float[2,4,4] q) { q = Softmax (e) }> (x)"),
}  # fmt: skip


@pytest.mark.parametrize("case", OLD_MEANINGS)
def test_an_old_op_is_evaluated_with_its_old_meaning(case):
    opset, nodes = OLD_MEANINGS[case]
    model, feeds = parse(f"g (float[1,2,4,4] x) => (float[A,B,C,D] y) {{ {nodes} }}", opset), {"x": floats(1, 2, 4, 4)}
    assert_same(vizopt.load(model).evaluate(feeds).values(), run(model, feeds))


SMALLER = {
    "a one-sided IsInf": (
        "(float[2] x) => (bool[2] y, bool[2] z) { i = Identity (x)  "
        "y = IsInf <detect_negative = 0> (i)  z = IsInf <detect_positive = 0> (x) }",
        {"IsInf": 2},
    ),
    "twins that are opaque": (
        "(float[2] x) => (float[2] y) { p = Shrink <bias = 1.0> (x)  q = Shrink <bias = 1.0> (x)  y = Mul (p, q) }",
        {"Shrink": 1, "Mul": 1},
    ),
    "opaque ops that differ in an attribute": (
        "(float[2] x) => (float[2] y) { p = Shrink <bias = 1.0> (x)  q = Shrink <bias = 2.0> (x)  y = Mul (p, q) }",
        {"Shrink": 2, "Mul": 1},
    ),
    "an Identity after an op with two outputs": (
        "(float[2] x) => (float[1] y, float[1] b) { a, b = Split <num_outputs = 2> (x)  y = Identity (a) }",
        {"Split": 1},
    ),
    "two Identities of one opaque op": (
        "(float[2] x) => (float[2] y, float[2] z) { a = Shrink (x)  y = Identity (a)  z = Identity (a) }",
        {"Shrink": 1, "Forward": 1},
    ),
}


@pytest.mark.parametrize("case", SMALLER)
def test_what_is_left(case):
    text, ops = SMALLER[case]
    result = optimized(f"g {text}", {"x": np.array([np.inf, -np.inf], np.float32)})
    assert result.after.ops == ops
    assert list(result.after.outputs) == list(result.before.outputs)
    assert result.check().ok
    assert all(step.draw().svg for step in result.steps)


def test_opaque_random_ops_are_no_twins():
    text = "g (float[2] x) => (float[2] y) { p = Bernoulli (x)  q = Bernoulli (x)  y = Sub (p, q) }"
    assert vizopt.optimize(parse(text)).after.ops["Bernoulli"] == 2


def test_a_node_keeps_its_documentation_when_it_absorbs_others():
    model = parse(
        """g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1, 2, 3, 4}, float[2] k = {5, 6}> {
        p = Gemm (x, w)  q = Mul (p, k)  r = Add (q, k)  y = Identity (r) }""",
        ir_version=10,
    )
    for node in model.graph.node:
        node.doc_string = f"The {node.op_type}."
        node.metadata_props.add(key="namespace", value=f"layer.{node.op_type}")
    (gemm,) = saved(vizopt.optimize(model).after).graph.node
    assert (gemm.doc_string, gemm.metadata_props[0].value) == ("The Gemm.", "layer.Gemm")


def test_an_operand_of_unknown_dtype_gets_no_op_that_unsigned_numbers_lack():
    text = """g (uint8[2] x) => (uint8[2] y) { y = local.opposite (x) }
    <domain: "local", opset_import: ["" : 18]> opposite (p) => (r) {
        zero = Constant <value = uint8 {0}> ()  r = Sub (zero, p) }"""
    model, feeds = parse(text, 18), {"x": np.array([1, 2], np.uint8)}
    assert_same(run(saved(vizopt.optimize(model, only=["use_negation"]).after, check=False), feeds), run(model, feeds))

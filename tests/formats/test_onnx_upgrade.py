"""`opset=`: the raised model gives the same results in onnxruntime, or the refusal names an opset that works."""

from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import defs, helper
from onnx_models import floats, parse, saved
from onnx_samples import at_opset, samples, versions

import vizopt
from vizopt import VizoptError
from vizopt.formats.onnx.op_changes import CHANGES
from vizopt.formats.onnx.runtime.abilities import NEWEST_OPSET

LEVELS = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
NEWEST = 26
"""Every supported onnxruntime loads it."""


def results(model, feeds, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def raised(model, opset, *, check=True):
    graph = vizopt.load(model)
    return saved(graph.dialect.with_opset(graph, opset), check=check)


def assert_alike(got, expected):
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        tolerance = 1e-5 if expected.itemsize > 2 else 2e-3
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def feeds_for(model):
    def array(tensor):
        shape = [dim.dim_value if dim.HasField("dim_value") else 3 * (dim.dim_param != "E") for dim in tensor.shape.dim]
        return np.asarray(3 * floats(*shape)).astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))

    return {info.name: array(info.type.tensor_type) for info in model.graph.input}


def model_of(opset, text):
    """A size named E is fed as 0."""
    return parse(f"g {text}", opset, ir_version=8)


def sweep(targets_of, limit):
    """Raises up to `limit` of onnx's examples from each version of each op. Gives the count and the failures."""
    count, wrong = 0, {}
    for op, opsets in versions().items():
        if op.startswith("Random") or op in ("Bernoulli", "Multinomial"):
            continue
        for opset in opsets[:-1]:
            left = limit
            for original, feeds in samples().get(op, ()):
                if not left or "training" in original.graph.name or not (model := at_opset(original, opset)):
                    continue
                try:
                    expected = [results(model, feeds, level) for level in LEVELS]
                except Exception:  # its errors share no base
                    continue
                left -= 1
                for target in targets_of(opsets, opset):
                    try:
                        after = raised(model, target, check=False)
                        count += 1
                        for level, wanted in zip(LEVELS, expected):
                            assert_alike(results(after, feeds, level), wanted)
                    except Exception as error:
                        wrong[original.graph.name, opset, target] = error
    return count, wrong


def test_onnxs_examples_of_every_op_keep_their_results():
    count, wrong = sweep(lambda opsets, opset: [NEWEST] * (opset < NEWEST), limit=2)
    assert {case: error for case, error in wrong.items() if not isinstance(error, VizoptError)} == {}
    assert count > 500
    assert len(wrong) < 0.06 * count


def test_every_change_of_a_schema_that_an_old_node_can_feel_is_known():
    def felt(old, new):
        def defaults(schema):
            return {name: (a.required, a.type, a.default_value) for name, a in schema.attributes.items()}

        was, now = defaults(old), defaults(new)
        was.pop("consumed_inputs", None)
        altered = any(now.get(name) != about and not (about[0] and name in now) for name, about in was.items())
        return altered or new.min_input > old.min_input or new.deprecated

    history = sorted(defs.get_all_schemas_with_history(), key=lambda schema: (schema.name, schema.since_version))
    standard = [schema for schema in history if not schema.domain and schema.since_version <= NEWEST_OPSET]
    changed = {(b.name, b.since_version) for a, b in pairwise(standard) if a.name == b.name and felt(a, b)}
    # The first two only spell out or correct a default, and a Split 1 with a second input is refused.
    assert changed - CHANGES.keys() == {("Clip", 6), ("GRU", 3), ("Split", 2)}


SCAN = "body = b (float[2] p, float[2] e) => (float[2] q, float[2] o) { q = Add (p, e)  o = Softmax <axis = 0> (q) }"
OLD_FORMS = {
    "scan": (8, f"""(float[N,2] s, float[N,4,2] x) => (float[N,2] y, float[N,4,2] z) {{
        y, z = Scan <num_scan_inputs = 1, directions = [1], {SCAN}> ("", s, x) }}"""),
    "upsample by attribute": (7, """(float[1,1,3,4] x) => (float[1,1,?,?] y) {
        y = Upsample <scales = [1.0, 1.0, 1.7, 3.0]> (x) }"""),
    "linear upsample": (9, """(float[1,1,3,4] x) => (float[1,1,?,?] y) <float[4] s = {1, 1, 2.5, 2}> {
        y = Upsample <mode = "linear"> (x, s) }"""),
    "linear resize": (10, """(float[1,1,5,4] x) => (float[1,1,?,?] y) <float[4] s = {1, 1, 0.6, 2}> {
        y = Resize <mode = "linear"> (x, s) }"""),
    "resize to sizes": (11, """(float[1,1,3,4] x) => (float[1,1,?,?] y) <float[0] e = {}, int64[4] s = {1, 1, 5, 3}> {
        y = Resize (x, e, e, s) }"""),
    "slice and top k": (9, """(float[3,4] x) => (float[3,2] y, int64[3,2] i) {
        s = Slice <starts = [1], ends = [99], axes = [1]> (x)  y, i = TopK <k = 2> (s) }"""),
    "scatter": (9, """(float[2] x, float[1] u) => (float[2] y) <int64[1] i = {1}> { y = Scatter (x, i, u) }"""),
    "batch norm": (7, """(float[2,2,3] x) => (float[2,2,3] y) <float[2] v = {1, 2}> {
        y = BatchNormalization <spatial = 1> (x, v, v, v, v) }"""),
    "idle mask": (7, "(float[3] x) => (float[3] y) { y, mask = Dropout <ratio = 0.3> (x) }"),
    "clip": (7, "(float[9] x) => (float[9] y) { y = Clip <max = 1.0> (x) }"),
    "half clip of infinity": (10, """(float16[9] x) => (float16[9] y) {
        z = Sub (x, x)  i = Div (x, z)  y = Clip <min = 0.0> (i) }"""),
    "double pad": (10, "(double[2] x) => (double[5] y) { y = Pad <pads = [1, 2], value = 0.1> (x) }"),
    "axes": (11, """(float[2,4] x) => (float[1] y, float[2,1] z) {
        u = Unsqueeze <axes = [0]> (x)  s = Squeeze <axes = [0]> (u)  a, b = Split <axis = 1, split = [1, 3]> (s)
        c, d = Split (a)  y = ReduceSum <axes = [0], keepdims = 0> (d)  z = ReduceL2 <axes = [-1]> (b) }"""),
    **{
        f"{op} of {shape} from {axis}": (11, f"(float{shape} x) => (float{shape} y) {{ y = {op} <axis = {axis}> (x) }}")
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for shape, axis in [("[N,3,4]", 1), ("[2,N,E]", 1), ("[E,2,2]", 0), ("[2,3,1]", -2), ("[2,3,4]", 2)]
    },
    "roi align": (10, """(float[1,1,4,4] x) => (float[1,1,2,2] y) <float[1,4] r = {0, 1, 3, 3}, int64[1] b = {0}> {
        y = RoiAlign <output_height = 2, output_width = 2> (x, r, b) }"""),
    "grid sample": (16, """(float[1,1,4,4] x, float[1,2,2,2] g) => (float[1,1,2,2] y) {
        y = GridSample <mode = "bicubic"> (x, g) }"""),
    "dft": (17, "(float[1,4,3,1] x) => (float[1,4,3,2] y) { y = DFT (x) }"),
    "group norm": (18, """(float[2,6,2] x) => (float[2,6,2] y) <float[2] s = {2, 3}, float[2] b = {5, 7}> {
        y = GroupNormalization <num_groups = 2> (x, s, b) }"""),
    "in a branch": (9, """(float[2,2,2] x, bool c) => (float[2,2,2] y) { y = If (c) <
        then_branch = t () => (float[2,2,2] a) { k = Clip <min = 0.0> (x)  a = Softmax (k) },
        else_branch = e () => (float[2,2,2] b) { k = Clip <min = 1.0> (x)  b = Softmax (k) }> }"""),
    "int8 that is quantized again": (13, """(float[2,3] x) => (int8[3,2] y) <float s = {0.1}, int8 z = {0}> {
        q = QuantizeLinear (x, s, z)  d = DequantizeLinear (q, s, z)  t = Transpose (d)
        y = QuantizeLinear (t, s, z) }"""),
}  # fmt: skip


@pytest.mark.parametrize("name", OLD_FORMS)
def test_an_old_form_keeps_its_results_in_every_later_opset(name):
    opset, text = OLD_FORMS[name]
    model = model_of(opset, text)
    feeds = feeds_for(model)
    expected = results(model, feeds, LEVELS[0])
    for target in range(opset + 1, 22):
        after = raised(model, target, check=name != "group norm" or target > 20)  # onnx has withdrawn version 18
        for level in LEVELS:
            assert_alike(results(after, feeds, level), expected)


X = floats(2, 3, 4)


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (6, "Sub <broadcast = 1, axis = 1> (x, v)", X - [[1], [2], [3]]),
        (6, "PRelu (x, v)", np.where(X < 0, X * [[1], [2], [3]], X)),
        (5, "Relu <consumed_inputs = [0]> (x)", np.maximum(X, 0)),
        (6, "Dropout <is_test = 1> (x)", X),
        (5, 'Cast <to = "FLOAT"> (x)', X),
        (4, "Reshape <shape = [4, 3, 2]> (x)", X.reshape(4, 3, 2)),
        (3, "Concat (x, x)", np.concatenate([X, X], 1)),
        (1, "Pad <paddings = [0, 0, 1, 0, 0, 0]> (x)", np.pad(X, [(0, 0), (0, 0), (1, 0)])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_too_old_for_onnxruntime_means_what_its_specification_said(opset, node, expected):
    model = model_of(opset, f"(float[2,3,4] x) => (float[?,?,?] y) <float[3] v = {{1, 2, 3}}> {{ y = {node} }}")
    for target in (7, 20):
        assert_alike(results(raised(model, target), {"x": X}, LEVELS[1]), [expected.astype("f")])


@pytest.mark.parametrize(
    ("opset", "text", "reason", "best"),
    [
        (18, "(float[2] x) => (float[2] y) { y = RandomNormalLike (x) }", "no RandomNormalLike", 21),
        (18, "(float[1,2,3] x) => (float[1,2,1] y) { y = GlobalLpPool (x) }", "no GlobalLpPool", 21),
        (10, "(float[2] x) => (float[2] y, bool[2] m) { y, m = Dropout (x) }", "mask", 11),
        (
            13,
            """(int8[2,3] q) => (float[3,2] y) <float s = {0.1}, int8 z = {0}> {
                d = DequantizeLinear (q, s, z)  i = Identity (d)  y = Transpose (i) }""",
            "optimizer would fail at node 'y'",
            20,
        ),
        (
            10,
            "(float[2] x) => (float[2] r, bool[2] m) { r = RandomNormalLike (x)  y, m = Dropout (r) }",
            "no RandomNormalLike",
            11,
        ),
    ],
    ids=["random", "pool", "mask", "int8", "two obstacles"],
)
def test_a_refusal_names_the_newest_opset_that_works(opset, text, reason, best):
    model = model_of(opset, text)
    with pytest.raises(VizoptError, match=f"{reason}.*Opset {best} would work"):
        raised(model, NEWEST)
    assert len(results(raised(model, best), feeds_for(model), LEVELS[1])) == len(model.graph.output)


def test_a_transpose_before_a_product_with_a_vector_stays_at_an_opset_where_onnxruntime_heeds_it():
    model = model_of(7, "(float[2,2] x, float[2] v) => (float[2] y) { t = Transpose (x) y = MatMul (t, v) }")
    with pytest.raises(VizoptError, match=r"ignore the Transpose.*Opset 8 would work"):
        raised(model, 13)


def test_an_opset_that_no_onnxruntime_loads_is_refused():
    with pytest.raises(VizoptError, match=f"Opset {NEWEST_OPSET} would work"):
        raised(model_of(18, "(float[2] x) => (float[2] y) { y = Relu (x) }"), NEWEST_OPSET + 1)


def test_a_malformed_node_is_refused():
    with pytest.raises(VizoptError, match=r"not a valid TopK\. Leave it at opset 9"):
        raised(model_of(9, "(float[2] x) => (float[1] y) { y, i = TopK (x) }"), 13)


@pytest.mark.parametrize("opset", [13, 21])
def test_a_model_without_standard_ops_takes_any_opset(opset):
    text = "g (float[1,2] x) => (float[1,2] y) { y = ai.onnx.ml.Binarizer (x) }"
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["ai.onnx.ml" : 1]> {text}')
    after, feeds = raised(model, opset), feeds_for(model)
    assert vizopt.load(after).dialect.opset == opset
    assert_alike(results(after, feeds, LEVELS[1]), results(model, feeds, LEVELS[1]))


def test_a_function_that_imports_another_opset_is_raised_too():
    model = parse(
        """g (float[2,2] x) => (float[1,2] y) { y = local.F (x) }
        <domain: "local", opset_import: ["" : 14]> F (a) => (b) { b = ReduceMax <axes = [0]> (a) }""",
        15,
    )
    feeds = feeds_for(model)
    assert_alike(results(raised(model, 20), feeds, LEVELS[1]), results(model, feeds, LEVELS[1]))


def test_a_node_keeps_its_documentation_and_metadata():
    model = model_of(11, "(float[2,2,2] x) => (float[2,2,2] y) { y = Softmax (x) }")
    model.graph.node[0].doc_string = "why"
    model.graph.node[0].metadata_props.add(key="line", value="7")
    (softmax,) = [node for node in raised(model, 21).graph.node if node.op_type == "Softmax"]
    assert (softmax.doc_string, softmax.metadata_props[0].value) == ("why", "7")

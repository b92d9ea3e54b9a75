"""Nodes as other tools write them, on which onnxruntime, the specification and onnx's own tools disagree."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_models import assert_same, floats, parse, run, saved

import vizopt
from vizopt import ops
from vizopt.builder.building import translate
from vizopt.formats.onnx import ONNX


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def reals(*values):
    return np.array(values, np.float32)


def model_of(nodes, opset, **constants):
    """The nodes compute `y` from constants. The model also gives the shape of `y`, which inference may fold."""
    model = parse(f"g () => (float[] y, int64[] shape) {{ {nodes}\n shape = Shape (y) }}", opset)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items())
    for info in model.graph.output:
        info.ClearField("type")
    return model


def optimized(model, **options):
    return saved(vizopt.optimize(vizopt.load(model), **options).after, check=False)


LINE, IMAGE = floats(1, 2, 6), floats(1, 1, 10, 5)
NAN = reals(1, np.nan, 3, 2)
BACKWARDS = {"x": LINE, "back": ints(-1)}
SAME = 'auto_pad = "SAME_UPPER"'
LATE_WINDOW = "kernel_shape = [3], strides = [3], pads = [1, 1], ceil_mode = 1"

CASES = {
    "endless backward slice": ("y = Slice (x, back, end, back, back)", 13, {**BACKWARDS, "end": ints(2**63 - 1)}),
    "the same in 32 bits": ("y = Slice (x, back, end, back, back)", 13, {**BACKWARDS, "end": ints(2**31 - 1)}),
    "squeeze no axes": ("y = Squeeze (x, none)", 13, {"x": LINE, "none": ints()}),
    "parts without their axis": (
        "s = SplitToSequence <axis = 1, keepdims = 0> (x, one)\n y = SequenceAt (s, one)",
        13,
        {"x": LINE, "one": np.int64(1)},
    ),
    "dilated same pool": (f"y = MaxPool <{SAME}, kernel_shape = [3], dilations = [2]> (x)", 12, {"x": LINE}),
    "window too large": ("y = AveragePool <kernel_shape = [7], strides = [2]> (x)", 11, {"x": LINE}),
    "opaque pool": (f"y = AveragePool <{LATE_WINDOW}, count_include_pad = 1> (x)", 11, {"x": LINE[..., :2]}),
    "same conv that skips": (f"y = Conv <{SAME}, strides = [3]> (x, w)", 11, {"x": LINE, "w": floats(1, 2, 1)}),
    "transposed to a shape": ("y = ConvTranspose <output_shape = [5]> (x, w)", 11, {"x": LINE, "w": floats(2, 2, 2)}),
    "same transposed": (
        f"y = ConvTranspose <{SAME}, strides = [3], output_padding = [1]> (x, w)",
        11,
        {"x": LINE, "w": floats(2, 2, 4)},
    ),
    "upsample": ("y = Upsample (x, scales)", 9, {"x": IMAGE, "scales": reals(1, 1, 1.3, 1.4)}),
    "idle resize": (
        'y = Resize <nearest_mode = "floor"> (x, "", scales)',
        13,
        {"x": IMAGE, "scales": reals(1, 1, 1, 1.1)},
    ),
    "float range": ("y = Range (a, b, c)", 11, {"a": np.float32(0), "b": np.float32(1.2), "c": np.float32(0.2)}),
    "open clip": ("y = Clip (x, low)", 13, {"x": reals(np.inf, -1), "low": np.float32(0)}),
    "clip to nan": ("y = Clip (x, low)", 13, {"x": LINE, "low": np.float32(np.nan)}),
    "nan in argmax": ("y = ArgMax (x)", 13, {"x": NAN}),
    "nan in a pool": ("y = GlobalMaxPool (x)", 13, {"x": NAN.reshape(1, 1, 4)}),
    "mean of nothing": ("y = ReduceMean (x)", 13, {"x": reals()}),
    "product overflows": ("y = ReduceProd (x)", 13, {"x": ints(2**20, 2**20, dtype=np.int32)}),
    "sum beyond float64": ("y = ReduceSum (x)", 13, {"x": ints(2**60, 1)}),
    "power beyond float64": ("y = Pow (x, n)", 13, {"x": ints(3), "n": ints(39)}),
}


@pytest.mark.parametrize("name", CASES)
def test_optimizing_keeps_what_onnxruntime_computes(name):
    nodes, opset, constants = CASES[name]
    model = model_of(nodes, opset, **constants)
    for got, wanted in zip(run(optimized(model), {}), run(model, {}), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("past", ["past", 5])
def test_a_symbolic_size_is_not_taken_for_zero(past):
    cache = f"float[1, 2, {past}, 4]"
    model = parse(
        f"""g (float[1, n, width] x, {cache} k, {cache} v) => (int64[] a, int64[] b) {{
            y, keys, values, scores = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x, "", k, v)
            a = Shape (y)  b = Shape (scores) }}""",
        23,
    )
    for info in model.graph.output:
        info.ClearField("type")
    feeds = {"x": floats(1, 3, 8), "k": floats(1, 2, 5, 4), "v": floats(1, 2, 5, 4)}
    graph = vizopt.load(model)
    y, _, _, scores = graph["y"].types
    assert [isinstance(size, int) for size in (*y.shape, *scores.shape)] == [1, 0, 0, 1, 1, 0, 0]
    assert_same(run(optimized(model), feeds), run(model, feeds))


def test_an_unspecified_value_is_unknown_to_inference():
    def value(number):
        return ops.Cast(vizopt.constant(np.float32(number)), to="int32").value

    assert (value(-(2.0**31)), value(2.0**31), value(np.nan)) == (-(2**31), None, None)


@pytest.mark.parametrize("opset", [7, 13])
@pytest.mark.parametrize("bounds", [{"low": 0.0}, {"high": 0.0}, {"low": 0.0, "high": float(np.finfo("f").max)}])
def test_a_clip_is_written_and_read_with_what_it_does_to_infinity(bounds, opset):
    graph = vizopt.build(y=ops.Clip(vizopt.placeholder("x", [3]), **bounds))
    model, feeds = saved(translate(graph, ONNX.dialect(opset))), {"x": reals(np.inf, -np.inf, 1)}
    assert_same(run(model, feeds), graph.evaluate(feeds).values())
    assert vizopt.load(model)["y"].params == graph["y"].params


OLD = {
    "clip in float16": ("y = Clip <min = 0.0, max = 0.5> (x)", {"x": LINE.astype(np.float16)}),
    "pad in float64": ("y = Pad <pads = [0, 0, 1, 0, 0, 2], value = 1.5> (x)", {"x": LINE.astype(np.float64)}),
    "pad with an idle value": ('y = Pad <pads = [0, 0, 1, 0, 0, 2], mode = "edge", value = 0.0> (x)', {"x": LINE}),
    "shrink": ("y = Resize (x, scales)", {"x": IMAGE, "scales": reals(1, 1, 0.6, 0.7)}),
    "enlarge": ("y = Resize (x, scales)", {"x": IMAGE, "scales": reals(1, 1, 1.5, 3)}),
}


@pytest.mark.parametrize("name", OLD)
def test_raising_the_opset_keeps_what_onnxruntime_computes(name):
    nodes, constants = OLD[name]
    model = model_of(nodes, 10, **constants)
    assert_same(run(optimized(model, opset=18, only=["prune"]), {}), run(model, {}))


def test_a_resize_that_no_later_opset_has_is_refused():
    model = model_of("y = Resize (x, scales)", 10, x=IMAGE, scales=reals(1, 1, 0.6, 1.5))
    with pytest.raises(vizopt.VizoptError, match="shrink one axis and enlarge another"):
        optimized(model, opset=18)

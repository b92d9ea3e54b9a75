"""New nodes: whatever the dialect writes must be valid, and onnxruntime must compute what our kernel does."""

import numpy as np
import pytest
from onnx_models import assert_same, floats, run, saved

import vizopt
from vizopt import VizoptError, ops, placeholder
from vizopt.builder.building import translate
from vizopt.formats.onnx import ONNX
from vizopt.ir.tensor import Tensor

FEEDS = {
    "x": floats(2, 4, 6, 6),
    "y": floats(2, 4, 6, 6, seed=1),
    "m": floats(3, 4),
    "i": np.array([[-3, 2, 0], [1, -1, 3]], np.int32),
}
x, y = (placeholder(name, ["batch", 4, 6, 6]) for name in "xy")
m, i = placeholder("m", [3, 4]), placeholder("i", [2, 3], "int32")
v, positive = floats(4), np.abs(floats(4)) + 1


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


UNARY = """Abs Atan Asinh Ceil Conj Cos Cosh Erf Erfc Exp Expm1 Floor HardSwish IsFinite IsInf IsNaN Mish Neg Relu
    Round Sigmoid Sign Sin Sinh Softplus Softsign Square Tanh Elu Gelu HardSigmoid LeakyRelu Selu Identity Forward
    Snapshot StopGradient PreventGradient Dropout CheckNumerics Rank Size Shape Flatten GlobalAveragePool
    GlobalMaxPool Softmax LogSoftmax Trilu Transpose CumSum ArgMax ArgMin NonZero"""
BINARY = """Add Sub Mul Div FloorDiv TruncateDiv Mod FMod Maximum Minimum SquaredDifference PRelu Equal NotEqual
    Less LessEqual Greater GreaterEqual MatMul"""
REDUCE = "Sum Mean Prod Max Min L1 L2 SumSquare LogSumExp"

TERMS = {
    **{name: getattr(ops, name)(x) for name in UNARY.split()},
    **{name: getattr(ops, name)(x, y) for name in BINARY.split()},
    **{name: getattr(ops, name)(abs(x) + 0.5) for name in ("Log", "Log1p", "Sqrt", "Rsqrt", "Reciprocal")},
    **{f"int {name}": getattr(ops, name)(i, -2) for name in ("Div", "FloorDiv", "TruncateDiv", "Mod", "Maximum")},
    **{f"Reduce{name}": getattr(ops, f"Reduce{name}")(x, axes=[1, -1]) for name in REDUCE.split()},
    "reduce all axes": ops.ReduceSum(m, keepdims=True),
    "reduce no axes": ops.ReduceMean(m, axes=[]),
    "all and any": ops.ReduceAll(x > -2, axes=[1]) | ops.ReduceAny(x > 2, axes=[1]),
    "three terms": ops.Add(x, y, x, broadcasts=False),
    "three int terms": ops.Add(i, i, i),
    "int64 relu": ops.Relu(i.astype("int64")),
    "float64 slope": ops.LeakyRelu(m.astype("float64"), alpha=0.1),
    "where": ops.Where(ops.Xor(x > 0, y > 0), x, y),
    "bool where": ops.Where(x > 0, y > 0, y < 1),
    "pow": abs(x) ** y,
    "invert": ops.Invert(i),
    "cast like": ops.CastLike(i, x),
    "clip": ops.Clip(x, low=0, high=0.5),
    "clip above": ops.Clip(x, high=0.5),
    "gelu tanh": ops.Gelu(x, approximate=True),
    "shape part": ops.Shape(x, start=1, end=3, to="int32"),
    "reshape": x.reshape(-1, 36),
    "reshape by int32": ops.Reshape(x, ints(-1, 6, dtype=np.int32)),
    "reshape copying": ops.Reshape(x, ints(0, -1), zero_copies=True),
    "squeeze": ops.Squeeze(ops.Unsqueeze(m, axes=[0, -1]), axes=[0]),
    "broadcast": ops.BroadcastTo(m, ints(2, 3, 4)),
    "fill": ops.Fill(ops.Shape(x), np.float32(2)),
    "fill like": ops.FillLike(i, number=1),
    "splat": vizopt.constant(np.broadcast_to(np.float32(2), (1024, 1024))),
    "constant of shape": ops.ConstantOfShape(ops.Shape(x), tensor=Tensor.of(3, "int32")),
    "range": ops.Range(np.int64(1), ops.Size(m), np.int64(2)),
    "concat": ops.Concat(x, y, axis=-1),
    "stack": ops.Stack(x, y, axis=2),
    "unstack": ops.Unstack(m, axis=1, count=4).outputs[2],
    "split": ops.Split(x, axis=1, sizes=[1, 3]).outputs[1],
    "split evenly": ops.Split(x, count=2).outputs[1],
    "split the rest": ops.Split(x, sizes=[-1, 1]).outputs[0],
    "tile": ops.Tile(m, ints(2, 1)),
    **{
        f"pad {mode}": ops.Pad(m, pads=[(1, 0), (2, 1)], mode=mode)
        for mode in ("constant", "reflect", "symmetric", "edge", "wrap")
    },
    "pad with a value": ops.Pad(m, pads=[(1, -1), (0, 2)], fill=2.5),
    "reverse": ops.Reverse(x, axes=[0, 3]),
    "depth to space": ops.DepthToSpace(x, block=2, mode="CRD"),
    "space to depth": ops.SpaceToDepth(x, block=2, channels_last=True),
    "slice": ops.Slice(x, ints(4, 1), ints(0, 3), axes=[3, 1], steps=[-2, 1]),
    "crop": ops.Crop(m, ints(1, 1), ints(-1, 2)),
    "subscript": x[-1, None, ..., 1:, ::-2],
    "subscript from before the front": m[-9::-1],
    "gather": ops.Gather(m, i, axis=1),
    "gather elements": ops.GatherElements(m[:2], i, axis=1),
    "gather nd": ops.GatherND(m, np.array([[0, 1], [2, 3]], np.int32)),
    "scatter nd": ops.ScatterND(m, np.array([[1]]), floats(1, 4)),
    "one hot": ops.OneHot(i.astype("int64"), np.float32(5), np.float32(-1), depth=4, axis=1),
    "one hot of int32": ops.OneHot(i, np.float32(5), np.float32(-1), depth=4, wraps=False),
    "top k": ops.TopK(x, k=2, largest=False, to="int32").outputs[1],
    "sequence": ops.SequenceAt(ops.SplitToSequence(x, axis=1, sizes=2), index=-1),
    "joined sequence": ops.ConcatFromSequence(ops.SequenceConstruct(x, y), axis=1, new_axis=True),
    "last maximum": ops.ArgMax(i * 0, axis=1, last=True, keepdims=True),
    "cumsum": ops.CumSum(x, axis=2, exclusive=True, reverse=True),
    "transposed product": ops.MatMul(x, y, transpose_b=True),
    "gemm": ops.Gemm(m, m, floats(3), alpha=0.5, beta=2, transpose_b=True),
    "gemm without bias": ops.Gemm(m, m, transpose_a=True),
    "einsum": ops.Einsum(m, m, equation="ij,kj->ik"),
    "conv": ops.Conv(x, floats(6, 2, 3, 3), floats(6), groups=2, strides=2, pads=[(1, 0), (2, 1)]),
    "same conv": ops.Conv(x, floats(3, 4, 2, 2), pads="same_lower"),
    "dilated same conv": ops.Conv(x, floats(3, 4, 2, 2), pads="same_upper", dilations=3),
    "strided same conv": ops.Conv(x, floats(3, 4, 1, 1), pads="same_upper", strides=3),
    "channels last conv": ops.Conv(x, floats(3, 2, 6, 5), channels_last=True, filters="HWIO"),
    "depthwise conv": ops.Conv(x, floats(3, 3, 6, 2), channels_last=True, filters="HWIM", pads="same_upper"),
    "transposed conv": ops.ConvTranspose(x, floats(4, 2, 3, 3), strides=2, pads=1, output_padding=1),
    "same transposed conv": ops.ConvTranspose(
        x, floats(3, 1, 5, 6), strides=2, pads="same_upper", channels_last=True, filters="HWOI"
    ),
    "max pool": ops.MaxPool(x, window=3, strides=2, ceil_mode=True),
    "same max pool": ops.MaxPool(x, window=3, strides=2, pads="same_upper", channels_last=True),
    "average pool": ops.AveragePool(x, window=3, pads=1, count_pads=True),
    "softmax inside": ops.Softmax(x, axis=1),
    "batch norm": ops.BatchNorm(x, v, v, v, positive, epsilon=0.01),
    "channels last batch norm": ops.BatchNorm(x.transpose(0, 2, 3, 1), v, v, v, positive, axis=-1),
    "layer norm": ops.LayerNorm(m, v, v),
    "rms norm": ops.RMSNorm(m, v),
    "instance norm": ops.InstanceNorm(x, v, v),
    "resize by scales": ops.Resize(x, scales=[1, 1, 2, 1.5], mode="linear"),
    "resize to sizes": ops.Resize(x, sizes=[None, None, 9, 4], coordinates="asymmetric", nearest="floor"),
    "quantize": ops.Dequantize(ops.Quantize(x, np.float32(0.1), np.int8(3)), np.float32(0.1), np.int8(3)),
    "quantize by channel": ops.Quantize(x, positive, np.arange(4, dtype=np.uint8)),
}


def assert_runs_alike(graph, converted):
    feeds = {name: FEEDS[name] for name in graph.inputs}
    assert_same(run(saved(converted), feeds), graph.evaluate(feeds).values(), 1e-4)


@pytest.mark.parametrize("name", TERMS)
def test_a_graph_built_in_python_saves_and_runs(name):
    graph = vizopt.build(out=TERMS[name])
    assert_runs_alike(graph, translate(graph, ONNX.dialect()))


@pytest.mark.parametrize(("opset", "at_least"), [(7, 0.4), (10, 0.6), (11, 0.75), (13, 0.8), (18, 0.9), (23, 1)])
def test_what_an_opset_can_write_is_right_in_it(opset, at_least):
    written, wrong = 0, {}
    for name, term in TERMS.items():
        graph = vizopt.build(out=term)
        try:
            converted = translate(graph, ONNX.dialect(opset))
        except VizoptError:
            continue
        written += 1
        try:
            assert_runs_alike(graph, converted)
        except Exception as error:
            wrong[name] = str(error)[:300]
    assert wrong == {}
    assert written >= at_least * len(TERMS)


def test_random_tensors_are_drawn_by_the_runtime():
    graph = vizopt.build(out=ops.Random(ints(50, 40), distribution="normal"))
    (drawn,) = run(saved(translate(graph, ONNX.dialect())), {})
    assert drawn.shape == (50, 40)
    assert 0.8 < drawn.std() < 1.2


@pytest.mark.parametrize(
    ("term", "opset"),
    [
        (ops.Softmax(x, axis=1), 11),  # it would span axes 1 to 3
        (ops.Reshape(x[:0], ints(4, 0)), 13),  # the 0 would copy
        (ops.Gelu(x), 19),
        (ops.Erf(x.astype("float64")), 18),  # allowed, but onnxruntime has no kernel
        (ops.Gemm(i, i, transpose_b=True), 18),
        (ops.Gemm(m.astype("float64"), m.astype("float64"), alpha=0.1, transpose_b=True), 18),
        (ops.MaxPool(x, window=2, pads=2), 18),
        (vizopt.constant(np.broadcast_to(np.float32(1), (2**20, 2**20))), 18),
    ],
    ids=str,
)
def test_it_declines_what_would_be_wrong(term, opset):
    assert ONNX.dialect(opset).write(term) is None

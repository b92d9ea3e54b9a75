"""Every spelling and decomposition against real TensorFlow ops, in both directions."""

from itertools import count

import numpy as np
import pytest
import runtimes
import tensorflow as tf

import vizopt
from vizopt import ops
from vizopt.builder.building import translate
from vizopt.builder.emit import Emitter
from vizopt.formats.tensorflow import TENSORFLOW
from vizopt.formats.tensorflow.spellings import TABLE
from vizopt.ir.tensor import Tensor
from vizopt.ops.core.term import Expr

RNG = np.random.default_rng(0)


def f(*shape, low=-2.0, high=2.0):
    return RNG.uniform(low, high, shape).astype(np.float32)


def i(*shape, low=-9, high=9):
    return RNG.integers(low, high, shape).astype(np.int32)


def b(*shape):
    return f(*shape) > 0


ODD = np.array([np.nan, np.inf, -np.inf, 0.5, 1.5, 2.5, -0.5, 0], np.float32)
DIVISORS = np.array([2, -3, 4], np.int32)
IMAGE, VOLUME, LINE = f(2, 7, 6, 4), f(1, 5, 4, 6, 2), f(2, 4, 9)
SAME, VALID = {"padding": "SAME"}, {"padding": "VALID"}
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
HALVED, ONES = {"strides": [1, 2, 2, 1]}, {"strides": [1, 1, 1, 1]}
NORM = {"x": IMAGE, "scale": f(4), "offset": f(4), "mean": f(4), "variance": f(4, low=0.1), "is_training": False}
UNARY = """Identity Snapshot StopGradient Neg Abs Sign Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sin Cos
    Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Floor Ceil Round Rint Sigmoid Softplus Softsign
    Relu Relu6 Elu Selu LeakyRelu IsNan IsInf IsFinite ZerosLike OnesLike PreventGradient"""
BINARY = """Add AddV2 Sub Mul Div FloorDiv TruncateDiv FloorMod TruncateMod Mod Maximum Minimum SquaredDifference
    Equal NotEqual Less LessEqual Greater GreaterEqual"""


def first_argument(op):
    return next(iter(tf.raw_ops.__dict__[op].__wrapped__.__code__.co_varnames))


# An op and its arguments. Arrays are fed, and everything else is a constant or an attribute.
OPS = [
    *((op, {first_argument(op): np.concatenate([f(8) * 4, ODD])}) for op in UNARY.split()),
    *((op, {"x": f(2, 3), "y": f(3)}) for op in [*BINARY.split(), "RealDiv", "Pow"]),
    *((op, {"x": i(4, 3), "y": DIVISORS}) for op in BINARY.split()),
    *((op, {"x": ODD, "y": ODD[:, None]}) for op in ["Maximum", "Minimum", "Less", "NotEqual"]),
    *((op, {"x": b(2, 3), "y": b(3)}) for op in ["LogicalAnd", "LogicalOr"]),
    ("LogicalNot", {"x": b(4)}),
    ("Invert", {"x": i(4)}),
    ("Conj", {"input": (f(3) + 1j * f(3)).astype(np.complex64)}),
    ("IdentityN", {"input": [f(3)]}),
    ("CheckNumerics", {"tensor": f(3), "message": "bad"}),
    ("AddN", {"inputs": [f(2, 3), f(2, 3), f(2, 3)]}),
    ("BiasAdd", {"value": IMAGE, "bias": f(4)}),
    ("BiasAddV1", {"value": IMAGE, "bias": f(4)}),
    ("Select", {"condition": b(3), "x": f(3), "y": f(3)}),
    ("Select", {"condition": b(), "x": f(2, 3), "y": f(2, 3)}),
    ("SelectV2", {"condition": b(3), "t": f(3, 3), "e": f()}),
    ("Cast", {"x": f(6) * 3, "DstT": tf.int64}),
    ("Cast", {"x": ODD, "DstT": tf.bool}),
    ("Cast", {"x": f(6), "DstT": tf.float16}),
    ("Bitcast", {"input": f(2), "type": tf.uint8}),
    ("ClipByValue", {"t": f(9), "clip_value_min": -0.5, "clip_value_max": 1.0}),
    ("LeakyRelu", {"features": f(9), "alpha": 1.5}),
    *((op, {"input": f(2, 3, 4), "axis": axis, "keep_dims": keep})
      for op in ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"]
      for axis, keep in [(1, False), ([-1, 0], True)]),
    ("Mean", {"input": i(5, 4), "axis": [1]}),
    *((op, {"input": b(3, 2), "axis": [1]}) for op in ["All", "Any"]),
    ("ArgMax", {"input": i(3, 9, low=0, high=3), "dimension": -1}),
    ("ArgMin", {"input": f(3, 4), "dimension": 0, "output_type": tf.int32}),
    ("Cumsum", {"x": f(3, 4), "axis": 1, "exclusive": True, "reverse": True}),
    *((op, {"logits": f(2, 3, 4)}) for op in ["Softmax", "LogSoftmax"]),
    ("TopKV2", {"input": i(3, 9, low=0, high=3), "k": 4}),
    ("MatMul", {"a": f(3, 2), "b": f(3, 4), "transpose_a": True}),
    ("BatchMatMul", {"x": f(2, 3, 4), "y": f(2, 4, 5)}),
    ("BatchMatMulV2", {"x": f(2, 1, 3, 4), "y": f(3, 5, 4), "adj_y": True}),
    ("BatchMatMulV3", {"x": f(2, 3, 4), "y": f(4, 5), "Tout": tf.float32}),
    ("Einsum", {"inputs": [f(2, 3, 4), f(4, 5)], "equation": "...ij,jk->...ki"}),
    ("Transpose", {"x": f(2, 3, 4), "perm": [2, 0, 1]}),
    ("Reshape", {"tensor": f(2, 3, 4), "shape": [-1, 6]}),
    ("BroadcastTo", {"input": f(3, 1), "shape": [2, 3, 4]}),
    ("Fill", {"dims": [2, 3], "value": f()}),
    ("Range", {"start": 7, "limit": 0, "delta": -2}),
    ("Tile", {"input": f(2, 3), "multiples": [2, 3]}),
    ("Shape", {"input": f(2, 3)}),
    ("Shape", {"input": f(2, 3), "out_type": tf.int64}),
    *((op, {"input": f(2, 3)}) for op in ["Size", "Rank"]),
    ("Squeeze", {"input": f(1, 3, 1)}),
    ("Squeeze", {"input": f(1, 3, 1), "axis": [-1]}),
    ("ExpandDims", {"input": f(2, 3), "axis": -1}),
    ("ExpandDims", {"input": f(2, 3), "axis": [1]}),
    ("ConcatV2", {"values": [f(2, 3), f(2, 1)], "axis": -1}),
    ("ConcatV2", {"values": [np.array([b"a"], object), np.array([b"", b"c"], object)], "axis": 0}),
    ("Concat", {"concat_dim": 0, "values": [f(2, 3), f(1, 3)]}),
    ("Pack", {"values": [f(2, 3), f(2, 3)], "axis": -2}),
    ("Unpack", {"value": f(2, 3), "num": 3, "axis": 1}),
    ("Split", {"axis": 1, "value": f(2, 6), "num_split": 3}),
    ("SplitV", {"value": f(2, 6), "size_splits": [1, -1, 2], "axis": -1, "num_split": 3}),
    ("Slice", {"input": f(4, 5), "begin": [1, 2], "size": [2, -1]}),
    ("StridedSlice", {"input": f(4, 5, 6), "begin": [1, 0, 0, 4], "end": [2, 0, 0, 0], "strides": [1, 1, 1, -2],
                      "shrink_axis_mask": 1, "ellipsis_mask": 2, "new_axis_mask": 4, "end_mask": 8}),
    ("ReverseV2", {"tensor": f(2, 3), "axis": [-1]}),
    ("Pad", {"input": f(2, 3), "paddings": [[1, 0], [2, 1]]}),
    ("PadV2", {"input": f(2, 3), "paddings": [[1, 0], [2, 1]], "constant_values": 2.5}),
    *(("MirrorPad", {"input": f(2, 3), "paddings": [[1, 0], [2, 1]], "mode": mode})
      for mode in ["REFLECT", "SYMMETRIC"]),
    ("Gather", {"params": f(4, 3), "indices": i(2, 2, low=0, high=4)}),
    ("GatherV2", {"params": f(2, 4, 3), "indices": i(5, low=0, high=3), "axis": -1}),
    ("GatherV2", {"params": f(2, 4, 3), "indices": i(2, 5, low=0, high=3), "axis": 2, "batch_dims": 1}),
    ("GatherNd", {"params": f(3, 3, 2), "indices": i(4, 2, low=0, high=3)}),
    ("TensorScatterUpdate", {"tensor": f(4, 2), "indices": [[3], [1]], "updates": f(2, 2)}),
    ("OneHot", {"indices": i(9, low=-2, high=5), "depth": 4, "on_value": 2.0, "off_value": -1.0, "axis": 0}),
    *(("Conv2D", {"input": IMAGE, "filter": f(3, 2, 4, 5), **HALVED, **pad}) for pad in [SAME, VALID, EXPLICIT]),
    ("Conv2D", {"input": IMAGE, "filter": f(3, 2, 4, 5), **ONES, **SAME, "dilations": [1, 2, 3, 1]}),
    ("Conv2D", {"input": IMAGE, "filter": f(3, 2, 2, 6), **ONES, **VALID}),
    ("Conv3D", {"input": VOLUME, "filter": f(2, 3, 2, 2, 3), "strides": [1, 2, 1, 2, 1], **SAME}),
    *(("DepthwiseConv2dNative", {"input": IMAGE, "filter": f(3, 3, 4, 2), **HALVED, **pad})
      for pad in [SAME, VALID, EXPLICIT]),
    *(("Conv2DBackpropInput", {"input_sizes": [2, *size, 5], "filter": f(*window, 5, 4), "out_backprop": IMAGE,
                               **HALVED, **pad})
      for size, window, pad in [((14, 11), (3, 3), SAME), ((14, 12), (1, 4), SAME), ((16, 13), (3, 3), VALID),
                                ((12, 13), (3, 3), EXPLICIT)]),
    *((op, {first_argument(op): IMAGE, "ksize": [1, 3, 3, 1], **HALVED, **pad})
      for op in ["MaxPool", "AvgPool"] for pad in [SAME, VALID]),
    ("MaxPool", {"input": IMAGE, "ksize": [1, 3, 3, 1], **HALVED, **EXPLICIT}),
    *((op, {"input": VOLUME, "ksize": [1, 2, 3, 2, 1], "strides": [1, 2, 1, 2, 1], **SAME})
      for op in ["MaxPool3D", "AvgPool3D"]),
    *((op, NORM) for op in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]),
    ("FusedBatchNormV3", {**NORM, "x": f(2, 4, 3, 3), "data_format": "NCHW", "epsilon": 0.5}),
    ("DepthToSpace", {"input": f(1, 2, 3, 8), "block_size": 2}),
    ("SpaceToDepth", {"input": f(1, 4, 6, 2), "block_size": 2}),
    *((op, {"images": IMAGE, "size": [11, 4], **flag}) for op in ["ResizeBilinear", "ResizeNearestNeighbor"]
      for flag in [{}, {"align_corners": True}, {"half_pixel_centers": True}]),
]  # fmt: skip

LOOKALIKES = [
    ("Add", {"x": np.array([b"a"], object), "y": np.array([b"b"], object)}),
    ("Select", {"condition": b(3), "x": f(3, 3), "y": f(3, 3)}),
    ("Cast", {"x": f(3), "DstT": tf.float16, "Truncate": True}),
    ("Equal", {"x": f(3), "y": f(3), "incompatible_shape_error": False}),
    ("BiasAdd", {"value": f(1, 3, 3, 3), "bias": f(3), "data_format": "NCHW"}),
    ("FusedBatchNormV3", {**NORM, "is_training": True}),
    ("TopKV2", {"input": f(5), "k": 2, "sorted": False}),
    ("Transpose", {"x": f(2, 3), "perm": np.array([1, 0], np.int32)}),
    ("MaxPool", {"input": IMAGE, "ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], **VALID}),
    ("ResizeBilinear", {"images": i(1, 2, 2, 1), "size": [3, 3]}),
    ("BatchMatMulV2", {"x": f(1, 2, 2).astype(np.complex64), "y": f(1, 2, 2).astype(np.complex64), "adj_x": True}),
]  # fmt: skip


def made_by_tensorflow(op, arguments):
    """A graph whose node "y" is this op, and what to feed it."""
    feed = {}

    def fed(value):
        if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            return [fed(item) for item in value]
        if not isinstance(value, np.ndarray | np.generic):
            return value
        name = f"x{len(feed)}"
        feed[name] = value
        return tf.compat.v1.placeholder(tf.as_dtype(value.dtype), value.shape, name)

    with tf.Graph().as_default() as graph:
        getattr(tf.raw_ops, op)(**{key: fed(value) for key, value in arguments.items()}, name="y")
    return graph, feed


def results(graph, feed, folder):
    graph.save(folder / "model.pb")
    return runtimes.run(folder / "model.pb", graph.outputs, feed)


def without_defaults(graph):
    graph_def = graph.as_graph_def()
    meta = tf.compat.v1.train.export_meta_graph(graph_def=graph_def, graph=graph, strip_default_attrs=True)
    return meta.graph_def


def case_names(cases):
    return [f"{case[0]}-{index}" for index, case in enumerate(cases)]


@pytest.mark.parametrize(("op", "arguments"), OPS, ids=case_names(OPS))
def test_an_op_is_read_and_written_with_its_meaning(op, arguments, tmp_path):
    original, feed = made_by_tensorflow(op, arguments)
    graph = vizopt.load(without_defaults(original))
    node = graph["y"]
    assert node.kind is not ops.Opaque
    wanted = results(graph, feed, tmp_path)
    runtimes.assert_same(wanted, graph.evaluate(feed).values())
    assert [type.shape for type in node.types] == [np.shape(value) for value in wanted]

    def term(ref):
        type = graph.type_of(ref)
        if ref.node not in feed:
            return vizopt.constant(type.value)
        return vizopt.placeholder(ref.node, type.shape, type.dtype)

    rebuilt = node.kind(*map(term, node.args), **node.params)
    built = vizopt.build(*rebuilt.outputs)
    runtimes.assert_same(wanted, results(built, feed, tmp_path))
    rebuilt.like = node
    written = graph.dialect.write(rebuilt)
    is_avoided = (op, arguments.get("padding")) == ("DepthwiseConv2dNative", "EXPLICIT")
    assert written is not None or is_avoided or arguments.get("data_format") == "NCHW"
    if written is not None and written.op not in translate(built, graph.dialect).ops:
        numbers = count()
        emitter = Emitter(graph.dialect, lambda expr: expr.label or f"n{next(numbers)}")
        outputs = {"y": emitter.emit(rebuilt.named("y"))}
        alike = vizopt.Graph(emitter.nodes, tuple(feed), outputs, graph.dialect)
        assert alike["y"].op == op
        runtimes.assert_same(wanted, results(alike, feed, tmp_path))


def test_every_spelling_has_a_case():
    assert TABLE.by_op.keys() - {op for op, _ in OPS} == {"NoOp", "RandomUniform", "RandomStandardNormal"}


@pytest.mark.parametrize(("op", "arguments"), LOOKALIKES, ids=case_names(LOOKALIKES))
def test_an_op_that_only_looks_like_a_kind_is_opaque(op, arguments):
    original, _ = made_by_tensorflow(op, arguments)
    node = vizopt.load(original)["y"]
    assert node.kind is ops.Opaque
    assert [type.dtype for type in node.types] == [t.dtype.name for t in original.get_operation_by_name("y").outputs]


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("Conv2D", {"filter": f(3, 2, 7, 5)}),
        ("DepthwiseConv2dNative", {"filter": f(3, 2, 7, 2)}),
        ("MaxPool", {"ksize": [1, 1, 3, 2]}),
    ],
)
def test_channels_first_has_tensorflows_shape(op, arguments):
    layout = {"input": IMAGE, "strides": [1, 1, 2, 2], "data_format": "NCHW", "padding": "EXPLICIT"}
    original, _ = made_by_tensorflow(op, {**arguments, **layout, "explicit_paddings": [0, 0, 0, 0, 2, 1, 0, 1]})
    node = vizopt.load(original)["y"]
    assert node.kind is not ops.Opaque
    assert list(node.types[0].shape) == original.get_tensor_by_name("y:0").shape


@pytest.mark.parametrize(("distribution", "mean", "deviation"), [("uniform", 0.5, 12**-0.5), ("normal", 0, 1)])
def test_random_numbers_keep_their_distribution(distribution, mean, deviation, tmp_path):
    like = vizopt.constant(np.zeros((200, 200), np.float32))
    graph = vizopt.build(y=ops.RandomLike(like, distribution=distribution, to="float64"))
    (drawn,) = results(graph, {}, tmp_path)
    assert (drawn.dtype, drawn.shape) == (np.float64, (200, 200))
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=0.05)
    assert vizopt.load(tmp_path / "model.pb")["y"].params == {"distribution": distribution, "to": "float64"}


def case(kind, *args, **params):
    return kind, args, params


def stored(array, dtype=None):
    return vizopt.constant(np.asarray(array, dtype))


PLANES = f(2, 4, 7, 6)
# Terms that need a decomposition. Arrays are fed.
TERMS = [
    case(ops.Add, f(2, 3), f(3), f(2, 1)),
    case(ops.Maximum, f(2, 3), f(3), f(2, 1)),
    case(ops.Minimum, f(3)),
    case(ops.Clip, f(9), low=0.5),
    case(ops.Clip, i(9), high=2),
    case(ops.Clip, f(9), low=1, high=0),
    case(ops.Elu, f(9), alpha=0.3),
    case(ops.Selu, f(9), alpha=0.3, gamma=2.0),
    *(case(kind, f(9) * 3) for kind in [ops.Gelu, ops.HardSigmoid, ops.HardSwish, ops.Mish, ops.Dropout]),
    case(ops.Gelu, f(9), approximate=True),
    case(ops.PRelu, f(2, 3), f(3)),
    case(ops.Pow, f(4), i(4, low=0, high=3)),
    case(ops.Xor, b(8), b(8)),
    case(ops.CastLike, f(4), i(1)),
    case(ops.Shape, f(2, 3, 4), start=1, end=-1),
    case(ops.Flatten, f(2, 3, 4), axis=2),
    case(ops.Reshape, f(2, 3, 4), stored([0, -1]), zero_copies=True),
    case(ops.Squeeze, f(1, 3), axes=()),
    case(ops.Unsqueeze, f(2, 3), axes=(-1, 0)),
    case(ops.BroadcastTo, f(3, 1), stored([2, 1, 4]), both_ways=True),
    case(ops.ConstantOfShape, stored([2, 3]), tensor=Tensor.of([7], "int16")),
    case(ops.FillLike, f(2, 3), number=2.5),
    case(ops.Concat, f(2), axis=0),
    case(ops.Split, f(7, 2), count=3),
    case(ops.Slice, f(4, 5, 6), stored([1, -1]), stored([2**63 - 1, -9]), axes=(2, 0), steps=(2, -1)),
    case(ops.Slice, f(4, 5), stored([-9]), stored([-(2**63)]), axes=(-1,), steps=(-1,)),
    case(ops.Pad, f(4, 5), pads=((-1, 2), (1, -2)), fill=3),
    *(case(ops.Pad, f(4, 3), pads=((0, 0), (5, 2)), mode=mode) for mode in ["edge", "wrap", "reflect"]),
    case(ops.Trilu, f(2, 3, 4), k=1),
    case(ops.Trilu, i(4, 3), upper=False, k=-1),
    case(ops.Gather, f(4, 3), stored([-1, 2])),
    case(ops.Gather, f(4, 3), stored(-1), axis=1),
    case(ops.OneHot, i(9, low=-4, high=4), f(), f(), depth=4),
    case(ops.TopK, f(5, 3), k=2, axis=0),
    case(ops.TopK, i(3, 5), k=2, largest=False),
    case(ops.ArgMax, i(3, 9, low=0, high=3), axis=1, keepdims=True, last=True),
    *(case(kind, f(2, 3, 4), axis=0) for kind in [ops.Softmax, ops.LogSoftmax]),
    *(case(kind, f(2, 3, 4), axes=(0, 2)) for kind in [ops.ReduceL1, ops.ReduceSumSquare, ops.ReduceLogSumExp]),
    case(ops.ReduceLogSumExp, f(2, 3) * 100),
    *(case(ops.MatMul, f(*a), f(*other)) for a, other in [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,))]),
    case(ops.Gemm, f(3, 2), f(4, 3), f(4), alpha=0.5, beta=2.0, transpose_a=True, transpose_b=True),
    case(ops.Einsum, f(2, 3), f(3, 4), f(4, 5), equation="ij, jk, kl"),
    case(ops.LayerNorm, f(2, 3, 4), f(3, 4), f(3, 4), axis=1),
    case(ops.RMSNorm, f(2, 3, 4), f(4)),
    case(ops.InstanceNorm, PLANES, f(4), f(4)),
    case(ops.BatchNorm, PLANES, f(4), f(4), f(4), f(4, low=0.1)),
    case(ops.Quantize, f(2, 3) * 99, f(3, low=0.5), stored([1, 2, 3], "int8")),
    case(ops.Dequantize, i(2, 3).astype("uint8"), f(), stored(100, "uint8")),
    *(case(kind, f(2, 8, 4, 6), block=2, mode=mode)
      for kind in [ops.DepthToSpace, ops.SpaceToDepth] for mode in ["DCR", "CRD"]),
    case(ops.Conv, PLANES, stored(f(6, 4, 3, 2)), f(6), strides=(2, 1), pads=((1, 0), (2, 1))),
    case(ops.Conv, PLANES, f(6, 2, 2, 2), groups=2, pads="same_lower", dilations=(1, 3)),
    case(ops.Conv, LINE, stored(f(4, 1, 3)), groups=4, pads=((1, 1),)),
    case(ops.Conv, f(1, 4, 3, 4, 5), f(2, 2, 2, 2, 2), groups=2, pads=((1, 0), (0, 1), (1, 1))),
    case(ops.Conv, IMAGE, f(2, 2, 4, 2), filters="HWIM", channels_last=True, dilations=(2, 1)),
    case(ops.ConvTranspose, PLANES, f(4, 3, 3, 3), f(3), strides=2, pads=((1, 1), (0, 1)), output_padding=(1, 0)),
    case(ops.ConvTranspose, LINE, f(4, 3, 3), strides=2, groups=2, pads="same_upper"),
    case(ops.MaxPool, PLANES, window=(2, 3), strides=2, ceil_mode=True),
    case(ops.MaxPool, LINE, window=(2,), pads="same_lower"),
    *(case(ops.AveragePool, PLANES, window=(3, 3), strides=2, pads=((1, 0), (1, 1)), count_pads=counts, ceil_mode=ceil)
      for counts in [False, True] for ceil in [False, True]),
    case(ops.AveragePool, PLANES, window=(3, 3), pads="same_upper", count_pads=True),
    *(case(kind, PLANES) for kind in [ops.GlobalAveragePool, ops.GlobalMaxPool]),
    case(ops.Resize, PLANES, scales=(1, 1, 2, 1.5)),
    case(ops.Resize, PLANES, sizes=(None, None, 4, 9), mode="linear"),
]  # fmt: skip


@pytest.mark.parametrize("batch", ["fixed", "open"])
@pytest.mark.parametrize(("kind", "args", "params"), TERMS, ids=case_names(TERMS))
def test_a_graph_built_in_python_runs_in_tensorflow(kind, args, params, batch, tmp_path):
    feed = {f"x{index}": arg for index, arg in enumerate(args) if not isinstance(arg, Expr)}

    def term(index, arg):
        if isinstance(arg, Expr):
            return arg
        shape = ("n", *arg.shape[1:]) if batch == "open" and index == 0 else arg.shape
        return vizopt.placeholder(f"x{index}", shape, arg.dtype)

    graph = vizopt.build(*kind(*(term(*pair) for pair in enumerate(args)), **params).outputs)
    runtimes.assert_same(graph.evaluate(feed).values(), results(graph, feed, tmp_path))
    assert all(node.kind is not ops.Opaque for node in translate(graph, TENSORFLOW.dialect()))


def test_a_sum_is_written_like_the_one_it_replaces_where_that_is_valid():
    x, y, bias = (vizopt.placeholder(name, shape) for name, shape in [("x", [2, 3]), ("y", [2, 3]), ("b", [3])])

    def op_of(term, like=None):
        term.like = like and vizopt.load(made_by_tensorflow(*like)[0])["y"]
        written = TENSORFLOW.dialect().write(term)
        return written and written.op

    add_n, bias_add = ("AddN", {"inputs": [f(2), f(2)]}), ("BiasAdd", {"value": f(2, 3), "bias": f(3)})
    assert [op_of(x + bias), op_of(x + bias, bias_add), op_of(bias + x, bias_add)] == ["AddV2", "BiasAdd", "AddV2"]
    assert [op_of(x + y, add_n), op_of(x + bias, add_n)] == ["AddN", "AddV2"]
    assert [op_of(ops.Add(x, y, x)), op_of(ops.Add(x, y, bias))] == ["AddN", None]


@pytest.mark.parametrize(
    "term",
    [
        lambda: ops.Neg(vizopt.placeholder("x", [2], "uint8")),
        lambda: ops.NonZero(vizopt.placeholder("x", [2])),
    ],
)
def test_a_term_that_tensorflow_cannot_run_is_refused(term, tmp_path):
    with pytest.raises(vizopt.VizoptError, match="'y' cannot be saved"):
        vizopt.build(y=term()).save(tmp_path / "model.pb")

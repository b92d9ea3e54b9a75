"""What onnxruntime can run on a CPU: the opsets that it loads, and the dtypes of each op.

The table is static, so that results do not depend on what is installed. It holds what all of onnxruntime 1.30 to 1.32
run, and for opsets 27 and 28 what those run that load them.
"""

from functools import cache

from vizopt.formats.onnx import schemas
from vizopt.formats.onnx.types import SCHEMA_NAMES
from vizopt.ir import dtypes
from vizopt.ops.core.target import Target

TARGET = Target(broadcast_rank=None)
NEWEST_OPSET = 28
"""onnxruntime 1.32 loads no later one."""
ATTENTION_EXPANDED_FROM = 25
"""An opset. onnxruntime 1.32 has no kernel for its Attention, and spells that out in a slower way than models do."""

_NONE: frozenset[str] = frozenset()
_FLOAT = frozenset({"float16", "float32"})  # a float16 op without a kernel runs in float32, between inserted casts
_FLOATS = _FLOAT | {"float64"}
_NUMBERS = _FLOATS | {"int32", "int64"}
_BYTES = frozenset({"int8", "uint8"})
_WIDE_UNSIGNED = frozenset({"uint32", "uint64"})
_FLOAT8 = frozenset({"float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"})
_INT4 = frozenset({"int4", "uint4"})
_PACKED = _INT4 | {"int2", "uint2"}
_USUAL = dtypes.PLAIN | {"string", "sequence", "optional"}
"""What an op runs that is not in the table, as far as its schema allows."""

_TABLE = [
    (_FLOAT, "Acos Acosh Asin Asinh Atan Atanh Attention AveragePool Celu Clip Col2Im Conv ConvTranspose Cosh Det Elu"),
    (_FLOAT, "Erf Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GRU HardSigmoid HardSwish Hardmax"),
    (_FLOAT, "InstanceNormalization LeakyRelu LpPool LRN LSTM Max MaxPool MaxRoiPool MaxUnpool Mean"),
    (_FLOAT, "MeanVarianceNormalization Min Mish Multinomial PRelu QuantizeLinear RNN RotaryEmbedding Selu Sinh"),
    (_FLOAT, "Softplus Softsign Tan ThresholdedRelu"),
    (_FLOATS, "AffineGrid BatchNormalization Bernoulli Ceil Cos DeformConv DepthToSpace DFT Dropout Exp Floor Gemm"),
    (_FLOATS, "GridSample@20 GroupNormalization Log LogSoftmax LpNormalization NegativeLogLikelihoodLoss"),
    (_FLOATS, "RandomNormal RandomUniform Reciprocal RMSNormalization RoiAlign Round Sigmoid Sin Softmax"),
    (_FLOATS, "SoftmaxCrossEntropyLoss Sqrt STFT Sum Swish Tanh"),
    (_FLOATS | _BYTES, "DepthToSpace@11 MaxPool@8 SpaceToDepth"),
    (_FLOATS | {"int8", "int32"}, "Relu"),
    (_FLOATS | {"int8", "int64", "string"}, "Unique"),
    (_FLOAT | _BYTES | {"int32"}, "Resize Upsample"),
    (_FLOAT | {"int32", "int64"}, "OneHot"),
    (_FLOAT | {"bool", "uint8", "int32", "int64"}, "NonZero"),
    (_NUMBERS, "CumSum Einsum Pow ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum"),
    (_NUMBERS, "ReduceSumSquare"),
    (_NUMBERS | {"bool"}, "Trilu"),
    (_NUMBERS | {"bool", "string"}, "SplitToSequence"),
    (_NUMBERS | {"int16"}, "Range"),
    (_NUMBERS | {"uint64"}, "EyeLike"),
    (_NUMBERS | {"uint8", "string"}, "Where"),
    (_NUMBERS | _BYTES, "ArgMax ArgMin"),
    (_NUMBERS | _BYTES | {"bool"}, "ReduceMax ReduceMin"),
    (_NUMBERS | _BYTES | {"int16"}, "TopK"),
    (_NUMBERS | _BYTES | _WIDE_UNSIGNED, "Clip@12 Max@8 Min@8"),
    (_NUMBERS | _BYTES | _WIDE_UNSIGNED | {"bool"}, "CenterCropPad Pad"),
    (_BYTES, "QLinearMatMul"),
    (_WIDE_UNSIGNED | {"uint8"}, "BitShift"),
    (_USUAL - {"bool"}, "BitCast"),
    (_USUAL - {"bfloat16"}, "Abs Add CumProd Div Equal Expand Greater GreaterOrEqual IsNaN Less LessOrEqual MatMul"),
    (_USUAL - {"bfloat16"}, "Mod Mul Neg Size Sub Tile"),
    (_USUAL - {"string"}, "TensorScatter"),
    (_USUAL | _FLOAT8, "Identity IsInf IsNaN@20 Reshape@21 Scan Shape@21"),
    (_USUAL | _FLOAT8 | _PACKED, "DequantizeLinear Transpose"),
    (_USUAL | _FLOAT8 | _PACKED | {"float8_e8m0fnu"}, "Cast CastLike"),
    # It has no kernel for these, and no function body that it can expand in these opsets.
    (_NONE, "ImageDecoder Scatter@11 SwiGLU Swish@25 Upsample@10"),
    (_NONE, "Bernoulli@22 GlobalLpPool@22 MaxRoiPool@22 Multinomial@22 RandomNormal@22 RandomNormalLike@22"),
    (_NONE, "RandomUniform@22 RandomUniformLike@22 RoiAlign@22"),
    (_NONE, "DequantizeLinear@28 Optional@28 OptionalGetElement@28 OptionalHasElement@28 QuantizeLinear@28"),
]  # fmt: skip
"""The dtypes of each op. "Clip@12" holds from opset 12 on."""

_ROWS = {
    (op, int(since or 0)): row
    for row, names in _TABLE
    for op, _, since in (name.partition("@") for name in names.split())
}


def data_position(op: str) -> int:
    """The input whose dtype chooses the kernel. For an op without inputs, that is the output."""
    return int(op == "Where")


@cache
def _row(op: str, opset: int) -> frozenset[str]:
    return next((_ROWS[op, since] for since in range(opset, -1, -1) if (op, since) in _ROWS), _USUAL)


def is_implemented(op: str, opset: int) -> bool:
    """Does onnxruntime run this version of a standard op for any dtype at all?"""
    return schemas.schema(op, opset) is not None and bool(_row(op, opset))


@cache
def is_runnable(op: str, opset: int, dtype: str | None) -> bool:
    """Does onnxruntime run this op on data of this dtype? An unknown dtype will do if all the usual ones do.

    Past NEWEST_OPSET no model runs yet. The answer is then the last known one, so that rules still work there.
    """
    if not is_implemented(op, opset):
        return False
    if dtype is None:
        return _row(op, opset) >= _USUAL - {"bfloat16"}
    return dtype in _row(op, opset) and is_allowed(op, opset, dtype)


@cache
def is_allowed(op: str, opset: int, dtype: str) -> bool:
    """Does the op's schema allow data of this dtype?"""
    if (found := schemas.schema(op, opset)) is None:
        return False
    name = SCHEMA_NAMES.get(dtype) or {"sequence": "seq(", "optional": "optional("}.get(dtype, dtype)
    return any(type.startswith(name) for type in (found.inputs or found.outputs)[data_position(op)].types)

"""What each opset allows, and what of that onnxruntime can run."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx import defs, helper

from vizopt.errors import VizoptError
from vizopt.formats.onnx.types import SCHEMA_NAMES

OLDEST_OPSET = 7
"""Before it, ops broadcast by other rules."""
NEWEST_OPSET = 29
"""The spellings were checked against the ops up to here. A later version of an op is opaque."""
INSTALLED_OPSET: int = defs.onnx_opset_version()
DEFAULT_OPSET = 20

_FLOAT = {"float16", "float32"}  # onnxruntime runs a float16 op in float32 where it has no kernel
_FLOATS = _FLOAT | {"float64"}
_NUMBERS = _FLOATS | {"int32", "int64"}
_KERNELS = [
    (_FLOAT, "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Elu Erf Gelu GlobalAveragePool"),
    (_FLOAT, "GlobalMaxPool HardSigmoid HardSwish InstanceNormalization LeakyRelu Mish PRelu Selu Sinh Softplus"),
    (_FLOAT, "QuantizeLinear Softsign Tan"),
    (_FLOATS, "BatchNormalization Ceil Cos DepthToSpace Dropout Exp Floor Gemm IsInf Log LogSoftmax Reciprocal"),
    (_FLOATS, "RMSNormalization Sigmoid Sin Softmax SpaceToDepth Sqrt Sum Tanh"),
    (_FLOATS | {"int8", "uint8"}, "MaxPool"),
    (_FLOATS | {"int8", "int32"}, "Relu"),
    (_FLOAT | {"int8", "uint8", "int32"}, "Resize"),
    (_FLOAT | {"bool", "uint8", "int32", "int64"}, "NonZero"),
    (_NUMBERS, "ArgMax ArgMin CumSum Einsum Greater GreaterOrEqual Less LessOrEqual MatMul Pow Range ReduceL1"),
    (_NUMBERS, "ReduceL2 ReduceLogSumExp ReduceMean ReduceProd ReduceSum ReduceSumSquare TopK"),
    (_NUMBERS | {"bool"}, "Equal SplitToSequence Trilu"),
    (_NUMBERS | {"int8"}, "Neg"),
    (_NUMBERS | {"uint8", "string"}, "Where"),
    (_NUMBERS | {"int8", "uint8"}, "ReduceMax ReduceMin"),
    (_NUMBERS | {"int8", "uint8", "uint32", "uint64"}, "Clip Max Min"),
    (_NUMBERS | {"int8", "uint8", "uint32", "uint64", "bool"}, "Pad"),
    (_NUMBERS | {"int8", "uint8", "int16", "uint16", "uint32", "uint64"}, "Abs Add Div Mul Sub"),
    (_NUMBERS | {"int8", "uint8", "int16", "uint16", "uint32", "uint64", "bool", "string"}, "Expand Tile"),
]  # fmt: skip
RUNNABLE = {op: dtypes for dtypes, names in _KERNELS for op in names.split()}
"""The ops for which onnxruntime's CPU provider implements fewer dtypes than the schema allows."""
_MISSING = {("BitCast", "bool"), *((op, "bfloat16") for op in ("IsNaN", "Mod", "Round", "Size"))}
"""And those that lack just one."""
_FLOAT_ONLY_BEFORE = {"Clip": 12, "Max": 8, "MaxPool": 8, "Min": 8}


class Signature(NamedTuple):
    """An op's schema as plain values, which are much quicker to read."""

    since: int
    inputs: tuple[frozenset[str], ...]
    """The types that each allows. The last may repeat."""
    counts: range
    attributes: Mapping[str, int]
    """The AttributeProto type of each."""


@cache
def schema(op: str, opset: int, domain: str = "") -> Any:
    try:
        return defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def version(op: str, opset: int, domain: str = "") -> int | None:
    """The opset in which the op took the form that it has in `opset`."""
    found = schema(op, opset, domain)
    return found and found.since_version


@cache
def signature(op: str, opset: int) -> Signature | None:
    """None unless it is a standard op in a form that the spellings know."""
    found = schema(op, opset) if opset <= INSTALLED_OPSET else None
    if opset < OLDEST_OPSET and version(op, opset) != version(op, OLDEST_OPSET):
        return None
    if found is None or found.deprecated or found.since_version > NEWEST_OPSET:
        return None
    return Signature(
        found.since_version,
        tuple(frozenset(formal.types) for formal in found.inputs),
        range(found.min_input, found.max_input + 1),
        {name: int(attribute.type) for name, attribute in found.attributes.items()},
    )


def accepts(op: str, opset: int, dtypes: Sequence[str | None]) -> bool:
    """Does the schema allow inputs of these dtypes? None is an input that is empty or of unknown dtype."""
    found = signature(op, opset)
    if found is None or len(dtypes) not in found.counts:
        return False
    for position, dtype in enumerate(dtypes):
        allowed = found.inputs[min(position, len(found.inputs) - 1)]
        name = "seq(tensor(float))" if dtype == "sequence" else SCHEMA_NAMES.get(dtype or "")
        if dtype is not None and name not in allowed:
            return False
    return True


def is_runnable(op: str, opset: int, dtype: str | None) -> bool:
    """Has onnxruntime a kernel for data of this dtype?"""
    if opset < _FLOAT_ONLY_BEFORE.get(op, 0):
        return dtype in _FLOAT
    if op == "MatMul" and opset < 9:
        return dtype in _FLOATS
    return dtype in RUNNABLE[op] if op in RUNNABLE else (op, dtype) not in _MISSING


def ir_version(opset: int) -> int:
    """The oldest file version that has this opset, and whose initializers need not be inputs."""
    return max(4, helper.find_min_ir_version_for([helper.make_opsetid("", max(opset, 9))], ignore_unknown=True))


def check_opset(opset: object) -> None:
    if type(opset) is not int or not OLDEST_OPSET <= opset <= INSTALLED_OPSET:
        raise VizoptError(f"The opset is a number from {OLDEST_OPSET} to {INSTALLED_OPSET}, not {opset!r}.")

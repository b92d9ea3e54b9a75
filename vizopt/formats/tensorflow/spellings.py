"""TensorFlow's ops as kinds. Those on images are in `images.py`.

Attributes that only repeat the dtypes and the number of the inputs (T, N, Tidx) come from `signatures.py`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vizopt import ops
from vizopt.formats.spelling import Attr, Fixed, Operand, Spelling, Spellings, constant_of
from vizopt.formats.tensorflow import images
from vizopt.formats.tensorflow.attrs import DType
from vizopt.formats.tensorflow.custom import (
    Custom,
    Read,
    Write,
    as_number,
    as_tuple,
    dtype_attr,
    int32,
    integer_in,
    is_last_axis,
    need,
)  # fmt: skip
from vizopt.ir import dims, dtypes
from vizopt.ir.node import Node
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type, same_shape
from vizopt.ops.core.term import Expr

Types = Sequence[Type]
Params = Mapping[str, Any]

_SAME_NAME = """
    Identity Snapshot StopGradient PreventGradient NoOp Sub Mul FloorDiv TruncateDiv Pow Maximum Minimum
    SquaredDifference Neg Abs Sign Square Sqrt Rsqrt Reciprocal Conj Invert Exp Expm1 Log Log1p
    Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Floor Ceil Round
    Sigmoid Softplus Softsign Relu Elu Selu
    Less LessEqual Greater GreaterEqual IsInf IsFinite Reshape BroadcastTo Fill Tile
"""
_OTHER_NAME = {
    "RealDiv": ops.Div, "Div": ops.Div, "FloorMod": ops.Mod, "TruncateMod": ops.FMod, "Mod": ops.FMod,
    "Inv": ops.Reciprocal, "Rint": ops.Round, "IsNan": ops.IsNaN, "LogicalAnd": ops.And, "LogicalOr": ops.Or,
    "LogicalNot": ops.Not, "SelectV2": ops.Where, "Slice": ops.Crop,
}  # fmt: skip
_REDUCTIONS = {
    "Sum": ops.ReduceSum, "Mean": ops.ReduceMean, "Prod": ops.ReduceProd, "Max": ops.ReduceMax,
    "Min": ops.ReduceMin, "All": ops.ReduceAll, "Any": ops.ReduceAny, "EuclideanNorm": ops.ReduceL2,
}  # fmt: skip
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _every_input(node: Node, types: Types) -> Read:
    return range(len(types)), {}


def _gradient_wrapper(node: Node, types: Types) -> Read:
    need(len(types) == 1 or (node.source is not None and node.source.only_first_matters))
    return (0,), {}


def _write_add_n(expr: Expr) -> Write:
    need(not expr.broadcasts or len(expr.args) == 1 or same_shape(*(arg.type for arg in expr.args)))
    return range(len(expr.args)), {}


def _read_bias_add(node: Node, types: Types) -> Read:
    need(node.attrs.get("data_format", "NHWC") == "NHWC" or types[0].rank == 2)
    return (0, 1), {}


def _write_bias_add(expr: Expr) -> Write:
    need(len(expr.args) == 2)
    x, bias = (arg.shape or () for arg in expr.args)
    need(len(x) >= 2 and bias == x[-1:])
    return (0, 1), {}


def _write_layer_bias(expr: Expr) -> Write:
    """TensorFlow fuses a convolution or a product with a BiasAdd, and not with an AddV2."""
    need(expr.args[0].kind in (ops.Conv, ops.ConvTranspose, ops.MatMul) and expr.args[-1].is_constant)
    return _write_bias_add(expr)


def _read_select(node: Node, types: Types) -> Read:
    """A vector chooses whole rows, which is not how it would broadcast."""
    rank = types[0].rank
    need(rank is not None and (rank != 1 or 1 in (types[1].rank, types[2].rank)))
    return (0, 1, 2), {}


def _write_reduction(expr: Expr) -> Write:
    rank = expr.args[0].rank
    need(expr.axes is not None or rank is not None)
    return (0, int32(range(rank) if expr.axes is None else expr.axes)), {"keep_dims": expr.keepdims}


def _read_reduction(node: Node, types: Types) -> Read:
    axes = as_tuple(constant_of(types[1]))
    return (0,), {"axes": axes, "keepdims": node.attrs.get("keep_dims", False)}


def _write_last_axis(expr: Expr) -> Write:
    need(is_last_axis(expr))
    return (0,), {}


def _read_top_k(node: Node, types: Types) -> Read:
    need(node.attrs.get("sorted", True))
    return (0,), {"k": integer_in(types[1]), "to": str(node.attrs.get("index_type", "int32"))}


def _write_top_k(expr: Expr) -> Write:
    need(is_last_axis(expr) and expr.largest)
    return (0, int32(expr.k)), {} if expr.to == "int32" else {"index_type": DType(expr.to)}


def _read_concat(node: Node, types: Types) -> Read:
    at = len(types) - 1 if node.op == "ConcatV2" else 0
    return [i for i in range(len(types)) if i != at], {"axis": integer_in(types[at])}


def _write_concat(expr: Expr) -> Write:
    need(len(expr.args) > 1)
    return (*range(len(expr.args)), int32(expr.axis)), {}


def _read_split(node: Node, types: Types) -> Read:
    return (1,), {"axis": integer_in(types[0]), "count": node.attrs["num_split"]}


def _write_split(expr: Expr) -> Write:
    """This op only cuts equal parts."""
    shape = expr.args[0].shape
    was_even = expr.like is not None and expr.like.op == "Split" and expr.like.ports == expr.count
    is_even = shape is not None and dims.exact_div(shape[expr.axis], expr.count) is not None
    need((was_even or is_even) if expr.sizes is None else len(set(expr.sizes)) == 1)
    return (int32(expr.axis), 0), {"num_split": expr.count}


def _read_split_v(node: Node, types: Types) -> Read:
    return (0,), {"axis": integer_in(types[2]), "sizes": as_tuple(constant_of(types[1]))}


def _write_split_v(expr: Expr) -> Write:
    need(expr.sizes is not None)
    return (0, int32(expr.sizes), int32(expr.axis)), {"num_split": len(expr.sizes)}


def _read_strided_slice(node: Node, types: Types) -> Read:
    return (0, 1, 2), {"strides": constant_of(types[3]), **{mask: node.attrs.get(mask, 0) for mask in _MASKS}}


def _write_strided_slice(expr: Expr) -> Write:
    return (0, 1, 2, Tensor.of(expr.strides, expr.args[1].dtype)), {mask: expr.params[mask] for mask in _MASKS}


def _write_squeeze(expr: Expr) -> Write:
    need(expr.axes != ())  # to TensorFlow, no axes means all
    return (0,), {"squeeze_dims": expr.axes or ()}


def _one_axis(axes: tuple[int, ...]) -> int:
    need(len(axes) == 1)
    return axes[0]


def _is_padding(types: Types, params: Params) -> bool:
    """TensorFlow does not crop, and mirrors at most once."""
    pads, shape, mode = params["pads"], types[0].shape, params["mode"]
    if mode != "constant" and shape is not None:
        room = [size - (mode == "reflect") for size in shape]
        if any(isinstance(most, int) and max(pair) > most for pair, most in zip(pads, room)):
            return False
    return types[0].dtype in dtypes.PLAIN and bool(pads) and min(map(min, pads)) >= 0


def _mirror_mode(mode: str) -> str:
    need(mode in ("reflect", "symmetric"))
    return mode.upper()


def _counts_from_the_front(types: Types, params: Params) -> bool:
    """TensorFlow takes no negative index."""
    indices = types[1].value
    return indices is None or not indices.size or (indices.uniform if indices.is_splat else indices.array.min()) >= 0


def _read_gather(node: Node, types: Types) -> Read:
    need(_counts_from_the_front(types, {}))
    axis, batch_dims = integer_in(types[2]), node.attrs.get("batch_dims", 0)
    need(batch_dims >= 0)
    return (0, 1), {"axis": axis or batch_dims, "batch_dims": batch_dims}


def _write_gather(expr: Expr) -> Write:
    need(_counts_from_the_front([arg.type for arg in expr.args], {}))
    return (0, 1, int32(expr.axis)), {"batch_dims": expr.batch_dims} if expr.batch_dims else {}


def _write_matmul(expr: Expr) -> Write:
    need(all(arg.rank == 2 for arg in expr.args))
    return (0, 1), {"transpose_a": expr.transpose_a, "transpose_b": expr.transpose_b}


def _write_batch_matmul(expr: Expr) -> Write:
    need(all((arg.rank or 0) >= 2 for arg in expr.args))
    return (0, 1), {"adj_x": expr.transpose_a, "adj_y": expr.transpose_b}


def _read_matmul(node: Node, types: Types) -> Read:
    need(all(type.rank is None or type.rank >= 2 for type in types))
    need(node.attrs.get("Tout", types[0].dtype) == types[0].dtype)
    flags = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
    return (0, 1), {key: node.attrs.get(flag, False) for key, flag in zip(("transpose_a", "transpose_b"), flags)}


def _is_explicit_einsum(types: Types, params: Params) -> bool:
    return len(types) <= 2 and "->" in params["equation"] and " " not in params["equation"]


def _arithmetic() -> Iterator[Spelling]:
    yield from (Spelling(op, getattr(ops, op)) for op in _SAME_NAME.split())
    yield from (Spelling(op, kind) for op, kind in _OTHER_NAME.items())
    yield Custom("IdentityN", ops.Identity, _gradient_wrapper)
    yield Custom("CheckNumerics", ops.CheckNumerics, _every_input, lambda expr: ((0,), {"message": "Not finite"}))
    yield Custom("BiasAdd", ops.Add, _read_bias_add, _write_layer_bias)
    yield Spelling("AddV2", ops.Add)
    yield Spelling("Add", ops.Add)
    yield Custom("AddN", ops.Add, lambda node, types: (range(len(types)), {"broadcasts": False}), _write_add_n)
    yield Custom("BiasAdd", ops.Add, _read_bias_add, _write_bias_add)
    yield Custom("BiasAddV1", ops.Add, _every_input)
    for op in ("Equal", "NotEqual"):
        yield Spelling(op, getattr(ops, op), attrs={"incompatible_shape_error": True})
    yield Custom("Select", ops.Where, _read_select)
    yield Spelling("Cast", ops.Cast, attrs={"Truncate": False}, to=dtype_attr("DstT"))
    yield Spelling("Bitcast", ops.Bitcast, to=dtype_attr("type"))
    yield Spelling("Relu6", ops.Clip, low=Fixed(0), high=Fixed(6))
    yield Spelling(
        "ClipByValue",
        ops.Clip,
        when=lambda types, params: None not in (low := params["low"], high := params["high"]) and low <= high,
        low=Operand(1, decode=as_number),
        high=Operand(2, decode=as_number),
    )
    yield Spelling("LeakyRelu", ops.LeakyRelu, alpha=Attr("alpha", 0.2, encode=float))
    for op, distribution in (("RandomUniform", "uniform"), ("RandomStandardNormal", "normal")):
        yield Spelling(op, ops.Random, distribution=Fixed(distribution), to=dtype_attr("dtype"))


def _reductions() -> Iterator[Spelling]:
    yield from (Custom(op, kind, _read_reduction, _write_reduction) for op, kind in _REDUCTIONS.items())
    axis = Operand(1, "int32", decode=as_number)
    for op in ("ArgMax", "ArgMin"):
        yield Spelling(op, getattr(ops, op), axis=axis, to=dtype_attr("output_type", default="int64"))
    flags = {name: Attr(name, False, encode=bool) for name in ("exclusive", "reverse")}
    yield Spelling("Cumsum", ops.CumSum, when=None, attrs=None, axis=axis, **flags)
    for op in ("Softmax", "LogSoftmax"):
        yield Custom(op, getattr(ops, op), _every_input, _write_last_axis)
    yield Custom("TopKV2", ops.TopK, _read_top_k, _write_top_k)
    yield Custom("MatMul", ops.MatMul, _read_matmul, _write_matmul)
    yield Custom("BatchMatMulV2", ops.MatMul, _read_matmul, _write_batch_matmul)
    yield Custom("BatchMatMul", ops.MatMul, _read_matmul)
    yield Custom("BatchMatMulV3", ops.MatMul, _read_matmul)
    yield Spelling("Einsum", ops.Einsum, when=_is_explicit_einsum, equation=Attr("equation"))


def _layout() -> Iterator[Spelling]:
    yield Spelling("Transpose", ops.Transpose, perm=Operand(1, "int32"))
    yield Spelling("Shape", ops.Shape, to=dtype_attr("out_type", default="int32"))
    yield Spelling("Size", ops.Size, to=dtype_attr("out_type", default="int32"))
    yield Spelling("Rank", ops.Rank)
    yield Spelling("Range", ops.Range, when=lambda types, _: not any(type.rank for type in types))
    yield Spelling("ZerosLike", ops.FillLike, number=Fixed(0))
    yield Spelling("OnesLike", ops.FillLike, number=Fixed(1))
    yield Custom(
        "Squeeze",
        ops.Squeeze,
        lambda node, types: ((0,), {"axes": node.attrs.get("squeeze_dims") or None}),
        _write_squeeze,
    )
    yield Spelling("ExpandDims", ops.Unsqueeze, axes=Operand(1, "int32", decode=as_tuple, encode=_one_axis))
    yield Custom("ConcatV2", ops.Concat, _read_concat, _write_concat)
    yield Custom("Concat", ops.Concat, _read_concat)
    yield Spelling("Pack", ops.Stack, axis=Attr("axis", 0))
    yield Spelling("Unpack", ops.Unstack, axis=Attr("axis", 0), count=Attr("num"))
    yield Custom("Split", ops.Split, _read_split, _write_split)
    yield Custom("SplitV", ops.Split, _read_split_v, _write_split_v)
    yield Custom("StridedSlice", ops.StridedSlice, _read_strided_slice, _write_strided_slice)
    yield Spelling("ReverseV2", ops.Reverse, axes=Operand(1, "int32"))
    pads, mode = Operand(1, "int32"), Attr("mode", decode=str.lower, encode=_mirror_mode)
    yield Spelling("Pad", ops.Pad, when=_is_padding, pads=pads)
    yield Spelling("PadV2", ops.Pad, when=_is_padding, pads=pads, fill=Operand(2, decode=as_number))
    yield Spelling("MirrorPad", ops.Pad, when=_is_padding, pads=pads, mode=mode)
    yield Custom("GatherV2", ops.Gather, _read_gather, _write_gather)
    yield Spelling("Gather", ops.Gather, when=_counts_from_the_front)
    strict = {"bad_indices_policy": ""}
    yield Spelling("GatherNd", ops.GatherND, when=_counts_from_the_front, attrs=strict)
    yield Spelling("TensorScatterUpdate", ops.ScatterND, when=_counts_from_the_front, attrs=strict)
    depth = Operand(1, "int32", decode=as_number)
    yield Spelling("OneHot", ops.OneHot, depth=depth, axis=Attr("axis", -1), wraps=Fixed(False))


TABLE = Spellings([*_arithmetic(), *_reductions(), *_layout(), *images.spellings()])
WITHOUT_ATTRIBUTES = frozenset(
    op
    for op, (spelling, *others) in TABLE.by_op.items()
    if type(spelling) is Spelling
    and not (others or spelling.attrs or any(isinstance(slot, Attr) for slot in spelling.slots.values()))
)
"""The ops that are read from the types of their inputs alone."""

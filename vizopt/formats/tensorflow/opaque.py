"""The shapes that can be told of ops without a kernel: control flow, variables, calls and the rest."""

from collections.abc import Sequence
from dataclasses import replace

from vizopt.analysis.infer import infer
from vizopt.formats.tensorflow.attrs import Dims, Stored
from vizopt.formats.tensorflow.tensors import read_shape
from vizopt.ir import dims
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ir.types import Shape, Type

SWITCHES = frozenset({"Switch", "RefSwitch", "_SwitchN"})
MERGES = frozenset({"Merge", "RefMerge"})
FLOW = MERGES | {
    "Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration", "LoopCond", "ControlTrigger",
}  # fmt: skip

_SHAPED_LIKE_FIRST_INPUT = (FLOW - MERGES) | {
    "AssignAdd", "AssignSub", "BiasAdd", "Cast", "ClipByValue", "Cumprod", "Cumsum", "Dequantize", "Digamma",
    "EnsureShape", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel",
    "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "GuaranteeConst", "Identity", "Lgamma", "LRN",
    "MatrixBandPart", "Print", "QuantizeAndDequantizeV2", "QuantizeV2", "RefIdentity", "ReverseSequence",
    "ReverseV2", "Roll",
}  # fmt: skip
_RANKED_LIKE_FIRST_INPUT = frozenset({
    "BatchToSpaceND", "ConcatV2", "DepthwiseConv2dNative", "MirrorPad", "Pad", "PadV2", "SpaceToBatchND",
    "Transpose",
})  # fmt: skip
_RESIZES = frozenset({"ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor"})
_SIZED_BY_FIRST_INPUT = frozenset(
    {"RandomUniformInt", "StatelessRandomNormalV2", "StatelessRandomUniformV2", "TruncatedNormal"}
)
_LISTS_ITS_SHAPES = frozenset({
    "Case", "If", "IteratorGetNext", "StatelessCase", "StatelessIf", "StatelessWhile", "While",
})  # fmt: skip


def recorded_shapes(node: Node, count: int) -> list[Shape | None]:
    """The shapes that TensorFlow inferred when it wrote the node."""
    for key in ("_output_shapes", "output_shapes") if node.op in _LISTS_ITS_SHAPES else ("_output_shapes",):
        listed = node.attrs.get(key)
        if isinstance(listed, tuple) and len(listed) == count and all(isinstance(item, Dims) for item in listed):
            return [item.shape for item in listed]
    return [None] * count


def declared_shape(node: Node, *, empty_is_unknown: bool) -> Shape | None:
    """The `shape` attribute. Old ops could not tell a scalar from an unknown shape."""
    declared = node.attrs.get("shape")
    shape = declared.shape if isinstance(declared, Dims) else None
    return None if empty_is_unknown and shape == () else shape


def derived_shapes(node: Node, types: Sequence[Type], count: int) -> list[Shape | None]:
    """The shapes of the first few outputs, as far as they follow from the inputs and the attributes."""
    op, first = node.op, types[0] if types else Type()
    if op in SWITCHES:
        return [first.shape] * count
    if op in MERGES:
        return [common_shape([type.shape for type in types]), ()]
    if op in ("Variable", "VariableV2", "TemporaryVariable"):
        return [declared_shape(node, empty_is_unknown=op == "Variable")]
    if op == "VarHandleOp":
        return [()]
    if op == "Assign":
        return [type.shape for type in types[1:]]
    if op == "IdentityN":
        return [type.shape for type in types]
    if op == "ShapeN":
        return [(type.rank,) for type in types]
    if op == "Const" and isinstance(node.source, Stored) and "value" in node.source:
        return [read_shape(node.source.proto.attr["value"].tensor.tensor_shape)]
    if op in _SHAPED_LIKE_FIRST_INPUT:
        return [first.shape]
    if (shape := _sized_by_operands(op, types)) is not None:
        return [shape]
    if op in _RANKED_LIKE_FIRST_INPUT and first.rank is not None:
        return [(None,) * first.rank]
    if op in _SIZED_BY_FIRST_INPUT and first.rank == 1:
        return [first.elements]
    return []


def _sized_by_operands(op: str, types: Sequence[Type]) -> Shape | None:
    """For ops whose sizes are operands. Where an image may have any size, Keras computes those from its shape."""
    if len(types) < 2:
        return None
    shape, listed, last = types[0].shape, types[1].elements, types[-1].elements
    if op in _RESIZES:
        batch, _, _, channels = shape if shape and len(shape) == 4 else (None,) * 4
        return (batch, *_sizes(listed if listed and len(listed) == 2 else (None, None)), channels)
    if op == "Conv2DBackpropInput":
        wanted = types[0].elements or ()
        return _sizes(wanted) if len(wanted) == 4 else (None,) * 4
    if op == "TensorListStack" and types[1].rank == 1 and listed is not None:
        return (None, *_sizes(listed))
    if op == "TensorListGetItem" and types[-1].rank == 1 and last is not None:
        return _sizes(last)
    if shape is None or listed is None or last is None:
        return None
    if op in ("MirrorPad", "Pad", "PadV2") and len(listed) == 2 * len(shape):
        return _bordered(shape, listed, 1)
    if op in ("BatchToSpaceND", "SpaceToBatchND") and len(last) == 2 * len(listed) < 2 * len(shape):
        return _in_blocks(shape, listed, last, to_batch=op == "SpaceToBatchND")
    return None


def _sizes(listed: Shape) -> Shape:
    """None for each that may be negative, which is how TensorFlow says "any"."""
    return tuple([size if size is not None and dims.at_least(size, 0) else None for size in listed])


def _bordered(shape: Shape, borders: Shape, sign: int) -> Shape:
    rows = zip(shape, borders[::2], borders[1::2])
    return tuple([None if None in row else row[0] + (row[1] + row[2]) * sign for row in rows])


def _in_blocks(shape: Shape, block: Shape, borders: Shape, *, to_batch: bool) -> Shape | None:
    """The pair of ops around a dilated convolution."""
    if None in shape or not all(isinstance(size, int) and size > 0 for size in block):
        return None
    batch, spatial, rest = shape[0], shape[1 : 1 + len(block)], shape[1 + len(block) :]
    if to_batch:
        padded = zip(_bordered(spatial, borders, 1), block)
        return (batch * dims.product(block), *[size and size // by for size, by in padded], *rest)
    spread = tuple([size * by for size, by in zip(spatial, block)])
    return (batch // dims.product(block), *_bordered(spread, borders, -1), *rest)


def common_shape(shapes: Sequence[Shape | None]) -> Shape | None:
    """What holds whichever of them it is. A loop's back edge has no shape at first, so nothing is assumed."""
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) != 1:
        return None
    return tuple([sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known)])


def refined(shape: Shape | None, recorded: Shape | None) -> Shape | None:
    """`shape`, with its gaps filled from what TensorFlow recorded."""
    if shape is None or recorded is None or len(shape) != len(recorded):
        return recorded if shape is None else shape
    return tuple([other if dim is None else dim for dim, other in zip(shape, recorded)])


def specialized(function: Graph, shapes: Sequence[Shape | None]) -> Graph:
    """The function inferred again for arguments of these shapes, if it declares less about them."""
    given = {}
    for name, shape in zip(function.inputs, shapes):
        node = function.nodes[name]
        if (known := refined(node.attrs["shape"].shape, shape)) != node.attrs["shape"].shape:
            given[name] = node._replace(attrs={**node.attrs, "shape": Dims(known)})
    if not given or any(node.calls for node in function):  # with calls in it, the work would multiply
        return function
    return replace(function, nodes=infer([given.get(node.name, node) for node in function], function.dialect))


def result_shapes(function: Graph, arguments: Sequence[Type]) -> list[Shape | None]:
    """The shapes of a function's results, in terms of the sizes of one call's arguments."""
    sizes: dict[str, dims.Dim] = {}
    for name, argument in zip(function.inputs, arguments):
        declared = function.nodes[name].types[0]
        if declared.rank == argument.rank:
            pairs = zip(declared.shape or (), argument.shape or ())
            sizes.update((atom, given) for dim, given in pairs if (atom := dims.as_atom(dim)))

    def at_this_call(dim: dims.Dim) -> dims.Dim | None:
        return dims.substitute(dim, sizes) if dims.symbols_in(dim) <= sizes.keys() else None

    shapes = [function.type_of(ref).shape for ref in function.outputs.values()]
    return [None if shape is None else tuple(map(at_this_call, shape)) for shape in shapes]

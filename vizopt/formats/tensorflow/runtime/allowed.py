"""The ops that a check may run in TensorFlow. None touches a file, the network or Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from vizopt.formats.tensorflow.signatures import registered
from vizopt.formats.tensorflow.spellings import TABLE

_OPS = """
    Const Placeholder PlaceholderV2 PlaceholderWithDefault NoOp IdentityN Assert EnsureShape GuaranteeConst ShapeN
    PartitionedCall StatefulPartitionedCall If StatelessIf While StatelessWhile Case StatelessCase
    Switch RefSwitch Merge RefMerge Enter RefEnter Exit RefExit NextIteration RefNextIteration LoopCond ControlTrigger
    Variable VariableV2 VarHandleOp TemporaryVariable DestroyTemporaryVariable Assign AssignAdd AssignSub
    AssignVariableOp AssignAddVariableOp AssignSubVariableOp ReadVariableOp ResourceGather
    TensorArrayV3 TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3 TensorArrayWriteV3
    EmptyTensorList TensorListFromTensor TensorListGetItem TensorListLength TensorListPushBack TensorListReserve
    TensorListSetItem TensorListStack
    RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal Multinomial StatelessRandomGetKeyCounter
    StatelessRandomNormalV2 StatelessRandomUniformV2
    Atan2 BatchToSpaceND Bincount BitwiseAnd BitwiseOr BitwiseXor BroadcastArgs Cholesky Complex ComplexAbs
    Conv3D CropAndResize Cumprod Dequantize Digamma DivNoNan DynamicPartition DynamicStitch ExtractImagePatches
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel FFT IFFT Imag InvertPermutation
    IRFFT LeftShift Lgamma ListDiff LRN MatrixBandPart MatrixDiagV3 MatrixInverse MulNoNan NonMaxSuppressionV3
    NonMaxSuppressionV4 NonMaxSuppressionV5 QuantizeAndDequantizeV2 QuantizeV2 Real ResizeBicubic ResizeBilinear
    ResizeNearestNeighbor ReverseSequence RFFT RightShift Roll ScatterNd SegmentSum Select SpaceToBatchND
    SparseToDense TensorScatterAdd TensorScatterUpdate Unique UnsortedSegmentSum Where Xdivy Xlogy
"""
"""Besides those that vizopt has kernels for."""


def needed_nodes(graph_def: Any, fetches: Iterable[str]) -> Iterator[Any]:
    """Every NodeDef that the fetches need, and all those of the functions that these name."""
    nodes = {node.name: node for node in graph_def.node}
    functions = {function.signature.name: function for function in graph_def.library.function}
    names = list(fetches)
    queue = []
    for name in names:
        if (node := nodes.pop(name.lstrip("^").partition(":")[0], None)) is not None:
            queue.append(node)
            names += node.input
    for node in queue:
        yield node
        for name in (node.op, *_functions_in(node.attr)):
            if name in functions:
                queue += functions.pop(name).node_def


def _functions_in(attrs: Any) -> Iterator[str]:
    for value in attrs.values():
        for function in (value.func, *value.list.func):
            if function.name:
                yield function.name
                yield from _functions_in(function.attr)


def refused_op(graph_def: Any, fetches: Iterable[str]) -> str | None:

    functions = {function.signature.name for function in graph_def.library.function}
    allowed = {*TABLE.by_op, *_OPS.split(), *(name for name in functions if not registered(name))}
    for node in needed_nodes(graph_def, fetches):
        for name in (node.op, *_functions_in(node.attr)):  # a call can name an op, too
            if name not in allowed:
                return name
    return None

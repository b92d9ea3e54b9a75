"""Nodes whose result has one shape in the specification, or in onnx's inference, and another in onnxruntime.

Such a node is opaque, and only what all of them agree on is inferred. Otherwise a Shape of it would be folded
to an answer that the runtime does not give.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vizopt import ops
from vizopt.formats.onnx.forms import given, paired, vector
from vizopt.formats.spelling import Unspellable
from vizopt.ir.node import Node
from vizopt.ir.types import Type
from vizopt.ops.inference import windows

Types = Sequence[Type]
Agreed = list[Type] | None
"""The types of the results, or None if all agree."""


def has_mismatch(node: Node, types: Types) -> bool:
    return _judged(_BY_OP.get(node.op), node, types) is not None


def agreed_types(node: Node, types: Types) -> Agreed:
    """For an opaque node, in place of onnx's inference."""
    return _judged(_BY_OP.get(node.op), node, types) or _judged(_MISINFERRED.get(node.op), node, types)


def _judged(judge: Callable[[Node, Types], Agreed] | None, node: Node, types: Types) -> Agreed:
    try:
        return judge(node, types) if judge else None
    except (Unspellable, LookupError, TypeError, ValueError):  # a parameter is not constant, or is malformed
        return None


def ends_past_the_front(ends: Type, steps: Sequence[int] | None) -> bool:
    """Going backwards to the largest int32 or int64, onnxruntime takes everything and the specification nothing."""
    return any(step < 0 and end in (2**31 - 1, 2**63 - 1) for end, step in zip(ends.elements or (), steps or ()))


def _slice(node: Node, types: Types) -> Agreed:
    if len(types) < 5 or not ends_past_the_front(types[2], vector(given(node, types, 4))):
        return None
    x = types[0]
    return [Type(x.dtype, x.shape and (None,) * len(x.shape))]


def _squeeze(node: Node, types: Types) -> Agreed:
    """An empty list squeezes every axis of size 1, or none."""
    return [Type(types[0].dtype)] if node.attrs.get("axes", given(node, types, 1)) == () else None


def _split_to_sequence(node: Node, types: Types) -> Agreed:
    """With one size for all parts, only onnxruntime heeds `keepdims`."""
    has_one_size = len(types) > 1 and node.inputs[1].node and types[1].rank != 1
    return [Type("sequence")] if has_one_size and not node.attrs.get("keepdims", 1) else None


def _is_same_padded(attrs: Mapping[str, Any]) -> bool:
    return attrs.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _pool(node: Node, types: Types) -> Agreed:
    attrs = node.attrs
    pads = paired(attrs.get("pads", ())) or None
    moves: Any = windows.slides(attrs["kernel_shape"], attrs.get("strides"), attrs.get("dilations"), pads)
    if _is_same_padded(attrs):  # onnxruntime ignores dilations here, and pads by negative amounts
        differs = any(move.dilation > 1 or move.window < move.stride for move in moves)
    else:  # and it finds a place for a window that is too large
        sizes = (types[0].shape or ())[2:]
        differs = any(isinstance(size, int) and size + sum(move.pad) < move.span for move, size in zip(moves, sizes))
    return _pooled(types[0]) if differs else None


def _pool_with_ceil_mode(node: Node, types: Types) -> Agreed:
    """Before opset 22, onnx counts a last window that starts in the padding."""
    return _pooled(types[0]) if node.attrs.get("ceil_mode") else None


def _pooled(x: Type) -> list[Type]:
    shape = x.shape and (*x.shape[:2], *[None] * len(x.shape[2:]))
    return [Type(x.dtype, shape), Type("int64", shape)]


def _conv_transpose(node: Node, types: Types) -> Agreed:
    attrs, (x, w) = node.attrs, types[:2]
    if "output_shape" not in attrs and not _is_same_padded(attrs):
        return None
    if x.shape is None or w.shape is None:
        return [Type(x.dtype)]
    sizes = attrs.get("output_shape", ())[2 - len(x.shape) :]
    if not sizes:  # each axis grows by its stride, unless that would take negative pads
        moves = windows.slides(w.shape[2:], attrs.get("strides"), attrs.get("dilations"), None)
        fit = [isinstance(move.window, int) and move.span >= move.stride for move in moves]
        sizes = [size * move.stride if fits else None for size, move, fits in zip(x.shape[2:], moves, fit)]
    return [Type(x.dtype, (x.shape[0], w.shape[1] * attrs.get("group", 1), *sizes))]


def _scaled(node: Node, types: Types) -> Agreed:
    """onnx multiplies sizes by scales in 64 bits, where 5 * 1.4 is 6, and onnxruntime in 32 bits."""
    x, attrs = types[0], node.attrs
    scales = attrs.get("scales") or given(node, types, 1 if len(types) == 2 else 2)
    if not scales or x.shape is None:
        return None
    if "axes" in attrs or attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        return [Type(x.dtype, (None,) * len(x.shape))]
    return [ops.Resize.infer(x, scales=scales)]


_POOLS = ("AveragePool", "LpPool", "MaxPool")
_BY_OP = {
    **dict.fromkeys(_POOLS, _pool),
    "ConvTranspose": _conv_transpose,
    "Slice": _slice,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
}
_MISINFERRED = {**dict.fromkeys(_POOLS, _pool_with_ceil_mode), "Resize": _scaled, "Upsample": _scaled}
"""Here only onnx's inference is wrong, so it matters only if the node is opaque for another reason."""

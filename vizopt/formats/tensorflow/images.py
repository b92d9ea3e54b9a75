"""Spellings of the ops on images. Every layout is read, but the CPU runs only channels-last."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from vizopt import ops
from vizopt.formats.spelling import Spelling, constant_of
from vizopt.formats.tensorflow.custom import Custom, Read, Write, int32, need
from vizopt.ir.node import Node
from vizopt.ir.types import Type
from vizopt.ops.core.term import Expr
from vizopt.ops.inference.windows import slides

Types = Sequence[Type]

_SAMPLINGS: dict[tuple[str, bool, bool], dict[str, str]] = {
    ("linear", False, False): {"coordinates": "asymmetric"},
    ("linear", False, True): {"coordinates": "half_pixel"},
    ("linear", True, False): {"coordinates": "align_corners"},
    ("nearest", False, False): {"coordinates": "asymmetric", "nearest": "floor"},
    ("nearest", False, True): {"coordinates": "tf_half_pixel_for_nn", "nearest": "floor"},
    ("nearest", True, False): {"coordinates": "align_corners", "nearest": "round_prefer_ceil"},
}
"""By mode, `align_corners` and `half_pixel_centers`."""


def _is_channels_last(node: Node) -> bool:
    layout = node.attrs.get("data_format", "NHWC")
    need(layout in ("NHWC", "NCHW", "NDHWC", "NCDHW"))
    return layout.endswith("C")


def _spatial(node: Node, values: Sequence[Any], plain: Any = 1) -> tuple[Any, ...]:
    """TensorFlow has entries for the batch and the channels too, which must do nothing."""
    channels, spatial = (values[-1], values[1:-1]) if _is_channels_last(node) else (values[1], values[2:])
    need(values[0] == channels == plain)
    return tuple(spatial)


def _read_slide(node: Node) -> dict[str, Any]:
    strides = _spatial(node, node.attrs["strides"])
    flat = node.attrs.get("explicit_paddings", ())
    padding = node.attrs["padding"]
    if padding == "EXPLICIT":
        pads: Any = _spatial(node, list(zip(flat[::2], flat[1::2])), (0, 0))
    else:
        pads = {"SAME": "same_upper", "VALID": ((0, 0),) * len(strides)}[padding]
    dilations = _spatial(node, node.attrs["dilations"]) if "dilations" in node.attrs else (1,) * len(strides)
    return {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "channels_last": _is_channels_last(node),
    }


def _write_slide(expr: Expr, rank: int, *, explicit: bool, dilates: bool) -> dict[str, Any]:
    """`rank` is the number of spatial axes. `explicit` and `dilates` say what the op's kernel can do."""
    need(expr.channels_last and expr.type.rank == rank + 2 and expr.pads != "same_lower")
    attrs: dict[str, Any] = {"strides": (1, *expr.strides, 1), "padding": "SAME"}
    if expr.pads != "same_upper":
        flat = tuple([amount for pair in expr.pads for amount in pair])
        need(min(flat) >= 0 and (explicit or not any(flat)))
        attrs["padding"] = "EXPLICIT" if any(flat) else "VALID"
        if any(flat):
            attrs["explicit_paddings"] = (0, 0, *flat, 0, 0)
    if max(expr.dilations) > 1:
        need(dilates)
        attrs["dilations"] = (1, *expr.dilations, 1)
    return attrs


def _read_conv(node: Node, types: Types) -> Read:
    return (0, 1), {**_read_slide(node), "filters": "HWIO"}


def _write_conv(rank: int, expr: Expr) -> Write:
    need(len(expr.args) == 2 and expr.filters == "HWIO" and (rank == 2 or expr.groups == 1))
    return (0, 1), _write_slide(expr, rank, explicit=rank == 2, dilates=rank == 2)


def _read_depthwise(node: Node, types: Types) -> Read:
    slide = _read_slide(node)
    need(max(slide["dilations"]) == 1)  # TensorFlow's kernels disagree on what a dilation does here
    return (0, 1), {**slide, "filters": "HWIM"}


def _write_depthwise(expr: Expr) -> Write:
    """Never with EXPLICIT padding: TensorFlow aborts the process when it fuses such an op with a bias."""
    need(len(expr.args) == 2 and expr.filters == "HWIM" and len(set(expr.strides)) == 1)
    if _pads_like_same(expr):
        expr = Expr.of(expr.kind, expr.args, {**expr.params, "pads": "same_upper"})
    return (0, 1), _write_slide(expr, 2, explicit=False, dilates=False)


def _pads_like_same(conv: Expr) -> bool:
    image, window = (conv.args[0].shape or ())[1:3], (conv.args[1].shape or ())[:2]
    if isinstance(conv.pads, str) or not any(map(any, conv.pads)) or not len(image) == len(window) == len(conv.pads):
        return False
    moves = slides(window, conv.strides, conv.dilations, "same_upper")
    is_known = all(isinstance(size, int) for size in (*image, *window))
    return is_known and conv.pads == tuple(move.padding(size) for move, size in zip(moves, image))


def _read_conv_transpose(node: Node, types: Types) -> Read:
    """TensorFlow gives the size of the result, from which follows what is cut off and what is added."""
    slide, (wanted, filters, x) = _read_slide(node), types
    sizes = wanted.elements or ()
    first = 1 if slide["channels_last"] else 2
    sizes = sizes if len(sizes) == 2 else sizes[first : first + 2]
    need(len(sizes) == 2 and x.rank == filters.rank == 4)
    assert x.shape is not None and filters.shape is not None
    if len(wanted.elements or ()) == 4:  # otherwise the convolution has groups
        need((wanted.elements or ())[3 if slide["channels_last"] else 1] == filters.shape[2])
    pads, extras = [], []
    for axis, (size, given, window) in enumerate(zip(sizes, x.shape[first:], filters.shape)):
        need(all(isinstance(number, int) for number in (size, given, window)))
        full = (given - 1) * slide["strides"][axis] + (window - 1) * slide["dilations"][axis] + 1
        cut = max(full - size, 0)
        pads.append((cut // 2, cut - cut // 2) if slide["pads"] == "same_upper" else slide["pads"][axis])
        extras.append(size - full + sum(pads[-1]))
        need(0 <= extras[-1] < slide["strides"][axis])
    return (2, 1), {**slide, "pads": tuple(pads), "output_padding": tuple(extras), "filters": "HWOI"}


def _write_conv_transpose(expr: Expr) -> Write:
    need(len(expr.args) == 2 and expr.filters == "HWOI" and expr.groups == 1)
    attrs = _write_slide(expr, 2, explicit=True, dilates=False)
    sizes = (expr.shape or ())[1:3]
    need(all(isinstance(size, int) for size in sizes))
    need(all(extra < stride for extra, stride in zip(expr.output_padding, expr.strides)))
    need(expr.pads != "same_upper" or not any(expr.output_padding))
    return (int32(expr.shape if expr.type.is_static else sizes), 1, 0), attrs


def _read_pool(node: Node, types: Types) -> Read:
    return (0,), {**_read_slide(node), "window": _spatial(node, node.attrs["ksize"])}


def _write_pool(rank: int, expr: Expr) -> Write:
    attrs = _write_slide(expr, rank, explicit=expr.kind is ops.MaxPool and rank == 2, dilates=False)
    need(not expr.ceil_mode and (attrs["padding"] == "VALID" or not expr.params.get("count_pads")))
    if attrs["padding"] == "EXPLICIT":
        need(all(max(pair) < size for pair, size in zip(expr.pads, expr.window)))
    return (0,), {**attrs, "ksize": (1, *expr.window, 1)}


def _read_batch_norm(node: Node, types: Types) -> Read:
    need(not node.attrs.get("is_training", True))
    axis = -1 if _is_channels_last(node) else 1
    return range(5), {"epsilon": node.attrs.get("epsilon", 1e-4), "axis": axis}


def _write_batch_norm(expr: Expr) -> Write:
    need(expr.rank == 4 and expr.axis == 3)
    return range(5), {"epsilon": float(expr.epsilon), "is_training": False}


def _read_blocks(node: Node, types: Types) -> Read:
    return (0,), {"block": node.attrs["block_size"], "channels_last": _is_channels_last(node)}


def _write_blocks(expr: Expr) -> Write:
    need(expr.channels_last and expr.mode == "DCR" and expr.block > 1)
    return (0,), {"block_size": expr.block}


def _read_resize(mode: str, node: Node, types: Types) -> Read:
    need(mode == "nearest" or types[0].dtype == "float32")  # ResizeBilinear always gives float32
    flags = node.attrs.get("align_corners", False), node.attrs.get("half_pixel_centers", False)
    return (0,), {"sizes": (None, *constant_of(types[1]), None), "mode": mode, **_SAMPLINGS[mode, *flags]}


def _write_resize(mode: str, expr: Expr) -> Write:
    x = expr.args[0]
    need(expr.mode == mode and x.rank == 4 and (mode == "nearest" or x.dtype == "float32"))
    batch, *sizes, channels = expr.shape or ()
    need((batch, channels) == x.shape[::3] and all(isinstance(size, int) and size > 0 for size in sizes))
    if expr.scales is not None:  # the scale must be the one that the sizes imply
        need(all(old * scale == new for old, scale, new in zip(x.shape, expr.scales, expr.shape or ()) if scale != 1))
    fitting = [key for key, params in _SAMPLINGS.items() if key[0] == mode and params.items() <= expr.params.items()]
    need(fitting)
    return (0, int32(sizes)), {"align_corners": fitting[0][1], "half_pixel_centers": fitting[0][2]}


def spellings() -> Iterator[Spelling]:
    yield Custom("Conv2D", ops.Conv, _read_conv, partial(_write_conv, 2))
    yield Custom("Conv3D", ops.Conv, _read_conv, partial(_write_conv, 3))
    yield Custom("DepthwiseConv2dNative", ops.Conv, _read_depthwise, _write_depthwise)
    yield Custom("Conv2DBackpropInput", ops.ConvTranspose, _read_conv_transpose, _write_conv_transpose)
    for op, kind in (("MaxPool", ops.MaxPool), ("AvgPool", ops.AveragePool)):
        yield Custom(op, kind, _read_pool, partial(_write_pool, 2))
        yield Custom(f"{op}3D", kind, _read_pool, partial(_write_pool, 3))
    for op in ("FusedBatchNormV3", "FusedBatchNormV2", "FusedBatchNorm"):
        yield Custom(op, ops.BatchNorm, _read_batch_norm, _write_batch_norm)
    for op in ("DepthToSpace", "SpaceToDepth"):
        yield Custom(op, getattr(ops, op), _read_blocks, _write_blocks)
    for op, mode in (("ResizeBilinear", "linear"), ("ResizeNearestNeighbor", "nearest")):
        yield Custom(op, ops.Resize, partial(_read_resize, mode), partial(_write_resize, mode))

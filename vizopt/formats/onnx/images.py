"""The spellings of convolutions, pools and Resize."""

from collections.abc import Mapping, Sequence
from typing import Any

from vizopt import ops
from vizopt.formats.onnx.forms import Custom, Form, given, need, paired, unpaired
from vizopt.ir.node import Node
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type
from vizopt.ops.core.term import Expr
from vizopt.ops.inference import windows

Types = Sequence[Type]
Params = Mapping[str, Any]


def _read_slide(node: Node) -> dict[str, Any]:
    attrs = node.attrs
    auto = attrs.get("auto_pad") or "NOTSET"
    pads: Any = paired(attrs.get("pads", ())) or None
    if auto != "NOTSET":
        need(not any(attrs.get("pads", ())))
        pads = None if auto == "VALID" else auto.lower()
    return {"strides": attrs.get("strides") or None, "dilations": attrs.get("dilations") or None, "pads": pads}


def _write_slide(expr: Expr, pads: Any) -> dict[str, Any]:
    need(not expr.channels_last and isinstance(expr.strides, tuple))
    attrs = {"strides": expr.strides, "dilations": expr.dilations if set(expr.dilations) != {1} else None}
    if isinstance(pads, str):
        return {**attrs, "auto_pad": pads.upper()}
    return {**attrs, "pads": unpaired(pads)}


def _runnable_pads(expr: Expr, window: Any) -> Any:
    """onnxruntime has "same" padding only for a dense window that is no smaller than its stride."""
    if not isinstance(expr.pads, str):
        return expr.pads
    need(window and expr.args[0].shape)
    moves = windows.slides(window, expr.strides, expr.dilations, expr.pads)
    if all(move.dilation == 1 and move.window >= move.stride for move in moves):
        return expr.pads
    sizes = [1 if move.stride == 1 else size for move, size in zip(moves, expr.args[0].shape[2:])]
    need(all(isinstance(size, int) for size in sizes))
    return tuple([move.padding(size) for move, size in zip(moves, sizes)])


def _window(expr: Expr) -> tuple[int, ...] | None:
    sizes = (expr.args[1].shape or ())[2:]
    return sizes if sizes and all(isinstance(size, int) for size in sizes) else None


def _read_conv(node: Node, types: Types) -> Params:
    params = {**_read_slide(node), "groups": node.attrs.get("group", 1)}
    if isinstance(params["pads"], str) and max(params["strides"] or [1]) > 2:
        # If the stride skips two cells or more, onnxruntime pads by a negative amount and starts further in.
        window = (types[1].shape or ())[2:]
        need(window and all(isinstance(n, int) and n >= step - 1 for n, step in zip(window, params["strides"])))
    return params


def _write_conv(expr: Expr) -> tuple[Sequence[Any], Params]:
    need(expr.filters == "OIHW" and not expr.channels_last)
    attrs = _write_slide(expr, _runnable_pads(expr, _window(expr)))
    return range(len(expr.args)), {**attrs, "group": expr.groups, "kernel_shape": _window(expr)}


def _read_conv_transpose(node: Node, types: Types) -> Params:
    return {**_read_conv(node, types), "output_padding": node.attrs.get("output_padding") or None}


def _write_conv_transpose(expr: Expr) -> tuple[Sequence[Any], Params]:
    need(expr.filters == "IOHW" and isinstance(expr.output_padding, tuple))
    pads, extras, window = expr.pads, expr.output_padding, _window(expr)
    if isinstance(pads, str):
        need(window and not any(extras))
        excess = [m.span - m.stride for m in windows.slides(window or (), expr.strides, expr.dilations, pads)]
        pads, extras = [windows.halves(max(n, 0), pads) for n in excess], tuple([max(-n, 0) for n in excess])
    attrs = {"group": expr.groups, "kernel_shape": window, "output_padding": extras if any(extras) else None}
    return range(len(expr.args)), {**_write_slide(expr, pads), **attrs}


def _read_pool(node: Node, types: Types) -> Params:
    attrs = node.attrs
    params = {**_read_slide(node), "window": attrs.get("kernel_shape"), "ceil_mode": bool(attrs.get("ceil_mode"))}
    if node.op == "AveragePool":
        params["count_pads"] = bool(attrs.get("count_include_pad"))
        # Where the last window hangs over the end, onnx counts the missing cells and onnxruntime does not.
        need(not (params["count_pads"] and params["ceil_mode"]))
    return params


def _write_pool(expr: Expr) -> tuple[Sequence[Any], Params]:
    need(not expr.channels_last)
    pads = _runnable_pads(expr, expr.window)
    # onnxruntime refuses a window that may see nothing but padding.
    need(isinstance(pads, str) or all(max(pair) < size for pair, size in zip(pads, expr.window)))
    flags = {"ceil_mode": expr.ceil_mode, "count_include_pad": expr.params.get("count_pads")}
    attrs = {"kernel_shape": expr.window, **{name: 1 for name, is_set in flags.items() if is_set}}
    return (0,), {**_write_slide(expr, pads), **attrs}


def _read_resize(node: Node, types: Types) -> Params:
    attrs = node.attrs
    need(not attrs.get("antialias") and attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch")
    sizes, scales = given(node, types, 3) or None, given(node, types, 2) or None
    if "axes" in attrs:
        rank, listed = types[0].rank or 0, sizes or scales or ()
        need(len(listed) == len(attrs["axes"]) and all(-rank <= axis < rank for axis in attrs["axes"]))
        by_axis = {axis % rank: value for axis, value in zip(attrs["axes"], listed)}
        sizes = sizes and tuple([by_axis.get(axis) for axis in range(rank)])
        scales = scales and tuple([by_axis.get(axis, 1.0) for axis in range(rank)])
    params = {
        "sizes": sizes,
        "scales": scales,
        "mode": attrs.get("mode", "nearest"),
        "coordinates": attrs.get("coordinate_transformation_mode", "half_pixel"),
        "nearest": attrs.get("nearest_mode", "round_prefer_floor"),
    }
    need(params["mode"] == "nearest" or types[0].dtype not in ("int8", "uint8", "int32"))  # rounding is unspecified
    return params


def _resize(since: int, before: int, missing: set[str]) -> Custom:
    def write(expr: Expr) -> tuple[Sequence[Any], Params]:
        need(expr.coordinates not in missing and (expr.mode == "nearest" or expr.is_float))
        attrs = {"mode": expr.mode, "coordinate_transformation_mode": expr.coordinates, "nearest_mode": expr.nearest}
        empty = Tensor.of([], "float32") if since < 13 else None
        if expr.sizes is None:
            return (0, empty, Tensor.of(expr.scales, "float32")), attrs
        sizes = [size if isinstance(size, int) else None for size in expr.shape or ()]
        if None in sizes:
            need(since >= 18 and all(isinstance(size, int | None) for size in expr.sizes))
            attrs["axes"] = tuple([axis for axis, size in enumerate(expr.sizes) if size is not None])
            sizes = [size for size in expr.sizes if size is not None]
        need(sizes)
        return (0, empty, empty, Tensor.of(sizes, "int64")), attrs

    return Custom("Resize", ops.Resize, _read_resize, write, since=since, before=before)


FORMS: list[Form] = [
    Custom("Conv", ops.Conv, _read_conv, _write_conv, operands=3),
    Custom("ConvTranspose", ops.ConvTranspose, _read_conv_transpose, _write_conv_transpose, operands=3),
    Custom("MaxPool", ops.MaxPool, _read_pool, _write_pool),
    Custom("AveragePool", ops.AveragePool, _read_pool, _write_pool),
    Form("GlobalAveragePool", ops.GlobalAveragePool),
    Form("GlobalMaxPool", ops.GlobalMaxPool),
    _resize(11, 13, {"half_pixel_symmetric"}),
    _resize(13, 18, {"half_pixel_symmetric", "tf_half_pixel_for_nn"}),
    _resize(18, 19, {"half_pixel_symmetric", "tf_half_pixel_for_nn"}),
    _resize(19, 1000, {"tf_half_pixel_for_nn"}),
]

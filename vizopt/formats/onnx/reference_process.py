"""What the worker for onnx's reference evaluator runs.

The evaluator has one kernel for all versions of most ops, so those that once meant something else get their own.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import load_op

from vizopt.ops import LogSoftmax, Softmax


def _over_trailing_axes(op: str, along_rows: Callable[[Any], Any]) -> type:
    """It spans `axis`, which is 1 by default, and every axis after it."""

    def _run(self: Any, x: Any, **_: Any) -> tuple[Any]:
        axis = next((attribute.i for attribute in self.onnx_node.attribute), 1)
        rows = x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))
        return (along_rows(rows).reshape(x.shape) if x.size else x,)

    return type(op, (load_op("", op),), {"op_domain": "", "_run": _run})


def _hardmax(rows: Any) -> Any:
    return (np.arange(rows.shape[1]) == rows.argmax(1, keepdims=True)).astype(rows.dtype)


class RoiAlign(load_op("", "RoiAlign")):  # type: ignore[misc]
    """It does not shift the coordinates by half a pixel."""

    op_domain = ""

    def _run(self, *arrays: Any, **attrs: Any) -> Any:
        return super()._run(*arrays, **{**attrs, "coordinate_transformation_mode": "output_half_pixel"})


_BEFORE_OPSET: dict[type[OpRun], int] = {
    _over_trailing_axes("Hardmax", _hardmax): 13,
    _over_trailing_axes("LogSoftmax", lambda rows: LogSoftmax.compute([rows], {"axis": 1})[0]): 13,
    _over_trailing_axes("Softmax", lambda rows: Softmax.compute([rows], {"axis": 1})[0]): 13,
    RoiAlign: 16,
}


def run(data: bytes, opset: int, feed: dict[str, Any]) -> list[Any]:
    old = [kernel for kernel, changed in _BEFORE_OPSET.items() if opset < changed]
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(ModelProto.FromString(data), new_ops=old).run(None, feed)

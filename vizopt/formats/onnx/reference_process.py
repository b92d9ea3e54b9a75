"""What the worker for onnx's reference evaluator runs.

The evaluator has one kernel for all versions of most ops, so those that once meant something else get their own.
"""

from math import prod
from typing import Any

import numpy as np
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import load_op


def _over_trailing_axes(op: str) -> type:
    """It spans `axis`, which is 1 by default, and every axis after it."""
    modern = load_op("", op)

    def _run(self: Any, x: Any, **_: Any) -> tuple[Any]:
        axis = next((attribute.i for attribute in self.onnx_node.attribute), 1)
        self.axis = 1
        (rows,) = modern._run(self, x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:])))
        return (rows.reshape(x.shape),)

    return type(op, (modern,), {"op_domain": "", "_run": _run})


class RoiAlign(load_op("", "RoiAlign")):  # type: ignore[misc]
    """It does not shift the coordinates by half a pixel."""

    op_domain = ""

    def _run(self, *arrays: Any, **attrs: Any) -> Any:
        return super()._run(*arrays, **{**attrs, "coordinate_transformation_mode": "output_half_pixel"})


_BEFORE_OPSET: dict[type[OpRun], int] = {
    **{_over_trailing_axes(op): 13 for op in ("Hardmax", "LogSoftmax", "Softmax")},
    RoiAlign: 16,
}


def run(data: bytes, opset: int, feed: dict[str, Any]) -> list[Any]:
    old = [kernel for kernel, changed in _BEFORE_OPSET.items() if opset < changed]
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(ModelProto.FromString(data), new_ops=old).run(None, feed)

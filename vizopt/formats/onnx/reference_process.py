"""What the worker for onnx's reference evaluator runs."""

from typing import Any

import numpy as np
import onnx.reference.ops  # noqa: F401  (now, since the first call would otherwise spend its time on it)
from onnx.reference import ReferenceEvaluator


def run(model: bytes, feed: dict[str, Any]) -> list[Any]:
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)

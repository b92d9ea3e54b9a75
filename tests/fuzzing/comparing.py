"""Do two results of a runtime differ by more than rounding? Only numpy and the runtime's own answers decide."""

import ml_dtypes
import numpy as np

from fuzzing.drafts import is_float

NUDGES = 12
MARGIN = 4
"""How much further than the nudges a result may move."""

_ROUNDING = {
    "Add", "AddN", "AddV2", "AveragePool", "AvgPool", "BatchMatMulV2", "BatchNormalization", "BiasAdd", "Conv",
    "Conv2D", "ConvTranspose", "Cos", "Cosh", "CumSum", "Cumsum", "DepthwiseConv2dNative", "Div", "Einsum", "Elu",
    "Erf", "Erfc", "Exp", "Expm1", "FusedBatchNormV3", "Gelu", "Gemm", "HardSigmoid", "HardSwish",
    "InstanceNormalization", "LayerNormalization", "LeakyRelu", "Log", "Log1p", "LogSoftmax", "MatMul", "Mean", "Mul",
    "Pow", "Prod", "RealDiv", "Reciprocal", "ReduceL2", "ReduceLogSumExp", "ReduceMean", "ReduceProd", "ReduceSum",
    "ReduceSumSquare", "Rsqrt", "Selu", "Sigmoid", "Sin", "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Square",
    "SquaredDifference", "Sub", "Sum", "Tan", "Tanh", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh",
}  # fmt: skip


def epsilon(dtype):
    return float(ml_dtypes.finfo(np.dtype(dtype)).eps)


def nudging(rng, lean):
    """Factors that move a result by a few units in its last place. With a `lean`, all go the same way."""

    def factor(op, dtype):
        if op not in _ROUNDING:
            return None
        return np.array(1 + (lean or rng.integers(-2, 3)) * epsilon(dtype)).astype(dtype)

    return factor


def nudged_feed(feed, rng):
    """The terms of a sum must move apart from each other to show that they cancel."""

    def nudged(array):
        factors = 1 + rng.integers(-2, 3, array.shape) * epsilon(array.dtype)
        return np.asarray(array.astype(np.float64) * factors).astype(array.dtype)

    return {name: nudged(array) if is_float(array.dtype) else array for name, array in feed.items()}


def _unequal(a, b):
    """NaN equals NaN, and 0 equals -0."""
    return np.asarray((a != b) & ((a == a) | (b == b)))


def _gap(a, b):
    """Infinite where only one of them is finite."""
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(np.float64) - b.astype(np.float64))
    return np.where(_unequal(a, b), np.where(np.isnan(gap), np.inf, np.maximum(gap, 1e-320)), 0)


def difference(a, b, drift, nudged=()):
    """How `b` differs from `a`, or "". Floats may `drift`, relative to the largest, and move as `nudged` ones do."""
    if isinstance(a, list):
        found = (difference(*pair, drift) for pair in zip(a, b))
        return next(filter(None, found), "") if len(a) == len(b) else "has another length"
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        is_unsteady = any(other.shape != a.shape for other in nudged)
        return "" if is_unsteady and a.dtype == b.dtype else f"was {a.dtype}{[*a.shape]} and is {b.dtype}{[*b.shape]}"
    if not _unequal(a, b).any():
        return ""
    gap, slack = _gap(a, b), np.zeros(a.shape)
    if is_float(a.dtype):
        numbers = np.abs(a.astype(np.float64))
        slack += max(drift, epsilon(a.dtype) ** 0.5) * numbers.max(initial=0, where=np.isfinite(numbers))
        slack += float(ml_dtypes.finfo(a.dtype).smallest_normal) * (a.dtype != np.float16)  # kernels flush the rest
    for moved in (_gap(a, other) for other in nudged if other.shape == a.shape):
        reach = MARGIN * moved.max(initial=0, where=np.isfinite(moved))
        slack = np.maximum(slack, np.where(np.isinf(moved), np.inf, reach))
    if not (wrong := gap > slack).any():
        return ""
    index = tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, gap, -1)), a.shape)))
    return f"at {list(index)} was {a[index]} and is {b[index]}"

"""How far two tensors are apart, in one number that a few outliers do not decide."""

from __future__ import annotations

from typing import Any

import numpy as np

from vizopt.check.numerics import as_numbers, is_float, unequal
from vizopt.ir import dtypes
from vizopt.ir.tensor import Array


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype != object


def norm(array: Array) -> float:
    """Of its finite elements."""
    flat = np.abs(array) if array.dtype.kind == "c" else as_numbers(array)
    with np.errstate(all="ignore"):
        if np.isfinite(quick := np.linalg.norm(flat.ravel())) and quick > 1e-12:
            return float(quick)
        finite = flat[np.isfinite(flat)].astype(np.float64)  # the squares have overflowed, or vanished
        largest = np.abs(finite).max(initial=0)
        return float(largest * np.linalg.norm(finite / largest)) if largest else 0.0


def distance(original: Any, other: Any) -> float:
    """The norm of the difference over that of the original. Infinite where a shape, a NaN or an infinity differs."""
    if isinstance(original, tuple) and isinstance(other, tuple) and len(original) == len(other):
        return max(map(distance, original, other), default=0.0)
    if isinstance(original, dict) and isinstance(other, dict) and original.keys() == other.keys():
        return distance(np.array([*original.values()]), np.array([other[key] for key in original]))
    if not (is_numeric(original) and is_numeric(other)) or original.shape != other.shape:
        is_alike = type(original) is type(other) and not isinstance(original, tuple | dict)
        return 0.0 if is_alike and np.array_equal(original, other) else np.inf
    differs = unequal(original, other)
    if not differs.any():
        return 0.0
    a, b = as_numbers(original), as_numbers(other)
    with np.errstate(all="ignore"):
        gap = np.asarray(a - b)
    if (differs & ~np.isfinite(gap)).any():
        return np.inf
    return max(norm(gap) / (norm(a) or norm(b)), np.finfo(float).tiny)


def cosine(a: Array, b: Array) -> float:
    """NaN if either is all zeros, or is not finite."""
    with np.errstate(all="ignore"):
        u, v = (as_numbers(each).ravel().astype(complex if each.dtype.kind == "c" else float) for each in (a, b))
        return float(np.clip(np.vdot(u / norm(u), v / norm(v)).real, -1, 1))


def _is_narrower(result: Any, original: Any) -> bool:
    return is_float(original) and is_float(result) and result.dtype.itemsize < original.dtype.itemsize


def overflows(original: Any, result: Any) -> bool:
    """Has the original a finite element that the result's dtype cannot hold?"""
    with np.errstate(over="ignore"):
        return _is_narrower(result, original) and bool(
            (np.isinf(original.astype(result.dtype)) & ~np.isinf(original)).any()
        )


def saturated(original: Any, result: Any) -> tuple[Any, Any]:
    """Both within the range of the result's dtype, if that is a narrower float. At its brink, rounding decides
    whether an element overflows."""
    if not _is_narrower(result, original):
        return original, result
    lowest = float(dtypes.lowest(result.dtype.name))
    return original.clip(lowest, -lowest), result.astype(original.dtype).clip(lowest, -lowest)

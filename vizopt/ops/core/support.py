"""Small things that the shape functions and kernels of several families share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vizopt.ir import dims, dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Shape, Type
from vizopt.ops.core.kind import check
from vizopt.ops.inference.operands import axis_in, shared_dim, shared_dtype


def dtype_of(*operands: Type | None) -> str | None:
    """The one dtype of the operands, of which the optional ones may be missing."""
    return shared_dtype([operand for operand in operands if operand is not None])


def check_float(dtype: str | None) -> None:
    check(dtype is None or dtype in dtypes.FLOATS, f"it takes floats, not {dtype}")


def check_indices(indices: Type) -> None:
    dtype = indices.dtype
    check(dtype is None or dtype in dtypes.INTEGERS, f"indices are integers, not {dtype}")


def check_vector(vector: Type | None, length: Dim | None, what: str) -> None:
    """For an optional operand that has one number per channel."""
    if vector is not None and vector.shape is not None:
        check(vector.rank == 1, f"{what} must be a vector")
        same_size(vector.shape[0], length, f"the length of {what} and the number of channels")


def check_broadcasts_to(operand: Type | None, shape: Shape | None, what: str) -> None:
    """For an optional operand that may be stretched to `shape`, but never stretches it."""
    if operand is None or operand.shape is None or shape is None:
        return
    check(len(operand.shape) <= len(shape), f"{what} has too many axes")
    for own, wanted in zip(reversed(operand.shape), reversed(shape)):
        if own is not None and dims.differ(own, 1):
            same_size(own, wanted, f"the sizes of {what} and of the result")


def same_size(a: Dim | None, b: Dim | None, what: str) -> Dim | None:
    """The better known of two sizes that are equal whenever the op succeeds."""
    if a is not None and b is not None and a != b:
        check(not dims.differ(a, b), f"{what} differ: {a} and {b}")
    return shared_dim((a, b))


def canonical_axis(x: Type, *others: Type, axis: int, **params: Any) -> dict[str, Any]:
    """For `Kind.canonical`, where `axis` is one of the first operand's."""
    return {"axis": axis_in(axis, x.rank)}


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector shaped to broadcast along one axis of a tensor of this rank."""
    return vector.reshape([vector.size if i == axis % rank else 1 for i in range(rank)])


def widened(x: Array) -> Array:
    """16-bit floats as float32. Runtimes accumulate in that too, since long sums drown in 16 bits."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def narrowed(result: Any, like: Array) -> Array:
    return np.asarray(result).astype(like.dtype, copy=False)


def lowest(dtype: np.dtype[Any]) -> Any:
    """The value that never wins a maximum."""
    return False if dtype.kind == "b" else np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: np.dtype[Any]) -> Any:
    """The value that never wins a minimum."""
    return True if dtype.kind == "b" else np.iinfo(dtype).max if dtype.kind in "iu" else np.inf


def nan_in(x: Array, *others: Array, **params: Any) -> str | None:
    """For `Kind.unspecified`, where the result depends on how elements compare."""
    return "runtimes disagree on how a NaN compares" if x.dtype.kind not in "iub" and (x != x).any() else None


def overflow_in(in_floats: Array, like: Array) -> str | None:
    """For `Kind.unspecified`. onnxruntime takes powers and totals of integers in float64, and others wrap around."""
    limits = np.iinfo(like.dtype)
    fits = (max(limits.min, -(2**53)) <= in_floats) & (in_floats <= min(limits.max, 2**53 - 1))
    return None if np.all(fits) else "the result is too large, and runtimes disagree on what happens then"


def no_flops(*_: Type, **__: Any) -> int:
    """For `Kind.flops`, where it only measures, counts or copies."""
    return 0


def per_input_element(count: int) -> Callable[..., Dim]:
    """For `Kind.flops`: so many operations for each element of the first operand."""
    return lambda result, x, *others, **params: x.size * count

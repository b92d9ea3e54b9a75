"""Matrix products. A multiplication and an addition count as two FLOPs."""

import re
from typing import Any

import numpy as np

from vizopt.ir import dims
from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Shape, Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import check_broadcasts_to, dtype_of, narrowed, same_size, widened
from vizopt.ops.inference.broadcast import broadcast_shapes

__all__ = ["Einsum", "Gemm", "MatMul"]

BAND_PRODUCTS = 1 << 31
"""A larger matrix product is computed a band of rows at a time, since Ctrl-C waits for numpy to return."""


def _oriented(shape: Shape, transpose: bool) -> Shape:
    check(shape, "a scalar is no matrix")
    check(len(shape) > 1 or not transpose, "a vector cannot be transposed")
    return (*shape[:-2], shape[-1], shape[-2]) if transpose else shape


def _product(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    a, b = widened(a), widened(b)
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    bands = min(a.size * b.shape[-1] // BAND_PRODUCTS, a.shape[-2]) if min(a.ndim, b.ndim) > 1 else 0
    return np.concatenate([rows @ b for rows in np.array_split(a, bands, -2)], -2) if bands > 1 else a @ b


def _product_flops(result: Any, a: Any, transpose_a: bool) -> Dim:
    return 2 * result.size * a.shape[-2 if transpose_a else -1]


@kind("linear", sign="@", linear=True)
def MatMul(a: Type, b: Type, *, transpose_a: bool = False, transpose_b: bool = False) -> Type:
    """numpy's `a @ b`: leading axes are batches and broadcast. A flag swaps an operand's last two axes."""
    dtype = dtype_of(a, b)
    if a.shape is None or b.shape is None:
        return Type(dtype)
    left, right = _oriented(a.shape, transpose_a), _oriented(b.shape, transpose_b)
    inner, *columns = right[-2:]
    same_size(left[-1], inner, "the inner sizes")
    batch = broadcast_shapes(left[:-2], right[:-2])
    return Type(dtype, None if batch is None else (*batch, *left[-2:-1], *columns))


@MatMul.kernel
def _(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    return narrowed(_product(a, b, transpose_a, transpose_b), a)


@MatMul.flops
def _(result: Type, a: Type, b: Type, *, transpose_a: bool, transpose_b: bool) -> Dim:
    return _product_flops(result, a, transpose_a)


@kind("linear", linear=True)
def Gemm(
    a: Type,
    b: Type,
    c: Type | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Type:
    """`alpha * (a @ b) + beta * c` for two matrices, or a batch of them as `a`. `c` broadcasts to the product."""
    check(a.rank not in (0, 1) and b.rank in (None, 2), "the first two operands must be matrices")
    *rows, left = _oriented(a.shape or (None, None), transpose_a)
    right, columns = _oriented(b.shape or (None, None), transpose_b)
    same_size(left, right, "the inner sizes")
    check_broadcasts_to(c, (*rows, columns), "the third operand")
    return Type(dtype_of(a, b, c), (*rows, columns))


@Gemm.kernel
def _(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float,
    beta: float,
    transpose_a: bool,
    transpose_b: bool,
) -> Array:
    result = _product(a, b, transpose_a, transpose_b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:  # as in BLAS, a zero beta hides even a NaN
        result = result + np.broadcast_to(widened(c) if beta == 1 else widened(c) * beta, result.shape)
    return narrowed(result, a)


@Gemm.flops
def _(result: Any, a: Type, b: Type, c: Any = None, *, alpha: float, beta: float, **flags: bool) -> Dim:
    scaling = result.size * int(alpha != 1)
    adding = 0 if c is None else result.size + c.size * int(beta != 1)
    return _product_flops(result, a, flags["transpose_a"]) + scaling + adding


_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def _subscripts(equation: str) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with "." for an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    check(all(map(_SUBSCRIPTS.fullmatch, [*left.split(","), right])), f"{equation!r} is not an einsum equation")
    left, right = left.replace("...", "."), right.replace("...", ".")
    if not arrow:
        right = "".join(sorted(label for label in set(left) - {","} if label == "." or left.count(label) == 1))
    check(len(set(right)) == len(right), f"the result of {equation!r} repeats a label")
    check(set(right) <= {*left, "."}, f"the result of {equation!r} has a label that no operand has")
    return left.split(","), right


def _label_sizes(xs: tuple[Type, ...], inputs: list[str]) -> dict[str, Shape | None]:
    """The axes that each label stands for: one for a letter, and any number for the ellipsis."""
    seen: dict[str, list[Shape | None]] = {".": [()]}
    for x, labels in zip(xs, inputs):
        if x.shape is None:
            for label in labels:
                seen.setdefault(label, []).append(None if label == "." else (None,))
            continue
        spare = len(x.shape) - len(labels.replace(".", ""))
        check(spare == 0 or (spare > 0 and "." in labels), f"{labels.replace('.', '...')!r} does not fit {x}")
        start = 0
        for label in labels:
            end = start + (spare if label == "." else 1)
            seen.setdefault(label, []).append(x.shape[start:end])
            start = end
    return {label: broadcast_shapes(*shapes) for label, shapes in seen.items()}


@kind("linear", describe=lambda *, equation: equation)
def Einsum(*xs: Type, equation: str) -> Type:
    """Multiplies the operands, and sums over each label that the result lacks: "ij,jk->ik" is a MatMul."""
    inputs, output = _subscripts(equation)
    check(len(inputs) == len(xs), f"{equation!r} takes {len(inputs)} operands")
    sizes = _label_sizes(xs, inputs)
    check("." in output or not sizes["."], f"the result of {equation!r} needs an ellipsis")
    if any(sizes[label] is None for label in output):
        return Type(dtype_of(*xs))
    return Type(dtype_of(*xs), tuple(size for label in output for size in sizes[label] or ()))


@Einsum.kernel
def _(*xs: Array, equation: str) -> Array:
    return narrowed(np.einsum(equation.replace(" ", ""), *map(widened, xs), optimize=len(xs) > 1), xs[0])


@Einsum.flops
def _(result: Type, *xs: Type, equation: str) -> Dim | None:
    inputs, output = _subscripts(equation)
    sizes = _label_sizes(xs, inputs)
    if any(None in (shape or ()) for shape in sizes.values()):
        return None
    total: Dim = 0
    held = set(inputs[0])
    for place in range(min(1, len(xs) - 1), len(xs)):  # two operands at a time, from the left
        loops = held | set(inputs[place])
        held = loops & {*output, *"".join(inputs[place + 1 :]), "."}
        total += dims.product([size for label in loops for size in sizes[label] or ()]) * ((place > 0) + (held < loops))
    return total

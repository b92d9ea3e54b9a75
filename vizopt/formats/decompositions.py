"""Decompositions that serve ONNX and TensorFlow alike."""

import numpy as np

from vizopt import ops
from vizopt.ir import dims, dtypes
from vizopt.ops.core.term import Expr, Term, constant

END = 2**63 - 1


def ints(*values: int) -> Expr:
    return constant(np.array(values, np.int64))


def cast(x: Term, dtype: str | None) -> Term:
    return x if x.dtype == dtype else x.astype(dtype)


def in_float32(expr: Expr) -> Term | None:
    """A kernel computes 16-bit floats in 32 bits. Step by step in 16, a square or a sum would overflow."""
    if not any(arg.dtype in dtypes.HALVES for arg in expr.args):
        return None
    wide = [arg.astype("float32") if arg.dtype in dtypes.HALVES else arg for arg in expr.args]
    return cast(expr.kind(*wide, **expr.params), expr.dtype)


def clip_within_dtype(expr: Expr) -> Term | None:
    """A Clip of integers whose bounds are such integers, or None if they are already."""
    if expr.dtype not in dtypes.INTEGERS:
        return None
    limits = np.iinfo(expr.dtype)
    bounds = {side: n if n is None else int(min(max(n, limits.min), limits.max)) for side, n in expr.params.items()}
    return None if bounds == dict(expr.params) else ops.Clip(*expr.args, **bounds)


def may_outgrow_axis(expr: Expr) -> bool:
    """Could a Pad need more than one copy of an axis? Runtimes then raise an error, or copy the wrong places."""
    if expr.mode not in ("reflect", "symmetric", "wrap"):
        return False
    shape = expr.args[0].shape or (None,) * len(expr.pads)
    for size, pair in zip(shape, expr.pads):
        needed = max(pair) + (expr.mode == "reflect") - min(*pair, 0)
        # An axis that can be padded at all has one element.
        if max(pair) > 0 and needed > 1 and (size is None or not dims.at_least(size, needed)):
            return True
    return False


def pad_by_gathering(expr: Expr) -> Term:
    """A Pad in any mode but "constant", by any amounts."""
    (x,) = expr.args
    for axis, (before, after) in enumerate(expr.pads):
        if min(before, after) < 0:
            x = ops.Slice(x, ints(max(-before, 0)), ints(after if after < 0 else END), axes=[axis])
        if max(before, after) > 0:
            x = ops.Gather(x, _sources(x, axis, max(before, 0), max(after, 0), expr.mode), axis=axis)
    return ops.Identity(x) if x is expr.args[0] else x


def _sources(x: Term, axis: int, before: int, after: int, mode: str) -> Term:
    """For each place on the padded axis, the place that it copies."""
    known = None if x.shape is None else x.shape[axis]
    if isinstance(known, int) and known:
        return constant(np.pad(np.arange(known, dtype=np.int64), (before, after), mode))  # type: ignore[call-overload]
    size = ops.Gather(ops.Shape(x), np.int64(axis))
    places = ops.Range(np.int64(-before), size + after, np.int64(1))
    if mode == "edge":
        return ops.Minimum(ops.Maximum(places, 0), size - 1)
    if mode == "wrap":
        return places % size
    period = size * 2 if mode == "symmetric" else ops.Maximum(size * 2 - 2, 1)
    phase = places % period
    return ops.Minimum(phase, (period - 1 if mode == "symmetric" else period) - phase)

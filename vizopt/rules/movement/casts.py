"""Conversions between dtypes."""

import numpy as np

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir import dtypes
from vizopt.ir.types import f16, f32, i32, i64, u8
from vizopt.ops import (
    Bitcast,
    Cast,
    CastLike,
    Crop,
    DepthToSpace,
    Gather,
    Reverse,
    Slice,
    SpaceToDepth,
    StridedSlice,
)  # fmt: skip

x, y = symbols("x y")


@rule(CastLike, numerics=EXACT, summary="CastLike made Cast")
def resolve_cast_like(cast: Value) -> Proposal:
    """CastLike(x, y) -> Cast(x, dtype of y): the dtype is known, so y need not be computed for it."""
    return Cast(cast.args[0], to=cast.dtype) if cast.dtype in dtypes.PLAIN else None


resolve_cast_like.example(CastLike(x, y), becomes=x.astype("int32"), inputs={"x": f32(2), "y": i32(3)})


@rule(Cast, Bitcast, numerics=EXACT, summary="idle {op} removed")
def remove_noop_cast(cast: Value) -> Proposal:
    """Cast(x, dtype of x) -> x: it has that dtype already."""
    (source,) = cast.args
    return because(source, f"{source} is already {cast.to}.") if source.dtype == cast.to else None


remove_noop_cast.example(-x.astype("float32"), becomes=-x)
remove_noop_cast.example(-Bitcast(x, to="float32"), becomes=-x)

_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
"""A float holds every integer of this many bits."""


def _holds(wide: str, narrow: str) -> bool:
    """Is every value of the narrow dtype one of the wide dtype too?"""
    if narrow in (wide, "bool") or wide == "bool":
        return narrow in (wide, "bool")
    if narrow in dtypes.FLOATS:
        return wide in ("float32", "float64") and _DIGITS[wide] > _DIGITS[narrow]
    if wide in dtypes.FLOATS:
        return np.iinfo(narrow).bits <= _DIGITS[wide]
    return bool(np.can_cast(narrow, wide))


@rule(Cast, numerics=EXACT, summary="casts merged")
def merge_casts(outer: Value) -> Proposal:
    """Cast(Cast(x, a), b) -> Cast(x, b): the first cast loses nothing, so the second sees the values of x."""
    (inner,) = outer.args
    if inner.kind is not Cast:
        return None
    (source,) = inner.args
    if source.dtype is None or not {source.dtype, inner.to, outer.to} <= dtypes.PLAIN:
        return None
    require(_holds(inner.to, source.dtype), f"{inner.to} cannot hold every {source.dtype}", inner)
    if source.is_integer and inner.is_float and outer.is_integer:
        require(_holds(outer.to, source.dtype), "an integer that does not fit wraps around, but a float need not")
    return source if source.dtype == outer.to else outer.op(source)


merge_casts.example(-x.astype("float64").astype("float32"), becomes=-x)
merge_casts.example(x.astype("int32").astype("float32"), becomes=x.astype("float32"), inputs=u8(2, 3))
merge_casts.example(x.astype("int32").astype("float32"), declines="int32 cannot hold every float32")
merge_casts.example(x.astype("float32").astype("int8"), declines="wraps around", inputs=u8(2, 3))


@rule(Bitcast, numerics=EXACT, summary="bitcasts merged")
def merge_bitcasts(outer: Value) -> Proposal:
    """Bitcast(Bitcast(x, a), b) -> Bitcast(x, b): the bytes never change."""
    (inner,) = outer.args
    if inner.kind is not Bitcast or (source := inner.args[0]).dtype is None:
        return None
    if source.dtype == outer.to:
        return source
    ends = (dtypes.itemsize(source.dtype), dtypes.itemsize(outer.to))
    require(dtypes.itemsize(inner.to) in ends, "the dtype in between gives the result another shape", inner)
    return outer.op(source)


merge_bitcasts.example(Bitcast(Bitcast(x, to="int32"), to="uint8"), becomes=Bitcast(x, to="uint8"))
merge_bitcasts.example(Bitcast(Bitcast(x, to="int32"), to="uint8"), declines="another shape", inputs=i64(2))


@rule(Slice, Crop, StridedSlice, Gather, Reverse, DepthToSpace, SpaceToDepth, numerics=EXACT)
def delay_widening_cast(move: Value) -> Proposal:
    """Slice(Cast(x, wider)) -> Cast(Slice(x), wider): elements are cheaper to move while they are narrow, and only
    those that are kept need converting."""
    cast, *others = move.args
    if cast.kind is not Cast or cast in others or not {cast.to, cast.args[0].dtype} <= dtypes.PLAIN:
        return None
    (source,) = cast.args
    if dtypes.to_numpy(source.dtype or "").itemsize >= dtypes.to_numpy(cast.to).itemsize:
        return None
    require(not cast.is_shared, f"{cast} is needed elsewhere", cast)
    if move.kind is Gather:
        before, after = cast.type.size, move.type.size
        require(
            isinstance(after, int) and isinstance(before, int) and after <= before,
            "it may pick more elements than there are",
        )
    return cast.op(move.op(source, *others))


_wide = x.astype("float32")
delay_widening_cast.example(_wide[:1], becomes=x[:1].astype("float32"), inputs=f16(2, 3))
delay_widening_cast.example((_wide[:1], _wide), declines="needed elsewhere", inputs=f16(2, 3))
delay_widening_cast.example(Gather(_wide, [0, 1, 0]), declines="more elements", inputs=f16(2, 3))

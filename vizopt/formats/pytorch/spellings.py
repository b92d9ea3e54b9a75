"""Which kind each of ATen's ops is. Where several spellings fit, the first one wins."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.formats.pytorch import layers, movement
from vizopt.formats.pytorch.arguments import Named, Slot
from vizopt.formats.pytorch.aten import BOOLEANS, FLOATS, INTEGERS, NUMBERS, PLAIN, Aten, Number, Role, need, provided
from vizopt.formats.spelling import Spellings
from vizopt.ir import dtypes
from vizopt.ir.types import Type
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr

Params = Mapping[str, Any]

_OF_FLOATS = """
    Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor HardSwish IsFinite IsNaN Log Log1p Mish
    Reciprocal Round Rsqrt Sigmoid Sin Sinh Sqrt Tan Tanh
"""
_COMPARISONS = {
    "eq": ops.Equal, "ne": ops.NotEqual, "lt": ops.Less, "le": ops.LessEqual, "gt": ops.Greater, "ge": ops.GreaterEqual,
}  # fmt: skip
_OTHER = Number("other")


def _unscaled(_: Any, alpha: Any = 1) -> Params:
    return provided(alpha == 1)


def _quotient(kind: Kind, mode: str | None, takes: frozenset[str]) -> Aten:
    return Aten(
        "div", kind, "self", _OTHER, takes=takes,
        read=lambda _, rounding_mode=None: provided(rounding_mode == mode),
        write=lambda _: {"rounding_mode": mode} if mode else {},
    )  # fmt: skip


def _clip(types: Sequence[Type], low: Any, high: Any) -> Params:
    """With a bound that its dtype does not hold, torch promotes the result or refuses."""
    dtype = types[0].dtype or ""
    for bound in (each for each in (low, high) if each is not None):
        need(type(bound) in (int, float) and bound == bound)
        if dtype in FLOATS:
            with np.errstate(all="ignore"):
                need(np.isinf(bound) or np.isfinite(np.array(bound, np.float64).astype(dtypes.to_numpy(dtype))))
        else:
            need(type(bound) is int and np.iinfo(dtype).min <= bound <= np.iinfo(dtype).max)
    return provided((low, high) != (None, None), low=low, high=high)


def _write_clip(expr: Expr) -> Params:
    bounds = _clip([expr.type], expr.low, expr.high)
    return {"min": bounds["low"], "max": bounds["high"]}


def _read_cast(
    types: Sequence[Type], dtype: Any = None, device: str = "cpu", layout: Any = None, non_blocking: bool = False
) -> Params:
    to = dtype.name if dtype else types[0].dtype
    return provided(to in PLAIN and device == "cpu" and layout in (None, Named("strided")), to=to)


def _read_clone(_: Any, memory_format: Any = None) -> Params:
    """Another format is a choice of the user's, made for speed."""
    return provided(memory_format in (None, Named("contiguous_format"), Named("preserve_format")))


def _is_sixth(expr: Expr) -> bool:
    return np.float32(expr.alpha) == np.float32(1 / 6) and expr.beta == 0.5


_ELEMENTWISE = [
    *(Aten(name.lower(), getattr(ops, name), takes=FLOATS) for name in _OF_FLOATS.split()),
    *(Aten(kind.name.lower(), kind, takes=NUMBERS) for kind in (ops.Abs, ops.Neg, ops.Relu, ops.Square)),
    Aten("sign", ops.Sign, takes=INTEGERS),  # of NaN it is 0
    Aten("isinf", ops.IsInf, takes=FLOATS, write=lambda expr: provided(expr.negative and expr.positive)),
    Aten("add", ops.Add, "self", _OTHER, takes=NUMBERS, read=_unscaled, write=lambda e: provided(len(e.args) == 2)),
    Aten("sub", ops.Sub, "self", _OTHER, takes=NUMBERS, read=_unscaled),
    Aten("rsub", ops.Sub, _OTHER, "self", takes=NUMBERS, read=_unscaled, write=None),
    Aten("mul", ops.Mul, "self", _OTHER, takes=NUMBERS),
    _quotient(ops.Div, None, FLOATS),
    _quotient(ops.Div, "trunc", INTEGERS),
    _quotient(ops.TruncateDiv, "trunc", INTEGERS),
    _quotient(ops.FloorDiv, "floor", INTEGERS),
    Aten("floor_divide", ops.FloorDiv, "self", _OTHER, takes=INTEGERS),
    Aten("remainder", ops.Mod, "self", _OTHER, takes=NUMBERS),
    Aten("fmod", ops.FMod, "self", _OTHER, takes=NUMBERS),
    Aten(
        "pow", ops.Pow, "self", Number("exponent"), takes=FLOATS,
        read=lambda types: provided(types[0].dtype == types[1].dtype),
        write=lambda expr: provided(expr.args[1].dtype == expr.dtype),
    ),
    *(
        Aten(op, kind, "self", "other", takes=NUMBERS, write=lambda expr: provided(len(expr.args) == 2))
        for op, kind in (("maximum", ops.Maximum), ("minimum", ops.Minimum))
    ),
    *(Aten(op, kind, "self", _OTHER) for op, kind in _COMPARISONS.items()),
    *(
        Aten(op, kind, "self", "other", takes=BOOLEANS)
        for word, kind in (("and", ops.And), ("or", ops.Or), ("xor", ops.Xor))
        for op in (f"logical_{word}", f"bitwise_{word}", f"__{word}__")
    ),
    *(Aten(op, ops.Not, takes=BOOLEANS) for op in ("logical_not", "bitwise_not")),
    Aten("bitwise_not", ops.Invert, takes=INTEGERS),
    Aten("where", ops.Where, "condition", Number("self"), _OTHER, write=lambda _: {"self": Slot(1)}),
    Aten("masked_fill", ops.Where, "mask", Number("value"), "self", write=None),
    Aten("clamp", ops.Clip, takes=NUMBERS, read=lambda t, min=None, max=None: _clip(t, min, max), write=_write_clip),
    Aten("clamp_min", ops.Clip, takes=NUMBERS, read=lambda t, min: _clip(t, min, None), write=None),
    Aten("clamp_max", ops.Clip, takes=NUMBERS, read=lambda t, max: _clip(t, None, max), write=None),
    Aten(
        "hardtanh", ops.Clip, takes=FLOATS, write=None,
        read=lambda types, min_val=-1, max_val=1: _clip(types, min_val, max_val),
    ),
    Aten("relu6", ops.Clip, takes=FLOATS, read=lambda _: {"low": 0, "high": 6}, write=None),
    Aten(
        "leaky_relu", ops.LeakyRelu, takes=FLOATS,
        read=lambda _, negative_slope=0.01: {"alpha": negative_slope},
        write=lambda expr: {"negative_slope": expr.alpha},
    ),
    Aten("elu", ops.Elu, takes=FLOATS, read=lambda _, alpha=1.0: {"alpha": alpha}, write=lambda expr: expr.params),
    Aten(
        "gelu", ops.Gelu, takes=FLOATS,
        read=lambda _, approximate="none": {"approximate": approximate == "tanh"},
        write=lambda expr: {"approximate": "tanh"} if expr.approximate else {},
    ),
    Aten(
        "hardsigmoid", ops.HardSigmoid, takes=FLOATS,
        read=lambda _: {"alpha": 1 / 6, "beta": 0.5},
        write=lambda expr: provided(_is_sixth(expr)),
    ),
    Aten("softplus", ops.Softplus, takes=FLOATS - {"float64"}),  # above 20 it gives x itself
    Aten("_to_copy", ops.Cast, read=_read_cast, write=lambda expr: provided(expr.to in PLAIN, dtype=Named(expr.to))),
    Aten("alias", ops.Identity),
    Aten("clone", ops.Snapshot, read=_read_clone),
    Aten("lift_fresh_copy", ops.Snapshot, write=None),
    Aten("detach", ops.StopGradient),
]  # fmt: skip


def _reduction(op: str, kind: Kind, takes: frozenset[str]) -> Aten:
    """An empty list of axes means all of them."""

    def read(_: Any, dim: Any = None, keepdim: bool = False) -> Params:
        need(dim != () or op not in ("any", "all"))  # for which it means none
        return {"axes": (dim,) if isinstance(dim, int) else dim or None, "keepdims": keepdim}

    def write(expr: Expr) -> Params:
        axes = tuple(range(expr.args[0].rank or 0)) if expr.axes is None else expr.axes
        return provided(axes, dim=axes, keepdim=expr.keepdims)

    return Aten(op, kind, takes=takes, read=read, write=write)


def _along_axis(op: str, kind: Kind, takes: frozenset[str]) -> Aten:
    def write(expr: Expr) -> Params:
        is_plain = not expr.params.get("exclusive") and not expr.params.get("reverse")
        return provided(expr.args[0].rank and is_plain, dim=expr.axis)

    def read(types: Sequence[Type], dim: int, dtype: Any = None) -> Params:
        return provided(dtype is None or dtype.name == types[0].dtype, axis=dim)

    return Aten(op, kind, takes=takes, read=read, write=write)


def _search(kind: Kind) -> Aten:
    return Aten(
        kind.name.lower(), kind, takes=NUMBERS,
        read=lambda _, dim=None, keepdim=False: provided(dim is not None, axis=dim, keepdims=keepdim),
        write=lambda expr: provided(expr.to == "int64" and not expr.last, dim=expr.axis, keepdim=expr.keepdims),
    )  # fmt: skip


_SUMMABLE = FLOATS | {"int64"}
"""Narrower integers are added up in 64 bits."""
_REDUCTIONS = [
    _reduction("sum", ops.ReduceSum, _SUMMABLE),
    _reduction("mean", ops.ReduceMean, FLOATS),
    _reduction("amax", ops.ReduceMax, PLAIN),
    _reduction("amin", ops.ReduceMin, PLAIN),
    _reduction("any", ops.ReduceAny, BOOLEANS),
    _reduction("all", ops.ReduceAll, BOOLEANS),
    _reduction("logsumexp", ops.ReduceLogSumExp, FLOATS),
    Aten("max", ops.ReduceMax, write=None),
    Aten("min", ops.ReduceMin, write=None),
    Aten(
        "prod", ops.ReduceProd, takes=_SUMMABLE,
        read=lambda _, dim=None, keepdim=False: {"axes": None if dim is None else (dim,), "keepdims": keepdim},
        write=lambda expr: provided(len(expr.axes or ()) == 1, dim=sum(expr.axes or ()), keepdim=expr.keepdims),
    ),
    *map(_search, (ops.ArgMax, ops.ArgMin)),
    _along_axis("cumsum", ops.CumSum, _SUMMABLE),
    _along_axis("softmax", ops.Softmax, FLOATS),
    _along_axis("log_softmax", ops.LogSoftmax, FLOATS),
    *(
        Aten(op, kind, takes=FLOATS, read=lambda _, dim, half_to_float: {"axis": dim}, write=None)
        for op, kind in (("_softmax", ops.Softmax), ("_log_softmax", ops.LogSoftmax))
    ),
]  # fmt: skip

_ALL = [*_ELEMENTWISE, *_REDUCTIONS, *movement.SPELLINGS, *layers.SPELLINGS]
TABLE = Spellings(_ALL)
ROLES: Mapping[str, Mapping[str, Role]] = {
    spelling.op: {role.name: role for role in spelling.roles} for spelling in reversed(_ALL)
}
"""By op, the arguments that are operands."""

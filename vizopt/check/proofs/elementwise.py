"""What each elementwise kind does to one element. The tests hold each line against the kind's numpy kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from vizopt import ops
from vizopt.check.proofs.scalars import (
    Scalar,
    Unsupported,
    call,
    cast,
    equal,
    is_nan,
    less,
    make,
    maximum,
    minimum,
    where,
)
from vizopt.ir import dtypes
from vizopt.ops.core.elementwise import folded
from vizopt.ops.core.kind import Kind
from vizopt.ops.functions import bounds_in

Meaning = Callable[..., Scalar]
DIVISIONS = (ops.Div, ops.TruncateDiv, ops.FloorDiv, ops.Mod, ops.FMod)
"""On integers, these fail if a divisor is zero."""
MAX_EXPONENT = 16
"""Up to this, a whole power is written as a product."""


def element(kind: Kind, operands: Sequence[Scalar], params: Mapping[str, Any], *, over_reals: bool) -> Scalar:
    """One element of the result."""
    if kind in _TESTS_AND_CHOICES:
        return _TESTS_AND_CHOICES[kind](*operands, **params)
    if over_reals and operands[0].is_float and kind in _OVER_REALS:
        return _OVER_REALS[kind](*operands, **params)
    meaning = _ARITHMETIC.get(kind) or _uninterpreted(kind)
    if over_reals:
        return meaning(*operands, **params)
    return cast(meaning(*map(widened, operands), **params), operands[0].dtype)


def widened(x: Scalar) -> Scalar:
    """The kernels compute 16-bit floats in 32 bits."""
    if x.dtype not in dtypes.HALVES:
        return x
    return cast(x, "float32") if x.number is None else make("constant", "float32", data=x.number)


def _uninterpreted(kind: Kind) -> Meaning:
    def meaning(*operands: Scalar, **params: Any) -> Scalar:
        if getattr(ops, kind.name, None) is not kind:  # then its name would not tell it from another
            raise Unsupported(f"{kind} has no body")
        settings = ", ".join(f"{name}={value!r}" for name, value in sorted(params.items()))
        return call(f"{kind}({settings})" if settings else kind.name, *operands)

    return meaning


def _whole(how: str) -> Meaning:
    return lambda x: make(how, x.dtype, x) if x.is_float else x


def _remainder(op: str, kind: Kind) -> Meaning:
    return lambda x, y: call(kind.name, x, y) if x.is_float else make(op, x.dtype, x, y)


def _floor_div(x: Scalar, y: Scalar) -> Scalar:
    if x.is_float:
        return make("floor", x.dtype, x / y)
    was_rounded_up = ~equal(make("mod", x.dtype, x, y), make("rem", x.dtype, x, y))
    return where(was_rounded_up, x / y - 1, x / y)


def _sign(x: Scalar) -> Scalar:
    one = x.like(1)
    return where(less(x, 0), -one, where(less(x.like(0), x), one, abs(x)))


def _clip(x: Scalar, *, low: float | None, high: float | None) -> Scalar:
    if x.dtype in dtypes.INTEGERS:
        low, high = bounds_in(x.dtype, low, high)
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _repeated(x: Scalar, times: int) -> Scalar:
    return reduce(operator.mul, [x] * times) if times else x.like(1)


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    """For floats, only the powers 0 and 1 are free of rounding."""
    if x.is_float:
        return _repeated(x, int(exponent.number)) if exponent.number in (0, 1) else call("Pow", x, exponent)
    if exponent.dtype != x.dtype or exponent.number not in range(MAX_EXPONENT + 1):
        raise Unsupported("an integer is raised to a power that is not a small constant of its dtype")
    return _repeated(x, exponent.number)


def _real_power(x: Scalar, exponent: Scalar) -> Scalar:
    number = exponent.number
    if number is None or abs(number) not in (0.5, *range(MAX_EXPONENT + 1)):
        return call("Pow", x, exponent)
    power = x.sqrt() if abs(number) == 0.5 else _repeated(x, int(abs(number)))
    return 1 / power if number < 0 else power


def _is_inf(x: Scalar, *, negative: bool = True, positive: bool = True) -> Scalar:
    return (equal(x, -math.inf) & bool(negative)) | (equal(x, math.inf) & bool(positive))


def _softplus(x: Scalar) -> Scalar:
    return call("Log", 1 + call("Exp", x))


def _elu(x: Scalar, *, alpha: float) -> Scalar:
    return where(less(x, 0), alpha * (call("Exp", x) - 1), x)


def _gelu(x: Scalar, *, approximate: bool) -> Scalar:
    if approximate:
        return x / 2 * (1 + call("Tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + call("Erf", x / math.sqrt(2)))


_TESTS_AND_CHOICES: dict[Kind, Meaning] = {
    ops.Equal: equal,
    ops.NotEqual: lambda x, y: ~equal(x, y),
    ops.Less: less,
    ops.LessEqual: lambda x, y: less(x, y) | equal(x, y),
    ops.Greater: lambda x, y: less(y, x),
    ops.GreaterEqual: lambda x, y: less(y, x) | equal(y, x),
    ops.And: operator.and_,
    ops.Or: operator.or_,
    ops.Xor: lambda x, y: ~equal(x, y),
    ops.Not: operator.invert,
    ops.IsNaN: is_nan,
    ops.IsInf: _is_inf,
    ops.IsFinite: lambda x: ~(is_nan(x) | _is_inf(x)),
    ops.Where: where,
    ops.Cast: lambda x, *, to: cast(x, to),
}

_ARITHMETIC: dict[Kind, Meaning] = {
    ops.Add: folded(operator.add),
    ops.Sub: operator.sub,
    ops.Mul: operator.mul,
    ops.Div: operator.truediv,
    ops.TruncateDiv: lambda x, y: _whole("trunc")(x / y),
    ops.FloorDiv: _floor_div,
    ops.Mod: _remainder("mod", ops.Mod),
    ops.FMod: _remainder("rem", ops.FMod),
    ops.Maximum: folded(maximum),
    ops.Minimum: folded(minimum),
    ops.Neg: operator.neg,
    ops.Abs: abs,
    ops.Sign: _sign,
    ops.Invert: operator.invert,
    ops.Conj: lambda x: x,
    ops.Square: lambda x: x * x,
    ops.SquaredDifference: lambda x, y: (x - y) * (x - y),
    ops.Pow: _power,
    ops.Sqrt: Scalar.sqrt,
    ops.Rsqrt: lambda x: 1 / x.sqrt(),
    ops.Reciprocal: lambda x: 1 / x,
    ops.Floor: _whole("floor"),
    ops.Ceil: _whole("ceil"),
    ops.Round: _whole("round"),
    ops.Relu: lambda x: maximum(x, 0),
    ops.Clip: _clip,
    ops.PRelu: lambda x, y: where(less(x, 0), x * y, x),
    ops.LeakyRelu: lambda x, *, alpha: where(less(x, 0), alpha * x, x),
    ops.Softsign: lambda x: x / (1 + abs(x)),
    ops.HardSigmoid: lambda x, *, alpha, beta: _clip(alpha * x + beta, low=0, high=1),
    ops.HardSwish: lambda x: x * _clip(x / 6 + 0.5, low=0, high=1),
}

_OVER_REALS: dict[Kind, Meaning] = {
    ops.Pow: _real_power,
    ops.Expm1: lambda x: call("Exp", x) - 1,
    ops.Log1p: lambda x: call("Log", 1 + x),
    ops.Erfc: lambda x: 1 - call("Erf", x),
    ops.Sigmoid: lambda x: 1 / (1 + call("Exp", -x)),
    ops.Softplus: _softplus,
    ops.Mish: lambda x: x * call("Tanh", _softplus(x)),
    ops.Elu: _elu,
    ops.Selu: lambda x, *, alpha, gamma: gamma * _elu(x, alpha=alpha),
    ops.Gelu: _gelu,
}
"""Definitions that hold on paper. The kernels round in other ways, so for IEEE floats these kinds are uninterpreted."""

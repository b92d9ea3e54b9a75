"""Functions of one number: exponentials, trigonometry, rounding and activations."""

import math
from typing import Any

import numpy as np

from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.elementwise import FLOATS, INEXACT, REALS, Formula, joined, rounded, unary
from vizopt.ops.core.kind import Kind, kind

__all__ = [
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Clip", "Cos", "Cosh", "Elu", "Erf", "Erfc",
    "Exp", "Expm1", "Floor", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Log1p", "Mish", "Relu",
    "Round", "Selu", "Sigmoid", "Sin", "Sinh", "Softplus", "Softsign", "Tan", "Tanh",
]  # fmt: skip


def _mapped(function: Formula) -> Formula:
    """For what `math` has and numpy lacks."""
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # never overflows
    return np.where(x < 0, small, 1) / (1 + small)


def _function(name: str, doc: str, formula: Formula, **traits: Any) -> Kind:
    return unary(name, doc, "arithmetic", INEXACT, formula, **traits)


def _rounding(name: str, doc: str, formula: Formula) -> Kind:
    def on_floats(x: Array) -> Array:
        return x if x.dtype.kind in "iu" else formula(x)

    return unary(name, doc, "arithmetic", REALS, on_floats, slope=1, idempotent=True, exact=True, discontinuous=True)


def _activation(name: str, doc: str, formula: Formula, **traits: Any) -> Kind:
    return unary(name, doc, "activation", FLOATS, formula, activation=True, **traits)


Exp = _function("Exp", "e to the power of x.", np.exp, slope=1, injective=True, nonnegative=True)
Expm1 = _function("Expm1", "exp(x) - 1, accurate near 0.", np.expm1, slope=1, injective=True)
Log = _function("Log", "The natural logarithm.", np.log)
Log1p = _function("Log1p", "log(1 + x), accurate near 0.", np.log1p)
Sin = _function("Sin", "The sine.", np.sin)
Cos = _function("Cos", "The cosine.", np.cos, even=True)
Tan = _function("Tan", "The tangent.", np.tan)
Asin = _function("Asin", "The inverse sine.", np.arcsin)
Acos = _function("Acos", "The inverse cosine.", np.arccos)
Atan = _function("Atan", "The inverse tangent.", np.arctan, slope=1, injective=True)
Sinh = _function("Sinh", "The hyperbolic sine.", np.sinh, slope=1, injective=True)
Cosh = _function("Cosh", "The hyperbolic cosine.", np.cosh, even=True)
Asinh = _function("Asinh", "The inverse hyperbolic sine.", np.arcsinh, slope=1, injective=True)
Acosh = _function("Acosh", "The inverse hyperbolic cosine.", np.arccosh)
Atanh = _function("Atanh", "The inverse hyperbolic tangent.", np.arctanh)
Erf = unary("Erf", "The error function.", "arithmetic", FLOATS, _mapped(math.erf), slope=1, injective=True)
Erfc = unary("Erfc", "1 - erf(x), accurate for large x.", "arithmetic", FLOATS, _mapped(math.erfc), slope=-1)

Floor = _rounding("Floor", "Rounds down.", np.floor)
Ceil = _rounding("Ceil", "Rounds up.", np.ceil)
Round = _rounding("Round", "Rounds to the nearest whole number, and a half to the even one.", np.rint)

Relu = unary(
    "Relu",
    "max(x, 0).",
    "activation",
    REALS,
    lambda x: np.maximum(x, 0),
    slope=1,
    idempotent=True,
    nonnegative=True,
    activation=True,
    exact=True,
)
Tanh = unary(
    "Tanh", "The hyperbolic tangent.", "activation", INEXACT, np.tanh, slope=1, injective=True, activation=True
)
Sigmoid = _activation("Sigmoid", "1 / (1 + exp(-x)).", _sigmoid, slope=1, injective=True)
Softplus = _activation("Softplus", "log(1 + exp(x)).", _softplus, slope=1, injective=True)
Softsign = _activation("Softsign", "x / (1 + |x|).", lambda x: x / (1 + np.abs(x)))  # no slope: NaN at infinity
HardSwish = _activation("HardSwish", "x * clip(x/6 + 1/2, 0, 1).", lambda x: x * np.clip(x / 6 + 0.5, 0, 1))
Mish = _activation("Mish", "x * tanh(softplus(x)).", lambda x: x * np.tanh(_softplus(x)))


def _with_parameters(formula: Formula, **traits: Any) -> Any:
    return kind("activation", activation=True, elementwise=True, run=rounded(formula), **traits)


def bounds_in(dtype: Any, *bounds: float | None) -> list[float | None]:
    """Those of a Clip, as numbers that an integer dtype can hold."""
    limits = np.iinfo(dtype)
    return [None if n is None else int(min(max(n, limits.min), limits.max)) for n in bounds]


def _clip(x: Array, *, low: float | None, high: float | None) -> Array:
    if x.dtype.kind in "iu":
        low, high = bounds_in(x.dtype, low, high)
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _bounds(*, low: float | None, high: float | None) -> str:
    return f"{-math.inf if low is None else low:.6g} to {math.inf if high is None else high:.6g}"


@_with_parameters(_clip, slope=1, describe=_bounds, exact=True)
def Clip(x: Type, *, low: float | None = None, high: float | None = None) -> Type:
    """min(max(x, low), high). Either bound may be left out."""
    return joined(REALS, x)


@_with_parameters(lambda x, *, alpha: np.where(x < 0, alpha * x, x))
def LeakyRelu(x: Type, *, alpha: float = 0.01) -> Type:
    """x where it is positive, else alpha * x."""
    return joined(FLOATS, x)


@_with_parameters(lambda x, *, alpha: np.where(x < 0, alpha * np.expm1(x), x))
def Elu(x: Type, *, alpha: float = 1.0) -> Type:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return joined(FLOATS, x)


@_with_parameters(lambda x, *, alpha, gamma: gamma * np.where(x < 0, alpha * np.expm1(x), x))
def Selu(x: Type, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Type:
    """gamma * Elu(x, alpha). The defaults are the self-normalizing constants, rounded to float32."""
    return joined(FLOATS, x)


@_with_parameters(lambda x, *, alpha, beta: np.clip(alpha * x + beta, 0, 1))
def HardSigmoid(x: Type, *, alpha: float = 0.2, beta: float = 0.5) -> Type:
    """clip(alpha * x + beta, 0, 1)."""
    return joined(FLOATS, x)


def _gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * _mapped(math.erfc)(-x / math.sqrt(2))


@_with_parameters(_gelu, describe=lambda *, approximate: "tanh" if approximate else "")
def Gelu(x: Type, *, approximate: bool = False) -> Type:
    """x times the chance that a standard normal number is below x. `approximate` uses a tanh for that."""
    return joined(FLOATS, x)

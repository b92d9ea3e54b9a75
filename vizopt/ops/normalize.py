"""Softmax and the normalization layers, as they work at inference."""

from typing import Any

import numpy as np

from vizopt.ir.dims import Dim
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import (
    along,
    canonical_axis,
    check_broadcasts_to,
    check_float,
    check_vector,
    dtype_of,
    narrowed,
    per_input_element,
    widened,
)
from vizopt.ops.inference.operands import axis_in

__all__ = ["BatchNorm", "InstanceNorm", "LayerNorm", "LogSoftmax", "RMSNorm", "Softmax"]


def _axis_only(*, axis: int, epsilon: float) -> str:
    return f"axis={axis}"


@kind("normalize", normalize=canonical_axis, count_flops=per_input_element(5))
def Softmax(x: Type, *, axis: int = -1) -> Type:
    """`exp(x) / sum(exp(x))` along one axis."""
    check_float(x.dtype)
    return x.plain


@kind("normalize", normalize=canonical_axis, count_flops=per_input_element(5))
def LogSoftmax(x: Type, *, axis: int = -1) -> Type:
    """`x - log(sum(exp(x)))` along one axis."""
    check_float(x.dtype)
    return x.plain


def _shifted(x: Array, axis: int) -> Array:
    """With a maximum of zero, so that exp cannot overflow."""
    x = widened(x)
    return x - x.max(axis, keepdims=True, initial=-np.inf)


@Softmax.kernel
def _(x: Array, *, axis: int) -> Array:
    powers = np.exp(_shifted(x, axis))
    return narrowed(powers / powers.sum(axis, keepdims=True), x)


@LogSoftmax.kernel
def _(x: Array, *, axis: int) -> Array:
    shifted = _shifted(x, axis)
    return narrowed(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), x)


@kind("normalize", normalize=canonical_axis, count_flops=per_input_element(2), describe=_axis_only, linear=True)
def BatchNorm(
    x: Type, scale: Type, bias: Type, mean: Type, variance: Type, *, epsilon: float = 1e-5, axis: int = 1
) -> Type:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with one of each per channel of `axis`.

    The vectors may be more precise than `x`.
    """
    channels = None if x.shape is None else x.shape[axis_in(axis, len(x.shape))]
    check_float(x.dtype)
    for name, vector in (("scale", scale), ("bias", bias), ("mean", mean), ("variance", variance)):
        check_float(vector.dtype)
        check_vector(vector, channels, f"the {name}")
    return x.plain


@BatchNorm.kernel
def _(x: Array, *vectors: Array, epsilon: float, axis: int) -> Array:
    scale, bias, mean, variance = (along(widened(vector), axis, x.ndim) for vector in vectors)
    return narrowed((widened(x) - mean) * (scale / np.sqrt(variance + epsilon)) + bias, x)


def _mean(x: Array, first_axis: int) -> Array:
    """Over an axis and all after it. Unlike numpy's, it does not warn of an empty one."""
    total = x.sum(tuple(range(axis_in(first_axis, x.ndim), x.ndim)), keepdims=True)
    return total / (x.size // max(total.size, 1))


def _over_rms(x: Array, first_axis: int, epsilon: float) -> Array:
    return x / np.sqrt(_mean(np.square(x), first_axis) + epsilon)


def _standardized(x: Array, first_axis: int, epsilon: float) -> Array:
    x = widened(x)
    return _over_rms(x - _mean(x, first_axis), first_axis, epsilon)


@kind("normalize", normalize=canonical_axis, describe=_axis_only)
def LayerNorm(x: Type, scale: Type, bias: Type | None = None, *, axis: int = -1, epsilon: float = 1e-5) -> Type:
    """Gives `x` mean 0 and variance 1 over `axis` and all axes after it, then scales and shifts it."""
    dtype = dtype_of(x, scale, bias)
    check_float(dtype)
    check_broadcasts_to(scale, x.shape, "the scale")
    check_broadcasts_to(bias, x.shape, "the bias")
    return Type(dtype, x.shape)


@LayerNorm.kernel
def _(x: Array, scale: Array, bias: Array | None = None, *, axis: int, epsilon: float) -> Array:
    scaled = _standardized(x, axis, epsilon) * np.broadcast_to(widened(scale), x.shape)
    return narrowed(scaled if bias is None else scaled + np.broadcast_to(widened(bias), x.shape), x)


@LayerNorm.flops
def _(result: Any, x: Type, scale: Type, bias: Type | None = None, **params: Any) -> Dim:
    return result.size * (6 if bias is None else 7)


@kind("normalize", normalize=canonical_axis, count_flops=per_input_element(4), describe=_axis_only)
def RMSNorm(x: Type, scale: Type, *, axis: int = -1, epsilon: float = 1e-5) -> Type:
    """`x / sqrt(mean(x * x) + epsilon) * scale`, with the mean over `axis` and all axes after it."""
    return LayerNorm.infer(x, scale)


@RMSNorm.kernel
def _(x: Array, scale: Array, *, axis: int, epsilon: float) -> Array:
    return narrowed(_over_rms(widened(x), axis, epsilon) * np.broadcast_to(widened(scale), x.shape), x)


@kind("normalize", count_flops=per_input_element(7), describe=lambda **_: "")
def InstanceNorm(x: Type, scale: Type, bias: Type, *, epsilon: float = 1e-5) -> Type:
    """Gives each channel (axis 1) of each sample mean 0 and variance 1, then scales and shifts it."""
    dtype = dtype_of(x, scale, bias)
    check_float(dtype)
    check(x.rank is None or x.rank >= 3, "it needs a batch axis, a channel axis and at least one spatial axis")
    channels = None if x.shape is None else x.shape[1]
    check_vector(scale, channels, "the scale")
    check_vector(bias, channels, "the bias")
    return Type(dtype, x.shape)


@InstanceNorm.kernel
def _(x: Array, scale: Array, bias: Array, *, epsilon: float) -> Array:
    scale, bias = along(widened(scale), 1, x.ndim), along(widened(bias), 1, x.ndim)
    return narrowed(_standardized(x, 2, epsilon) * scale + bias, x)

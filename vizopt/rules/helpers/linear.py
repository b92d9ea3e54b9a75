"""Linear layers with constant weights, and the per-channel arithmetic that they can absorb.

Convolutions and matrix products differ only in where their weights keep the channels, so their rules share this.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import decline, require
from vizopt.engine.value import Value
from vizopt.ir import dims
from vizopt.ir.tensor import Array, Tensor
from vizopt.ir.types import Shape, same_shape, shape_text
from vizopt.limits import FOLD_GROWTH_BYTES
from vizopt.ops import Add, Conv, ConvTranspose, Div, Gemm, MatMul, Mul, Sub
from vizopt.ops.convolution import channel_axis, scale_inputs, scale_outputs
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Term
from vizopt.rules.helpers.facts import require_unshared
from vizopt.rules.helpers.idioms import FLOATS, gelu_at, norm_at

CONVOLUTIONS, PRODUCTS = (Conv, ConvTranspose), (MatMul, Gemm)
LINEAR = CONVOLUTIONS + PRODUCTS


@dataclass(frozen=True)
class Layer:
    """`op(x, weights) + bias`. The bias is an operand of `op`, or is added by `end`, or there is none."""

    op: Value
    end: Value
    bias: Array | None
    """One float64 per output channel."""

    @property
    def x(self) -> Value:
        return self.op.args[0]

    @property
    def weights(self) -> Value:
        return self.op.args[1]

    @property
    def axis(self) -> int:
        """Where the channels are in its result."""
        rank = self.op.rank or 0
        return rank - 1 if self.op.kind in PRODUCTS else channel_axis(rank, self.op.channels_last)

    def per_channel(self, array: Array) -> Array | None:
        return per_channel(array, self.op.shape or (), self.axis)

    def require_unshared(self) -> None:
        require_unshared(self.op)
        require_unshared(self.end)

    def parts(self) -> tuple[Value, Weights, Any]:
        """x, w and b, for a rule that replaces the layer. Without a bias, b is 0."""
        self.require_unshared()
        return self.x, Weights(self.op), 0.0 if self.bias is None else self.bias

    @property
    def bias_shape(self) -> tuple[int, ...]:
        """That of a bias which an Add brings."""
        return (self.op.shape or ())[self.axis], *[1] * ((self.op.rank or 0) - 1 - self.axis)

    def __call__(self, x: Term, weights: Term | Tensor, bias: Array | None) -> Term:
        """The layer on other operands. The bias is an operand of the op where the format allows that."""
        op = self.op
        if bias is None or (self.bias is None and weights is not self.weights and not bias.any()):
            return op.op(x, weights)
        if (whole := self.with_bias_operand(x, weights, bias)) is not None:
            return whole
        product = op if isinstance(weights, Value) and len(op.args) == 2 else op.op(x, weights)
        return product + rounded(bias, op).reshape(self.bias_shape)

    def with_bias_operand(self, x: Term, weights: Term | Tensor, bias: Array) -> Term | None:
        op = self.op
        if op.kind is MatMul or not op.target.takes_bias:
            return None
        whole = op.op(x, weights, rounded(bias, op), **({"beta": 1.0} if op.kind is Gemm else {}))
        return whole if op.can_write(whole) else None

    def per_output_channel(self, constant: Value) -> Array:
        vector = self.per_channel(array_of(constant))
        if vector is None:
            decline(f"a constant of shape {shape_text(constant.shape)} is not one number per output channel")
        return vector


@dataclass(frozen=True)
class Weights:
    """Those of a layer. `w * k` scales each output channel, and `k * w` each input channel."""

    op: Value
    __array_ufunc__ = None  # so that numpy leaves `k * w` to `__rmul__`

    def __mul__(self, factors: Array) -> Tensor:
        return scaled_weights(self.op, factors, scale_outputs)

    def __rmul__(self, factors: Array) -> Tensor:
        return scaled_weights(self.op, factors, scale_inputs)


def layer_patterns(op: Kind, x: Term) -> tuple[Term, Term]:
    """The bias is an operand of the op, if there is one, or else is added after it."""
    w, b = symbols("w b", constant=True)
    return op(x, w, *b).named("layer"), (op(x, w) + b).named("layer")


def layer_of(end: Value) -> Layer:
    """The layer that a rule's pattern found."""
    if (layer := layer_at(end)) is None:
        decline(f"{end} is not a layer with constant float weights and one bias per channel", end)
    return layer


def layer_at(end: Value, kinds: Sequence[Kind] = LINEAR) -> Layer | None:
    """The layer whose result this is."""
    if end.kind is Add and (parts := with_constant(end)):
        op, array = parts
        bare = layer_at(op, kinds) if op.kind in kinds and len(op.args) == 2 else None
        bias = bare.per_channel(array) if bare else None
        return None if bias is None else Layer(op, end, bias)
    if end.kind not in kinds or end.dtype not in FLOATS or not end.shape:
        return None
    _, weights, *operand = end.args
    if not all(arg.is_constant and arg.type.size for arg in (weights, *operand)):
        return None
    if end.kind in PRODUCTS and weights.rank != 2:
        return None
    bare = Layer(end, end, None)
    if not operand:
        return bare
    if end.kind is not Gemm:
        return Layer(end, end, array_of(operand[0]).astype(np.float64))
    bias = bare.per_channel(array_of(operand[0]))
    return None if bias is None or not end.beta else Layer(end, end, bias * end.beta)


def array_of(constant: Term) -> Array:
    assert constant.value is not None
    return constant.value


def with_constant(op: Value) -> tuple[Value, Array] | None:
    """The two sides of `x + c`, `x - c`, `x * c` or `x / c`. Where the order is free, c may come first."""
    if op.kind not in (Add, Sub, Mul, Div) or len(op.node.operands) != 2 or op.dtype not in FLOATS:
        return None
    x, c = op.args
    if x.is_constant and op.kind.commutative:
        x, c = c, x
    return (x, array_of(c)) if c.is_constant and not x.is_constant else None


def factors_of(scale: Value, array: Array) -> Array:
    """What a Mul or a Div by this constant multiplies by."""
    with np.errstate(all="ignore"):
        return 1 / array.astype(np.float64) if scale.kind is Div else array.astype(np.float64)


def per_channel(array: Array, shape: Shape, axis: int) -> Array | None:
    """One float64 per index of `axis`, if broadcasting to `shape` repeats the array along all other axes."""
    channels = shape[axis]
    sizes = (1,) * (len(shape) - array.ndim) + array.shape
    if not isinstance(channels, int) or array.ndim > len(shape):
        return None
    if array.size != sizes[axis] or array.size not in (1, channels):
        return None
    vector = array.astype(np.float64).ravel()
    return vector if vector.size == channels else np.broadcast_to(vector, (channels,))


def before_reshape(array: Array, reshape: Value) -> Array | None:
    """What stands for `array` along the last axis of the operand, if the reshape only cuts that axis into several."""
    old, new = reshape.args[0].shape, reshape.shape
    if not old or new is None or array.ndim > len(new) or not isinstance(old[-1], int):
        return None
    for start in reversed(range(len(new))):
        tail = new[start:]
        if all(isinstance(size, int) for size in tail) and dims.product(tail) == old[-1]:
            filled = filling(array, tail)
            return None if filled is None else filled.ravel()
    return None


def filling(array: Array, tail: Any) -> Array | None:
    """The array broadcast to these last axes of a shape, if they are numbers and it varies along no other."""
    own = array.shape[-len(tail) :]
    if not all(isinstance(size, int) for size in tail) or array.size != dims.product(own):
        return None
    fits = all(size in (1, whole) for size, whole in zip(own[::-1], tail[::-1]))
    return np.broadcast_to(array.reshape(own), tail) if fits else None


def rounded(array: Array, like: Value) -> Array:
    with np.errstate(all="ignore"):
        result = array.astype(like.dtype)
    require(np.isfinite(result).all(), f"the new bias would not be finite in {like.dtype}")
    return result


def require_replaceable(weights: Value) -> None:
    tensor = weights.type.value
    assert tensor is not None
    require(
        tensor.nbytes <= FOLD_GROWTH_BYTES or not (weights.is_shared or tensor.is_splat),
        f"{weights} is shared or stored as one number, so new weights would add {tensor.nbytes:,} bytes",
        weights,
    )


def scaled_weights(op: Value, factors: Array, scale: Callable[[Array, Array, str], Array]) -> Tensor:
    """The products are taken in float64 and rounded once. A matrix is a filter without a window."""
    weights = op.args[1]
    require_replaceable(weights)
    old = array_of(weights)
    filters = op.filters if op.kind in CONVOLUTIONS else "OIHW" if op.transpose_b else "HWIO"
    with np.errstate(all="ignore"):
        new = scale(old, factors, filters)
    (least, most), tiny = _magnitudes(new), np.finfo(new.dtype).tiny
    require(np.isfinite(most), f"the new weights would not be finite in {op.dtype}", weights)
    if least < tiny:
        is_normal = abs(new) >= tiny
        should_be = scale((abs(old) >= tiny).astype(new.dtype), (factors != 0).astype(np.float64), filters) != 0
        require(not _loses_a_slice(should_be, is_normal), f"the new weights would be too small for {op.dtype}", weights)
    return Tensor.of(new)  # an array would be copied


def _magnitudes(array: Array) -> tuple[Any, Any]:
    """The least and the greatest. It goes by pieces that fit the cache, since weights are large."""
    flat = array.reshape(-1)
    pieces = (abs(flat[start : start + 2**15]) for start in range(0, flat.size, 2**15))
    bounds = np.array([(piece.min(), piece.max()) for piece in pieces])
    return bounds.min(), bounds.max()


def _loses_a_slice(before: Array, after: Array) -> bool:
    """Has a channel, or any other slice across one axis, no True left?"""
    others = [tuple(np.delete(range(before.ndim), axis)) for axis in range(before.ndim)]
    return any((before.any(axes) & ~after.any(axes)).any() for axes in others)


def folded_batch_norm(norm: Value, layer: Layer) -> tuple[Array, Array]:
    """The factor and the shift that it amounts to, for each channel of the layer before it."""
    require(norm.axis == layer.axis, f"it normalizes axis {norm.axis}, and the channels are axis {layer.axis}")
    scale, bias, mean, variance = (array_of(vector).astype(np.float64) for vector in norm.args[1:])
    factors = scale / np.sqrt(variance + norm.epsilon)
    return factors, bias - mean * factors


def added_bias(shift: Value, layer: Layer, c: Value) -> Array:
    """What `layer + c` or `layer - c` adds to each channel."""
    vector = layer.per_output_channel(c)
    if layer.bias is None and layer.with_bias_operand(layer.x, layer.weights, vector) is None:
        # No op would be saved, but a runtime may fuse only one spelling.
        is_settled = c.shape == layer.bias_shape and shift.is_spelled_as(layer.op + c)
        require(not is_settled and array_of(c).size >= vector.size, "this is the layer's bias already")
    return vector if shift.kind is Add else -vector


def per_input_channel(op: Value, scale: Value, x: Value, k: Value) -> Array:
    """What `scale`, which is x * k or x / k, multiplies each input channel of the op after it by."""
    layer = layer_of(op)
    if not x.shape or not same_shape(x.type, scale.type):
        decline(f"{k} may stretch {x}", scale)
    axis = layer.axis if op.kind in CONVOLUTIONS else len(x.shape) - (2 if op.transpose_a else 1)
    vector = per_channel(array_of(k), x.shape, axis)
    if vector is None:
        decline(f"a constant of shape {shape_text(k.shape)} is not one number per input channel", scale)
    require_unshared(scale)
    ends_idiom = op.target.fuses_idioms and (gelu_at(scale) or norm_at(scale))
    require(not ends_idiom, f"{scale} ends a Gelu or a normalization, which runtimes run as one op", scale)
    return factors_of(scale, vector)

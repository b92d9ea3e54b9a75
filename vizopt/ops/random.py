"""Random tensors. Their kernels are handed a numpy generator."""

from __future__ import annotations

import numpy as np

from vizopt.ir import dtypes
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import check, kind
from vizopt.ops.core.support import check_float
from vizopt.ops.inference.operands import sizes

__all__ = ["Random", "RandomLike"]


def _check(distribution: str, dtype: str | None) -> None:
    check(
        distribution in ("uniform", "normal"),
        f"the distribution is 'uniform' or 'normal', not {distribution!r}",
    )
    check_float(dtype)


def _draw(shape: tuple[int, ...], distribution: str, dtype: str, rng: np.random.Generator) -> Array:
    drawn = rng.standard_normal(shape) if distribution == "normal" else rng.random(shape)
    numbers = np.asarray(drawn).astype(dtypes.to_numpy(dtype))
    if distribution == "uniform":
        numbers[numbers == 1] = 0  # rounding to a narrow float can reach the end of [0, 1)
    return numbers


@kind("random", is_random=True, count_flops=lambda result, *_, **params: result.size)
def Random(target: Type, *, distribution: str = "uniform", to: str = "float32") -> Type:
    """Numbers in the shape `target`, drawn from [0, 1) or from the standard normal distribution."""
    _check(distribution, to)
    return Type(to, sizes(target, "the shape"))


@Random.kernel
def _(target: Array, *, distribution: str, to: str, rng: np.random.Generator) -> Array:
    return _draw(tuple(target.tolist()), distribution, to, rng)


@kind("random", is_random=True, count_flops=Random.count_flops, typed_operands=(0,))
def RandomLike(x: Type, *, distribution: str = "uniform", to: str | None = None) -> Type:
    """Random numbers in the shape of `x`, and in its dtype unless `to` is given."""
    _check(distribution, to or x.dtype)
    return Type(to or x.dtype, x.shape)


@RandomLike.kernel
def _(x: Array, *, distribution: str, to: str | None, rng: np.random.Generator) -> Array:
    return _draw(x.shape, distribution, to or x.dtype.name, rng)

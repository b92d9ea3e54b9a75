"""Transpose, and the algebra of permutations."""

from typing import Any

from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import check, kind

__all__ = ["Transpose"]

Perm = tuple[int, ...]


@kind("transpose", moves_data=True, permutes=True)
def Transpose(x: Type, *, perm: Perm | None = None) -> Type:
    """Axis `i` of the result is axis `perm[i]` of `x`. Without `perm`, the axes are reversed."""
    if perm is None:
        return Type(x.dtype)
    rank = len(perm) if x.shape is None else len(x.shape)
    check(sorted(perm) == list(range(rank)), f"{list(perm)} is not a permutation of {rank} axes")
    return Type(x.dtype, (None,) * rank if x.shape is None else tuple([x.shape[axis] for axis in perm]))


@Transpose.canonical
def _(x: Type, *, perm: Perm | None) -> dict[str, Any]:
    if perm is None:
        return {} if x.rank is None else {"perm": tuple(reversed(range(x.rank)))}
    return {"perm": tuple([axis + len(perm) if axis < 0 else axis for axis in perm])}


@Transpose.kernel
def _(x: Array, *, perm: Perm | None) -> Array:
    return x.transpose(perm)


def compose(first: Perm, second: Perm) -> Perm:
    """The one permutation that does `first` and then `second`."""
    return tuple([first[axis] for axis in second])


def inverse(perm: Perm) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def is_identity(perm: Perm) -> bool:
    return perm == tuple(range(len(perm)))

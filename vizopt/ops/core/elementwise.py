"""What the elementwise kinds share, so that each can be one row: a formula and its traits."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from vizopt.errors import ShapeError
from vizopt.ir import dtypes
from vizopt.ir.dims import Poly
from vizopt.ir.tensor import Array
from vizopt.ir.types import Type
from vizopt.ops.core.kind import Kind
from vizopt.ops.inference.broadcast import broadcast_shapes
from vizopt.ops.inference.operands import shared_dtype

Formula = Callable[..., Any]
INDICES = frozenset({"int32", "int64"})
"""The types in which arithmetic on sizes does not wrap around."""
_HALVES = frozenset({"float16", "bfloat16"})
_COMPLEX = frozenset({"complex64", "complex128"})


class Domain(NamedTuple):
    """The dtypes that a kind takes, and what to call them."""

    name: str
    dtypes: frozenset[str]

    def dtype_of(self, operands: Sequence[Type]) -> str | None:
        dtype = shared_dtype(operands)
        if dtype is not None and dtype not in self.dtypes:
            raise ShapeError(f"it takes {self.name}, not {dtype}; convert with `.astype`")
        return dtype


BOOLEANS = Domain("booleans", frozenset({"bool"}))
INTEGERS = Domain("integers", dtypes.INTEGERS)
FLOATS = Domain("floats", dtypes.FLOATS)
INEXACT = Domain("floats", dtypes.FLOATS | _COMPLEX)
REALS = Domain("real numbers", dtypes.FLOATS | dtypes.INTEGERS)
NUMBERS = Domain("numbers", REALS.dtypes | _COMPLEX)
COMPARABLE = Domain("numbers, booleans or strings", NUMBERS.dtypes | {"bool", "string"})


def joined(domain: Domain, *operands: Type) -> Type:
    """The operands' one dtype, and their shapes broadcast."""
    return Type(domain.dtype_of(operands), broadcast_shapes(*[operand.shape for operand in operands]))


def rounded(formula: Formula) -> Formula:
    """A kernel whose result has its first operand's dtype. 16-bit floats are computed in 32 bits."""

    def run(*arrays: Array, **params: Any) -> Array:
        wide = [a.astype(np.float32) if dtypes.from_numpy(a.dtype) in _HALVES else a for a in arrays]
        return np.asarray(formula(*wide, **params)).astype(arrays[0].dtype, copy=False)

    return run


def folded(formula: Formula) -> Formula:
    """A formula of two operands, applied from left to right to any number of them."""
    return lambda *operands, **_: reduce(formula, operands)


def each(formula: Formula, *operands: Type) -> list[Any] | None:
    """`formula` on the broadcast elements of small operands, with None for each that is unknown."""
    if not all(operand.is_small for operand in operands):
        return None
    arrays = [np.array(operand.elements, object).reshape(operand.shape or ()) for operand in operands]
    return [formula(*row) for row in zip(*[array.flat for array in np.broadcast_arrays(*arrays)])]


def on_sizes(formula: Formula) -> Formula:
    """A symbolic kernel, from a formula on dimensions that gives None where it cannot tell."""

    def element(*row: Any) -> Any:
        result = None if None in row else formula(*row)
        numbers = [factor for _, factor in result.terms] if isinstance(result, Poly) else [result or 0]
        return result if all(abs(number) < 2**31 for number in numbers) else None  # or it may wrap around

    def run(*operands: Type, **_: Any) -> list[Any] | None:
        return each(element, *operands) if all(t.dtype in INDICES for t in operands) else None

    return run


def unary(name: str, doc: str, family: str, domain: Domain, formula: Formula, **traits: Any) -> Kind:
    def infer(x: Type) -> Type:
        return Type(domain.dtype_of((x,)), x.shape)

    infer.__qualname__ = name
    return Kind(name, infer, doc, family, elementwise=True, run=rounded(formula), **traits)


def binary(name: str, doc: str, family: str, domain: Domain, formula: Formula, **traits: Any) -> Kind:
    def infer(x: Type, y: Type) -> Type:
        return joined(domain, x, y)

    infer.__qualname__ = name
    return Kind(name, infer, doc, family, elementwise=True, run=rounded(formula), **traits)

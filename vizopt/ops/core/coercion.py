"""Turns Python values into operands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vizopt.errors import ShapeError, WrongType, brief
from vizopt.ir import dtypes
from vizopt.ir.dims import Poly

EQUALITY = "If it comes from `==` or `!=` on terms, use ops.Equal or ops.NotEqual."


class StandIn:
    """Holds a term, but behaves in its own way. An op or an operator that meets one leaves the call to it."""

    __slots__ = ()

    def apply(self, kind: Callable[..., Any], args: Sequence[Any], params: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        raise NotImplementedError


def as_array(value: Any) -> Any:
    """A new array of numbers or strings."""
    if isinstance(value, Poly):
        raise ShapeError(f"The size {value} is open, so it is no constant. ops.Shape(x) gives sizes at run time.")
    try:
        array = np.array(value)
    except WrongType:
        hint = "Pass terms one by one, as in ops.Concat(a, b, axis=0)" if isinstance(value, list | tuple) else ""
        raise ShapeError(f"{brief(value)} is not a constant. {hint or 'It is a term already'}.") from None
    except ValueError:
        raise ShapeError(f"{brief(value)} is neither a term nor an array with rows of equal length.") from None
    if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
        raise ShapeError(f"{brief(value)} is neither a term nor a number.")
    return array


def beside(value: Any, dtype: str | None) -> Any:
    """An operator's other operand. A plain number takes `dtype`, so it must fit."""
    if type(value) in (np.float64, np.int64):  # what np.sqrt(2) and np.prod(shape) give
        value = value.item()
    if type(value) is bool and dtype not in (None, "bool"):
        raise ShapeError(f"{value} is not a {dtype}. {EQUALITY}")
    if type(value) is int and (dtype in dtypes.INTEGERS or dtype == "bool"):
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= value <= high:
            raise ShapeError(f"{value} does not fit in {dtype}. Convert the term with `.astype` first.")
    return value

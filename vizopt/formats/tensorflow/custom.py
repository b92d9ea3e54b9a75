"""Parts from which TensorFlow's spellings are made."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vizopt.formats.spelling import Attr, Spelling, Unspellable, constant_of
from vizopt.formats.tensorflow.attrs import DType
from vizopt.ir.node import Node
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type
from vizopt.ops.core.dialect import Reading, Written
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr

Read = tuple[Sequence[int], Mapping[str, Any]]
"""Which inputs are operands, and the parameters."""
Write = tuple[Sequence[int | Tensor], Mapping[str, Any]]
"""The inputs, and the attributes besides dtypes and counts."""


class Custom(Spelling):
    """An op that is read by one function and written by another. Without `write`, it is only read."""

    def __init__(
        self,
        op: str,
        kind: Kind,
        read: Callable[[Node, Sequence[Type]], Read],
        write: Callable[[Expr], Write] | None = None,
    ) -> None:
        super().__init__(op, kind)
        self._read, self._write = read, write

    def read(self, node: Node, types: Sequence[Type]) -> Reading:
        operands, params = self._read(node, types)
        return Reading(self.kind, tuple(operands), params)

    def write(self, expr: Expr) -> Written:
        if self._write is None:
            raise Unspellable
        inputs, attrs = self._write(expr)
        return Written(self.op, tuple(inputs), attrs)


def need(condition: object) -> None:
    if not condition:
        raise Unspellable


def dtype_attr(name: str, **default: str) -> Attr:
    return Attr(name, **default, decode=str, encode=DType)


def int32(value: Any) -> Tensor:
    return Tensor.of(value, "int32")


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def as_number(value: Any) -> Any:
    need(isinstance(value, int | float))
    return value


def integer_in(type: Type) -> int:
    """A constant axis or count, which some ops also take as a vector of one."""
    (value,) = as_tuple(constant_of(type))
    need(isinstance(value, int))
    return value


def is_last_axis(expr: Expr) -> bool:
    rank = expr.args[0].rank
    return expr.axis == -1 or (rank is not None and expr.axis == rank - 1)

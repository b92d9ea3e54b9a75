"""A spelling says which kind a framework's op is and where its parameters live, to read it and to write it.

Spelling("Transpose", Transpose, perm=Attr("perm"))          # ONNX
Spelling("Transpose", Transpose, perm=Operand(1, "int32"))   # TensorFlow
Spelling("Relu6", Clip, low=Fixed(0), high=Fixed(6))
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vizopt.ir.node import Node
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import Type
from vizopt.ops import Input
from vizopt.ops.core.dialect import Reading, Written
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr

REQUIRED: Any = object()
"""As a default: without this parameter, the node cannot be read."""
MAX_PARAMETER_SIZE = 4096
MAX_SPLAT_BYTES = 1 << 20
"""A larger constant of one repeated value stays the op that fills it."""


class Unspellable(Exception):
    """This spelling does not fit. Raised by `decode`, `encode` and custom spellings; the next one is tried."""


def written_source(expr: Expr, storable: Container[str]) -> Written | None:
    """An input or a constant, in a format that has no op for either and stores every element of a constant."""
    if expr.kind is Input:
        return None if expr.args else Written("Input", (), expr.params)
    tensor = expr.params["tensor"]
    is_bloated = tensor.is_splat and tensor.nbytes > MAX_SPLAT_BYTES
    return None if is_bloated or tensor.dtype not in storable else Written("Constant", (), {"value": tensor})


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Attr:
    """A parameter that is an attribute. `default` is the framework's, before decoding."""

    name: str
    default: Any = REQUIRED
    decode: Callable[[Any], Any] = _same
    encode: Callable[[Any], Any] = _same


@dataclass(frozen=True)
class Operand:
    """A parameter that is a constant input, read as a number or as nested tuples.

    It is written with `dtype`, or without one with that of the first operand.
    """

    index: int
    dtype: str | None = None
    default: Any = REQUIRED
    decode: Callable[[Any], Any] = _same
    encode: Callable[[Any], Any] = _same


@dataclass(frozen=True)
class Fixed:
    """A parameter that this op always has."""

    value: Any


class Spelling:
    """One op as one kind. The inputs that hold no parameter are its operands, in order.

    A parameter of the kind without a slot must be at its default. `when(operand types, params)` says where the
    two really agree, and `attrs` are attributes that must have these values, or be omitted.
    Subclass it for an op that does not fit the mould.
    """

    def __init__(
        self,
        op: str,
        kind: Kind,
        *,
        when: Callable[[Sequence[Type], Mapping[str, Any]], object] | None = None,
        attrs: Mapping[str, Any] | None = None,
        **slots: Attr | Operand | Fixed,
    ) -> None:
        self.op, self.kind, self.when, self.attrs, self.slots = op, kind, when, attrs or {}, slots
        self._taken = {slot.index for slot in slots.values() if isinstance(slot, Operand)}

    def read(self, node: Node, types: Sequence[Type]) -> Reading:
        if any(node.attrs.get(name, value) != value for name, value in self.attrs.items()):
            raise Unspellable
        operands = tuple([i for i, ref in enumerate(node.inputs) if ref.node and i not in self._taken])
        params = {name: _read_slot(slot, node, types) for name, slot in self.slots.items()}
        if self.when and not self.when([types[i] for i in operands], {**self.kind.defaults, **params}):
            raise Unspellable
        return Reading(self.kind, operands, params)

    def write(self, expr: Expr) -> Written:
        if self.when and not self.when([arg.type for arg in expr.args], expr.params):
            raise Unspellable
        attrs: dict[str, Any] = {}
        constants: dict[int, Tensor | None] = {}
        for name, value in expr.params.items():
            slot = self.slots.get(name) or Fixed(self.kind.defaults.get(name, REQUIRED))
            if isinstance(slot, Fixed):
                if value != slot.value:
                    raise Unspellable
            elif (encoded := slot.encode(value)) is None and slot.default is not None:
                raise Unspellable
            elif isinstance(slot, Operand):
                dtype = slot.dtype or expr.args[0].dtype
                constants[slot.index] = None if encoded is None else Tensor.of(encoded, dtype)
            elif encoded is not None:
                attrs[slot.name] = encoded
        inputs: list[int | Tensor | None] = list(range(len(expr.args)))
        for index in sorted(constants):
            inputs.insert(index, constants[index])
        while inputs and inputs[-1] is None:
            inputs.pop()
        return Written(self.op, tuple(inputs), attrs)


def _read_slot(slot: Attr | Operand | Fixed, node: Node, types: Sequence[Type]) -> Any:
    if isinstance(slot, Fixed):
        return slot.value
    if isinstance(slot, Attr):
        value = node.attrs.get(slot.name, slot.default)
    elif slot.index < len(types) and node.inputs[slot.index].node:
        value = constant_of(types[slot.index])
    else:
        value = slot.default
    if value is REQUIRED:
        raise Unspellable
    return slot.decode(value)


def constant_of(type: Type) -> Any:
    """A known value as a number or as nested tuples."""

    def frozen(item: Any) -> Any:
        return tuple(map(frozen, item)) if isinstance(item, list) else item

    if type.value is None or type.value.size > MAX_PARAMETER_SIZE:
        raise Unspellable
    return frozen(type.value.array.tolist())


class Spellings:
    """A dialect's table. Where several spellings fit, the first one wins."""

    def __init__(self, spellings: Iterable[Spelling]) -> None:
        self.by_op: dict[str, list[Spelling]] = {}
        self.by_kind: dict[Kind, list[Spelling]] = {}
        for spelling in spellings:
            self.by_op.setdefault(spelling.op, []).append(spelling)
            self.by_kind.setdefault(spelling.kind, []).append(spelling)

    def read(self, node: Node, types: Sequence[Type]) -> Reading | None:
        for spelling in self.by_op.get(node.op, ()):
            try:
                return spelling.read(node, types)
            except Unspellable:
                continue
        return None

    def candidates(self, expr: Expr) -> list[Spelling]:
        """Those of its kind. The op of the node that `expr` is modelled on comes first."""
        spellings, like = self.by_kind.get(expr.kind, []), expr.like
        return spellings if like is None else sorted(spellings, key=lambda spelling: spelling.op != like.op)

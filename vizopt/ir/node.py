"""Nodes, which refer to each other by name."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from vizopt.errors import printable
from vizopt.ir.frozen import EMPTY
from vizopt.ir.types import Type
from vizopt.limits import WIDE

if TYPE_CHECKING:
    from vizopt.ir.graph import Graph
    from vizopt.ir.tensor import Array
    from vizopt.ops.core.kind import Kind

_WIRING = attrgetter("name", "op", "inputs", "controls")
_INFERRED = attrgetter("kind", "operands", "params", "types", "bodies")
CONTROL = -1
"""The port of a control edge, which orders two nodes and carries no value."""


class Ref(NamedTuple):
    """One output of a node."""

    node: str
    port: int = 0

    def __repr__(self) -> str:
        if self.port == CONTROL:
            return f"^{self.node}"
        return f"{self.node}:{self.port}" if self.port else self.node or "_"


ABSENT = Ref("")
"""An optional input that is left empty."""


class Node(NamedTuple):
    """One operation, as its dialect spells it and as vizopt understands it."""

    name: str
    op: str
    inputs: tuple[Ref, ...] = ()
    controls: tuple[str, ...] = ()
    """The nodes that must run first."""
    attrs: Mapping[str, Any] = EMPTY
    """The dialect's attributes, as Python values."""
    ports: int = 1
    """The number of outputs."""
    device: str = ""
    source: Any = None
    """The message that it was loaded from. While this is set, only the name and the edges may have changed."""
    bodies: Mapping[str, Graph] = EMPTY
    """Subgraphs, by attribute name."""
    captures: tuple[str, ...] = ()
    """The names by which the bodies know the last `len(captures)` inputs."""
    calls: tuple[str, ...] = ()
    """The functions that its attributes name."""
    origin: Any = None
    """For a new node, the `source` of the one that it stands for. It is saved with that one's documentation."""

    # `analysis.infer.resolve` derives the rest from the above and from the types of the inputs.
    kind: Kind = cast("Kind", None)
    operands: tuple[int, ...] = ()
    """Which inputs are the kind's operands. The others hold parameters."""
    params: Mapping[str, Any] = EMPTY
    types: tuple[Type, ...] = ()

    @property
    def args(self) -> tuple[Ref, ...]:
        inputs = self.inputs
        return tuple([inputs[i] for i in self.operands])

    @property
    def edges(self) -> tuple[Ref, ...]:
        """Everything that it depends on, control inputs included."""
        inputs = self.inputs
        if ABSENT in inputs:
            inputs = tuple(ref for ref in inputs if ref.node)
        return (*inputs, *[Ref(name, CONTROL) for name in self.controls]) if self.controls else inputs

    @property
    def value(self) -> Array | None:
        """The elements of a constant, read-only. None for any other node."""
        tensor = self.params.get("tensor") if self.kind is not None and self.kind.is_source else None
        return None if tensor is None else tensor.array

    @property
    def is_wide(self) -> bool:
        return len(self.inputs) > WIDE or self.ports > WIDE

    def rewired(self, inputs: tuple[Ref, ...], controls: tuple[str, ...]) -> Node:
        """Nearly every step does this, and `_replace` takes four times as long."""
        return tuple.__new__(Node, (self.name, self.op, inputs, controls, *self[4:]))

    def is_written_like(self, other: Node) -> bool:
        """Would the two be saved alike? Their inferred types may still differ."""
        return _WIRING(self) == _WIRING(other) and self.source is other.source and self.attrs == other.attrs

    def is_read_like(self, other: Node) -> bool:
        """Has inference found the same of both?"""
        return _INFERRED(self) == _INFERRED(other)

    def __repr__(self) -> str:
        parts = [repr(ref) for ref in self.inputs]
        if self.kind is not None and (caption := self.kind.caption(self.params)):
            parts.append(caption)
        parts += [f"^{name}" for name in self.controls]
        types = f": {', '.join(map(repr, self.types))}" if self.types else ""
        return printable(f"{self.name} = {self.op}({', '.join(parts)}){types}")

"""Kinds that compute nothing: sources, pass-through ops, control flow, and ops that we do not know."""

from vizopt.ir.tensor import Array, Tensor
from vizopt.ir.types import UNKNOWN, Type
from vizopt.ops.core.kind import Kind, kind
from vizopt.ops.core.support import no_flops

__all__ = [
    "Call", "Capture", "CheckNumerics", "Const", "Dropout", "Flow", "Forward", "Identity", "If", "Input", "NoOp",
    "Opaque", "PreventGradient", "Snapshot", "StopGradient", "Switch",
]  # fmt: skip


@kind("input", is_source=True, describe=lambda **_: "")
def Input(*fallback: Type, declared: Type = UNKNOWN, default: Tensor | None = None) -> Type:
    """A value that the caller feeds. A default, stored or computed, is no constant: it can be overridden."""
    return declared


@kind("input", is_source=True, describe=lambda **_: "")
def Capture(*, declared: Type = UNKNOWN) -> Type:
    """Inside a subgraph, a value of the graph around it."""
    return declared


@kind("constant", is_source=True, run=lambda *, tensor: tensor.array, describe=lambda *, tensor: repr(tensor))
def Const(*, tensor: Tensor) -> Type:
    """A stored tensor."""
    return Type.of(tensor)


def _pass_through(name: str, doc: str, *, has_effects: bool = False) -> Kind:
    def infer(x: Type) -> Type:
        return x

    def run(x: Array) -> Array:
        return x

    return Kind(name, infer, doc, "forward", has_effects=has_effects, passes_through=True, run=run)


Identity = _pass_through("Identity", "A framework's op that returns its operand.")
Forward = _pass_through("Forward", "One op for every framework's Identity. It is saved as the framework's.")
Snapshot = _pass_through("Snapshot", "A copy of its operand.")
StopGradient = _pass_through("StopGradient", "Its operand. Only training sees a difference.")
PreventGradient = _pass_through("PreventGradient", "Its operand. Asking for its gradient is an error.")
Dropout = _pass_through("Dropout", "Dropout at inference, which drops nothing.")
CheckNumerics = _pass_through("CheckNumerics", "Its operand, or an error on NaN or infinity.", has_effects=True)


@kind("control", run=lambda: [], exact=True, count_flops=no_flops)
def NoOp() -> list[Type]:
    """Does nothing. It gathers control edges."""
    return []


def _typed_by_dialect(*operands: Type) -> list[Type]:
    return [UNKNOWN]


Opaque = Kind("Opaque", _typed_by_dialect, "An op that is drawn, kept and saved.", has_effects=True)
Flow = Kind("Flow", _typed_by_dialect, "Merge, Enter, Exit and their like.", "control", has_effects=True, is_flow=True)
Switch = Kind(
    "Switch",
    _typed_by_dialect,
    "Sends its operand down one branch. A control edge from it would not say which.",
    "control",
    has_effects=True,
    is_flow=True,
)


@kind("control", has_effects=True, describe=lambda **_: "")
def If(condition: Type, *arguments: Type, branches: tuple[str, str]) -> list[Type]:
    """Runs the first branch or else the second. Each is the name of a body or of a function."""
    return [UNKNOWN]


@kind("control", has_effects=True, describe=lambda *, function: function)
def Call(*arguments: Type, function: str) -> list[Type]:
    """Runs one of the graph's functions."""
    return [UNKNOWN]

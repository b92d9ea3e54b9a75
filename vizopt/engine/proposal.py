"""What a rule can say: a replacement, a larger edit, or a reason to decline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

from vizopt.errors import Decline
from vizopt.ir.frozen import FrozenDict
from vizopt.ops.core.term import Term

if TYPE_CHECKING:
    from vizopt.engine.value import Value

F = TypeVar("F", bound=Callable[..., Any])


def require(condition: object, reason: str, culprit: Any = None) -> None:
    """Declines unless the condition holds. `why_not` shows the reason, and highlights the culprit, a term."""
    if not condition:
        raise Decline(reason, culprit)


def decline(reason: str, culprit: Any = None) -> NoReturn:
    raise Decline(reason, culprit)


@dataclass(slots=True)
class Edit:
    """A proposal that does more than replace the node at which the rule was tried."""

    replace: Mapping[Value, Any] = field(default_factory=dict)
    """Values, and the equal terms that their users should read instead."""
    change: Mapping[Value, Term] = field(default_factory=dict)
    """Nodes that keep their names and users, but are computed anew. Later terms may read earlier ones.
    One that is in `replace` too keeps only the users that are changed with it."""
    controls: Mapping[Value, Sequence[Value]] = field(default_factory=dict)
    """Nodes, and all the control inputs that they should have."""
    result: Any = None
    """Stands for the rule's own node in `replace`."""
    note: str = ""
    outputs: Mapping[Value, Value] = field(default_factory=dict)
    """Outputs of the graph, and the equal values that should bear their names from now on."""
    parts: Mapping[str, str] = field(default_factory=FrozenDict)
    """The node that each letter of the rule's pattern stands for."""


Proposal: TypeAlias = Term | Sequence[Term] | Edit | None
"""A term for the node's value, or one for each of its outputs, or an Edit. None means "not my pattern"."""
SEVERAL = (tuple, list)
"""The types of a proposal that has a term for each output."""


def shown_as(formula: str) -> Callable[[F], F]:
    """For a helper that a rule's last line calls. The rule's equation shows this formula of the helper's arguments."""

    def decorate(helper: F) -> F:
        vars(helper)["formula"] = formula
        return helper

    return decorate


@shown_as("proposal")
def because(proposal: Any, note: str) -> Edit:
    """The proposal, with a sentence on why it holds at this very site."""
    edit = proposal if isinstance(proposal, Edit) else Edit(result=proposal)
    edit.note = note
    return edit


@shown_as("term")
def in_place(value: Value, term: Term) -> Edit:
    """The node keeps its name and its users, and computes this term from now on."""
    return Edit(change={value: term})

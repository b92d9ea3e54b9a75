"""The errors that a user can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class VizoptError(Exception):
    """Base of every error that a user can cause."""


class ShapeError(VizoptError, ValueError):
    """An op was given operands or parameters that it cannot take."""


class CannotEvaluate(VizoptError):
    """The numpy evaluator has no kernel for a node, or must not run it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name: " Did you mean 'x'?", or nothing."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    """For messages: "1 step", "1,200 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

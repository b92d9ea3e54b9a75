"""The errors that a user can cause, and the checks of arguments that raise them."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any


class VizoptError(Exception):
    """Base of every error that a user can cause."""


class ShapeError(VizoptError, ValueError):
    """An op was given operands or parameters that it cannot take."""


class WrongType(VizoptError, TypeError):
    """An argument is not the kind of thing that was expected."""


class CannotEvaluate(VizoptError):
    """The numpy evaluator has no kernel for a node, or must not run it."""


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name: " Did you mean 'x'?", or nothing."""
    name, known = str(name), list(known)
    nearest = [each for each in known if name.lower() in (each.lower(), each.lower().rpartition("/")[2])]
    nearest = nearest or get_close_matches(name, known, n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    """For messages: "1 step", "1,200 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def brief(value: object) -> str:
    """For messages: its repr, on one short line."""
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:59]}…"


def expect(value: object, types: Any, rule: str) -> None:
    """`rule` starts the message, as in "`shapes` is a dict"."""
    if not isinstance(value, types):
        raise WrongType(f"{rule}, not {brief(value)}.")


def expect_count(name: str, value: Any, least: int = 0) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise VizoptError(f"`{name}` is a number of {least} or more, not {brief(value)}.")


def as_path(path: Any) -> Path:
    """With `~` for the home folder."""
    expect(path, str | PathLike, "A path is a string or a Path")
    if not str(path) or "\0" in str(path):
        raise VizoptError(f"{path!r} is not a file's name.")
    return Path(expanduser(path))

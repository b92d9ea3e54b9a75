"""The errors that a user can cause, and the checks of arguments that raise them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
from os import PathLike, fsdecode
from os.path import expanduser
from pathlib import Path
from typing import Any

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""What a terminal would obey, what reorders a line, and what cannot be encoded."""


class VizoptError(Exception):
    """Base of every error that a user can cause."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class ShapeError(VizoptError, ValueError):
    """An op was given operands or parameters that it cannot take."""


class WrongType(VizoptError, TypeError):
    """An argument is not the kind of thing that was expected."""


class Decline(VizoptError):
    """A near miss: the pattern is there, but the rewrite would be wrong or useless."""

    def __init__(self, reason: str, culprit: object = None) -> None:
        self.reason, self.culprit = reason, culprit if isinstance(culprit, str) else getattr(culprit, "name", None)

    def __str__(self) -> str:
        return self.reason


class Mismatch(Decline):
    """The least near of misses: a pattern's ops are there, but not the constants or parameters that it asks for."""


class CannotEvaluate(VizoptError):
    """The numpy evaluator has no kernel for a node, or must not run it."""


class FileChanged(CannotEvaluate):
    """A file that a graph still needs is not what it was when the graph was loaded. The argument is its path."""

    def __str__(self) -> str:
        return printable(f"{self.args[0]} has changed or gone since the model was loaded. Load the model again.")


@contextmanager
def concerning(subject: object, failure: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes a VizoptError that names `subject`, which is usually a file.

    A file can be odd in more ways than can be foreseen. For those the message says `failure`, such as "cannot be
    read", and the original error is its cause.
    """
    try:
        yield
    except MemoryError:
        raise
    except OSError as error:
        raise VizoptError(f"{subject}: {error.strerror or error}.") from error
    except VizoptError as error:
        if str(error).startswith((printable(f"{subject} "), printable(f"{subject}:"), "Cannot write ")):
            raise
        raise VizoptError(f"{subject}: {error}") from error.__cause__
    except Exception as error:
        raise VizoptError(f"{subject} {failure} ({unforeseen(error)}).") from error


def unforeseen(error: BaseException) -> str:
    """For messages: someone else's error, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".rstrip(":. ")


def printable(text: object) -> str:
    """One line that is safe in a terminal, whatever names it holds: control characters become escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def printable_lines(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))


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
    name = fsdecode(path)
    if not name or "\0" in name:
        raise VizoptError(f"{path!r} is not a file's name.")
    return Path(expanduser(name))

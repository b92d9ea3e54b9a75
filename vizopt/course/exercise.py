"""An exercise, and the feedback that it gives."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from vizopt.errors import VizoptError
from vizopt.markup import render
from vizopt.view.picture import Picture

RIGHT, WRONG, UNANSWERED = "Right.", "Not yet.", "Your turn."
_COLOURS = {RIGHT: "#2e8b57", WRONG: "#d9730d", UNANSWERED: "#888"}

Judge = Callable[[Any], str | tuple[str, Picture]]


@dataclass(frozen=True, eq=False, repr=False)
class Feedback:
    """True only for a right answer, so that `assert` grades it."""

    verdict: str
    text: str
    picture: Picture | None = None

    def __bool__(self) -> bool:
        return self.verdict == RIGHT

    def __repr__(self) -> str:
        return f"{self.verdict} {self.text}"

    def _repr_html_(self) -> str:
        return _card(self.verdict, self.text, self.picture, _COLOURS[self.verdict])


class Mistake(Exception):
    """Raised by a judge, with a counterexample or a hint."""

    def __init__(self, text: str, picture: Picture | None = None) -> None:
        super().__init__(text)
        self.picture = picture


def expect(condition: object, hint: str) -> None:
    if not condition:
        raise Mistake(hint)


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """A task, and a judge of answers to it."""

    name: str
    task: str
    _judge: Judge
    """Says what a right answer shows, perhaps with a picture, or raises a `Mistake`."""
    _make_given: Callable[[], Any] | None = None

    @property
    def given(self) -> Any:
        """The graph or run that the task is about, or None."""
        return self._make_given() if self._make_given else None

    def check(self, answer: Any) -> Feedback:
        """Judges what the answer means, however it is written."""
        if _is_blank(answer):
            return Feedback(UNANSWERED, "Replace the `...` with your answer, and run the cell again.")
        try:
            praise = self._judge(answer)
            return Feedback(RIGHT, praise) if isinstance(praise, str) else Feedback(RIGHT, *praise)
        except Mistake as mistake:
            return Feedback(WRONG, str(mistake), mistake.picture)
        except VizoptError as error:
            return Feedback(WRONG, str(error))

    def __repr__(self) -> str:
        return f"<Exercise {self.name}: {self.task}>"

    def _repr_html_(self) -> str:
        given = self.given
        return _card("Exercise.", self.task, None if given is None else given.draw(), _COLOURS[UNANSWERED])


def task(given: Callable[[], Any] | None = None) -> Callable[[Judge], Exercise]:
    """Makes an exercise of a judge, whose docstring is the task."""
    return lambda judge: Exercise(judge.__name__, " ".join((inspect.getdoc(judge) or "").split()), judge, given)


def _is_blank(answer: Any) -> bool:
    """Is a `...` left in it?"""
    if isinstance(answer, Mapping):
        return any(map(_is_blank, answer.values()))
    if isinstance(answer, list | tuple):
        return any(map(_is_blank, answer))
    return answer is ...


def _card(heading: str, text: str, picture: Picture | None, colour: str) -> str:
    image = None
    if picture:
        data, sizes = picture._repr_mimebundle_()
        image = {"png": data["image/png"], "width": sizes["image/png"]["width"]}
    return render("cards.exercise", heading, re.split("`([^`]+)`", text), image, colour)

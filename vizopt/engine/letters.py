"""The letters by which a caption calls values: those of the rule's equation where it has them, and else spare ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from copy import copy
from itertools import chain, count
from typing import TYPE_CHECKING

from vizopt.ir.node import Node, Ref
from vizopt.ops import Const

if TYPE_CHECKING:
    from vizopt.engine.step import Step


def shapes_of(node: Node | None) -> list[object]:
    return [type[:2] for type in node.types] if node else []


def version_of(step: Step, name: str) -> Node | None:
    """The node before the step, or after it if it is new."""
    return step.old.get(name) or step.new.get(name)


def by_node(letters: Mapping[Ref, str]) -> dict[str, str]:
    """A node with several results may have several, as in "x, y"."""
    found: dict[str, list[str]] = {}
    for value, letter in letters.items():
        found.setdefault(value.node, []).append(letter)
    return {name: ", ".join(own) for name, own in found.items()}


class Letters:
    """Hands out a letter for each value that it is asked about."""

    def __init__(self, step: Step) -> None:
        self.step, self._added = step, set(step.added)
        self.given: dict[Ref, str] = {}

    def copy(self) -> Letters:
        """To try a wording with."""
        twin = copy(self)
        twin.given = dict(self.given)
        return twin

    def of(self, value: Ref, word: str = "") -> str:
        """`word` is taken if the equation has no letter for it."""
        if value not in self.given:
            parts, taken = self.step.parts, {*self.given.values()}
            own = sorted((letter for letter, name in parts.items() if name == value.node and letter != "root"), key=len)
            spare = (letter for letter in self._spare(value.node) if letter not in parts)
            self.given[value] = next(letter for letter in chain(own, [word], spare) if letter and letter not in taken)
        return self.given[value]

    def of_alike(self, new: str) -> list[str]:
        """Those of the old constants that have the type of this new one."""
        shapes = shapes_of(self.step.new.get(new))
        return [letter for node, letter in self._old_constants(new) if shapes_of(node) == shapes]

    def _old_constants(self, new: str) -> list[tuple[Node, str]]:
        """Those with letters that a new constant may stand for."""
        node = self.step.new.get(new)
        if new not in self._added or node is None or node.kind is not Const:
            return []
        lettered = ((self.step.old.get(value.node), letter) for value, letter in self.given.items())
        return [(old, letter) for old, letter in lettered if old and old.kind is Const and len(letter) == 1]

    def _spare(self, name: str) -> Iterator[str]:
        """A new constant has the letter of the old one like it, with a prime."""
        yield from (f"{letter}′" for letter in self.of_alike(name))
        if len(olds := self._old_constants(name)) == 1:
            yield f"{olds[0][1]}′"
        node = version_of(self.step, name)
        usual = "xyzuv"
        if node and node.kind is Const:
            rank = sum(size != 1 for size in node.types[0].shape or ())
            usual = "wvu" if rank > 1 else "bcdeg" if rank else "cde"
        in_equation = re.findall(r"\w+", self.step.rule.equation)
        # Once a pattern has matched, a free letter of the equation may mean a new value, but no old one.
        is_other = bool(self.step.parts.keys() - {"root"}) and name not in self._added
        yield from sorted(usual, key=lambda letter: (letter in in_equation) == is_other)
        yield from (f"{usual[0]}{number}" for number in count(2))

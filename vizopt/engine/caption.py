"""What a step did, in a sentence or two.

A model's own names are long paths. So a caption calls values by letters, those of the rule's equation where it can,
and pictures put the same letters on the nodes. In a small graph with short names, the names serve.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING

from vizopt.engine.history import Snapshot
from vizopt.engine.rule import PRUNE
from vizopt.errors import counted, printable
from vizopt.ir.names import short_name
from vizopt.ir.node import Node, Ref
from vizopt.ops import Const
from vizopt.ops.core.term import Expr, Symbol, Term, formula

if TYPE_CHECKING:
    from vizopt.engine.step import Step

LONGEST = 160
SMALL_GRAPH = 64
PLACED_GRAPH = 20_000
"""Finding the blocks of a larger one would keep a single caption waiting for seconds."""
SHORT_NAME = 16
LONGEST_FORMULA = 64


def shapes_of(node: Node | None) -> list[object]:
    return [type[:2] for type in node.types] if node else []


class Caption:
    def __init__(self, step: Step) -> None:
        self.step, self.old, self.new = step, step.old, step.new
        self.added = step.added
        # A node that changed shape does not hold the value that its name stood for, so it is spelled out too.
        self.reshaped = {
            n for n in step.changed[:SMALL_GRAPH] if shapes_of(self.old.get(n)) != shapes_of(self.new.get(n))
        }
        subjects = [step.root, *(ref.node for pair in step.replaced[:1] for ref in pair), *step.parts.values()]
        nodes = filter(None, map(self._node, [*subjects, *step.removed[:SMALL_GRAPH], *self.added[:SMALL_GRAPH]]))
        self.near = dict.fromkeys(name for node in nodes for name in (node.name, *(n for n, _ in node.edges[:8])))
        self.is_large = len(step.history.base) > SMALL_GRAPH
        self.uses_letters = self.is_large or any(
            len(name) > SHORT_NAME or "/" in name for name in map(short_name, self.near)
        )
        self.letters: dict[str, str] = {}
        """By node."""
        for is_full, has_note in ((True, True), (False, True), (True, False), (False, False)):
            if len(text := printable(self._wording(is_full, has_note))) <= LONGEST:
                break
        self.text = text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"

    @property
    def labels(self) -> dict[str, str]:
        """The letters to put on nodes: those of the text, and the equation's others."""
        if not self.uses_letters:
            return {}
        for letter, name in self.step.parts.items():
            if (
                len(letter) == 1
                and (node := self._node(name))
                and (node.kind is Const or name not in self.step.removed)
            ):
                self._letter(name)
        for name in self.added[:SMALL_GRAPH]:
            if any(shapes_of(self.old.get(old)) == shapes_of(self.new.get(name)) for old in self._old_constants(name)):
                self._letter(name)
        return self.letters

    def _old_constants(self, name: str) -> list[str]:
        """Those with letters that a new constant may stand for."""
        nodes = [self.new.get(name), *map(self.old.get, self.letters)]
        constants = [node.name for node in nodes if node and node.kind is Const]
        return constants[1:] if name in constants[:1] else []

    def _node(self, name: str) -> Node | None:
        return self.old.get(name) or self.new.get(name)

    @cached_property
    def place(self) -> str:
        """Where in a large model it happened, as in "layer.0 › attention"."""
        history = self.step.history
        return (
            history.base.blocks.place_of(history.origin_of(self.step.root))
            if self.is_large and self.step.root and len(history.base) <= PLACED_GRAPH
            else ""
        )

    def _wording(self, is_full: bool, has_note: bool) -> str:
        """Assigns the letters anew, so that the nodes bear only those that it uses."""
        self.letters = {}
        text = " ".join(filter(None, [self._sentence(is_full), self._note() if has_note else ""]))
        text = re.sub(r" (\w+)\. \1 ", r" \1, which ", text) if self.uses_letters else text
        text = text or f"{self._called(self.step.root)} is rewritten."
        text = re.sub("^(The|It|Every|Both) ", lambda word: word[0].lower(), text) if self.place else text
        return f"In {self.place}, {text}" if self.place else text

    def _sentence(self, is_full: bool) -> str:
        if not self.step.replaced:
            return ""
        (old, new), *others = self.step.replaced
        removed = self.step.removed
        was = self._formula(self.old, old, {*removed, *self.reshaped, old.node}, is_full)
        now = self._formula(self.new, new, {*self.added, *self.reshaped, old.node}, True)
        likewise = (
            f", and likewise for {counted(len(others), 'other result' if self.uses_letters else 'other value')}"
            if others
            else ""
        )
        if not self.uses_letters:
            name = short_name(repr(old))
            return f"{name}{f' = {was}' if was else ''} becomes {now}{likewise}." if (was or name) != now else ""
        if not was:
            gone = sum(not node.kind.is_source for node in map(self.old.get, removed) if node)
            return f"{counted(gone, 'op')} become{'s' * (gone == 1)} {now or 'fewer'}{likewise}."
        if was == now:
            return (
                ""
                if old == new
                else f"The constant {self._letter(old.node)} = {was} is replaced by {self._letter(new.node)}."
            )
        is_made_elsewhere = new.node not in self.added and any(self._is_op(name) for name in self.added)
        if is_made_elsewhere and self.step.note:  # so the two are only equal because of what the note says
            return ""
        now = f"the constant {now}" if now and not self._is_op(new.node) and new.node in self.added else now
        return f"{was} becomes {now or 'a longer formula'}{likewise}."

    def _is_op(self, name: str) -> bool:
        return (node := self._node(name)) is not None and not node.kind.is_source

    def _formula(self, side: Snapshot, ref: Ref, inside: Collection[str], is_wanted: bool) -> str:
        """Empty if it would be too long to read."""
        letters = dict(self.letters)
        text = formula(self._term(side, ref, inside, 5), 4 if self.uses_letters else 3)
        text = text.replace(str(2**63 - 1), "end")  # as exporters write it
        is_long = len(text) > LONGEST_FORMULA or "…" in text
        if not is_wanted or (is_long and self.uses_letters):
            self.letters = letters
            return ""
        return text

    def _term(self, side: Snapshot, ref: Ref, inside: Collection[str], depth: int) -> Term:
        """The value as a formula over the nodes that are not `inside` the change."""
        node = side.get(ref.node)
        assert node is not None
        if node.kind is Const and (node.name in inside or node.params["tensor"].size <= 4):
            constant, tensor = Expr(Const, (), node.params, node.types), node.params["tensor"]
            is_long = tensor.size > (4 if constant.is_float else 8) and not tensor.is_splat
            if self.uses_letters and (is_long or (node.name in self.step.parts.values() and constant.is_float)):
                return Symbol(self._letter(node.name))
            return (
                constant.named(f"<{tensor.size:,} {'new ' * (node.name in self.added)}values>") if is_long else constant
            )
        if node.name not in inside or node.kind.is_source or not depth:
            return Symbol(self._called(node.name) + f":{ref.port}" * bool(ref.port))
        args = [self._term(side, arg, inside, depth - 1) for arg in node.args[:6] if arg.node]
        expr = Expr(node.kind, tuple(args), node.params, node.types)
        expr.label = None if self.uses_letters else short_name(node.name)
        return expr.output(ref.port)

    def _called(self, name: str) -> str:
        return self._letter(name) if self.uses_letters else short_name(name)

    def _letter(self, name: str) -> str:
        if name not in self.letters:
            taken = {*self.letters.values()}
            own = (letter for letter, node in self.step.parts.items() if node == name and letter != "root")
            spare = (letter for letter in self._spare_letters(name) if letter not in self.step.parts)
            self.letters[name] = next(letter for letter in chain(sorted(own, key=len), spare) if letter not in taken)
        return self.letters[name]

    def _spare_letters(self, name: str) -> Iterator[str]:
        """A new constant has the letter of the old one like it, with a prime."""
        node = self._node(name)
        is_constant, prime = node is not None and node.kind is Const, "′" * (name in self.added)
        if node and is_constant and prime:
            alike = (
                self.letters[old]
                for old in self._old_constants(name)
                if shapes_of(self.old.get(old)) == shapes_of(node)
            )
            yield from (letter + prime for letter in alike)
        if node and prime and len(olds := self._old_constants(name)) == 1:
            yield self.letters[olds[0]] + prime
        rank = sum(size != 1 for size in node.types[0].shape or ()) if node and node.types else 0
        usual = "xyzuv" if not is_constant else "wvu" if rank > 1 else "bcdeg" if rank else "cde"
        yield from sorted(usual, key=lambda letter: not re.search(rf"\b{letter}\b", self.step.rule.equation))
        yield from (f"{usual[0]}{number}" for number in count(2))

    def _note(self) -> str:
        """The rule's own sentence, with a letter or an op for each name in it."""
        note = self.step.note
        if self.is_large and self.step.rule is PRUNE and self.step.removed:
            return f"{note.partition(':')[0]}."  # without its list of paths
        if not self.uses_letters or not self.step.root or not note:
            return note
        names = {short_name(name): name for name in reversed(self.near) if name and self._node(name)}
        gone = {*self.step.removed}

        def called(match: re.Match[str]) -> str:
            name = names[match[0]]
            node = self._node(name)
            is_op = node is not None and not node.kind.is_source and name in gone and name not in self.letters
            return f"{'the' if match.start() else 'The'} {node.op}" if node and is_op else self._letter(name)

        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(rf"(?<![\w/])(?:{longest_first})(?![\w/′])", called, note)

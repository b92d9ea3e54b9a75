"""What a step did, in a sentence or two.

A model's own names are long paths. So a caption calls values by letters, those of the rule's equation where it can,
and pictures put the same letters on the nodes. In a small graph with short names, the names serve.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from vizopt.engine.formulas import Formulas, with_brief_sizes
from vizopt.engine.history import History, Snapshot
from vizopt.engine.letters import Letters, by_node, version_of
from vizopt.engine.touched import is_regional, needed_until, reshaped_by
from vizopt.errors import counted, printable
from vizopt.ir.names import short_name
from vizopt.ir.node import CONTROL, Ref
from vizopt.ops import Const

if TYPE_CHECKING:
    from vizopt.engine.step import Step

LONGEST = 160
SMALL_GRAPH = 64
PLACED_GRAPH = 20_000
"""Finding the blocks of a larger one would keep a single caption waiting for seconds."""
SHORT_NAME = 16
LONGEST_FORMULA = 70

_CAPTIONS: WeakKeyDictionary[History, dict[int, Caption]] = WeakKeyDictionary()
"""By the step's position."""


class Caption:
    """The fullest wording that is short enough, and the letters for its picture."""

    def __init__(self, step: Step) -> None:
        change = _Change(step)
        for is_full, has_note in ((True, True), (False, True), (True, False), (False, False)):
            wording = _Wording(change, is_full, has_note)
            if len(text := printable(wording.text)) <= LONGEST:
                break
        self.text = text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"
        self.letters = change.completed(wording.letters) if wording.letters else {}
        """By value: those of the text, and the equation's others."""

    @staticmethod
    def of(step: Step) -> Caption:
        """Made once, for both the words and the picture."""
        known = _CAPTIONS.setdefault(step.history, {})
        if step.position not in known:
            known[step.position] = Caption(step)
        return known[step.position]

    @property
    def labels(self) -> dict[str, str]:
        return by_node(self.letters)


class _Change:
    """What all the wordings of one step go by."""

    def __init__(self, step: Step) -> None:
        self.step, self.added, self.removed = step, step.added, needed_until(step)
        self.reshaped = set(reshaped_by(step))
        """These do not hold the values that their names stood for, so they are spelled out too."""
        pair = [ref.node for old, new in step.replaced[:1] for ref in (new, old)]
        subjects = [*pair, step.root, *step.parts.values(), *self.removed[:SMALL_GRAPH], *self.added[:SMALL_GRAPH]]
        nodes = [node for name in subjects if (node := version_of(step, name))]
        self.near = {node.name: Ref(node.name) for node in nodes}
        """By node, the value of it that the change is about."""
        read = [ref for node in reversed(nodes) for ref in node.edges[:8] if ref.node]
        self.near |= {ref.node: Ref(ref.node) if ref.port == CONTROL else ref for ref in read}
        self.is_large = len(step.history.base) > SMALL_GRAPH
        has_paths = any(len(name) > SHORT_NAME or "/" in name for name in map(short_name, self.near))
        self.uses_letters = self.is_large or has_paths

    @property
    def place(self) -> str:
        """Where in a large model it happened, as in "In layer.0 › attention"."""
        history, root = self.step.history, self.step.root
        is_placed = self.is_large and root and len(history.base) <= PLACED_GRAPH and not is_regional(self.step)
        return history.base.blocks.place_of(history.origin_of(root)) if is_placed else ""

    @property
    def others(self) -> str:
        """What it replaces besides the first value, as in "2 more MatMul ops"."""
        (start, result), *pairs = self.step.replaced
        first, own = start.node, version_of(self.step, start.node)
        # An operand that ends in the same value, as that of a Forward does, is part of the first's formula.
        rest = [old.node for old, new in pairs if not (new == result and own and old in own.inputs)]
        nodes = [node for name in {*rest} - {first} if (node := version_of(self.step, name))]
        if not nodes:
            return f"its other result{'s' * (len(rest) > 1)}" if rest else ""
        is_alike = len({node.op for node in nodes}) == 1
        return counted(len(nodes), f"more {nodes[0].op} op" if is_alike else "more op")

    @property
    def outcome(self) -> str:
        """The new ops in brief, as in "Attention and 2 more". A fused op stands for them, or else the last."""
        made = [node for name in self.added if self.is_op(name) and (node := self.step.new.get(name))]
        if not made:
            return "fewer"
        main = next((node for node in reversed(made) if node.kind.body), made[-1])
        return f"{main.op} and {len(made) - 1:,} more" if made[1:] else f"one {main.op}"

    def is_op(self, name: str) -> bool:
        return (node := version_of(self.step, name)) is not None and not node.kind.is_source

    def completed(self, used: Letters) -> dict[Ref, str]:
        """With the equation's other letters, and one for each new constant that is like an old one."""
        letters = used.copy()
        for letter, name in self.step.parts.items():
            node = version_of(self.step, name)
            is_told = any(value.node == name for value in letters.given)
            if len(letter) == 1 and node and not is_told and (node.kind is Const or name not in self.removed):
                letters.of(self.near[name])
        for name in filter(letters.of_alike, self.added[:SMALL_GRAPH]):
            letters.of(Ref(name))
        return letters.given


class _Wording:
    """One way to put it, with only the letters that it uses. If it is not full, it counts the old ops."""

    def __init__(self, change: _Change, is_full: bool, has_note: bool) -> None:
        self.change, self.step = change, change.step
        self.letters = Letters(self.step) if change.uses_letters else None
        sentence, note = self._sentence(is_full), self._note() if has_note else ""
        subject, _, predicate = note.partition(" ")
        if self.letters and sentence.endswith(f" {subject}."):
            text = f"{sentence[:-1]}, which {predicate}"
        else:
            text = f"{sentence} {note}".strip() or f"{self._called(Ref(self.step.root))} is rewritten."
        self.text = f"{place}, {self._continuing(text)}" if (place := change.place) else text

    def _continuing(self, text: str) -> str:
        """Without the capital that begins a sentence, unless it is that of a formula."""
        first = text.partition(" ")[0]
        is_word = first.removesuffix(":").isalpha() and first.istitle() and first not in ("True", "False")
        return text[0].lower() + text[1:] if is_word else text

    def _called(self, value: Ref) -> str:
        return self.letters.of(value) if self.letters else short_name(repr(value))

    def _sentence(self, is_full: bool) -> str:
        step, change = self.step, self.change
        if not step.replaced or (step.note and is_regional(step)):
            return ""
        old, new = step.replaced[0]
        was, now = self._formulas(old, new, is_full)
        likewise = f", and the same happens to {others}" if (others := change.others) else ""
        if not self.letters:
            name = self._called(old)
            return f"{name}{f' = {was}' if was else ''} becomes {now}{likewise}." if (was or name) != now else ""
        if not was:
            if not (gone := sum(map(change.is_op, change.removed))) and step.note:
                self.letters = Letters(step)  # the formula's are not used after all
                return ""
            return f"{counted(gone, 'op')} become{'s' * (gone == 1)} {now or change.outcome}."
        if was == now:
            return "" if old == new else f"The constant {self._called(old)} = {was} is replaced by {self._called(new)}."
        is_new = new.node in change.added
        if not is_new and step.note and any(map(change.is_op, change.added)):
            return ""  # the two are only equal because of what the note says
        if now and is_new and (node := step.new.get(new.node)):
            now = f"the constant {now}" if node.kind.is_source else f"a result of {now}" if node.ports > 1 else now
        return f"{was} becomes {now or 'a longer formula'}{likewise}."

    def _formulas(self, old: Ref, new: Ref, is_full: bool) -> tuple[str, str]:
        """Two that would read alike name their ops, as where an AddV2 becomes a BiasAdd."""
        step, change = self.step, self.change
        before, after = ({*names, *change.reshaped, old.node} for names in (change.removed, change.added))
        was, now = self._formula(step.old, old, before) if is_full else "", self._formula(step.new, new, after)
        ops = {node.op for node in (step.old.get(old.node), step.new.get(new.node)) if node and not node.kind.is_source}
        if self.letters and was and was == now.replace("′", "") and len(ops) > 1:
            return self._formula(step.old, old, before, False), self._formula(step.new, new, after, False)
        return was, now

    def _formula(self, side: Snapshot, value: Ref, inside: set[str], has_signs: bool = True) -> str:
        """Empty if it would be too long to read, and then it takes no letters."""
        trial = self.letters and self.letters.copy()
        text = Formulas(self.step, side, inside, trial, has_signs).text(value)
        if trial and (len(text) > LONGEST_FORMULA or "…" in text):
            return ""
        self.letters = trial
        return text

    def _note(self) -> str:
        """The rule's own sentence. It has the names of nodes in it, and each gives way to a letter or an op."""
        step, near, letters = self.step, self.change.near, self.letters
        if not step.root:  # a step over the whole graph lists names after a colon
            said, colon, _ = step.note.partition(": ")
            return f"{said}." if colon and self.change.is_large and self.change.removed else step.note
        if not letters or not step.note:
            return step.note
        # Of two paths that end alike, the replacement's is meant.
        values = {short_name(name): near[name] for name in reversed(near) if version_of(step, name)}
        values |= {short_name(repr(value)): value for value in values.values() if value.port}

        def called(match: re.Match[str]) -> str:
            value = values[match[0]]
            node = version_of(step, value.node)
            if (
                node
                and self.change.is_op(node.name)
                and node.name in self.change.removed
                and value not in letters.given
            ):
                return f"{'the' if match.start() else 'The'} {node.op}"
            return letters.of(value)

        longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        return re.sub(rf"(?<![\w/])(?:{longest_first})(?![\w/′])", called, with_brief_sizes(step.note))

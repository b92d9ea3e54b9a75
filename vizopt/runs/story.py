"""A run as a short story: one chapter for a change and all its copies, and one for all the housekeeping."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from vizopt.analysis.blocks.block import Block
from vizopt.analysis.blocks.parts import REPEAT
from vizopt.engine.step import Step
from vizopt.engine.step_equation import equation_of
from vizopt.errors import counted

if TYPE_CHECKING:
    from vizopt.runs.run import Run

SHORT = 20
"""A run of no more steps than this is told step by step."""
SAMPLE = 200
LONGEST_EQUATION = 48
RANKED = 8
"""A summary lists this many changes one by one."""
HOUSEKEEPING = "housekeeping"
_TIDIED = dict.fromkeys(("canonicalize", "cleanup", "outputs"), "identities") | {
    "duplicates": "duplicate constants",
    "dependencies": "needless control edges",
    "prune": "dead nodes",
}
"""By pass, what its housekeeping removes."""


@dataclass(frozen=True, eq=False)
class Chapter:
    """The steps of one rule."""

    title: str
    steps: Sequence[Step]
    is_housekeeping: bool = False

    @cached_property
    def saved(self) -> int:
        """By how many ops they make the graph smaller."""
        return sum(self._savings)

    @cached_property
    def _savings(self) -> list[int]:
        return [*map(_saved, self.steps)]

    @cached_property
    def shown(self) -> Step:
        """The one that stands for all: of the most common form, in a typical layer, and with few nodes rewired."""
        steps = self.steps[:SAMPLE]
        forms = [(step.rule, step.op, saved) for step, saved in zip(steps, self._savings)]
        counts = Counter(forms)
        most = max(counts.values())
        common = [step for step, form in zip(steps, forms) if counts[form] == most]
        typical = [step for step in common if any(block.typical is copy for block, copy in _copies(step))]
        return min(typical or common, key=lambda step: len(step.changed))

    @cached_property
    def elsewhere(self) -> str:
        """Where else it happens, as in "and in 5 more layers"."""
        if self.is_housekeeping:
            return f"one of {counted(len(self.steps), 'step')} of {self.title}"
        copies = {pair for step in self.steps for pair in _copies(step)[:1]}
        own = next((block for block, _ in _copies(self.shown)), None)
        if own and (more := sum(block is own for block, _ in copies) - 1):
            in_all = f", {len(self.steps):,} times in all" if len(self.steps) > more + 1 else ""
            return f"and in {counted(more, 'more layer' if 'layer' in own.name.lower() else 'more block')}{in_all}"
        if not (others := len(self.steps) - 1):
            return ""
        is_one_place = len({(step.history, step.root) for step in self.steps}) == 1
        return f"and {counted(others, 'more time')} here" if is_one_place else f"and in {counted(others, 'more place')}"


def chapters(run: Run) -> list[Chapter]:
    """Those that save the most ops first, and the housekeeping last. Two with one title go by their rules' names."""
    found: dict[str, list[Step]] = {}
    for step in run.steps:
        found.setdefault("" if len(run.steps) > SHORT and run.is_housekeeping(step) else step.title, []).append(step)
    chores = found.pop("", None)
    titles = {key: _placed(_title(steps), steps) for key, steps in found.items()}
    counts = Counter(titles.values())
    made = [
        Chapter(title if counts[title] == 1 else _placed(key.replace("_", " "), found[key]), found[key])
        for key, title in titles.items()
    ]
    made.sort(key=lambda chapter: (-chapter.saved, -len(chapter.steps)))
    return [*made, Chapter(_housekeeping_title(chores), chores, is_housekeeping=True)] if chores else made


def _title(steps: Sequence[Step]) -> str:
    """The rule's summary, or else a short equation that all the steps follow, or else its name."""
    if summary := steps[0].rule.summary:
        ops = dict.fromkeys(step.op for step in steps)
        return summary.replace("{op}", " and ".join(ops) if len(ops) <= 2 else "ops")
    equation, *others = {*map(equation_of, steps[:SAMPLE])}
    is_telling = not others and " -> " in equation and len(equation) <= LONGEST_EQUATION
    return equation.replace("->", "becomes") if is_telling else steps[0].title.replace("_", " ")


def _placed(title: str, steps: Sequence[Step]) -> str:
    """With the idiom in which all the steps happen, as in "batch norm: scale folded into convolution"."""
    idioms = (step.history.base.blocks.idiom_of(step.history.origin_of(step.root)) for step in steps)
    idiom = next(idioms)
    is_news = idiom.casefold() not in title.casefold()
    return f"{idiom}: {title}" if is_news and all(other == idiom for other in idioms) else title


def _housekeeping_title(steps: Sequence[Step]) -> str:
    """What it removes, the most frequent first."""
    counts = Counter(_TIDIED[step.pass_name] for step in steps if step.pass_name in _TIDIED)
    return f"{HOUSEKEEPING}: {', '.join(what for what, _ in counts.most_common())} removed" if counts else HOUSEKEEPING


def _saved(step: Step) -> int:
    old, new = step.old, step.new
    gone = [name for name in step.removed if (node := old.get(name)) and not node.kind.is_source and old.is_live(name)]
    written = (name for name, node in step.entry.changes.items() if node and not node.kind.is_source)
    return len(gone) - sum(old.get(name) is None and new.is_live(name) for name in written)


def _copies(step: Step) -> list[tuple[Block, Block]]:
    """The repeated blocks that it happened in, each with the copy."""
    history = step.history
    path = history.base.blocks.path_of(history.origin_of(step.root)) if step.root else ()
    return [(block, copy) for block, copy in pairwise(path) if block.sort == REPEAT]


def effect(count: int, saved: int) -> str:
    """ "24 times, −144 ops"."""
    ops = f", {'−' if saved > 0 else '+'}{counted(abs(saved), 'op')}" if saved else ""
    return f"{'once' if count == 1 else f'{count:,} times'}{ops}"


def ranking(story: Sequence[Chapter]) -> list[tuple[str, str]]:
    """Titles and effects: the few changes that matter, all the others as one, and after a gap the housekeeping."""
    changes = [each for each in story if not each.is_housekeeping]
    few, rest = changes[:RANKED], changes[RANKED:]
    rows = [(f"{rank}. {each.title}", effect(len(each.steps), each.saved)) for rank, each in enumerate(few, 1)]
    if rest:
        others = effect(sum(len(each.steps) for each in rest), sum(each.saved for each in rest))
        rows.append((f"and {counted(len(rest), 'smaller change')}", others))
    for each in story[len(changes) :]:
        rows += [("", ""), (f"Besides, {each.title}", effect(len(each.steps), each.saved))]
    return rows

"""Two costs side by side.

With symbolic sizes there is no one answer: a rewrite that saves nothing on one token may save a third at a long
context. So each figure is given with the open sizes as 1, and beside that where one large size changes it most.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from vizopt.analysis.cost.amounts import amount
from vizopt.analysis.cost.totals import METRICS, WORDS, Cost
from vizopt.errors import printable
from vizopt.ir.dims import Poly

LARGE = 512
MOST_VARIED = 8
NOTICEABLE = 0.005
FEW_WEIGHTS = 1000
"""Bytes. Below this, one more constant would make a headline of "weights +700%"."""


class Change(NamedTuple):
    """Of one figure."""

    before: int
    after: int
    is_comparable: bool
    elsewhere: dict[str, float]
    """The relative change with one size large, by that size, where it is noticeably other."""

    @property
    def relative(self) -> float:
        return self.after / self.before - 1 if self.before else 0

    def remark(self, savings: int) -> str:
        """So many of the greatest savings, and the greatest loss."""
        ranked = sorted(self.elsewhere.items(), key=lambda item: item[1])
        better, worse = [each for each in ranked if each[1] < self.relative], ranked[-1:]
        shown = [*better[:savings], *(each for each in worse if each not in better)]
        return printable(", ".join(f"{_percent(by)} at {size}={LARGE}" for size, by in shown))


def change(before: int, after: int, unit: str = "", remark: str = "") -> str:
    """Two amounts and the step between them: "120 -> 80 (-33%)"."""
    step = "same" if before == after else _percent(after / before - 1) if before else ""
    said = "; ".join(filter(None, [step, remark]))
    return f"{amount(before, unit)} -> {amount(after, unit)}" + f" ({said})" * bool(said)


def _percent(relative: float) -> str:
    percent = 100 * relative
    if abs(percent) < 0.1:
        return f"{'down' if percent < 0 else 'up'} <0.1%" if percent else "same"
    return f"{percent:+.{int(abs(percent) < 1)}f}%"


def is_work_comparable(before: Cost, after: Cost) -> bool:
    """Work that is left out on one side only would look like a saving, or like a loss."""
    return sorted(before.uncounted.values()) == sorted(after.uncounted.values())


def _changes(before: Cost, after: Cost) -> dict[str, Change]:
    is_comparable = is_work_comparable(before, after)
    old, new = _figures(before), _figures(after)
    varied = [size for size in before.symbols or before.assumed if size in (after.symbols or after.assumed)]
    if before._of_data != after._of_data:  # one may now stand for several that were equal
        varied = [size for size in varied if size not in before._of_data]
    pairs = {size: (_figures(before, size), _figures(after, size)) for size in varied[:MOST_VARIED] if is_comparable}
    found = {}
    for name in METRICS:
        here = Change(old[name], new[name], is_comparable or name in ("ops", "weight_bytes"), {})
        others = {size: b[name] / a[name] - 1 for size, (a, b) in pairs.items() if a[name]}
        elsewhere = {size: by for size, by in others.items() if abs(by - here.relative) >= 2 * NOTICEABLE}
        found[name] = here._replace(elsewhere=elsewhere)
    return found


def _figures(cost: Cost, *large: str) -> dict[str, int]:
    return (cost._formulas or cost)._figures_at({**cost.sizes, **dict.fromkeys(large, LARGE)})


def changes(before: Cost, after: Cost) -> dict[str, str]:
    """Each figure by its label: "9 MB -> 8 MB (-11%; -34% at past=512)". Other open sizes count as 1."""
    texts = {}
    for name, each in _changes(before, after).items():
        label, unit = METRICS[name]
        if each.is_comparable:
            texts[label] = change(each.before, each.after, unit, each.remark(3))
        else:
            sides = zip((before, after), (each.before, each.after))
            amounts = ("at least " * bool(cost.uncounted) + amount(number, unit) for cost, number in sides)
            texts[label] = f"{' -> '.join(amounts)} (not comparable)"
    return texts


def noticeable_changes(before: Cost, after: Cost) -> dict[str, str]:
    """For a headline, the figures besides ops that changed: "−6%", "−34% at past=512", or both."""
    found = {}
    for name, each in _changes(before, after).items():
        here = _percent(each.relative) if abs(each.relative) >= NOTICEABLE else ""
        there = each.remark(1)
        is_trifle = name == "weight_bytes" and max(each.before, each.after) < FEW_WEIGHTS
        if name != "ops" and each.is_comparable and not is_trifle and (here or there):
            text = f"{here} ({there})" if here and there else here or there
            found[WORDS[name]] = re.sub(r"-(?=[\d.]+%)", "−", text)
    return found


def notes_on(before: Cost, after: Cost) -> list[str]:
    """What a reader of `changes` should know."""
    old, new = (replace(cost, assumed=cost.symbols or cost.assumed).notes for cost in (before, after))
    if set(old) - set(new) and set(new) - set(old):  # or they would seem to contradict each other
        old, new = (
            [note if note in other else f"{side}: {note}" for note in own]
            for side, own, other in (("before", old, new), ("after", new, old))
        )
    return list(dict.fromkeys([*old, *new]))


def formula_changes(before: Cost, after: Cost) -> dict[str, list[str]]:
    """By label, the formula before and the one after, or a single one if they read alike. Numbers are left out."""
    sides = [cost._formulas or cost for cost in (before, after)]
    return {
        label: list(dict.fromkeys(amount(cost._shown[name], unit) for cost in sides))
        for name, (label, unit) in METRICS.items()
        if any(isinstance(cost._shown[name], Poly) for cost in sides)
    }

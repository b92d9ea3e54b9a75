"""A check's report, for the timeline and as a panel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import ceil, floor, isfinite, log10

from vizopt.check.report import IDENTICAL, NOT_CHECKED, ROUNDING, WRONG, Report, Verdict
from vizopt.markup import render
from vizopt.view.pages.slides import Json

KINDS = {IDENTICAL: "identical", ROUNDING: "rounding", WRONG: "wrong", NOT_CHECKED: "unchecked"}
"""Status -> its class in player.css."""
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 760, 130, 44, 8, 18


def verdicts(report: Report) -> list[Json]:
    return [{"kind": KINDS[verdict.status], "text": _sentence(verdict)} for verdict in report.verdicts]


def _sentence(verdict: Verdict) -> str:
    status = f"Rounding only: relative error {verdict.error:.1e}" if verdict.status == ROUNDING else verdict.status
    return f"{status[0].upper()}{status[1:]}. {verdict.reason}".strip()


def panel(report: Report, can_toggle: bool) -> str:
    fault, counts = report.fault, Counter(verdict.status for verdict in report.verdicts)
    element = f"{fault.tensor}{list(fault.index) or ''}" if fault and fault.index is not None else ""
    legend = [(kind, status, counts[status]) for status, kind in KINDS.items() if counts[status]]
    return render("numerics.panel", report, can_toggle, element, report.verdicts and _plot(report.verdicts), legend)


def _plot(verdicts: Sequence[Verdict]) -> Json:
    """Relative error by step, on a logarithmic scale above a row for "none". A step that was not checked has no dot."""
    powers = [log10(verdict.error) for verdict in verdicts if verdict.error and isfinite(verdict.error)]
    low, high = floor(min([*powers, -8])), ceil(max([*powers, -4]))
    zero = HEIGHT - BOTTOM - 4

    def height(power: float) -> int:
        return round(TOP + (high - power) / (high - low) * (zero - 18 - TOP))

    ticks = [(height(power), f"1e{power}") for power in range(high, low - 1, -ceil((high - low) / 4))]
    dots: dict[tuple[int, int, str], tuple[int, str]] = {}  # one per pixel, however long the run
    for i, verdict in enumerate(verdicts):
        if verdict.status == NOT_CHECKED:
            continue
        if verdict.error and isfinite(verdict.error):
            y = height(log10(verdict.error))
        else:
            y = TOP if verdict.status == WRONG else zero
        x, kind = round(LEFT + (i + 0.5) / len(verdicts) * (WIDTH - LEFT - 4)), KINDS[verdict.status]
        dots.setdefault((x, y, kind), (i, _sentence(verdict)))
    return {"width": WIDTH, "height": HEIGHT, "left": LEFT, "ticks": [*ticks, (zero, "0")], "dots": dots}

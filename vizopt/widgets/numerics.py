"""A check's report, for the timeline and as a panel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from html import escape
from math import ceil, floor, isfinite, log10

from vizopt.check.report import IDENTICAL, NOT_CHECKED, ROUNDING, WRONG, Report, Verdict
from vizopt.view.pages.slides import Json
from vizopt.widgets.markup import action, button, step_link

KINDS = {IDENTICAL: "identical", ROUNDING: "rounding", WRONG: "wrong", NOT_CHECKED: "unchecked"}
"""Status -> its class in player.css."""
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 760, 130, 44, 8, 18


def verdicts(report: Report) -> list[Json]:
    return [{"kind": KINDS[verdict.status], "text": _sentence(verdict)} for verdict in report.verdicts]


def _sentence(verdict: Verdict) -> str:
    status = f"Rounding only: relative error {verdict.error:.1e}" if verdict.status == ROUNDING else verdict.status
    return f"{status[0].upper()}{status[1:]}. {verdict.reason}".strip()


def outputs_badge(report: Report) -> str:
    """For the header."""
    status = "rounding only" if report.outputs.status == ROUNDING else report.outputs.status
    dot = f'<span class="vz-dot vz-{KINDS[report.outputs.status]}"></span>'
    return f'<span class="vz-figure" title="{escape(report.outputs.reason)}">{dot}outputs <b>{status}</b></span>'


def panel(report: Report, can_toggle: bool) -> str:
    lines = [escape(report.summary)]
    if step := report.first_bad:
        label = "Turn this site off and check again"
        remedy = button(label, "toggle", name=step.site, on=False, recheck=True) if can_toggle else ""
        lines.append(f"First bad: {step_link(step)} {remedy}")
    if (fault := report.fault) and fault.index is not None:
        element = escape(f"{fault.tensor}{list(fault.index) or ''}")
        lines.append(f"<code>{element}</code> was {escape(repr(fault.before))} and is {escape(repr(fault.after))}.")
    counts = Counter(verdict.status for verdict in report.verdicts)
    legend = " &nbsp; ".join(
        f'<span class="vz-dot vz-{kind}">{counts[status]:,} {status}</span>'
        for status, kind in KINDS.items()
        if counts[status]
    )
    return "".join(f"<p>{line}</p>" for line in lines) + _plot(report.verdicts) + f"<p>{legend}</p>"


def _plot(verdicts: Sequence[Verdict]) -> str:
    """Relative error by step, on a logarithmic scale above a row for "none". A step that was not checked has no dot."""
    if not verdicts:
        return ""
    powers = [log10(verdict.error) for verdict in verdicts if verdict.error and isfinite(verdict.error)]
    low, high = floor(min([*powers, -8])), ceil(max([*powers, -4]))
    zero = HEIGHT - BOTTOM - 4

    def height(power: float) -> float:
        return TOP + (high - power) / (high - low) * (zero - 18 - TOP)

    ticks = [(height(power), f"1e{power}") for power in range(high, low - 1, -ceil((high - low) / 4))]
    shapes = [
        f'<line x1="{LEFT}" x2="{WIDTH}" y1="{y:.0f}" y2="{y:.0f}"/>'
        f'<text x="{LEFT - 6}" y="{y + 4:.0f}" text-anchor="end">{label}</text>'
        for y, label in (*ticks, (zero, "0"))
    ]
    dots: dict[tuple[int, int, str], str] = {}  # one per pixel, however long the run
    for i, verdict in enumerate(verdicts):
        if verdict.status == NOT_CHECKED:
            continue
        if verdict.error and isfinite(verdict.error):
            y = round(height(log10(verdict.error)))
        else:
            y = TOP if verdict.status == WRONG else zero
        x, kind = round(LEFT + (i + 0.5) / len(verdicts) * (WIDTH - LEFT - 4)), KINDS[verdict.status]
        dots.setdefault(
            (x, y, kind),
            f'<circle class="vz-{kind}" cx="{x}" cy="{y}" r="{5 if kind == "wrong" else 3}" '
            f"{action('go', position=i + 1)}><title>steps[{i}]: {escape(_sentence(verdict))}</title></circle>",
        )
    axis = f'<text x="{WIDTH}" y="{HEIGHT - 2}" text-anchor="end">relative error by step</text>'
    body = "".join([*shapes, axis, *dots.values()])
    return f'<svg class="vz-plot" role="img" aria-label="Error by step" viewBox="0 0 {WIDTH} {HEIGHT}">{body}</svg>'

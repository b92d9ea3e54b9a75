"""Live memory as a bar for each op. Several graphs stand above each other, on one scale."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from math import floor, log10

import numpy as np

from vizopt.analysis.cost import amount
from vizopt.view.content.memory import OPS_WITH_LABELS, Usage
from vizopt.view.drawing.figures import BORDER
from vizopt.view.drawing.layout import Point
from vizopt.view.drawing.marks import Curve, Drawing, Group, Mark, Polygon, Rect, Text
from vizopt.view.drawing.text import Spell, clip, width, wrap

WIDTH, AXIS, HEIGHT = 800, 58, 128
TITLE, HEADING, SMALL = 15, 13, 12
"""Font sizes."""
HEADROOM = 22
"""Above the highest bar, for the peak's label."""
DASHES = (3.0, 2.0)

Edges = list[float]
"""The x at which each op's column begins, and then that at which the last one ends."""


def memory_plot(title: str, panels: Sequence[tuple[str, Usage]], notes: str, spell: Spell) -> Drawing:
    top = max(max(usage.unfused, default=0) for _, usage in panels) or 1
    columns = _columns([usage for _, usage in panels])
    rows = [_words(spell(title), TITLE, "ink", bold=True)]
    for index, (word, usage) in enumerate(panels):
        rows.append(Drawing(0, 8, []))
        heading = f"{word}: {usage.headline}" if word else usage.headline[0].upper() + usage.headline[1:]
        rows.append(_words(spell(heading), HEADING, "ink", bold=True))
        rows += [_words(spell(line), SMALL, "muted") for line in _listed("Live there:", usage.held)]
        rows += [_words(spell(f"Dashed bar: {usage.caveat}"), SMALL, "removed")] * bool(usage.caveat)
        if usage.ops:
            rows.append(_panel(usage, columns[index], top, panels[0][1].peak if index else 0, spell))
    if any(any(usage.inside) and not usage.caveat for _, usage in panels):
        notes = f"Dashed bar: the largest tensor inside a fused op, which a runtime may store. {notes}"
    marks, y = [], float(BORDER)
    for row in (*rows, Drawing(0, 6, []), _words(spell(notes), SMALL, "muted")):
        marks.append(Group(row.marks, BORDER, y))
        y += row.height
    return Drawing(WIDTH + 2 * BORDER, y + BORDER, marks)


def _columns(usages: Sequence[Usage]) -> list[Edges]:
    """Few bars are of one width in all panels. Many are stretched, so that each block stands under itself."""
    first, most = usages[0], max(len(usage.ops) for usage in usages)
    if most <= OPS_WITH_LABELS:
        return [np.linspace(AXIS, WIDTH, most + 1).tolist()] * len(usages)
    columns, above = [], np.linspace(AXIS, WIDTH, len(first.ops) + 1)
    for usage in usages:
        anchors = {0: AXIS} | _shared_starts(first, usage, above.tolist()) | {len(usage.ops): WIDTH}
        columns.append(np.interp(range(len(usage.ops) + 1), [*anchors], [*anchors.values()]).tolist())
    return columns


def _shared_starts(first: Usage, other: Usage, edges: Edges) -> dict[int, float]:
    """Where `other` starts a block -> where that block starts in the panel of `first`."""
    if min(len(first.ops), len(other.ops)) <= OPS_WITH_LABELS:
        return {}
    old, new = ([name for _, _, name in usage.stretches] for usage in (first, other))
    runs = SequenceMatcher(None, old, new).get_matching_blocks()
    pairs = ((first.stretches[i + k][0], other.stretches[j + k][0]) for i, j, n in runs for k in range(n))
    return {start: edges[above] for above, start in pairs if above and start}


def _listed(start: str, items: Sequence[str]) -> Iterator[str]:
    """Lines that break only between the items, where they can."""
    line = start
    for item in (*(f"{item};" for item in items[:-1]), *items[-1:]):
        if line != start and width(f"{line} {item}", SMALL) > WIDTH:
            yield line
            line = item
        else:
            line = f"{line} {item}"
    yield from [line] * bool(items)


def _words(text: str, size: float, colour: str, bold: bool = False) -> Drawing:
    lines = wrap(text, size, WIDTH, bold)
    marks = [Text(0, size * (1 + 1.35 * row), line, size, colour, bold) for row, line in enumerate(lines)]
    return Drawing(WIDTH, len(lines) * size * 1.35, marks)


def _panel(usage: Usage, edges: Edges, top: int, earlier_peak: int, spell: Spell) -> Drawing:
    bottom = HEADROOM + HEIGHT

    def y_of(nbytes: float) -> float:
        return bottom - HEIGHT * nbytes / top

    marks: list[Mark] = []
    for tick in _ticks(top):
        label = amount(tick, "bytes")
        marks.append(Rect(AXIS - 3, y_of(tick), WIDTH - AXIS + 3, 0.3, fill="line"))
        marks.append(Text(AXIS - 7 - width(label, SMALL), y_of(tick) + 4, label, SMALL, "muted"))
    marks += _bars([*map(y_of, usage.live)], bottom, edges, has_gaps=len(usage.ops) <= OPS_WITH_LABELS)
    for place, (live, inside) in enumerate(zip(usage.live, usage.inside)):
        if (height := y_of(live) - y_of(live + inside)) >= 2:
            left, w = _column(place, edges)
            marks.append(Rect(left, y_of(live + inside), w, height, 0, "", "removed", 1, DASHES))
    if earlier_peak and abs(y_of(earlier_peak) - y_of(usage.peak)) >= 2:
        marks.append(Curve(_polyline([(AXIS, y_of(earlier_peak)), (WIDTH, y_of(earlier_peak))]), "muted", 1, (1, 3)))
        if abs(y_of(earlier_peak) - y_of(usage.peak)) > HEADROOM or usage.place < 0.6 * len(usage.ops):
            marks.append(
                Text(WIDTH - width("peak before", SMALL), y_of(earlier_peak) - 5, "peak before", SMALL, "muted")
            )
    marks += _peak(usage, edges, y_of(usage.peak), bottom, spell)
    marks += _figures(usage, edges, [*map(y_of, usage.live)], bottom) if len(usage.ops) <= OPS_WITH_LABELS else ()
    marks += [Rect(AXIS, bottom, WIDTH - AXIS, 1, fill="line"), *_axis(usage, edges, bottom, spell)]
    return Drawing(WIDTH, bottom + 20, marks)


def _ticks(top: int) -> range:
    """From two to five round numbers."""
    power = 10 ** floor(log10(top))
    step = next(step for step in (power // 2, power, 2 * power, 5 * power) if step and top / step < 5)
    return range(0, top + 1, step)


def _column(place: int, edges: Edges) -> tuple[float, float]:
    """The left edge and the width of an op's bar, which stays visible however many there are."""
    left, right = edges[place : place + 2]
    w = max(right - left - (6 if len(edges) - 1 <= OPS_WITH_LABELS else 0), 2)
    return (left + right - w) / 2, w


def _bars(tops: Sequence[float], bottom: float, edges: Edges, *, has_gaps: bool) -> Iterator[Mark]:
    """Many bars merge into one outline. Where several share a pixel, the highest stands for them."""
    if has_gaps:
        for place, y in enumerate(tops):
            left, w = _column(place, edges)
            yield Rect(left, y, w, bottom - y, 0, "changed-fill", "changed")
        return
    points: list[Point] = []
    for _, group in groupby(range(len(tops)), lambda place: floor(edges[place])):
        places = [*group]
        y = min(tops[place] for place in places)
        points += [(edges[places[0]], y), (edges[places[-1] + 1], y)]
    yield Polygon([(AXIS, bottom), *points, (WIDTH, bottom)], "changed-fill")
    yield Curve(_polyline(points), "changed", 1)


def _figures(usage: Usage, edges: Edges, tops: Sequence[float], bottom: float) -> Iterator[Mark]:
    """In each bar that has room for it, or above a low one. The first peak has a label of its own."""
    for place, (live, y) in enumerate(zip(usage.live, tops)):
        label, (left, w), is_inside = amount(live, "bytes"), _column(place, edges), bottom - y > 18
        if place != usage.place and width(label, SMALL) < w:
            colour = "paper" if is_inside and live == usage.peak else "ink"
            yield Text(left + (w - width(label, SMALL)) / 2, y + (14 if is_inside else -4), label, SMALL, colour)


def _polyline(points: Sequence[Point]) -> list[Point]:
    return [points[0], *(point for a, b in pairwise(points) for point in (a, b, b))]


def _peak(usage: Usage, edges: Edges, y: float, bottom: float, spell: Spell) -> Iterator[Mark]:
    for place, live in enumerate(usage.live):
        if live == usage.peak:
            left, w = _column(place, edges)
            yield Rect(left, y, w, bottom - y, fill="changed")
    left, w = _column(usage.place, edges)
    x, label = left + w / 2, spell(f"{amount(usage.peak, 'bytes')} at {clip(usage.ops[usage.place].op, 32)}")
    room = width(label, SMALL, True)
    start = x + 9 if x + 9 + room <= WIDTH else x - 9 - room
    yield Rect(start - 2, y - 17, room + 4, 14, 2, "paper")
    yield Polygon([(x, y - 3), (x - 5, y - 13), (x + 5, y - 13)], "ink")
    yield Text(start, y - 6, label, SMALL, "ink", True)


def _axis(usage: Usage, edges: Edges, bottom: float, spell: Spell) -> Iterator[Mark]:
    """A name is centred under its stretch. One that would meet the name before it is left out."""
    free = float(AXIS)
    for start, end, name in usage.stretches:
        left, right = edges[start], edges[end]
        label = spell(clip(name, 24))
        while end - start == 1 and len(label) > 4 and width(label, SMALL) > right - left - 3:
            label = f"{label[:-2]}…"
        room = width(label, SMALL)
        x = (left + right - room) / 2
        if right - left >= 4:
            yield Rect(left, bottom, 0.6, 5, fill="line")
        if free <= x <= WIDTH - room and right - left >= room / 2.5:
            yield Text(x, bottom + 16, label, SMALL, "muted")
            free = x + room + (3 if end - start == 1 else 10)

"""Tables and grids of labelled cells, from which the pictures of broadcasting and slicing are made."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from vizopt.ir.dims import Dim
from vizopt.ir.types import shape_text
from vizopt.view.drawing.figures import BORDER
from vizopt.view.drawing.marks import Drawing, Group, Mark, Rect, Text
from vizopt.view.drawing.text import clip, width, wrap

GAP = 3
LABEL, NOTE, HEADING = 14, 12, 15
"""Font sizes."""
PAGE_WIDTH = 1000


class Diagram(NamedTuple):
    drawing: Drawing
    text: str
    """The same in words, for a reader who cannot see it."""


class Cell(NamedTuple):
    text: str = ""
    tint: str = ""
    """A colour of the theme that has a fill. Without one there is no box."""
    note: str = ""
    is_faint: bool = False
    """It is implied, ignored or a copy."""
    span: int = 1


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell]
    height: float = 30
    size: float = 16
    remark: str = ""


def size_text(size: Dim | None) -> str:
    return clip(shape_text((size,))[1:-1], 32)


def centred(x: float, y: float, text: str, size: float, colour: str = "ink", bold: bool = False) -> Text:
    """With its middle at (x, y)."""
    return Text(x - width(text, size, bold) / 2, y + size * 0.36, text, size, colour, bold)


def cell_marks(cell: Cell, x: float, y: float, w: float, h: float, size: float) -> list[Mark]:
    marks: list[Mark] = []
    if cell.tint:
        fill, dashes = ("", (3.0, 3.0)) if cell.is_faint else (f"{cell.tint}-fill", ())
        marks.append(Rect(x, y, w, h, 4, fill, cell.tint, 1.2, dashes))
    colour = "muted" if cell.is_faint else "ink"
    marks.append(centred(x + w / 2, y + h / 2 - (7 if cell.note else 0), cell.text, size, colour))
    if cell.note:
        marks.append(centred(x + w / 2, y + h - 10, cell.note, NOTE, "muted"))
    return marks


def table(rows: Sequence[Row], narrowest: float) -> Drawing:
    """Labels, cells in columns that are as wide as their text needs, and remarks."""
    widths = [narrowest] * max(sum(cell.span for cell in row.cells) for row in rows)
    placed = [list(zip(accumulate((cell.span for cell in row.cells), initial=0), row.cells)) for row in rows]
    for row, cells in zip(rows, placed):
        for start, cell in cells:
            needed = (max(width(cell.text, row.size), width(cell.note, NOTE)) + 12) / cell.span
            widths[start : start + cell.span] = [max(w, needed) for w in widths[start : start + cell.span]]
    edges = list(accumulate((w + GAP for w in widths), initial=max(width(row.label, LABEL) for row in rows) + 12))
    marks: list[Mark] = []
    y = 1.0
    for row, cells in zip(rows, placed):
        baseline = y + row.height / 2 + LABEL * 0.36
        marks += [Text(0, baseline, row.label, LABEL), Text(edges[-1] + 8, baseline, row.remark, LABEL, "muted")]
        for start, cell in cells:
            marks += cell_marks(
                cell, edges[start], y, edges[start + cell.span] - edges[start] - GAP, row.height, row.size
            )
        y += row.height + GAP
    return Drawing(edges[-1] + 10 + max(width(row.remark, LABEL) for row in rows), y, marks)


def grid(lines: Sequence[Sequence[Cell]], side: float) -> Drawing:
    """Square cells. Every line is as long as the first."""
    marks = [
        mark
        for row, line in enumerate(lines)
        for column, cell in enumerate(line)
        for mark in cell_marks(cell, 1 + column * (side + GAP), 1 + row * (side + GAP), side, side, side * 0.44)
    ]
    return Drawing(len(lines[0]) * (side + GAP), len(lines) * (side + GAP), marks)


def words(text: str, size: float = LABEL, colour: str = "ink", bold: bool = False, room: float = 640) -> Drawing:
    lines = wrap(text, size, room, bold)
    marks = [Text(0, size + row * size * 1.35, line, size, colour, bold) for row, line in enumerate(lines)]
    return Drawing(max((width(line, size, bold) for line in lines), default=0) + 2, len(lines) * size * 1.35, marks)


def above(*drawings: Drawing, gap: float = 6) -> Drawing:
    tops = list(accumulate((drawing.height + gap for drawing in drawings), initial=0.0))
    marks = [Group(drawing.marks, 0, top) for drawing, top in zip(drawings, tops)]
    return Drawing(max(drawing.width for drawing in drawings), tops[-1] - gap, marks)


def beside(*drawings: Drawing, gap: float = 24) -> Drawing:
    lefts = list(accumulate((drawing.width + gap for drawing in drawings), initial=0.0))
    marks = [Group(drawing.marks, left, 0) for drawing, left in zip(drawings, lefts)]
    return Drawing(lefts[-1] - gap, max(drawing.height for drawing in drawings), marks)


def headed(heading: str, *drawings: Drawing) -> Drawing:
    return above(words(heading, HEADING, bold=True), *drawings)


def flowed(drawings: Sequence[Drawing]) -> Drawing:
    """One page, on which the drawings follow each other as words do."""
    lines: list[list[Drawing]] = [[]]
    for drawing in drawings:
        if lines[-1] and beside(*lines[-1], drawing).width > PAGE_WIDTH:
            lines.append([])
        lines[-1].append(drawing)
    page = above(*(beside(*line) for line in lines), gap=16)
    return Drawing(page.width + 2 * BORDER, page.height + 2 * BORDER, [Group(page.marks, BORDER, BORDER)])

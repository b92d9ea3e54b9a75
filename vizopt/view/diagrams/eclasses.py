"""An e-graph: a frame for each e-class, its e-nodes in a row inside, and an arrow from each operand to its e-node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil

from vizopt.searching.egraph.egraph import Classes
from vizopt.view.content.rounds import EClass, ENode
from vizopt.view.content.scene import ADDED, CHANGED, MAIN, Link
from vizopt.view.drawing.layout import MARGIN, Edge, Spacing, lay_out
from vizopt.view.drawing.marks import Drawing, Group, Mark, Rect, Text
from vizopt.view.drawing.paint import DASHES, badge, link_marks
from vizopt.view.drawing.text import clip, in_font, width, wrap

MOST_NODES, MOST_ARROWS = 30, 48
"""With more, nobody can follow an arrow."""
FORMULA, SMALL = 14, 11
"""Font sizes."""
LONGEST_TEXT, TEXT_WIDTH, MOST_LINES = 26, 640, 30
PAD, LEAF, OP, FOOT = 7, 22, 35, 19
"""The room around an e-node, its two heights, and that of the words under it."""
SPACING = Spacing(14, 30)


def is_drawable(classes: Classes) -> bool:
    arrows = sum(len(node.args) for nodes in classes.nodes.values() for node in nodes)
    return classes.node_count <= MOST_NODES and arrows <= MOST_ARROWS


def egraph_drawing(classes: Sequence[EClass]) -> Drawing:
    """Graphviz sees an e-class as one box, with a slot for each operand of each e-node."""
    sizes: dict[str, tuple[int, int]] = {}
    slots: dict[str, list[int]] = {}
    arrows: list[tuple[Edge, ENode]] = []
    for place, each in enumerate(classes):
        key = str(place)
        room, _ = sizes[key] = _size(each)
        row = slots[key] = [(room - sum(_width(node) + PAD for node in each.nodes) + PAD) // 2]
        for node in each.nodes:
            for operand in node.operands:
                arrows.append((Edge(str(operand), key, 1 + node.is_extracted, len(row)), node))
                row.append(_width(node) // len(node.operands))
            row.append(PAD + (_width(node) % len(node.operands) if node.operands else _width(node)))
        row[-1] += room - sum(row)
    layout = lay_out(sizes, [edge for edge, _ in arrows], "down", spacing=SPACING, slots=slots)
    frames, links, nodes = [], [], []
    for place, each in enumerate(classes):
        x, y, w, h = layout.boxes[str(place)]
        frames.append(
            Group([*_frame(each, w, h)], x, y, css=f"eclass{' merged' * each.is_merged}", data={"eclass": each.name})
        )
        x += slots[str(place)][0]
        for node in each.nodes:
            nodes.append(_enode(node, x, y + PAD, h - PAD - FOOT))
            x += _width(node) + PAD
    for (_, node), route in zip(arrows, layout.routes):
        inside = [*route[:-3], *((x, y + PAD - 2) for x, y in route[-3:])]  # Graphviz stops at the frame
        link = link_marks(Link(role=MAIN if node.is_extracted else ""), 0, inside)
        links.append(link if node.is_extracted else link._replace(opacity=0.55))
    return Drawing(layout.width, layout.height, [*frames, *nodes, *links])


def with_words(drawing: Drawing | None, title: str, lines: Sequence[str]) -> Drawing:
    """A title above it, and lines of text below."""
    drawing = drawing or Drawing(0, 0, [])
    room = max(drawing.width - 2 * MARGIN, TEXT_WIDTH)
    rows = [row for line in lines[:MOST_LINES] for row in wrap(in_font(line), 13, room)] + ["…"] * (
        len(lines) > MOST_LINES
    )
    top = MARGIN + 22 + drawing.height
    marks: list[Mark] = [Text(MARGIN, MARGIN + 14, title, FORMULA, bold=True), Group(drawing.marks, 0, MARGIN + 22)]
    marks += [Text(MARGIN, top + 13 + 19 * index, row, 13) for index, row in enumerate(rows)]
    return Drawing(max(room, width(title, FORMULA, True)) + 2 * MARGIN, top + 19 * len(rows) + MARGIN, marks)


def _short(text: str) -> str:
    return in_font(clip(text, LONGEST_TEXT))


def _width(node: ENode) -> int:
    return ceil(max(width(_short(node.text), FORMULA, True), width(node.cost, SMALL), 14 * len(node.operands), 12)) + 14


def _foot(each: EClass) -> tuple[str, str]:
    """An input or a constant gives its e-class its name, and has said it already."""
    has_leaf = any(not node.operands for node in each.nodes)
    outputs = f", output {', '.join(each.outputs)}" * bool(each.outputs)
    return "" if has_leaf else _short(each.name) + " ", _short(each.type) + _short(outputs)


def _size(each: EClass) -> tuple[int, int]:
    name, rest = _foot(each)
    words = ceil(width(name, FORMULA - 1, True) + width(rest, SMALL))
    w = max(sum(_width(node) + PAD for node in each.nodes) - PAD, words) + 2 * PAD
    return w + w % 2, PAD + (OP if any(node.cost for node in each.nodes) else LEAF) + FOOT


def _frame(each: EClass, w: float, h: float) -> Iterator[Mark]:
    stroke, thickness = (CHANGED, 2) if each.is_merged else ("line", 1)
    yield Rect(0, 0, w, h, 9, "panel", stroke, thickness, DASHES)
    name, rest = _foot(each)
    yield Text(PAD, h - 5, name.rstrip(), FORMULA - 1, bold=True)
    yield Text(PAD + width(name, FORMULA - 1, True), h - 5, rest, SMALL, "muted")
    if each.is_merged:
        yield from badge(CHANGED, w - 1, h - 2)


def _enode(node: ENode, x: float, y: float, h: float) -> Group:
    w, text = _width(node), _short(node.text)
    marks: list[Mark] = [Group([Rect(-4, -4, w + 8, h + 8, 8, "highlight")], opacity=0.75)] * node.is_extracted
    marks.append(Rect(0, 0, w, h, 5, "added-fill", ADDED, 1.8) if node.is_new else Rect(0, 0, w, h, 5, "paper", "line"))
    marks.append(Text((w - width(text, FORMULA, True)) / 2, 16 if node.cost else h / 2 + 5, text, FORMULA, bold=True))
    marks.append(Text((w - width(node.cost, SMALL)) / 2, 30, node.cost, SMALL, "muted"))
    marks += badge(ADDED, 0, 0) if node.is_new else []
    css = f"enode{' new' * node.is_new}{' extracted' * node.is_extracted}"
    return Group(marks, x, y, css=css, data={"enode": node.text}, tooltip=node.text if text != node.text else "")

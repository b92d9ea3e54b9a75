"""How boxes and links look."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, hypot
from typing import Any

from vizopt.ir.node import CONTROL, EMPTY
from vizopt.view.content.scene import (
    ADDED,
    DEAD,
    EACH,
    GROUP,
    JUNCTION,
    MAIN,
    NODE,
    REMOVED,
    SIDE,
    SIGNS,
    SKIP,
    STUB,
    Box,
    Cluster,
    Ends,
    Link,
    Scene,
)
from vizopt.view.drawing import headings, operand_numbers
from vizopt.view.drawing.layout import ROOMY, Edge, Enclosure, Layout, Point, Spacing, lay_out, points_along
from vizopt.view.drawing.marks import Curve, Group, Mark, Polygon, Rect, Text
from vizopt.view.drawing.text import width
from vizopt.view.drawing.themes import FAMILY_HUES, ink_on

VALUE, HEADING, TITLE, BODY, SMALL = 15, 13.5, 12.5, 11, 11
"""Font sizes."""
PAD, GAP, ROW, VALUE_ROW = 9, 10, 14, 18
HEADING_BAND = 20
ONE_ROW = 175
"""An op and a name that are wider than this take a row each."""
FADED = 0.3
_BADGE_AT = {"down": (-1, 12), "right": (12, -2)}
"""Away from where arrows come in."""
DASHES, DOTS = (4, 3), (1.5, 2.5)
_DATA = {NODE: "node", STUB: "near", GROUP: "open"}


class SharedLayout:
    """One layout for the boxes and links of several scenes, so that what they share does not move."""

    def __init__(
        self, scenes: Sequence[Scene], direction: str, places: Mapping[str, str] = EMPTY, is_tight: bool = False
    ) -> None:
        """`places` gives, for a box that takes the place of another, the key of that one."""
        self.direction, self._place = direction, lambda key: places.get(key, key)
        sizes: dict[str, tuple[int, int]] = {}
        for scene in scenes:
            for key, box in scene.boxes.items():
                (w, h), (old_w, old_h) = size(box), sizes.get(self._place(key), (0, 0))
                sizes[self._place(key)] = max(w, old_w), max(h, old_h)
        weights: dict[Ends, int] = {}
        for ends in dict.fromkeys(ends for scene in scenes for ends in scene.links):
            weights[self._route(ends)] = max(weights.get(self._route(ends), 0), _weight(ends, scenes))
        edges = [Edge(ends.source, ends.target, weight) for ends, weight in weights.items()]
        enclosures = _enclosures(scenes)
        spacing = Spacing(14.4, 21.6 if enclosures else 15.84) if is_tight else ROOMY
        spacing = Spacing(15.84, 30.24) if direction == "right" else spacing
        self.layout: Layout = lay_out(sizes, edges, direction, enclosures, spacing)
        titles = {key: _title_room(cluster) for scene in scenes for key, cluster in scene.clusters.items()}
        if wider := headings.widened(enclosures, titles, self.layout, HEADING_BAND):
            self.layout = lay_out(sizes, edges, direction, enclosures | wider, spacing)
        self.routes = dict(zip(weights, self.layout.routes))

    def _route(self, ends: Ends) -> Ends:
        return Ends(self._place(ends.source), self._place(ends.target), ends.port)

    def box(self, key: str) -> tuple[float, float, float, float]:
        return self.layout.boxes[self._place(key)]

    def links(self, scene: Scene) -> dict[Ends, Group]:
        routes = {ends: self.routes[self._route(ends)] for ends in scene.links}
        widths = {ends: width(link.operands, SMALL) for ends, link in scene.links.items() if link.operands}
        marked = (self.box(key) for key, box in scene.boxes.items() if box.state in SIGNS)
        dx, dy = _BADGE_AT[self.direction]
        badges = [(x + dx - 8, y + dy - 8, 16, 16) for x, y, _, _ in marked]
        numbers = operand_numbers.placed(routes, widths, [*map(self.box, scene.boxes), *badges])
        return {
            ends: link_marks(link, ends.port, routes[ends], numbers.get(ends))._replace(
                data={"from": scene.boxes[ends.source].ident, "to": scene.boxes[ends.target].ident}
            )
            for ends, link in scene.links.items()
        }

    def boxes(self, scene: Scene) -> dict[str, Group]:
        boxes = {self._place(key): box_marks(box, *self.box(key), self.direction) for key, box in scene.boxes.items()}
        return boxes | {key: self._heading(key, cluster) for key, cluster in scene.clusters.items()}

    def _heading(self, key: str, cluster: Cluster) -> Group:
        """Its words stand clear of the links that come in. Where they cannot, they cover them."""
        x, y, _, _ = frame = self.box(key)
        title, name = _title_room(cluster), width(cluster.name, SMALL) + 2 * PAD
        left, right = headings.places(frame, self.layout.routes, HEADING_BAND, title, name)
        marks: list[Mark] = [
            Rect(left + PAD - 3, 3, title - PAD + 4, 17, 3, cluster.colour or "panel", css="box"),
            Text(left + PAD, 16, cluster.title, HEADING, ink_on(cluster.colour), True),
            Rect(right + PAD - 3, 4, name - 2 * PAD + 6, 15, 3, cluster.colour or "panel"),
            Text(right + PAD, 16, cluster.name, SMALL, ink_on(cluster.colour, "muted")),
        ]
        return Group(marks, x, y, css=f"{NODE} heading", data={"open": cluster.ident})

    def frames(self, scene: Scene) -> dict[str, Group]:
        return {key: _cluster_marks(each, *self.box(key)) for key, each in scene.clusters.items()}

    def paint(self, scene: Scene) -> list[Mark]:
        return [*self.frames(scene).values(), *self.links(scene).values(), *self.boxes(scene).values()]

    def overlay(self, before: Scene, after: Scene) -> list[Mark]:
        """Both sides in one. Where they differ, the newer version covers the older, unless it is dead."""
        return [
            mark for layer in (self.frames, self.links, self.boxes) for mark in _merged(layer(before), layer(after))
        ]


def _enclosures(scenes: Sequence[Scene]) -> dict[str, Enclosure]:
    found: dict[str, Enclosure] = {}
    placed: set[str] = set()
    for key, cluster in (pair for scene in scenes for pair in scene.clusters.items()):
        members, (w, _) = found.get(key, ((), (0, 0)))
        own = [member for member in cluster.members if member not in placed]
        placed.update(own)
        needed = ceil(width(cluster.title, HEADING, True) + 2 * GAP + width(cluster.name, SMALL))
        found[key] = Enclosure([*members, *own], (max(w, needed), 12))
    return found


def _cluster_marks(cluster: Cluster, x: float, y: float, w: float, h: float) -> Group:
    """A repeated block is a stack of cards."""
    behind = [Rect(shift, shift, w, h, 8, "panel", "line") for shift in (5, 2.5) if cluster.is_repeated]
    halo = [_halo(w, h, 8)] * cluster.is_highlighted
    return Group([*halo, *behind, Rect(0, 0, w, h, 8, cluster.colour or "panel", "line")], x, y, css="cluster")


def _title_room(cluster: Cluster) -> float:
    return PAD + width(cluster.title, HEADING, True) + 5


def _halo(w: float, h: float, radius: float) -> Group:
    """Arrows show through it."""
    return Group([Rect(-5, -5, w + 10, h + 10, radius + 4, "highlight")], opacity=0.6)


def _merged(old: Mapping[Any, Group], new: Mapping[Any, Group]) -> Iterator[Group]:
    for key, either in {**old, **new}.items():
        was, now = old.get(key), new.get(key)
        if was == now:
            yield either
            continue
        now = None if was and now and now.opacity < 1 else now
        if was:
            yield was._replace(css=f"{was.css} only-before{' superseded' * bool(now)}")
        if now:
            yield now._replace(css=f"{now.css} only-after")


def _weight(ends: Ends, scenes: Sequence[Scene]) -> int:
    """The flow of data is kept straight, and constants and control edges go beside it."""
    source = next(scene.boxes[ends.source] for scene in scenes if ends in scene.links)
    role = next(scene.links[ends].role for scene in scenes if ends in scene.links)
    if ends.port == CONTROL or source.family == "constant" or role:
        return 40 if role == MAIN else 1
    return 2 if all(scene.links[ends].state for scene in scenes if ends in scene.links) else 4


def _has_one_row(box: Box) -> bool:
    return box.sort == GROUP or not box.lines or _title_width(box) + GAP + width(box.name, SMALL) <= ONE_ROW


def _letter_width(box: Box) -> float:
    return width(box.letter, TITLE, True) + 15 if box.letter else 0


def _title_width(box: Box) -> float:
    return _letter_width(box) + width(box.title, TITLE, True)


def _cell(box: Box) -> float:
    return max((width(cell, VALUE) for row in box.grid for cell in row), default=0) + 8


def _tag_width(box: Box) -> float:
    return width(box.end, SMALL) + 10 if box.end else 0


def size(box: Box) -> tuple[int, int]:
    if box.sort == JUNCTION:
        return 6, 6
    if box.sort == STUB:
        return ceil(width(box.title, SMALL)) + 16, 18
    title, name = _title_width(box), width(box.name, SMALL)
    rows = [title + GAP * bool(name) + name] if _has_one_row(box) else [title, name]
    rows += [width(text, BODY) for text, _ in box.lines]
    if box.end:
        rows[-1] += GAP + _tag_width(box)
    rows += [_cell(box) * len(row) for row in box.grid]
    # Widths come in steps, so that more scenes share a layout.
    return ceil((max(rows) + 2 * PAD + 2) / 4) * 4, len(rows) * ROW + (VALUE_ROW - ROW) * len(box.grid) + 10 + 6 * bool(
        box.grid
    )


def box_marks(box: Box, x: float, y: float, w: float, h: float, direction: str = "down") -> Group:
    if box.sort == JUNCTION:
        return Group([Rect(0, 0, w, h, h / 2, "line")], x, y)
    if box.sort == STUB:
        marks: list[Mark] = [
            Rect(0, 0, w, h, h / 2, "paper", "line", 1, (1.5, 2), "box"),
            Text((w - width(box.title, SMALL)) / 2, 12.5, box.title, SMALL, "muted"),
        ]
    else:
        marks = [*_frame(box, w, h), *_words(box, w, h)]
    if box.state in SIGNS:
        marks += badge(box.state, *_BADGE_AT[direction])
    classes = [NODE, box.sort, box.state, box.end.partition(" ")[0], "highlight" * box.is_highlighted]
    css = " ".join(dict.fromkeys(filter(None, classes)))
    return Group(marks, x, y, FADED if box.state == DEAD else 1, css, {_DATA[box.sort]: box.ident}, box.tooltip)


def _frame(box: Box, w: float, h: float) -> Iterator[Mark]:
    family = box.family if box.family in FAMILY_HUES else "other"
    radius = 11 if box.end else 5
    if box.is_highlighted:
        yield _halo(w, h, radius)
    if box.sort == GROUP and box.state not in (ADDED, REMOVED):
        stroke = box.state or ("line" if family == "other" or box.heat else family)
        yield Rect(0, 0, w, h, radius, box.fill or f"{family}-fill", stroke, 1.8 if box.state else 1.3, css="box")
    elif box.state in SIGNS:
        dashes = (6, 2.5) if box.state == REMOVED else ()
        yield Rect(0, 0, w, h, radius, box.fill or f"{box.state}-fill", box.state, 1.8, dashes, "box")
    else:
        yield Rect(0, 0, w, h, radius, box.fill or f"{family}-fill", "line" if box.heat else family, css="box")


def _words(box: Box, w: float, h: float) -> Iterator[Mark]:
    y = 16.5 + (h - size(box)[1]) / 2
    if box.letter:
        yield Rect(PAD - 1, y - 12, _letter_width(box) - 5, 16, 4, "ink")
        yield Text(PAD + 4, y, box.letter, TITLE, "paper", True)
    yield Text(PAD + _letter_width(box), y, box.title, TITLE, ink_on(box.colour), True)
    if box.name:
        is_beside = _has_one_row(box)
        y += 0 if is_beside else ROW - 1
        # Without other lines, the tag shares this row.
        right = w - PAD - (0 if box.lines or not box.end else _tag_width(box) + GAP)
        x = right - width(box.name, SMALL) if is_beside else PAD
        colour = "ink" if box.end or box.heat else box.state if box.sort == GROUP and box.state else "muted"
        yield Text(x, y, box.name, SMALL, ink_on(box.colour, colour))
    for text, colour in box.lines:
        y += ROW
        yield Text(PAD, y, text, BODY, ink_on(box.colour, colour))
    if box.end:
        tag = _tag_width(box)
        yield Rect(w - PAD - tag + 2, y - 10, tag, 13, 6.5, "muted")
        yield Text(w - PAD - tag + 7, y - 0.3, box.end, SMALL, "paper")
    if box.grid:
        cell = _cell(box)
        yield Rect(PAD - 2, y + 5, cell * len(box.grid[0]) + 4, VALUE_ROW * len(box.grid) + 3, 3, "paper")
        for row in box.grid:
            y += VALUE_ROW
            for column, text in enumerate(row, 1):
                yield Text(PAD + cell * column - 4 - width(text, VALUE), y + 3.5, text, VALUE)


def badge(state: str, x: float, y: float) -> list[Mark]:
    """The sign of a state, centred on a point."""
    sign = SIGNS[state]
    disc = Rect(x - 7, y - 7, 14, 14, 7, state, "paper")
    return [disc, Text(x - width(sign, 13, True) / 2, y + 4.4, sign, 13, "paper", True)]


def link_marks(link: Link, port: int, route: Sequence[Point], number_at: Point | None = None) -> Group:
    *curve, tip = route
    is_marked = link.state in SIGNS
    colour = link.state if is_marked else "line"
    (x, y), (dx, dy) = curve[-1], _heading(curve[-1], tip)
    wing, thickness = (3.4, 1.7) if is_marked or link.role == MAIN else (3, 1.1)
    marks: list[Mark] = [
        Curve(curve, colour, thickness, DASHES if port == CONTROL else DOTS if link.role == SIDE else ()),
        Polygon([tip, (x - dy * wing, y + dx * wing), (x + dy * wing, y - dx * wing)], colour),
    ]
    if number_at:
        left = number_at[0] - width(link.operands, SMALL) / 2
        marks.append(Text(left, number_at[1] + 3.5, link.operands, SMALL, "muted"))
    if link.role in (SKIP, EACH):  # just before it joins, where the box that it passed has ended
        start = curve[-1]
        x, y = next(
            (point for point in points_along(curve) if hypot(point[0] - start[0], point[1] - start[1]) > 26), start
        )
        left = x - (width(SKIP, SMALL) / 2 if link.role == SKIP or x > start[0] else width(link.role, SMALL))
        marks.append(Rect(left - 2, y - 7, width(link.role, SMALL) + 4, 14, 3, "panel"))
        marks.append(Text(left, y + 4, link.role, SMALL, "muted"))
    if port > 0:
        x, y = next((point for point in reversed([*points_along(curve)]) if point[1] > curve[0][1] + 5), curve[1])
        marks.append(Rect(x + 2, y - 4, width(f":{port}", SMALL) + 2, 11, 3, "paper"))
        marks.append(Text(x + 3, y + 5, f":{port}", SMALL, "muted"))
    css = " ".join(filter(None, ["edge", "control" * (port == CONTROL), link.state]))
    return Group(marks, opacity=FADED if link.state == DEAD else 1, css=css)


def _heading(start: Point, end: Point) -> Point:
    length = hypot(end[0] - start[0], end[1] - start[1])
    return ((end[0] - start[0]) / length, (end[1] - start[1]) / length) if length else (0, 1)

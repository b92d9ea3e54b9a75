"""Where the number of an operand stands: beside its edge, near the arrowhead, and clear of other edges and numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from math import dist
from typing import TypeVar

from vizopt.view.drawing.layout import Point, points_along

K = TypeVar("K", bound=Hashable)
Rectangle = tuple[float, float, float, float]

REACH = 44
"""How far from the arrowhead a number may stand."""
CLEAR = 10
"""From a number's middle to any other edge. It is further from those than from its own."""
CELL, STRIDE = 16, 3


def placed(
    routes: Mapping[K, Sequence[Point]], widths: Mapping[K, float], boxes: Sequence[Rectangle]
) -> dict[K, Point]:
    """The middle of the number of each edge in `widths`."""
    tips = {_cell(routes[key][-1], 2 * REACH) for key in widths}
    near = {(x + dx, y + dy) for x, y in tips for dx, dy in product((-1, 0, 1), repeat=2)}
    taken: dict[tuple[int, int], list[tuple[K | None, Point]]] = defaultdict(list)
    for key, route in routes.items() if widths else ():
        for point, _ in _walk(route):
            if _cell(point, 2 * REACH) in near:
                taken[_cell(point)].append((key, point))

    def room(key: K, middle: Point) -> float:
        (x, y), (column, row), half = middle, _cell(middle), widths[key] / 2
        if any(left - half < x < left + w + half and top - 6 < y < top + h + 6 for left, top, w, h in boxes):
            return -1
        if min(dist(middle, routes[each][-1]) for each in widths) < dist(middle, routes[key][-1]):
            return -0.5  # it would be read as the number of that other arrow
        cells = product(range(column - 1, column + 2), range(row - 1, row + 2))
        return min([CLEAR, *(dist(middle, at) for cell in cells for own, at in taken.get(cell, ()) if own != key)])

    found = {}
    for key, width in widths.items():
        best, most = routes[key][-1], -2.0
        for middle in _candidates(routes[key], width):
            if (free := room(key, middle)) > most:
                best, most = middle, free
            if most >= CLEAR:
                break
        x, y = found[key] = best
        for corner in product((x - width / 2, x + width / 2), (y - 4, y + 4)):
            taken[_cell(corner)].append((None, corner))
    return found


def _candidates(route: Sequence[Point], width: float) -> Iterator[Point]:
    """From the arrowhead backwards, first on the upper side of the edge, which is away from the box that it enters."""
    for (x, y), (dx, dy) in _walk(route):
        if dist((x, y), route[-1]) > REACH:
            return
        if dist((x, y), route[-1]) >= 10:
            nx, ny = (dy, -dx) if dx >= 0 else (-dy, dx)
            yield from ((x + side * nx * (width / 2 + 5), y + side * ny * 8.5) for side in (1, -1))


def _walk(route: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """Close points from the arrowhead backwards, each with the direction of the edge there."""
    for end, start in pairwise([route[-1], *points_along(route[:-1]), route[0]]):
        if length := dist(start, end):
            dx, dy = (end[0] - start[0]) / length, (end[1] - start[1]) / length
            yield from (
                ((end[0] - dx * back, end[1] - dy * back), (dx, dy)) for back in range(0, int(length) + 1, STRIDE)
            )


def _cell(point: Point, size: float = CELL) -> tuple[int, int]:
    return int(point[0] // size), int(point[1] // size)

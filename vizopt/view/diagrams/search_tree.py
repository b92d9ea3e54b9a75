"""The states that a search has tried, as a landscape: further right is more moves, and higher is dearer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from math import log

from vizopt.errors import counted
from vizopt.searching.result import Tree
from vizopt.view.diagrams.cells import HEADING, LABEL, NOTE, centred
from vizopt.view.drawing.figures import BORDER
from vizopt.view.drawing.layout import Point
from vizopt.view.drawing.marks import Curve, Drawing, Mark, Rect, Text
from vizopt.view.drawing.text import clip, width, wrap
from vizopt.view.plot import Plot

WIDTH, HEIGHT = 840, 280
"""Of the whole picture, and of the landscape in it."""
LEFT, RIGHT, BELOW, LINE = 84, 70, 42, 19
GREEDY, WINNING = "removed", "added"
"""Colours."""
MOST_TICKS = 14


def search_tree(tree: Tree, verdict: str) -> Plot:
    title = f"The search tried {counted(len(tree.visits), 'state')}. Each is another way to compute the same."
    lines = (title, verdict, *[_moves_text(tree)] * (len(tree.winning) > 1))
    return Plot(lambda spell: _drawing(tree, *map(spell, lines)), lines)


def _drawing(tree: Tree, title: str, verdict: str, moves: str = "") -> Drawing:
    marks: list[Mark] = [Text(BORDER, BORDER + HEADING, title, HEADING, bold=True)]
    y = _paragraph(marks, verdict, BORDER + HEADING + LINE, "muted")
    land = _Landscape(tree, y + 24)
    marks += [*land.axes(), *land.moves(), *land.states(), *land.paths()]
    y = land.top + HEIGHT + BELOW + 2.7 * LINE
    marks += _legend(y, max(land.counts.values()), is_stuck_at_once=len(tree.greedy) == 1 and tree.is_greedy_stuck)
    y = _paragraph(marks, moves, y + 1.3 * LINE, "ink") if moves else y + LINE
    return Drawing(WIDTH, y, marks)


def _paragraph(marks: list[Mark], text: str, y: float, colour: str) -> float:
    """Gives the baseline below it."""
    for line in wrap(text, NOTE + 1, WIDTH - 2 * BORDER):
        marks.append(Text(BORDER, y, line, NOTE + 1, colour))
        y += LINE
    return y


def _moves_text(tree: Tree) -> str:
    parts = []
    for rule, group in groupby(enumerate(tree.winning[1:], 1), lambda move: tree.visits[move[1]].rule):
        first, *rest = (number for number, _ in group)
        moves = f"moves\xa0{first}\xa0to\xa0{rest[-1]}" if rest else f"move\xa0{first}"
        parts.append(f"{clip(rule, 40)}\xa0({moves})")
    return f"The winning path: {', '.join(parts)}."


def _legend(y: float, crowd: int, *, is_stuck_at_once: bool) -> Iterator[Mark]:
    x = float(BORDER)
    others = "other states" + f": the largest dot stands for {crowd:,} of them" * (crowd > 1)
    greedy = "greedy, which finds no move that saves" if is_stuck_at_once else "greedy path"
    for colour, words in ((WINNING, "winning path"), (GREEDY, greedy), ("line", others)):
        yield from (
            _line((x, y - 4), (x + 26, y - 4), colour, 1 if colour == "line" else 3),
            _dot((x + 13, y - 4), 4, colour),
        )
        yield Text(x + 32, y, words, NOTE, "muted")
        x += 52 + width(words, NOTE)


class _Landscape:
    def __init__(self, tree: Tree, top: float) -> None:
        self.tree, self.top = tree, top
        self.deepest = max(max(visit.depth for visit in tree.visits), 1)
        self.costs = sorted({visit.cost for visit in tree.visits})
        # A few very dear states would squeeze all the others into one line.
        self.is_logarithmic = self.costs[-1] > 4 * self.costs[0] > 0
        self.counts = Counter(map(self.at, range(len(tree.visits))))

    def x(self, depth: int) -> float:
        return LEFT + 20 + (WIDTH - LEFT - 20 - RIGHT) * depth / self.deepest

    def y(self, cost: float) -> float:
        ends = self.costs[0], self.costs[-1], cost
        low, high, own = map(log, ends) if self.is_logarithmic else ends
        return self.top + HEIGHT * ((high - own) / (high - low) if high > low else 0.5)

    def at(self, place: int) -> Point:
        visit = self.tree.visits[place]
        return self.x(visit.depth), self.y(visit.cost)

    def axes(self) -> Iterator[Mark]:
        tree, base = self.tree, self.top + HEIGHT + BELOW
        yield Text(BORDER, self.top - 16, tree.label + ", on a logarithmic scale" * self.is_logarithmic, NOTE, "muted")
        shown: list[float] = []
        for cost in (tree.visits[0].cost, self.costs[0], self.costs[-1], *self.costs):
            if all(abs(self.y(cost) - other) > (16 if len(shown) < 3 else 44) for other in shown):
                shown.append(y := self.y(cost))
                yield Text(LEFT - 8 - width(tree.text(cost), NOTE), y + 4, tree.text(cost), NOTE, "muted")
                yield Curve([(LEFT, y), (LEFT, y), (WIDTH - BORDER, y), (WIDTH - BORDER, y)], "forward-fill", 1)
        for depth in range(0, self.deepest + 1, 1 + self.deepest // MOST_TICKS):
            yield centred(self.x(depth), base + 4, str(depth), NOTE, "muted")
        yield centred((LEFT + WIDTH - RIGHT) / 2, base + 4 + LINE, "moves (rewrites) from the start", NOTE, "muted")

    def moves(self) -> Iterator[Mark]:
        visits = self.tree.visits
        ends = {
            (self.at(visit.parent), self.at(place)): None
            for place, visit in enumerate(visits)
            if visit.parent is not None
        }
        return (_line(start, end, "forward", 0.8) for start, end in ends)

    def states(self) -> Iterator[Mark]:
        return (_dot(point, 2.5 + 1.3 * log(count), "line") for point, count in self.counts.items())

    def paths(self) -> Iterator[Mark]:
        tree = self.tree
        yield from self._path(tree.greedy, GREEDY, 7)
        yield from self._path(tree.winning, WINNING, 3)
        best = "best" if tree.is_finished else "best found"
        if summit := max(tree.winning, key=lambda place: tree.visits[place].cost):  # or it is the start, at place 0
            x, y = self.at(summit)
            yield centred(x, y + 23, tree.text(tree.visits[summit].cost), NOTE, WINNING)
        if tree.greedy[-1] == tree.winning[-1]:
            yield self._label(tree.winning[-1], f"{best}, also for greedy:", WINNING)
        else:
            yield self._label(tree.greedy[-1], "greedy:", GREEDY, -1)
            yield self._label(tree.winning[-1], f"{best}:", WINNING)

    def _path(self, places: Sequence[int], colour: str, thickness: float) -> Iterator[Mark]:
        yield from (_line(self.at(a), self.at(b), colour, thickness) for a, b in pairwise(places))
        yield from (_dot(self.at(place), thickness / 2 + 3.5, colour) for place in places)

    def _label(self, place: int, words: str, colour: str, side: int = 1) -> Mark:
        """Below the state, since nothing is cheaper nearby. Two labels go to different sides."""
        words = f"{words} {self.tree.text(self.tree.visits[place].cost)}"
        (x, y), room = self.at(place), width(words, LABEL, True)
        left = x - 10 if side > 0 else x + 10 - room
        return Text(max(min(left, WIDTH - BORDER - room), LEFT - 30), y + 23, words, LABEL, colour, bold=True)


def _line(start: Point, end: Point, colour: str, thickness: float) -> Curve:
    return Curve([start, start, end, end], colour, thickness)


def _dot(centre: Point, radius: float, colour: str) -> Rect:
    return Rect(centre[0] - radius, centre[1] - radius, 2 * radius, 2 * radius, radius, colour)

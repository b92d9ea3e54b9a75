"""The few shapes that pictures are made of. Colours are roles of a theme. Each format has a writer for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from vizopt.view.drawing.layout import Point


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    radius: float = 0
    fill: str = ""
    stroke: str = ""
    thickness: float = 1
    dashes: tuple[float, ...] = ()
    css: str = ""


class Text(NamedTuple):
    x: float
    y: float
    """The left end of the baseline."""
    text: str
    size: float
    colour: str = "ink"
    bold: bool = False


class Curve(NamedTuple):
    points: Sequence[Point]
    """A start, and three points for each Bézier segment."""
    stroke: str
    thickness: float = 1
    dashes: tuple[float, ...] = ()


class Polygon(NamedTuple):
    points: Sequence[Point]
    fill: str


class Group(NamedTuple):
    marks: Sequence[Mark]
    x: float = 0
    y: float = 0
    opacity: float = 1
    css: str = ""
    data: Mapping[str, str] = MappingProxyType({})
    tooltip: str = ""


Mark: TypeAlias = Rect | Text | Curve | Polygon | Group


class Drawing(NamedTuple):
    width: float
    height: float
    marks: Sequence[Mark]

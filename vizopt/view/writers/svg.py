"""Writes a drawing as SVG, with no ids, so that it can appear twice in a page."""

from collections.abc import Iterable, Iterator

from vizopt.view.drawing.marks import Curve, Drawing, Group, Mark, Polygon, Rect, Text
from vizopt.view.drawing.text import FONT_FAMILY, width, xml
from vizopt.view.drawing.themes import THEMES


def svg(drawing: Drawing, theme: str | None, *, fluid: bool = False) -> str:
    """Without a theme it is transparent, and follows `themes.stylesheet` in the page around it. A `fluid` one takes
    the width of what holds it."""
    w, h = round(drawing.width), round(drawing.height)
    marks = drawing.marks if theme is None else [Rect(0, 0, w, h, fill="paper"), *drawing.marks]
    size = "" if fluid else f' width="{w}" height="{h}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="vz-picture" viewBox="0 0 {w} {h}"{size} '
        f'font-family="{FONT_FAMILY}" fill="none">{"".join(_elements(marks, theme))}</svg>'
    )


def _n(number: float) -> str:
    return f"{number:.1f}".removesuffix(".0")


def _points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{_n(x)},{_n(y)}" for x, y in points)


def _ink(
    theme: str | None, fill: str, stroke: str = "", thickness: float = 1, dashes: Iterable[float] = (), css: str = ""
) -> str:
    colours = THEMES[theme or "light"]
    text = f' fill="{colours[fill]}"' if fill else ""
    text += f' stroke="{colours[stroke]}" stroke-width="{thickness}"' if stroke else ""
    text += f' stroke-dasharray="{" ".join(map(_n, dashes))}"' if dashes else ""
    roles = [] if theme else [fill and f"f-{fill}", stroke and f"s-{stroke}"]
    classes = " ".join(filter(None, [css, *roles]))
    return f'{text} class="{classes}"' if classes else text


def _elements(marks: Iterable[Mark], theme: str | None) -> Iterator[str]:
    for mark in marks:
        match mark:
            case Text(x, y, text, size, colour, bold):
                # textLength holds the text inside its box in whichever font the reader has.
                fit = f' textLength="{_n(width(text, size, bold))}" lengthAdjust="spacingAndGlyphs"'
                font = f' font-size="{size}"' + ' font-weight="700"' * bold + fit * (len(text) > 3)
                yield f'<text x="{_n(x)}" y="{_n(y)}"{font}{_ink(theme, colour)}>{xml(text)}</text>'
            case Rect(x, y, w, h, radius, fill, stroke, thickness, dashes, css):
                place = f'x="{_n(x)}" y="{_n(y)}" width="{_n(w)}" height="{_n(h)}" rx="{_n(radius)}"'
                yield f"<rect {place}{_ink(theme, fill, stroke, thickness, dashes, css)}/>"
            case Curve(points, stroke, thickness, dashes):
                path = f"M{_points(points[:1])}C{_points(points[1:])}"
                yield f'<path d="{path}"{_ink(theme, "", stroke, thickness, dashes)}/>'
            case Polygon(points, fill):
                yield f'<polygon points="{_points(points)}"{_ink(theme, fill)}/>'
            case Group(inner, x, y, opacity, css, data, tooltip):
                yield "<g" + (f' class="{css}"' if css else "")
                yield from (f' data-{key}="{xml(value)}"' for key, value in data.items())
                yield f' transform="translate({_n(x)} {_n(y)})"' if x or y else ""
                yield f' opacity="{opacity}">' if opacity < 1 else ">"
                yield f"<title>{xml(tooltip)}</title>" if tooltip else ""
                yield from _elements(inner, theme)
                yield "</g>"

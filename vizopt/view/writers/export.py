"""Writes drawings as PNG, GIF and PDF. They use the bundled font alone, so they need none on the system."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import BytesIO
from math import sqrt
from typing import Any

from vizopt.progress import progress
from vizopt.view.drawing.marks import Curve, Drawing, Group, Mark, Polygon, Rect, Text
from vizopt.view.drawing.text import FONT_FILES
from vizopt.view.drawing.themes import THEMES, Theme
from vizopt.view.writers.svg import svg

MOST_PIXELS, LONGEST_SIDE = 40e6, 30_000
SECONDS_A_FRAME = 1.6
_PDF_FONTS = {False: "vizopt-regular", True: "vizopt-bold"}


def png(drawing: Drawing, theme: str, zoom: float = 2) -> bytes:
    from resvg_py import svg_to_bytes

    w, h = drawing.width, drawing.height
    zoom = min(zoom, sqrt(MOST_PIXELS / (w * h)), LONGEST_SIDE / max(w, h))
    fonts = list(FONT_FILES.values())
    return svg_to_bytes(svg(drawing, theme), zoom=zoom, font_files=fonts, skip_system_fonts=True)


def small_png(drawing: Drawing, theme: str) -> bytes:
    """With a palette, which takes a third of the room in a notebook."""
    file = BytesIO()
    _paletted(drawing, theme, 1.25).save(file, "PNG")
    return file.getvalue()


def gif(drawings: Sequence[Drawing], theme: str) -> bytes:
    w, h = max(drawing.width for drawing in drawings), max(drawing.height for drawing in drawings)
    zoom = min(1.5, 1600 / max(w, h))
    images = []
    with progress("Painting", "frames", len(drawings)) as advance:
        for drawing in drawings:
            images.append(_paletted(Drawing(w, h, drawing.marks), theme, zoom))
            advance()
    first, *rest = images
    file = BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=SECONDS_A_FRAME * 1000, loop=0)
    return file.getvalue()


def _paletted(drawing: Drawing, theme: str, zoom: float) -> Any:
    from PIL import Image

    image = Image.open(BytesIO(png(drawing, theme, zoom))).convert("RGB")
    return image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def pdf(drawings: Iterable[Drawing], theme: str) -> bytes:
    """A page for each drawing, cut to its size."""
    from reportlab.pdfbase.pdfmetrics import registerFont
    from reportlab.pdfbase.ttfonts import TTFont
    from reportlab.pdfgen.canvas import Canvas

    for bold, name in _PDF_FONTS.items():
        registerFont(TTFont(name, FONT_FILES[bold]))
    file = BytesIO()
    canvas = Canvas(file, invariant=True, initialFontName=_PDF_FONTS[False])
    for w, h, marks in drawings:
        canvas.setPageSize((w, h))
        canvas.translate(0, h)
        _on_pdf(canvas, [Rect(0, 0, w, h, fill="paper"), *marks], THEMES[theme])
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def _on_pdf(canvas: Any, marks: Iterable[Mark], colours: Theme, alpha: float = 1) -> None:
    """PDF's y axis points up, hence the signs."""

    def ink(fill: str, stroke: str = "", thickness: float = 1, dashes: Sequence[float] = ()) -> dict[str, bool]:
        if fill:
            canvas.setFillColor(colours[fill], alpha)
        if stroke:
            canvas.setStrokeColor(colours[stroke], alpha)
            canvas.setLineWidth(thickness)
            canvas.setDash(list(dashes))
        return {"fill": bool(fill), "stroke": bool(stroke)}

    for mark in marks:
        match mark:
            case Text(x, y, text, size, colour, bold):
                ink(colour)
                canvas.setFont(_PDF_FONTS[bold], size)
                canvas.drawString(x, -y, text)
            case Rect(x, y, w, h, radius, fill, stroke, thickness, dashes):
                canvas.roundRect(x, -y - h, w, h, radius, **ink(fill, stroke, thickness, dashes))
            case Curve(points, stroke, thickness, dashes):
                path, flat = canvas.beginPath(), [number for x, y in points for number in (x, -y)]
                path.moveTo(*flat[:2])
                for start in range(2, len(flat), 6):
                    path.curveTo(*flat[start : start + 6])
                canvas.drawPath(path, **ink("", stroke, thickness, dashes))
            case Polygon(points, fill):
                path = canvas.beginPath()
                path.moveTo(points[0][0], -points[0][1])
                for x, y in points[1:]:
                    path.lineTo(x, -y)
                canvas.drawPath(path, **ink(fill))
            case Group(inner, x, y, opacity):
                canvas.saveState()
                canvas.translate(x, -y)
                _on_pdf(canvas, inner, colours, alpha * opacity)
                canvas.restoreState()

"""The widgets in which to type two shapes that broadcast, or a strided slice."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from vizopt.ir.types import Shape
from vizopt.markup import render
from vizopt.ops.inference.broadcast import Broadcast, broadcast
from vizopt.ops.inference.strided import MASKS, SlicePlan
from vizopt.view.diagrams.broadcasting import broadcast_figures
from vizopt.view.diagrams.cells import Diagram, flowed
from vizopt.view.diagrams.slicing import BOUNDS, Encoded, slice_figures
from vizopt.view.pages.slides import Json
from vizopt.view.writers.svg import svg
from vizopt.widgets.teaching.board import Tool, still
from vizopt.widgets.teaching.typed import as_text, read_encoded, read_index, read_shape, unbracketed


def broadcasting(x: str | Iterable[Any] = "8, 4, 1, 3", y: str | Iterable[Any] = "5, 1") -> Broadcasting:
    """A widget in which to type two shapes, and see their axes aligned, stretched and merged."""
    return Broadcasting(as_text(x), as_text(y))


def slicing(shape: str | Iterable[Any] = "4, 6", index: str = "1:, None, ::-2, ...") -> Slicing:
    """A widget in which to type `x[index]`, or TensorFlow's begin, end, strides and masks, and see what is selected."""
    return Slicing(as_text(shape), unbracketed(as_text(index)))


class _Drawn(Tool):
    """Fields, and figures that follow them."""

    @abstractmethod
    def _figures(self) -> list[Diagram]: ...

    def _parts(self) -> dict[str, str]:
        return {"figures": render("shapes.figures", [(svg(drawing, None), text) for drawing, text in self._figures()])}

    def _still(self) -> tuple[Json, Json]:
        figures = self._figures()
        return still(flowed([figure.drawing for figure in figures]), "\n".join(figure.text for figure in figures))


class Broadcasting(_Drawn):
    def __init__(self, x: str, y: str) -> None:
        super().__init__(render("shapes.broadcasting"), {"x": x, "y": y, "fewer_dims": True})

    @property
    def plan(self) -> Broadcast:
        """What `vizopt.broadcast` gives, or raises, for the shapes on screen."""
        return broadcast(*self._arguments())

    def _arguments(self) -> tuple[Shape, Shape, bool]:
        fields = self._fields
        return read_shape(fields["x"], "x"), read_shape(fields["y"], "y"), fields["fewer_dims"]

    def _figures(self) -> list[Diagram]:
        return broadcast_figures(*self._arguments())

    def __repr__(self) -> str:
        return f"<Broadcasting [{self._fields['x']}] with [{self._fields['y']}]>"


class Slicing(_Drawn):
    def __init__(self, shape: str, index: str) -> None:
        self._is_index_typed = True
        """Of the two forms, the one that was typed last decides, and the other follows."""
        skeleton = render("shapes.slicing", BOUNDS, MASKS)
        super().__init__(skeleton, {"shape": shape, "index": index, **dict.fromkeys((*BOUNDS, *MASKS), "")})

    @property
    def plan(self) -> SlicePlan:
        """What `vizopt.strided_slice` gives, or raises, for the slice on screen."""
        return self._encoded().plan(self._shape())

    def _shape(self) -> Shape:
        return read_shape(self._fields["shape"], "shape")

    def _encoded(self) -> Encoded:
        return read_index(self._fields["index"]) if self._is_index_typed else read_encoded(self._fields)

    def _act(self, action: Json) -> None:
        if action["name"] != "shape":
            self._is_index_typed = action["name"] == "index"

    def _parts(self) -> dict[str, str]:
        encoded = self._encoded()
        if self._is_index_typed:
            self._fields |= {name: as_text(value) for name, value in (*zip(BOUNDS, encoded), *encoded.masks.items())}
        else:
            self._fields["index"] = ", ".join(encoded.written())
        return super()._parts()

    def _figures(self) -> list[Diagram]:
        return slice_figures(self._shape(), self._encoded())

    def __repr__(self) -> str:
        return f"<Slicing x[{self._fields['index']}] of [{self._fields['shape']}]>"

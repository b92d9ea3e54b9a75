"""How every widget is built: controls send actions, an action changes state in the kernel, and the screen follows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import ipywidgets as w
from IPython.display import display

from vizopt.errors import VizoptError
from vizopt.markup import render
from vizopt.view.pages import slides
from vizopt.view.pages.slides import Json

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

Send = Callable[[Json], None]
"""Takes an action: a dict whose "do" names what the user did."""


class Widget(ABC):
    """A subclass makes its controls so that they send to `_received`, and passes on the box that holds them."""

    def __init__(self, box: w.Box) -> None:
        self._box = box.add_class("vz-widget")
        self._output = w.VBox([box]).add_class("vz-has-still")
        """Hides the output that follows it in a cell."""
        self._notice: Json = {}
        """A "text" whose "kind" is "error" or "info". It lasts until the next action or call."""
        self._show()

    @property
    def widget(self) -> Any:
        """The ipywidgets box, to put in a layout of your own."""
        return self._box

    def close(self) -> None:
        """Removes the widget, and frees what it holds."""
        close_all(self._output)

    @abstractmethod
    def _act(self, action: Json) -> None:
        """Changes the state, or raises."""

    @abstractmethod
    def _show(self) -> None:
        """Brings the controls up to date with the state and the notice."""

    @abstractmethod
    def _still(self) -> tuple[Json, Json]:
        """What a saved notebook keeps: a MIME bundle and its metadata."""

    def _received(self, action: Json) -> None:
        self._notice = {}
        with self._reporting():
            self._act(action)
        self._show()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Nobody would see an error that a click raised, so it becomes the notice."""
        try:
            yield
        except Exception as error:
            text = str(error) if isinstance(error, VizoptError) else f"{type(error).__name__}: {error}"
            self._notice = {"kind": "error", "text": text}

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Around a public method that changes the state. Its errors reach the caller."""
        self._notice = {}
        try:
            yield
        finally:
            self._show()

    def _ipython_display_(self) -> None:
        """A widget's own fallback is not shown once its kernel is gone, so the still picture is a second output."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self._output.model_id}
        display({WIDGET_VIEW: view, "text/plain": repr(self)}, raw=True)
        bundle, metadata = self._still_with_html()
        display({**bundle, "text/html": render("still.stand_in", bundle["text/html"])}, metadata=metadata, raw=True)

    def _mime_(self) -> tuple[str, str]:
        """What marimo shows, since it refuses ipywidgets."""
        return "text/html", self._still_with_html()[0]["text/html"]

    def _still_with_html(self) -> tuple[Json, Json]:
        try:
            bundle, metadata = self._still()
        except VizoptError as error:
            bundle, metadata = {"text/plain": str(error)}, {}
        if "image/png" in bundle:
            html = render("still.picture", bundle["image/png"], metadata["image/png"]["width"], repr(self))
        else:
            html = render("still.text", bundle["text/plain"])
        return {"text/html": html, **bundle}, metadata


def button(send: Send, text: str, tooltip: str = "", icon: str = "", **action: object) -> w.Button:
    control = w.Button(description=text, tooltip=tooltip, icon=icon)
    control.on_click(lambda _: send(action))
    return control


def close_all(*controls: Any) -> None:
    """With all that is inside them, since ipywidgets keeps every widget alive until it is closed."""
    for control in controls:
        close_all(*getattr(control, "children", ()))
        close_all(*(part for name in ("layout", "style") if (part := getattr(control, name, None))))
        control.close()


def styles(own: str = "") -> str:
    """The CSS of an anywidget, which serves the controls around it too."""
    return slides.styles(asset("widget.css") + asset("explorer.css") + own)


def asset(*path: str) -> str:
    return files("vizopt.widgets").joinpath(*path).read_text("utf-8")

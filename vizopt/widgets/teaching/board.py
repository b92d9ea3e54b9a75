"""What the teaching tools share: a board of HTML around the explorer's pictures, and a still for saved notebooks."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from typing import Any

import ipywidgets
import traitlets
from anywidget import AnyWidget
from IPython.display import display

from vizopt.engine.rule import Rule
from vizopt.errors import VizoptError
from vizopt.ir.graph import Graph
from vizopt.view.drawing.marks import Drawing
from vizopt.view.pages import slides
from vizopt.view.pages.cards import PROMISES
from vizopt.view.pages.slides import Json
from vizopt.view.writers import export
from vizopt.widgets.markup import action

NOTICE = '<div class="vz-notices" role="status" data-part="notice"></div>'
STAGE = "<div data-stage></div>"
FULL_SCREEN = '<button type="button" data-full-screen>Full screen</button>'


def _asset(path: str) -> str:
    return files("vizopt.widgets").joinpath(*path.split("/")).read_text("utf-8")


class Board(AnyWidget):
    """Shows HTML that the kernel writes. Clicks on what has a `markup.action`, keys and typing come back as actions."""

    _esm = "\n".join([slides.asset("dom.js"), slides.asset("stage.js"), _asset("teaching/board.js")])
    _css = slides.styles(_asset("explorer.css") + _asset("teaching/board.css"))

    skeleton = traitlets.Unicode().tag(sync=True)
    """The HTML that never changes. It holds the fields, so that typing is not disturbed."""
    shortcuts = traitlets.Dict().tag(sync=True)
    """Key -> action."""
    parts = traitlets.Dict().tag(sync=True)
    """The HTML inside each element of the skeleton that has a `data-part`."""
    fields = traitlets.Dict().tag(sync=True)
    """The value of each field, by its `name`."""
    slide = traitlets.Dict().tag(sync=True)
    """As from `slides.frame_slide`. With a "cover", that text stands in place of the second picture."""


class Tool:
    """A teaching widget. A subclass says what the board shows, and what each action does."""

    def __init__(self, skeleton: str, fields: Mapping[str, Any], shortcuts: Mapping[str, Json] | None = None) -> None:
        self._fields = dict(fields)
        self._board = Board(skeleton=skeleton, shortcuts=dict(shortcuts or {}))
        self._box = ipywidgets.VBox([self._board])
        self._board.on_msg(lambda _, message, buffers: self._received(message))
        self._show()

    @property
    def widget(self) -> Any:
        """The ipywidgets box, to put in a layout of your own."""
        return self._box

    def close(self) -> None:
        """Removes the widget, and frees what it holds."""
        for widget in (self._box, self._board):
            widget.layout.close()
            widget.close()

    def _parts(self) -> dict[str, str]:
        raise NotImplementedError

    def _slide(self) -> Json:
        return {}

    def _act(self, action: Json) -> None:
        """By the time of a "set", `_fields` holds the new value."""

    def _still(self) -> tuple[Json, Json]:
        """A MIME bundle and its metadata."""
        raise NotImplementedError

    def _received(self, message: Json) -> None:
        if message["do"] == "set":
            self._fields[message["name"]] = message["value"]
        try:
            self._act(message)
        except VizoptError as error:
            self._show(str(error))
        else:
            self._show()

    def _show(self, notice: str = "") -> None:
        """What cannot be shown leaves the last picture in place, under a message."""
        board = self._board
        with board.hold_sync():
            try:
                board.parts = board.parts | self._parts()
                board.slide = self._slide()
            except VizoptError as error:
                notice = str(error)
            board.parts = board.parts | {"notice": notice and f"<p>{escape(notice)}</p>"}
            board.fields = dict(self._fields)

    def _ipython_display_(self) -> None:
        """A widget's own fallback is not shown once its kernel is gone, so the still picture is a second output."""
        view = self._box.add_class("vz-has-still")._repr_mimebundle_()
        display({**view, "text/plain": repr(self)}, raw=True)
        try:
            bundle, metadata = self._still()
        except VizoptError as error:
            bundle, metadata = {"text/plain": str(error)}, {}
        display(bundle, metadata=metadata, raw=True)


def still(drawing: Drawing, text: str) -> tuple[Json, Json]:
    image = b64encode(export.small_png(drawing, "light")).decode()
    return {"image/png": image, "text/plain": text}, {"image/png": {"width": round(drawing.width)}}


def part(name: str, css: str = "") -> str:
    return f'<div class="{css}" data-part="{name}"></div>'


def text_field(name: str, label: str, columns: int, after: str = "") -> str:
    field = f'<input type="text" name="{name}" aria-label="{name}" size="{columns}" spellcheck="false">'
    return f"<label><span>{label}</span>{field}{after}</label>"


def search_field(label: str) -> str:
    return f'<input type="text" name="search" placeholder="{label}" aria-label="{label}" spellcheck="false">'


def switch(name: str) -> str:
    return f'<label><input type="checkbox" name="{name}">{name}</label>'


def values_switch(graph: Graph) -> str:
    """Only a small graph has room for its tensors."""
    return switch("values") if len(graph) <= slides.SMALL else ""


def command(text: str, key: str, do: str, *, enabled: bool = True, main: bool = False, **arguments: Any) -> str:
    """A button whose tooltip names its key."""
    state = ' class="vz-primary"' * main + " disabled" * (not enabled) + f' title="Key: {key}"' * bool(key)
    return f'<button type="button" {action(do, **arguments)}{state}>{escape(text)}</button>'


def item(html: str, is_current: bool, do: str, **arguments: Any) -> str:
    """One line of a list to choose from. Only the current one is a tab stop, since the arrows reach the others."""
    state = 'aria-current="true"' if is_current else 'tabindex="-1"'
    return f'<button type="button" class="vz-item" {state} {action(do, **arguments)}>{html}</button>'


def badges(names: list[str]) -> str:
    return "".join(f' <span class="vz-badge vz-{name}" title="{PROMISES[name]}">{name}</span>' for name in names)


def rule_title(rule: Rule) -> str:
    marks = badges([rule.numerics, *["aggressive"] * rule.aggressive])
    equation = f'<code class="vz-equation">{escape(rule.equation.replace("->", "→"))}</code>'
    return f'<div class="vz-title"><b>{escape(rule.name)}</b>{marks}{equation}</div>'

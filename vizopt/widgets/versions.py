"""What ipywidgets 7.7, which Colab pins, spells differently from ipywidgets 8."""

from __future__ import annotations

from typing import Any

import ipywidgets as w

IS_7 = w.__version__.startswith("7.")

HTML_DESCRIPTION = {} if IS_7 else {"description_allow_html": True}
"""The keywords for a control whose description is HTML."""


def tooltip(text: str) -> dict[str, str]:
    """The keyword for any control but a button."""
    return {"description_tooltip" if IS_7 else "tooltip": text}


def checkbox_style() -> Any:
    return w.Checkbox.style.klass()


def pause(play: w.Play) -> None:
    play.set_trait("_playing" if IS_7 else "playing", False)

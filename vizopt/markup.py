"""All HTML comes from the macros in `templates/`, which escape whatever they are given."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from vizopt.errors import counted

if TYPE_CHECKING:
    from jinja2 import Environment


def render(macro: str, /, *arguments: Any, **named: Any) -> str:
    """`render("reports.cost", ...)` calls the macro `cost` of `templates/reports.html`."""
    file, _, name = macro.partition(".")
    macros = _environment().get_template(f"{file}.html").module
    return str(getattr(macros, name)(*arguments, **named))


@cache
def _environment() -> Environment:
    import jinja2  # only those who show something pay for it

    loader = jinja2.FunctionLoader(_source)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(counted=counted, number="{:,}".format, arrows=lambda text: text.replace("->", "→"))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _source(name: str) -> str:
    """A line break after a tag only lays the template out. It becomes a comment, so that line numbers stay."""
    text = (files("vizopt") / "templates" / name).read_text("utf-8")
    return re.sub(r"(?<=[>}])\n\s*", r"{#\g<0>#}", text)

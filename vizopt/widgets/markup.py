"""Small pieces of HTML for the canvas's panels. Arguments named `html` are markup, and all others are text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from html import escape
from typing import Any

from vizopt.engine.step import Step


def action(do: str, **arguments: Any) -> str:
    """The attribute that makes a click, or a form's submission, reach `Canvas`'s `act`."""
    return f'data-act="{escape(json.dumps({"do": do, **arguments}))}"'


def link(text: str, do: str, **arguments: Any) -> str:
    return f'<button type="button" class="vz-link" {action(do, **arguments)}>{escape(text)}</button>'


def button(text: str, do: str, **arguments: Any) -> str:
    return f'<button type="button" {action(do, **arguments)}>{escape(text)}</button>'


def step_link(step: Step) -> str:
    return f"{link(step.rule.name, 'go', position=step.index + 1)} {quiet(f'steps[{step.index}]')}"


def quiet(text: str) -> str:
    return f'<span class="vz-quiet">{escape(text)}</span>'


def section(title: str, *html: str) -> str:
    return f"<section><h4>{escape(title)}</h4>{''.join(html)}</section>"


def columns(*html: str) -> str:
    return f'<div class="vz-columns">{"".join(html)}</div>'


def items(html: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in html)}</ul>"


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in heads)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def file_form(label: str, path: str, do: str) -> str:
    field = f'<input type="text" name="path" value="{escape(path)}" aria-label="{label}: file name" required>'
    return f'<form {action(do)}>{field}<button aria-label="{label}">{label}</button></form>'

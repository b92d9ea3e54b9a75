"""A rule's card: what it says, and a picture of each of its examples."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from html import escape
from typing import Any

from vizopt import ops
from vizopt.builder.building import build, placeholder
from vizopt.engine.rule import PRUNE, Example, Rule
from vizopt.errors import VizoptError
from vizopt.ir.graph import Graph
from vizopt.runs.examples import graph_of, near_misses, run_alone
from vizopt.view.content import frames
from vizopt.view.content.overview import UNFOLDED
from vizopt.view.drawing.figures import Figure, compose
from vizopt.view.drawing.text import in_font
from vizopt.view.options import Style
from vizopt.view.writers import export

PROMISES = {
    "exact": "Equal values for every input.",
    "rounding": "Equal in real arithmetic. Floats may round differently.",
    "unsafe": "Wrong for some floats. Off unless it is enabled by name.",
    "aggressive": "Sound, but off until it is enabled by name or by aggressive=True.",
}
_BADGE = "border:1px solid;border-radius:9px;padding:0 8px;margin-left:8px;font-size:12px;font-weight:normal"


def rule_bundle(rule: Rule) -> dict[str, Any]:
    """For a notebook."""
    return {"text/html": rule_html(rule), "text/plain": repr(rule)}


def rule_html(rule: Rule) -> str:
    """Inline styles and PNGs only, since that is what an untrusted notebook keeps."""
    badges = [rule.numerics, *["aggressive"] * rule.aggressive]
    marks = "".join(f'<span title="{PROMISES[badge]}" style="{_BADGE}">{badge}</span>' for badge in badges)
    return (
        '<div class="vz-card" style="border:1px solid #aab3bf;border-radius:8px;padding:12px 16px;margin:8px 0">'
        f'<div style="font-size:16px;font-weight:bold">{escape(rule.name)}{marks}</div>'
        f'<p style="margin:8px 0"><code>{escape(rule.equation)}</code></p>'
        f'<p style="margin:8px 0">{escape(rule.explanation)}</p>'
        f"<div>{''.join(_figures(rule))}</div></div>"
    )


def examples_of(rule: Rule) -> list[Example]:
    """What its card draws. An equation without examples is tried on its own left side."""
    if rule is PRUNE:
        x = placeholder("x", [2, 3])
        graph = build(y=ops.Relu(x), unused=ops.Exp(-x))
        return [Example(replace(graph, outputs={"y": graph.outputs["y"]}))]
    return rule.examples or ([Example(rule.pattern[0])] if rule.pattern else [])


def _figures(rule: Rule) -> Iterator[str]:
    for example in examples_of(rule):
        try:
            verdict, reason, figure = example_figure(rule, example)
        except VizoptError as error:
            yield f"<p><b>An example is broken.</b> {escape(str(error))}</p>"
            continue
        drawing = compose(figure.respelled(in_font))
        image, w = b64encode(export.small_png(drawing, "light")).decode(), round(drawing.width)
        yield (
            f'<div style="display:inline-block;vertical-align:top;margin:8px 20px 0 0;width:{max(w, 260)}px;'
            f'max-width:100%"><p style="margin:4px 0"><b>{verdict}</b> {escape(reason)}</p>'
            f'<img src="data:image/png;base64,{image}" width="{w}" alt="{verdict} {escape(reason)}" '
            'style="max-width:100%;border-radius:8px"></div>'
        )


def example_figure(rule: Rule, example: Example) -> tuple[str, str, Figure]:
    """What the rule really does on the example, which need not be what the example says: verdict, reason, figure."""
    graph = graph_of(example)
    run = run_alone(rule, graph)
    if run.error:
        raise run.error
    misses = [(name, miss) for name, miss in near_misses(rule, graph) if (example.declines or "") in miss.reason]
    if run.steps and not (example.declines and misses):
        step = run.steps[0]
        return "Fires:", step.explanation, Figure(frames.step_frame(step), ("Before", "After"), legend=False)
    if not misses:
        return "Does not match.", "", Figure(frames.graph_frame(graph), (), legend=False)
    name, miss = misses[0]
    frame = _blamed(graph, miss.culprit if miss.culprit and miss.culprit in graph else name)
    return "Declines:", f"{miss.reason}.", Figure(frame, (), legend=False)


def _blamed(graph: Graph, name: str) -> frames.Frame:
    if len(graph) > UNFOLDED["medium"]:
        return frames.around_frame(graph, name)
    return frames.graph_frame(graph, Style(highlight=(name,)))

"""The panels under the pictures, as HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import PurePath
from textwrap import shorten

from vizopt.analysis.cost import changes
from vizopt.engine.pipeline import Pipeline
from vizopt.formats.recognition import format_of_graph
from vizopt.ir.graph import Scope
from vizopt.ir.names import short_name
from vizopt.ir.tensor import Tensor
from vizopt.runs.provenance import Found, Provenance, summary_of
from vizopt.runs.run import Run
from vizopt.runs.why import Reason
from vizopt.widgets.markup import action, button, columns, file_form, items, link, quiet, section, step_link, table

MAX_LISTED = 60


def node(provenance: Provenance, pipeline: Pipeline) -> str:
    """A node's details, its history, and why no rule changes it further."""
    facts = "".join(f"<dt>{escape(name)}</dt><dd>{html}</dd>" for name, html in _facts(provenance))
    events = [f"{verb.capitalize()} by {step_link(step)}" for verb, step in provenance.history]
    if not provenance.history or provenance.history[0].verb != "made":
        events.insert(0, "In the original graph" + ("" if events else ", and no step touches it."))
    if provenance.origins:
        events.append(f"Took over from {_node_links(provenance.origins, provenance.scope)}")
    parts = [section(provenance.node.name, f"<dl>{facts}</dl>"), section("History", items(events))]
    if provenance.why_not is not None:
        reasons = [_reason(reason, provenance.scope, pipeline) for reason in provenance.why_not.reasons[:MAX_LISTED]]
        parts.append(section("Why not?", escape(provenance.why_not.remark), items(reasons)))
    return columns(*parts)


def _facts(provenance: Provenance) -> Iterator[tuple[str, str]]:
    node = provenance.node
    yield "op", escape(node.op)
    if node.types:
        yield "type", escape(", ".join(map(repr, node.types[:MAX_LISTED])))
    if inputs := [ref.node for ref in node.inputs if ref.node]:
        yield "inputs", _node_links(inputs, provenance.scope)
    if node.controls:
        yield "waits for", _node_links(node.controls, provenance.scope)
    if isinstance(tensor := node.params.get("tensor"), Tensor):
        yield "value", escape(summary_of(tensor))
    for name, value in {**node.params, **node.attrs}.items():
        if value is not None and not (isinstance(value, Tensor) and tensor is not None):
            text = summary_of(value) if isinstance(value, Tensor) else repr(value)
            yield name, escape(shorten(text, 200, placeholder=" …"))
    if node.device:
        yield "device", escape(node.device)


def _node_links(names: Sequence[str], scope: Scope, most: int = 12) -> str:
    links = [link(short_name(name), "select", node=name, scope=scope, focus=True) for name in names[:most]]
    return ", ".join(links) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _reason(reason: Reason, scope: Scope, pipeline: Pipeline) -> str:
    rule = reason.rule
    text, remedy = escape(reason.text.partition(": try enable=")[0]), ""
    if reason.would_fire:
        site = f"{rule.name}@{' > '.join([*scope, reason.root])}"
        name = site if site in pipeline.skipped_sites else rule.name
        if name == site or rule not in pipeline.enabled:  # or else the run stopped before its turn
            remedy = button("Turn it on", "toggle", name=name, on=True)
    elif reason.culprit:
        remedy = f'<span class="vz-dot vz-wrong"></span>{_node_links([reason.culprit], scope)}'
    source = f"<details><summary>{quiet('source')}</summary><pre>{escape(rule.source)}</pre></details>"
    return f'<b title="{escape(rule.equation)}">{rule.name}</b>: {text.rstrip(".")}. {remedy}{source}'


def found(query: str, matches: Sequence[Found]) -> str:
    if not matches:
        return f"No node's name or op contains “{escape(query)}”."
    rows = (
        f"{link(name, 'select', node=name, scope=scope, focus=True)} "
        + quiet(" · ".join([op, *scope[-1:], *([] if is_in_result else ["removed"])]))
        for name, op, scope, is_in_result in matches[:MAX_LISTED]
    )
    count = f"{len(matches):,} node{'s' if len(matches) > 1 else ''}"
    return section(count + (f", of which the first {MAX_LISTED}" if len(matches) > MAX_LISTED else ""), items(rows))


def order(pipeline: Pipeline) -> str:
    names = [each.name for each in pipeline.passes]

    def arrow(at: int, by: int) -> str:
        moved = names.copy()
        moved.insert(max(at + by, 0), moved.pop(at))
        label = f"Run {names[at]} {'earlier' if by < 0 else 'later'}"
        return f'<button aria-label="{label}" {action("reorder", names=moved)}>{"↑" if by < 0 else "↓"}</button>'

    rows = (
        f'<li><span class="vz-segmented">{arrow(i, -1)}{arrow(i, 1)}</span> {i + 1}. {escape(name)}</li>'
        for i, name in enumerate(names)
    )
    remark = quiet("A pass runs until it has nothing to do. Then the earliest pass with work goes next.")
    return f'<ol class="vz-order">{"".join(rows)}</ol>{remark}'


def comparison(pinned: Run, current: Run) -> str:
    costs = changes(pinned.after.cost, current.after.cost)
    figures = table(["", "pinned → current"], [(label, text.replace("->", "→")) for label, text in costs.items()])
    buttons = [button("Show the difference", "compare"), button("Pin this one", "pin"), button("Unpin", "unpin")]
    rules = [Counter(step.rule.name for step in run.steps) for run in (pinned, current)]
    return columns(
        section("Results", figures, f"<p>{' '.join(buttons)}</p>"),
        section("Ops that differ", _differing(pinned.after.ops, current.after.ops)),
        section("Rules that differ", _differing(*rules)),
    )


def _differing(pinned: Counter[str], current: Counter[str]) -> str:
    rows = [(name, f"{pinned[name]:,}", f"{current[name]:,}") for name in pinned | current]
    rows = [row for row in rows if row[1] != row[2]]
    return table(["", "pinned", "current"], rows) if rows else quiet("None. Change a toggle.")


def export(run: Run, call: str) -> str:
    """`call` is empty for a diff."""
    stem = PurePath(run.before.name).stem
    suffix = format_of_graph(run.after).suffixes[0]
    files = [
        file_form("Save model", f"{stem}.optimized{suffix}", "save"),
        file_form("Export picture", f"{stem}.svg", "save"),
        quiet("The picture on screen as .svg, .png or .pdf, or the whole run as .html or .gif."),
    ]
    python = section("Python", f'<pre>{escape(call)}</pre><button type="button" data-copy>Copy as Python</button>')
    return columns(python if call else "", section("Files", *files))

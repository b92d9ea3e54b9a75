"""A step as lines of the graph's text form."""

from vizopt.engine.step import Step
from vizopt.ir.order import topological
from vizopt.view import focus
from vizopt.view.scene import CHANGED
from vizopt.view.text import clip

MOST_NODES = 200
LONGEST_LINE = 600


def text_diff(step: Step, context: int = 2) -> list[tuple[str, str]]:
    """(sign, line) with producers first. The sign is "-", "+", " " for a neighbour, or "…" for what is left out.

    `context` is how many edges away from the change neighbours are listed.
    """
    old, new = step.old, step.new
    states = dict.fromkeys(step.changed, CHANGED) | dict.fromkeys(step.added, "+")
    states |= dict.fromkeys(step.removed, "-")
    listed = list(states)[:MOST_NODES]
    names = dict.fromkeys([*focus.around((old, new), listed[: focus.WHOLE_CHANGE], context), *listed])
    versions = {name: [node for node in (old.get(name), new.get(name)) if node] for name in names}
    # For ordering, a node waits for what either of its versions reads.
    waiting = {
        name: nodes[0]._replace(
            inputs=(), controls=tuple(ref.node for node in nodes for ref in node.edges if ref.node in names)
        )
        for name, nodes in versions.items()
        if nodes
    }
    lines = []
    for name in (node.name for node in topological(waiting)[0]):
        signs = "-+" if states.get(name) == CHANGED else states.get(name, " ")
        lines += [(sign, clip(repr(node), LONGEST_LINE)) for sign, node in zip(signs, versions[name])]
    if hidden := len(states.keys() - names.keys()):
        lines.append(("…", f"{hidden:,} more nodes"))
    return lines

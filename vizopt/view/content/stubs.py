"""Stubs stand for the neighbours that a picture leaves out."""

from __future__ import annotations

from collections.abc import Sequence

from vizopt.engine.formulas import op_text
from vizopt.engine.history import Snapshot
from vizopt.errors import counted
from vizopt.ir.node import Node
from vizopt.view.content.labels import tail
from vizopt.view.content.scene import DEAD, NODE, STUB, Box
from vizopt.view.drawing.text import clip

ABOVE, BELOW = "above", "below"
"""A stub's key is one of these, and then the key of the box that it hangs on."""
LONGEST_OP = 15


def stub_box(where: str, near: Box, hidden: Sequence[str], side: Snapshot) -> Box:
    """It reads "from MatMul", or "to 3 ops"."""
    only = side.get(hidden[0]) if len(hidden) == 1 else None
    title = f"{'from' if where == ABOVE else 'to'} {_called(only, side) if only else counted(len(hidden), 'op')}"
    listed = [clip(name, 80) for name in hidden[:8]] + ["…"] * (len(hidden) > 8)
    ident, state = near.ident if near.sort == NODE else hidden[0], DEAD if near.state == DEAD else ""
    return Box(STUB, ident, title, state=state, tooltip="\n".join(listed))


def _called(node: Node, side: Snapshot) -> str:
    if node.name in side.shell.inputs:
        return tail(node.name, LONGEST_OP)
    return clip(op_text(node, LONGEST_OP), LONGEST_OP)

"""Strips: G0 ⇒ G1 ⇒ G2, with each graph once."""

from __future__ import annotations

from collections.abc import Sequence

from vizopt.engine.history import Snapshot
from vizopt.engine.rule import PRUNE
from vizopt.engine.step import Step
from vizopt.engine.touched import reworded_by
from vizopt.errors import VizoptError, counted
from vizopt.view.content.frames import step_frame
from vizopt.view.content.scene import ADDED, NODE, REMOVED, Scene
from vizopt.view.content.staging import Cast, stage
from vizopt.view.content.values import node_values
from vizopt.view.options import Style

LONGEST = 12
"""Steps."""


def strip(steps: Sequence[Step], style: Style, shows_dead: bool) -> tuple[list[Scene], list[str]]:
    """The graphs, and what leads from each to the next. A large graph shows the neighbourhoods of all the changes."""
    steps = sorted({step.index: step for step in steps}.values(), key=lambda step: step.index)
    steps = [step for step in steps if shows_dead or step.rule is not PRUNE] or steps
    if len(steps) > LONGEST:
        raise VizoptError(
            f"A strip holds at most {LONGEST} steps, and this has {len(steps):,}. Choose some, as in steps=range(3)."
        )
    if len({step.scope for step in steps}) > 1:
        raise VizoptError(
            "A strip is of one graph, and these steps are in several subgraphs. Choose some with `steps`."
        )
    frames = (step_frame(step, style) for step in steps)
    boxes = (box for frame in frames for scene in (frame.old, frame.new) for box in scene.boxes.values())
    names = list(dict.fromkeys(box.ident for box in boxes if box.sort == NODE))
    moments: list[tuple[Snapshot, dict[str, str]]] = []
    arrows: list[str] = []
    for last, step in zip([None, *steps], steps):
        between = step.history.entries[last.position : step.position - 1] if last else ()
        skipped = sum(shows_dead or any(entry.changes.values()) for entry in between)  # pruning only deletes
        if skipped or not last:
            moments.append((step.old, {}))
            arrows += [counted(skipped, "step")] * bool(last)
        moments[-1][1].update(dict.fromkeys([*step.removed, *reworded_by(step)], REMOVED))
        moments.append((step.new, dict.fromkeys([*step.added, *reworded_by(step)], ADDED)))
        arrows.append(step.rule.name)
    scenes = [
        stage(side, Cast(names), states, style, node_values(side, style.values, {*names})) for side, states in moments
    ]
    return scenes, arrows

"""Frames: a graph before and after, in one layout, so that nothing that stayed moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vizopt.engine.history import History, Snapshot
from vizopt.engine.step import Step
from vizopt.errors import VizoptError, suggest
from vizopt.ir.graph import Graph
from vizopt.runs.run import Run
from vizopt.view.content import focus
from vizopt.view.content.labels import op_counts
from vizopt.view.content.overview import Level
from vizopt.view.content.scene import ADDED, CHANGED, REMOVED, Cast, Scene, is_inlined, stage, with_link_states
from vizopt.view.content.values import node_values
from vizopt.view.drawing.layout import MARGIN, LayoutFailed
from vizopt.view.drawing.marks import Drawing, Mark, Text
from vizopt.view.drawing.paint import BODY, ROW, SharedLayout
from vizopt.view.drawing.text import wrap
from vizopt.view.options import Style
from vizopt.view.writers.svg import svg

WHOLE_STEP = 16
"""A step shows its whole graph if that has no more nodes than this, constants aside."""
NOTE_WIDTH = 280
PLAIN = Style()


@dataclass(frozen=True)
class Frame:
    """Two scenes, which are the same one in a picture of a graph. Layout and SVG are made on first use."""

    old: Scene
    new: Scene
    direction: str
    scope: tuple[str, ...] = ()
    crumbs: tuple[str, ...] = ()
    steps: Mapping[str, Sequence[int]] = field(default_factory=dict)
    company: Sequence[Scene] = ()
    """Other scenes to leave room for."""

    @cached_property
    def _plan(self) -> SharedLayout | LayoutFailed:
        try:
            return SharedLayout([*self.company, self.old, self.new], self.direction)
        except LayoutFailed as failure:
            return failure

    @cached_property
    def _size(self) -> tuple[float, float]:
        """Of the boxes, without the notes."""
        plan = self._plan
        w, h = (plan.layout.width, plan.layout.height) if isinstance(plan, SharedLayout) else (0, MARGIN)
        return max(w, NOTE_WIDTH if self._note(self.old) or self._note(self.new) else 0), h

    @property
    def width(self) -> int:
        return round(self._size[0])

    @property
    def height(self) -> int:
        rows = max(len(self._note_lines(scene)) for scene in (self.old, self.new))
        return round(self._size[1] + (rows * ROW + MARGIN if rows else 0))

    def _note(self, scene: Scene) -> str:
        if isinstance(self._plan, LayoutFailed):
            return f"This picture could not be laid out. {self._plan}"
        return scene.note or ("" if scene.boxes else "Nothing is here.")

    def _note_lines(self, scene: Scene) -> list[str]:
        return wrap(self._note(scene), BODY, self._size[0] - 2 * MARGIN)

    def _drawing(self, scene: Scene, paint: Callable[[SharedLayout], list[Mark]]) -> Drawing:
        marks = paint(self._plan) if isinstance(self._plan, SharedLayout) else []
        for row, line in enumerate(self._note_lines(scene), 1):
            marks.append(Text(MARGIN, self._size[1] + row * ROW - 3, line, BODY, "muted"))
        return Drawing(self.width, self.height, marks)

    def drawing(self, scene: Scene) -> Drawing:
        """Of `old` or of `new`."""
        return self._drawing(scene, lambda plan: plan.paint(scene))

    @cached_property
    def before(self) -> str:
        return svg(self.drawing(self.old), None)

    @cached_property
    def after(self) -> str:
        return svg(self.drawing(self.new), None)

    @cached_property
    def overlay(self) -> str:
        noted = self.old if self.old.note else self.new
        return svg(self._drawing(noted, lambda plan: plan.overlay(self.old, self.new)), None)


def step_frame(step: Step, style: Style = PLAIN) -> Frame:
    """A small graph whole, or else the change and its neighbourhood."""
    old, new = step.old, step.new
    states = dict.fromkeys(step.changed, CHANGED) | dict.fromkeys(step.added, ADDED)
    states |= {name: REMOVED for name in step.removed if old.get(name)}
    names = _whole(step) if style.radius is None else None
    if names is None:
        radius = 1 if style.radius is None else style.radius
        names = focus.of_step(step, states, radius, style.highlight)
    else:
        names = list(dict.fromkeys([*names, *(name for name in style.highlight if old.get(name))]))
    before, after = _scenes(old, new, Cast(names), states, style)
    before = replace(before, note=_left_out(old, names, states, (REMOVED,)))
    after = replace(after, note=_left_out(new, names, states, (ADDED, CHANGED)))
    if before.note and not after.note:
        after = replace(after, note="The rest of the graph is unchanged.")
    return Frame(before, after, style.direction, step.scope)


def around_frame(graph: Graph | Snapshot, node: str, style: Style = PLAIN) -> Frame:
    """A node, highlighted, and its neighbourhood."""
    side = graph if isinstance(graph, Snapshot) else History(graph).now
    name = node_named(node, [side])
    style = replace(style, highlight=(name, *style.highlight))
    names = focus.around([side], [name], 2 if style.radius is None else style.radius, style.highlight)
    return Frame(*_scenes(side, side, Cast(names), {}, style), style.direction, side.history.scope)


def compared_around(run: Run, node: str, style: Style) -> Frame:
    """The neighbourhood of a node before and after a whole run."""
    sides = History(run.before).now, History(run.after).now
    name = node_named(node, sides)
    style = replace(style, highlight=(name, *style.highlight))
    names = focus.around(sides, [name], 2 if style.radius is None else style.radius, style.highlight)
    return Frame(*_scenes(*sides, Cast(names), _compare(*sides, names), style), style.direction)


def graph_frame(graph: Graph | Snapshot, style: Style = PLAIN) -> Frame:
    """A small graph whole, or else its overview."""
    if isinstance(graph, Graph):
        return overview_frame(graph, (), style)
    style = replace(style, values=None) if graph.history.scope else style
    return replace(overview_frame(graph.graph(), (), style), scope=graph.history.scope)


def overview_frame(shown: Run | Graph, path: Sequence[str] = (), style: Style = PLAIN) -> Frame:
    """`path` has the keys of the groups to descend into."""
    first, last, steps = (shown.before, shown.after, shown.steps) if isinstance(shown, Run) else (shown, shown, ())
    levels = [Level(first, last, steps, style.detail, first.name, (first.functions, last.functions))]
    for key in path:
        levels.append(levels[-1].open(key))
    level = levels[-1]
    old = History(level.before).now
    new = old if level.after is level.before else History(level.after).now
    style = replace(style, values=None) if level.scope else style
    # A highlighted constant needs a box of its own.
    cast = level.cast
    extra = [name for name in style.highlight if level.anchors.get(name) in cast.names]
    cast = cast._replace(names=list(dict.fromkeys([*cast.names, *extra])))
    before, after = _scenes(old, new, cast, _compare(old, new, cast.names), style)
    level.add_doors(before, is_after=False)
    level.add_doors(after, is_after=True)
    inside = {**level.changes, **{key: door.level.inner_steps for key, door in level.doors.items()}}
    return Frame(before, after, style.direction, level.scope, tuple(each.title for each in levels), inside)


def node_named(name: str, sides: Sequence[Snapshot]) -> str:
    """The node that a user means, who may have given the name of an output."""
    for side in sides:
        if side.get(name):
            return name
        if name in side.shell.outputs:
            return side.shell.outputs[name].node
    known = [known for side in sides for known in side.graph().nodes]
    raise VizoptError(f"{sides[0].shell.name} has no node {name!r}.{suggest(name, known)}")


def _scenes(old: Snapshot, new: Snapshot, cast: Cast, states: Mapping[str, str], style: Style) -> tuple[Scene, Scene]:
    def scene(side: Snapshot, absent: str) -> Scene:
        own = {name: state for name, state in states.items() if state != absent}
        return stage(side, cast, own, style, node_values(side, style.values, set(cast.names)))

    before = scene(old, ADDED)
    return (before, before) if new is old else with_link_states(before, scene(new, REMOVED))


def _whole(step: Step) -> list[str] | None:
    """Every node of a small graph, with its constants if it is very small."""
    if len(step.history.base) > 4 * WHOLE_STEP:
        return None
    nodes = {**step.old.graph().nodes, **step.new.graph().nodes}
    if len(nodes) <= WHOLE_STEP:
        return list(nodes)
    subjects = {step.root, *(ref.node for pair in step.replaced for ref in pair)}
    names = [name for name, node in nodes.items() if name in subjects or not is_inlined(node, step.new)]
    return names if len(names) <= WHOLE_STEP else None


def _compare(old: Snapshot, new: Snapshot, names: Iterable[str]) -> dict[str, str]:
    """The states of these nodes and of what they read, found by name."""
    states = {}
    nodes = [node for name in names for side in (old, new) if (node := side.get(name))]
    for name in {*(node.name for node in nodes), *(ref.node for node in nodes for ref in node.inputs)}:
        was, now = old.get(name), new.get(name)
        if was and (not now or (old.is_live(name) and not new.is_live(name))):
            states[name] = REMOVED
        elif now and not was and new.is_live(name):
            states[name] = ADDED
        elif was and now and was is not now and (repr(was) != repr(now) or was.params != now.params):
            states[name] = CHANGED
    return states


def _left_out(side: Snapshot, shown: Sequence[str], states: Mapping[str, str], wanted: Sequence[str]) -> str:
    seen = set(shown)
    for node in filter(None, map(side.get, shown)):
        seen.update(ref.node for ref in node.inputs if (read := side.get(ref.node)) and is_inlined(read, side))
    sentences = []
    for state in wanted:
        hidden = [found for name in states if states[name] == state and name not in seen and (found := side.get(name))]
        if hidden:
            sentences.append(f"{len(hidden):,} more {state}: {op_counts(hidden, 5)}")
    return "; ".join(sentences)

"""Frames: a graph before and after, in one layout, so that nothing that stayed moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vizopt.engine.caption import Caption
from vizopt.engine.formulas import slice_text, types_at
from vizopt.engine.history import History, Snapshot
from vizopt.engine.step import Step
from vizopt.engine.touched import is_regional, needed_until, reshaped_by, reworded_by
from vizopt.errors import VizoptError, suggest
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.runs.run import Run
from vizopt.view.content import focus
from vizopt.view.content.block_scene import block_scene
from vizopt.view.content.copies import HiddenCopies
from vizopt.view.content.heat import heated
from vizopt.view.content.labels import op_counts
from vizopt.view.content.outline import Outline
from vizopt.view.content.overview import Crumb, Level
from vizopt.view.content.scene import ADDED, CHANGED, GROUP, NODE, REMOVED, SIGNS, Scene, with_link_states
from vizopt.view.content.staging import Cast, is_inlined, stage, tell_apart
from vizopt.view.content.values import node_values
from vizopt.view.drawing.layout import MARGIN, LayoutFailed
from vizopt.view.drawing.marks import Drawing, Group, Mark, Text
from vizopt.view.drawing.paint import BODY, ROW, SharedLayout
from vizopt.view.drawing.text import wrap
from vizopt.view.options import Style
from vizopt.view.writers.svg import svg

WHOLE_STEP = 16
"""A step shows its whole graph if that has no more nodes than this, constants aside."""
NOTE_WIDTH = 280
PANE = 410, 430
"""The room for each side, in pixels, in a laptop's JupyterLab."""
PLAIN = Style()


@dataclass(frozen=True)
class Frame:
    """Two scenes, which are the same one in a picture of a graph. Layout and SVG are made on first use."""

    old: Scene
    new: Scene
    direction: str
    scope: tuple[str, ...] = ()
    crumbs: tuple[Crumb, ...] = ()
    copies: Sequence[Crumb] = ()
    """Those to choose from, of the repeated block that is open."""
    steps: Mapping[str, Sequence[int]] = field(default_factory=dict)
    company: Sequence[Scene] = ()
    """Other scenes to leave room for."""
    subject: Sequence[str] = ()
    """The keys of the boxes and clusters that have to be in view."""
    places: Mapping[str, str] = field(default_factory=dict)
    """For a box that is drawn where another stood, the key of that one."""
    is_tight: bool = False
    is_body: bool = False
    """It shows the body of an op, which has no before and after."""

    @cached_property
    def _plan(self) -> SharedLayout | LayoutFailed:
        try:
            return SharedLayout([*self.company, self.old, self.new], self.direction, self.places, self.is_tight)
        except LayoutFailed as failure:
            return failure

    @cached_property
    def _size(self) -> tuple[float, float]:
        """Of the boxes, without the notes."""
        plan = self._plan
        w, h = (plan.layout.width, plan.layout.height) if isinstance(plan, SharedLayout) else (0, MARGIN)
        return max(w, NOTE_WIDTH if self._note(self.old) or self._note(self.new) else 0), h

    @cached_property
    def focus(self) -> tuple[float, float, float, float] | None:
        """The left, top, right and bottom of its subject."""
        boxes = [self._plan.box(key) for key in self.subject] if isinstance(self._plan, SharedLayout) else []
        if not boxes:
            return None
        left, top = (min(box[axis] for box in boxes) for axis in (0, 1))
        return left - 8, top - 4, max(x + w for x, _, w, _ in boxes) + 4, max(y + h for _, y, _, h in boxes) + 4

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
        return wrap(self._note(scene), BODY, self._size[0] - 2 * MARGIN, most=6)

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
        return svg(self._both, None)

    @property
    def overlaid(self) -> Drawing:
        """The overlay as a page shows it at rest, without what the newer side covers."""
        marks = [mark for mark in self._both.marks if not (isinstance(mark, Group) and "superseded" in mark.css)]
        return self._both._replace(marks=marks)

    @cached_property
    def _both(self) -> Drawing:
        noted = self.old if self.old.note else self.new
        return self._drawing(noted, lambda plan: plan.overlay(self.old, self.new))


def step_frame(step: Step, style: Style = PLAIN) -> Frame:
    """A small graph whole, or else the change and its neighbourhood, as briefly as it takes to fit a pane."""
    states = dict.fromkeys(step.changed, CHANGED) | dict.fromkeys(step.added, ADDED)
    states |= {name: REMOVED for name in step.removed if step.old.get(name)}
    letters, lettered = Caption.of(step).letters, Caption.of(step).labels
    if style.radius is None and (names := _whole(step)) is not None:
        names = list(dict.fromkeys([*names, *(name for name in style.highlight if step.old.get(name))]))
        scenes = _scenes(step.old, step.new, Cast(names, letters=letters), states, style)
        return Frame(*scenes, style.direction, step.scope)
    for name in {*step.removed}.difference(needed_until(step)):
        states.pop(name, None)
    names = focus.of_step(step, states, 1 if style.radius is None else style.radius, [*style.highlight], lettered)
    frames = []
    for is_brief in (False, True) if style == PLAIN else (False,):
        frames.append(frame := _close_up(step, Cast(names, letters=letters, is_brief=is_brief), states, style))
        if frame.width <= PANE[0] and frame.height <= PANE[1]:
            return frame
    if style == PLAIN:
        names = focus.of_step(step, states, 0, (), lettered)
        frames.append(_close_up(step, Cast(names, letters=letters, is_brief=True), states, style))
    return min(frames[1:] or frames, key=_overflow)


def _overflow(frame: Frame) -> tuple[float, float]:
    """By how much its change, and all of it, is larger than a pane."""
    left, top, right, bottom = frame.focus or (0, 0, 0, 0)
    sizes = (right - left, bottom - top), (frame.width, frame.height)
    change, whole = (max(w / PANE[0], h / PANE[1], 1) for w, h in sizes)
    return change, whole


def _close_up(step: Step, cast: Cast, states: Mapping[str, str], style: Style) -> Frame:
    """What the step left dead is gone from the second side, and a replacement stands where the replaced node did."""
    old, new, names, cast = step.old, step.new, cast.names, cast._replace(is_close_up=True)
    is_region = is_regional(step)
    typed = names if is_region else reshaped_by(step)
    cast = cast._replace(reordered=_reordered(old, new, states), typed=typed, reworded=reworded_by(step))
    before = stage(old, cast, states, style, node_values(old, style.values, set(names)))
    alive = cast._replace(gone={name for name in names if states.get(name) == REMOVED})
    after = stage(new, alive, states, style, node_values(new, style.values, set(names)))
    if cast.is_brief:
        tell_apart((before, after), (old, new))
    before, after = with_link_states(focus.bridged(before, old, after), focus.bridged(after, new, before))
    before = replace(before, note=_left_out(old, names, states, (REMOVED,)))
    after = replace(after, note=_left_out(new, names, states, (ADDED, CHANGED)))
    if before.note and not after.note:
        after = replace(after, note="The rest of the graph is unchanged.")
    if style.heat is not None:
        before, after = heated((before, after), (old.graph(), new.graph()), style.heat)
    places = {} if is_region else focus.places(step, before, after)
    subject = [key for scene in (before, after) for key, box in scene.boxes.items() if box.state in SIGNS]
    return Frame(before, after, style.direction, step.scope, subject=subject, places=places, is_tight=cast.is_brief)


def around_frame(graph: Graph | Snapshot, node: str, style: Style = PLAIN) -> Frame:
    """A node, highlighted, and its neighbourhood."""
    side = graph if isinstance(graph, Snapshot) else History(graph).now
    name = node_named(node, [side])
    style = replace(style, highlight=(name, *style.highlight))
    names = focus.around([side], [name], 2 if style.radius is None else style.radius, style.highlight)
    scenes = _scenes(side, side, Cast(names), {}, style)
    return Frame(*scenes, style.direction, side.history.scope, subject=[f"node {name}"])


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
    """`path` has the keys or the names of the blocks to open in place. The style's `block` is drawn alone."""
    first, last, steps = (shown.before, shown.after, shown.steps) if isinstance(shown, Run) else (shown, shown, ())
    level = Level(first, last, steps, style, (first.functions, last.functions), (Crumb("", first.name),))
    for key in path:
        level = level.open(key)
    if style.block is not None:
        level = level.open(style.block)
        level = replace(level, is_alone=bool(level.opened))
    old = History(level.before).now
    new = old if level.after is level.before else History(level.after).now
    if (names := level.names) is None:
        before, after = _block_scenes(level, old, new)
    else:
        before, after = _scenes(old, new, Cast(names), _compare(old, new, names), level.style)
    level.add_doors(before, is_after=False)
    level.add_doors(after, is_after=True)
    opened = [key for key, cluster in before.clusters.items() if cluster.ident == level.opened]
    subject = opened or [key for key, cluster in before.clusters.items() if cluster.is_repeated][:1]
    way = level.scope, level.crumbs, level.copies, level.changes
    return Frame(before, after, style.direction, *way, subject=subject, is_tight=names is None, is_body=level.is_body)


def _block_scenes(level: Level, old: Snapshot, new: Snapshot) -> tuple[Scene, Scene]:
    """Each side has its own blocks. They are matched by their keys, and single ops by their names."""
    first, last = level.outlines
    states = _compare(old, new, [*first.names, *last.names]) if new is not old else {}
    style, scenes = level.style, []
    for side, outline, absent in ((old, first, ADDED), (new, last, REMOVED))[: 1 + (new is not old)]:
        own = {name: state for name, state in states.items() if state != absent}
        scenes.append(block_scene(outline, side, own, style))
    _mark_unmatched(scenes[0], first, scenes[-1], new, REMOVED)
    _mark_unmatched(scenes[-1], last, scenes[0], old, ADDED)
    if style.heat is None:
        return scenes[0], scenes[-1]
    owners = [HiddenCopies(outline).boxes_by_op() for outline in (first, last)]
    return heated((scenes[0], scenes[-1]), (level.before, level.after), style.heat, owners)


def _mark_unmatched(scene: Scene, outline: Outline, other: Scene, other_side: Snapshot, state: str) -> None:
    """A block that only one side has is just another division of the graph, if the other side has some of its ops."""
    nodes = outline.graph.nodes  # an output's name may have moved to another op
    regrouped = {key for n, key in outline.drawn.items() if (own := other_side.get(n)) and own.op == nodes[n].op}
    for key, box in scene.boxes.items():
        if key not in other.boxes and key not in other.clusters and not box.state and box.sort in (NODE, GROUP):
            scene.boxes[key] = box._replace(state=CHANGED if key in regrouped else state)


def node_named(name: str, sides: Sequence[Snapshot]) -> str:
    """The node that a user means, who may have given the name of a tensor."""
    for side in sides:
        if side.get(name):
            return name
    if ref := next(filter(None, (side.graph().value_named(name) for side in sides)), None):
        return ref.node
    known = [known for side in sides for known in side.graph().nodes]
    raise VizoptError(f"{sides[0].shell.name} has no node {name!r}.{suggest(name, known)}")


def _scenes(old: Snapshot, new: Snapshot, cast: Cast, states: Mapping[str, str], style: Style) -> tuple[Scene, Scene]:
    cast = cast._replace(reordered=_reordered(old, new, states))

    def scene(side: Snapshot, absent: str) -> Scene:
        own = {name: state for name, state in states.items() if state != absent}
        return stage(side, cast, own, style, node_values(side, style.values, set(cast.names)))

    before = scene(old, ADDED)
    scenes = (before, before) if new is old else with_link_states(before, scene(new, REMOVED))
    return scenes if style.heat is None else heated(scenes, (old.graph(), new.graph()), style.heat)


def _reordered(old: Snapshot, new: Snapshot, states: Mapping[str, str]) -> set[str]:
    """The nodes that go or come, where one of the other side has the same kind and operands in another order."""
    olds, news = ([node for node in map(side.get, states) if node and node.kind.commutative] for side in (old, new))
    before = {(node.kind, *sorted(node.args)): node for node in olds if states[node.name] != ADDED}
    pairs = ((before.get((node.kind, *sorted(node.args))), node) for node in news if states[node.name] != REMOVED)
    return {node.name for was, now in pairs if was and was.args != now.args for node in (was, now)}


def _whole(step: Step) -> list[str] | None:
    """Every node of a small graph, with its constants if it is very small."""
    if len(step.history.base) > 4 * WHOLE_STEP:
        return None
    nodes = {**step.old.graph().nodes, **step.new.graph().nodes}
    subjects = {step.root, *(ref.node for pair in step.replaced for ref in pair)}
    if len(nodes) <= WHOLE_STEP:
        told = _slice_bounds(nodes.values(), step) - subjects
        return [name for name in nodes if name not in told or not is_inlined(nodes[name], step.new)]
    names = [name for name, node in nodes.items() if name in subjects or not is_inlined(node, step.new)]
    return names if len(names) <= WHOLE_STEP else None


def _slice_bounds(nodes: Iterable[Node], step: Step) -> set[str]:
    """The nodes that are only read as the bounds of slices, whose captions show them."""
    bounds, others = set[str](), set[str]()
    for node in nodes:
        is_slice = any(side.get(node.name) and slice_text(node, types_at(side)) for side in (step.old, step.new))
        for index, (name, _) in enumerate(node.edges):
            (bounds if is_slice and index else others).add(name)
    return bounds - others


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

"""Which part of a large graph to show. The cost does not depend on the size of the graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

from vizopt.engine.history import Snapshot
from vizopt.engine.step import Step
from vizopt.engine.touched import is_regional
from vizopt.errors import counted
from vizopt.ir.node import CONTROL, Node
from vizopt.view.content.scene import ADDED, CHANGED, NODE, REMOVED, STUB, Box, Ends, Link, Scene
from vizopt.view.content.staging import is_inlined
from vizopt.view.content.stubs import ABOVE, BELOW, stub_box

WHOLE_CHANGE = 14
"""A change of more nodes is shown by a sample."""
WHOLE_FORMULA = 22
"""The same where new ops take the place of one formula, of which a sample would say little."""
SAMPLE, TRIED_PIECES = 7, 12
FAN = 3
"""Neighbours of one node in one direction. The others become a stub."""
MOST_NODES = 150
LONGEST_GAP = 60
"""So many nodes are searched for a way from one shown node to another."""

Sides = Sequence[Snapshot]


def around(sides: Sides, centre: Sequence[str], radius: int, wanted: Collection[str] = ()) -> list[str]:
    """The centre and what is within `radius` edges of it. Where not all fit, `wanted` ones come first."""
    shown, rim = dict.fromkeys(centre), list(centre)
    room = min(MOST_NODES, len(centre) + 10 * radius)
    for _ in range(min(radius, MOST_NODES)):
        reached = []
        for name in rim:
            for names in _neighbours(sides, name):
                for neighbour in _few(sorted(names, key=lambda name: name not in wanted), shown):
                    if len(shown) < room:
                        shown[neighbour] = None
                        reached.append(neighbour)
        rim = reached
    return list(shown)


def of_step(
    step: Step, states: Mapping[str, str], radius: int, highlight: Iterable[str], lettered: Iterable[str]
) -> list[str]:
    """The change and its neighbourhood."""
    sides = (step.old, step.new)
    if is_regional(step):
        return list(
            dict.fromkeys([*_of_region(step, states, radius), *(name for name in highlight if _version(sides, name))])
        )
    pairs = step.replaced[:FAN]
    subjects = [step.root, *(ref.node for pair in pairs for ref in pair)]
    subjects = [name for name in dict.fromkeys(subjects) if _version(sides, name)]
    made = [name for name, state in states.items() if state != CHANGED and not _is_inlined(sides, name)]
    core = list(dict.fromkeys([*subjects, *made])) or list(states)[:FAN]
    if is_sampled := len(core) > (WHOLE_FORMULA if len(step.replaced) == 1 and step.added else WHOLE_CHANGE):
        core = list(dict.fromkeys([*subjects[:1], *_sample(sides, core)]))
    changed = [name for name, state in states.items() if state == CHANGED]
    rewired = [name for name in changed[:MOST_NODES] for name in _rewired(step, name)]
    # What a replacement reads is context already, and needs none of its own.
    centre = [name for name in core if name in states or name == step.root]
    shown = dict.fromkeys([*around(sides, centre, radius, {*changed, *rewired}), *core])
    shown.update(dict.fromkeys(_few(changed, shown)))
    # Where a node was rewired to is the point of the change, and must not hide behind a stub.
    sources = [name for user in changed[:FAN] if user in shown for name in sorted(_rewired(step, user))]
    if not (is_sampled and len(sources) > 2 * WHOLE_CHANGE):  # or they would stand apart from what they replace
        shown.update(dict.fromkeys(_few([name for name in sources if not _is_inlined(sides, name)], shown)))
    shown.update(dict.fromkeys(n for n in lettered if not is_sampled and not _is_inlined(sides, n)))
    return list({**shown, **{name: None for name in highlight if _version(sides, name)}})


def _of_region(step: Step, states: Mapping[str, str], radius: int) -> list[str]:
    """Where it begins, the nearest ops that it removed with their neighbours, and single ops between those."""
    sides = (step.old, step.new)
    gone = [name for name in around([step.old], [step.root], SAMPLE) if states.get(name) == REMOVED]
    shown = [
        step.root,
        *_neighbours(sides, step.root)[0],
        *around(sides, gone[: 1 + radius] or [step.root], radius or 1),
    ]
    below = [user for name in shown for user in _neighbours(sides, name)[1][:FAN]]
    return list(dict.fromkeys([*shown, *(name for name in below if {*_neighbours(sides, name)[1]} & {*shown})]))


def bridged(scene: Scene, side: Snapshot, other: Scene) -> Scene:
    """Where hidden nodes lead from one piece of the picture to another, one stub stands for the way between them.

    Ways from the changed nodes go first, since they tell how the two places of a change are related.
    """
    boxes, links = dict(scene.boxes), dict(scene.links)
    sources = [key for key, box in boxes.items() if box.sort == NODE and f"{BELOW} {key}" in boxes]
    for source in sorted(sources, key=lambda key: not boxes[key].state):
        apart = {key for key in boxes if f"{ABOVE} {key}" in boxes} - _piece(source, [*links, *other.links])
        if way := _way_down(side, boxes[source].ident, {boxes[key].ident for key in apart}, boxes):
            target, gap = f"node {way[-1]}", f"gap {source}"
            for where, key in ((BELOW, source), (ABOVE, target)):
                stub, near = f"{where} {key}", _neighbours([side], boxes[key].ident)[where == BELOW]
                if hidden := [name for name in near if name not in way and f"node {name}" not in boxes]:
                    boxes[stub] = stub_box(where, boxes[key], hidden, side)
                    links |= {ends: Link() for ends in links if stub in ends[:2]}
                else:
                    del boxes[stub]
                    links = {ends: link for ends, link in links.items() if stub not in ends[:2]}
            title = f"through {counted(len(way) - 1, 'op')}"
            boxes[gap] = Box(STUB, boxes[source].ident, title, tooltip="\n".join(way[:-1]))
            links |= {Ends(source, gap): Link(), Ends(gap, target): Link()}
    return Scene(boxes, links, scene.note)


def _piece(key: str, links: Collection[Ends]) -> set[str]:
    piece = {key}
    while more := {end for ends in links if not piece.isdisjoint(ends[:2]) for end in ends[:2]} - piece:
        piece |= more
    return piece


def _way_down(side: Snapshot, start: str, targets: Collection[str], shown: Collection[str]) -> list[str]:
    """The hidden nodes on the shortest way to one of the targets, and that target."""
    ways: dict[str, list[str]] = {start: []}
    queue = [start] if targets else []
    for name in queue:
        for user in (user.name for user in side.users(name)[:LONGEST_GAP] if side.is_live(user.name)):
            if user in targets and name != start:
                return [*ways[name], user]
            if user not in ways and f"node {user}" not in shown and len(queue) < LONGEST_GAP:
                ways[user] = [*ways[name], user]
                queue.append(user)
    return []


def places(step: Step, before: Scene, after: Scene) -> dict[str, str]:
    """For each new node that replaces another, and for the new nodes above it, the removed box whose place it takes."""
    found: dict[str, str] = {}
    pairs = [(f"node {new.node}", f"node {old.node}") for old, new in step.replaced[:FAN]]
    by_op = {(box.title, box.state): key for scene in (before, after) for key, box in reversed(scene.boxes.items())}
    alike = [(key, by_op.get((op, REMOVED), "")) for (op, state), key in by_op.items() if state == ADDED]
    for new, old in pairs if any(new in after.boxes and after.boxes[new].state == ADDED for new, _ in pairs) else alike:
        is_free = new not in found and old not in found.values() and new in after.boxes and old in before.boxes
        if is_free and (after.boxes[new].state, before.boxes[old].state) == (ADDED, REMOVED):
            found[new] = old
            above = [[e.source for e in scene.links if e.target == key] for scene, key in ((after, new), (before, old))]
            news = [key for key in above[0] if after.boxes[key].state == ADDED]
            pairs += zip(news, (key for key in above[1] if before.boxes[key].state == REMOVED))
    stubs = {f"{word} {new}": f"{word} {old}" for new, old in found.items() for word in (ABOVE, BELOW)}
    return found | {new: old for new, old in stubs.items() if old in before.boxes and old not in after.boxes}


def _few(names: Sequence[str], shown: Collection[str]) -> list[str]:
    """Those to add, so that about FAN of `names` are shown."""
    new = [name for name in names if name not in shown]
    return new[: max(0, FAN - (len(names) - len(new)))]


def _sample(sides: Sides, names: Sequence[str]) -> list[str]:
    """A connected piece, which says more than scattered nodes: the first if it is large, or the largest seen."""
    among = set(names)

    def piece_at(start: str) -> list[str]:
        piece = [start]
        for name in piece:
            for near in _neighbours(sides, name, among):
                piece += [other for other in near if other in among and other not in piece][:FAN]
            if len(piece) >= SAMPLE:
                break
        return piece[:SAMPLE]

    return max(map(piece_at, names[:: max(1, len(names) // TRIED_PIECES)]), key=len)


def _rewired(step: Step, name: str) -> set[str]:
    old, new = step.old.get(name), step.new.get(name)
    return {ref.node for ref in {*old.edges} ^ {*new.edges}} if old and new else set()


def _neighbours(sides: Sides, name: str, also: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """Producers, data before control, and the users that are live or in `also`."""
    nodes = [node for side in sides if (node := side.get(name))]
    refs = sorted(chain.from_iterable(node.edges for node in nodes), key=lambda ref: ref.port == CONTROL)
    producers = [ref.node for ref in refs if ref.port == CONTROL or not _is_inlined(sides, ref.node)]
    users = [user.name for side in sides for user in side.users(name) if user.name in also or side.is_live(user.name)]
    return list(dict.fromkeys(producers)), list(dict.fromkeys(users))


def _version(sides: Sides, name: str) -> Node | None:
    return next(filter(None, (side.get(name) for side in sides)), None)


def _is_inlined(sides: Sides, name: str) -> bool:
    return all(is_inlined(node, side) for side in sides if (node := side.get(name)))

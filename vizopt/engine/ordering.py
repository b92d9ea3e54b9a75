"""Keeps what ran before a node running before it, when the node is rewritten."""

from collections.abc import Collection, Iterable, Mapping

from vizopt.engine.workspace import FLOW, Workspace
from vizopt.errors import Decline
from vizopt.ir.node import Node, Ref
from vizopt.ops import Const, Switch

REACH = 8
"""How far up a dropped operand is searched for control edges. Past that, one waits for the operand itself."""


def inherited(workspace: Workspace, site: Node, leaves: Collection[Ref]) -> tuple[str, ...]:
    """The control inputs that the replacement of `site` needs, given that it still reads `leaves`.

    They are those of the nodes that it bypasses, and the side effects that it no longer reads.
    """
    upstream = workspace.upstream
    if site.name not in upstream:
        return ()
    found = dict.fromkeys(site.controls)
    seen = set(leaves)
    queue = [(ref, 0) for ref in site.inputs]
    for ref, distance in queue:
        if ref in seen or ref.node not in upstream:
            continue
        seen.add(ref)
        node = workspace.nodes[ref.node]
        if node.kind is Switch:
            raise Decline(f"the result would no longer be tied to its branch of {node.name}")
        if node.kind.has_effects or distance == REACH:
            found[node.name] = None
        else:
            found.update(dict.fromkeys(node.controls))
            queue += [(above, distance + 1) for above in node.inputs]
    return tuple(found)


def placed(
    workspace: Workspace,
    site: Node,
    new: Mapping[str, Node],
    leaves: Iterable[Ref],
    controls: tuple[str, ...],
    results: Iterable[Ref],
) -> dict[str, Node]:
    """The new nodes, with the inherited control inputs on the first of them to run.

    Inside a v1 loop a constant must also wait for something in the loop, or it would lie outside it.
    """
    constants = {name for name, node in new.items() if node.kind is Const} - {name for name, _ in results}
    anchor: tuple[str, ...] = ()
    if constants and workspace.upstream.get(site.name) == FLOW:
        inside = [name for name in (*controls, *(ref.node for ref in leaves)) if workspace.upstream.get(name) == FLOW]
        anchor = tuple(name for name in inside if workspace.nodes[name].kind is not Switch)[:1]
        if not anchor:
            raise Decline("a new constant could not be tied to this branch or loop")

    def waits(node: Node) -> tuple[str, ...]:
        if node.name in constants:
            return anchor
        return () if any(name in new and name not in constants for name, _ in node.inputs) else controls

    return {
        name: node._replace(controls=tuple(dict.fromkeys((*node.controls, *waits(node))))) for name, node in new.items()
    }

"""Does every side effect still come before all that it came before?"""

from __future__ import annotations

from vizopt import ops
from vizopt.engine.history import History
from vizopt.engine.step import Step
from vizopt.ir.node import CONTROL, Node, Ref
from vizopt.ir.order import topological


class Ordering:
    """For each node of one graph, the side effects and branches that it waits for: a bit for each."""

    def __init__(self, history: History) -> None:
        self._bits: dict[Ref, int] = {}
        self._waits: dict[str, int] = {}
        self._nodes = dict(history.base.nodes)
        self._matters = history.base.dialect.has_control_edges
        for node in history.base if self._matters else ():
            self._note(node)

    def _through(self, ref: Ref) -> int:
        """What a reader of `ref` waits for."""
        node, waits = self._nodes[ref.node], self._waits.get(ref.node, 0)
        if not node.kind.has_effects:
            return waits
        causes = [Ref(ref.node, CONTROL), *([ref] if node.kind is ops.Switch else [])]
        for cause in causes:
            waits |= 1 << self._bits.setdefault(cause, len(self._bits))
        return waits

    def _note(self, node: Node) -> None:
        self._waits[node.name] = 0
        for ref in node.edges:
            self._waits[node.name] |= self._through(ref)

    def lost(self, step: Step) -> tuple[str, str] | None:
        """Moves past a step. Gives a node that no longer waits for something, and that something."""
        if not self._matters:
            return None
        changed = {name: node for name, node in step.entry.changes.items() if node}
        before = {name: self._waits[name] for name in changed if name in self._waits}
        gone = [self._nodes[name] for name in (*step.entry.died, *before) if name in self._nodes]
        self._nodes.update(changed)
        if not self._bits and not any(node.kind.has_effects for node in changed.values()):
            self._waits.update(dict.fromkeys(changed, 0))
            return None
        among = {
            name: node._replace(inputs=(), controls=tuple(ref.node for ref in node.edges if ref.node in changed))
            for name, node in changed.items()
        }
        for node in topological(among)[0]:
            self._note(changed[node.name])
        dissolved = [
            node
            for node in gone
            if node.kind.has_effects and (node.name not in changed or changed[node.name].kind is not node.kind)
        ]
        if any(node.kind.is_flow for node in dissolved):
            return None  # a branch that is never taken goes, with its side effects
        inlined = {node.name for node in dissolved if node.kind in (ops.If, ops.Call)}
        for name, waits in before.items():
            missing = waits & ~self._waits[name] if step.new.is_live(name) else 0
            for cause, bit in self._bits.items() if missing else ():
                if missing >> bit & 1 and cause.node not in inlined and step.old.is_live(cause.node):
                    return name, cause.node
        return None

"""Caps what a whole run adds to a model. Steps that each add a little can add up to megabytes."""

from collections.abc import Iterable

from vizopt.engine.plan import Plan
from vizopt.engine.proposal import require
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.limits import RUN_GROWTH_BYTES
from vizopt.ops import Const

NODE_BYTES = 128
"""About what a node takes in a file. A step that adds no more in constants is always allowed."""


class Growth:
    """The bytes of constants that a run has added so far, less those that it has made dead."""

    def __init__(self, model: Graph) -> None:
        self.dialect = model.dialect
        self.limit = RUN_GROWTH_BYTES + self._stored(model.walk()) // 100
        self.added = 0
        self._inlined: set[tuple[str, ...]] = set()

    def require_room(self, plan: Plan) -> None:
        added = self._brought(plan)
        if added > NODE_BYTES and self.added + added > self.limit:  # only now is it worth asking what would die
            added -= self._stored(plan.doomed())
            fits = added <= NODE_BYTES or self.added + added <= self.limit
            require(fits, f"it would add {added:,} bytes, and a whole run may add only {self.limit:,} to this model")

    def before_commit(self, plan: Plan) -> None:
        self.added += self._brought(plan)
        if plan.root.calls:
            self._inlined.add(plan.root.calls)

    def after_commit(self, died: Iterable[Node]) -> None:
        self.added -= self._stored(died)

    def _brought(self, plan: Plan) -> int:
        """Constants that come out of a subgraph are only moved, and so are those of a function's first copy."""
        root, old, added = plan.root, plan.workspace.nodes, 0
        if not plan.makes_nodes or root.bodies or (root.calls and root.calls not in self._inlined):
            return 0
        for name, node in plan.changes.items():
            if node and node.kind is Const:
                added += self._stored([node]) - (self._stored([old[name]]) if name in old else 0)
        return added

    def _stored(self, nodes: Iterable[Node]) -> int:
        total = 0
        for node in nodes:
            if node.kind is Const:
                total += self.dialect.stored_bytes(node.params["tensor"])
        return total

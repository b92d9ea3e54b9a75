"""Tells the ops that work on a model's data from those that only help them."""

from __future__ import annotations

from enum import IntEnum

from vizopt import ops
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref

MOST_NEEDS = 8
"""A helper that depends on more ops of the main path than this counts as one of them."""


class Role(IntEnum):
    """What a value depends on."""

    WEIGHTS = 0
    """Constants alone."""
    SIZES = 1
    """The shapes of tensors, and not their elements."""
    INDICES = 2
    """Inputs that hold no floats, such as a mask or token numbers, before any weights have been applied."""
    DATA = 3


class Roles:
    """The ops of a graph, divided into those of the main path and their helpers."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.outputs = graph, graph.roots
        self.position = {name: index for index, name in enumerate(graph.nodes)}
        self.producers: dict[str, list[str]] = {}
        """Without the back edges of loops, and what a constant waits for."""
        self.readers: dict[str, list[str]] = {name: [] for name in graph.nodes}
        self.role: dict[str, Role] = {}
        for node in graph:
            earlier = [name for name, _ in node.edges if name in self.role and not node.kind.is_source]
            self.producers[node.name] = earlier = list(dict.fromkeys(earlier))
            for name in earlier:
                self.readers[name].append(node.name)
            self.role[node.name] = self._role_of(node)
        self.ops = [node.name for node in graph if not node.kind.is_source]
        self.top = max((self.role[name] for name in self.ops), default=Role.DATA)
        """The role of the main path, which in a graph without floats is a lesser one."""
        for name in reversed(self.ops if self.top == Role.DATA else ()):
            if self.role[name] == Role.DATA and self.readers[name] and not self._is_read(name):
                self.role[name] = Role.SIZES  # it is only measured
        self.main: dict[str, None] = {}
        self.needs: dict[str, set[str]] = {}
        """The nearest ops of the main path that an op depends on, directly or through helpers."""
        for name in self.ops:
            needs = self.needs[name] = set()
            for producer in self.producers[name]:
                needs.update([producer] if producer in self.main else self.needs.get(producer, ()))
            if self.role[name] == self.top or not self.readers[name] or len(needs) > MOST_NEEDS:
                self.main[name] = None

    def _role_of(self, node: Node) -> Role:
        if node.kind.is_source:
            dtype = node.types[0].dtype if node.types else None
            is_index = dtype in dtypes.INTEGERS or dtype == "bool"
            return Role.WEIGHTS if node.kind is ops.Const else Role.INDICES if is_index else Role.DATA
        role, measured = Role.WEIGHTS, [node.operands[index] for index in node.kind.typed_operands]
        for index, (name, _) in enumerate(node.inputs):
            own = self.role.get(name, Role.WEIGHTS)
            role = max(role, min(own, Role.SIZES) if index in measured else own)
        return Role.DATA if role == Role.INDICES and not node.kind.elementwise and self.weights_of(node) else role

    def _is_read(self, name: str) -> bool:
        return name in self.outputs or any(self.role[reader] == Role.DATA for reader in self.readers[name])

    def weights_of(self, node: Node) -> Ref | None:
        """The operand that is a matrix or a filter of its own."""
        for ref in node.inputs:
            type = self.graph.type_of(ref)
            is_matrix = sum(size != 1 for size in type.shape or ()) > 1 or (node.kind.linear and (type.rank or 0) > 3)
            if is_matrix and self.role.get(ref.node) == Role.WEIGHTS and type.dtype not in ("bool", "int32", "int64"):
                return ref
        return None

    def is_only_awaited(self, name: str) -> bool:
        """Is it a helper whose value nothing reads? Freezing leaves such ops where variables were read."""
        readers = (self.graph.nodes[reader] for reader in self.readers[name])
        return name not in self.main and all(name in reader.controls for reader in readers)

    def is_plumbing(self, name: str) -> bool:
        """Is it a helper that only prepares weights, or computes a few sizes?"""
        role, types = self.role[name], self.graph.nodes[name].types
        is_small = role == Role.SIZES and all(type.is_small or type.rank == 0 for type in types)
        return name not in self.main and (role == Role.WEIGHTS or is_small)

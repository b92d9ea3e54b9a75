"""The symbols in a cost: naming the sizes that depend on the data, and putting numbers in their place."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from itertools import combinations
from typing import Any

from vizopt import ops
from vizopt.ir import dims
from vizopt.ir.dims import Dim, Poly
from vizopt.ir.graph import Graph
from vizopt.ir.types import Type

LARGE = 4096


def data_sizes(graph: Graph) -> dict[str, Poly]:
    """A name for each unknown size that depends on the values of the inputs, such as the length of a NonZero.

    Any other unknown size follows from sizes that inference has lost, so a name would only hide that.
    """
    named: dict[str, Poly] = {}
    fed = set()

    def is_named(type: Type) -> bool:
        return type.shape is not None and all(dims.unknowns_in(size) <= named.keys() for size in type.shape)

    for node in graph:
        measured = [node.operands[i] for i in node.kind.typed_operands]
        if node.kind is ops.Input or any(ref.node in fed for i, ref in enumerate(node.inputs) if i not in measured):
            fed.add(node.name)
        for port, type in enumerate(node.types if node.name in fed and node.kind.is_pure else ()):
            for axis, size in enumerate(type.shape or ()):
                is_new = isinstance(size, Poly) and size == dims.unknown(f"{node.name}:{port}[{axis}]")
                if is_new and all(is_named(graph.type_of(ref)) for ref in node.args):
                    named[str(size)] = dims.symbol(f"{node.name}{f':{port}' if port else ''}[{axis}]")
    return named


def whole_name(name: str, symbols: Sequence[str], given: Container[str]) -> str:
    """Pictures shorten "batch_size" to "batch", so the start of a size's name will do if only one has it."""
    longer = [each for each in symbols if each.startswith(f"{name}_") and name not in symbols]
    return longer[0] if len(longer) == 1 and longer[0] not in given else name


def trial_sizes(names: Sequence[str]) -> list[dict[str, int]]:
    """Sizes that bring out different terms of a formula: all large, none, and one or two of the first few."""
    chosen = dict.fromkeys([tuple(names), (), *combinations(names[:16], 1), *combinations(names[:6], 2)])
    return [{name: LARGE if name in large else 1 for name in names} for large in chosen]


def evaluated(formula: Dim, sizes: Mapping[str, int]) -> int:
    """`sizes` has all its symbols. Those that are too small, as an image of 1×1, leave a tensor without elements."""
    try:
        number: Any = formula if isinstance(formula, int) else dims.substitute(formula, sizes)
    except ZeroDivisionError:
        return 0
    return max(number, 0)

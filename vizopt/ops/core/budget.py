"""One budget for any evaluation. A file of a few hundred bytes can ask for any amount of memory and time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

from vizopt.ir.types import Type

if TYPE_CHECKING:
    from vizopt.ops.core.kind import Kind


@dataclass(frozen=True)
class Budget:
    """What one op may cost. Its operands exist already, so work in proportion to them is always allowed."""

    elements: int
    """Of a result, or of an array that the kernel needs on the way."""
    operations: int
    turns: int = 0
    """Of a loop, with those of all the loops inside it."""
    seconds: float = 0
    """For a kernel that is not ours, whose cost cannot be told in advance. Large operands add to it."""

    def allows(self, kind: Kind, operands: Sequence[Type], results: Sequence[Type], params: Mapping[str, Any]) -> bool:
        """For operands whose values are known."""
        held = max([type.value.size for type in operands if type.value and not type.value.is_splat], default=0)
        needed = [sum(map(elements_of, results))]
        if kind.count_scratch:
            needed.append(kind.count_scratch(results[0], *operands, **params))
        if max(needed) > max(self.elements, held):
            return False
        flops = kind.count_flops(results[0], *operands, **params) if kind.count_flops and results[0].is_static else 0
        return (flops or 0) <= max(self.operations, 2 * held**1.5)  # as for a product of two square matrices


def elements_of(type: Type) -> int:
    """An empty axis counts as 1, since a kernel may still index the others. So does one of unknown size."""
    return prod([size or 1 for size in type.shape or () if isinstance(size, int)])


INFERENCE = Budget(elements=2**12, operations=2**16)
FOLDING = Budget(elements=2**20, operations=2**30)
SAMPLING = Budget(elements=2**28, operations=2**36, turns=1000, seconds=1)
"""For checks, and for the values on a picture. They often run on made-up inputs, on which a loop may never end."""
EVALUATION = Budget(elements=2**32, operations=2**44, turns=1_000_000, seconds=600)
"""For `graph.evaluate`."""

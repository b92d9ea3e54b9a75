"""A size of a value, as a term."""

from vizopt import ops
from vizopt.engine.value import Value
from vizopt.ir.dims import Dim
from vizopt.ops.core.term import Term, constant


def size_of(value: Value, axis: int) -> Term:
    """A vector of one element. It is read from an input where one has that size, so that all layers share it.

    Otherwise it is read from a value that is shared already, since one more reader would hold other rules up.
    """
    size = (value.shape or ())[axis]
    if isinstance(size, int):
        return constant([size], "int64")
    if owner := value.input_with(size) or _shared_above(value, size):
        value, axis = owner, (owner.shape or ()).index(size)
    return ops.Shape(value, start=axis, end=axis + 1)


def _shared_above(value: Value, size: Dim) -> Value | None:
    above: Value | None = value
    while above and not above.is_shared:
        above = next((arg for arg in above.args if size in (arg.shape or ())), None) if above.kind.is_pure else None
    return above

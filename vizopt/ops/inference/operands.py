"""What shape functions ask of their operands. Whatever is unknown passes."""

from collections.abc import Iterable, Sequence

from vizopt.errors import ShapeError
from vizopt.ir import dims, dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.types import Shape, Type, shape_text
from vizopt.limits import MAX_CONTENTS


def shared_dtype(operands: Sequence[Type]) -> str | None:
    """The one dtype of one or more tensors."""
    if not operands:
        raise ShapeError("it needs at least one operand")
    dtype = None
    for operand in operands:
        if dtype is None:
            dtype = operand.dtype
        elif operand.dtype != dtype and operand.dtype is not None:
            raise ShapeError(f"the operands are {dtype} and {operand.dtype}; convert one with `.astype`")
    if dtype == "sequence":
        raise ShapeError("it takes tensors, not sequences")
    return dtype


def shared_dim(sizes: Iterable[Dim | None]) -> Dim | None:
    """The most telling of sizes that the op needs to be equal: a number, else the simplest formula."""
    known = {size for size in sizes if size is not None}
    if len(known) <= 1:
        return known.pop() if known else None
    ranked = sorted(known, key=lambda d: (not isinstance(d, int), len(dims.unknowns_in(d)), len(str(d)), str(d)))
    for other in ranked[1:]:
        if dims.differ(ranked[0], other):
            raise ShapeError(f"the sizes {ranked[0]} and {other} must be equal")
    return ranked[0]


def shared_shape(shapes: Iterable[Shape | None]) -> Shape | None:
    """The one shape of operands that the op does not broadcast."""
    known = list(dict.fromkeys(shape for shape in shapes if shape is not None))
    if len(known) <= 1:
        return known[0] if known else None
    try:
        return tuple(map(shared_dim, zip(*known, strict=True)))
    except ValueError:
        raise ShapeError(f"the shapes {' and '.join(map(shape_text, known))} must be equal") from None


def axis_in(axis: int, rank: int | None) -> int:
    """The axis counted from the front, if the rank is known."""
    if not isinstance(axis, int):
        raise ShapeError(f"an axis is an int, but not {axis!r}")
    if rank is None:
        return axis
    if not -rank <= axis < rank:
        raise ShapeError(f"there is no axis {axis} among {rank} axes")
    return axis % rank


def axes_in(axes: int | Sequence[int], rank: int | None) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given."""
    found = tuple([axis_in(axis, rank) for axis in (axes if isinstance(axes, Sequence) else [axes])])
    if len(set(found)) != len(found):
        raise ShapeError(f"the axes {list(found)} name one axis twice")
    return found


def vector(operand: Type, role: str) -> Shape | None:
    """The elements of an operand that lists sizes or indices. None if not even their number is known."""
    if operand.dtype is not None and operand.dtype not in dtypes.INTEGERS:
        raise ShapeError(f"{role} must hold integers, but is {operand}")
    if operand.rank is not None and operand.rank > 1:
        raise ShapeError(f"{role} must be a vector, but is {operand}")
    if operand.is_static and not operand.is_small:
        raise ShapeError(f"{role} has more than {MAX_CONTENTS} elements")
    return operand.elements


def sizes(operand: Type, role: str) -> Shape | None:
    """A `vector` without negative elements."""
    elements = vector(operand, role)
    if any(isinstance(size, int) and size < 0 for size in elements or ()):
        raise ShapeError(f"{role} has a negative size: {shape_text(elements)}")
    return elements


def with_dim(shape: Shape, axis: int, size: Dim | None) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])

"""How shapes broadcast: for inference, for the rules' guards, and as a plan to read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from vizopt.errors import ShapeError
from vizopt.ir import dims
from vizopt.ir.dims import Dim, Poly
from vizopt.ir.types import Shape, as_shape, shape_text
from vizopt.ops.inference.record import Record


def broadcast_shapes(*shapes: Shape | None) -> Shape | None:
    """The shape of an elementwise result, wherever the op succeeds. None if a rank is unknown."""
    result: Shape = ()
    for shape in shapes:
        if shape is None:
            return None
        if not result:
            result = shape
        elif shape and shape != result:
            result = _broadcast_pair(result, shape)
    return result


def stretches(shape: Shape | None, by: Shape | None) -> bool:
    """May broadcasting with `by` change `shape`? True unless that is disproved."""
    if shape is None or by is None:
        return by != ()
    return len(by) > len(shape) or not all(map(_keeps, reversed(shape), reversed(by)))


def _keeps(dim: Dim | None, by: Dim | None) -> bool:
    return by == 1 or (dim is not None and not _clash(dim, by) and broadcast_dims(dim, by) == dim)


def _clash(a: Dim | None, b: Dim | None) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b and a != 1 and b != 1


def _aligned(x: Shape, y: Shape) -> Iterable[tuple[Any, Any]]:
    return zip((1,) * (len(y) - len(x)) + x, (1,) * (len(x) - len(y)) + y)


@lru_cache(maxsize=4096)
def _broadcast_pair(x: Shape, y: Shape) -> Shape:
    result = []
    for axis, (a, b) in enumerate(_aligned(x, y)):
        if _clash(a, b):
            raise ShapeError(
                f"{shape_text(x)} and {shape_text(y)} do not broadcast: "
                f"at axis {axis} the sizes {a} and {b} differ, and neither is 1"
            )
        result.append(broadcast_dims(a, b))
    return tuple(result)


def broadcast_dims(*sizes: Dim | None) -> Any:
    """The size that is not 1, among sizes that are all either that or 1."""
    others = {size for size in sizes if size != 1}
    if len(others) <= 1:
        return others.pop() if others else 1
    if numbers := [size for size in others if isinstance(size, int)]:
        return min(numbers)
    if None in others:
        return None
    kept = sorted({part for size in others for part in _parts(size)}, key=str)
    for size in kept[::-1]:
        if any(other != size and _decides(other, size) for other in kept):
            kept.remove(size)
    if len(kept) == 1:
        return kept[0]
    return dims.derived(f"broadcast({','.join(map(str, kept))})", broadcast_dims, *kept, nonnegative=True)


def _parts(size: Any) -> tuple[Any, ...]:
    atom = dims.as_atom(size)
    return atom.operands if atom is not None and atom.function is broadcast_dims else (size,)


def _decides(a: Poly, b: Poly) -> bool:
    """Is `b` 1 whenever `a` is? Then they broadcast to `a`, as `S` and `min(S, 512)` do."""
    if dims.differ(a, 1):
        return True
    atom = dims.as_atom(b)
    if atom is not None and atom.function is not None and a in atom.operands:
        return _is_one(atom.function, *[1 if operand == a else operand for operand in atom.operands])
    names = dims.symbols_in(a)
    is_product = a == dims.product(map(dims.symbol, names))
    return is_product and _is_one(dims.substitute, b, dict.fromkeys(names, 1))


def _is_one(function: Any, *args: Any) -> bool:
    try:
        return bool(function(*args) == 1)
    except ZeroDivisionError:
        return False


@dataclass(frozen=True, repr=False)
class Broadcast(Record):
    """A plan: view `x` as `x_reshape` and repeat it `x_bcast` times, and so `y`, to get `result_shape`.

    None stands for what depends on a size that is not known.
    """

    output_shape: Shape
    """The shape that numpy gives."""
    result_shape: Shape
    """The shape in which the op is computed. It has as many elements as `output_shape`."""
    x_reshape: Shape
    x_bcast: Shape
    y_reshape: Shape
    y_bcast: Shape
    grad_x_reduce: tuple[int, ...] | None
    """The axes of `output_shape` over which to sum a gradient to get that of `x`."""
    grad_y_reduce: tuple[int, ...] | None


class _Axis(NamedTuple):
    """Per operand, its size and whether it is a 1 that is repeated (None: that depends on the sizes)."""

    size: Dim | None
    operands: tuple[Dim | None, Dim | None]
    repeats: tuple[bool | None, bool | None]


def broadcast(x: Iterable[Any], y: Iterable[Any], fewer_dims: bool = True) -> Broadcast:
    """Plans how two shapes broadcast, as TensorFlow's BCast does. A dimension is an int, a name or None.

    With `fewer_dims`, neighbouring axes that broadcast alike are merged into one.
    Raises ShapeError if the shapes do not fit.
    """
    first, second = as_shape(x), as_shape(y)
    if first is None or second is None:
        raise ShapeError("Broadcasting needs shapes of known rank. Write None for each unknown dimension.")
    if fewer_dims and first == second and None not in first:
        flat = (dims.product(first),)
        return Broadcast(first, flat, flat, (1,), flat, (1,), (), ())
    output = _broadcast_pair(first, second)
    axes = [
        _Axis(size, (a, b), (_repeats(a, b), _repeats(b, a))) for size, (a, b) in zip(output, _aligned(first, second))
    ]
    view = (_merged(axes) if fewer_dims else axes) or [_Axis(1, (1, 1), (True, True))]
    return Broadcast(
        output,
        tuple(axis.size for axis in view),
        *_view(view, 0),
        *_view(view, 1),
        _summed(axes, 0),
        _summed(axes, 1),
    )


def _repeats(dim: Dim | None, other: Dim | None) -> bool | None:
    return True if dim == 1 else False if _keeps(dim, other) else None


def _merged(axes: list[_Axis]) -> list[_Axis]:
    merged = []
    for repeats, group in groupby((axis for axis in axes if axis.size != 1), lambda axis: axis.repeats):
        if None in repeats:
            merged += list(group)
        else:
            size, x, y = map(size_of, zip(*[(axis.size, *axis.operands) for axis in group]))
            merged.append(_Axis(size, (x, y), repeats))
    return merged


def _view(axes: list[_Axis], side: int) -> tuple[Shape, Shape]:
    counts = [{True: axis.size, False: 1, None: None}[axis.repeats[side]] for axis in axes]
    return tuple(axis.operands[side] for axis in axes), tuple(counts)


def _summed(axes: list[_Axis], side: int) -> tuple[int, ...] | None:
    repeats = [axis.repeats[side] for axis in axes]
    return None if None in repeats else tuple(i for i, repeated in enumerate(repeats) if repeated)


def size_of(shape: Shape) -> Dim | None:
    """The product of dimensions, some of which may be None."""
    return 0 if 0 in shape else None if None in shape else dims.product(shape)

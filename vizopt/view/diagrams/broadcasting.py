"""Pictures of how two shapes broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from vizopt.errors import ShapeError
from vizopt.ir.dims import Dim
from vizopt.ir.types import Shape, shape_text
from vizopt.ops.inference.broadcast import Broadcast, broadcast, broadcast_shapes
from vizopt.view.diagrams.cells import Cell, Diagram, Row, above, beside, grid, headed, size_text, table, words
from vizopt.view.drawing.marks import Drawing

OWN, STRETCHED, RESULT, CLASH = "input", "changed", "added", "removed"
"""Tints."""
COLUMN = 72
LONGEST_GRID = 6


def broadcast_figures(x: Shape, y: Shape, fewer_dims: bool) -> list[Diagram]:
    """Shapes that do not fit get a picture too, of the axes at fault."""
    rank = max(len(x), len(y))
    pairs = list(zip(_padded(x, rank), _padded(y, rank)))
    results = [_result(a, b) for a, b in pairs]
    clashes = [axis for axis, cell in enumerate(results) if cell.tint == CLASH]
    rows = [
        Row("axis", [Cell(str(axis), is_faint=True) for axis in range(rank)], 16, 13),
        Row("x", _operand(x, pairs, 0, clashes), 46, 20),
        Row("y", _operand(y, pairs, 1, clashes), 46, 20),
        Row("result", results, 38, 20),
    ]
    if clashes:
        faults = [f"At axis {i} the sizes {pairs[i][0]} and {pairs[i][1]} differ, and neither is 1." for i in clashes]
        title = f"{shape_text(x)} and {shape_text(y)} do not broadcast"
        drawing = headed(title, table(rows, COLUMN), *(words(fault, 16, CLASH) for fault in faults))
        return [Diagram(drawing, f"{title}. {' '.join(faults)}")]
    plan = broadcast(x, y, fewer_dims)
    title = f"{shape_text(x)} and {shape_text(y)} broadcast to {shape_text(plan.output_shape)}"
    if not rank:
        return [Diagram(headed(title, words("Two scalars have no axes to align.")), title), _planned(x, y, fewer_dims)]
    rows += [Row("", [], 2), _gradient("x", plan.grad_x_reduce, rank), _gradient("y", plan.grad_y_reduce, rank)]
    aligned = table(rows, COLUMN)
    note = words(_legend(x, y, plan), 13, "muted", room=max(aligned.width, 400))
    return [Diagram(headed(title, aligned, note), title), _planned(x, y, fewer_dims), *_elements(x, y, plan)]


def merged_axes(x: Shape, y: Shape, fewer_dims: bool) -> list[list[int]]:
    """For each axis of the plan's `result_shape`, the axes of the output that it stands for."""
    each = broadcast(x, y, fewer_dims=False)
    axes = list(range(len(each.output_shape)))
    if len(broadcast(x, y, fewer_dims).result_shape) == 1:
        return [[axis for axis in axes if each.output_shape[axis] != 1] or axes]
    if not fewer_dims:
        return [[axis] for axis in axes]

    def manner(axis: int) -> object:
        sizes, counts = (each.x_reshape[axis], each.y_reshape[axis]), (each.x_bcast[axis], each.y_bcast[axis])
        is_known = all(size == 1 or count == 1 for size, count in zip(sizes, counts))
        return [size == 1 for size in sizes] if is_known else axis

    return [list(group) for _, group in groupby((axis for axis in axes if each.output_shape[axis] != 1), manner)]


def _legend(x: Shape, y: Shape, plan: Broadcast) -> str:
    if x == y and 1 in x and plan.grad_x_reduce == ():
        return "The shapes are equal, so with fewer_dims no gradient is summed, not even over an axis of size 1."
    aligning = "Shapes line up at their last axis. A missing axis (dashed) counts as 1."
    return f"{aligning} A gradient is summed wherever its operand has a 1."


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _result(a: Dim | None, b: Dim | None) -> Cell:
    try:
        (size,) = broadcast_shapes((a,), (b,)) or ()
    except ShapeError:
        return Cell("no fit", CLASH)
    return Cell(size_text(size), RESULT)


def _operand(shape: Shape, pairs: Sequence[tuple[Dim | None, ...]], side: int, clashes: Sequence[int]) -> list[Cell]:
    cells = []
    for axis, pair in enumerate(pairs):
        own, other, is_missing = pair[side], pair[1 - side], axis < len(pairs) - len(shape)
        if axis in clashes:
            cells.append(Cell(size_text(own), CLASH))
        elif own == 1 and other != 1:
            cells.append(Cell("1", STRETCHED, f"stretch to {size_text(other)}", is_missing))
        elif not isinstance(own, int) and other != 1 and (own is None or own != other):
            cells.append(Cell(size_text(own), OWN, "may stretch"))
        else:
            cells.append(Cell(size_text(own), OWN, is_faint=is_missing))
    return cells


def _gradient(name: str, axes: tuple[int, ...] | None, rank: int) -> Row:
    cells = [Cell("sum", STRETCHED) if axis in (axes or ()) else Cell() for axis in range(rank)]
    return Row(f"grad_{name}_reduce", cells, 24, 14, "depends on the sizes" if axes is None else str(list(axes)))


def _planned(x: Shape, y: Shape, fewer_dims: bool) -> Diagram:
    plan, groups = broadcast(x, y, fewer_dims), merged_axes(x, y, fewer_dims)
    rank, count = len(plan.output_shape), len(plan.result_shape)

    def row(name: str, tint: str) -> Row:
        sizes = getattr(plan, name)
        if tint == STRETCHED:
            return Row(name, [Cell(f"×{size_text(n)}", "" if n == 1 else tint, is_faint=n == 1) for n in sizes], 28)
        return Row(name, [Cell(size_text(size), tint) for size in sizes], 28)

    heads = Row("from axes", [Cell(", ".join(map(str, group)), is_faint=True) for group in groups], 16, 13)
    tints = {"x_reshape": OWN, "x_bcast": STRETCHED, "y_reshape": OWN, "y_bcast": STRETCHED, "result_shape": RESULT}
    rows = table([heads, *(row(name, tint) for name, tint in tints.items())], 52)
    title = f"Merged: {rank} axes become {count}" if count < rank else "The plan, axis by axis"
    if count < rank:
        note = "Neighbours that stretch alike are one axis, and an axis that is 1 in both is dropped."
    elif fewer_dims and rank > 1:
        note = "Nothing merges, since no two neighbours are known to stretch alike."
    else:
        note = "Each operand is reshaped, and then repeated."
    return Diagram(headed(title, rows, words(note, 13, "muted", room=max(rows.width, 300))), f"{title}. {plan!r}")


def _elements(x: Shape, y: Shape, plan: Broadcast) -> list[Diagram]:
    """For small matrices: which elements meet."""
    sizes = (*x, *y)
    if len(plan.output_shape) > 2 or not all(isinstance(size, int) and 0 < size <= LONGEST_GRID for size in sizes):
        return []
    height, breadth = _padded(plan.output_shape, 2)

    def stretched(shape: Shape, labels: Sequence[str]) -> list[list[Cell]]:
        rows, columns = _padded(shape, 2)
        return [
            [
                Cell(labels[i % rows * columns + j % columns], STRETCHED if is_copy else OWN, is_faint=is_copy)
                for j in range(breadth)
                for is_copy in [i >= rows or j >= columns]
            ]
            for i in range(height)
        ]

    def named(name: str, cells: list[list[Cell]]) -> Drawing:
        return above(words(name), grid(cells, 34), gap=2)

    first = stretched(x, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJ")
    second = stretched(y, [str(number) for number in range(1, LONGEST_GRID**2 + 1)])
    met = [[Cell(a.text + b.text, RESULT) for a, b in zip(*lines)] for lines in zip(first, second)]
    title = "Element by element, with copies dashed"
    return [Diagram(headed(title, beside(named("x", first), named("y", second), named("result", met))), title)]

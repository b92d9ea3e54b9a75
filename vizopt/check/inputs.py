"""Inputs to check with: the user's, or seeded ones that suit the graph."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from math import inf, prod
from os import PathLike
from typing import Any, NamedTuple, TypeAlias
from zipfile import BadZipFile

import numpy as np

from vizopt import ops
from vizopt.analysis.evaluate import checked_inputs
from vizopt.builder.resizing import pin_shapes
from vizopt.check.sizes import Sizes, as_sizes, decoder_lengths, sizes_of, sizes_text
from vizopt.errors import VizoptError, as_path, expect_count
from vizopt.ir import dims, dtypes
from vizopt.ir.frozen import EMPTY
from vizopt.ir.graph import Graph
from vizopt.ir.names import is_mask_name
from vizopt.ir.node import Node, Ref
from vizopt.ir.order import reachable
from vizopt.ir.tensor import Array

Given: TypeAlias = Mapping[str, Any] | str | PathLike[str] | None
Shapes: TypeAlias = dict[str, tuple[int, ...]]

GIVEN, ORDINARY = "your inputs", "random inputs"
POSITIVE, WHOLE, SPREAD = "positive inputs", "whole numbers", "large and small inputs"
ZEROS, ONES, ROWS, NAN, INFINITE = "zeros", "ones", "constant rows", "inputs with NaN", "inputs with infinities"
SMALL_INPUTS = 4096
"""Elements. A graph with no more is cheap enough to try on every style."""
LARGE_INPUTS = 1 << 22
"""Elements. With more, a second random set of the same sizes would show nothing new."""

HEAVY_INPUTS = 1 << 17
"""Elements. With more, the main set is the smaller of the two random ones."""
MAIN_EFFORT, OTHER_EFFORT = 1 << 28, 1 << 23
"""In a large model, the main set is to reach every step, and the others reach only the first."""

LONG = 64
"""Tokens. Relative positions and windows only come into play in a longer text."""

MAX_GENERATED = 1 << 26
"""Elements of one input. A tiny file can declare any size."""


class Feed(NamedTuple):
    """One value for each input."""

    style: str
    arrays: Mapping[str, Any]
    effort: float = inf
    """How many elements may be computed to judge steps on it."""


class Generated(Sequence[Feed]):
    """Sets of inputs that are made when they are asked for, so that only one need be in memory."""

    def __init__(self, graph: Graph, seed: int, sizes: Sizes = EMPTY) -> None:
        self._graph, self._seed = graph, seed
        choices = fitting_shapes(graph, sizes)
        larger, smaller = choices[0], choices[-1]
        if sizes:
            expect_small(smaller)
        self._plans, self._main = [(larger, ORDINARY)], 0
        if not any(_is_generated(graph[name], shape, ORDINARY) for name, shape in smaller.items()):
            return
        if larger != smaller or _elements(larger) <= LARGE_INPUTS:
            self._plans.append((smaller, ORDINARY))
            self._main = int(_elements(larger) > HEAVY_INPUTS)
        if (long := _long_text(graph, sizes)) and long not in choices:
            self._plans.append((long, ORDINARY))
        is_small = _elements(larger) <= SMALL_INPUTS
        styles = [ZEROS, ROWS, *([ONES, WHOLE] if is_small else [])]
        if any(graph.type_of(Ref(name)).dtype in dtypes.FLOATS for name in graph.inputs):
            styles += [*([POSITIVE, SPREAD] if is_small else []), NAN, INFINITE]
        self._plans += [(larger if is_small else smaller, style) for style in styles]

    def __len__(self) -> int:
        return len(self._plans)

    def __getitem__(self, number: int) -> Feed:  # type: ignore[override]
        graph, (shapes, style) = self._graph, self._plans[number]
        if not number:  # the first set leaves the defaults as they are
            shapes = {name: shape for name, shape in shapes.items() if not has_default(graph[name])}
        feed = generate(graph, shapes, style, np.random.default_rng([self._seed, number % len(self)]))
        return feed._replace(effort=MAIN_EFFORT if number % len(self) == self._main else OTHER_EFFORT)


def feeds_for(graph: Graph, given: Given, seed: int) -> Sequence[Feed]:
    """The user's inputs or the random ones come first."""
    expect_count("seed", seed)
    sizes = as_sizes(graph, given)
    return [Feed(GIVEN, given_inputs(graph, given))] if sizes is None else Generated(graph, seed, sizes)


def sizes_in(graph: Graph, given: Given) -> dict[str, int]:
    """What sizes or real inputs say of the graph's symbolic sizes, as `cost.at` takes it."""
    sizes = as_sizes(graph, given)
    return sizes_of(graph, given_inputs(graph, given)) if sizes is None else sizes


def has_default(node: Node) -> bool:
    return bool(node.inputs) or node.params.get("default") is not None


def given_inputs(graph: Graph, given: Given) -> dict[str, Any]:
    if isinstance(given, str | PathLike):
        try:
            with np.load(as_path(given)) as file:
                given = dict(file)
        except OSError as error:
            raise VizoptError(f"{given}: {error.strerror or error}.") from error
        except (ValueError, TypeError, EOFError, BadZipFile, zlib.error) as error:
            how = f"np.savez(path, {(*graph.inputs, 'x')[0]}=...)"
            raise VizoptError(f"{given} is not an .npz file with an array for each input, as from {how}.") from error
    if not isinstance(given, Mapping):
        raise VizoptError(
            f"`inputs` is a dict of arrays or of sizes by name, or an .npz file, not {type(given).__name__}."
        )
    arrays = checked_inputs(graph, given)
    needed = reachable(graph.nodes, [ref.node for ref in graph.outputs.values()])
    for name in graph.inputs:
        if name in needed and name not in arrays and not has_default(graph[name]):
            raise VizoptError(f"No value was given for the input {name!r}, which is {graph.type_of(Ref(name))}.")
    return arrays


def expect_small(shapes: Shapes) -> None:
    for name, shape in shapes.items():
        if prod(shape) > MAX_GENERATED:
            raise VizoptError(f"The input {name!r} would be {list(shape)}, which is too large to make up.")


def _elements(shapes: Shapes) -> int:
    return sum(prod(shape) for shape in shapes.values())


# Sizes


def fitting_shapes(graph: Graph, given: Sizes = EMPTY) -> list[Shapes]:
    """Two choices for the sizes that are not given, if there are two at which it is valid. The larger first."""
    found: list[Shapes] = []
    tried: list[Shapes] = []
    for shapes in _candidate_shapes(graph, given):
        if shapes not in tried:
            tried.append(shapes)
            if not misfit(graph, shapes):
                found.append(shapes)
            if len(found) == 2:
                break
    if given and not found:
        raise VizoptError(f"{graph.name} cannot run at {sizes_text(given)}. {misfit(graph, tried[0])}")
    return sorted(found, key=_elements, reverse=True) or tried[:1]


def _long_text(graph: Graph, given: Sizes) -> Shapes | None:
    """For a model of tokens, whose length is open. One with example inputs may have been exported for no more."""
    types = [graph.type_of(Ref(name)) for name in graph.inputs]
    lengths = [type.shape[1] for type in types if type.dtype in dtypes.INTEGERS and type.shape and type.rank == 2]
    if not any(dims.symbols_in(length) - {*given} for length in lengths) or graph.dialect.example_sizes(graph):
        return None
    shapes = sized(graph, [1, LONG], known=decoder_lengths(graph, given, LONG, LONG) or given)
    return None if _elements(shapes) > LARGE_INPUTS or misfit(graph, shapes) else shapes


def _candidate_shapes(graph: Graph, given: Sizes) -> Iterator[Shapes]:
    def at(by_axis: Sequence[int] | None, rank: int = 2) -> Shapes:
        return sized(graph, by_axis, rank, given)

    if examples := graph.dialect.example_sizes(graph):
        yield sized(graph, None, known={**examples, **given})
    for batch, new, past in ((2, 3, 4), (1, 1, 1)):
        if lengths := decoder_lengths(graph, given, new, past):
            yield sized(graph, [batch], known=lengths)
    yield at(None)
    yield at([1])  # where broadcasting stretches
    yield from map(at, ([2, 3], [3, 4], [1, 32], [2, 64], [1, 224]))
    fixed = {dim for node in graph for type in node.types for dim in type.shape or () if isinstance(dim, int)}
    yield from (at([size]) for size in (*given.values(), *sorted(fixed - {0})[:6]))
    yield from (at([2], rank) for rank in (1, 3, 4))
    if all(len(shape) <= 3 for shape in at(None).values()):  # audio
        yield from map(at, ([2, 1600], [1, 16000]))


def sized(graph: Graph, by_axis: Sequence[int] | None, rank: int = 2, known: Mapping[str, int] | None = None) -> Shapes:
    """Each symbol gets the size for the axis where it first appears, or without `by_axis` a size of its own."""
    sizes = dict(known or {})
    shapes = {}
    for name in graph.inputs:
        shape = graph.type_of(Ref(name)).shape
        if shape is None:
            shape = tuple(dims.symbol(f"any[{axis}]") for axis in range(rank))
        for axis, dim in enumerate(shape):
            for symbol in sorted(dims.symbols_in(dim)):
                sizes.setdefault(symbol, by_axis[min(axis, len(by_axis) - 1)] if by_axis else 2 + len(sizes) % 4)
        resolved = [dims.substitute(dim, sizes) for dim in shape]
        shapes[name] = tuple(size if isinstance(size, int) and size >= 0 else 1 for size in resolved)
    return shapes


def misfit(graph: Graph, shapes: Shapes) -> str:
    """Why the graph is not valid with inputs of these shapes. Empty if it is."""
    types = {name: graph.type_of(Ref(name)) for name in shapes}
    open_ended = {name: shapes[name] for name, type in types.items() if not type.is_static and _is_plain(type.dtype)}
    try:
        pinned = pin_shapes(graph, open_ended) if open_ended else graph
    except VizoptError as error:
        return str(error)
    # An image that a pool has shrunk to nothing is too small for the model, and runtimes refuse it.
    for node in pinned:
        if (
            node.kind in _SLIDING
            and 0 in (node.types[0].shape or ())
            and 0 not in (graph[node.name].types[0].shape or ())
        ):
            return f"Nothing would be left of the image after node {node.name!r}."
    return ""


_SLIDING = (ops.Conv, ops.MaxPool, ops.AveragePool)


def _is_plain(dtype: str | None) -> bool:
    return dtype in dtypes.PLAIN


# Elements


def generate(graph: Graph, shapes: Shapes, style: str, rng: np.random.Generator) -> Feed:
    """An input of a type or a size that cannot be made up is left out."""
    arrays = {}
    for name, shape in shapes.items():
        node = graph[name]
        dtype, default = node.types[0].dtype, node.params.get("default")
        if not _is_generated(node, shape, style):
            continue
        if default is not None:  # likely a weight, which should keep its sign and size
            values = default.array * rng.uniform(1, 1.5, default.shape) + 0.01
        elif dtype in dtypes.FLOATS:
            values = floats(shape, style, rng)
            if style == ORDINARY and values.size == 1 and _is_divisor(graph, name):
                values = values + np.sign(values)  # such as a speed, which near 0 makes the output endless
        elif dtype == "string":
            values = np.full(shape, "a", object)
        else:
            values = _integers(graph, name, shape, style, rng)
        with np.errstate(over="ignore"):
            arrays[name] = np.asarray(values).astype(dtypes.to_numpy(dtype))
    return Feed(style, arrays)


def with_masked_row(arrays: Mapping[str, Any]) -> dict[str, Any] | None:
    """The same inputs, but each mask hides all of its first row. None if there is no mask."""
    masks = {name: np.array(each) for name, each in arrays.items() if is_mask_name(name) and np.ndim(each) > 1}
    masks = {name: mask for name, mask in masks.items() if mask.dtype.kind in "biu"}
    for mask in masks.values():
        mask[:1] = 0
    return {**arrays, **masks} if masks else None


def _is_generated(node: Node, shape: tuple[int, ...], style: str) -> bool:
    dtype = node.types[0].dtype
    if has_default(node) and (dtype not in dtypes.FLOATS or style != ORDINARY):
        return False
    return prod(shape) <= MAX_GENERATED and (_is_plain(dtype) or dtype == "string")


def _is_divisor(graph: Graph, name: str) -> bool:
    return any(node.kind is ops.Div and node.args[1].node == name for node in graph)


def floats(shape: tuple[int, ...], style: str, rng: np.random.Generator) -> Array:
    if style in (ZEROS, ONES):
        return np.full(shape, float(style == ONES))
    if style == WHOLE:
        return np.asarray(rng.integers(-3, 4, shape), float)
    if style == POSITIVE:
        return np.asarray(rng.uniform(0.1, 3, shape))
    if style == ROWS:
        return np.broadcast_to(rng.standard_normal((*shape[:-1], 1)[: len(shape)]), shape)
    values = np.asarray(rng.standard_normal(shape))
    if style == SPREAD:
        return values * 10 ** rng.uniform(-4, 4, shape)
    if style in (NAN, INFINITE) and values.size:
        places = rng.integers(values.size, size=min(1 + values.size // 4, 4))
        values.flat[places] = np.nan if style == NAN else rng.choice([np.inf, -np.inf], len(places))
    return values


def _integers(graph: Graph, name: str, shape: tuple[int, ...], style: str, rng: np.random.Generator) -> Array:
    dtype = graph.type_of(Ref(name)).dtype
    is_mask = dtype == "bool" or is_mask_name(name)
    limit = 2 if is_mask else _index_limit(graph, name)
    if style in (ZEROS, ONES):
        return np.full(shape, style == ONES and limit != 1)
    drawn = (*shape[:-1], 1)[: len(shape)] if style == ROWS else shape
    if limit is not None:
        values = np.array(rng.integers(max(limit, 1), size=drawn))
        is_text = not is_mask and shape and shape[-1] > 2 and style == ORDINARY
        if is_text and (pad := _pad(graph, name, shape)) is not None:
            last_row = values[(-1,) * (len(shape) - 1)]
            last_row[-max(shape[-1] // 4, 1) :] = min(pad, max(limit, 1) - 1)
        if is_mask_name(name) and shape and style == ORDINARY:
            values[..., :1] = 1  # attention needs something to attend to
            if shape[-1] >= LONG:  # padded at the end, as a tokenizer does, and as some fused kernels assume
                values = np.sort(values | rng.integers(2, size=drawn))[..., ::-1]
    elif dtype in ("uint8", "int8"):  # likely pixels, or quantized
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, drawn)
    else:  # never zero, since it may be a divisor
        values = rng.integers(1, 10, drawn) * rng.choice([1, -1 if dtype in dtypes.SIGNED else 1], drawn)
    return np.broadcast_to(values, shape)


def _pad(graph: Graph, name: str, shape: tuple[int, ...]) -> int | None:
    """The token that pads a text: the one that the model looks for, or else 0 in a long text."""
    same = {name}
    for node in graph:
        if same.isdisjoint(ref.node for ref in node.args):
            continue
        if node.kind.passes_through or node.kind.reshapes or node.kind is ops.Cast:
            same.add(node.name)
        elif node.kind in (ops.Equal, ops.NotEqual):
            for tensor in (graph.type_of(ref).value for ref in node.args):
                if tensor and tensor.size == 1 and 0 <= tensor.array.item() < inf:
                    return int(tensor.array.item())
    return 0 if shape[-1] >= LONG else None


def _index_limit(graph: Graph, name: str) -> int | None:
    """The bound below which an integer input is a valid index. None if it is only ever a number."""
    carries, limits = {name: False}, []  # node -> was arithmetic done on the way?
    for node in graph:
        for place, (source, _) in enumerate(node.inputs):
            if source not in carries:
                continue
            kind, is_operand = node.kind, place in node.operands
            if kind in (ops.Gather, ops.GatherElements) and is_operand and place == node.operands[1]:
                table = graph.type_of(node.args[0]).shape
                size = table[node.params["axis"]] if table else None
                limits.append(size // (2 if carries[source] else 1) if isinstance(size, int) else 1)
            elif kind is ops.OneHot and place == 0:
                limits.append(node.params["depth"])
            elif kind in (ops.GatherND, ops.ScatterND) and place == 1:
                limits.append(1)
            elif not is_operand or kind.has_effects or (kind.moves_data and place and kind not in _JOINS):
                limits.append(2)  # it sets a shape or a parameter, or goes where we cannot follow
            elif kind not in (ops.Shape, ops.Size) and node.types and node.types[0].dtype in dtypes.INTEGERS:
                only_moves = kind.moves_data or kind.passes_through or kind is ops.Cast
                carries[node.name] = carries[source] or not only_moves
    return min(limits, default=None)


_JOINS = (ops.Concat, ops.Stack)

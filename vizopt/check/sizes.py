"""Values for a graph's symbolic sizes, such as batch=1: as a user gives them, and as real inputs have them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from numbers import Integral, Number
from typing import Any, TypeAlias

import numpy as np

from vizopt.analysis.cost.sizes import whole_name
from vizopt.errors import VizoptError, brief, printable, suggest
from vizopt.ir import dims
from vizopt.ir.graph import Graph
from vizopt.ir.names import is_mask_name
from vizopt.ir.node import Ref

Sizes: TypeAlias = Mapping[str, int]


def symbols_of(graph: Graph) -> list[str]:
    """The names of its sizes, in the order in which its inputs have them."""
    shapes = (graph.type_of(Ref(name)).shape or () for name in graph.inputs)
    return [*dict.fromkeys(str(name) for shape in shapes for dim in shape for name in sorted(dims.symbols_in(dim)))]


def as_sizes(graph: Graph, given: Any) -> dict[str, int] | None:
    """The sizes, if that is what `inputs` holds. None gives no sizes, and real inputs give None."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or all(name in graph.inputs for name in given):
        return None
    symbols = symbols_of(graph)
    if not any(name in symbols and name not in graph.inputs for name in given) and (
        any(name in graph.inputs for name in given) or not all(isinstance(size, Number) for size in given.values())
    ):
        return None
    return checked_sizes(graph, given)


def checked_sizes(graph: Graph, given: Mapping[str, Any]) -> dict[str, int]:
    """With the length of a decoder's mask, if that follows from them."""
    symbols, given = symbols_of(graph), spelled_out(graph, given)
    for name, size in given.items():
        if name not in symbols:
            known = f" Its sizes are: {', '.join(symbols)}." if symbols else " All its sizes are fixed."
            if name in graph.inputs:
                raise VizoptError(f"{name!r} is an input, and no size. Give either sizes or real inputs.{known}")
            scalars = [each for each in graph.inputs if graph.type_of(Ref(each)).rank == 0]
            hint = suggest(name, [*symbols, *scalars]) or _with_word(str(name), symbols)
            raise VizoptError(f"{graph.name} has no size {name!r}.{hint}{known}")
        if not isinstance(size, int | np.integer) or isinstance(size, bool) or size < 0:
            raise VizoptError(f"The size {name!r} must be a whole number of 0 or more, but is {brief(size)}.")
    sizes = {name: int(size) for name, size in given.items()}
    return decoder_lengths(graph, sizes) or sizes


def spelled_out(graph: Graph, given: Mapping[str, Any]) -> dict[str, Any]:
    """With each size under its whole name."""
    symbols = symbols_of(graph)
    sizes = {name for name, value in given.items() if name not in graph.inputs and isinstance(value, Integral)}
    return {whole_name(name, symbols, given) if name in sizes else name: value for name, value in given.items()}


def _with_word(word: str, symbols: list[str]) -> str:
    """ "seq" is too short to be close to "sequence_length"."""
    return next((f" Did you mean {each!r}?" for each in symbols if word.lower() in each.lower()), "")


def decoder_lengths(graph: Graph, given: Sizes, new: int | None = None, past: int | None = None) -> dict[str, int]:
    """A decoder's mask covers the past tokens and the new ones, though the file gives its length a name of its own.

    Adds those three lengths to the given sizes. `new` and `past` stand in for what these leave open. Empty if the graph
    is no decoder, or if too little is known.
    """
    masks, tokens, caches = set[str](), set[str](), set[str]()
    for name in graph.inputs:
        shape = graph.type_of(Ref(name)).shape or ()
        lengths = masks if is_mask_name(name) else caches if len(shape) == 4 else tokens
        lengths.update(map(str, set[str]().union(*map(dims.symbols_in, shape[1:]))))
    if not (tokens and caches and (masks := masks - tokens - caches)):
        return {}
    own_new, own_past, total = (
        next((given[n] for n in sorted(each) if n in given), None) for each in (tokens, caches, masks)
    )
    if own_new is None:
        own_new = new if total is None or own_past is None else total - own_past
    if own_past is None:
        own_past = past if total is None or own_new is None else total - own_new
    if own_new is None or own_past is None or min(own_new, own_past) < 0:
        return {}
    found = dict.fromkeys(tokens, own_new) | dict.fromkeys(caches, own_past) | dict.fromkeys(masks, own_new + own_past)
    return {**given, **{name: size for name, size in sorted(found.items()) if name not in given}}


def sizes_of(graph: Graph, arrays: Mapping[str, Any]) -> dict[str, int]:
    """Those that the shapes of these inputs show."""
    sizes: dict[str, int] = {}
    for name in graph.inputs:
        for dim, size in zip(graph.type_of(Ref(name)).shape or (), getattr(arrays.get(name), "shape", ())):
            if (atom := dims.as_atom(dim)) is not None and atom.function is None:
                sizes.setdefault(str(atom), size)
    return sizes


def read_sizes(text: str) -> dict[str, int]:
    """From "batch=1, sequence=256". An empty text has none."""
    sizes = {}
    for part in filter(None, map(str.strip, re.split(r"(?<=\d)\s+(?=[^\s=]+\s*=)|,", text))):
        name, _, size = map(str.strip, part.rpartition("="))
        if not name or not size.isdecimal():
            raise VizoptError(f"{part!r} should look like batch=1: a size's name, = and a whole number.")
        sizes[name] = int(size)
    return sizes


def sizes_text(sizes: Sizes) -> str:
    return printable(", ".join(f"{name}={size}" for name, size in sizes.items()))

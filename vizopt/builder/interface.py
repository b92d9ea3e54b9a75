"""The only changes to a graph's inputs and outputs, made when the user asks for them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from vizopt.analysis.infer import infer
from vizopt.errors import VizoptError, expect, suggest
from vizopt.ir import dims
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.ir.order import reachable
from vizopt.ir.types import Shape, Type, as_shape, shape_text
from vizopt.ops import Input
from vizopt.ops.core.term import Expr, Placed


def cut_down(graph: Graph, names: Iterable[str], known: Mapping[str, Ref]) -> Graph:
    """Only what the named values need. `known` has the file's own names for values, where it has any."""
    outputs: dict[str, Ref] = {}
    targets = set()
    expect(names, Iterable, "`outputs` is a list of names")
    for name in names:
        expect(name, str, "An output is given by its name")
        ref = graph.outputs.get(name) or known.get(name) or _ref(graph, name, [*graph.outputs, *known, *graph.nodes])
        if graph[ref.node].types:
            outputs[name] = ref
        else:
            targets.add(ref.node)  # it computes no value, but can be run
    if not outputs and not targets:
        raise VizoptError("`outputs` is empty. Name at least one, or leave it out.")
    # In a bare graph, sinks such as a training op were only kept for want of knowing the outputs.
    keep = graph.keep - graph.spare | targets
    needed = reachable(graph.nodes, {ref.node for ref in outputs.values()} | (keep & graph.nodes.keys()))
    nodes = {name: node for name, node in graph.nodes.items() if name in needed}
    inputs = tuple(name for name in graph.inputs if name in needed)
    return replace(graph, nodes=nodes, inputs=inputs, outputs=outputs, keep=frozenset(keep), spare=frozenset())


def _ref(graph: Graph, name: str, candidates: list[str]) -> Ref:
    if name in graph:
        return Ref(name)
    node, _, port = str(name).rpartition(":")
    if node not in graph or not port.isdecimal():
        raise VizoptError(f"There is no value named {name!r}.{suggest(str(name), candidates)}")
    if graph[node].kind.is_pure and int(port) >= graph[node].ports:
        raise VizoptError(f"Node {node!r} has {graph[node].ports} output(s), so there is no {name!r}.")
    return Ref(node, int(port))


def pin_shapes(graph: Graph, shapes: Mapping[str, Any]) -> Graph:
    """The graph with narrower input types. A key is an input, with a shape, or a symbol, with a size."""
    expect(shapes, Mapping, '`shapes` is a dict, such as {"x": [1, 3, 224, 224]} or {"batch": 1}')
    declared = {name: graph.type_of(Ref(name)) for name in graph.inputs}
    symbols = {name for type in declared.values() for dim in type.shape or () for name in dims.symbols_in(dim)}
    sizes: dict[str, dims.Dim] = {}
    for key, wanted in shapes.items():
        if key in declared:
            declared[key] = Type(declared[key].dtype, _narrowed(key, declared[key], as_shape(wanted), sizes))
        elif key in symbols:
            size = as_shape(wanted if isinstance(wanted, list | tuple) else [wanted]) or ()
            if len(size) != 1 or size[0] is None:
                raise VizoptError(f"{key!r} is one dimension, so it takes one size, not {wanted!r}.")
            sizes[key] = size[0]
        else:
            hint = suggest(key, [*declared, *sorted(symbols)]) or f" The inputs are {', '.join(declared)}."
            raise VizoptError(f"There is no input or dimension named {key!r}.{hint}")
    nodes = dict(graph.nodes)
    for name, type in declared.items():
        if type.shape is not None:
            shape = tuple(None if dim is None else dims.substitute(dim, sizes) for dim in type.shape)
            if shape != graph.type_of(Ref(name)).shape:
                nodes[name] = _redeclared(graph, nodes[name], Type(type.dtype, shape))
    pinned = infer(nodes.values(), graph.dialect)
    for node in graph:
        if node.kind.is_pure and not pinned[node.name].kind.is_pure:
            types = ", ".join(repr(pinned[name].types[port]) for name, port in node.args)
            raise VizoptError(f"With these shapes, node {node.name!r} would be {node.op}({types}), which is invalid.")
    return replace(graph, nodes=pinned)


def _narrowed(name: str, old: Type, new: Shape | None, sizes: dict[str, dims.Dim]) -> Shape | None:
    """Notes in `sizes` what that says of symbols, since other inputs may share them."""
    if old.shape is None or new is None:
        return old.shape if new is None else new
    fits = len(new) == len(old.shape)
    for was, now in zip(old.shape, new):
        if now is not None:
            atom = dims.as_atom(was)
            fits &= now == (was if atom is None else sizes.setdefault(atom, now))
    if not fits:
        raise VizoptError(f"Input {name!r} is {old}, so it cannot be {shape_text(new)} here.")
    return old.shape


def _redeclared(graph: Graph, node: Node, type: Type) -> Node:
    fallback = tuple(Placed(graph[name], port) for name, port in node.args)
    written = graph.dialect.write(Expr(Input, fallback, {**node.params, "declared": type}, (type,)))
    if written is None:
        raise VizoptError(f"The shape of input {node.name!r} cannot be pinned.")
    return node._replace(op=written.op, attrs=written.attrs, source=None)

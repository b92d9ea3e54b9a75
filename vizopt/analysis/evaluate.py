"""Runs a graph with the kinds' numpy kernels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from vizopt.analysis.infer import resolve
from vizopt.errors import CannotEvaluate, VizoptError, suggest
from vizopt.ir import dims, dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref
from vizopt.ir.order import reachable
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import UNKNOWN, Type
from vizopt.ops import Call, Capture, If, Input, Opaque


def evaluate(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs for a user's inputs, which are checked against the declared types."""
    return dict(zip(graph.outputs, _outputs(graph, checked_inputs(graph, inputs), graph)))


def checked_inputs(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs as arrays of the declared dtypes."""
    arrays: dict[str, Any] = {}
    sizes: dict[dims.Dim, int] = {}
    for name, value in inputs.items():
        if name not in graph.inputs:
            hint = suggest(name, graph.inputs) or f" Its inputs are: {', '.join(graph.inputs) or 'none'}."
            raise VizoptError(f"{graph.name} has no input {name!r}.{hint}")
        type = graph.type_of(Ref(name))
        if type.dtype == "sequence":
            arrays[name] = tuple(map(np.asarray, value))
            continue
        try:
            with np.errstate(all="ignore"):
                array = arrays[name] = np.asarray(value, type.dtype and dtypes.to_numpy(type.dtype))
        except (TypeError, ValueError, OverflowError) as error:
            raise VizoptError(f"Input {name!r} must be {type}: {error}") from None
        if array.dtype.kind in "biu" and (lost := np.asarray(value)[array != np.asarray(value)]).size:
            raise VizoptError(f"Input {name!r} must be {type}, which cannot hold {lost[0]}.")
        if type.shape is not None:
            wanted = [d if isinstance(d, int) else sizes.setdefault(d, n) for d, n in zip(type.shape, array.shape)]
            if array.ndim != type.rank or wanted != list(array.shape):
                raise VizoptError(f"Input {name!r} must be {type}, but has shape {list(array.shape)}.")
    return arrays


def trace(graph: Graph, inputs: Mapping[str, Any], model: Graph | None = None) -> Iterator[tuple[Node, list[Any]]]:
    """Each node that the outputs need, with its values. A value is let go after its last use."""
    needed = reachable(graph.nodes, [ref.node for ref in graph.outputs.values()])
    nodes = [node for node in graph if node.name in needed]
    uses = Counter(name for node in nodes for name, _ in node.inputs)
    values: dict[str, list[Any]] = {}
    for node in nodes:
        if node.kind.is_flow:
            raise CannotEvaluate(f"The numpy evaluator does not run v1 control flow (node {node.name!r}).")
        if node.name in inputs:
            results = [inputs[node.name]]
        else:
            arrays = [values[name][port] if name else None for name, port in node.inputs]
            results = run_node(node, arrays, graph if model is None else model)
        values[node.name] = results
        yield node, results
        for name, _ in node.inputs:
            uses[name] -= 1
            if name and not uses[name]:
                del values[name]


def _outputs(graph: Graph, inputs: Mapping[str, Any], model: Graph) -> list[Any]:
    wanted = {ref.node for ref in graph.outputs.values()}
    values = {node.name: results for node, results in trace(graph, inputs, model) if node.name in wanted}
    return [values[name][port] for name, port in graph.outputs.values()]


def run_node(node: Node, arrays: Sequence[Any], model: Graph) -> list[Any]:
    """One value per port, given one per input. `model` has the dialect and the functions."""
    if node.kind is Opaque and not node.bodies:  # it may only have lacked the value of a parameter
        node = resolve(node, [type_of_value(array) for array in arrays], model.dialect)
    kind, args = node.kind, [arrays[i] for i in node.operands]
    if kind is Input or kind is Capture:
        default = node.params.get("default") or node.types[0].value
        if default is None and not args:
            raise VizoptError(f"No value was given for the input {node.name!r}.")
        return args or [default.array]  # type: ignore[union-attr]
    if kind is If or kind is Call:
        key = node.params["function"] if kind is Call else node.params["branches"][not args.pop(0).all()]
        body = node.bodies[key] if key in node.bodies else model.dialect.called(node, model.functions[key])
        captured = zip(node.captures, arrays[len(arrays) - len(node.captures) :])
        return _outputs(body, dict([*zip(body.inputs, args), *captured]), model)
    if kind.run is None:
        return model.dialect.run(node, arrays)
    params = node.params
    if kind.is_random:  # seeded by name, so that a node draws the same numbers before and after a rewrite
        params = {**params, "rng": np.random.default_rng(crc32(node.name.encode()))}
    try:
        return kind.compute(args, params)
    except MemoryError:
        raise CannotEvaluate(f"The result of {node.name!r} is too large to compute.") from None
    except (ArithmeticError, LookupError, ValueError) as error:
        raise VizoptError(f"{node.op} (node {node.name!r}) fails on these inputs: {error}") from error


def type_of_value(value: Any) -> Type:
    if isinstance(value, tuple):
        return Type("sequence", items=tuple(map(type_of_value, value)))
    return UNKNOWN if value is None else Type.of(Tensor.of(value))

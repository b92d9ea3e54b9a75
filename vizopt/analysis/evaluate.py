"""Runs a graph with the kinds' numpy kernels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from vizopt.limits import MAX_NESTING
from vizopt.ops import Call, Capture, If, Input, Opaque
from vizopt.ops.core.budget import EVALUATION, SAMPLING, Budget

MAX_RECURSION = 200
"""Calls within calls. Python's own stack holds little more."""


@dataclass
class Evaluation:
    """What the nodes of one evaluation share, in subgraphs and functions too."""

    model: Graph
    """For its dialect and its functions."""
    budget: Budget
    turns: int = 0
    """Of loops and of functions that call themselves, so far."""
    depth: int = 0
    """Of the subgraphs and calls that are running."""

    def turn(self, loop: str) -> None:
        self.turns += 1
        if self.turns > self.budget.turns:
            raise CannotEvaluate(f"{loop!r} has not ended after {self.budget.turns:,} turns.")


def evaluate(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs for a user's inputs, which are checked against the declared types."""
    return dict(zip(graph.outputs, outputs_of(graph, checked_inputs(graph, inputs), Evaluation(graph, EVALUATION))))


def checked_inputs(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs as arrays of the declared dtypes."""
    arrays: dict[str, Any] = {}
    sizes: dict[dims.Dim, int] = {}
    known = set(graph.inputs)
    for name, value in inputs.items():
        if name not in known:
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


def trace(
    graph: Graph, inputs: Mapping[str, Any], within: Evaluation | None = None
) -> Iterator[tuple[Node, list[Any]]]:
    """Each node that the outputs need, with its values. A value is let go after its last use."""
    within = within or Evaluation(graph, SAMPLING)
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
            results = run_node(node, arrays, within)
        values[node.name] = results
        yield node, results
        for name, _ in node.inputs:
            uses[name] -= 1
            if name and not uses[name]:
                del values[name]


def outputs_of(graph: Graph, inputs: Mapping[str, Any], within: Evaluation) -> list[Any]:
    if within.depth > MAX_NESTING:  # no model nests so deep, so a function calls itself
        within.turn(graph.name)
        if within.depth > MAX_RECURSION:
            raise CannotEvaluate(f"The calls of {graph.name!r} nest more than {MAX_RECURSION} deep.")
    wanted = {ref.node for ref in graph.outputs.values()}
    within.depth += 1
    values = {node.name: results for node, results in trace(graph, inputs, within) if node.name in wanted}
    within.depth -= 1
    return [values[name][port] for name, port in graph.outputs.values()]


def run_node(node: Node, arrays: Sequence[Any], within: Evaluation) -> list[Any]:
    """One value per port, given one per input. Raises CannotEvaluate for what the budget does not allow."""
    model = within.model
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
        if key not in node.bodies and key not in model.functions:
            raise CannotEvaluate(f"{node.name!r} calls {key!r}, which is no function of the model.")
        body = node.bodies[key] if key in node.bodies else model.dialect.called(node, model.functions[key])
        captured = zip(node.captures, arrays[len(arrays) - len(node.captures) :])
        return outputs_of(body, dict([*zip(body.inputs, args), *captured]), within)
    params = node.params
    if kind.is_random:  # seeded by name, so that a node draws the same numbers before and after a rewrite
        params = {**params, "rng": np.random.default_rng(crc32(node.name.encode()))}
    try:
        if not _is_affordable(node, args, within.budget):
            raise MemoryError
        return model.dialect.run(node, arrays, within) if kind.run is None else kind.compute(args, params)
    except MemoryError:
        raise CannotEvaluate(f"The result of {node.name!r} is too large to compute.") from None
    except (ArithmeticError, LookupError, ValueError) as error:
        raise VizoptError(f"{node.op} (node {node.name!r}) fails on these inputs: {error}") from error


def _is_affordable(node: Node, args: Sequence[Any], budget: Budget) -> bool:
    kind, params, results = node.kind, node.params, node.types
    if kind.passes_through or (kind.is_source and not params["tensor"].is_splat) or not results:
        return True
    operands = [type_of_value(arg) for arg in args]
    if kind.run and not all(type.is_static for type in results):
        params = kind.bind(operands, params)
        inferred = kind.infer(*operands, **params)
        results = (inferred,) if isinstance(inferred, Type) else inferred
    return budget.allows(kind, operands, results, params)


def type_of_value(value: Any) -> Type:
    if isinstance(value, tuple):
        return Type("sequence", items=tuple(map(type_of_value, value)))
    return UNKNOWN if value is None else Type.of(Tensor.of(value))

"""Turns a numpy function into a graph, by calling it on arrays that record what is done to them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextvars import copy_context
from inspect import signature
from numbers import Real
from typing import Any

import numpy as np

from vizopt.builder import frames
from vizopt.builder.building import placeholder
from vizopt.builder.emit import Emitter
from vizopt.builder.traced import Traced
from vizopt.builder.variables import Variables
from vizopt.errors import ShapeError, VizoptError, WrongType, brief, expect
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref
from vizopt.ops import Identity, Input
from vizopt.ops.core.dialect import FRAMEWORK_NEUTRAL
from vizopt.ops.core.term import Expr, Term
from vizopt.ops.from_numpy import promotion


def trace(function: Callable[..., Any], /, **arguments: Any) -> Graph:
    """The graph of a numpy function: `trace(softmax, x=["batch", 10])`.

    A shape makes its argument a float32 input. An example array or a placeholder gives a dtype as well. Any other value
    is passed as it is. The outputs are what the function returns: an array, or a tuple or a dict of them.
    """
    expect(function, Callable, "`trace` takes a function first")
    inputs = {name: term for name, given in arguments.items() if (term := _input(name, given)) is not None}
    variables = Variables()
    args, options = bound(function, arguments | {name: Traced(term, variables) for name, term in inputs.items()})

    def outputs() -> list[tuple[str, Term]]:
        keeps_float64 = any(term.dtype == "float64" for term in inputs.values())
        promotion.SETTING.set(promotion.Setting(keeps_float64, variables.capture))
        return list(_outputs(frames.run(function, args, options), ""))

    return _graph(inputs, copy_context().run(outputs), variables)


def _input(name: str, given: Any) -> Expr | None:
    """None for an argument that is passed as it is."""
    if isinstance(given, Term) and (given.kind is not Input or given.shape is None):
        raise WrongType(f"`{name}` can be a placeholder of known rank, but not `{given}`, which is {given.type}.")
    if isinstance(given, Term | np.ndarray):
        return placeholder(name, given.shape, given.dtype)
    try:
        return placeholder(name, given) if isinstance(given, list | tuple) else None
    except ShapeError:
        raise ShapeError(
            f"`{name}={brief(given)}` is no shape, which has a size, a name or None for each axis. "
            "To pass a list as it is, use functools.partial."
        ) from None


def bound(function: Callable[..., Any], arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments by position where the function takes them in no other way."""
    try:
        declared = signature(function)
    except ValueError:
        raise WrongType(f"{brief(function)} does not name its arguments. Wrap it in a lambda.") from None
    options, parameters = dict(arguments), declared.parameters.values()
    by_position = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
    args = [options.pop(each.name, each.default) for each in by_position]
    try:
        declared.bind(*[arg for arg in args if arg is not declared.empty], **options)
    except TypeError as error:
        names = ", ".join(declared.parameters) or "no arguments"
        raise WrongType(f"The function takes {names}: {error}. Give shapes by name, as in x=[2, 3].") from None
    return args, options


def _outputs(result: Any, name: str) -> Iterator[tuple[str, Term]]:
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        for key, each in result.items():
            yield from _outputs(each, f"{name}_{key}" if name else str(key))
    elif isinstance(result, list | tuple):
        for number, each in enumerate(result, 1):
            yield from _outputs(each, f"{name}_{number}" if name else f"out{number}")
    elif isinstance(result, Traced):
        yield name or "out", result.term
    elif isinstance(result, Term | np.ndarray | np.generic | Real):
        yield name or "out", promotion.term(result)
    else:
        raise WrongType(f"A traced function returns arrays, alone or in a tuple or a dict, but not {brief(result)}.")


def _graph(inputs: Mapping[str, Expr], outputs: list[tuple[str, Term]], variables: Variables) -> Graph:
    """It has every input, needed or not, so that it takes what the function takes."""
    if not outputs:
        raise VizoptError("The function returns no array, and a graph needs an output.")
    taken: set[str] = set()
    for name, _ in (*inputs.items(), *outputs):
        if name in taken:
            raise VizoptError(f"The output {name!r} has the name of an input or of another output.")
        taken.add(name)
    fixed = {term: name for name, term in (*reversed(outputs), *inputs.items())}
    counts: Counter[str] = Counter()

    def name_for(expr: Expr) -> str:
        if expr.kind is Input and expr not in inputs.values():
            raise VizoptError(f"The function uses the input {expr.label!r} of another graph or an earlier trace.")
        if expr in fixed and len(expr.outputs) == 1:
            return fixed[expr]
        variable = variables.name_of(expr) if len(expr.outputs) == 1 else None
        name = stem = expr.label or variable or expr.kind.name.lower()
        while name in taken:
            counts[stem] += 1
            name = f"{stem}_{counts[stem] + 1}"
        taken.add(name)
        return name

    emitter = Emitter(FRAMEWORK_NEUTRAL, name_for)
    for name, term in (*inputs.items(), *outputs):
        if emitter.emit(term) != Ref(name):  # a value that has another name
            fixed[copy := Identity(term)] = name
            emitter.emit(copy)
    return Graph(emitter.nodes, tuple(inputs), {name: Ref(name) for name, _ in outputs}, FRAMEWORK_NEUTRAL)

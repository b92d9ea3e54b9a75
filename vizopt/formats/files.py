"""`load` and `save`: chooses the format, and says clearly when there is none."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from inspect import isfunction
from os import PathLike
from pathlib import Path
from typing import Any

from vizopt.engine.builder import build, translate
from vizopt.engine.driver import paused_gc
from vizopt.engine.interface import cut_down, pin_shapes
from vizopt.engine.run import Run
from vizopt.engine.step import Step
from vizopt.errors import VizoptError, as_path, concerning, expect, printable
from vizopt.formats.recognition import FORMATS, format_of_file
from vizopt.ir.graph import PICTURE_SUFFIXES, Graph
from vizopt.ops.dialect import NEUTRAL
from vizopt.ops.term import Term
from vizopt.progress import waiting

EXTRAS = {"onnx": ("onnx", "onnx"), "tensorflow": ("tensorboard", "tf")}
"""Format -> the package that it needs, and the extra that installs it."""


def load(
    source: Any,
    *,
    outputs: Iterable[str] | None = None,
    shapes: Mapping[str, Any] | None = None,
    signature: str | None = None,
    freeze: bool = False,
) -> Graph:
    """Opens an ONNX or TensorFlow model.

    Args:
        source: A file, a SavedModel's folder, or a ModelProto, GraphDef or concrete function.
        outputs: Cut the graph down to what these values need.
        shapes: Pin sizes, by input (`{"x": [1, 3, 224, 224]}`) or by symbol (`{"batch": 1}`).
        signature: Which of a SavedModel's signatures to take.
        freeze: Turn a SavedModel's variables into constants. This needs TensorFlow.
    """
    is_path = isinstance(source, str | PathLike)
    if isinstance(source, str) and "://" in source:
        raise VizoptError(f"{source}: vizopt opens local files only. Download it first.")
    source, format = (as_path(source), "") if is_path else (source, _format_of_object(source))
    with concerning(source if is_path else "The model", "cannot be read"), waiting("Loading"), paused_gc():
        format = format or format_of_file(source)
        module = backend(format)
        if format == "tensorflow":
            graph = module.load(source, freeze=freeze, signature=signature)
        elif freeze or signature:
            raise VizoptError("`freeze` and `signature` are for TensorFlow SavedModels.")
        else:
            graph = module.load(source)
        name = (source.resolve() if source.is_dir() else source).name if is_path else graph.name
        graph = replace(graph, name=printable(name), notes=tuple(map(printable, graph.notes)))
        if outputs is not None:
            known = module.value_names(graph) if format == "onnx" else {}
            graph = cut_down(graph, [outputs] if isinstance(outputs, str) else outputs, known)
        return pin_shapes(graph, shapes) if shapes is not None and shapes != {} else graph


def as_graph(source: Any) -> Graph:
    """For functions that take a graph, a term, or anything that `load` takes."""
    if isinstance(source, Graph):
        return source
    return build(source) if isinstance(source, Term) else load(source)


def save(graph: Graph, path: str | PathLike[str], *, external_data: bool = False, **options: Any) -> None:
    path = as_path(path)
    format = format_to_save(graph, path, external_data=external_data)
    with concerning(path, "cannot be written"), waiting("Saving"), paused_gc():
        if options:
            name = next(iter(options))
            raise VizoptError(f"Options such as `{name}` are for pictures. A model takes only `external_data`.")
        own = {"external_data": True} if external_data else {}
        backend(format).save(in_format(graph, format), path, **own)


def format_to_save(graph: Graph, path: Path, *, external_data: bool = False) -> str:
    """Raises VizoptError if this graph cannot be saved under such a name."""
    suffix = path.suffix.lower()
    expect(external_data, bool, "`external_data` is True or False")
    with concerning(path, "cannot be written"):
        if external_data and suffix != ".onnx":
            raise VizoptError("Only an .onnx file can have external data.")
        format = FORMATS.get(suffix) or ("tensorflow" if path.is_dir() or not suffix else None)
        if format is None:
            hint = " For a SavedModel of this name, make the folder first." * (graph.dialect.name == "tensorflow")
            raise VizoptError(f"The suffix must be one of {', '.join([*FORMATS, *PICTURE_SUFFIXES])}.{hint}")
        if suffix not in FORMATS and graph.dialect.name == "onnx":
            raise VizoptError(
                "A folder, or a name without a suffix, means a SavedModel, and vizopt does not convert between "
                "frameworks. Give a file name that ends in .onnx."
            )
        if graph.dialect is not NEUTRAL:
            in_format(graph, format)
        if format == "tensorflow":
            backend(format).check_target(graph, path)
    return format


def in_format(graph: Graph, format: str) -> Graph:
    """The graph in the dialect of "onnx" or "tensorflow"."""
    if graph.dialect is NEUTRAL:
        return translate(graph, backend(format).dialect())
    if graph.dialect.name != format:
        own = " or ".join(suffix for suffix, name in FORMATS.items() if name == graph.dialect.name)
        raise VizoptError(
            f"vizopt does not convert between frameworks. Save this {graph.dialect.name} graph as {own}, "
            "and use a converter such as tf2onnx if you need the other."
        )
    return graph


def backend(format: str) -> Any:
    package, extra = EXTRAS[format]
    if find_spec(package) is None:
        raise VizoptError(f"This format needs the `{extra}` extra. Install it with: pip install {package}")
    return import_module(f"vizopt.formats.{format}")


def _format_of_object(model: object) -> str:
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if type(model).__name__ == "ModelProto":
        return "onnx"
    if packages & {"torch", "keras"}:
        how = "torch.onnx.export(...)" if "torch" in packages else "model.export('folder')"
        raise VizoptError(f"A {type(model).__name__} has no graph yet. Export it with {how}, and load the result.")
    if packages & {"tensorflow", "tensorboard"}:
        return "tensorflow"
    if isinstance(model, Graph):
        raise VizoptError(f"{model.name} is loaded already. `load` takes a path or a framework's model.")
    if isinstance(model, Run | Step):
        raise VizoptError(f"A {type(model).__name__} is not a graph. Pass its `.before` or its `.after`.")
    what = f"the function {model.__name__} itself: call it" if isfunction(model) else type(model).__name__
    raise VizoptError(f"Expected a path, a ModelProto, a GraphDef or a concrete function, not {what}.")

"""`load` and `save`: chooses the format, and says clearly when there is none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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
from vizopt.errors import VizoptError, as_path
from vizopt.ir.graph import PICTURE_SUFFIXES, Graph
from vizopt.ops.dialect import NEUTRAL
from vizopt.ops.term import Term
from vizopt.progress import waiting

FORMATS = {
    ".onnx": "onnx",
    ".onnxtxt": "onnx",
    ".pb": "tensorflow",
    ".pbtxt": "tensorflow",
    ".meta": "tensorflow",
}
EXTRAS = {"onnx": ("onnx", "onnx"), "tensorflow": ("tensorboard", "tf")}
"""Format -> the package that it needs, and the extra that installs it."""

_KERAS = "is a Keras file. Export it first: keras.models.load_model(path).export('folder'), and load that folder."
_TORCH = "is a PyTorch file. Export it first: torch.onnx.export(model, example_inputs, 'model.onnx')."
FOREIGN = {
    ".h5": _KERAS,
    ".hdf5": _KERAS,
    ".keras": _KERAS,
    ".pt": _TORCH,
    ".pt2": _TORCH,
    ".pth": _TORCH,
    ".safetensors": "holds weights but no graph. Build the model in its framework, and export it to ONNX.",
    ".tflite": "is a TensorFlow Lite file. Load the SavedModel that it came from, or convert it first: "
    "python -m tf2onnx.convert --tflite model.tflite --output model.onnx",
}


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
    with _naming(source if is_path else "The model"), waiting("Loading"), paused_gc():
        format = format or _format_of_file(source)
        module = backend(format)
        if format == "tensorflow":
            graph = module.load(source, freeze=freeze, signature=signature)
        elif freeze or signature:
            raise VizoptError("`freeze` and `signature` are for TensorFlow SavedModels.")
        else:
            graph = module.load(source)
        if is_path:
            graph = replace(graph, name=source.resolve().name if source.is_dir() else source.name)
        if outputs is not None:
            known = module.value_names(graph) if format == "onnx" else {}
            graph = cut_down(graph, [outputs] if isinstance(outputs, str) else outputs, known)
        return pin_shapes(graph, shapes) if shapes is not None and shapes != {} else graph


def as_graph(source: Any) -> Graph:
    """For functions that take a graph, a term, or anything that `load` takes."""
    if isinstance(source, Graph):
        return source
    return build(source) if isinstance(source, Term) else load(source)


def save(graph: Graph, path: str | PathLike[str], **options: Any) -> None:
    path = as_path(path)
    format = format_to_save(graph, path)
    with _naming(path), waiting("Saving"), paused_gc():
        if options:
            raise VizoptError(f"Options such as `{next(iter(options))}` are for pictures, not for models.")
        backend(format).save(in_format(graph, format), path)


def format_to_save(graph: Graph, path: Path) -> str:
    """Raises VizoptError if this graph cannot be saved under such a name."""
    suffix = path.suffix.lower()
    with _naming(path):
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


@contextmanager
def _naming(subject: object) -> Iterator[None]:
    """Every error names the file."""
    try:
        yield
    except OSError as error:
        raise VizoptError(f"{subject}: {error.strerror or error}.") from error
    except VizoptError as error:
        if str(error).startswith((f"{subject} ", f"{subject}:", "Cannot write ")):
            raise
        raise VizoptError(f"{subject}: {error}") from error.__cause__


def _format_of_file(path: Path) -> str:
    if path.is_dir():
        models = sorted(file for file in path.iterdir() if file.suffix.lower() in FORMATS)
        if models and not any(file.stem == "saved_model" for file in models):
            raise VizoptError(f"This folder is not a SavedModel: it has no saved_model.pb. Did you mean {models[0]}?")
        return "tensorflow"
    with path.open("rb") as file:
        head = file.read(64)
    suffix = path.suffix.lower()
    if not head:
        raise VizoptError("The file is empty.")
    if b"version https://git-lfs" in head:
        raise VizoptError("This is a Git LFS pointer, not the model. Fetch the real file with `git lfs pull`.")
    if suffix in FOREIGN:
        raise VizoptError(f"{path} {FOREIGN[suffix]}")
    if suffix not in FORMATS:
        raise VizoptError(f"vizopt opens {', '.join(FORMATS)} files and SavedModel folders.")
    return FORMATS[suffix]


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

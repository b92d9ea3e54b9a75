"""ONNX models: loading, saving, and the dialect that spells the kinds as ONNX ops."""

from pathlib import Path

from onnx import ModelProto

from vizopt.formats.onnx import schemas, storage
from vizopt.formats.onnx.dialects import OnnxDialect
from vizopt.formats.onnx.reader import read_function, read_model
from vizopt.formats.onnx.weights import Weights, lighten
from vizopt.formats.onnx.writer import write_model
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref

__all__ = ["dialect", "load", "save", "serialize", "value_names"]


def load(source: Path | ModelProto) -> Graph:
    """Reads an .onnx or .onnxtxt file, or a message, which is copied."""
    if isinstance(source, ModelProto):
        model, weights = ModelProto(), Weights()
        model.CopyFrom(source)
    else:
        model, weights = storage.read_file(source), Weights(source.absolute())
    model = lighten(model, weights)
    return read_model(model, weights)


def save(graph: Graph, path: Path, *, external_data: bool = False) -> None:
    """Writes text or binary, as the suffix says. On request or over 2 GB, the weights go to a second file."""
    storage.write_file(*write_model(graph), path, external_data=external_data)


def serialize(graph: Graph) -> bytes:
    """The whole model as one message."""
    return storage.as_bytes(*write_model(graph))


def value_names(graph: Graph) -> dict[str, Ref]:
    """The values that the file names and that the graph still has."""
    loaded = graph.source.values if graph.source else {}
    present = {name: ref for name, ref in loaded.items() if ref.node in graph and ref.port < graph[ref.node].ports}
    return {**present, **graph.outputs}


def dialect(opset: int = schemas.DEFAULT_OPSET) -> OnnxDialect:
    """The dialect for a graph that was not loaded from ONNX."""
    schemas.check_opset(opset)
    return OnnxDialect({"": opset}, Weights(), read_function)

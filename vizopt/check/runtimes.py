"""Runs a graph in onnxruntime or TensorFlow, with their own optimizations off."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Timer
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from vizopt.check import allowed
from vizopt.errors import CannotEvaluate, VizoptError
from vizopt.formats.files import backend
from vizopt.ir.graph import Graph

Runner: TypeAlias = Callable[[Mapping[str, Any]], list[Any]]
"""Inputs by name -> the outputs in order."""

NAMES = {"onnx": "onnxruntime", "tensorflow": "TensorFlow"}
PATIENCE = 60
"""Seconds for one run. A loop may never end on made-up inputs."""


class Failure(VizoptError):
    """The runtime tried the graph, and gave an error."""


class Refusal(CannotEvaluate):
    """The graph has an op that a check must not run, or variables without values."""


def runner(graph: Graph) -> Runner:
    """Raises CannotEvaluate if the runtime is missing or must not run the graph."""
    format = graph.dialect.name
    if find_spec(NAMES[format].lower()) is None:
        raise CannotEvaluate(f"{NAMES[format]} is not installed.")
    return (_onnxruntime if format == "onnx" else _tensorflow)(graph, backend(format).serialize(graph))


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtimes' errors share no base
        raise Failure(" ".join(str(error).split())[:300]) from error


def _refuse(op: str | None) -> None:
    if op:
        raise Refusal(f"{op} is not known to leave files, the network and Python alone, so it is not run.")


def _seed(name: str) -> int:
    """By name, so that a random op draws the same numbers before and after."""
    return 1 + crc32(name.encode()) % 2**20


def _onnxruntime(graph: Graph, data: bytes) -> Runner:
    import onnx
    import onnxruntime as ort

    model = onnx.ModelProto.FromString(data)
    _refuse(allowed.refused_onnx_op(model))
    for node in allowed.onnx_nodes(model):
        draws = node.op_type.startswith("Random") or node.op_type in ("Bernoulli", "Multinomial")
        if (draws or (len(node.input) == 3 and node.op_type == "Dropout")) and "seed" not in str(node.attribute):
            seed = _seed(node.output[0])
            node.attribute.append(onnx.helper.make_attribute("seed", float(seed) if draws else seed))
            data = b""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    with _failures():
        session = ort.InferenceSession(data or model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = dict(zip(graph.inputs, [info.name for info in model.graph.input]))
    names |= {info.name: info.name for info in model.graph.input if info.name in names}

    def run(arrays: Mapping[str, Any]) -> list[Any]:
        feed = {names[name]: list(a) if isinstance(a, tuple) else a for name, a in arrays.items()}
        stop = ort.RunOptions()
        stop.log_severity_level = 4
        timer = Timer(PATIENCE, setattr, (stop, "terminate", True))
        timer.start()
        try:
            with _failures():
                return [tuple(r) if isinstance(r, list) else r for r in session.run(None, feed, stop)]
        finally:
            timer.cancel()

    return run


def _tensorflow(graph: Graph, data: bytes) -> Runner:
    from vizopt.formats.tensorflow.protos import GraphDef

    fetches = [name if ":" in name else f"{name}:0" for name in graph.outputs]
    message = GraphDef.FromString(data)
    _refuse(allowed.refused_tensorflow_op(message, fetches))
    for node in allowed.tensorflow_nodes(message, fetches):
        node.device = ""
        draws = node.op.startswith("Random") or node.op in ("Multinomial", "TruncatedNormal")
        if draws and not (node.attr["seed"].i or node.attr["seed2"].i):
            node.attr["seed"].i = node.attr["seed2"].i = _seed(node.name)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import tensorflow as tf

    v1 = tf.compat.v1
    config = v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=PATIENCE * 1000, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    config.graph_options.place_pruned_graph = True
    with _failures(), tf.Graph().as_default() as imported:
        tf.import_graph_def(v1.GraphDef.FromString(message.SerializeToString()), name="")
        session = v1.Session(graph=imported, config=config)

    def run(arrays: Mapping[str, Any]) -> list[Any]:
        try:
            with _failures():
                return [*map(np.asarray, session.run(fetches, {f"{name}:0": a for name, a in arrays.items()}))]
        except Failure as failure:
            if "uninitialized" in str(failure):
                raise Refusal("Its variables have no values here. Load a SavedModel with freeze=True.") from failure
            raise

    return run

"""Reads onnxruntime's profiler, and the graph that it saves after its own rewrites. This runs in the worker."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from vizopt.formats.onnx.runtime.allowed import every_node
from vizopt.formats.timed import Kernel, Span, Trace

MARK = re.compile(r"⟨\d+⟩")
IDLE_OPS, IDLE_RUNS = 50, 9
"""For measuring the profiler itself."""


class Profiler:
    def __init__(self, model: bytes, folder: str, open_session: Callable[..., Any]) -> None:
        self._folder, self._open_session = Path(folder), open_session
        message = onnx.ModelProto.FromString(model)
        self._originals = _mark(message)
        options = self._profiling("model")
        options.optimized_model_filepath = str(self._folder / "rewritten.onnx")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        self.session = open_session(message.SerializeToString(), options)
        self._rewritten = onnx.load(options.optimized_model_filepath, load_external_data=False)
        if not all(node.name for node in self._rewritten.graph.node):
            self.session = self._with_named_kernels()

    def _with_named_kernels(self) -> Any:
        """An op without a kernel is spelled out in nodes without names, which the profile could not tell apart."""
        for number, node in enumerate(self._rewritten.graph.node):
            node.name = node.name or f"unnamed_{number}"
        (path := self._folder / "named.onnx").write_bytes(self._rewritten.SerializeToString())
        options = self._profiling("named")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return self._open_session(str(path), options)

    def _profiling(self, name: str) -> Any:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(self._folder / name)
        return options

    def trace(self) -> Trace:
        own = self._own_seconds()
        runs = [[span._replace(end=max(span.start, span.end - own)) for span in run] for run in _runs(self.session)]
        return Trace(self._kernels(), runs)

    def _kernels(self) -> dict[str, Kernel]:
        nodes = self._rewritten.graph.node
        producers, originals = {value: node.name for node in nodes for value in node.output if value}, self._originals
        return {
            node.name: Kernel(
                node.op_type,
                tuple(producers[value] for value in node.input if value in producers),
                tuple(originals[value] for value in node.output if value in originals),
                tuple(originals[mark] for mark in MARK.findall(node.name) if mark in originals),
            )
            for node in nodes
        }

    def _own_seconds(self) -> float:
        """What the profiler adds to the time of each kernel. That is several times the work of a small one."""
        nodes = [helper.make_node("Neg", [f"x{i}"], [f"x{i + 1}"]) for i in range(IDLE_OPS)]
        first, last = (helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [1]) for i in (0, IDLE_OPS))
        graph, feed = helper.make_graph(nodes, "idle", [first], [last]), {"x0": np.ones(1, np.float32)}
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()

        def seconds(session: Any) -> float:
            return min(repeat(lambda: session.run(None, feed), number=1, repeat=IDLE_RUNS))

        seconds(profiled := self._open_session(model, self._profiling("idle")))
        reported = median(span.end - span.start for run in _runs(profiled) for span in run)
        return max(reported - seconds(self._open_session(model)) / IDLE_OPS, 0)


def _mark(model: Any) -> dict[str, str]:
    """Names each node and result by a mark, which can be found again in the names that onnxruntime derives from it.

    Gives the result that each mark stands for. A file's own names may be missing, repeated, or parts of each other.
    """
    results = (value for node in model.graph.node for value in node.output if value)
    marks = {value: f"⟨{number}⟩" for number, value in enumerate(results)}
    for number, node in enumerate(every_node(model)):
        node.name = f"inner_{number}"
    for node in model.graph.node:
        node.name = next((marks[value] for value in node.output if value), node.name)
    for graph in _graphs_in(model.graph):
        for node in graph.node:
            for values in (node.input, node.output):
                values[:] = [marks.get(value, value) for value in values]
        for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            named.name = marks.get(named.name, named.name)
    return {mark: value for value, mark in marks.items()}


def _graphs_in(graph: Any) -> Iterator[Any]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in (*attribute.graphs, *[attribute.g] * attribute.HasField("g")):
            yield from _graphs_in(inner)


def _runs(session: Any) -> list[list[Span]]:
    """An event is written when it ends. So a branch's kernels come just before their If, which includes their time."""
    runs: list[list[Span]] = [[]]
    for event in json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False):
        if event["name"] == "model_run":
            runs.append([])
        elif event["name"].endswith("_kernel_time"):
            start, spans = event["ts"] / 1e6, runs[-1]
            while spans and spans[-1].start >= start and spans[-1].end > start:
                spans.pop()
            spans.append(Span(event["name"].removesuffix("_kernel_time"), start, start + event["dur"] / 1e6))
    return runs[:-1]

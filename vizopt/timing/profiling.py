"""`graph.profile()`: runs a graph with its runtime's profiler on, and puts the time on our nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import monotonic
from typing import NamedTuple

from vizopt.analysis.blocks.naming import heaviest
from vizopt.check.graphs import Graphs
from vizopt.check.inputs import Given
from vizopt.check.sizes import as_sizes
from vizopt.formats.timed import Kernel, Span, Trace
from vizopt.ir.graph import Graph
from vizopt.progress import progress, waiting
from vizopt.timing.profile import Profile
from vizopt.timing.regions import regions_of
from vizopt.timing.stopwatch import Stopwatch, stopwatches

FEWEST_TURNS, MOST_TURNS, SECONDS = 3, 41, 3.0
"""It stops after the most turns, or when it has the fewest and the seconds have passed."""
MOST_SPANS = 50_000
"""Nor does it go on beyond about so many records. Each is a kilobyte of text in onnxruntime's file."""


class _Turn(NamedTuple):
    """A run without the profiler, and the next with it. So both meet the same load on the machine."""

    plain: float
    profiled: float
    spans: Sequence[Span]


def profile(graph: Graph, inputs: Given = None) -> Profile:
    graphs = Graphs(graph, graph)
    with (
        TemporaryDirectory(prefix="vizopt-") as folder,
        stopwatches(graphs, inputs, has_both=False) as (watches, sizes),
    ):
        watch = watches[0]
        turns, trace = _measured(watch, folder)
    seconds, runs = median(turn.plain for turn in turns), [_by_kernel(turn.spans) for turn in turns]
    in_kernels = seconds * median(_busy(turn, sum(run.values()), trace.is_serial) for turn, run in zip(turns, runs))
    times = {name: median(run.get(name, 0.0) for run in runs) for name in set[str]().union(*runs)}
    scale = in_kernels / (sum(times.values()) or 1)

    kernels = _in_our_names(trace.kernels, watch, graph)
    nodes, fused, kernel_ops = {}, {}, {}
    for region in regions_of(graph, kernels):
        op = kernels[max(region.kernels, key=lambda name: times.get(name, 0.0))].op
        members = [graph[name] for name in region.nodes]
        lead = heaviest([node for node in members if node.op == op] or members, graph.blocks.roles).name
        nodes[lead] = scale * sum(times.get(name, 0.0) for name in region.kernels)
        if len(region.nodes) > 1:
            fused[lead] = tuple(name for name in region.nodes if name != lead)
            kernel_ops[lead] = op
    nodes = dict(sorted(nodes.items(), key=lambda item: -item[1]))
    with_profiler = median(turn.profiled for turn in turns)
    low, _, high = quantiles((turn.plain for turn in turns), method="inclusive")
    conditions = with_profiler, (low, high), as_sizes(graph, inputs) is not None
    return Profile(graph, seconds, nodes, fused, sizes, watch.runtime.name, kernel_ops, *conditions)


def _measured(watch: Stopwatch, folder: str) -> tuple[list[_Turn], Trace]:
    with waiting("Starting the profiler"):
        watch.ask("start_profiler", folder)
        watch.ask("time", 1, True)
    count = watch.warm_up + 1
    most = min(MOST_SPANS // (count * len(watch.graph) or 1), MOST_TURNS)
    pairs: list[tuple[float, float]] = []
    deadline = monotonic() + SECONDS
    with progress("Profiling", "runs") as advance:
        while len(pairs) < FEWEST_TURNS or (len(pairs) < most and monotonic() < deadline):
            pairs.append((watch.time(), watch.ask("time", count, True)[-1]))
            advance()
    trace = watch.ask("trace")
    return [_Turn(*pair, spans) for pair, spans in zip(pairs, trace.runs[count::count])], trace


def _busy(turn: _Turn, in_kernels: float, is_serial: bool) -> float:
    """The share of a run that goes into its kernels. The rest is the cost of the call, and waiting for threads."""
    if not in_kernels:
        return 0.0
    if not is_serial:  # its gaps hold both the runtime's waiting and the profiler's work, so the plain run has to tell
        return min(in_kernels / min(turn.plain, turn.profiled), 1.0)
    outside = turn.profiled - (turn.spans[-1].end - turn.spans[0].start)
    return in_kernels / (in_kernels + max(outside, 0))


def _by_kernel(spans: Iterable[Span]) -> dict[str, float]:
    """Kernels that run side by side, as in TensorFlow, share that stretch of time. So the sum is time on the clock."""
    edges = sorted(edge for name, start, end in spans for edge in ((start, False, name), (end, True, name)))
    seconds: dict[str, float] = defaultdict(float)
    running: list[str] = []
    for (time, is_end, name), (until, _, _) in pairwise(edges):
        if is_end:
            running.remove(name)
        else:
            running.append(name)
        for each in running:
            seconds[each] += (until - time) / len(running)
    return seconds


def _in_our_names(kernels: Mapping[str, Kernel], watch: Stopwatch, graph: Graph) -> dict[str, Kernel]:
    origins = _origins(watch.graph, graph)
    nodes = {result: origins.get(node) for result, node in watch.runtime.nodes_by_result(watch.graph).items()}

    def ours(results: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in map(nodes.get, results) if name and not graph[name].kind.is_source)

    return {name: k._replace(gives=ours(k.gives), named_after=ours(k.named_after)) for name, k in kernels.items()}


def _origins(translated: Graph, graph: Graph) -> dict[str, str]:
    """A node that was built in Python may have become several. They are written in its place, and end with its name.

    Only a node with several results leaves no name behind.
    """
    order = [node.name for node in graph if node.name in translated or node.ports > 1]
    origins, place = {}, 0
    for node in translated:
        if node.name in graph:
            place = order.index(node.name, place) + 1
            origins[node.name] = node.name
        elif place < len(order):
            origins[node.name] = order[place]
    return origins

"""Gets graphs loaded and warmed up in their runtimes, on inputs that they run on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np

from vizopt.check.graphs import Graphs
from vizopt.check.inputs import (
    ONES,
    ORDINARY,
    Given,
    Shapes,
    expect_small,
    fitting_shapes,
    generate,
    given_inputs,
    has_default,
    misfit,
    sized,
)
from vizopt.check.report import SUPPLY_INPUTS
from vizopt.check.sizes import Sizes, as_sizes, decoder_lengths, sizes_of, sizes_text
from vizopt.errors import CannotEvaluate
from vizopt.formats.recognition import format_of_graph
from vizopt.formats.runtime import Arrays
from vizopt.ir.graph import Graph
from vizopt.ir.names import is_mask_name
from vizopt.ir.node import Ref
from vizopt.progress import waiting
from vizopt.worker import Failure

LENGTH, IMAGE = 128, 224
"""Typical sizes, for those that are not given. The first axis is taken for the batch, and is 1."""
BURST, LONGEST_BURST = 0.005, 200
"""Seconds, and runs. A quick model runs several times in a row, so that the word from the worker does not count."""
QUICK = 0.05
"""Seconds. A quicker run is preceded by one that is not timed, since the other model has emptied the caches."""
_TRY_SMALLER = "If the model has positions for only so many tokens, try smaller sizes."


class _DoesNotRun(Failure):
    """The graph loads, so other inputs may do."""


class Stopwatch:
    """Times one graph. Its methods raise Failure."""

    def __init__(self, graph: Graph, ask: Callable[..., Any]) -> None:
        self.graph, self.ask, self.runtime = graph, ask, format_of_graph(graph).runtime()
        self.burst, self.warm_up = 1, 0

    def load(self) -> None:
        """Anew. In its first runs a runtime still rewrites the graph, plans memory and fills caches."""
        self.ask("load")
        try:
            self.ask("time", 1)
        except Failure as failure:
            raise _DoesNotRun(failure) from None
        (seconds,) = self.ask("time", 1)
        self.burst = min(max(int(BURST / (seconds or BURST)), 1), LONGEST_BURST)
        self.warm_up = int(seconds < QUICK)

    def time(self) -> float:
        """The seconds of a run."""
        return float(median(self.ask("time", self.warm_up + self.burst)[self.warm_up :]))


@contextmanager
def stopwatches(graphs: Graphs, given: Given, *, has_both: bool) -> Iterator[tuple[Sequence[Stopwatch], Sizes]]:
    """For the original, or for both, with the sizes at which they run. Raises VizoptError if they do not run."""
    problems = []
    for feed in _feeds(graphs.old, given):
        sizes, watches, count = sizes_of(graphs.old, feed), list[Stopwatch](), 1 + has_both
        try:
            with ExitStack() as stack:
                with waiting(f"Loading the model in {graphs.runtime}"):
                    for graph, arrays in [(graphs.old, feed), (graphs.new, graphs.for_new(feed))][:count]:
                        watches.append(_loaded(graphs.translated(graph), arrays, stack))
                yield watches, sizes
            return
        except Failure as failure:
            subject = "the second graph" if 0 < len(watches) < count else graphs.old.name
            where = f" at {sizes_text(sizes)}" * bool(sizes)
            problems.append(f"{graphs.runtime} cannot time {subject}{where}: {str(failure).rstrip('.')}.")
            if len(watches) == count or not isinstance(failure, _DoesNotRun):
                raise CannotEvaluate(problems[-1]) from None
    chosen = as_sizes(graphs.old, given)
    advice = [_TRY_SMALLER] * bool(chosen) + [SUPPLY_INPUTS] * (chosen is not None)
    raise CannotEvaluate(" ".join([problems[0], *advice]))


def _loaded(graph: Graph, feed: Arrays, stack: ExitStack) -> Stopwatch:
    watch = Stopwatch(graph, stack.enter_context(format_of_graph(graph).runtime().timed(graph, feed)))
    watch.load()
    return watch


def _feeds(graph: Graph, given: Given) -> Iterator[Arrays]:
    """The best first. Types do not show every limit, such as the longest sequence that a model has positions for."""
    if (sizes := as_sizes(graph, given)) is None:
        yield given_inputs(graph, given)
        return
    typical = _typical_shapes(graph, sizes)
    if not misfit(graph, typical):
        yield _made_up(graph, typical)
    yield from (_made_up(graph, shapes) for shapes in fitting_shapes(graph, sizes) if shapes != typical)


def typical_sizes(graph: Graph) -> Sizes:
    """Those at which it is timed if none are given, should it run at them."""
    return sizes_of(graph, {name: SimpleNamespace(shape=shape) for name, shape in _typical_shapes(graph, {}).items()})


def _typical_shapes(graph: Graph, given: Sizes) -> Shapes:
    """A decoder with a cache adds one token."""
    known = {**graph.dialect.example_sizes(graph), **given}
    lengths = decoder_lengths(graph, known, 1, LENGTH - 1)
    is_image = not lengths and any(graph.type_of(Ref(name)).rank == 4 for name in graph.inputs)
    return sized(graph, [1, IMAGE if is_image else LENGTH], known=lengths or known)


def _made_up(graph: Graph, shapes: Shapes) -> Arrays:
    """With nothing masked, since a runtime may skip what is."""
    shapes = {name: shape for name, shape in shapes.items() if not has_default(graph[name])}
    expect_small(shapes)
    masks = {name: s for name, s in shapes.items() if is_mask_name(name) and graph[name].types[0].dtype in _WHOLE}
    rng = np.random.default_rng(0)
    return {**generate(graph, shapes, ORDINARY, rng).arrays, **generate(graph, masks, ONES, rng).arrays}


_WHOLE = ("bool", "int32", "int64")

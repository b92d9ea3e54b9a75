"""`optimize`: the built-in passes, a user's options and the engine, put together."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from vizopt.engine.driver import drive
from vizopt.engine.pipeline import Choice, Options, select
from vizopt.engine.run import Run, stray_sites
from vizopt.engine.step import Step
from vizopt.formats.files import as_graph
from vizopt.progress import progress


def optimize(
    graph: Any,
    *,
    aggressive: bool = False,
    enable: Iterable[Choice] = (),
    disable: Iterable[Choice] = (),
    only: Iterable[Choice] | None = None,
    exact: bool = False,
    opset: int | None = None,
    order: Iterable[str] = (),
) -> Run:
    """Rewrites a graph until no rule fires, and records every step.

    Args:
        graph: A graph, a term, or anything that `load` takes.
        aggressive: Also run the aggressive rules, which cancel and move transposes across other ops.
        enable: Rule names, pass names or your own rules, to run as well.
        disable: Rule names, pass names, rules, or sites ("rule@node"), not to run. This beats the others.
        only: Run exactly these. Dead nodes then stay unless "prune" is among them.
        exact: Leave out the rules that may change how floats round.
        opset: Raise an ONNX model to this opset, so that rules may use its newer ops.
        order: Pass names. These passes trade places so as to run in this order.
    """
    options = Options(aggressive, enable, disable, only, exact, opset, order)  # type: ignore[arg-type]
    with progress("Optimizing", "steps") as advance:
        run = run_with(graph, options, advance)
    for message in stray_sites(run):
        warnings.warn(message, stacklevel=2)
    if run.error:
        warnings.warn(f"{run.error} The steps so far are kept.", stacklevel=2)
    return run


def run_with(graph: Any, options: Options, on_step: Callable[[Step], object] | None = None) -> Run:
    """Like `optimize`, but silent. `on_step` may raise to cancel."""
    from vizopt.rules.passes import PASSES  # over a hundred rules and their examples: not at import time

    return drive(as_graph(graph), select(PASSES, options), options, on_step)

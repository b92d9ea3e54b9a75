"""Compares two graphs end to end. Our evaluator shares our rules' assumptions, so a real runtime goes first."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.check.inputs import GIVEN, ORDINARY, Feed
from vizopt.check.numerics import EPSILON, as_numbers, is_float, relative_error, unequal, worst
from vizopt.check.report import IDENTICAL, NOT_CHECKED, ROUNDING, STATUSES, WRONG, Fault, Verdict
from vizopt.check.steps import is_random
from vizopt.check.values import Values
from vizopt.engine.history import History
from vizopt.errors import CannotEvaluate, VizoptError
from vizopt.formats.files import in_format
from vizopt.formats.recognition import format_of_graph
from vizopt.formats.runtime import Arrays, Outcome, Refusal
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node
from vizopt.ops.core.budget import SAMPLING
from vizopt.ops.core.dialect import FRAMEWORK_NEUTRAL
from vizopt.progress import waiting
from vizopt.worker import Failure

Judgement = tuple[Verdict, Fault | None]
Runner = Callable[[Graph, Sequence[Arrays]], list[Outcome]]

FLIPPED = 0.01
"""The share of whole numbers, such as an ArgMax's, that rounding before them may tip over."""


@dataclass(frozen=True)
class Tolerance:
    """How far a whole model's result may drift, relative to its largest element."""

    drift: float
    is_quantized: bool

    @staticmethod
    def of(graph: Graph) -> Tolerance:
        """Half the digits of the narrowest float in the graph."""
        found = [EPSILON[t.dtype] for node in graph.walk() for t in node.types if t.dtype in EPSILON]
        is_quantized = any(node.kind is ops.Quantize or "Quant" in node.op for node in graph.walk())
        return Tolerance(
            max(max(found, default=0) ** 0.5, 0.02 if is_quantized else 1e-7 if found else 0), is_quantized
        )

    def judge(self, name: str, before: Any, after: Any, nudged: Any = None) -> Judgement:
        """`nudged` is `before` for inputs that differ in their last digits."""
        if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
            return _worst(self.judge(name, *pair) for pair in zip(before, after))
        if not isinstance(before, np.ndarray) and before == after:
            return Verdict(IDENTICAL), None
        if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
            return self.judge(name, *(np.array([each[key] for key in before]) for each in (before, after)))
        if (was := _described(before)) != (now := _described(after)) or not isinstance(before, np.ndarray):
            return Verdict(WRONG, np.inf, f"{name} was {was} and is {now}."), Fault(name)
        suspect, error = unequal(before, after), np.inf
        if not suspect.any():
            return Verdict(IDENTICAL), None
        if before.dtype != object:
            a, b = as_numbers(before), as_numbers(after)
            error = relative_error(a, b)
            with np.errstate(all="ignore"):
                slack = self._slack(before, a, suspect)
                if isinstance(nudged, np.ndarray) and nudged.shape == a.shape:
                    moved = np.abs(as_numbers(nudged) - a)
                    slack += 8 * moved.max(initial=0, where=np.isfinite(moved))
                suspect &= ~(np.abs(a - b) <= slack) | (slack == 0)
            if not suspect.any():
                return Verdict(ROUNDING, error), None
        index = worst(before, after, suspect)
        fault = Fault(name, index, before.item(index), after.item(index))
        return Verdict(WRONG, error or np.inf, f"{fault}."), fault

    def _slack(self, before: Any, numbers: Any, differs: Any) -> float:
        scale = float(np.abs(numbers).max(initial=0, where=np.isfinite(numbers)))
        if is_float(before) or before.dtype.kind == "c":
            return (self.drift or EPSILON["float32"] ** 0.5) * scale
        if self.drift and differs.mean() <= FLIPPED:
            return np.inf
        return max(1, self.drift * scale) if self.is_quantized and before.dtype.name in ("int8", "uint8") else 0


def compare_outputs(a: Graph, b: Graph, feeds: Sequence[Feed]) -> Judgement:
    """Only on ordinary inputs: runtimes differ among themselves in what their ops make of NaN."""
    if missing := [name for name in a.outputs if name not in b.outputs]:
        return Verdict(WRONG, np.inf, f"The output {missing[0]!r} is gone."), Fault(missing[0])
    feeds = list(takewhile(lambda feed: feed.style in (GIVEN, ORDINARY), feeds))
    drawn = [{node.name for node in graph.walk() if is_random(node)} for graph in (a, b)]
    if drawn[0] and drawn[1] - drawn[0]:
        return Verdict(NOT_CHECKED, reason="Its random ops have other names now, so they draw other numbers."), None
    if huge := next((node for graph in (a, b) for node in graph.walk() if _is_huge(node)), None):
        return Verdict(NOT_CHECKED, reason=f"The result of {huge.name!r} is too large to compute."), None
    try:
        with waiting("Comparing the outputs"):
            return _in_runtime(a, b, feeds, is_random=bool(drawn[0]))
    except Refusal as refusal:
        return Verdict(NOT_CHECKED, reason=str(refusal)), None
    except VizoptError as error:
        obstacle = str(error).rstrip(".") + "."
    try:
        verdict, fault = _compared(a, b, feeds, _in_numpy, "numpy")
    except VizoptError as error:
        return Verdict(NOT_CHECKED, reason=f"{obstacle} {error}"), None
    return Verdict(verdict.status, verdict.error, f"{verdict.reason} {obstacle}"), fault


def _is_huge(node: Node) -> bool:
    """Weights are as large as their file, so only what is made from next to nothing counts."""
    is_stored = node.kind.is_source and not getattr(node.params.get("tensor"), "is_splat", False)
    if is_stored or node.kind.passes_through or node.kind is ops.Transpose:
        return False
    return any(type.is_static and type.size > SAMPLING.elements for type in node.types)  # type: ignore[operator]


def _in_runtime(a: Graph, b: Graph, feeds: Sequence[Feed], *, is_random: bool) -> Judgement:
    format = format_of_graph(b if a.dialect is FRAMEWORK_NEUTRAL else a)
    is_translated = FRAMEWORK_NEUTRAL in (a.dialect, b.dialect)
    if is_translated and is_random:
        raise CannotEvaluate("Only numpy draws the same numbers for a graph that was built in Python.")
    a, b = (in_format(graph, format) if graph.dialect is FRAMEWORK_NEUTRAL else graph for graph in (a, b))
    name = " and ".join(dict.fromkeys(format_of_graph(graph).runtime().name for graph in (a, b)))
    return _compared(a, b, feeds, _in_own_runtime, name, may_fail=is_translated)


def _in_own_runtime(graph: Graph, feeds: Sequence[Arrays]) -> list[Outcome]:
    return format_of_graph(graph).runtime().run(graph, feeds)


def _compared(
    a: Graph, b: Graph, feeds: Sequence[Feed], run: Runner, name: str, *, may_fail: bool = False
) -> Judgement:
    """Raises VizoptError if `a` runs on none of the feeds."""
    try:
        outcomes = run(a, [feed.arrays for feed in feeds])
    except Failure as failure:
        raise CannotEvaluate(f"{name} cannot run the original: {failure}") from failure
    wanted = [(feed, befores) for feed, befores in zip(feeds, outcomes) if not isinstance(befores, Failure)]
    if not wanted:
        raise CannotEvaluate(f"{name} cannot run the original on these inputs: {outcomes[-1]}")
    try:
        got = [dict(zip(b.outputs, _outputs(each))) for each in run(b, [_for(b, feed.arrays) for feed, _ in wanted])]
    except Failure as failure:
        if may_fail:
            raise CannotEvaluate(str(failure)) from failure
        reason = f"{name} runs the original, but not the result: {failure}"
        return Verdict(WRONG, np.inf, reason), Fault(next(iter(a.outputs), ""), inputs=feeds[0].arrays, reproducer=a)
    tolerance, judgements = max(Tolerance.of(a), Tolerance.of(b), key=lambda each: each.drift), []
    for (feed, befores), afters in zip(wanted, got):
        verdict, fault = _worst(tolerance.judge(key, x, afters[key]) for key, x in zip(a.outputs, befores))
        if fault and not any(map(is_random, a.walk())) and (nudged := _nudged_results(a, run, feed.arrays)):
            verdict, fault = _worst(tolerance.judge(k, x, afters[k], y) for k, x, y in zip(a.outputs, befores, nudged))
        judgements.append((verdict, fault and replace(fault, inputs=feed.arrays, reproducer=a)))
    verdict, fault = _worst(judgements)
    sets = f"{len(wanted)} sets of random inputs" if len(wanted) > 1 else wanted[0][0].style
    return Verdict(verdict.status, verdict.error, f"{verdict.reason} Compared in {name}, on {sets}.".strip()), fault


def _outputs(outcome: Outcome) -> list[Any]:
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def _for(graph: Graph, arrays: Arrays) -> dict[str, Any]:
    return {name: arrays[name] for name in graph.inputs if name in arrays}


def _nudged_results(graph: Graph, run: Runner, arrays: Arrays) -> list[Any] | None:
    """Shows how much the model itself magnifies rounding."""
    rng = np.random.default_rng(0)

    def nudged(array: Any) -> Any:
        factors = 1 + EPSILON[dtypes.from_numpy(array.dtype)] * rng.uniform(-2, 2, array.shape)
        return np.asarray(array * factors).astype(array.dtype)

    try:
        return _outputs(*run(graph, [{name: nudged(a) if is_float(a) else a for name, a in arrays.items()}]))
    except Failure:
        return None


def _in_numpy(graph: Graph, feeds: Sequence[Arrays]) -> list[Outcome]:
    def outcome(arrays: Arrays) -> Outcome:
        values = Values(History(graph).now, arrays)
        try:
            results = [values[ref] for ref in graph.outputs.values()]
        except CannotEvaluate:
            raise
        except VizoptError as error:
            return Failure(str(error))
        if values.made_up:
            raise CannotEvaluate(f"There is no numpy kernel for {graph[min(values.made_up)].op}.")
        return results

    return [outcome(arrays) for arrays in feeds]


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtypes.short(dtypes.from_numpy(value.dtype))}{list(value.shape)}"
    return f"a sequence of {len(value)}" if isinstance(value, tuple) else repr(value)[:60]


def _worst(outcomes: Iterable[Judgement]) -> Judgement:
    return max(outcomes, key=lambda o: (STATUSES.index(o[0].status), o[0].error), default=(Verdict(IDENTICAL), None))

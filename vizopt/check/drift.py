"""Judges the outputs that two graphs gave: are they apart, and if so, is that a place's fault, or only rounding?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from vizopt.check.graphs import Graphs, Results, succeeded
from vizopt.check.inputs import GIVEN, Feed
from vizopt.check.numerics import is_float, unequal
from vizopt.check.places.distance import distance, is_numeric
from vizopt.check.places.judging import FLIPPED, Places, is_quantizing, judge_places
from vizopt.check.report import NOT_CHECKED, ROUNDING, SUPPLY_INPUTS, WRONG, Fault, Verdict
from vizopt.check.tolerance import Judgement, Tolerance, worst_of
from vizopt.ir.graph import Graph
from vizopt.progress import waiting
from vizopt.worker import Failure

MAGNIFIED = {"rounding": 0.01, "quantizing": 0.25}
"""How far a model may magnify what its places add, and still pass."""
Outputs = Mapping[str, Any]


@dataclass(eq=False)
class Comparison:
    """What running both graphs has shown."""

    graphs: Graphs
    verdict: Verdict
    fault: Fault | None = None
    feeds: Sequence[Feed] = ()
    """Those on which both ran, the most telling first."""
    doubts: list[str] = field(default_factory=list)
    known_places: Places | None = None
    fully_masked: str = ""
    """How the outputs differ where a mask hides a whole row, if they do."""

    @property
    def places(self) -> Places:
        """Found when they are first needed, since that takes several more runs."""
        if self.known_places is None:
            with waiting("Matching tensors"):
                self.known_places = judge_places(self.graphs, self.feeds[0].arrays) if self.feeds else Places()
        return self.known_places


@dataclass(frozen=True, eq=False)
class Drift:
    """The outputs of both graphs for each feed, with the runtime's optimizations off."""

    graphs: Graphs
    tolerance: Tolerance
    feeds: Sequence[Feed]
    befores: Sequence[Outputs]
    afters: Sequence[Outputs]
    steps_hold: bool
    """Each step between the graphs was judged already, and none is wrong."""
    masked_before: Results | None = None
    masked_after: Results | None = None
    """Where a mask hides a whole row, if that was tried."""

    def comparison(self) -> Comparison:
        graphs, feeds, found = self.graphs, self.feeds, self._worst()
        sets = f"{len(feeds)} sets of random inputs" if len(feeds) > 1 else feeds[0].style
        remarks = [found.verdict.reason, f"Compared in {graphs.runtime}, on {sets}."]
        remarks += [f"The input {new!r} was given the values of {old!r}." for new, old in graphs.inputs.items()]
        found = replace(
            found, feeds=[*found.feeds, *(f for f in feeds if f is not found.feeds[0])], doubts=self._blank()
        )
        if found.verdict.status not in (WRONG, NOT_CHECKED):
            found.fully_masked = self._fully_masked()
        if not found.fault and graphs.have_optimizer:
            verdict, fault = self._at_defaults()
            if fault:
                return replace(found, verdict=verdict, fault=fault)
            remarks.append(verdict.reason)
        return replace(found, verdict=replace(found.verdict, reason=" ".join(filter(None, remarks))))

    def _worst(self) -> Comparison:
        """The first feed that does not pass, or else that of the largest error."""
        passed = []
        for number in range(len(self.feeds)):
            if (found := self._judged(number)).verdict.status in (WRONG, NOT_CHECKED):
                return found
            passed.append(found)
        return max(passed, key=lambda each: (each.verdict.status == ROUNDING, each.verdict.error))

    def _judged(self, number: int) -> Comparison:
        """Outputs that are too far apart are wrong, unless no place adds more than rounding."""
        feed, befores, afters, tolerance = self.feeds[number], self.befores[number], self.afters[number], self.tolerance
        verdict, fault = self._apart([befores], [afters], [feed])
        found = Comparison(self.graphs, verdict, fault, [feed])
        if fault is None:
            return found
        drifted = [name for name in befores if tolerance.judge(name, befores[name], afters[name])[1]]
        can_be_rounding = not any(
            name in tolerance.bounds or _has_broken(befores[name], afters[name]) for name in drifted
        )
        # Matching a large model's tensors takes minutes, and made-up inputs are not worth that if it cannot pass.
        if not (can_be_rounding and self.steps_hold and feed.style != GIVEN and self._is_chaotic(number, drifted)):
            if wrong := found.places.wrong:
                return replace(found, fault=wrong[0].fault)
            if not (found.places and can_be_rounding):
                return found
        reason = f"No place adds more than {self._cause} does"
        if all(_is_near(befores[name], afters[name], self._limit) for name in drifted):
            return replace(found, verdict=Verdict(ROUNDING, verdict.error, f"{reason}."), fault=None)
        moved, name = max((distance(befores[name], afters[name]), name) for name in drifted)
        effect = f"{name} moves by {moved:.0%} of its norm." if np.isfinite(moved) else verdict.reason
        advice = "Say how far it may move with `rtol` and `atol`, or compare an earlier tensor with `outputs`."
        reason += f", but the model magnifies that too much to tell: {effect} {advice}"
        return replace(found, verdict=Verdict(NOT_CHECKED, verdict.error, reason), fault=None)

    @cached_property
    def _cause(self) -> str:
        return "quantizing" if is_quantizing([*self.graphs.old.walk()], [*self.graphs.new.walk()]) else "rounding"

    @property
    def _limit(self) -> float:
        return max(MAGNIFIED[self._cause], 2 * self.tolerance.drift)

    def _is_chaotic(self, number: int, names: Sequence[str]) -> bool:
        """Do these outputs go past the limit, and those of the original too, if only the runtime optimizes it?"""
        befores, afters = self.befores[number], self.afters[number]
        if self.graphs.is_in_numpy or any(_is_near(befores[name], afters[name], self._limit) for name in names):
            return False
        olds = self._old_defaults
        return not isinstance(olds, Failure) and not any(
            _is_near(befores[n], olds[number][n], self._limit) for n in names
        )

    def _apart(self, wanted: Sequence[Outputs], got: Sequence[Outputs], feeds: Sequence[Feed] = ()) -> Judgement:
        judgements = [self.tolerance.judge_all(*pair) for pair in zip(wanted, got)]
        verdict, fault = worst = worst_of(judgements)
        arrays = (feeds or self.feeds)[judgements.index(worst)].arrays
        return verdict, fault and replace(fault, inputs=arrays, reproducer=self.graphs.old)

    def _blank(self) -> list[str]:
        """Doubts about outputs that are equal only because there is nothing in them."""
        old = self.graphs.old
        blank = [name for name in old.outputs if all(_is_blank(each[name]) for each in self.befores)]
        blank = [name for name in blank if 0 not in (old.type_of(old.outputs[name]).shape or ())]
        return [
            f"The output {n!r} is empty or all NaN on these inputs, so it shows nothing. {SUPPLY_INPUTS}" for n in blank
        ]

    def _fully_masked(self) -> str:
        before, after = self.masked_before, self.masked_after
        if before is None or after is None or isinstance(before, Failure):
            return ""
        if isinstance(after, Failure):
            return f"Where a mask hides a whole row, the original runs, but not the result: {after}"
        faults = (self.tolerance.judge(name, before[name], after[name])[1] for name in before)
        apart = [f for f in faults if f and not _is_near(before[f.tensor], after[f.tensor], self._limit)]
        return f"Where a mask hides a whole row, the outputs differ: {apart[0]}." if apart else ""

    # With the runtime's own optimizations on, as users run it

    def _optimized(self, graph: Graph, feeds: Sequence[Outputs]) -> list[dict[str, Any]] | Failure:
        try:
            return [*map(succeeded, self.graphs.run(graph, feeds, optimized=True))]
        except Failure as failure:
            return failure

    @cached_property
    def _old_defaults(self) -> list[dict[str, Any]] | Failure:
        return self._optimized(self.graphs.old, [feed.arrays for feed in self.feeds])

    def _at_defaults(self) -> Judgement:
        """What they do to the original too is the runtime's doing. Without a fault, only the reason counts."""
        graphs, settings = self.graphs, f"{self.graphs.runtime}'s default settings"
        holds = Verdict(ROUNDING, reason=f"It holds at {settings} too."), None
        news = self._optimized(graphs.new, [graphs.for_new(feed.arrays) for feed in self.feeds])
        if not isinstance(news, Failure) and not all(
            self._apart(each, news)[1] for each in (self.befores, self.afters)
        ):
            return holds
        if isinstance(olds := self._old_defaults, Failure):
            return Verdict(ROUNDING, reason=f"At {settings} the original does not run either: {olds}"), None
        if isinstance(news, Failure):
            return broken(graphs, f"At {settings} the original runs, but not the result: {news}", self.feeds[0])
        verdict, fault = self._apart(olds, news)
        own, plain = self._apart(self.befores, olds)[0], self._apart(self.befores, self.afters)[0]
        if own.status == WRONG and verdict.error <= max(8 * own.error, 2 * plain.error):
            reason = (
                f"At {settings} the original moves too (error {own.error:.1e}), so that difference is the runtime's."
            )
            return Verdict(ROUNDING, reason=reason), None
        if fault is None or (plain.status == WRONG and verdict.error <= 2 * plain.error):
            return holds
        return replace(verdict, reason=f"Only at {settings}, where the original holds: {verdict.reason}"), fault


def broken(graphs: Graphs, reason: str, feed: Feed | None = None) -> Judgement:
    """On a result that does not load or run."""
    fault = Fault(next(iter(graphs.old.outputs), ""), inputs=feed.arrays if feed else {}, reproducer=graphs.old)
    return Verdict(WRONG, np.inf, reason), fault


def _is_blank(value: Any) -> bool:
    return is_numeric(value) and (not value.size or (is_float(value) and bool(np.isnan(value).all())))


def _has_broken(before: Any, after: Any) -> bool:
    """Rounding may change a size that the data decides, but neither a dtype nor whether all is finite."""
    if not (is_numeric(before) and is_numeric(after)):
        return False
    return before.dtype != after.dtype or np.isfinite(before).all() != np.isfinite(after).all()


def _is_near(before: Any, after: Any, limit: float) -> bool:
    is_whole = is_numeric(before) and is_numeric(after) and not is_float(before) and before.shape == after.shape
    if is_whole and before.dtype.name not in ("int8", "uint8"):
        return bool(unequal(before, after).mean() <= FLIPPED)
    return distance(before, after) <= limit

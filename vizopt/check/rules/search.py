"""`rule.check()`: looks for a graph and inputs on which a rule breaks its promise."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

import numpy as np

from vizopt import ops
from vizopt.builder.building import build
from vizopt.check import inputs
from vizopt.check.inputs import Feed
from vizopt.check.numerics import Severity
from vizopt.check.rules.generation import INVALID, random_term
from vizopt.check.rules.instances import instance
from vizopt.check.rules.mutation import mutated
from vizopt.check.rules.shrinking import plainest, smallest
from vizopt.check.steps import Finding, Judge
from vizopt.engine.rule import EXACT, PRUNE, RAISE_OPSET, ROUNDING, UNSAFE, Rule
from vizopt.engine.step import Step
from vizopt.errors import VizoptError, expect_count
from vizopt.ir import dtypes
from vizopt.ir.frozen import frozen
from vizopt.ir.graph import Graph
from vizopt.markup import render
from vizopt.progress import progress
from vizopt.runs.examples import graph_of, near_misses, run_alone

TRIALS = 400
PATIENCE = 3000
"""How many graphs are tried before giving up on a rule that has not fired."""

MAX_STEPS = 4
PLAIN_GRAPHS = 20
"""So many come first without constants or variations, since they make the clearest counterexamples."""

_PROMISES = {EXACT: Severity.REORDERED, ROUNDING: Severity.ROUNDED, UNSAFE: Severity.UNSAFE}
_CLASSES = dict(zip(Severity, (EXACT, EXACT, ROUNDING, UNSAFE, "wrong")))
_EVERYDAY = (inputs.ORDINARY, inputs.WHOLE, inputs.POSITIVE, inputs.SPREAD)
_SPECIAL = (inputs.NAN, inputs.ZEROS, inputs.INFINITE, inputs.ONES, inputs.ROWS)


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample:
    """A rewrite, and inputs for which it changes the result."""

    step: Step
    inputs: Mapping[str, Any]
    before: Any
    after: Any
    """The two results. None where there is none, as when an ordering is lost."""
    reason: str

    def __str__(self) -> str:
        given = ", ".join(f"{name} = {_text(array)}" for name, array in self.inputs.items())
        outcome = self.reason
        if isinstance(self.before, np.ndarray) and self.before.size <= 16 and _text(self.before) != _text(self.after):
            outcome = f"it gives {_text(self.before)} before and {_text(self.after)} after."
        return f"{self.step.explanation} {f'With {given}, {outcome}' if given else f'Then {outcome}'}"

    def __repr__(self) -> str:
        return f"<Counterexample: {self}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        return _bundle([str(self)], self)


@dataclass(frozen=True, eq=False, repr=False)
class RuleReport:
    """What a search for a counterexample found. It is evidence, and never a proof."""

    rule: Rule
    ok: bool
    """It fired, and on floats it never raised and kept the promise of its declared class."""
    observed: str | None
    """"exact", "rounding", "unsafe" or "wrong". None if it never fired."""
    trials: int
    counterexample: Counterexample | None = None
    """There may be one for a rule that is ok: for integers only, or because it is declared unsafe."""
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.ok

    @property
    def summary(self) -> str:
        if self.observed is None:
            return f"{self.rule.name}: not ok, since it could not be tried."
        found = f"{'a' if self.counterexample else 'no'} counterexample in {self.trials:,} trials"
        classes = f"Declared {self.rule.numerics}, observed {self.observed}."
        return f"{self.rule.name}: {'ok' if self.ok else 'NOT ok'}, {found}. {classes}"

    def _lines(self) -> list[str]:
        return [self.summary, *([str(self.counterexample)] if self.counterexample else []), *self.notes]

    def __str__(self) -> str:
        return "\n  ".join(self._lines())

    def __repr__(self) -> str:
        return f"<RuleReport {self.summary}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        return _bundle(self._lines(), self.counterexample)


def _bundle(lines: list[str], example: Counterexample | None) -> dict[str, str]:
    svg = example.step.draw(values=example.inputs)._repr_mimebundle_()[0]["image/svg+xml"] if example else ""
    return {"text/plain": "\n".join(lines), "text/html": render("reports.rule_check", lines, svg)}


def _text(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    text = np.array2string(value, separator=", ", threshold=24, formatter={"all": str})
    return " ".join(text.split())


class _Case(NamedTuple):
    step: Step
    finding: Finding

    @property
    def level(self) -> Severity:
        return self.finding.level or Severity.SAME

    @property
    def is_on_integers(self) -> bool:
        root = self.step.old.get(self.step.root)
        nodes = [root, *(self.step.old.get(name) for name, _ in root.args[:1])] if root else []
        types = [type for node in nodes if node for type in node.types]
        found = {type.dtype for type in types}
        return bool(found & dtypes.INTEGERS) and not found & dtypes.FLOATS


@dataclass
class _Search:
    rule: Rule
    seed: int
    trials: int = 0
    worst: dict[bool, _Case] = field(default_factory=dict)
    """On integers, and on all else."""
    fired_on: list[Graph] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """The first message for each way in which a run stopped: "loop", "integers" or "raised"."""
    stretching: str = ""
    declined: str = ""

    def cases(self, graph: Graph, styles: Iterable[str], rng: np.random.Generator) -> Iterator[_Case]:
        run = run_alone(self.rule, graph)
        if run.error:
            has_floats = any(type.dtype in dtypes.FLOATS for node in graph for type in node.types)
            way = "loop" if run.error.__cause__ is None else "raised" if has_floats else "integers"
            self.errors.setdefault(way, str(run.error))
        if run.steps:
            judge = Judge(run.steps[: 1 if run.error else MAX_STEPS], strict=True)
            for number, style in enumerate(styles):
                feed = inputs.generate(graph, inputs.sized(graph, [1] if number % 3 == 2 else None), style, rng)
                yield from _judged(judge, feed)

    def attempt(self, graph: Graph, rng: np.random.Generator) -> None:
        turn = len(self.fired_on)
        styles = [_EVERYDAY[turn % 4], _SPECIAL[turn % 5], _EVERYDAY[(turn + 1) % 4], _SPECIAL[(turn + 2) % 5]]
        cases = list(self.cases(graph, styles, rng))
        if cases:
            self.fired_on.append(graph)
            self.trials += len({id(case.finding.feed) for case in cases})
        elif not self.stretching:
            self._note_declines(graph)
        for case in cases:
            is_on_integers = case.is_on_integers
            if case.level > self.worst.setdefault(is_on_integers, case).level:
                self.worst[is_on_integers] = case

    def _note_declines(self, graph: Graph) -> None:
        for _, decline in near_misses(self.rule, graph):
            self.declined = decline.reason
            if decline.reason.startswith("the result would be"):
                leaves = [node for node in graph if node.kind.is_source]
                types = ", ".join(f"{n.name if n.kind is ops.Input else 'a constant'}: {n.types[0]}" for n in leaves)
                self.stretching = f"It can change the type, and vizopt declines it there. With {types}, {decline}."

    def shrunk(self, case: _Case) -> Counterexample:
        def is_as_bad(other: _Case) -> bool:
            return other.level >= case.level and other.is_on_integers == case.is_on_integers

        def on_graph(graph: Graph) -> _Case | None:
            styles = [case.finding.feed.style if case.finding.feed else inputs.WHOLE, *_EVERYDAY[:2]] * 5
            return next(filter(is_as_bad, self.cases(graph, styles, np.random.default_rng(self.seed))), None)

        small = smallest(case.step.history.base, case, on_graph)
        judge = Judge([small.step], strict=True)
        assert small.finding.feed is not None
        step, finding = plainest(
            small.finding.feed.arrays,
            small,
            lambda arrays: next(filter(is_as_bad, _judged(judge, Feed(inputs.GIVEN, arrays))), None),
        )
        assert finding.feed is not None
        return Counterexample(step, frozen(finding.feed.arrays), *finding.results, finding.reason)


def _judged(judge: Judge, feed: Feed) -> Iterator[_Case]:
    return (case for case in map(_Case, judge.steps, judge.findings(feed)) if case.finding.level is not None)


def check_rule(rule: Rule, *, trials: int | None = None, seed: int = 0) -> RuleReport:
    """A trial is one graph on which the rule fires, with one set of inputs."""
    expect_count("trials", TRIALS if trials is None else trials, 1)
    expect_count("seed", seed)
    if rule in (PRUNE, RAISE_OPSET):
        raise VizoptError(f"{rule.name} works on whole graphs. Check it in a run, with run.check().")
    wanted, search, rng = trials or TRIALS, _Search(rule, seed), np.random.default_rng(seed)
    with progress("Searching", "graphs") as advance:
        for tried, graph in enumerate(_graphs(rule, search.fired_on, Random(int(seed)))):
            if graph is not None:
                search.attempt(graph, rng)
            advance()
            is_refuted = False in search.worst and search.worst[False].level == Severity.WRONG
            if is_refuted or search.trials >= wanted or tried > max(PATIENCE, 4 * wanted):
                break
    return _report(search)


def _graphs(rule: Rule, fired_on: list[Graph], rng: Random) -> Iterator[Graph | None]:
    """The examples, and then without end new graphs and variations. None for one that came out ill-typed."""
    examples = [graph_of(example) for example in rule.examples]
    yield from examples
    while True:
        known = rng.choice([examples or fired_on, fired_on or examples])
        is_plain = len(fired_on) < PLAIN_GRAPHS and rng.random() < 0.9
        is_fresh = rule.pattern or (rule.cases and rng.random() < 0.5)
        if known and ((examples and not is_fresh) or (not is_plain and rng.random() < 0.5)):
            yield mutated(rng.choice(known), rng, rng.randint(1, 3))
        else:
            yield instance(rule, rng, plain=is_plain) if rule.cases else _guessed(rule, rng)


def _guessed(rule: Rule, rng: Random) -> Graph | None:
    try:
        return build(random_term(rule, rng))
    except (VizoptError, *INVALID):
        return None


def _broken_examples(rule: Rule) -> Iterator[str]:
    for number, example in enumerate(rule.examples, 1):
        graph = graph_of(example)
        if example.declines is not None:
            if not any(example.declines in str(decline) for _, decline in near_misses(rule, graph)):
                yield f"Example {number} does not decline with {example.declines!r}."
        elif not run_alone(rule, graph).steps:
            yield f"Example {number} does not fire."


def _report(search: _Search) -> RuleReport:
    rule, errors = search.rule, search.errors
    notes = [("On integers: " if way == "integers" else "") + message for way, message in errors.items()]
    notes += [search.stretching] if search.stretching else []
    notes += _broken_examples(rule)
    if not search.worst:
        if not errors:
            why = f" The last time it declined, {search.declined}." if search.declined else ""
            notes.append(f"It fired on none of the graphs tried.{why} Give it one with {rule.name}.example(...).")
        return RuleReport(rule, False, None, 0, None, tuple(notes))
    main = search.worst.get(False) or search.worst[True]
    on_integers = search.worst.get(True, main)
    shown = main if main.level > min(_PROMISES[rule.numerics], Severity.ROUNDED) else None
    if main.level == Severity.UNSAFE:
        notes.append("It fails only for special values: NaN, infinity, or where a small term is lost.")
    if on_integers is not main and on_integers.level > Severity.ROUNDED and main.level < Severity.WRONG:
        only = "also fails for integers" if shown else "fails for integers only"
        notes.append(f"It {only}. Let it require that its operands are floats.")
        shown = shown or on_integers
    ok = "raised" not in errors and main.level <= _PROMISES[rule.numerics]
    return RuleReport(rule, ok, _CLASSES[main.level], search.trials, shown and search.shrunk(shown), tuple(notes))

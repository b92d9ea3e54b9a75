"""`rule.prove()`: finds what a rule claims, has that settled, and gives the verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import isfinite
from numbers import Real
from time import monotonic

import numpy as np

from vizopt.check.proofs import claims, equations, wording
from vizopt.check.proofs.attempt import OUT_OF_TIME, UNCONFIRMED, Attempt
from vizopt.check.proofs.claims import Claim
from vizopt.check.proofs.proof import PROVED, REFUTED, UNKNOWN, Proof
from vizopt.check.proofs.replay import lost_ordering
from vizopt.check.proofs.scalars import Unsupported
from vizopt.check.proofs.solvers import require_solvers
from vizopt.check.rules.instances import firing_instance
from vizopt.check.rules.report import Counterexample
from vizopt.check.rules.search import check_rule
from vizopt.engine.cases import Cases
from vizopt.engine.rule import PRUNE, RAISE_OPSET, Rule
from vizopt.errors import VizoptError, brief
from vizopt.ir.graph import Graph
from vizopt.progress import waiting
from vizopt.runs.examples import graph_of, run_alone

SOLVING = 0.8
"""The share of the time that the solvers may take. The rest is kept for testing."""

_BY_SOLVER = "A solver found these values, and numpy confirms them."
_BY_GUESS = "A solver could not prove it, and trying awkward values in numpy found these."
_BY_TESTING = "The tests of check() found these values."


def prove_rule(rule: Rule, seconds: float) -> Proof:
    """A proof covers only some graphs, or only the reals. So the rule is tested too, and any fault found refutes it."""
    if not isinstance(seconds, Real) or isinstance(seconds, bool) or not isfinite(seconds) or seconds <= 0:
        raise VizoptError(f"`seconds` is a number above 0, not {brief(seconds)}.")
    deadline = monotonic() + seconds
    with waiting("Proving"):
        proof = solved(rule, SOLVING * seconds)
    return tested(proof, deadline)


def tested(proof: Proof, deadline: float) -> Proof:
    rule = proof.rule
    if proof.status == REFUTED or rule in (PRUNE, RAISE_OPSET):
        return proof
    report = check_rule(rule, deadline=deadline)
    if report.counterexample:
        beyond = [f"They lie beyond the solver's result, which holds {proof.standing.removeprefix('proved ')}."]
        return _refuted(rule, report.counterexample, _BY_TESTING, *(beyond if proof else ()))
    if proof and not report.summary.startswith(f"{rule.name} passed"):  # it may loop or raise, for example
        return replace(proof, notes=(*proof.notes, f"The tests of check() add: {report.summary}"))
    return proof


def solved(rule: Rule, seconds: float) -> Proof:
    """The verdict of the solvers alone."""
    require_solvers()
    if rule in (PRUNE, RAISE_OPSET):
        return _unknown(rule, "It works on whole graphs, and has no two sides to compare.")
    deadline = monotonic() + seconds
    try:
        with np.errstate(all="ignore"):
            if equations.is_elementwise(rule):
                return _for_every_shape(rule, deadline)
            return _on_graphs(rule, deadline)
    except Unsupported as problem:
        return _unknown(rule, _beyond(problem))


def _for_every_shape(rule: Rule, deadline: float) -> Proof:
    found, declined, unstated = _equations(rule, deadline)
    attempt = Attempt(deadline)
    attempt.settle(found)
    if attempt.counterexample:
        return _refuted(rule, attempt.counterexample, _source(attempt))
    # It must fire somewhere, and the engine must build what the equation says.
    on_graphs = _on_graphs(rule, deadline)
    is_only_doubt = on_graphs.status == UNKNOWN and not attempt.doubts
    if on_graphs.status == REFUTED or (not unstated and (is_only_doubt or not found)):
        return on_graphs
    if equations.may_refuse_shapes(rule):
        return _unknown(rule, "Its right side has an Add that may not broadcast, and so may fail for some shapes.")
    if not attempt.doubts and not unstated:
        standing = f"proved for every shape, for {wording.listed(wording.theories(found))}"
        notes = (*wording.every_shape(rule, found, declined), *wording.terms(found, attempt))
        return Proof(rule, PROVED, standing, notes)
    if rule.reasons and not unstated and set(attempt.doubts.values()) == {UNCONFIRMED}:
        note = "The equation could not be proved without its conditions, which are Python that no solver reads."
        return replace(on_graphs, notes=(*on_graphs.notes, note))
    settled = {claim.subject for claim in found} - {claim.subject for claim in attempt.doubts}
    rest = [f"No doubt is left for {wording.dtype_list(settled)}."] if settled else []
    return _unknown(rule, *wording.unstated(unstated), *wording.doubts(attempt), *rest)


def _equations(rule: Rule, deadline: float) -> tuple[list[Claim], list[str], dict[str, str]]:
    """The claims, the dtypes that the rule's conditions keep out, and why there is no claim for some others.

    Conditions are only ever used to leave a dtype out. If they let none in, they ask for something else, and all count.
    """
    instances: dict[str, list[equations.Instance]] = {}
    for dtype in equations.DTYPES:
        for instance in equations.instances(rule, dtype):
            if monotonic() > deadline:
                raise Unsupported(OUT_OF_TIME)
            instances.setdefault(dtype, []).append(instance)
    admitted = [dtype for dtype, own in instances.items() if not rule.reasons or any(each.fires for each in own)]
    admitted = admitted or list(instances)
    found, unstated = [], {}
    for dtype in admitted:
        try:
            found += [instance.claim(deadline) for instance in instances[dtype]]
        except Unsupported as problem:  # another dtype may still refute it
            unstated[dtype] = str(problem)
    return found, [dtype for dtype in instances if dtype not in admitted], unstated


def _on_graphs(rule: Rule, deadline: float) -> Proof:
    found: list[Claim] = []
    obstacles: list[str] = []
    for graph in _graphs(rule):
        run = run_alone(rule, graph)
        if run.error and run.error.__cause__:
            return _unknown(rule, f"It stops the run with an error. {run.error}")
        steps = list(run.steps[:1] if run.error else run.steps)  # a rule that loops may still be right
        if steps and (lost := lost_ordering(steps)):
            return _refuted(rule, lost)
        try:
            found += [claim for step in steps for claim in claims.of_step(step, deadline)]
        except Unsupported as problem:  # another graph may still refute it
            obstacles.append(_beyond(problem))
    if not found and not obstacles:
        advice = f"Give it a graph on which it fires, with {rule.name}.example(...)."
        return _unknown(rule, "It fired on no graph, so there is nothing to prove.", advice)
    found = [claim for claim in found if claim.pairs]
    if not found and not obstacles:
        return _unknown(rule, "Its results are empty, so there is nothing to prove.")
    attempt = Attempt(deadline)
    attempt.settle(found)
    if attempt.counterexample:
        return _refuted(rule, attempt.counterexample, _source(attempt))
    if obstacles or attempt.doubts:
        return _unknown(rule, *dict.fromkeys(obstacles), *wording.doubts(attempt))
    standing = f"proved only on {wording.graphs(rule)}, for {wording.listed(wording.theories(found))}"
    return Proof(rule, PROVED, standing, (*wording.only_these(found), *wording.terms(found, attempt)))


def _graphs(rule: Rule) -> Iterator[Graph]:
    """Its examples. If none is meant to fire, a graph for each of its patterns."""
    yield from map(graph_of, rule.examples)
    if all(example.declines for example in rule.examples):
        for case in rule.cases:
            if graph := firing_instance(replace(rule, propose=Cases([replace(case, number=0)]))):
                yield graph


def _source(attempt: Attempt) -> str:
    return _BY_GUESS if attempt.is_guessed else _BY_SOLVER


def _beyond(problem: Unsupported) -> str:
    return f"The prover could not state it: {problem}."


def _refuted(rule: Rule, counterexample: Counterexample, *notes: str) -> Proof:
    return Proof(rule, REFUTED, REFUTED, (*notes, *wording.excuses(rule, counterexample)), counterexample)


def _unknown(rule: Rule, *notes: str) -> Proof:
    return Proof(rule, UNKNOWN, UNKNOWN, notes)

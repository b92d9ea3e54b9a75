"""Says what was proved, and no more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from vizopt.check.numerics import as_numbers, is_float
from vizopt.check.proofs.attempt import UNCONFIRMED, Attempt
from vizopt.check.proofs.claims import Claim
from vizopt.check.proofs.equations import DTYPES, MAX_STARRED, has_stars
from vizopt.check.proofs.floats import FloatScript
from vizopt.check.proofs.reals import RealScript
from vizopt.check.proofs.script import Script
from vizopt.check.rules.report import Counterexample
from vizopt.engine.rule import EXACT, UNSAFE, Rule
from vizopt.ir import dtypes

_THEORIES = {
    FloatScript.theory: "IEEE floats: the results are equal for all values, NaN and infinity included. "
    "Only a zero's sign may differ.",
    RealScript.theory: "The reals: the results are equal if nothing is rounded, and are NaN in the same places. "
    "Rounding, overflow and infinite inputs are not covered.",
    Script.theory: "Integers: the results are equal for all values, even where they wrap around.",
    "booleans": "Booleans: the results are equal for all values.",
}


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def theories(claims: Iterable[Claim]) -> list[str]:
    found = {theory for claim in claims for theory in claim.theories}
    return [theory for theory in _THEORIES if theory in found]


def dtype_list(names: Iterable[str]) -> str:
    found = set(names)
    if found >= dtypes.INTEGERS:
        found = found - dtypes.INTEGERS | {"the integer dtypes"}
    return listed(name for name in (*DTYPES[:-1], "the integer dtypes", "bool") if name in found)


def every_shape(rule: Rule, claims: Sequence[Claim], declined: Sequence[str]) -> Iterator[str]:
    stars = f", with up to {MAX_STARRED} operands for each starred symbol" * has_stars(rule)
    names = dtype_list(claim.subject for claim in claims)
    yield f"Each element is computed alone, so it holds wherever both sides give the same shape{stars}."
    are_reals = rule.numerics == "rounding" and any(claim.subject in dtypes.FLOATS for claim in claims)
    reals = ", with the floats taken to be reals" * are_reals
    yield f"It was proved for {names}{reals}. Complex numbers are not covered."
    if declined:
        yield f"It does not cover {dtype_list(declined)}, on which the rule declined when it was tried."


def graphs(rule: Rule) -> str:
    return "samples of its pattern" if all(example.declines for example in rule.examples) else "its examples"


def only_these(claims: Sequence[Claim]) -> Iterator[str]:
    types = "; ".join(dict.fromkeys(claim.subject for claim in claims))
    yield f"It holds for all values of these inputs: {types}."
    yield "Other shapes, dtypes, constants and parameters are not covered."


def terms(claims: Sequence[Claim], attempt: Attempt) -> Iterator[str]:
    """In which arithmetic, under which conditions, and with what left open."""
    yield from (_THEORIES[theory] for theory in theories(claims))
    if conditions := sorted(attempt.conditions):
        yield f"It assumes that {listed(conditions)}."
    if functions := sorted(attempt.uninterpreted):
        yield f"Left uninterpreted, so that only what is said here is assumed of them: {listed(functions)}."


def unstated(reasons: Mapping[str, str]) -> Iterator[str]:
    """`reasons` is by dtype."""
    for reason in dict.fromkeys(reasons.values()):
        alike = [dtype for dtype, why in reasons.items() if why == reason]
        yield f"For {dtype_list(alike)}, the prover could not state it: {reason}."


def doubts(attempt: Attempt) -> Iterator[str]:
    for reason in dict.fromkeys(attempt.doubts.values()):
        subjects = dict.fromkeys(claim.subject for claim, why in attempt.doubts.items() if why == reason)
        yield f"For {dtype_list(subjects) if subjects.keys() <= set(DTYPES) else '; '.join(subjects)}, {reason}."
    if UNCONFIRMED in attempt.doubts.values():
        functions = listed(sorted({each.partition(" (")[0] for each in attempt.uninterpreted}) or [""])
        cause = f"the solver knows too little of {functions}, or " if functions else ""
        yield f"That happens where {cause}the sides differ by no more than the rule's class allows."


def excuses(rule: Rule, found: Counterexample) -> Iterator[str]:
    """Why a refutation need not mean that the idea is wrong."""
    if rule.numerics == UNSAFE:
        yield "It is declared unsafe, so that was to be expected."
    elif not is_float(found.before) or not is_float(found.after) or found.before.shape != found.after.shape:
        return
    elif rule.numerics == EXACT and np.allclose(as_numbers(found.before), as_numbers(found.after), 0.01, 0):
        yield 'It is declared "exact", so even a difference in the last digit counts.'

"""From what a search found to one verdict on the rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from vizopt.check.numerics import Severity
from vizopt.check.rules.cases import Case, Domain
from vizopt.engine.rule import EXACT, ROUNDING, UNSAFE, Rule
from vizopt.errors import counted

_PROMISES = {EXACT: Severity.REORDERED, ROUNDING: Severity.ROUNDED, UNSAFE: Severity.UNSAFE}
_CLASSES = dict(zip(Severity, (EXACT, EXACT, ROUNDING, UNSAFE, "wrong")))
_FLOATS_ONLY = "Let it require that its operands are floats."


class Stop(Enum):
    """Why a run ended early."""

    ERROR = auto()
    ERROR_ON_INTEGERS = auto()
    LOOP = auto()


@dataclass
class Evidence:
    """What a search has seen of a rule."""

    rule: Rule
    false_examples: tuple[str, ...]
    """A note on each."""
    trials: int = 0
    worst: dict[Domain, Case] = field(default_factory=dict)
    stops: dict[Stop, str] = field(default_factory=dict)
    """The first message of each."""
    stretching: str = ""
    """Where it would have changed a type."""
    declined: str = ""
    """Its last reason."""

    def level(self, domain: Domain) -> Severity:
        return self.worst[domain].level if domain in self.worst else Severity.SAME

    @property
    def main(self) -> Case | None:
        """The case by which it is judged: the worst on floats, if it fired on any."""
        floats = [self.worst[domain] for domain in (Domain.FLOATS, Domain.NOT_MATRICES) if domain in self.worst]
        return max(floats, key=lambda case: case.level, default=self.worst.get(Domain.INTEGERS))

    @property
    def observed(self) -> str | None:
        return _CLASSES[self.main.level] if self.main else None

    @property
    def keeps_promise(self) -> bool:
        return self.main is not None and self.main.level <= _PROMISES[self.rule.numerics]

    @property
    def ok(self) -> bool:
        return self.keeps_promise and Stop.ERROR not in self.stops

    @property
    def fails_on_integers(self) -> bool:
        """Beside what it does on floats, unless it is plain wrong there."""
        main = self.main
        is_judged_on_floats = main is not None and main.domain != Domain.INTEGERS and main.level < Severity.WRONG
        return is_judged_on_floats and self.level(Domain.INTEGERS) > Severity.ROUNDED

    @property
    def shown(self) -> Case | None:
        """The case to make a counterexample of."""
        if self.main and self.main.level > min(_PROMISES[self.rule.numerics], Severity.ROUNDED):
            return self.main
        return self.worst[Domain.INTEGERS] if self.fails_on_integers else None

    def verdict(self) -> str:
        """The gravest thing that was found. Only a rule against which nothing was found has "passed"."""
        return f"{self.rule.name} {self._broken_promise() or self._kept_promise()}"

    def _broken_promise(self) -> str | None:
        if self.observed == "wrong":
            return self._wrong()
        if Stop.ERROR in self.stops and self.keeps_promise:
            return "can stop the run with an error, though it kept its promise elsewhere. Let it decline such graphs."
        if not self.main and self.stops:
            return "is broken: it stops the run with an error."
        if not self.main:
            return "could not be checked: it fired on none of the graphs tried."
        if self.keeps_promise:
            return None
        how = "for special values" if self.observed == UNSAFE else "by rounding"
        advice = f'Declare it "{self.observed}", and not "{self.rule.numerics}".'
        return f"promises too much: it changes the result {how}. {advice}"

    def _wrong(self) -> str:
        if Domain.FLOATS in self.worst and self.level(Domain.FLOATS) <= Severity.ROUNDED:
            return (
                "is wrong where an operand of a product is a vector or a batch, though it held for matrices. "
                "Let it require that their rank is 2."
            )
        return "is wrong: it changes the result."

    def _kept_promise(self) -> str:
        trials, declared = counted(self.trials, "trial"), self.rule.numerics
        if self.observed == UNSAFE:
            return "is unsafe, as declared."
        if self.fails_on_integers:
            return "kept its promise on floats, but not on integers."
        if Stop.LOOP in self.stops:
            return f"can loop for ever, though each of its steps kept its promise in {trials}."
        if Stop.ERROR_ON_INTEGERS in self.stops:
            return (
                f"kept its promise on floats, but stops the run with an error on integers or booleans. {_FLOATS_ONLY}"
            )
        if self.false_examples:
            return f"does not do what its examples say, though it kept its promise in {trials}."
        results = "were exact" if self.observed == EXACT else "differed only by rounding"
        promise = "as declared" if self.observed == declared else f'though it is only declared "{declared}"'
        return f"passed: no counterexample in {trials}. Its results {results}, {promise}."

    def notes(self) -> Iterator[str]:
        for stop, message in self.stops.items():
            if stop != Stop.ERROR_ON_INTEGERS:
                yield message
            elif Stop.ERROR not in self.stops:
                yield f"On integers or booleans: {message}"
        if self.stretching:
            yield f"It can change the dtype or shape, and vizopt declines it there. {self.stretching}"
        if not self.main and not self.stops:
            why = f"The last time it declined, {self.declined}. " if self.declined else ""
            yield f"{why}Give it a graph on which it fires, with {self.rule.name}.example(...)."
        if self.observed == UNSAFE:
            yield "It fails only where an input or a result is NaN or infinite, or where a small term is lost."
        if self.fails_on_integers:
            is_only_fault = self.keeps_promise and self.observed != UNSAFE
            yield f"It {'fails for integers only' if is_only_fault else 'also fails for integers'}. {_FLOATS_ONLY}"
        yield from self.false_examples

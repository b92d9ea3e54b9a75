"""Patterns: terms with symbols in them, such as `f(Transpose(x, perm=p)) * c`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from vizopt.errors import VizoptError, WrongType, brief, expect
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Port, Starred, Symbol, Term, is_pattern


@dataclass(frozen=True, eq=False, repr=False)
class KindSet(Kind):
    """Stands for an op of any of some kinds, with any parameters: the `f` of `f(x)`."""

    members: tuple[Kind, ...] = ()

    def __call__(self, *args: Any, **params: Any) -> Expr:
        return Expr.pattern(self, args, params)

    def misuse(self, count: int | None, params: Mapping[str, Any]) -> str:
        """Only a call that suits none of its kinds is wrong."""
        problems = [kind.misuse(count, dict.fromkeys(kind.parameters) | dict(params)) for kind in self.members]
        return f"as {self.members[0]}: {problems[0]}" if all(problems) else ""

    def __reduce__(self) -> tuple[Any, ...]:
        return KindSet.of, (self.name, self.members)

    @staticmethod
    def of(name: str, members: tuple[Kind, ...]) -> KindSet:
        return KindSet(name, lambda *operands, **params: None, members=members)


def symbols(names: str, *, constant: bool = False, kinds: Iterable[Kind] | None = None) -> Any:
    """Pattern variables: `x, y = symbols("x y")`. One name gives one symbol.

    With `constant=True` they match only stored constants. With `kinds=[ops.Relu, ops.Exp]` they stand for an op of
    one of those kinds, and are called like one: `f(x)`.
    """
    expect(names, str, 'Symbols are named in one string, as in symbols("x y")')
    words = names.replace(",", " ").split()
    if not words or len(set(words)) < len(words):
        raise VizoptError(f'Each symbol needs a name of its own, as in symbols("x y"), not {names!r}.')
    if kinds is None:
        made: list[Any] = [Symbol(word, constant) for word in words]
    else:
        members = tuple(kinds) if isinstance(kinds, Iterable) and not isinstance(kinds, Term) else ()
        if constant:
            raise VizoptError("A symbol stands for either a constant or an op, so give `constant` or `kinds`.")
        if not members or not all(type(member) is Kind for member in members):
            raise WrongType(f"`kinds` lists ops, as in kinds=[ops.Relu, ops.Exp], not {brief(kinds)}.")
        made = [KindSet.of(word, members) for word in words]
    return made[0] if len(made) == 1 else tuple(made)


def kinds_of(op: Term) -> tuple[Kind, ...]:
    """The kinds of node that the outermost op of a pattern can match."""
    return op.kind.members if isinstance(op.kind, KindSet) else (op.kind,)


def is_op(part: Any) -> bool:
    """Rather than a symbol, a number or a constant."""
    return isinstance(part, Term) and not part.kind.is_source


def walk(pattern: Any) -> Iterator[Any]:
    """The pattern, or each of a tuple of them, and all that stands inside, parameters included."""
    if isinstance(pattern, Port):
        pattern = pattern.expr
    if isinstance(pattern, Term):
        yield pattern
    if isinstance(pattern, Expr | tuple):
        for part in (
            pattern if isinstance(pattern, tuple) else (*pattern.args, *pattern.params.values(), *pattern.awaits)
        ):
            yield from walk(part)


def symbols_of(pattern: Any) -> list[str]:
    """The names of the symbols in a pattern, in order of appearance."""
    return list(dict.fromkeys(part.name for part in walk(pattern) if isinstance(part, Symbol)))


def kind_sets_of(pattern: Any) -> dict[str, KindSet]:
    return {part.kind.name: part.kind for part in walk(pattern) if isinstance(part.kind, KindSet)}


def names_of(pattern: Any) -> list[str]:
    """All that a match binds: the symbols, the sets of kinds, and the ops that were given a name."""
    labels = [part.label for part in walk(pattern) if is_op(part) and part.label]
    return [*symbols_of(pattern), *kind_sets_of(pattern), *labels]


Builder = Callable[[Expr, list[Any], dict[str, Any]], Expr]
"""Makes the term for one op of a pattern, from its operands and the parameters that the pattern gives."""


def substitute(
    pattern: Any, bound: Mapping[Any, Any], memo: dict[Term, Any] | None = None, build: Builder | None = None
) -> Any:
    """The pattern with a term, or a parameter's value, for each symbol. What was shared stays shared."""
    memo = {} if memo is None else memo
    if isinstance(pattern, Symbol):
        return bound[pattern.name]
    if isinstance(pattern, Port):
        whole = substitute(pattern.expr, bound, memo, build)
        return whole.outputs[pattern.port] if not isinstance(whole, Expr) else whole.output(pattern.port)
    if not isinstance(pattern, Expr) or not (is_pattern(pattern) or pattern.awaits):
        return pattern
    if pattern not in memo:
        args: list[Any] = []
        for arg in pattern.args:
            term = substitute(arg, bound, memo, build)
            args += term if isinstance(arg, Starred) else [term]
        params = {key: substitute(value, bound, memo, build) for key, value in pattern.params.items()}
        expr = memo[pattern] = build(pattern, args, params) if build else Expr.of(pattern.kind, args, params)
        expr.label, expr.like = pattern.label, expr.like or pattern.like
        expr.awaits = tuple(substitute(other, bound, memo, build) for other in pattern.awaits)
    return memo[pattern]

"""Dimensions: an int, or a polynomial with integer coefficients over symbols.

Polynomials are kept in a normal form, so `a == b` means "equal for every size" and `a != b` only
"cannot prove it". What is not a polynomial (`H//2`, `min(S, 512)`) becomes a symbol that remembers its formula.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from hashlib import blake2s
from math import gcd, prod
from operator import mul
from typing import TYPE_CHECKING, Any, TypeAlias

from vizopt.limits import MAX_TERMS

ENDLESS = 2**31 - 1
"""Exporters write this bound, or a larger one, for "to the end". No symbolic dimension reaches it."""

MAX_FORMULA = 1000
"""Characters. A formula that holds the previous layer's twice doubles with each layer, so a longer one is forgotten."""


_OUTER = "↑"


class Atom(str):
    """A factor of a polynomial: a named size, or `function(*operands)`. Its text is its identity."""

    function: Callable[..., Dim] | None = None
    operands: tuple[Dim, ...] = ()
    nonnegative = True


Monomial: TypeAlias = tuple[Atom, ...]


class Poly:
    """A dimension that depends on a symbol. Arithmetic gives an int again where the symbols cancel."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms, self._hash = terms, hash(terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        return Poly, (self.terms,)  # the hash of a string differs from process to process

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if other == 1:
            return self
        if not isinstance(other, Poly):
            number = int(other)
            return Poly(tuple([(monomial, factor * number) for monomial, factor in self.terms])) if number else 0
        if _is_too_long(self, other):
            a, b = sorted((self, other), key=str)
            return derived(f"({a})*({b})", mul, a, b, nonnegative=is_nonnegative(a) and is_nonnegative(b))
        return _collect((tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in other.terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_div(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_div(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def _refuse_as_number(self, other: object = 0) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        raise TypeError("A formula of open sizes is no number. For a cost, give them first, as in cost.at(batch=1).")

    if not TYPE_CHECKING:  # so that the type checker still objects to these
        __float__ = __truediv__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_as_number

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in self.terms:
            alone = len(monomial) == 1 and factor == 1
            parts = [f"({a})" if a.function is floor_div and not alone else a for a in monomial]
            if abs(factor) != 1 or not parts:
                parts.insert(0, str(abs(factor)))
            text += ("-" if factor < 0 else "+") + "*".join(parts)
        return text.removeprefix("+")


Dim: TypeAlias = int | Poly


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Poly) else (((), int(dim)),)


def _is_too_long(a: Poly, b: Poly) -> bool:
    """Would their product be? Multiplied out, a product of n sums has 2ⁿ terms."""
    (count_a, degree_a), (count_b, degree_b) = ((len(each.terms), len(each.terms[0][0])) for each in (a, b))
    return degree_a + degree_b > MAX_TERMS or (min(count_a, count_b) > 1 and count_a * count_b > MAX_TERMS)


def is_tractable(dim: Dim) -> bool:
    """Could it be the size of an axis, and is it short enough to go on computing with?"""
    if not isinstance(dim, Poly):
        return dim < 2**63
    return len(dim.terms) <= MAX_TERMS and all(abs(factor) <= 2**63 for _, factor in dim.terms)


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    kept = sorted(((m, f) for m, f in sums.items() if f), key=lambda term: (-len(term[0]), term[0]))
    if not kept:
        return 0
    return Poly(tuple(kept)) if kept[0][0] else kept[0][1]


def symbol(name: str) -> Poly:
    """A size that is known by name. Equal names are equal sizes."""
    return Poly((((Atom(name),), 1),))


def unknown(owner: str) -> Poly:
    """A size that inference could not work out. `owner` says whose it is, so that it equals no other."""
    return symbol(f"?{owner}")


def handed_in(dim: Dim) -> Dim:
    """`dim` as a subgraph sees it. Unknown sizes are named after nodes, and it may have nodes of the same names."""
    return substitute(dim, {name: symbol(name + _OUTER) for name in names}) if (names := unknowns_in(dim)) else dim


def handed_out(dim: Dim) -> Dim | None:
    """Undoes `handed_in`. None for a size that arose inside the subgraph, which may differ from run to run."""
    names = unknowns_in(dim)
    if not all(name.endswith(_OUTER) for name in names):
        return None
    return substitute(dim, {name: symbol(name.removesuffix(_OUTER)) for name in names}) if names else dim


def derived(text: str, function: Callable[..., Dim], *operands: Dim, nonnegative: bool) -> Poly:
    """`function(*operands)` as a symbol, for when it cannot be simplified."""
    if len(text) > MAX_FORMULA:
        atom = Atom(f"?{blake2s(text.encode(), digest_size=8).hexdigest()}")
    else:
        atom = Atom(text)
        atom.function, atom.operands = function, operands
    atom.nonnegative = nonnegative
    return Poly((((atom,), 1),))


def as_atom(dim: Dim) -> Atom | None:
    """The symbol that `dim` consists of, if it is just one."""
    match _terms(dim):
        case (((atom,), 1),):
            return atom
    return None


def is_polynomial(dim: Dim) -> bool:
    """Is it only sums and products of sizes, without a minimum, a quotient or the like?"""
    return all(atom.function is None for monomial, _ in _terms(dim) for atom in monomial)


def symbols_in(dim: Dim) -> set[str]:
    """The names on which `dim` depends."""
    atoms = [atom for monomial, _ in _terms(dim) for atom in monomial]
    named: set[str] = {atom for atom in atoms if atom.function is None}
    return named.union(*(symbols_in(operand) for atom in atoms for operand in atom.operands))


def unknowns_in(dim: Dim) -> set[str]:
    """The symbols in `dim` that do not come from the graph's inputs."""
    return {name for name in symbols_in(dim) if name.startswith("?")}


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    """`dim` with the given sizes in place of their symbols."""

    def value(atom: Atom) -> Dim:
        if atom.function is not None:
            return atom.function(*(substitute(operand, sizes) for operand in atom.operands))
        return sizes.get(atom, symbol(atom))

    return sum(product(map(value, monomial)) * factor for monomial, factor in _terms(dim))


def product(dims: Iterable[Dim]) -> Dim:
    return prod(dims)


def total(dims: Iterable[Dim]) -> Dim:
    """The sum. It sees that the parts of an axis that was cut, `min(n, 2)` and `max(n-2, 0)`, add up to `n`."""
    result = sum(dims)
    atoms = [(m[0], factor) for m, factor in _terms(result) if len(m) == 1 and m[0].function is minimum]
    for atom, factor in atoms:
        a, b = atom.operands
        for shift in (a, b):
            larger = maximum(a - shift, b - shift)
            if ((as_atom(larger),), factor) in _terms(result):
                result += (a + b - shift - larger - minimum(a, b)) * factor
                break
    return result


def is_nonnegative(dim: Dim) -> bool:
    """Is `dim >= 0` for every size?"""
    if not isinstance(dim, Poly):
        return dim >= 0
    return all(factor >= 0 and all(atom.nonnegative for atom in monomial) for monomial, factor in dim.terms)


def at_least(a: Dim, b: Dim) -> bool:
    """Is `a >= b` for every size?"""
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    if (isinstance(a, int) and a >= ENDLESS) or (isinstance(b, int) and b <= -ENDLESS):
        return True
    return _never_negative(a - b, 4)


@lru_cache(maxsize=4096)
def _never_negative(dim: Dim, depth: int) -> bool:
    """Like `is_nonnegative`, but it may put a bound in place of a min, a max or a quotient, `depth` times."""
    if is_nonnegative(dim):
        return True
    for monomial, factor in _terms(dim) if depth else ():
        if len(monomial) != 1:
            continue
        function, operands = monomial[0].function, monomial[0].operands
        rest = dim - Poly(((monomial, factor),))
        if function is minimum or function is maximum:
            needs = all if (function is minimum) == (factor > 0) else any
            if needs(_never_negative(rest + factor * operand, depth - 1) for operand in operands):
                return True
        elif function is floor_div and isinstance(by := operands[1], int) and by > 0:
            # (x - by + 1)/by <= x//by <= x/by, and a whole number above -1 is not negative.
            bound = operands[0] - (by - 1) if factor > 0 else operands[0]
            if _never_negative(rest * by + factor * bound + (by - 1), depth - 1):
                return True
    return False


def differ(a: Dim, b: Dim) -> bool:
    """Is `a != b` for every size?"""
    gap = a - b
    if not isinstance(gap, Poly):
        return gap != 0
    if dict(gap.terms).get((), 0) % gcd(*[factor for monomial, factor in gap.terms if monomial]):
        return True  # as an even number differs from an odd one
    return _never_negative(gap - 1, 4) or _never_negative(-gap - 1, 4)


def exact_div(a: Dim, b: Dim) -> Dim | None:
    """`a / b` if that leaves no remainder for any size."""
    if b == 0:
        return None
    lead, lead_factor = _terms(b)[0]
    quotient: Dim = 0
    while a != 0:
        monomial, factor = _terms(a)[0]
        rest = list(monomial)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % lead_factor:
            return None
        part = _collect([(tuple(rest), factor // lead_factor)])
        quotient, a = quotient + part, a - part * b
    return quotient


def floor_div(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (quotient := exact_div(a, b)) is not None:
        return quotient
    if isinstance(b, Poly) or b <= 0:
        return derived(f"({a})//({b})", floor_div, a, b, nonnegative=is_nonnegative(a) and is_nonnegative(b))
    if all(factor < 0 for monomial, factor in _terms(a) if monomial and factor % b):
        whole = _collect((monomial, factor // b) for monomial, factor in _terms(a) if not factor % b)
        if isinstance(rest := whole * b - a, Poly):  # so that padding x to a multiple of b reads as x rounded up
            return whole - ceil_div(rest, b)
    whole = _collect((monomial, factor // b) for monomial, factor in _terms(a))
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    offset = dict(rest.terms).get((), 0)
    if (common := gcd(b, *[factor for monomial, factor in rest.terms if monomial])) > 1:
        return whole + floor_div(_collect((m, factor // common) for m, factor in rest.terms), b // common)
    inner = as_atom(rest - offset)
    if inner is not None and inner.function is floor_div:
        top, bottom = inner.operands
        if isinstance(bottom, int) and bottom > 0:  # (x//p + c)//q = (x + c*p)//(p*q)
            return whole + floor_div(top + offset * bottom, bottom * b)
    text = f"{rest}//{b}" if inner is not None and inner.function is None and not offset else f"({rest})//{b}"
    return whole + derived(text, floor_div, rest, b, nonnegative=is_nonnegative(rest))


def ceil_div(a: Dim, b: int) -> Dim:
    """`a / b` rounded up, for a positive `b`."""
    return floor_div(a + (b - 1), b)


def minimum(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return b
    if at_least(b, a):
        return a
    a, b = sorted((a, b), key=str)
    return derived(f"min({a},{b})", minimum, a, b, nonnegative=is_nonnegative(a) and is_nonnegative(b))


def maximum(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return a
    if at_least(b, a):
        return b
    a, b = sorted((a, b), key=str)
    return derived(f"max({a},{b})", maximum, a, b, nonnegative=is_nonnegative(a) or is_nonnegative(b))

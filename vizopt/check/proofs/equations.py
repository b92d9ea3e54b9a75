"""Equations of elementwise kinds, which can be proved for every shape at once.

Each element of such a side depends on one element of each operand, so if the sides agree on single numbers, they
agree wherever their results have one shape. Each dtype needs a proof of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from vizopt.builder.building import build, input_of
from vizopt.check.proofs.claims import Claim
from vizopt.check.proofs.execution import Execution, variables
from vizopt.check.proofs.replay import Assignment, replay
from vizopt.check.rules.generation import INVALID
from vizopt.check.rules.report import Counterexample
from vizopt.engine.cases import Case, OfParts
from vizopt.engine.pattern import KindSet, is_op, kind_sets_of, kinds_of, substitute, symbols_of, walk
from vizopt.engine.rule import ROUNDING, Rule
from vizopt.engine.step import Step
from vizopt.errors import VizoptError
from vizopt.ir import dtypes
from vizopt.ir.types import Type
from vizopt.ops import Add, Where
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Starred, Symbol, Term, constant
from vizopt.runs.examples import run_alone

DTYPES = (
    "float32", "float64", "float16", "bfloat16", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "bool",
)  # fmt: skip
MAX_STARRED = 2
"""`*xs` is tried with up to so many operands."""
_PROBES = ((), (2, 3))
"""The shapes at which a rule's conditions are asked about a dtype."""


def is_elementwise(rule: Rule) -> bool:
    """Are all its cases equations of elementwise kinds and single numbers, with no parameter left open?"""
    return bool(rule.cases) and all(map(_is_elementwise, rule.cases))


def may_refuse_shapes(rule: Rule) -> bool:
    """Has a right side an Add that does not broadcast, on operands whose shapes may differ? Then it may fail to run."""
    return any(_may_refuse(op, case) for case in rule.cases for op in walk(case.after) if is_op(op))


def _may_refuse(op: Expr, case: Case) -> bool:
    if not _copies_an_add(op):
        return op.kind is Add and not op.params.get("broadcasts", True)
    # Where the Add that it copies does not broadcast, the operands of that one all have one shape.
    sources = [part for part in walk(case.before) if is_op(part) and _copies_an_add(part)]
    alike = {arg.name for arg in sources[0].args if isinstance(arg, Symbol)} if len(sources) == 1 else set()
    return not all(symbols_of(arg) and set(symbols_of(arg)) <= alike for arg in op.args)


def _copies_an_add(op: Expr) -> bool:
    return Add in kinds_of(op) and (op.is_open or isinstance(op.kind, KindSet))


def has_stars(rule: Rule) -> bool:
    return any(isinstance(part, Starred) for case in rule.cases for part in walk(case.before))


def _is_elementwise(case: Case) -> bool:
    if isinstance(case.after, OfParts | tuple | list) or isinstance(case.before, tuple):
        return False
    ops = [part for part in walk((case.before, case.after)) if is_op(part)]
    leaves = [leaf for leaf in (case.after, *(arg for op in ops for arg in op.args)) if not is_op(leaf)]
    is_typed = not any(_has_any_dtype(op, case) for op in walk(case.before) if is_op(op))
    return is_typed and all(map(_is_fixed_elementwise, ops)) and all(map(_is_symbol_or_number, leaves))


def _has_any_dtype(op: Expr, case: Case) -> bool:
    """Numbers match by value, so `Where(x, 100, 7)` fits every dtype, whichever its symbols have."""
    typed = op.args[1:] if Where in kinds_of(op) else op.args
    if op is case.before and all(isinstance(arg, bool) for arg in typed):
        return False  # the right side is then a boolean, and the engine lets no rewrite change a dtype
    return not any(is_op(arg) or isinstance(arg, Symbol) for arg in typed)


def _is_fixed_elementwise(op: Expr) -> bool:
    if op.awaits or any(isinstance(part, Symbol) for part in walk(tuple(op.params.values()))):
        return False
    is_open = op.is_open or isinstance(op.kind, KindSet)
    for kind in kinds_of(op):
        free = set(kind.parameters) - set(op.params) - {"broadcasts"}  # see may_refuse_shapes
        if not (kind.elementwise or kind.passes_through) or (is_open and free):
            return False
    return True


def _is_symbol_or_number(leaf: Any) -> bool:
    return isinstance(leaf, Symbol) or (leaf.rank if isinstance(leaf, Term) else np.ndim(leaf)) == 0


@dataclass(frozen=True)
class Instance:
    """An equation in which only the values and the shapes are left open."""

    rule: Rule
    case: Case
    dtype: str
    kinds: Mapping[str, Kind]
    """For each set of kinds."""
    operands: Mapping[Symbol, list[tuple[str, str]]]
    """The name and the dtype of each tensor that a symbol stands for."""
    zeros: tuple[float, ...]
    """0.0 or -0.0, for each zero on the left side."""

    def sides(self, shape: tuple[int, ...] = (), constants: Assignment | None = None) -> tuple[Term, Term]:
        """With `constants`, the symbols that ask for a constant get one. Raises if the types do not fit."""
        bound: dict[str, Any] = {}
        for symbol, tensors in self.operands.items():
            terms = [
                constant(np.array(constants.get((name, ()), 2)).astype(dtypes.to_numpy(dtype)), name=name)
                if symbol.wants_constant and constants is not None
                else input_of(name, Type(dtype, shape))
                for name, dtype in tensors
            ]
            bound[symbol.name] = terms if isinstance(symbol, Starred) else terms[0]
        memo: dict[Term, Any] = {}
        before = substitute(self.case.before, bound, memo, partial(self._left_op, list(self.zeros)))
        after = substitute(self.case.after, bound, memo, self._op)
        if not isinstance(after, Term):
            if not before.is_float and np.array(after).astype(before.dtype) != after:
                raise VizoptError(f"{before.dtype} cannot hold {after}")
            after = constant(after, before.dtype)
        return before, after

    def _op(self, op: Expr, args: list[Any], params: dict[str, Any]) -> Expr:
        return (self.kinds[op.kind.name] if isinstance(op.kind, KindSet) else op.kind)(*args, **params)

    def _left_op(self, zeros: list[float], op: Expr, args: list[Any], params: dict[str, Any]) -> Expr:
        """A pattern's numbers match by value: 2.0 also matches an integer, and 0 also -0."""
        if self.dtype in dtypes.INTEGERS:
            args = [int(arg) if isinstance(arg, float) and arg.is_integer() else arg for arg in args]
        return self._op(op, [_signed(arg, zeros.pop(0)) if zeros and _is_zero(arg) else arg for arg in args], params)

    @property
    def is_well_typed(self) -> bool:
        try:
            before, after = self.sides()
        except (VizoptError, *INVALID):
            return False
        return before.dtype == after.dtype

    def steps(self, constants: Assignment) -> Iterator[tuple[Step, tuple[int, ...]]]:
        """What the rule itself does to the left side, at each shape at which it fires."""
        for shape in _PROBES:
            for step in run_alone(self.rule, build(self.sides(shape, constants)[0])).steps[:1]:
                yield step, shape

    @property
    def fires(self) -> bool:
        return next(self.steps({}), None) is not None

    def claim(self, deadline: float) -> Claim:
        """It ignores the rule's conditions, and takes a constant for any number."""
        given = {name: variables(name, dtype, ()) for tensors in self.operands.values() for name, dtype in tensors}
        left, right = (Execution(build(side), self.rule.numerics == ROUNDING, deadline) for side in self.sides())
        before, after = (run.values(run.model, given, [*run.model.outputs.values()])[0] for run in (left, right))
        return Claim.of(self.dtype, [(before, after)], (left, right), self._replay)

    def _replay(self, assignment: Assignment) -> Counterexample | None:
        for step, shape in self.steps(assignment):
            if found := replay(step, dict.fromkeys(step.before.inputs, shape), assignment):
                return found
        return None


def instances(rule: Rule, dtype: str) -> Iterator[Instance]:
    """Those in which each symbol is of this dtype, or else a boolean."""
    for case in rule.cases:
        sets = kind_sets_of(case.before)
        symbols = list({part.name: part for part in walk(case.before) if isinstance(part, Symbol)}.values())
        count = sum(_is_zero(arg) for op in dict.fromkeys(walk(case.before)) if is_op(op) for arg in op.args)
        for kinds, operands, zeros in product(
            product(*[each.members for each in sets.values()]),
            product(*[_choices(symbol, dtype, _may_be_boolean(symbol, case)) for symbol in symbols]),
            product((0.0, -0.0), repeat=count if dtype in dtypes.FLOATS else 0),
        ):
            if any(own == dtype for tensors in operands for _, own in tensors):
                instance = Instance(rule, case, dtype, dict(zip(sets, kinds)), dict(zip(symbols, operands)), zeros)
                if instance.is_well_typed:
                    yield instance


def _choices(symbol: Symbol, dtype: str, may_be_boolean: bool) -> list[list[tuple[str, str]]]:
    if isinstance(symbol, Starred):
        return [[(f"{symbol.name}[{n}]", dtype) for n in range(count)] for count in range(MAX_STARRED + 1)]
    return [[(symbol.name, each)] for each in dict.fromkeys([dtype, "bool" if may_be_boolean else dtype])]


def _may_be_boolean(symbol: Symbol, case: Case) -> bool:
    """Saves trying what arithmetic would refuse anyway."""
    readers = (op for op in walk(case.before) if is_op(op) and any(arg is symbol for arg in op.args))
    return any(kind.family == "logic" or kind.name == "Cast" for op in readers for kind in kinds_of(op))


def _is_zero(arg: Any) -> bool:
    if isinstance(arg, Expr):
        return arg.is_constant and arg.is_float and arg.is_all(0)
    return isinstance(arg, int | float | np.floating) and not isinstance(arg, bool) and arg == 0


def _signed(literal: Any, zero: float) -> Any:
    if isinstance(literal, Expr | np.floating):
        return constant(zero, literal.dtype)
    return zero if np.signbit(zero) else abs(literal)

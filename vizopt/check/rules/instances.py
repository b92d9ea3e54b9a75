"""Random graphs that have the shape of a rule's pattern."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import Any

from vizopt import ops
from vizopt.builder.building import build, input_of
from vizopt.check.rules.generation import (
    INVALID,
    TRUTH_TAKERS,
    Leaves,
    parameter,
    random_constant,
    random_parameters,
    signature,
)
from vizopt.engine.pattern import KindSet, is_op, substitute, walk
from vizopt.engine.rule import Rule
from vizopt.errors import VizoptError
from vizopt.ir.graph import Graph
from vizopt.ir.types import Type
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Expr, Starred, Symbol, Term, constant
from vizopt.runs.examples import run_alone

_CONVOLUTIONS = (ops.Conv, ops.ConvTranspose)
_PRODUCTS = (ops.MatMul, ops.Gemm)


def instance(rule: Rule, rng: Random, *, plain: bool) -> Graph | None:
    """One of its left sides, with something for each symbol. None if that came out ill-typed.

    A `plain` one has no constant that the pattern does not ask for.
    """
    roots = (rule.cases[0] if plain and rng.random() < 0.5 else rng.choice(rule.cases)).roots
    choices = _Choices(roots, rng, 0 if plain else rng.choice((0, 0.5)))
    memo: dict[Term, Any] = {}
    try:
        for op in filter(is_op, walk(roots)):
            choices.choose(op)
        return build(*(substitute(root, choices.bound, memo, choices.built) for root in roots))
    except (VizoptError, *INVALID):
        return None


class _Choices:
    """What each symbol, set of kinds and `...` of a pattern stands for."""

    def __init__(self, roots: tuple[Term, ...], rng: Random, constants: float) -> None:
        self.rng, self.constants, self.leaves = rng, constants, Leaves(rng)
        self.bound: dict[str, Any] = {}
        self.params: dict[Kind, dict[str, Any]] = {}
        sets = {op.kind.name: op.kind for op in walk(roots) if isinstance(op.kind, KindSet)}
        self.kinds = {name: rng.choice(each.members) for name, each in sets.items()}
        kinds = {self.kind_of(op) for op in walk(roots)}
        channels, side = rng.choice((1, 2, 3)), rng.choice((1, 2, 3))
        self.weights: tuple[int, ...] | None = None
        if not kinds.isdisjoint((*_CONVOLUTIONS, ops.MaxPool, ops.AveragePool)):
            self.leaves.shape, self.weights = (1, channels, 5, 5), (channels, channels, side, side)
        elif not kinds.isdisjoint(_PRODUCTS):
            self.leaves.shape, self.weights = (rng.choice((2, side)), side), (side, rng.choice((side, 2)))
        elif ops.Transpose in kinds and rng.random() < 0.3:  # with fewer axes, every order is its own inverse
            self.leaves.shape = (side + 1,) * 3

    def kind_of(self, op: Term) -> Kind:
        return self.kinds[op.kind.name] if isinstance(op.kind, KindSet) else op.kind

    def choose(self, op: Expr) -> None:
        kind = self.kind_of(op)
        roles = signature(kind)[0] * len(op.args)
        spare = max(kind.arity.start - sum(not isinstance(arg, Starred) for arg in op.args), 0)
        for place, arg in enumerate(op.args):
            if isinstance(arg, Starred) and arg.name not in self.bound:
                count, spare = spare + (len(kind.arity) > 2) * self.rng.randint(0, 2), 0
                names = zip((f"{arg.name}{number}" for number in range(count)), (roles * 4)[place:])
                self.bound[arg.name] = [
                    self.operand(Symbol(name, arg.wants_constant), kind, role) for name, role in names
                ]
            elif isinstance(arg, Symbol) and arg.name not in self.bound:
                self.bound[arg.name] = self.operand(arg, kind, roles[place])
        for name, param in op.params.items():
            if isinstance(param, Symbol) and param.name not in self.bound:
                value = self.window(kind).get(name, parameter(name, self.leaves.shape, self.rng))
                self.bound[param.name] = kind.defaults.get(name) if value is None else value

    def operand(self, symbol: Symbol, kind: Kind, role: str) -> Term:
        leaves, is_truth = self.leaves, kind in TRUTH_TAKERS or role == "condition"
        if (numbers := parameter(role, leaves.shape, self.rng)) is not None:
            return constant(numbers, "int64")
        is_constant = symbol.wants_constant or (not is_truth and self.rng.random() < self.constants)
        if self.weights and kind.linear:
            shape = self.weights if role in ("w", "b") else leaves.shape if role in ("x", "a") else self.weights[1:2]
            made = input_of(symbol.name, Type(leaves.dtype, shape))
            return random_constant(leaves.dtype, shape, self.rng) if is_constant else made
        return leaves.constant() if is_constant else leaves.input(symbol.name, is_truth=is_truth)

    def window(self, kind: Kind) -> dict[str, Any]:
        """Parameters for an op that slides over an image."""
        if "strides" not in kind.parameters or "dilations" not in kind.parameters:
            return {}
        return {"strides": (self.rng.choice((1, 2)),) * 2, "pads": ((self.rng.choice((0, 1)),) * 2,) * 2}

    def built(self, op: Expr, args: list[Any], params: dict[str, Any]) -> Expr:
        """Ops of one kind get the same parameters, since that is what a rule with two of them mostly asks."""
        kind = self.kind_of(op)
        if not op.is_open and kind is op.kind:
            return kind(*args, **params)
        if kind not in self.params:
            self.params[kind] = {**random_parameters(kind, self.leaves.shape, self.rng), **self.window(kind)}
        return kind(*args, **{**self.params[kind], **params})


def plain_instances(rule: Rule) -> Iterator[Graph]:
    """The same ones each time."""
    rng = Random(0)
    return filter(None, (instance(rule, rng, plain=True) for _ in range(300)))


def firing_instance(rule: Rule) -> Graph | None:
    """The least odd of a few plain instances on which it fires."""
    firing = islice((graph for graph in plain_instances(rule) if run_alone(rule, graph).steps), 40)
    return min(firing, key=_oddity, default=None)


def _oddity(graph: Graph) -> tuple[int, ...]:
    """A picture is clearest with float matrices, ops that do something, and few parameters."""
    types = [node.types[0] for node in graph if node.kind is ops.Input]
    perms = [node.params["perm"] for node in graph if node.kind is ops.Transpose]
    return (
        sum(type.dtype != "float32" for type in types),
        sum(list(perm) == sorted(perm) for perm in perms),
        sum(abs((type.rank or 0) - 2) for type in types),
        sum(size == 1 for type in types for size in type.shape or ()),
        len(str(graph)),
    )

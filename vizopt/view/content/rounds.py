"""What there is to show of a round of equality saturation: its e-classes, and the formulas of an explanation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from vizopt.analysis.cost import amount
from vizopt.errors import counted, printable
from vizopt.ops.core.term import Expr, Symbol, Term, formula
from vizopt.searching.egraph.explanation import Link
from vizopt.searching.egraph.saturation import Round, Saturation
from vizopt.searching.egraph.terms import LONGEST, Tree


class ENode(NamedTuple):
    text: str
    """Its op on the names of its operands."""
    cost: str
    """Of the cheapest term that starts with it."""
    operands: tuple[int, ...]
    """Their places among the e-classes."""
    is_new: bool
    is_extracted: bool


class EClass(NamedTuple):
    name: str
    type: str
    nodes: Sequence[ENode]
    outputs: Sequence[str]
    is_merged: bool
    """This round has found that terms of different e-classes are equal."""


def cost_text(cost: int, measure: str) -> str:
    if measure == "ops":
        return counted(cost, "op")
    return counted(cost, "FLOP") if cost < 10**7 else f"{amount(cost, 'count')}FLOPs"


def new_nodes(saturation: Saturation, number: int) -> set[Tree]:
    now, last = (saturation.rounds[each].classes.nodes.values() for each in (number, max(number - 1, 0)))
    return set[Tree]().union(*now).difference(*last)


def eclasses(saturation: Saturation, number: int) -> list[EClass]:
    now, new = saturation.rounds[number], new_nodes(saturation, number)
    class_of, names, extracted = now.classes.class_of, _names(saturation.rounds[: number + 1]), _extracted(now)
    places = {eclass: place for place, eclass in enumerate(now.classes.nodes)}

    def enode(node: Tree) -> ENode:
        operands = [class_of[arg] for arg in node.args]
        is_leaf = node.kind.is_source
        text = repr(node) if is_leaf else formula(_on(node, [Symbol(names[each]) for each in operands]))
        cost = "" if is_leaf else cost_text(now.extraction.costs[node], saturation.cost)
        at = tuple(places[each] for each in operands)
        return ENode(text, cost, at, is_new=node in new, is_extracted=node in extracted)

    return [
        EClass(
            names[eclass],
            repr(eclass.type),
            [*map(enode, nodes)],
            [name for name, root in now.roots.items() if root is eclass],
            eclass in now.merged,
        )
        for eclass, nodes in now.classes.nodes.items()
    ]


def _names(rounds: Sequence[Round]) -> dict[Tree, str]:
    """An e-class is called after its input or constant. Any other has a number, which it keeps in later rounds."""
    numbers: dict[Tree, int] = {}
    for each in rounds:
        for eclass in each.classes.nodes:
            if not eclass.kind.is_source:
                numbers.setdefault(eclass, len(numbers) + 1)
    names = {}
    for eclass, nodes in rounds[-1].classes.nodes.items():
        leaf = next((node for node in nodes if node.kind.is_source), None)
        names[eclass] = f"#{numbers[eclass]}" if leaf is None else repr(leaf)
    return names


def _extracted(round: Round) -> set[Tree]:
    """The e-nodes that the extracted terms are made of."""
    queue = list(dict.fromkeys(round.extraction.choices[root] for root in round.roots.values()))
    found = set(queue)
    for node in queue:
        for operand in (round.extraction.choices[round.classes.class_of[arg]] for arg in node.args):
            if operand not in found:
                found.add(operand)
                queue.append(operand)
    return found


def _on(op: Tree, args: Sequence[Term]) -> Expr:
    return Expr(op.kind, tuple(args), op.params, op.types)


def changed_part(link: Link) -> tuple[str, str, str]:
    """The formula after a link, in three pieces. The middle one is what the rule has written."""
    cut = "\0"  # which `printable` leaves in no name

    def marked(old: Tree, new: Tree, is_nested: bool) -> Term:
        is_swapped = new.commutes and all(was is not now for was, now in zip(old.args, new.args))
        olds = old.args[::-1] if is_swapped else old.args
        differing = [i for i, (was, now) in enumerate(zip(olds, new.args)) if was is not now]
        if new.op != old.op or len(olds) != len(new.args) or len(differing) != 1:
            return Symbol(cut + printable(formula(new, LONGEST, nested=is_nested)) + cut)
        args: list[Term] = [Symbol(printable(formula(arg, LONGEST, nested=bool(new.kind.sign)))) for arg in new.args]
        (at,) = differing
        args[at] = marked(olds[at], new.args[at], bool(new.kind.sign))
        return _on(new, args)

    start, middle, end = formula(marked(link.before, link.after, False), LONGEST).split(cut)
    return start, middle, end

"""The nodes that a step touched, by what it did to them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from vizopt.engine.letters import shapes_of
from vizopt.ir.node import Node

if TYPE_CHECKING:
    from vizopt.engine.step import Step


def needed_until(step: Step) -> list[str]:
    """The nodes that a rewrite removed, without those that were dead already and only no longer fitted."""
    return [name for name in step.removed if step.old.is_live(name)] if step.root and step.is_rewrite else step.removed


def reshaped_by(step: Step) -> list[str]:
    """The nodes that stay, with another shape."""
    return _changed(step, lambda old, new: shapes_of(old) != shapes_of(new))


def reworded_by(step: Step) -> list[str]:
    """The nodes that stay, with another op or other parameters."""
    return _changed(step, lambda old, new: old.op != new.op or old.params != new.params)


def is_regional(step: Step) -> bool:
    """Does it give ops that stay another rank? Such a step has no one place or formula."""
    return step.is_rewrite and bool(_changed(step, differ_in_rank))


def differ_in_rank(old: Node, new: Node) -> bool:
    """As far as both are known."""
    return any(None not in (a.rank, b.rank) and a.rank != b.rank for a, b in zip(old.types, new.types))


def _changed(step: Step, differ: Callable[[Node, Node], bool]) -> list[str]:
    pairs = ((step.old.get(name), step.new.get(name)) for name in step.changed)
    return [new.name for old, new in pairs if old and new and differ(old, new)]

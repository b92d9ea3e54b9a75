"""Which rules run, and in which order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from vizopt.engine.rule import PRUNE, Rule
from vizopt.ir.node import Node

CUSTOM = "custom"
"""The pass of those rules of a user's that were given without one."""
Admits = Callable[[Node, Mapping[str, Node]], object]
"""Takes a node, and all the nodes by name."""


@dataclass(frozen=True)
class Pass:
    """A named, ordered list of rules."""

    name: str
    rules: tuple[Rule, ...]
    description: str = ""
    orders_only: bool = False
    """Its rules matter only at or below a control edge or a side effect, and most graphs have neither."""
    ops_only: bool = False
    """Its rules never fire at a constant or an input, which are half of a typical model."""
    admits: Admits | None = None
    """A quick test that every node passes at which its rules fire. It spares rules that name no kind most attempts."""
    is_housekeeping: bool = False
    """Its rules change nothing that is computed, so the story of a run tells of them all at once."""
    is_own: bool = False
    """The user made and named it."""


@dataclass(frozen=True)
class Pipeline:
    """Every pass, in order, and which of their rules are on."""

    passes: tuple[Pass, ...]
    enabled: frozenset[Rule]
    skipped_sites: frozenset[str] = frozenset()
    keeps_idioms: bool = False
    """It leaves a layer that it cannot fuse in the form by which other tools know it."""
    own: frozenset[Rule] = frozenset()
    """The user's rules, in whichever pass. No restraint holds them back, and they may read a variable that changes."""

    @property
    def rules(self) -> list[Rule]:
        return [rule for each in self.passes for rule in each.rules]

    @property
    def active(self) -> list[Rule]:
        """Those that are on and are tried at nodes, in order."""
        return [rule for rule in self.rules if rule in self.enabled and rule is not PRUNE]

    def pass_of(self, rule: Rule) -> Pass:
        return next(each for each in self.passes if rule in each.rules)

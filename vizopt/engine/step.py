"""One recorded rewrite."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from vizopt.engine.history import Entry, History, Snapshot
from vizopt.engine.rule import Rule
from vizopt.errors import counted, printable
from vizopt.ir.frozen import FrozenDict
from vizopt.ir.graph import Graph
from vizopt.ir.names import short_name
from vizopt.ir.node import Node, Ref
from vizopt.ir.shown import Shown
from vizopt.ops import Const
from vizopt.ops.core.term import Expr, Placed, Term, formula


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Step(Shown):
    """A rule, the node at which it fired, and what that changed."""

    index: int
    """Its place in `run.steps`. Toggling a rule renumbers the steps; `site` stays."""
    rule: Rule
    pass_name: str
    root: str
    """The node at which the rule was tried. Empty for a step over the whole graph, such as `prune`."""
    history: History
    position: int
    replaced: Sequence[tuple[Ref, Ref]] = ()
    """The values that the rule claims to be equal, before and after."""
    note: str = ""
    parts: Mapping[str, str] = field(default_factory=FrozenDict)
    """The node that each letter of the rule's pattern stood for."""

    @property
    def site(self) -> str:
        """ "rule@node". Pass it in `disable` to turn off just this rewrite."""
        return site_name(self.rule, self.history.scope, self.root)

    @property
    def title(self) -> str:
        """What a timeline calls it, and the steps like it."""
        return self.rule.name

    @property
    def scope(self) -> tuple[str, ...]:
        """The way down to the subgraph or function in which it happened. Empty for the model itself."""
        return self.history.scope

    @property
    def before(self) -> Graph:
        return self.old.model()

    @property
    def after(self) -> Graph:
        return self.new.model()

    @property
    def old(self) -> Snapshot:
        """Like `before`, but cheap, and of the step's own scope."""
        return self.history.at(self.position - 1)

    @property
    def new(self) -> Snapshot:
        return self.history.at(self.position)

    @property
    def entry(self) -> Entry:
        return self.history.entries[self.position - 1]

    @property
    def removed(self) -> list[str]:
        """The nodes that it deleted or left dead."""
        changes, died, _ = self.entry
        return [*died, *(name for name, node in changes.items() if node is None)]

    @property
    def added(self) -> list[str]:
        old = self.old
        return [name for name in self.entry.changes if old.get(name) is None]

    @property
    def changed(self) -> list[str]:
        """The nodes that stay, with another op, other inputs or another shape."""
        old, (changes, died, _) = self.old, self.entry
        pairs = ((old.get(name), node) for name, node in changes.items() if name not in died)
        return [a.name for a, b in pairs if a and b and not (a.is_written_like(b) and _shapes(a) == _shapes(b))]

    @property
    def op(self) -> str:
        """The op of its root."""
        node = self.old.get(self.root)
        return node.op if node else ""

    @property
    def explanation(self) -> str:
        """A sentence about this very site."""
        # A node that changed shape does not hold the value that its name stood for, so it is spelled out too.
        reshaped = {name for name in self.changed if _shapes(self.old.get(name)) != _shapes(self.new.get(name))}
        removed, added = {*self.removed, *reshaped}, {*self.added, *reshaped}
        sentence = ""
        if self.replaced:
            (old, new), *others = self.replaced
            was = formula(_term(self.old, old, removed | {old.node}), 3)
            now = formula(_term(self.new, new, added | {old.node}, fresh=self.added), 3)
            likewise = f", and likewise for {counted(len(others), 'other value')}" if others else ""
            sentence = f"{short_name(repr(old))} = {was} becomes {now}{likewise}." if was != now else ""
        return printable(f"{sentence} {self.note}".strip() or f"{short_name(self.root)} is rewritten.")

    def __repr__(self) -> str:
        return printable(f"<Step {self.index}, {self.rule.name}: {self.explanation}>")


def site_name(rule: Rule, scope: Sequence[str], root: str) -> str:
    return f"{rule.name}@{' > '.join([*scope, root])}"


def _shapes(node: Node | None) -> list[object]:
    return [type[:2] for type in node.types] if node else []


def _term(snapshot: Snapshot, ref: Ref, inside: Collection[str], depth: int = 4, fresh: Collection[str] = ()) -> Term:
    """The value as a formula over the nodes that are not `inside` the change. `fresh` constants are called new."""
    node = snapshot.get(ref.node)
    assert node is not None
    if node.kind is Const and (node.name in inside or node.params["tensor"].size <= 4):
        constant, size = Expr(Const, (), node.params, node.types), node.params["tensor"].size
        is_long = size > (4 if constant.is_float else 8)  # the digits would bury the sentence
        if not is_long or node.params["tensor"].is_splat:
            return constant
        return constant.named(f"<{size:,} {'new ' * (node.name in fresh)}values>")
    if node.name not in inside or node.kind.is_source or not depth:
        return Placed(node, ref.port)
    args = [_term(snapshot, arg, inside, depth - 1, fresh) for arg in node.args[:6] if arg.node]
    expr = Expr(node.kind, tuple(args), node.params, node.types)
    expr.label = short_name(node.name)
    return expr.output(ref.port)
